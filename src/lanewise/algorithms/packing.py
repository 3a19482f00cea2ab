"""Kernel code that compactions share. Each subgroup packs what it keeps into its own part of shared memory,
where that waits for the look-back and from where it leaves in whole lines."""

from __future__ import annotations

from typing import Any

import lanewise as lw
from lanewise import Array, subgroup, u32
from lanewise.algorithms.tiles import last_lane, rolled, store_i64


def rank_rows(counts: Any, run: int, kept: int) -> tuple[Any, int]:
    """From how much of its `run` this lane keeps in each row: each run's first rank, and the next rank."""
    # The counts of several rows share a word, and so one scan.
    bits = (subgroup.size() * run).bit_length()
    ranks: Any = ()
    for first in lw.unroll(range(0, len(counts), 32 // bits)):
        rows = counts[first : first + 32 // bits]
        own = sum([u32(count) << bits * k for k, count in enumerate(rows)])
        scanned = subgroup.inclusive_sum(own)
        below, totals = scanned - own, last_lane(scanned)
        for k in lw.unroll(range(len(rows))):
            ranks += (kept + int(below >> bits * k & (1 << bits) - 1),)
            kept += int(totals >> bits * k & (1 << bits) - 1)
    return ranks, kept


def spread(start: int, count: int, move: Any) -> None:
    """A subgroup calls `move(k)` for each `k` below `count`, in rows that are aligned from `start` on."""
    for k in rolled(subgroup.lane() - (start & subgroup.size() - 1), count, subgroup.size()):
        if k >= 0:
            move(k)


def report_count(out: Array[u32], count: int) -> None:
    """Every subgroup calls it with what it and all before it have kept."""
    if lw.workgroup.id() == lw.workgroup.count() - 1 and lw.local_id() == lw.workgroup.size() - 1:
        store_i64(out, 0, count)
