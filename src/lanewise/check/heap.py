"""Device memory. Addresses are made up and never used twice, so a stale one is always recognised."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any

import numpy as np

from lanewise.check.lanes import Array
from lanewise.dtypes import round_up

GARBAGE = 0xCD
"""What unspecified bytes hold, so that a program which relies on them shows it."""
_GAP = 1 << 32
"""Between allocations, so that an address a little out of range belongs to no other."""


class Allocation:
    def __init__(self, address: int, size: int) -> None:
        self.address = address
        self.data: Array = np.full(size, GARBAGE, np.uint8)
        self.unset: Array | None = np.ones(size, np.uint8)
        """1 for each byte that nothing has written. None if there is no such byte."""

    def view(self, dtype: np.dtype[Any]) -> Array:
        return _whole_elements(self.data, dtype)

    def unset_view(self, dtype: np.dtype[Any]) -> Array | None:
        """Not zero for each element of which some byte is unset."""
        return None if self.unset is None else _whole_elements(self.unset, np.dtype(f"u{dtype.itemsize}"))

    def write(self, offset: int, size: int, data: Array | int, unset: Array | None = None) -> None:
        self.data[offset : offset + size] = data
        if unset is not None:
            if self.unset is None:
                self.unset = np.zeros(len(self.data), np.uint8)
            self.unset[offset : offset + size] = unset
        elif size == len(self.data):
            self.unset = None
        elif self.unset is not None:
            self.unset[offset : offset + size] = 0


def _whole_elements(data: Array, dtype: np.dtype[Any]) -> Array:
    return data[: len(data) - len(data) % dtype.itemsize].view(dtype)


class Heap:
    def __init__(self) -> None:
        self._starts: list[int] = []
        self._live: dict[int, Allocation] = {}
        self._end = _GAP

    def allocate(self, size: int) -> int:
        if size > np.iinfo(np.intp).max:
            raise MemoryError(f"cannot allocate {size:,} bytes")
        address = self._end
        self._live[address] = Allocation(address, size)
        self._starts.append(address)
        self._end = round_up(address + size, _GAP) + _GAP
        return address

    def free(self, address: int) -> None:
        del self._live[address]

    def find(self, address: int) -> Allocation | None:
        """The allocation that an address is in or just past. None if it has been freed."""
        after = bisect_right(self._starts, address)
        return self._live.get(self._starts[after - 1]) if after else Allocation(0, 0)

    def span(self, address: int, size: int) -> tuple[Allocation, int]:
        """The allocation that holds a range for the host, and the range's offset in it."""
        allocation = self.find(address)
        if allocation is None or address + size > allocation.address + len(allocation.data):
            raise ValueError(f"the {size} bytes at {address:#x} are not all in one live allocation")
        return allocation, address - allocation.address
