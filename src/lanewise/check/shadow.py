"""The accesses that each piece of memory has had, kept for as long as one could still race."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from lanewise.check.clocks import LEVELS, Clocks, Release, Stamps, release_signature
from lanewise.check.lanes import Array

_WORKGROUP = LEVELS["workgroup"]
_CROWDED, _SATURATED = 1, 2
_UNSORTED_LIMIT = 1 << 18
_QUERY_LANES = 256


class Kind(NamedTuple):
    writes: bool
    level: int | None
    """The level of an atomic's scope. None for a plain access."""


class Conflict(NamedTuple):
    position: int
    """Within the present access."""
    earlier: int
    """The other access's stamp."""


class History:
    """The accesses of one kind: the latest of each granule, and beside it those that it does not follow.

    A granule is crowded if it has such others. Where no acquire can order workgroups, it is saturated once
    it has accesses from two of them: whatever conflicts with it races with one, so no more are kept.
    """

    def __init__(self, length: int) -> None:
        self.latest: Array = np.zeros(length, np.int64)
        self.crowd: Array | None = None
        self.unsorted: list[tuple[Array, Array]] = []
        self.unsorted_count = 0
        self.runs: list[tuple[Array, Array]] = []
        """Granules in order, with their stamps. Each run is at least twice as long as the next."""

    def copy(self) -> History:
        twin = copy.copy(self)
        twin.latest, twin.unsorted, twin.runs = self.latest.copy(), self.unsorted.copy(), self.runs.copy()
        twin.crowd = None if self.crowd is None else self.crowd.copy()
        return twin

    def add(self, clocks: Clocks, granules: Array, lanes: Array, stamps: Array, may_saturate: bool) -> None:
        if self.crowd is not None and may_saturate:
            wanted = self.crowd[granules] != _SATURATED
            granules, lanes, stamps = granules[wanted], lanes[wanted], stamps[wanted]
        before = self.latest[granules]
        self.latest[granules] = stamps
        after = self.latest[granules]
        for displaced, where in (
            (before, clocks.unordered(before, lanes)),
            (stamps, (after != stamps).nonzero()[0]),
        ):
            if not len(where):
                continue
            if self.crowd is None:
                self.crowd = np.zeros(len(self.latest), np.uint8)
            places, displaced = granules[where], displaced[where]
            self.crowd[places] |= _CROWDED * (self.crowd[places] == 0).view(np.uint8)
            if may_saturate:
                self.crowd[places[~clocks.stamps.together(displaced, after[where], _WORKGROUP)]] = _SATURATED
            self.unsorted.append((places, displaced))
            self.unsorted_count += len(where)
        if self.unsorted_count > _UNSORTED_LIMIT:
            self._sort(clocks)

    def records(self, clocks: Clocks, granules: Array) -> Iterator[tuple[Array, Array]]:
        """Positions in `granules`, each with the stamp of an access there."""
        yield np.arange(len(granules)), self.latest[granules]
        if self.crowd is None or not len(crowded := self.crowd[granules].nonzero()[0]):
            return
        self._sort(clocks)
        for places, stamps in self.runs:
            for start in range(0, len(crowded), _QUERY_LANES):
                positions = crowded[start : start + _QUERY_LANES]
                low = places.searchsorted(granules[positions], "left")
                counts = places.searchsorted(granules[positions], "right") - low
                found = np.arange(counts.sum()) + (low + counts - counts.cumsum()).repeat(counts)
                yield positions.repeat(counts), stamps[found]

    def _sort(self, clocks: Clocks) -> None:
        if not self.unsorted:
            return
        chunks, count = self.unsorted, self.unsorted_count
        while self.runs and len(self.runs[-1][0]) < 2 * count:
            count += len(self.runs[-1][0])
            chunks.append(self.runs.pop())
        places, stamps = (np.concatenate(column) for column in zip(*chunks, strict=True))
        threads = stamps & clocks.stamps.thread_mask
        order = np.lexsort((stamps, threads, places))
        # A thread's last access to a granule stands for its earlier ones.
        last = order[(np.diff(places[order], append=-1) != 0) | (np.diff(threads[order], append=-1) != 0)]
        self.runs.append((places[last], stamps[last]))
        self.unsorted, self.unsorted_count = [], 0


class Shadow:
    def __init__(self, size: int, granule: int) -> None:
        self.granule = granule
        """In bytes: the smallest access that the kernel makes here."""
        self.length = size // granule
        self.histories: dict[Kind, History] = {}
        self.released: dict[int, Release] = {}
        """By granule, for the release sequence that its value belongs to."""

    def copy(self) -> Shadow:
        twin = copy.copy(self)
        twin.histories = {kind: history.copy() for kind, history in self.histories.items()}
        twin.released = self.released.copy()
        return twin

    def signature(self, stamps: Stamps, timed: bool) -> Hashable:
        """Who made the latest plain accesses, and when if `timed`, and which granules atomics have used."""
        wanted = -1 if timed else stamps.thread_mask
        histories = frozenset(
            (
                kind,
                (history.latest != 0).tobytes(),
                kind.level is None and (history.latest & wanted).tobytes(),
            )
            for kind, history in self.histories.items()
        )
        return histories, release_signature(self.released)

    def clear(self) -> None:
        self.histories, self.released = {}, {}

    def access(
        self,
        clocks: Clocks,
        site: int,
        kind: Kind,
        reach: int,
        granules: Array,
        lanes: Array,
        synchronises: bool,
    ) -> Conflict | None:
        """Records an access to memory that is seen at level `reach`, unless it races."""
        stamps = clocks.stamp(site, lanes)
        plain_write = kind.writes and kind.level is None
        narrow_write = kind.writes and kind.level is not None and kind.level < reach
        if kind not in self.histories:
            self.histories[kind] = History(self.length)
        own = self.histories[kind]
        for other, history in self.histories.items():
            atomic = None if kind.level is None or other.level is None else min(kind.level, other.level)
            if not (kind.writes or other.writes) or (atomic is not None and atomic >= reach):
                continue
            for positions, earlier in history.records(clocks, granules):
                racing = clocks.unordered(earlier, lanes[positions])
                if atomic is not None:
                    racing = racing[
                        ~clocks.stamps.together(earlier[racing], stamps[positions[racing]], atomic)
                    ]
                if len(racing):
                    return Conflict(int(positions[racing[0]]), int(earlier[racing[0]]))
        if plain_write:
            own.latest[granules] = stamps
            if self.released:
                for granule in self.released.keys() & granules.tolist():
                    del self.released[granule]
        else:
            own.add(clocks, granules, lanes, stamps, may_saturate=not synchronises and reach > _WORKGROUP)
        if plain_write or narrow_write:
            # The lanes of this very instruction may have met.
            winners = own.latest[granules]
            met = (
                winners != stamps
                if kind.level is None
                else ~clocks.stamps.together(winners, stamps, kind.level)
            )
            if met.any():
                return Conflict(int(met.argmax()), int(winners[met.argmax()]))
        return None
