"""Scans."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import lanewise as lw
from lanewise import Array, Const, u32
from lanewise.algorithms import arguments, fallible, tuning
from lanewise.algorithms.arguments import AnyArray
from lanewise.algorithms.lookback import Tree, borrow_states, publish_own
from lanewise.algorithms.operators import by_segment, closed, commutes
from lanewise.algorithms.prefetching import absorb, prefetch
from lanewise.algorithms.tile_scan import Stream, scan_tile, tile_total
from lanewise.algorithms.tiles import load_run, store_run
from lanewise.algorithms.tuning import Tiling
from lanewise.algorithms.words import count_words, zero

Operator = Callable[[Any, Any], Any]


def inclusive_scan(x: AnyArray, op: Operator = operator.add, *, out: AnyArray | None = None) -> AnyArray:
    """Element `i` of the result is `x[0]` to `x[i]`, combined by the associative `op`."""
    return _scan(x, arguments.vector(x, "x"), op, None, out)  # type: ignore[no-any-return]


def exclusive_scan(
    x: AnyArray, op: Operator = operator.add, initial: Any = None, *, out: AnyArray | None = None
) -> AnyArray:
    """Element `i` of the result is `initial` and `x[0]` to `x[i - 1]`, combined by the associative `op`."""
    source = arguments.vector(x, "x")
    if initial is not None:
        initial = arguments.element(initial, source, "initial")
    elif op is operator.add:
        initial = np.zeros((), source.dtype)[()]
    else:
        raise ValueError("an exclusive scan needs `initial`, its first result, unless `op` is operator.add")
    return _scan(x, source, op, initial, out)  # type: ignore[no-any-return]


def segmented_scan(x: AnyArray, heads: AnyArray, op: Operator = operator.add) -> AnyArray:
    """An inclusive scan that starts afresh wherever `heads`, of bools or integers, is not zero."""
    source = arguments.vector(x, "x")
    flags = arguments.vector(heads, "heads", source)
    arguments.function(op, "op")
    if flags.dtype.kind not in "biu":
        raise TypeError(f"`heads` must hold bools or integers, not {flags.dtype}")
    (length,), dtype, device = source.shape, source.dtype, source.device
    result = lw.empty(length, dtype, device)
    if length and fallible.op_can_fault(op, source):
        fallible.scan(source, flags, result, op)
    elif length:
        words = count_words(dtype) + 1
        tiling = tuning.tiling("segmented_scan", device, dtype.itemsize, 4 * words)
        tiles = -(-length // tiling.size)
        states, epoch = borrow_states(tiles, words, device)
        tuning.kernel(_segmented_kernel, tiling)[tiles](source, flags, result, states, epoch, op, tiling)
    return arguments.like(x, result)


def _scan(given: Any, x: lw.DeviceArray, op: Operator, initial: Any, out: Any) -> Any:
    arguments.function(op, "op")
    (length,), dtype, device = x.shape, x.dtype, x.device
    in_place = False
    if out is None or isinstance(out, np.ndarray):
        if out is not None:
            _check_out(out, x)
        result = lw.empty(length, dtype, device)
    else:
        result = arguments.vector(out, "out", x)
        _check_out(result, x)
        if length and arguments.overlap(x, result):
            in_place = (arguments.extent(x), x.strides) == (arguments.extent(result), result.strides)
            x = x if in_place else arguments.copy(x)
    if length and fallible.op_can_fault(op, x):
        fallible.scan(x, None, result, op, initial)
    elif length:
        tiling = tuning.tiling("scan", device, dtype.itemsize, 4 * count_words(dtype))
        tiles = -(-length // tiling.size)
        states, epoch = borrow_states(tiles, count_words(dtype), device)
        launch = (states, epoch, op, commutes(op, dtype), tiling)
        if in_place:
            tuning.kernel(_publish_totals, tiling)[tiles](x, *launch)
        tuning.kernel(_scan_kernel, tiling)[tiles](x, result, initial, *launch)
    if isinstance(out, np.ndarray):
        out[...] = arguments.like(out, result)
    return arguments.like(given, result) if out is None else out


def _check_out(out: Any, x: lw.DeviceArray) -> None:
    if out.dtype != x.dtype:
        raise TypeError(f"`out` must have the input's dtype, {x.dtype}, not {out.dtype}")
    if out.shape != x.shape:
        raise ValueError(f"`out` must have the input's shape, {x.shape}, not {out.shape}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("`out` is read-only")


def _stream(x: Array[Any], out: Array[Any], op: Any, commutes: bool, initial: Any) -> Stream:
    return Stream(
        len(x),
        lambda start, count, whole: load_run(x, start, count, whole),
        lambda start, values, whole: store_run(out, start, values, whole),
        closed(op),
        zero(x.dtype),
        commutes,
        initial,
    )


def _scan_kernel(
    x: Array[Any],
    out: Array[Any],
    initial: Any,
    states: Array[Any],
    epoch: int,
    op: Const[Any],
    commutes: Const[bool],
    tiling: Const[Tiling],
) -> None:
    seen = prefetch(x, lw.workgroup.id(), tiling)
    scan_tile(_stream(x, out, op, commutes, initial), lw.workgroup.id(), states, epoch, tiling)
    absorb(seen, states)


def _segmented_kernel(
    x: Array[Any],
    heads: Array[Any],
    out: Array[Any],
    states: Array[Any],
    epoch: int,
    op: Const[Any],
    tiling: Const[Tiling],
) -> None:
    def load(start: int, count: int, whole: bool) -> Any:
        flags = [u32(head != 0) for head in load_run(heads, start, count, whole)]
        return tuple(zip(flags, load_run(x, start, count, whole), strict=True))

    def store(start: int, pairs: Any, whole: bool) -> None:
        store_run(out, start, tuple([value for _, value in pairs]), whole)

    stream = Stream(len(x), load, store, by_segment(op, operator.or_), (u32(0), zero(x.dtype)))
    scan_tile(stream, lw.workgroup.id(), states, epoch, tiling)


def _publish_totals(
    x: Array[Any],
    states: Array[Any],
    epoch: int,
    op: Const[Any],
    commutes: Const[bool],
    tiling: Const[Tiling],
) -> None:
    """Before a scan in place, whose look-back must never need a tile that its owner may be overwriting."""
    tile = lw.workgroup.id()
    if tile < lw.workgroup.count() - 1:
        total = tile_total(_stream(x, x, op, commutes, None), tile, tiling, together=True)
        if lw.subgroup.id() == 0:
            publish_own(Tree(states, u32(epoch), total), tile, total)
