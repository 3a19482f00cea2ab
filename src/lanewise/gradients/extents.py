"""Where an array lies, said without keeping it alive; and the same place in a copy or a shadow."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from lanewise.dtypes import F32, U8, Scalar, Type, Vector, leaves, shadow_scale
from lanewise.host.arrays import asarray
from lanewise.host.executor import Allocation
from lanewise.host.staging import NumpyArgument
from lanewise.host.views import Shape, View, element_type, view_of

Array = View | NumpyArgument


class Extent(NamedTuple):
    address: int
    element: Type
    shape: Shape
    strides: Shape
    low: int
    high: int

    @property
    def overlaps_itself(self) -> bool:
        """Whether two indices may name one element."""
        return may_overlap(self.shape, self.strides)

    def fills(self, size: int) -> bool:
        """Whether its elements take up that many bytes, each once."""
        return math.prod(self.shape) * self.element.size == size and not self.overlaps_itself

    def moved(self, memory: View, low: int) -> View:
        """The array in `memory`, which stands for the bytes from `low` on."""
        address = memory.address + self.address - low
        return View(memory.executor, memory.owner, address, self.element, self.shape, self.strides)


class Shadow(NamedTuple):
    """The gradient of an array. `memory` stands for the bytes from `low` on, as `shadow_scale` says."""

    extent: Extent
    memory: View
    low: int

    @property
    def view(self) -> View:
        """It as one array. Only its place counts, since the elements of a scaled one have no type."""
        (address, element, shape, strides, _, _), memory, low = self
        if (scale := shadow_scale(element)) > 1:
            element = Vector(U8, element.size * scale)
        return View(
            memory.executor, memory.owner, memory.address + (address - low) * scale, element, shape, strides
        )

    def floats(self) -> list[View]:
        return _floats(self.view, self.extent, is_shadow=True)


@lru_cache(maxsize=1024)
def may_overlap(shape: Shape, strides: Shape) -> bool:
    reach = 1
    for stride, length in sorted(zip(map(abs, strides), shape, strict=True)):
        if length > 1 and stride < reach:
            return all(shape)
        reach += stride * max(length - 1, 0)
    return False


def as_array(value: Any, name: str) -> Array:
    if isinstance(value, np.ndarray):
        return NumpyArgument(name, value, element_type(value.dtype))
    return value if isinstance(value, View | NumpyArgument) else view_of(asarray(value))


def extent_of(array: Array) -> Extent:
    low, high = array.bounds if isinstance(array, View) else (array.low, array.high)
    return Extent(array.address, array.element, array.shape, array.strides, low, high)


def overlapping(arrays: Mapping[str, Array], extents: Mapping[str, Extent]) -> dict[str, str]:
    """For each name, the first of those that it overlaps, directly or through others."""
    owners = {x.owner for x in arrays.values() if type(x) is View and type(x.owner) is Allocation}
    if len(owners) == len(arrays):
        return {name: name for name in extents}
    groups: dict[str, str] = {}
    ends: dict[bool, tuple[str, int]] = {}
    for name in sorted(extents, key=lambda name: extents[name].low):
        array, (*_, low, high) = arrays[name], extents[name]
        is_on_host = isinstance(array, NumpyArgument) or array.executor.runtime.shares_host_memory
        first, end = ends.get(is_on_host, (name, 0))
        groups[name] = first if low < end else name
        ends[is_on_host] = groups[name], max(high, end)
    # Named in the order of the arguments, so that where they were allocated makes no difference.
    names: dict[str, str] = {}
    return {name: names.setdefault(groups[name], name) for name in extents}


def hulls(groups: Mapping[str, str], extents: Mapping[str, Extent]) -> dict[str, tuple[int, int]]:
    """The bounds of each group."""
    found: dict[str, tuple[int, int]] = {}
    for name, group in groups.items():
        bounds, earlier = extents[name][-2:], found.get(group)
        found[group] = (min(bounds[0], earlier[0]), max(bounds[1], earlier[1])) if earlier else bounds
    return found


def floats_of(view: View) -> list[View]:
    """Views of numbers that together have each float of the array once, in the order of `Shadow.floats`."""
    return _floats(view, extent_of(view), is_shadow=False)


@cache
def float_layout(element: Type) -> Type | None:
    """Equal for two types of element if memory viewed as either has its floats in the same places."""
    scalars = {scalar for scalar, _ in leaves(element)}
    if not any(scalar.is_float for scalar in scalars):
        return None
    return scalars.pop() if len(scalars) == 1 else element


def _floats(start: View, extent: Extent, is_shadow: bool) -> list[View]:
    element, layout = extent.element, float_layout(extent.element)
    scale = shadow_scale(element) if is_shadow else 1
    if isinstance(layout, Scalar):
        runs = [(layout, 0, element.size // layout.size)]
    else:
        runs = [(scalar, offset, 1) for scalar, offset in leaves(element) if scalar.is_float]
    views = []
    for scalar, offset, count in runs:
        scalar = F32 if is_shadow and scalar.bits < 32 else scalar
        strides = (*(stride * element.size * scale // scalar.size for stride in extent.strides), 1)
        address = start.address + offset * scale
        views.append(View(start.executor, start.owner, address, scalar, (*extent.shape, count), strides))
    return views
