"""All that a launch tells the compiler."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise.dtypes import Type


@dataclass(frozen=True)
class ArrayArgument:
    element: Type
    rank: int
    unit_stride: bool
    """Whether neighbours along the last axis are neighbours in memory."""
    aligned: bool
    """Whether the first element is at a multiple of 16 bytes."""


@dataclass(frozen=True)
class ValueArgument:
    """A scalar, vector or struct. Its narrow leaves arrive widened: `bool` to `u32`, others in kind."""

    type: Type
    non_negative: bool = False
    """Known of an `int`, so that indexing with it needs no wrap."""


@dataclass(frozen=True)
class ConstArgument:
    value: object


Argument = ArrayArgument | ValueArgument | ConstArgument


@dataclass(frozen=True)
class Specialization:
    arguments: tuple[Argument, ...]
    workgroup: tuple[int, ...]
    """With as many axes as the grid."""
    ragged: bool
    """Whether the grid ends inside a workgroup."""
    int_bits: int
    """Enough for the grid rounded up to whole workgroups, for `int` arguments, and for every array's
    shape and its reach in units of its smallest scalar."""
    checked: bool
    fast_math: bool
    occupancy: int | None = None
    sized_on_device: bool = False
