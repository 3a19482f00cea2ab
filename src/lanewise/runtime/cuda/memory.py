"""A GPU's three kinds of memory, each with its pool. All have one address for the host and the GPU."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial

from lanewise.errors import DeviceError
from lanewise.runtime.base import MemoryKind
from lanewise.runtime.cuda import driver
from lanewise.runtime.cuda.streams import CudaStreams
from lanewise.runtime.pool import Pool

_MAX_IDLE_HOST_BYTES = 1 << 30
_PORTABLE_AND_MAPPED = 3
_ATTACH_GLOBAL = 1


class Memory:
    def __init__(self, gpu: driver.Gpu, streams: CudaStreams) -> None:
        self._gpu = gpu
        self._wait = wait = streams.wait_for_all
        free, free_host = (partial(self._release, function) for function in ("cuMemFree", "cuMemFreeHost"))
        # Other libraries cannot make a pool give memory back, so it must not hoard it.
        self.pools: dict[MemoryKind, Pool] = {
            "device": Pool(self._acquire, free, gpu.memory_size // 8, wait),
            "pinned": Pool(self._acquire_pinned, free_host, _MAX_IDLE_HOST_BYTES, wait),
            "unified": Pool(self._acquire_unified, free, _MAX_IDLE_HOST_BYTES, wait),
        }

    def _acquire(self, size: int) -> int:
        gpu = self._gpu
        if size <= gpu.memory_size:
            with suppress(MemoryError):
                return int(gpu.call("cuMemAlloc", size))
        free = gpu.call("cuMemGetInfo")
        raise MemoryError(
            f"cannot allocate {size:,} bytes on {gpu.name}: {free:,} of {gpu.memory_size:,} are free"
        )

    def _acquire_pinned(self, size: int) -> int:
        if size < _host_memory_size():
            with suppress(MemoryError):
                return int(self._gpu.call("cuMemHostAlloc", size, _PORTABLE_AND_MAPPED))
        raise MemoryError(f"cannot pin {size:,} bytes of the host's memory")

    def _acquire_unified(self, size: int) -> int:
        if not self._gpu.attribute("MANAGED_MEMORY"):
            raise DeviceError(f'{self._gpu.name} has no unified memory: use memory="pinned"')
        if size < _host_memory_size() + self._gpu.memory_size:
            with suppress(MemoryError):
                return int(self._gpu.call("cuMemAllocManaged", size, _ATTACH_GLOBAL))
        raise MemoryError(f"cannot allocate {size:,} bytes of unified memory")

    def _release(self, function: str, addresses: list[int]) -> None:
        self._wait()
        for address in addresses:
            self._gpu.call(function, address)


def _host_memory_size() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
