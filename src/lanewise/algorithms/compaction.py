"""Stable compaction in one pass."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import lanewise as lw
from lanewise import Array, Const, subgroup, u32
from lanewise.algorithms import arguments, tuning
from lanewise.algorithms.arguments import AnyArray
from lanewise.algorithms.keys import load_with_heads
from lanewise.algorithms.lookback import borrow_states, look_back
from lanewise.algorithms.packing import rank_rows, report_count, spread
from lanewise.algorithms.tiles import (
    combine_parts,
    in_batches,
    load_rows,
    load_run,
    part_size,
    part_start,
    prefetch,
    rolled,
    run_starts,
    store_i64,
)
from lanewise.algorithms.tuning import Tiling
from lanewise.algorithms.words import count_words

Predicate = Callable[[Any], object]


def select(x: AnyArray, predicate: Predicate) -> AnyArray:
    """The elements for which `predicate` holds, in their order."""
    source = arguments.vector(x, "x")
    arguments.function(predicate, "predicate")
    kept = lw.empty(source.shape, source.dtype, source.device)
    return arguments.like(x, arguments.first(kept, _compact(source, predicate, kept)))


def select_indices(x: AnyArray, predicate: Predicate) -> AnyArray:
    """The indices of the elements for which `predicate` holds, ascending."""
    source = arguments.vector(x, "x")
    arguments.function(predicate, "predicate")
    kept = lw.empty(source.shape, np.int64, source.device)
    return arguments.like(x, arguments.first(kept, _compact(source, predicate, kept.view(u32), indices=True)))


def partition(x: AnyArray, predicate: Predicate) -> tuple[AnyArray, AnyArray]:
    """The elements for which `predicate` holds, and the rest, each in their order."""
    source = arguments.vector(x, "x")
    arguments.function(predicate, "predicate")
    kept, rest = (lw.empty(source.shape, source.dtype, source.device) for _ in range(2))
    count = _compact(source, predicate, kept, rest)
    kept, rest = arguments.first(kept, count), arguments.first(rest, len(source) - count)
    return arguments.like(x, kept), arguments.like(x, rest)


def unique(sorted_keys: AnyArray) -> AnyArray:
    """The first of each run of equal keys. NaNs count as equal, as in `numpy.unique`."""
    source = arguments.numbers(sorted_keys, "sorted_keys")
    kept = lw.empty(source.shape, source.dtype, source.device)
    return arguments.like(sorted_keys, arguments.first(kept, _compact(source, None, kept)))


def _compact(
    x: lw.DeviceArray,
    predicate: Predicate | None,
    kept: lw.DeviceArray,
    rest: lw.DeviceArray | None = None,
    indices: bool = False,
) -> int:
    """Waits, and gives the number that were kept. With no predicate, those are the heads of runs."""
    (length,), device = x.shape, x.device
    if not length:
        return 0
    tiling = tuning.tiling("select", device, x.dtype.itemsize, 4 * count_words(x.dtype))
    tiles, counter = -(-length // tiling.size), arguments.counter(length)
    states, epoch = borrow_states(tiles, count_words(counter), device)
    count = lw.empty(2, u32, device)
    kernel = tuning.kernel(_compact_kernel, tiling)
    kernel[tiles](x, kept, rest, count, states, epoch, predicate, indices, counter.type, tiling)
    return arguments.read_count(count)


def _compact_kernel(
    x: Array[Any],
    kept: Array[Any],
    rest: Any,
    total: Array[u32],
    states: Array[Any],
    epoch: int,
    predicate: Const[Any],
    indices: Const[bool],
    counter: Const[Any],
    tiling: Const[Tiling],
) -> None:
    def load(start: int, count: int, whole: bool) -> Any:
        """A run, and a word with a bit for each element that is kept."""
        if predicate is None:
            values, flags = load_with_heads(x, start, count, whole)
        else:
            values = load_run(x, start, count, whole)
            flags = [bool(predicate(value)) for value in values]
        bits = sum([u32(flag) << k for k, flag in enumerate(flags)])
        return values, bits if whole else bits & (u32(1) << min(max(len(x) - start, 0), count)) - 1

    def recount(tile: int) -> Any:
        count = u32(0)
        for row in rolled(tiling.size // subgroup.size()):
            count += load(tile * tiling.size + row * subgroup.size() + subgroup.lane(), 1, True)[1]
        return counter(subgroup.sum(count))

    def find_start(count: int) -> int:
        """Where this subgroup's `count` elements go."""
        before, in_tile = combine_parts(u32(count), operator.add)
        prefix = look_back(states, tile, counter(in_tile), operator.add, recount, tiling.patience, epoch)
        first = (int(prefix) if tile else 0) + (int(before) if subgroup.id() else 0)
        report_count(total, first + count)
        return first

    def keep(index: int, value: Any) -> None:
        if indices:
            store_i64(kept, index, start + int(value))
        else:
            kept[counter(index)] = value

    def reject(index: int, value: Any) -> None:
        rest[counter(index)] = value

    tile = lw.workgroup.id()
    start, whole = part_start(tile, subgroup.id(), tiling), len(x) - tile * tiling.size >= tiling.size
    prefetch(x, tile, tiling)
    if tiling.home == "registers":
        places = run_starts(0, tiling.rows, tiling.run)
        loaded = load_rows(load, [start + place for place in places], tiling.run, whole)
        counts = [lw.popcount(bits) for _, bits in loaded]
        ranks, _ = rank_rows(counts, tiling.run, find_start(subgroup.sum(sum(counts))))
        for place, rank, (values, bits) in zip(places, ranks, loaded, strict=True):
            for k, value in enumerate(values):
                if bits >> k & 1:
                    keep(rank, place + k if indices else value)
                elif rest is not None and start + place < len(x) - k:
                    reject(start + place + k - rank, value)
                rank += int(bits >> k & 1)
        return
    staged = lw.shared(u32 if indices else x.dtype, (subgroup.count(), part_size(tiling)))[subgroup.id()]
    count = _stage(load, start, whole, staged, indices, tiling)
    first = find_start(count)
    spread(first, count, lambda k: keep(first + k, staged[k]))
    if rest is not None:
        rejected = min(len(staged), len(x) - start) - count
        spread(start - first, rejected, lambda k: reject(start - first + k, staged[len(staged) - 1 - k]))


def _stage(load: Any, start: int, whole: bool, staged: Array[Any], indices: bool, tiling: Tiling) -> int:
    """Packs what a part keeps from the front of `staged` on, and the rest from the back. Gives the count.

    Storing the rest even where nobody wants it spares a branch for each element.
    """
    count = lw.local(lw.i32, 1)
    count[0] = 0

    def pack(places: Any, whole: bool) -> None:
        loaded = [load(start + place, tiling.run, whole) for place in places]
        ranks, count[0] = rank_rows([lw.popcount(bits) for _, bits in loaded], tiling.run, count[0])
        for place, front, (values, bits) in zip(places, ranks, loaded, strict=True):
            back = len(staged) - 1 - place
            for k, value in enumerate(values):
                keeps = bits >> k & 1 != 0
                staged[u32(front if keeps else front + back - k)] = u32(place + k) if indices else value
                front += keeps

    in_batches(pack, whole, tiling)
    return int(count[0])
