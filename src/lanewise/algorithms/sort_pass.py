"""The kernel that moves keys, and their values, into the order of one byte.

A workgroup sorts its tile in shared memory, so that each digit's keys leave together. A key claims its rank
with one atomic add. That is stable only if lanes that meet at a counter are served in order, which nothing
promises. So the tile is checked, and ranked again by ballots if need be.

What is sorted in shared memory is a *witness*, which shows whether the order is stable. For integer keys
alone it is the key, whose lower bytes earlier passes have sorted. Otherwise it is the digit and the position.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import lanewise as lw
from lanewise import Array, Const, subgroup, u32
from lanewise.algorithms.digit_lookback import DIGITS, Chain, own_digits
from lanewise.algorithms.keys import ordered
from lanewise.algorithms.tiles import (
    absorb,
    combine_parts,
    part_size,
    part_start,
    prefetch,
    rolled,
    store_i64,
)
from lanewise.algorithms.tuning import Tiling
from lanewise.algorithms.words import Board, to_words, zero

STAGED_WORDS = 2
"""Larger values are fetched from device memory one by one."""
_POSITION_BITS = 24


class _Order(NamedTuple):
    """What one pass sorts by."""

    number: int
    descending: bool
    by_position: bool
    """Whether witnesses hold positions."""

    def digit(self, key: Any) -> u32:
        return u32(ordered(key, self.descending) >> (8 * self.number & self._width(key) - 1)) & DIGITS - 1

    def witness(self, key: Any, position: int) -> Any:
        return self.digit(key) << _POSITION_BITS | u32(position) if self.by_position else key

    def witnessed_digit(self, witness: Any) -> u32:
        return witness >> _POSITION_BITS if self.by_position else self.digit(witness)

    def precedence(self, witness: Any) -> Any:
        """Never falls along a tile that is ranked right."""
        if self.by_position:
            return witness
        width = self._width(witness)
        return ordered(witness, self.descending) << (width - 8 - 8 * self.number & width - 1)

    def last_key(self, kind: Any) -> Any:
        """One that no other follows, with which the last tile is filled up."""
        dtype = np.dtype(kind)
        if dtype.kind in "bf":
            return not self.descending if dtype.kind == "b" else kind(np.nan)
        return kind(np.iinfo(dtype).min) if self.descending else kind(np.iinfo(dtype).max)

    def _width(self, key: Any) -> int:
        return max(8 * np.dtype(type(key)).itemsize, 32)


def sort_pass(
    keys: Array[Any],
    keys_out: Any,
    values: Any,
    values_out: Any,
    states: Array[Any],
    number: int,
    descending: Const[bool],
    tiling: Const[Tiling],
) -> None:
    """With `values_out` and no `values`, those are the indices. With no `keys_out`, they are widened."""
    tile, dtype = lw.workgroup.id(), np.dtype(keys.dtype)
    start, length = tile * tiling.size, min(len(keys) - tile * tiling.size, tiling.size)
    order = _Order(number, descending, values_out is not None or dtype.kind in "bf")
    chain, filler = Chain(states, dtype.itemsize, number), order.last_key(keys.dtype)
    value_words = 0 if values is None else len(to_words(zero(values.dtype)))
    stages_values = tiling.home != "cache" and 0 < value_words <= STAGED_WORDS
    words = lw.shared(u32, tiling.size * max(len(to_words(filler)), value_words if stages_values else 1))
    witnesses = Board(words, order.witness(filler, 0))
    counters = lw.shared(u32, (subgroup.count(), DIGITS))
    in_tile, offsets = lw.shared(u32, DIGITS), lw.shared(states.dtype, DIGITS)

    seen = prefetch(keys, tile, tiling)
    if values is not None:
        seen += prefetch(values, tile, tiling)
    own_keys = _load(keys, start, length, filler, tiling)
    own_counters = counters[subgroup.id()]
    for digit in range(subgroup.lane(), DIGITS, subgroup.size()):
        own_counters[digit] = 0
    for digit in own_digits():
        offsets[digit] = chain.total(digit)
    subgroup.barrier()
    for row in _rows(tiling):
        claim(own_counters, order.digit(own_keys[row]))
    lw.workgroup.barrier()
    is_uniform = own_counters[order.digit(own_keys[0])] == part_size(tiling)
    _scan_counters(counters, in_tile, offsets, chain)

    _rank(own_keys, own_counters, witnesses, order, is_uniform, tiling)
    lw.workgroup.barrier()
    if lw.workgroup.any(_is_unstable(witnesses, order, length, filler, tiling)):
        lw.workgroup.barrier()
        if not is_uniform:
            _rank_by_ballots(keys[start : start + length], own_counters, witnesses, order, filler, tiling)

    before = lw.shared(states.dtype, DIGITS)
    chain.look_back(
        tile, in_tile, before, lambda late: _recount(keys, late, counters[0], order, tiling), tiling
    )
    for digit in own_digits():
        offsets[digit] += before[digit]
    lw.workgroup.barrier()

    absorb(seen, states)
    found = lw.local(type(witnesses.like), tiling.rows)
    for row in _rows(tiling):
        found[row] = witnesses.get(row * lw.workgroup.size() + lw.local_id())

    def send(store: Any) -> None:
        """Calls `store(index, witness)` for each of the tile's elements, with where it belongs."""

        def send_row(row: int, whole: bool) -> None:
            rank = row * lw.workgroup.size() + lw.local_id()
            if whole or rank < length:
                store(offsets[order.witnessed_digit(found[row])] + u32(rank), found[row])

        _each_row(send_row, length, tiling)

    def stage(held: Array[Any]) -> Board:
        staged = Board(words, zero(held.dtype))
        lw.workgroup.barrier()
        for row in _rows(tiling):
            staged.put(_position(row, tiling), held[row])
        lw.workgroup.barrier()
        return staged

    def move(source: Any, staged: Any, out: Array[Any], widens: bool = False) -> None:
        def store(index: Any, witness: u32) -> None:
            position = int(witness & (1 << _POSITION_BITS) - 1)
            if source is None:
                value = start + position
            else:
                value = source[start + position] if staged is None else staged.get(position)
            if widens:
                store_i64(out, index, value)
            else:
                out[index] = value

        send(store)

    def store_key(index: Any, key: Any) -> None:
        keys_out[index] = key

    if not order.by_position:
        send(store_key)
        return
    staged_keys = None if keys_out is None or tiling.home == "cache" else stage(own_keys)
    # Only now, when the keys have left their registers.
    own_values = _load(values, start, length, zero(values.dtype), tiling) if stages_values else None
    if keys_out is not None:
        move(keys, staged_keys, keys_out)
    if values_out is not None:
        move(values, stage(own_values) if stages_values else None, values_out, keys_out is None)


def _rows(tiling: Tiling) -> Any:
    return lw.unroll(range(tiling.rows), tiling.home != "cache")


def _each_row(visit: Any, length: int, tiling: Tiling) -> None:
    # One branch around all the rows, so that their accesses are in flight together.
    if length == tiling.size:
        for row in _rows(tiling):
            visit(row, True)
    else:
        for row in _rows(tiling):
            visit(row, False)


def _position(row: int, tiling: Tiling) -> int:
    """In the tile, of this invocation's element in a row."""
    return part_start(0, subgroup.id(), tiling) + subgroup.lane() + row * subgroup.size()


def _load(x: Array[Any], start: int, length: int, filler: Any, tiling: Tiling) -> Array[Any]:
    held = lw.local(x.dtype, tiling.rows)

    def load_row(row: int, whole: bool) -> None:
        position = _position(row, tiling)
        held[row] = x[start + position] if whole or position < length else filler

    _each_row(load_row, length, tiling)
    return held


def _scan_counters(counters: Array[u32], in_tile: Array[u32], offsets: Array[Any], chain: Chain) -> None:
    """Turns each subgroup's counts into its first ranks, and publishes the tile's.

    `offsets` comes with the counts in the whole input. It leaves with what turns a rank into an index,
    but for the digit's count in earlier tiles.
    """

    def add(a: Any, b: Any) -> Any:
        return a[0] + b[0], a[1] + b[1]

    lower = nothing = (u32(0), offsets.dtype(0))
    for first in range(0, DIGITS, lw.workgroup.size()):
        digit, counts = first + lw.local_id(), nothing
        if digit < DIGITS:
            counts = sum([counters[part, digit] for part in range(subgroup.count())]), offsets[digit]
            chain.publish(lw.workgroup.id(), digit, counts[0])
        lanes = subgroup.inclusive_scan(counts, add)
        if subgroup.count() == 1:
            subgroup.barrier()
        before, total = combine_parts(lanes, add)
        rank, index = add(add(lower, before if subgroup.id() else nothing), lanes)
        rank, index, lower = rank - counts[0], index - counts[1], add(lower, total)
        if digit < DIGITS:
            in_tile[digit], offsets[digit] = counts[0], index - rank
            for part in lw.unroll(range(subgroup.count())):
                counters[part, digit], rank = rank, rank + counters[part, digit]
        lw.workgroup.barrier()


def _rank(
    held: Array[Any], counters: Array[u32], witnesses: Board, order: _Order, is_uniform: bool, tiling: Tiling
) -> None:
    if is_uniform:
        # All lanes would meet at one counter, and be served one at a time.
        first = int(counters[order.digit(held[0])]) + subgroup.lane()
        for row in _rows(tiling):
            witnesses.put(first + row * subgroup.size(), order.witness(held[row], _position(row, tiling)))
    else:
        ranks = lw.local(u32, tiling.rows)
        for row in _rows(tiling):
            ranks[row] = claim(counters, order.digit(held[row]))
        for row in _rows(tiling):
            witnesses.put(int(ranks[row]), order.witness(held[row], _position(row, tiling)))


def claim(counters: Array[u32], digit: u32) -> u32:
    return lw.atomic.add(counters[digit], 1, scope="workgroup")  # type: ignore[no-any-return]


def _recount(keys: Array[Any], tile: int, counts: Array[u32], order: _Order, tiling: Tiling) -> Array[u32]:
    lw.workgroup.barrier()
    for digit in own_digits():
        counts[digit] = 0
    lw.workgroup.barrier()
    for position in rolled(lw.local_id(), tiling.size, lw.workgroup.size()):
        claim(counts, order.digit(keys[tile * tiling.size + position]))
    lw.workgroup.barrier()
    return counts


def _is_unstable(witnesses: Board, order: _Order, length: int, filler: Any, tiling: Tiling) -> bool:
    """Whether this invocation finds a fault in its share of the ranks."""
    faulty = False
    if tiling.home == "cache":
        for rank in range(1 + lw.local_id(), tiling.size, lw.workgroup.size()):
            faulty |= order.precedence(witnesses.get(rank - 1)) > order.precedence(witnesses.get(rank))
    else:
        first = lw.local_id() * tiling.rows
        share = (witnesses.get(max(first - 1, 0)), *witnesses.get_run(first, tiling.rows))
        for row in _rows(tiling):
            faulty |= order.precedence(share[row]) > order.precedence(share[row + 1])
    if not order.by_position:
        # A key whose lower bytes are the filler's must not have changed places with it.
        for rank in rolled(length + lw.local_id(), tiling.size, lw.workgroup.size()):
            faulty |= witnesses.get(rank) != filler
    return faulty


def _rank_by_ballots(
    keys: Array[Any], counters: Array[u32], witnesses: Board, order: _Order, filler: Any, tiling: Tiling
) -> None:
    """From the last row to the first, since the counters now stand at their ends."""
    for row in rolled(tiling.rows - 1, -1, -1):
        position = _position(row, tiling)
        key = keys[position] if position < len(keys) else filler
        digit, peers = order.digit(key), subgroup.ballot(True)
        for bit in rolled(8):
            ones = subgroup.ballot(digit >> bit & 1)
            peers &= ones if digit >> bit & 1 else ~ones
        first = counters[digit] - peers.count()
        subgroup.barrier()
        if peers.count_below() == 0:
            counters[digit] = first
        subgroup.barrier()
        witnesses.put(int(first) + peers.count_below(), order.witness(key, position))
