"""An open device. A launch turns the addresses in its block into buffers and offsets."""

from __future__ import annotations

import os
import platform
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from lanewise.errors import CompileError
from lanewise.layout import HEAP, Layout, Source
from lanewise.machine import SharedBuffers, Target
from lanewise.runtime.base import Program, Rebuild, Runtime, wait_at_exit
from lanewise.runtime.float_modes import standard_floats
from lanewise.runtime.vendors import is_tried
from lanewise.runtime.webgpu import driver
from lanewise.runtime.webgpu.memory import WebGpuMemory
from lanewise.runtime.webgpu.queue import MAX_BLOCK, Pipeline, WebGpuQueue
from lanewise.runtime.webgpu.transfers import Transfers
from lanewise.traits import DriverBug

_USUAL_MULTIPROCESSORS = 64
_ADDRESS = struct.Struct("<Q")


class WebGpuRuntime(Runtime):
    def __init__(self, gpu: Any, target: Target) -> None:
        self.description = driver.describe(gpu.adapter)
        self.target = target
        self.is_tried = is_tried(self.description) and gpu.adapter.info["backend_type"] == "Vulkan"
        if driver.is_software(gpu.adapter) or not self.is_tried:
            # Metal's version is that of the system.
            self.driver_version = f"wgpu {driver.api().__version__}, {platform.version()}"
        self.processors = (os.cpu_count() or 1) if driver.is_software(gpu.adapter) else _USUAL_MULTIPROCESSORS
        self._gpu = gpu
        self._queue = WebGpuQueue(gpu, target.has(DriverBug.HIDES_KILLED_WORK))
        self._memory = WebGpuMemory(self._queue)
        self._transfers = Transfers(self._queue, self._memory)
        wait_at_exit(self.synchronize)

    def allocate(self, size: int) -> int:
        with self._calling():
            return self._memory.allocate(size)

    def free(self, address: int) -> None:
        self._memory.free(address)

    def pointer_to(self, address: int) -> int:
        with self._calling():
            return self._memory.pointer_to(address)

    def upload(self, address: int, data: npt.NDArray[Any]) -> None:
        with self._calling():
            self._transfers.upload(address, data.reshape(-1).view(np.uint8))

    def download(self, address: int, data: npt.NDArray[Any]) -> None:
        if not data.nbytes:
            self.synchronize()
        with self._calling():
            self._transfers.download(address, data.reshape(-1).view(np.uint8))

    def copy(self, destination: int, source: int, size: int) -> None:
        with self._calling():
            if size:
                self._transfers.copy(destination, source, size)

    def zero(self, address: int, size: int) -> None:
        with self._calling():
            self._transfers.zero(address, size)

    def synchronize(self) -> None:
        with self._calling():
            self._queue.wait()

    def time(self, work: Callable[[], object]) -> float:
        with driver.translating():
            return self._queue.time(work)

    def load(self, binary: bytes, layout: Layout) -> Program:
        def refuse(shared: SharedBuffers) -> NoReturn:
            raise ValueError(f"this code was compiled for separate buffers, and these share one: {shared}")

        return self.load_variants(binary, layout, refuse)

    def load_variants(self, binary: bytes, layout: Layout, rebuild: Rebuild) -> Program:
        if layout.size > MAX_BLOCK:
            message = f"the arguments take {layout.size:,} bytes, and WebGPU allows {MAX_BLOCK:,}"
            raise CompileError(message, "pass large values in an array")
        memory, variants = self._memory, dict[SharedBuffers, tuple[Pipeline, Layout]]()
        pointers = [slot.offset for slot in layout.slots if slot.source.role == "address"]
        arrays = [slot for slot in layout.slots if slot.source.role in ("array", "report")]
        # With more arrays than the device has bindings, they all move to the heap and share its binding.
        bindings = len(layout.bindings) + self.target.may_skip(layout.threads)
        is_crowded = bindings > self._gpu.limits["max-storage-buffers-per-shader-stage"]
        moved = pointers + [slot.offset for slot in arrays if is_crowded and slot.source.role == "array"]

        def attempt(x: int, y: int, z: int, arguments: bytes) -> SharedBuffers | None:
            """Launches, or says which variant is missing."""
            block = bytearray(arguments)
            for offset in moved:
                _ADDRESS.pack_into(block, offset, memory.pointer_to(*_ADDRESS.unpack_from(block, offset)))
            buffers = {HEAP: memory.heap}
            for slot in arrays:
                buffers[slot.source], start = memory.locate(*_ADDRESS.unpack_from(arguments, slot.offset))
                _ADDRESS.pack_into(block, slot.offset, start)
            if (shared := _shared_buffers(layout, buffers, is_crowded)) not in variants:
                return shared
            pipeline, bound = variants[shared]
            self._queue.dispatch(
                pipeline, [buffers[each.sources[0]] for each in bound.bindings], block, x, y, z
            )
            return None

        def program(x: int, y: int, z: int, arguments: bytes) -> None:
            while True:
                with self._calling():
                    if (shared := attempt(x, y, z, arguments)) is None:
                        return
                # With the lock let go, since a thread that compiles may be waiting for it.
                code, bound = rebuild(shared) if shared else (binary, layout)
                # wgpu reads decimal literals with this thread's rounding.
                with driver.translating(), standard_floats():
                    variants[shared] = self._pipeline(code, bound), bound

        return program

    def _pipeline(self, code: bytes, layout: Layout) -> Pipeline:
        writable = [binding.writable for binding in layout.bindings]
        signers = layout.threads * self.target.may_skip(layout.threads)
        return Pipeline(self._queue, self._module(code), layout.size, writable, signers)

    def _module(self, code: bytes) -> Any:
        try:
            return driver.create_module(self._gpu, code.decode())
        except driver.api().GPUValidationError as error:
            if b"\nfn native_" in code:
                raise CompileError(f"WebGPU cannot compile native code:\n{error}") from None
            raise

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with self._queue.lock, driver.translating():
            yield


def _shared_buffers(layout: Layout, buffers: dict[Source, Any], is_crowded: bool) -> SharedBuffers:
    """The arguments that must share a binding. Those that are only read need not."""
    names, written = defaultdict[Any, list[str]](list), set()
    for binding in layout.bindings:
        if not binding.atomic64:
            names[buffer := buffers[binding.sources[0]]].append(binding.sources[0].argument)
            if binding.writable or is_crowded:
                written.add(buffer)
    return tuple(tuple(group) for buffer, group in names.items() if len(group) > 1 and buffer in written)
