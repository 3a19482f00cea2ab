"""Kernel code for the total of a stretch of a `ScanJob`, by a subgroup or a workgroup.

It is in the order of `order` if the stretch starts where a block of its length would.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import lanewise as lw
from lanewise import subgroup, u32
from lanewise.algorithms.order import fold, fold_lanes, sweep_lanes
from lanewise.algorithms.tile_scan import ScanJob
from lanewise.algorithms.tiles import rolled, run_starts
from lanewise.algorithms.words import SharedValues, local_values, shared_values

_LEVELS = 24
"""Enough for 2^24 steps."""


class _InLanes(NamedTuple):
    """A total for each level, in the lane of that number. On a GPU, a local array would be in slow memory."""

    own: Any

    def get(self, level: int) -> Any:
        return subgroup.broadcast(self.own, level)

    def having(self, level: int, total: Any) -> _InLanes:
        total = subgroup.broadcast(total, 0)
        return _InLanes(total if subgroup.lane() == level else self.own)


class _InMemory(NamedTuple):
    """The same, for a subgroup with too few lanes."""

    totals: SharedValues

    def get(self, level: int) -> Any:
        return self.totals.get(level)

    def having(self, level: int, total: Any) -> _InMemory:
        self.totals.put(level, total)
        return self


def stretch_total(
    stream: ScanJob, start: int, length: int, rows: int, run: int, whole: bool = False, levels: int = _LEVELS
) -> Any:
    """By one subgroup, in steps of `rows` runs for each lane. It is `whole` if it is a number of steps.

    There are fewer than 2^`levels` steps. Some compilers keep a value for each level in registers.
    """
    op, width = stream.op, subgroup.size() * run
    steps, rest = divmod(length, rows * width)

    def runs(step: int, whole: bool) -> Any:
        return [
            stream.load(first, run, whole) for first in run_starts(start + step * rows * width, rows, run)
        ]

    total = stream.blank
    if stream.commutes:
        for step in rolled(steps):
            value = fold([fold(values, op) for values in runs(step, True)], op)
            total = op(total, value) if step else value
        total = sweep_lanes(total, op)[0]
    else:
        # As in counting in binary: there is one finished block for each bit that is set in `step`.
        blocks = _InLanes(total) if levels <= subgroup.size() else _InMemory(local_values(total, levels))
        for step in rolled(steps):
            total = fold([sweep_lanes(fold(values, op), op)[0] for values in runs(step, True)], op)
            carried = lw.ctz(~u32(step))
            for level in rolled(carried):
                total = op(blocks.get(level), total)
            blocks = blocks.having(carried, total)
    if not whole and rest:
        lanes = [lw.cdiv(rest - row * width, run) for row in range(rows)]
        own = [rest - row * width - subgroup.lane() * run for row in range(rows)]
        folded = [fold(values, op, own[row]) for row, values in enumerate(runs(steps, False))]
        swept = [sweep_lanes(value, op, present=lanes[row])[0] for row, value in enumerate(folded)]
        last = fold(swept, op, lw.cdiv(rest, width))
        total = op(total, last) if stream.commutes and steps else last
    if not stream.commutes:
        # Without a ragged end, `total` is the least block already.
        waiting = u32(steps) if not whole and rest else u32(steps) & u32(steps) - 1
        while waiting:
            total = op(blocks.get(lw.ctz(waiting)), total)
            waiting &= waiting - 1
    return subgroup.broadcast(total, 0)


def workgroup_total(stream: ScanJob, start: int, size: int, rows: int, run: int) -> Any:
    """Of `size` elements, or those up to the stream's end. Each subgroup's share is a number of steps."""
    share = size // subgroup.count()
    first, total = start + subgroup.id() * share, stream.blank
    length = min(size, stream.length - start)
    if subgroup.id() * share < length:
        total = stretch_total(stream, first, min(share, length - subgroup.id() * share), rows, run)
    if subgroup.count() == 1:
        return total
    parts = shared_values(total, subgroup.count())
    if subgroup.lane() == 0:
        parts.put(subgroup.id(), total)
    lw.workgroup.barrier()
    if subgroup.count() > subgroup.size():
        return fold([parts.get(part) for part in range(subgroup.count())], stream.op, lw.cdiv(length, share))
    own = parts.get(subgroup.lane() & subgroup.count() - 1)
    return fold_lanes(own, stream.op, subgroup.count(), lw.cdiv(length, share))
