"""Finds, among many stretches of addresses, those that overlap another."""

from __future__ import annotations

from bisect import bisect_left, insort
from typing import TypeVar

T = TypeVar("T")
Bounds = tuple[int, int]

_FEW = 8


class Stretches(dict[Bounds, T]):
    """A dict by bounds. A long simulation has one entry for each row of its history."""

    _sorted: dict[int, list[Bounds]] | None = None
    """By the bits in their lengths, which limits how far back one that overlaps can start. Not while few."""

    def put(self, bounds: Bounds, value: T) -> None:
        if self._sorted is not None and bounds not in self:
            insort(self._sorted.setdefault((bounds[1] - bounds[0]).bit_length(), []), bounds)
        self[bounds] = value

    def take(self, bounds: Bounds) -> T:
        if self._sorted is not None:
            alike = self._sorted[(bounds[1] - bounds[0]).bit_length()]
            del alike[bisect_left(alike, bounds)]
        return self.pop(bounds)

    def overlapping(self, bounds: Bounds) -> list[Bounds]:
        if len(self) == 1 and bounds in self:
            return [bounds]
        low, high = bounds
        if len(self) <= _FEW:
            return [each for each in self if each[0] < high and low < each[1]]
        if self._sorted is None:
            self._sorted = {}
            for each in sorted(self):
                self._sorted.setdefault((each[1] - each[0]).bit_length(), []).append(each)
        return [
            each
            for bits, alike in self._sorted.items()
            for each in alike[bisect_left(alike, (low - (1 << bits),)) : bisect_left(alike, (high,))]
            if low < each[1]
        ]
