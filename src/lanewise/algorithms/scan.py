"""Scans, in which each element of the result combines all the inputs up to it.

This module checks the arguments and picks a kernel. As a rule each workgroup scans one tile, and learns the
total of the earlier tiles from `lookback`, so the input is read once. `plain` has simpler kernels, for the
shapes that do not suit tiles and for operators that may fault.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

import lanewise as lw
from lanewise import Array, Const, u32
from lanewise.algorithms import arguments, fallible, operators, plain, repeats, tuning
from lanewise.algorithms.lookback import borrow_states, bytes_of_states, tree_of_row
from lanewise.algorithms.operands import AnyArray, DType, Operand, Shape, copy, operand
from lanewise.algorithms.operators import Combining, Operator, by_segment, closed, converted
from lanewise.algorithms.ordered_scan import scan_tile_in_order
from lanewise.algorithms.prefetching import absorb, prefetch
from lanewise.algorithms.rows import own_piece, row_at
from lanewise.algorithms.tile_scan import ScanJob, scan_tile
from lanewise.algorithms.tiles import load_run, store_run
from lanewise.algorithms.tuning import Tiling
from lanewise.algorithms.words import count_words
from lanewise.host.views import view_of

_INCLUSIVE = object()


def inclusive_scan(
    x: AnyArray,
    op: Operator = operator.add,
    *,
    axis: int | None = -1,
    dtype: Any = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Along `axis`, element `i` of the result is `x[0]` to `x[i]`, combined by the associative `op`."""
    return _scan(x, op, _INCLUSIVE, axis, dtype, out)  # type: ignore[no-any-return]


def exclusive_scan(
    x: AnyArray,
    op: Operator = operator.add,
    initial: Any = None,
    *,
    axis: int | None = -1,
    dtype: Any = None,
    out: AnyArray | None = None,
) -> AnyArray:
    """Along `axis`, element `i` of the result is `initial` and `x[0]` to `x[i - 1]`, combined by `op`."""
    if initial is None and operators.known(op) is not operator.add:
        raise ValueError("an exclusive scan needs `initial`, its first result, unless `op` is operator.add")
    return _scan(x, op, initial, axis, dtype, out)  # type: ignore[no-any-return]


def segmented_scan(
    x: AnyArray, heads: AnyArray, op: Operator = operator.add, *, dtype: Any = None
) -> AnyArray:
    """An inclusive scan that starts afresh wherever `heads`, of bools or integers, is not zero."""
    source = arguments.values(x, "x")
    flags = arguments.integers(arguments.keys(heads, "heads", source), "heads")
    arguments.function(op, "op")
    builtin = operators.known(op)
    result = source.empty(source.shape, operators.result_dtype(builtin, source, dtype))
    how = operators.combining(builtin, source.dtype, result.dtype)
    if source.shape[0]:
        _runner(source, flags.array, None, builtin or op, how, 0)(source.array, result.array)
    return result.result()  # type: ignore[no-any-return]


def _scan(x: Any, op: Operator, initial: Any, axis: int | None, dtype: Any, out: Any) -> Any:
    builtin, key = operators.known(op), None
    if builtin and initial is _INCLUSIVE and dtype is None and out is None and type(axis) is int:
        key = repeats.key_of(x, _scan, builtin, axis)
        if (repeated := repeats.again(key, x)) is not None:
            return repeated
    source, axis = fallible.elements_for(op, x, axis, dtype)
    target = None if out is None else _checked_out(out, source, dtype)
    wanted = operators.result_dtype(builtin, source, dtype if target is None else target.dtype)
    how = operators.combining(builtin, source.dtype, wanted)
    if initial is None:
        initial = np.zeros((), operators.total_dtype(how, source))[()]
    initial = None if initial is _INCLUSIVE else operators.first_total(initial, how, source)

    if isinstance(target, Operand) and not source.dtype.shape:
        result, (source, in_place) = target, _apart_or_same(source, target)
    else:
        result, in_place = source.empty(source.shape, wanted), False
    if 0 not in source.shape:
        run = _runner(source, None, initial, builtin or op, how, axis, in_place)
        run(source.array, result.array)
        repeats.remember(key, source, result, run)
    if isinstance(target, np.ndarray):
        target[...] = np.asarray(lw.asarray(result.whole))
    elif target is not None and target is not result:
        lw.asarray(target.whole)[...] = result.whole
    return result.result() if out is None else out


def _checked_out(out: Any, x: Operand, dtype: Any) -> Any:
    """A NumPy array, which gets a copy of the result, or an operand."""
    target: Any = out if isinstance(out, np.ndarray) else operand(out, "out", x)
    if dtype is not None and target.dtype != (wanted := operators.result_dtype(None, x, dtype).base):
        raise TypeError(f"`out` must have the dtype that was asked for, {wanted}, not {target.dtype}")
    given, shape = x.dtype.base, (*x.shape, *x.dtype.shape)
    is_narrow = given.itemsize < 4 and given.kind in "biu" and target.dtype.kind in "iu"
    if dtype is None and not is_narrow and not np.can_cast(given, target.dtype):
        raise TypeError(f"`out` must have a dtype that holds the input's, {given}, not {target.dtype}")
    if target.shape != shape:
        raise ValueError(f"`out` must have the input's shape, {shape}, not {tuple(target.shape)}")
    if target is out and not out.flags.writeable:
        raise ValueError("`out` is read-only")
    strides = out.strides if target is out else lw.asarray(target.array).strides
    if 0 not in shape and any(
        length > 1 and not stride for length, stride in zip(shape, strides, strict=True)
    ):
        raise ValueError("`out` is broadcast, so several results would share one element")
    return target


def _apart_or_same(x: Operand, out: Operand) -> tuple[Operand, bool]:
    """`x`, copied if `out` overlaps it in part, and whether they are the same elements."""
    if x.array is out.array:
        return x, True
    ours = lw.asarray(x.array)
    a, b = view_of(ours), view_of(lw.asarray(out.array))
    if (a.address, a.strides, a.element.size) == (b.address, b.strides, b.element.size):
        return x, True
    overlaps = a.bounds[0] < b.bounds[1] and b.bounds[0] < a.bounds[1]
    return x._replace(array=copy(ours)) if overlaps else x, False


def _runner(
    x: Operand, heads: Any, initial: Any, op: Any, how: Combining, axis: int, in_place: bool = False
) -> repeats.Run:
    device, totals = x.device, operators.total_dtype(how, x)
    if (can_fault := fallible.op_can_fault(op, x, how)) or plain.suits(x.shape, axis):
        job = plain.Job(op, how, axis, totals, device, can_fault)
        return lambda x, out: plain.scan(job, x, heads, out, initial)
    launch, state_bytes, tiling = _plan(
        x.shape, x.dtype, totals, device, how.rounds, heads is not None, in_place
    )
    # In place, a second launch takes the tiles that `claims` kept the first from writing.
    turns = (False, True) if in_place and state_bytes else (None,)

    def run(x: Any, out: Any) -> None:
        states, epoch = borrow_states(state_bytes, device) if state_bytes else (None, 0)
        for only_left in turns:
            launch(x, heads, out, initial, states, epoch, only_left, op, how, tiling)

    return run


class _Plan(NamedTuple):
    launch: Any
    state_bytes: int
    tiling: Tiling


@tuning.cached
def _plan(
    shape: Shape,
    dtype: DType,
    totals: DType,
    device: lw.Device,
    rounds: bool,
    segmented: bool,
    in_place: bool,
) -> _Plan:
    length, rows, words = shape[-1], math.prod(shape[:-1]), count_words(totals) + segmented
    algorithm = "ordered_scan" if rounds else "segmented_scan" if segmented else "scan"
    if algorithm == "scan" and words == 2 and tuning.has_row("wide_scan", device):
        algorithm = "wide_scan"
    tiling = tuning.tiling(algorithm, device, dtype.itemsize, 4 * words)
    if len(shape) > 1:
        tiling = tuning.for_short_rows(tiling, length, device.subgroup_size)
    tiles = lw.cdiv(length, tiling.size)
    state_bytes = rows * (bytes_of_states(tiles, words, device) + 8 * tiles * in_place) if tiles > 1 else 0
    return _Plan(tuning.kernel(_scan_kernel, tiling)[rows * tiles], state_bytes, tiling)


def _stream(
    x: Array[Any], out: Any, op: Any, how: Combining, initial: Any = None, may_write: Any = None
) -> ScanJob:
    def store(start: int, values: Any, whole: bool) -> None:
        if may_write is None or may_write[()]:
            store_run(out, start, values, whole)

    load = functools.partial(how.load, x)
    return ScanJob(len(x), load, store, closed(op), how.blank(x), how.commutes, converted(initial, None))


def _segments(x: Array[Any], heads: Array[Any], out: Array[Any], op: Any, how: Combining) -> ScanJob:
    def load(start: int, count: int, whole: bool) -> Any:
        flags = [u32(head != 0) for head in load_run(heads, start, count, whole)]
        return tuple(zip(flags, how.load(x, start, count, whole), strict=True))

    def store(start: int, pairs: Any, whole: bool) -> None:
        store_run(out, start, tuple([value for _, value in pairs]), whole)

    return ScanJob(len(x), load, store, by_segment(op, operator.or_), (u32(0), how.blank(x)))


def _scan_kernel(
    x: Array[Any],
    heads: Any,
    out: Array[Any],
    initial: Any,
    states: Any,
    epoch: int,
    only_left: Any,
    op: Const[Any],
    how: Const[Combining],
    tiling: Const[Tiling],
) -> None:
    """`only_left` is None unless `out` is `x`."""
    row, tile, tiles = own_piece(x, x.ndim - 1, tiling.size)
    elements, results = row_at(x, row, x.ndim - 1), row_at(out, row, x.ndim - 1)
    if heads is None:
        stream = _stream(elements, results, op, how, initial)
    else:
        stream = _segments(elements, heads, results, op, how)
    if states is None:
        (scan_tile_in_order if how.rounds else scan_tile)(stream, 0, None, tiling)
        return
    tree = tree_of_row(states, epoch, stream.blank, row, tiles, x.ndim == 1, only_left is not None)
    if tree.claims is not None:
        if only_left and not tree.claims.is_left(tile):
            return
        stream = _stream(elements, results, op, how, initial, tree.claims.may_write)
    seen = prefetch(elements, tile, tiling) if heads is None else ()
    (scan_tile_in_order if how.rounds else scan_tile)(stream, tile, tree, tiling)
    absorb(seen, states)
