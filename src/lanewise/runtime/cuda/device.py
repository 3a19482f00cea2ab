"""An open NVIDIA GPU: what it is compiled for, and its launches."""

from __future__ import annotations

import ctypes
import functools
import struct
from ctypes import byref, c_char_p, c_void_p

from lanewise.errors import DeviceError
from lanewise.layout import Layout
from lanewise.runtime.base import Program
from lanewise.runtime.cuda import driver, nvrtc, tensor_maps
from lanewise.runtime.cuda.targets import OLDEST, make_target, with_tensor_maps
from lanewise.runtime.cudalike.device import GpuRuntime

MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
"""An attribute of a function."""
_STATIC_SHARED_BYTES = 48 * 1024
"""A kernel with more declares all its shared memory `extern`, and the launch gives the size."""
_LAUNCH_CONFIG = struct.Struct("3I 16s P 16x")
"""CUlaunchConfig: the grid; the block and its dynamic shared bytes; the stream; no attributes."""


class CudaRuntime(GpuRuntime):
    def __init__(self, gpu: driver.CudaGpu, subgroup_size: int | None, emulate: bool) -> None:
        shared_bytes = gpu.attribute(driver.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        target = make_target(_architecture(gpu), shared_bytes, subgroup_size, emulate)
        target = with_tensor_maps(target)
        super().__init__(gpu, target, gpu.attribute(driver.MULTIPROCESSOR_COUNT))
        # With no types declared, ctypes converts nothing.
        address = ctypes.cast(gpu.driver.unchecked["launch_configured"], c_void_p).value  # type: ignore[arg-type]
        self._launch = ctypes.CFUNCTYPE(ctypes.c_int)(address or 0)

    def _program(self, function: int, layout: Layout) -> Program:
        """Every launch from Python pays for this closure, so it makes one foreign call with four pointers,
        and shares nothing that a second thread could change."""
        dynamic_bytes = layout.shared_bytes if layout.shared_bytes > _STATIC_SHARED_BYTES else 0
        if dynamic_bytes:
            self._call("set_function_attribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, dynamic_bytes)
        launch, relaunch, handle = self._launch, self._relaunch, c_void_p.from_param(function)
        block = struct.pack("4I", layout.threads, 1, 1, dynamic_bytes)
        configure, thread = _LAUNCH_CONFIG.pack, self._thread

        def program(x: int, y: int, z: int, arguments: bytes) -> None:
            if launch(configure(x, y, z, block, thread.stream), handle, byref(c_char_p(arguments)), None):
                configuration = configure(x, y, z, block, thread.stream)
                relaunch("launch_configured", configuration, function, byref(c_char_p(arguments)), None)

        if not layout.tensor_maps:
            return program
        maps = tensor_maps.maps_after(layout, functools.partial(tensor_maps.encode, self._gpu))
        return lambda x, y, z, arguments: program(x, y, z, arguments + maps(arguments))


def _architecture(gpu: driver.CudaGpu) -> str:
    major = gpu.attribute(driver.COMPUTE_CAPABILITY_MAJOR)
    capability = 10 * major + gpu.attribute(driver.COMPUTE_CAPABILITY_MINOR)
    if capability < OLDEST:
        raise DeviceError(f"{gpu.name} is sm_{capability}, and cuda needs sm_{OLDEST}: use the vulkan device")
    # A cubin also runs on later GPUs of the same major version.
    known = [number for compiler in nvrtc.for_driver() for number in compiler.architectures]
    if usable := [number for number in known if 10 * major <= number <= capability]:
        return f"sm_{max(usable)}"
    raise DeviceError(f"{gpu.name} is sm_{capability}, and {nvrtc.lack(capability)}")
