"""Adds to views of floats and clears them, whatever their strides and wherever they are."""

from __future__ import annotations

import math
from typing import Any

from lanewise.gradients.extents import extent_of
from lanewise.host import copying
from lanewise.host.shapes import broadcast, merge_axes
from lanewise.host.views import OnDevice, View
from lanewise.lang import Array, Const, atomic, global_id, unroll
from lanewise.launch.kernels import kernel


@kernel(checked=False, exact_sums=True)
def _combine(target: Array[Any], source: Any, how: Const[str]) -> None:
    rest = global_id()
    for _ in unroll(range(target.ndim - 1)):
        rest, index = divmod(rest, len(target))
        target = target[index]
        source = source[index] if not isinstance(source, float) else source
    amount = source[rest] if not isinstance(source, float) else source
    if how == "set":
        target[rest] = amount
    elif how == "add":
        target[rest] += amount
    else:
        atomic.add(target[rest], amount)


@kernel(checked=False)
def _add_rows(target: Any, rows: Any) -> None:
    i = global_id()
    target[i] += sum(rows[k, i] for k in range(len(rows)))


def _launch(target: View, source: View | float, how: str) -> None:
    if not all(target.shape):
        return
    if isinstance(source, View) and source.executor is not target.executor:
        source = copying.to_device(target.executor, copying.to_host(source), source.element)
    views = [target, broadcast(source, target.shape)] if isinstance(source, View) else [target]
    # The kernel's first axis runs fastest.
    axes = merge_axes(target.shape, *(view.strides for view in views))[::-1] or [(1, 1, 1)]
    shape, *strides = zip(*axes, strict=True)
    arrays: list[Any] = [
        OnDevice(view.at(0, shape, steps)) for view, steps in zip(views, strides, strict=False)
    ]
    _combine.over(math.prod(shape))(arrays[0], arrays[1] if len(arrays) > 1 else source, how)


def add(target: View, source: View | float) -> None:
    """Where `target` has one element under several indices, it gets the sum."""
    _launch(target, source, "add atomically" if extent_of(target).overlaps_itself else "add")


def add_rows(target: View, rows: View) -> None:
    _add_rows.over(target.shape)(OnDevice(target), OnDevice(rows))


def assign(target: View, source: View) -> None:
    _launch(target, source, "set")


def clear(target: View) -> None:
    if target.packed:
        copying.zero(target)
    else:
        _launch(target, 0.0, "set")
