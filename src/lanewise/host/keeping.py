"""Keeps what some bytes of an array hold now, and copies them only if a write is about to destroy it.

A gradient needs the values that a launch read. Most are never overwritten, so a tape just notes them on their
allocation, and every write through Lanewise looks there first.
"""

from __future__ import annotations

import threading
from functools import partial
from typing import Protocol
from weakref import WeakSet, ref

from lanewise.dtypes import U8, round_up
from lanewise.forks import hold_across_fork
from lanewise.host.batches import Backing
from lanewise.host.stretches import Bounds, Stretches
from lanewise.host.views import ForeignMemory, View
from lanewise.layout import WIDE_ACCESS
from lanewise.runtime.base import ALIGNMENT

_MOST_SHELF_BYTES = 1 << 24
_lock = threading.RLock()
"""Threads may write to different parts of one allocation."""
hold_across_fork(_lock)


class Kept:
    """The bytes that lay from `low` to `high`. They now lie at `address`, in `owner`."""

    __slots__ = ("__weakref__", "address", "executor", "high", "is_copy", "low", "owner", "shelves")

    def __init__(self, view: View, low: int, high: int, shelves: Shelves | None = None) -> None:
        self.executor, self.owner, self.address = view.executor, view.owner, low
        self.low, self.high, self.is_copy, self.shelves = low, high, False, shelves

    @property
    def view(self) -> View:
        return View(self.executor, self.owner, self.address, U8, (self.high - self.low,), (1,))

    def copy_now(self) -> None:
        if self.is_copy:
            return
        executor, size = self.executor, self.high - self.low
        owner, address = (self.shelves or Shelves()).place_for(self)
        if size and (executor.refuse or isinstance(self.owner, ForeignMemory)):
            executor.use(partial(executor.runtime.copy, address, self.low, size), [self.view])
        elif size:
            executor.runtime.copy(address, self.low, size)
        self.owner, self.address, self.is_copy = owner, address, True


class Shelves:
    """Room for copies that end together. Many share an allocation, since making one is slow."""

    def __init__(self) -> None:
        self._shelf: View | None = None
        self._free = self._end = self._total = 0

    def place_for(self, kept: Kept) -> tuple[Backing, int]:
        """It is as aligned as the original, and after a fault as much in doubt."""
        padding, (batch, ticket) = kept.low % WIDE_ACCESS, kept.owner.origin
        size, shelf = round_up(padding + kept.high - kept.low, ALIGNMENT), self._shelf
        if (
            not shelf
            or self._free + size > self._end
            or shelf.executor is not kept.executor
            or (batch and shelf.owner.origin[0] not in (None, batch))
        ):
            # Growing with what is in use wastes at most a fifth.
            length = size * max(min(self._total // 4, _MOST_SHELF_BYTES) // max(size, 1), 1)
            shelf = self._shelf = kept.executor.room_for(0, length)
            self._free, self._end = shelf.address, shelf.address + length
        if batch and ticket >= shelf.owner.origin[1]:
            shelf.owner.origin = batch, ticket
        self._free += size
        self._total += size
        return shelf.owner, self._free - size + padding


class Keeper(Protocol):
    def copy_all(self) -> None:
        """Has `copy_now` called on all that it keeps."""


keepers: WeakSet[Keeper] = WeakSet()
"""Those that have kept something since the last launch that followed pointers."""


def bytes_at(view: View, low: int, high: int) -> View:
    """Those of the memory that `view` lies in."""
    return View(view.executor, view.owner, low, U8, (high - low,), (1,))


def copied(source: View) -> View:
    """`source` is some bytes."""
    (kept := Kept(source, *source.bounds)).copy_now()
    return kept.view


def keep(view: View, bounds: Bounds, shelves: Shelves | None = None) -> Kept:
    """Every write to the memory must come through Lanewise."""
    with _lock:
        if (noted := view.owner.kept) is None:
            noted = view.owner.kept = Stretches()
        kept: Kept | None = (known := noted.get(bounds)) and known()
        if not kept:
            noted.put(bounds, ref(kept := Kept(view, *bounds, shelves)))
        return kept


def add_keeper(keeper: Keeper) -> None:
    with _lock:
        keepers.add(keeper)


def before_any_write() -> None:
    """A pointer may lead into any array."""
    with _lock:
        for keeper in list(keepers):
            keeper.copy_all()
            keepers.remove(keeper)


def before_write(owner: Backing, bounds: Bounds | None = None) -> None:
    """With no `bounds`, any of its bytes may be about to change."""
    with _lock:
        if (noted := owner.kept) is None:
            return
        for each in [*noted] if bounds is None else noted.overlapping(bounds):
            if kept := noted[each]():
                kept.copy_now()
            noted.take(each)
        # Once their tapes have gone, launches are to take the short way again.
        while noted and not noted[last := next(reversed(noted))]():
            noted.take(last)
        if not noted:
            owner.kept = None
