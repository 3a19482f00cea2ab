"""An open GPU. Work goes to the calling thread's current stream."""

from __future__ import annotations

import struct
import weakref
from collections import deque
from collections.abc import Callable
from ctypes import byref, c_char_p, c_void_p
from typing import Any

import numpy.typing as npt

from lanewise.errors import DeviceError
from lanewise.layout import Layout
from lanewise.runtime import nvrtc
from lanewise.runtime.base import MemoryKind, Program, Runtime
from lanewise.runtime.cuda import driver
from lanewise.runtime.cuda.memory import Memory
from lanewise.runtime.cuda.streams import CudaStreams
from lanewise.runtime.cuda.targets import OLDEST, make_target

_ENTRY = b"lanewise_main"
_STATIC_SHARED_BYTES = 48 * 1024
"""A kernel with more declares all its shared memory `extern`, and the launch gives the size."""
_LAUNCH_CONFIG = struct.Struct("3I 16s P 16x")
"""CUlaunchConfig: the grid; the block and its dynamic shared bytes; the stream; no attributes."""


class CudaRuntime(Runtime):
    streams: CudaStreams

    def __init__(self, gpu: driver.Gpu, subgroup_size: int | None, emulate: bool) -> None:
        shared_bytes = gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.description = gpu.name
        self.target = make_target(_architecture(gpu), shared_bytes, subgroup_size, emulate)
        self.processors = gpu.attribute("MULTIPROCESSOR_COUNT")
        self.streams = CudaStreams(gpu)
        self._thread = self.streams.thread
        self._gpu = gpu
        self._reads_pageable = gpu.attribute("PAGEABLE_MEMORY_ACCESS")
        self._call = gpu.call
        self._launch = driver.bare("cuLaunchKernelEx", 11060)
        self._unused_modules: deque[Any] = deque()
        self._pools = Memory(gpu, self.streams).pools
        self._pool = self._pools["device"]

    def allocate(self, size: int) -> int:
        return self._pool.allocate(size)

    def free(self, address: int) -> None:
        # Only two of our own streams can overtake each other.
        (self._pool.retire if self.streams.count > 1 else self._pool.free)(address)

    def allocate_for_host(self, size: int, kind: MemoryKind) -> int:
        return self._pools[kind].allocate(size)

    def retire(self, address: int, kind: MemoryKind) -> None:
        self._pools[kind].retire(address)

    def on_host(self, address: int, size: int, kind: MemoryKind) -> int | None:
        return None if kind == "device" else address

    def upload(self, address: int, data: npt.NDArray[Any]) -> None:
        if data.nbytes:
            self._call("cuMemcpyAsync", address, data.ctypes.data, data.nbytes, self._thread.stream)
            # Memory that the GPU cannot read itself has been staged by now. Any other is read later.
            if self._reads_pageable or driver.index_at(data.ctypes.data) is not None:
                self.streams.wait()

    def download(self, address: int, data: npt.NDArray[Any]) -> None:
        self.streams.wait()
        if data.nbytes:
            self._call("cuMemcpyAsync", data.ctypes.data, address, data.nbytes, self._thread.stream)
            self._call("cuStreamSynchronize", self._thread.stream)

    def copy(self, destination: int, source: int, size: int) -> None:
        if size:
            self._call("cuMemcpyAsync", destination, source, size, self._thread.stream)

    def zero(self, address: int, size: int) -> None:
        if size:
            self._call("cuMemsetD8Async", address, 0, size, self._thread.stream)

    def synchronize(self) -> None:
        if self.streams.concurrent:
            self.streams.wait_for_all()
        else:
            self.streams.wait()

    def time(self, work: Callable[[], object]) -> float:
        start = self.streams.mark()
        work()
        end = self.streams.mark()
        end.wait()
        return end.seconds_since(start)

    def load(self, binary: bytes, layout: Layout) -> Program:
        self._unload_unused_modules()
        try:
            module = self._call("cuModuleLoadData", binary)
        except MemoryError:
            self._pool.trim()
            module = self._call("cuModuleLoadData", binary)
        function = self._call("cuModuleGetFunction", module, _ENTRY)
        dynamic_bytes = layout.shared_bytes if layout.shared_bytes > _STATIC_SHARED_BYTES else 0
        if dynamic_bytes:
            limit = driver.api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call("cuFuncSetAttribute", function, limit, dynamic_bytes)
        program = self._program(int(function), layout.threads, dynamic_bytes)
        weakref.finalize(program, self._unused_modules.append, module)
        return program

    def _program(self, function: int, threads: int, dynamic_bytes: int) -> Program:
        """Every launch from Python pays for this closure, so it makes one foreign call with four pointers,
        and shares nothing that a second thread could change."""
        launch, relaunch, handle = self._launch, self._relaunch, c_void_p.from_param(function)
        block = struct.pack("4I", threads, 1, 1, dynamic_bytes)
        configure, thread = _LAUNCH_CONFIG.pack, self._thread

        def program(x: int, y: int, z: int, arguments: bytes) -> None:
            if launch(configure(x, y, z, block, thread.stream), handle, byref(c_char_p(arguments)), None):
                relaunch(configure(x, y, z, block, thread.stream), handle, byref(c_char_p(arguments)), None)

        return program

    def _relaunch(self, *arguments: object) -> None:
        """A launch was refused, so nothing ran. Mostly the thread has another GPU's context, or none."""
        with self._gpu.current():
            status = self._launch(*arguments)
            if status == driver.api().CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                self._pool.trim()  # The driver allocates local memory at launch.
                status = self._launch(*arguments)
        if status:
            raise driver.failure("cuLaunchKernelEx", status)

    def _unload_unused_modules(self) -> None:
        """Their last launches may still be queued, and a finalizer must not wait, so it is done here."""
        while self._unused_modules:
            try:
                module = self._unused_modules.pop()
            except IndexError:  # Another thread took the last one.
                return
            self.synchronize()
            self._call("cuModuleUnload", module)


def _architecture(gpu: driver.Gpu) -> str:
    major, minor = (gpu.attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    capability = 10 * major + minor
    if capability < OLDEST:
        raise DeviceError(f"{gpu.name} is sm_{capability}, and cuda needs sm_{OLDEST}: use the vulkan device")
    # A cubin also runs on later GPUs of the same major version.
    usable = [known for known in nvrtc.architectures() if 10 * major <= known <= capability]
    if not usable:
        raise DeviceError(f"{gpu.name} is too new for {nvrtc.version()}: pip install -U nvidia-cuda-nvrtc")
    return f"sm_{max(usable)}"
