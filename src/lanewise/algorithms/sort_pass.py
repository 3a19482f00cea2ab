"""The kernel that moves keys, and their values, into the order of one byte."""

from __future__ import annotations

from typing import Any

import numpy as np

import lanewise as lw
from lanewise import Array, Const, subgroup, u32
from lanewise.algorithms.digit_lookback import DIGITS, VARYING, Chain, own_digits
from lanewise.algorithms.indices import as_index
from lanewise.algorithms.prefetching import absorb, prefetch
from lanewise.algorithms.ranking import (
    POSITION_BITS,
    Order,
    claim,
    is_unstable,
    last_key,
    position_in_tile,
    rank_by_ballots,
    rank_by_claims,
    recount,
    scan_counters,
    tile_rows,
)
from lanewise.algorithms.rows import own_piece, row_at
from lanewise.algorithms.tiles import part_size, rolled
from lanewise.algorithms.tuning import Tiling
from lanewise.algorithms.words import SharedValues, shared_values, to_words, zero
from lanewise.dtypes import numpy_kind

STAGED_WORDS = 2
"""Larger values are fetched from device memory one by one."""


def _bytes_to_sort(varying: u32, slots: int) -> u32:
    """A bit for each byte that gets a pass: those in which the keys differ, and enough others.

    There is a launch for each byte, in a *slot*, and their outputs take turns between two arrays. The first
    slot reads the input and the last writes the result, so the spare ones are an even number between them.
    """
    if slots <= 2:
        return u32((1 << slots) - 1)
    varying = varying if varying else u32(1)
    return varying | varying + 1 if lw.popcount(varying) & 1 else varying


def _spare_slots(varying: u32, slots: int) -> int:
    return slots - lw.popcount(_bytes_to_sort(varying, slots))


def _nth_bit(bits: u32, n: int) -> int:
    for _ in rolled(n):
        bits &= bits - 1
    return lw.ctz(bits) & 7


def sort_pass(
    keys: Array[Any],
    values: Any,
    keys_out: Any,
    values_out: Any,
    states: Array[Any],
    slot: int,
    axis: Const[int],
    descending: Const[bool],
    tiling: Const[Tiling],
) -> None:
    """With `values_out` and no `values`, those are the indices. With no `keys_out`, they are widened."""
    (row, tile, _), dtype = own_piece(keys, axis, tiling.size), np.dtype(keys.dtype)
    keys, values, keys_out, values_out = [row_at(x, row, axis) for x in (keys, values, keys_out, values_out)]
    states = states[row]
    start, length = tile * tiling.size, min(len(keys) - tile * tiling.size, tiling.size)
    varying, filler = u32(states[VARYING]), last_key(keys.dtype, descending)
    # The vote shows the compiler that the whole workgroup leaves or stays, which spares the rest predication.
    if 0 < slot < dtype.itemsize - 1 and lw.workgroup.any(slot <= _spare_slots(varying, dtype.itemsize)):
        return
    # Before any other use of `varying`, so that the first slot and the last do not wait for it.
    own_keys = _load(keys, start, length, filler, tiling)
    wanted, earlier = (
        _bytes_to_sort(varying, dtype.itemsize),
        max(slot - _spare_slots(varying, dtype.itemsize), 0),
    )
    order = Order(_nth_bit(wanted, earlier), descending, values_out is not None or numpy_kind(dtype) in "bf")
    chain = Chain(states, dtype.itemsize, order.number, earlier)
    value_words = 0 if values is None else len(to_words(zero(values.dtype)))
    key_words, stages_values = (
        len(to_words(filler)),
        tiling.home != "cache" and 0 < value_words <= STAGED_WORDS,
    )
    # Given room, values wait in shared memory from the start. Otherwise they follow the keys through theirs.
    values_wait = stages_values and tiling.size * (key_words + value_words) <= tiling.shared_words
    values_follow = stages_values and not values_wait
    words = lw.shared(u32, tiling.size * max(key_words, value_words if values_follow else 1))
    witnesses = SharedValues(words, order.witness(filler, 0))
    counters = lw.shared(u32, (subgroup.count(), DIGITS))
    in_tile, offsets = lw.shared(u32, DIGITS), lw.shared(states.dtype, DIGITS)

    seen = prefetch(keys, tile, tiling)
    if values is not None:
        seen += prefetch(values, tile, tiling)
    digits = [lw.local_id() + first for first in range(0, DIGITS, tiling.threads)]
    totals = [chain.total(digit & DIGITS - 1) for digit in digits]
    staged_values = shared_values(zero(values.dtype), tiling.size) if values_wait else None
    if staged_values is not None:
        _put(staged_values, _load(values, start, length, staged_values.like, tiling), tiling)
    own_counters = counters[subgroup.id()]
    for digit in range(subgroup.lane(), DIGITS, subgroup.size()):
        own_counters[digit] = 0
    subgroup.barrier()
    for row in tile_rows(tiling):
        claim(own_counters, order.digit(own_keys[row]))
    for digit, total in zip(digits, totals, strict=True):
        if digit < DIGITS:
            offsets[digit] = total
    # If the driver knew that the byte is the same, it would keep each key's digit in a register, and spill.
    number = lw.shared(lw.i32, ())
    if lw.local_id() == 0:
        number[()] = order.number
    lw.workgroup.barrier()
    order = Order(number[()] & 7, descending, order.by_position)
    is_uniform = own_counters[order.digit(own_keys[0])] == part_size(tiling)
    scan_counters(counters, in_tile, offsets, chain, tile)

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

    def send(*stores: Any) -> None:
        """Calls each `store(index, witness)` for each of the tile's elements, with where it belongs."""

        def send_row(row: int, whole: bool) -> None:
            rank = row * lw.workgroup.size() + lw.local_id()
            if whole or rank < length:
                index = offsets[order.witnessed_digit(found[row])] + u32(rank)
                for store in stores:
                    store(index, found[row])

        _each_row(send_row, length == tiling.size, tiling)

    def stage(held: Array[Any]) -> SharedValues:
        staged = SharedValues(words, zero(held.dtype))
        lw.workgroup.barrier()
        _put(staged, held, tiling)
        lw.workgroup.barrier()
        return staged

    def fetch(source: Any, staged: Any, witness: u32) -> Any:
        position = int(witness & (1 << POSITION_BITS) - 1)
        if source is None:
            return start + position
        return source[start + position] if staged is None else staged.get(position)

    def store_key(index: Any, witness: Any) -> None:
        if keys_out is not None:
            keys_out[index] = fetch(keys, staged_keys, witness) if order.by_position else witness

    def store_value(index: Any, witness: u32) -> None:
        if keys_out is None:
            values_out[index] = as_index(fetch(values, staged_values, witness), values_out.dtype)
        elif values_out is not None:
            values_out[index] = fetch(values, staged_values, witness)

    stages_keys = order.by_position and keys_out is not None and tiling.home != "cache"
    staged_keys = stage(own_keys) if stages_keys else None
    if values_follow:
        # Only now, when the keys have left their registers.
        own_values = _load(values, start, length, zero(values.dtype), tiling)
        send(store_key)
        staged_values = stage(own_values)
        send(store_value)
    else:
        send(store_key, store_value)


def _put(staged: SharedValues, held: Array[Any], tiling: Tiling) -> None:
    for row in tile_rows(tiling):
        staged.put(position_in_tile(row, tiling), held[row])


def _each_row(visit: Any, whole: bool, tiling: Tiling) -> None:
    # One branch around all the rows, so that their accesses are in flight together.
    if whole:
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

    _each_row(load_row, length == tiling.size, tiling)
    return held
