"""An open GPU. All its work goes to the legacy default stream."""

from __future__ import annotations

import struct
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_char_p, c_void_p
from typing import Any

import numpy.typing as npt

from lanewise.errors import DeviceError
from lanewise.layout import Layout
from lanewise.runtime import nvrtc
from lanewise.runtime.base import Program, Runtime
from lanewise.runtime.cuda import driver
from lanewise.runtime.cuda.targets import OLDEST, make_target
from lanewise.runtime.pool import Pool

_ENTRY = b"lanewise_main"
_STATIC_SHARED_BYTES = 48 * 1024
"""A kernel with more declares all its shared memory `extern`, and the launch gives the size."""
_STREAM = 1
"""CU_STREAM_LEGACY."""
_LAUNCH_CONFIG = struct.Struct("3I 4I P P I 0P")
"""CUlaunchConfig: the grid; the block and its dynamic shared bytes; the stream; attributes and how many."""
_GRID_BYTES = 12


class CudaRuntime(Runtime):
    def __init__(self, gpu: driver.Gpu, subgroup_size: int | None, emulate: bool) -> None:
        shared_bytes = gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        self.description = gpu.name
        self.target = make_target(_architecture(gpu), shared_bytes, subgroup_size, emulate)
        self.processors = gpu.attribute("MULTIPROCESSOR_COUNT")
        self._gpu = gpu
        self._launch = driver.bare("cuLaunchKernelEx", 11060)
        self._unused_modules: deque[Any] = deque()
        # Other libraries cannot make the pool give memory back, so it must not hoard it.
        self._pool = Pool(self._acquire, self._release, self._call("cuDeviceTotalMem", gpu.handle) // 8)

    def allocate(self, size: int) -> int:
        return self._pool.allocate(size)

    def free(self, address: int) -> None:
        self._pool.free(address)

    def upload(self, address: int, data: npt.NDArray[Any]) -> None:
        # The asynchronous copy would still be reading `data` on return, if that were pinned.
        if data.nbytes:
            self._call("cuMemcpyHtoD", address, data.ctypes.data, data.nbytes)

    def download(self, address: int, data: npt.NDArray[Any]) -> None:
        if data.nbytes:
            self._call("cuMemcpyDtoH", data.ctypes.data, address, data.nbytes)
        else:
            self.synchronize()

    def copy(self, destination: int, source: int, size: int) -> None:
        if size:
            self._call("cuMemcpyDtoDAsync", destination, source, size, _STREAM)

    def zero(self, address: int, size: int) -> None:
        if size:
            self._call("cuMemsetD8Async", address, 0, size, _STREAM)

    def synchronize(self) -> None:
        self._call("cuStreamSynchronize", _STREAM)

    def time(self, work: Callable[[], object]) -> float:
        start, end = (self._call("cuEventCreate", 0) for _ in range(2))
        try:
            self._call("cuEventRecord", start, _STREAM)
            work()
            self._call("cuEventRecord", end, _STREAM)
            self._call("cuEventSynchronize", end)
            return float(self._call("cuEventElapsedTime", start, end)) / 1000
        finally:
            self._call("cuEventDestroy", start)
            self._call("cuEventDestroy", end)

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
        rest = _LAUNCH_CONFIG.pack(0, 0, 0, threads, 1, 1, dynamic_bytes, _STREAM, 0, 0)[_GRID_BYTES:]
        configure = struct.Struct(f"3I{len(rest)}s").pack

        def program(x: int, y: int, z: int, arguments: bytes) -> None:
            if launch(configure(x, y, z, rest), handle, byref(c_char_p(arguments)), None):
                relaunch(configure(x, y, z, rest), handle, byref(c_char_p(arguments)), None)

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

    def _call(self, function: str, *arguments: object) -> Any:
        with self._gpu.current():
            return driver.call(function, *arguments)

    def _acquire(self, size: int) -> int:
        total = self._call("cuDeviceTotalMem", self._gpu.handle)
        if size <= total:
            with suppress(MemoryError):
                return int(self._call("cuMemAlloc", size))
        free = self._call("cuMemGetInfo")
        raise MemoryError(
            f"cannot allocate {size:,} bytes on {self.description}: {free:,} of {total:,} are free"
        )

    def _release(self, addresses: list[int]) -> None:
        self.synchronize()
        for address in addresses:
            self._call("cuMemFree", address)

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
