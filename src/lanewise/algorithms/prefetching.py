"""Kernel code that starts a later workgroup's tile on its way to the cache.

That keeps memory busy while workgroups wait. Their own loads then take equally long, so they wait less.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import lanewise as lw
from lanewise import Array, u32
from lanewise.algorithms.tuning import Tiling

_LINE_BYTES, _SECTOR_BYTES = 128, 32
"""What a hint brings, and what a load is sure to."""


def prefetch(x: Array[Any], tile: int, tiling: Tiling) -> Any:
    """What it gives must be passed to `absorb`, as late as can be."""
    dtype = np.dtype(x.dtype)
    by_hint = lw.target.name == "cuda"
    if not tiling.ahead or not (by_hint or (dtype.itemsize == 4 and not dtype.names)):
        return ()
    later = tile + tiling.ahead * 1024 // (tiling.size * dtype.itemsize)
    step = max((_LINE_BYTES if by_hint else _SECTOR_BYTES) // dtype.itemsize, 1)
    offsets = [first + lw.local_id() * step for first in range(0, tiling.size, step * tiling.threads)]
    if later >= len(x) // tiling.size:
        return () if by_hint else (u32(0),) * len(offsets)
    indices = [later * tiling.size + min(offset, tiling.size - 1) for offset in offsets]
    if by_hint:
        for index, offset in zip(indices, offsets, strict=True):
            if offset < tiling.size:
                lw.prefetch(x[index])
        return ()
    # Where there is no instruction for it: loads, atomic so that the driver does not put them off.
    return tuple([lw.bitcast(lw.atomic.load(x[index]), u32) for index in indices])


def absorb(fetched: Any, states: Array[Any]) -> None:
    """Seems to use what `prefetch` loaded, or the driver would drop the loads. There are always states."""
    if fetched and sum(fetched) == 1 and len(states) == 0:
        states[0] = 0
