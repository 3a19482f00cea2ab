"""Arithmetic that GPUs have and Python lacks."""

from __future__ import annotations

from typing import Any

from lanewise.lang.functions import only_in_kernels


def bitcast(value: Any, dtype: Any) -> Any:
    """The same bits as another number type of the same width."""
    raise only_in_kernels()


def popcount(value: int) -> int:
    """The number of bits that are set. Here and in `clz` and `ctz`, an `int` counts as a `u32`."""
    raise only_in_kernels()


def clz(value: int) -> int:
    """The number of leading zero bits."""
    raise only_in_kernels()


def ctz(value: int) -> int:
    """The number of trailing zero bits."""
    raise only_in_kernels()


def mulhi(a: int, b: int) -> int:
    """The high half of the full product."""
    raise only_in_kernels()


def fma(a: float, b: float, c: float) -> float:
    """`a * b + c`, rounded once."""
    raise only_in_kernels()


def rsqrt(value: float) -> float:
    """`1 / sqrt(value)`."""
    raise only_in_kernels()
