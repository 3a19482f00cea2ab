"""Names the bytes that a tape's steps use, in a way that outlives the arrays."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from lanewise.gradients.extents import Array
from lanewise.host import lending
from lanewise.host.batches import Backing
from lanewise.host.executor import Allocation
from lanewise.host.staging import NumpyArgument
from lanewise.host.views import View

_HOST = "host"


class Range(NamedTuple):
    """Some bytes. Two ranges can overlap only if they are of one `space`."""

    space: Hashable
    low: int
    high: int

    def meets(self, other: Range) -> bool:
        return self.space == other.space and self.low < other.high and other.low < self.high

    def holds(self, other: Range) -> bool:
        return self.space == other.space and self.low <= other.low and other.high <= self.high


class Spaces:
    """Each private allocation is a space, since its addresses are used again once it is freed."""

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Backing, Hashable] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def __contains__(self, owner: Backing) -> bool:
        return owner in self._known

    def allocations(self) -> list[tuple[Backing, Hashable]]:
        with self._lock:
            return list(self._known.items())

    def of(self, array: Array) -> Hashable:
        if isinstance(array, View) and (space := self._known.get(array.owner)):
            return space
        if isinstance(array, View) and is_private(array):
            with self._lock:
                return self._known.setdefault(array.owner, object())
        gpu = (
            None
            if isinstance(array, NumpyArgument) or array.executor.runtime.shares_host_memory
            else array.executor.index
        )
        return self.of_shared(array.address) or self.of_foreign(gpu)

    def of_shared(self, address: int) -> Hashable | None:
        """Another library's array may be a view of an allocation that was private until it was shared."""
        known = (self._known.get(owner) for owner in lending.exposed_at(address))
        return next(filter(None, known), None)

    @staticmethod
    def of_foreign(gpu: int | None) -> Hashable:
        return _HOST if gpu is None else gpu


def is_private(array: object) -> bool:
    """Whether every write to it comes through Lanewise."""
    return type(array) is View and type(array.owner) is Allocation and not array.owner.exposed
