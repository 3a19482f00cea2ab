"""Reducing each run of equal keys, in one pass.

The head of each run keeps its key and the total of the run before it. So the position just past the input
counts as one more head, and only the first total of each part depends on what comes before the part.
"""

from __future__ import annotations

import operator
from typing import Any

import lanewise as lw
from lanewise import Array, Const, subgroup, u32
from lanewise.algorithms import arguments, tuning
from lanewise.algorithms.arguments import AnyArray
from lanewise.algorithms.keys import load_with_heads
from lanewise.algorithms.lookback import borrow_states, look_back
from lanewise.algorithms.operators import by_segment, closed
from lanewise.algorithms.packing import batches, report_count, spread
from lanewise.algorithms.scan import Operator
from lanewise.algorithms.tiles import (
    combine_parts,
    fold,
    join,
    lanes_below,
    last_lane,
    load_rows,
    load_run,
    part_size,
    part_start,
    prefetch,
    rolled,
    run_starts,
)
from lanewise.algorithms.tuning import Tiling
from lanewise.algorithms.words import count_words, zero


def reduce_by_key(keys: AnyArray, values: AnyArray, op: Operator = operator.add) -> tuple[AnyArray, AnyArray]:
    """For each run of equal keys: its first key, and its values combined by the associative `op`."""
    source = arguments.numbers(keys, "keys")
    summands = arguments.vector(values, "values", source)
    arguments.function(op, "op")
    (length,), device = source.shape, source.device
    firsts, totals = lw.empty(length, source.dtype, device), lw.empty(length, summands.dtype, device)
    if length:
        itemsize, words = max(source.dtype.itemsize, summands.dtype.itemsize), count_words(summands.dtype)
        tiling = tuning.tiling("reduce_by_key", device, itemsize, 4 * (count_words(source.dtype) + words))
        tiles, counter = length // tiling.size + 1, arguments.counter(length + 1)
        states, epoch = borrow_states(tiles, count_words(counter) + words, device)
        heads = lw.empty(2, u32, device)
        kernel = tuning.kernel(_reduce_by_key_kernel, tiling)
        kernel[tiles](source, summands, firsts, totals, heads, states, epoch, op, counter.type, tiling)
        count = arguments.read_count(heads) - 1
        firsts, totals = arguments.first(firsts, count), arguments.first(totals, count)
    return arguments.like(keys, firsts), arguments.like(values, totals)


def _reduce_by_key_kernel(
    keys: Array[Any],
    values: Array[Any],
    firsts: Array[Any],
    totals: Array[Any],
    heads: Array[u32],
    states: Array[Any],
    epoch: int,
    op: Const[Any],
    counter: Const[Any],
    tiling: Const[Tiling],
) -> None:
    combine = by_segment(op, operator.add)
    nothing = (u32(0), zero(values.dtype))

    def load(start: int, count: int, whole: bool) -> Any:
        run, flags = load_with_heads(keys, start, count, whole)
        flags = [u32(flag or (not whole and start == len(keys) - k)) for k, flag in enumerate(flags)]
        return run, tuple(zip(flags, load_run(values, start, count, whole), strict=True))

    def recompute(tile: int) -> Any:
        total = nothing
        for part in rolled(subgroup.count()):
            value = nothing
            for row in rolled(tiling.rows):
                (first,) = run_starts(part_start(tile, part, tiling), 1, tiling.run)
                _, pairs = load(first + row * subgroup.size() * tiling.run, tiling.run, True)
                value = join(combine, (value, row > 0), (last_lane(_scan_lanes(pairs, op)), True))[0]
            total = combine(total, value) if part else value
        return counter(total[0]), total[1]

    prefetch(keys, lw.workgroup.id(), tiling)
    prefetch(values, lw.workgroup.id(), tiling)
    tile, shape = lw.workgroup.id(), (subgroup.count(), part_size(tiling))
    staged_keys = lw.shared(keys.dtype, shape)[subgroup.id()]
    staged_totals = lw.shared(values.dtype, shape)[subgroup.id()]
    start, whole = part_start(tile, subgroup.id(), tiling), len(keys) - tile * tiling.size >= tiling.size
    steps, rows = batches(tiling)
    part, starts_with_head = nothing, False
    for step in range(steps):
        starts = run_starts(start + step * subgroup.size() * tiling.run, rows, tiling.run)
        for row, (run, pairs) in enumerate(load_rows(load, starts, tiling.run, whole)):
            if step + row == 0:
                starts_with_head = subgroup.broadcast(pairs[0][0], 0) != 0
            lanes = _scan_lanes(pairs, op)
            carry, has_carry = join(combine, (part, step + row > 0), lanes_below(lanes))
            carry = carry if has_carry else nothing
            for key, pair in zip(run, pairs, strict=True):
                if pair[0]:
                    staged_keys[carry[0]], staged_totals[carry[0]] = key, carry[1]
                carry, has_carry = join(combine, (carry, has_carry), (pair, True))
            part = join(combine, (part, step + row > 0), (last_lane(lanes), True))[0]

    before, total = combine_parts(part, combine)
    prefix = look_back(
        states, tile, (counter(total[0]), total[1]), combine, recompute, tiling.patience, epoch
    )
    (earlier, open_run), any_earlier = join(
        combine, (prefix, tile > 0), ((counter(before[0]), before[1]), subgroup.id() > 0)
    )
    first = int(earlier) if any_earlier else 0

    def move(k: int) -> None:
        if first + k < len(firsts):
            firsts[first + k] = staged_keys[k]
        if first + k > 0:
            totals[first + k - 1] = join(
                closed(op), (open_run, k == 0), (staged_totals[k], k > 0 or not starts_with_head)
            )[0]

    spread(first, int(part[0]), move)
    report_count(heads, first + int(part[0]))


def _scan_lanes(pairs: Any, op: Any) -> Any:
    """The inclusive scan across a subgroup of each lane's run of heads and values."""
    combine = by_segment(op, operator.add)
    return subgroup.inclusive_scan(fold(pairs, combine), combine)
