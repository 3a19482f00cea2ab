"""Views that NumPy's indexing, `reshape`, `view` and broadcasting make. No memory is touched here."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lanewise.dtypes import Type
from lanewise.host.views import Shape, View, packed_strides, split_vector


def as_shape(given: Any) -> Shape:
    if type(given) is int:
        return (given,)
    try:
        return tuple(map(operator.index, given if np.iterable(given) else (given,)))
    except TypeError:
        raise TypeError(f"a shape is an int or a tuple of ints, not {given!r}") from None


def as_new_shape(given: Any) -> Shape:
    """For an array that is to be made, where -1 stands for nothing."""
    lengths = as_shape(given)
    if min(lengths, default=0) < 0:
        raise ValueError(f"a shape cannot be negative: {given!r}")
    return lengths


def indexed(view: View, index: object) -> View:
    if type(index) is slice and view.shape:  # The usual case takes half the time.
        chosen, (stride, *others) = range(view.shape[0])[index], view.strides
        return view.at(chosen.start * stride, (len(chosen), *view.shape[1:]), (chosen.step * stride, *others))
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [n for n, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    used = sum(item is not None for item in items) - len(ellipses)
    if used > len(view.shape):
        raise IndexError(f"too many indices: {used} for an array of shape {view.shape}")
    place = ellipses[0] if ellipses else len(items)
    items[place : place + 1] = [slice(None)] * (len(view.shape) - used)

    offset, shape, strides = 0, [], []
    axes = enumerate(zip(view.shape, view.strides, strict=True))
    for item in items:
        if item is None:
            shape.append(1)
            strides.append(0)
            continue
        axis, (length, stride) = next(axes)
        if isinstance(item, slice):
            chosen = range(length)[item]
            offset += chosen.start * stride
            shape.append(len(chosen))
            strides.append(chosen.step * stride)
        elif not isinstance(item, int | np.integer) or isinstance(item, bool):
            name = type(item).__name__
            raise IndexError(f"a device array is indexed by integers, slices, None and ..., not by a {name}")
        elif -length <= item < length:
            offset += int(item) % length * stride
        else:
            raise IndexError(f"index {item} is out of bounds for axis {axis} with size {length}")
    return view.at(offset, tuple(shape), tuple(strides))


def complete_shape(shape: Shape, size: int) -> Shape:
    """Fills in a length of -1."""
    known = math.prod(length for length in shape if length != -1)
    whole = tuple(size // known if length == -1 and known else length for length in shape)
    if shape.count(-1) > 1 or min(whole, default=0) < 0 or math.prod(whole) != size:
        raise ValueError(f"cannot reshape an array of {size} elements to {shape}")
    return whole


def reshaped(view: View, shape: Shape) -> View | None:
    """None where it takes a copy."""
    if view.packed:
        return view.at(0, shape, packed_strides(shape))
    runs = merge_axes(view.shape, view.strides)
    strides, left, stride = [], 1, 0
    for length in reversed(shape):
        if left == 1 and length > 1:
            left, stride = runs.pop()
        if left % length:
            return None
        strides.append(stride)
        left, stride = left // length, stride * length
    return view.at(0, shape, tuple(reversed(strides)))


def merge_axes(shape: Shape, *strides: Shape) -> list[tuple[int, ...]]:
    """The fewest axes that step through the same elements in the same order: each a length and strides."""
    runs: list[tuple[int, ...]] = []
    for length, *steps in zip(shape, *strides, strict=True):
        if length == 1:
            continue
        if runs and runs[-1][1:] == tuple(step * length for step in steps):
            length *= runs.pop()[0]
        runs.append((length, *steps))
    return runs


def reinterpreted(view: View, dtype: Type) -> View:
    """As in NumPy, the last axis takes up a change of size, and a vector adds axes."""
    old, new = view.element.size, dtype.size
    shape, strides = view.shape, view.byte_strides
    if new != old:
        if not shape or view.strides[-1] != 1:
            raise ValueError(f"to view {view.element} as {dtype}, the last axis must be contiguous")
        if shape[-1] * old % new:
            raise ValueError(
                f"the last axis has {shape[-1] * old} bytes, which is no whole number of {dtype}"
            )
        shape, strides = (*shape[:-1], shape[-1] * old // new), (*strides[:-1], new)
    trailing, element = split_vector(dtype)
    if view.address % element.alignment or any(stride % element.size for stride in strides):
        raise ValueError(f"the array's start or strides are not aligned for {element}")
    strides = (*(stride // element.size for stride in strides), *packed_strides(trailing))
    return View(view.executor, view.owner, view.address, element, (*shape, *trailing), strides)


def broadcast(view: View, shape: Shape) -> View:
    """As in an assignment, leading axes of length 1 may be dropped."""
    extra = len(view.shape) - len(shape)
    lengths = (1,) * -extra + view.shape
    strides = (0,) * -extra + view.strides
    wanted = (1,) * extra + shape
    if any(have not in (1, want) for have, want in zip(lengths, wanted, strict=True)):
        raise ValueError(f"cannot broadcast shape {view.shape} to {shape}")
    strides = tuple(0 if length == 1 else stride for length, stride in zip(lengths, strides, strict=True))
    return view.at(0, shape, strides[max(extra, 0) :])
