"""The kernel that moves keys, and their values, into the order of one byte."""

from __future__ import annotations

from typing import Any

import numpy as np

import lanewise as lw
from lanewise import Array, Const, subgroup, u32
from lanewise.algorithms.digit_lookback import DIGITS, Chain, own_digits
from lanewise.algorithms.prefetching import absorb, prefetch
from lanewise.algorithms.ranking import (
    POSITION_BITS,
    Order,
    claim,
    is_unstable,
    position_in_tile,
    rank_by_ballots,
    rank_by_claims,
    recount,
    scan_counters,
    tile_rows,
)
from lanewise.algorithms.tiles import part_size, store_i64
from lanewise.algorithms.tuning import Tiling
from lanewise.algorithms.words import Board, to_words, zero

STAGED_WORDS = 2
"""Larger values are fetched from device memory one by one."""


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
    order = Order(number, descending, values_out is not None or dtype.kind in "bf")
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
    for row in tile_rows(tiling):
        claim(own_counters, order.digit(own_keys[row]))
    lw.workgroup.barrier()
    is_uniform = own_counters[order.digit(own_keys[0])] == part_size(tiling)
    scan_counters(counters, in_tile, offsets, chain)

    rank_by_claims(own_keys, own_counters, witnesses, order, is_uniform, tiling)
    lw.workgroup.barrier()
    if lw.workgroup.any(is_unstable(witnesses, order, length, filler, tiling)):
        lw.workgroup.barrier()
        if not is_uniform:
            rank_by_ballots(keys[start : start + length], own_counters, witnesses, order, filler, tiling)

    before = lw.shared(states.dtype, DIGITS)
    chain.look_back(
        tile, in_tile, before, lambda late: recount(keys, late, counters[0], order, tiling), tiling
    )
    for digit in own_digits():
        offsets[digit] += before[digit]
    lw.workgroup.barrier()

    absorb(seen, states)
    found = lw.local(type(witnesses.like), tiling.rows)
    for row in tile_rows(tiling):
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
        for row in tile_rows(tiling):
            staged.put(position_in_tile(row, tiling), held[row])
        lw.workgroup.barrier()
        return staged

    def move(source: Any, staged: Any, out: Array[Any], widens: bool = False) -> None:
        def store(index: Any, witness: u32) -> None:
            position = int(witness & (1 << POSITION_BITS) - 1)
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
        move(values, None if own_values is None else stage(own_values), values_out, keys_out is None)


def _each_row(visit: Any, length: int, tiling: Tiling) -> None:
    # One branch around all the rows, so that their accesses are in flight together.
    if length == tiling.size:
        for row in tile_rows(tiling):
            visit(row, True)
    else:
        for row in tile_rows(tiling):
            visit(row, False)


def _load(x: Array[Any], start: int, length: int, filler: Any, tiling: Tiling) -> Array[Any]:
    held = lw.local(x.dtype, tiling.rows)

    def load_row(row: int, whole: bool) -> None:
        position = position_in_tile(row, tiling)
        held[row] = x[start + position] if whole or position < length else filler

    _each_row(load_row, length, tiling)
    return held
