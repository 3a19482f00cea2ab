"""A caching allocator over any API's own, which is slow and whose `free` must wait for the device.

Work runs in the order it is queued, so a freed block can be handed out again at once: whatever its next
owner queues runs after all that its last owner did. That does not hold for a block that several streams or
the host may have used. It is retired instead, and one wait for the device frees many of those.
"""

from __future__ import annotations

import threading
from collections import defaultdict, deque
from collections.abc import Callable

from lanewise.dtypes import round_up
from lanewise.runtime.base import ALIGNMENT

_MAX_RETIRED = 256


def size_class(size: int) -> int:
    """`size` rounded up to one of eight steps per doubling, so that near sizes share blocks."""
    return round_up(size, max(ALIGNMENT, 1 << size.bit_length() >> 4))


class Pool:
    """`acquire(size)` gives an aligned address or raises `MemoryError`. `release(addresses)` waits for queued
    work and gives blocks back to the API, and `wait()` only waits. They are called by one thread at a time,
    and never from `free` or `retire`.

    The pool does not grow while more than `max_idle` bytes lie unused in it: it releases them first.
    """

    def __init__(
        self,
        acquire: Callable[[int], int],
        release: Callable[[list[int]], None],
        max_idle: int,
        wait: Callable[[], None] = lambda: None,
    ) -> None:
        self._acquire = acquire
        self._release = release
        self._max_idle = max_idle
        self._wait = wait
        self._lock = threading.Lock()
        self._freed: deque[int] = deque()
        self._retired: deque[int] = deque()
        self._sizes: dict[int, int] = {}
        """Of the blocks that are not idle."""
        self._idle: defaultdict[int, list[int]] = defaultdict(list)

    def allocate(self, size: int) -> int:
        exact, rounded = round_up(size, ALIGNMENT), size_class(size)
        with self._lock:
            self._shelve(self._freed, len(self._freed))
            if self._retired and not self._idle.get(rounded):
                self._revive()
            for length in (rounded, exact):
                if blocks := self._idle.get(length):
                    return self._hand_out(blocks.pop(), length)
            if sum(length * len(blocks) for length, blocks in self._idle.items()) > self._max_idle:
                self._release_idle()
            try:
                return self._hand_out(self._acquire(rounded), rounded)
            except MemoryError:
                self._release_idle()
            return self._hand_out(self._acquire(exact), exact)

    def free(self, address: int) -> None:
        # No lock: the garbage collector may run a finalizer in the very thread that holds it.
        self._freed.append(address)

    def retire(self, address: int) -> None:
        self._retired.append(address)

    def forget(self, address: int) -> None:
        """For a block that is in use, and that its owner has given back to the API in some other way."""
        with self._lock:
            del self._sizes[address]

    def trim(self) -> None:
        """Gives every unused block back to the API."""
        with self._lock:
            self._release_idle()

    def _hand_out(self, address: int, size: int) -> int:
        self._sizes[address] = size
        return address

    def _revive(self, at_once: bool = False) -> None:
        retired = self._retired.copy()
        many = (
            len(retired) >= _MAX_RETIRED or sum(map(self._sizes.__getitem__, retired)) > self._max_idle // 4
        )
        if many or (retired and at_once):
            self._wait()
            self._shelve(self._retired, len(retired))

    def _shelve(self, addresses: deque[int], count: int) -> None:
        for _ in range(count):
            address = addresses.popleft()
            self._idle[self._sizes.pop(address)].append(address)

    def _release_idle(self) -> None:
        self._shelve(self._freed, len(self._freed))
        self._revive(at_once=True)
        addresses = [address for blocks in self._idle.values() for address in blocks]
        self._idle.clear()
        if addresses:
            self._release(addresses)
