"""The driver's entry points, with errors as exceptions, and a GPU's context."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lanewise.errors import DeviceError
from lanewise.runtime.nvrtc import INSTALL

_NEEDED_VERSION = 13000
_INSTALL_DRIVER = "install version 580 or later from https://www.nvidia.com/drivers"


@functools.cache
def api() -> Any:
    """`cuda.bindings.driver`, initialised."""
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError(f"the CUDA bindings are not installed: {INSTALL}") from error
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError as error:
        raise DeviceError(f"there is no NVIDIA driver: {_INSTALL_DRIVER}") from error
    if status == driver.CUresult.CUDA_ERROR_NO_DEVICE:
        raise DeviceError("the NVIDIA driver finds no GPU: see what nvidia-smi and CUDA_VISIBLE_DEVICES say")
    if status == driver.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        raise DeviceError("CUDA cannot start, as after a fork: start worker processes with 'spawn'")
    if status:
        raise DeviceError(f"the NVIDIA driver fails to start, with {status.name}: {_INSTALL_DRIVER}")
    if driver.cuDriverGetVersion()[1] < _NEEDED_VERSION:
        raise DeviceError(f"the NVIDIA driver is too old for CUDA 13: {_INSTALL_DRIVER}")
    return driver


def failure(function: str, status: int) -> Exception:
    code = api().CUresult(status)
    if code == api().CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        return MemoryError(f"the GPU is out of memory, in {function}")
    text = api().cuGetErrorString(code)[1] or b"unknown error"
    return DeviceError(f"{function} failed: {text.decode()} ({code.name})")


def call(function: str, *arguments: object) -> Any:
    """Gives the function's first output, if it has any."""
    status, *outputs = getattr(api(), function)(*arguments)
    if status:
        raise failure(function, status)
    return outputs[0] if outputs else None


def bare(function: str, version: int) -> Callable[..., int]:
    """An entry point with no argument checks: it takes `bytes`, ctypes objects and None as pointers."""
    flags = api().CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM
    address = call("cuGetProcAddress", function.encode(), version, int(flags))
    return ctypes.CFUNCTYPE(ctypes.c_int)(int(address))


def count() -> int:
    return int(call("cuDeviceGetCount"))


def index_at(address: int) -> int | None:
    """Of the GPU whose memory holds an address."""
    ordinal = api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, index = api().cuPointerGetAttribute(ordinal, address)
    return None if status else int(index)


class Gpu:
    def __init__(self, index: int) -> None:
        if not 0 <= index < count():
            raise DeviceError(f"there is no cuda:{index}: the driver finds {count()} GPU(s)")
        self.index = index
        self.handle = call("cuDeviceGet", index)
        self.name: str = call("cuDeviceGetName", 256, self.handle).partition(b"\0")[0].decode()
        self.memory_size = int(call("cuDeviceTotalMem", self.handle))

    def attribute(self, name: str) -> int:
        attribute = getattr(api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", attribute, self.handle))

    @functools.cached_property
    def _context(self) -> Any:
        """The primary context, which PyTorch, CuPy and every user of CUDA's runtime library share."""
        return call("cuDevicePrimaryCtxRetain", self.handle)

    def call(self, function: str, *arguments: object) -> Any:
        """The module's `call`, in this GPU's context."""
        if int(api().cuCtxGetCurrent()[1] or 0) == int(self._context):
            return call(function, *arguments)
        with self.current():
            return call(function, *arguments)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes the context this thread's, and leaves the thread's current device as it was."""
        if self.index == 0 and not int(call("cuCtxGetCurrent")):
            # To other libraries, having no context means device 0. So this one can stay, and the
            # thread's later launches find it there.
            call("cuCtxSetCurrent", self._context)
        call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            api().cuCtxPopCurrent()
