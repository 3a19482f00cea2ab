"""Every function of CUDA's and HIP's drivers that Lanewise calls, under one name for both.

The libraries are called through ctypes, so no package of bindings has to agree in version with PyTorch's.
The tests hold each row, and each constant, to the APIs' own headers.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint8, c_uint64, c_void_p
from typing import Any, Literal, NamedTuple

from lanewise.errors import DeviceError

# These have the same value in both APIs.
OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE, NOT_READY = 2, 3, 100, 600
STREAM_NON_BLOCKING, EVENT_DISABLE_TIMING, CAPTURE_RELAXED = 1, 2, 2
HOST_PORTABLE, HOST_MAPPED, ATTACH_GLOBAL = 1, 2, 1
POINTER_DEVICE_ORDINAL = 9


class Out(NamedTuple):
    """A pointer through which a function gives its result. The caller leaves it out, and gets the value."""

    type: Any


class DriverCall(NamedTuple):
    cuda: str | None
    hip: str | None
    parameters: tuple[Any, ...] = ()


_P, _NEW = c_void_p, Out(c_void_p)
"""An address or a handle, and one that the function makes."""

CALLS = {
    "start": DriverCall("cuInit", "hipInit", (c_uint,)),
    "version": DriverCall("cuDriverGetVersion", "hipRuntimeGetVersion", (Out(c_int),)),
    "error_name": DriverCall("cuGetErrorName", "hipDrvGetErrorName", (c_int, POINTER(c_char_p))),
    "error_text": DriverCall("cuGetErrorString", "hipDrvGetErrorString", (c_int, POINTER(c_char_p))),
    # Devices
    "count_devices": DriverCall("cuDeviceGetCount", "hipGetDeviceCount", (Out(c_int),)),
    "get_device": DriverCall("cuDeviceGet", "hipDeviceGet", (Out(c_int), c_int)),
    "device_name": DriverCall("cuDeviceGetName", "hipDeviceGetName", (c_char_p, c_int, c_int)),
    "device_memory": DriverCall("cuDeviceTotalMem", "hipDeviceTotalMem", (Out(c_size_t), c_int)),
    "device_attribute": DriverCall(
        "cuDeviceGetAttribute", "hipDeviceGetAttribute", (Out(c_int), c_int, c_int)
    ),
    "wait_for_device": DriverCall("cuCtxSynchronize", "hipDeviceSynchronize"),
    # Memory
    "allocate": DriverCall("cuMemAlloc", "hipMalloc", (_NEW, c_size_t)),
    "allocate_pinned": DriverCall("cuMemHostAlloc", "hipHostMalloc", (_NEW, c_size_t, c_uint)),
    "allocate_unified": DriverCall("cuMemAllocManaged", "hipMallocManaged", (_NEW, c_size_t, c_uint)),
    "free": DriverCall("cuMemFree", "hipFree", (_P,)),
    "free_pinned": DriverCall("cuMemFreeHost", "hipHostFree", (_P,)),
    "unused_memory": DriverCall("cuMemGetInfo", "hipMemGetInfo", (Out(c_size_t), POINTER(c_size_t))),
    "pointer_attribute": DriverCall("cuPointerGetAttribute", "hipPointerGetAttribute", (_P, c_int, _P)),
    "fill": DriverCall("cuMemsetD8Async", "hipMemsetD8Async", (_P, c_uint8, c_size_t, _P)),
    # Modules
    "load_module": DriverCall("cuModuleLoadData", "hipModuleLoadData", (_NEW, _P)),
    "get_function": DriverCall("cuModuleGetFunction", "hipModuleGetFunction", (_NEW, _P, c_char_p)),
    "unload_module": DriverCall("cuModuleUnload", "hipModuleUnload", (_P,)),
    # Streams and events
    "create_stream": DriverCall("cuStreamCreate", "hipStreamCreateWithFlags", (_NEW, c_uint)),
    "destroy_stream": DriverCall("cuStreamDestroy", "hipStreamDestroy", (_P,)),
    "wait_for_stream": DriverCall("cuStreamSynchronize", "hipStreamSynchronize", (_P,)),
    "follow_event": DriverCall("cuStreamWaitEvent", "hipStreamWaitEvent", (_P, _P, c_uint)),
    "create_event": DriverCall("cuEventCreate", "hipEventCreateWithFlags", (_NEW, c_uint)),
    "record_event": DriverCall("cuEventRecord", "hipEventRecord", (_P, _P)),
    "query_event": DriverCall("cuEventQuery", "hipEventQuery", (_P,)),
    "elapsed_milliseconds": DriverCall("cuEventElapsedTime", "hipEventElapsedTime", (Out(c_float), _P, _P)),
    # Graphs
    "begin_capture": DriverCall("cuStreamBeginCapture", "hipStreamBeginCapture", (_P, c_int)),
    "end_capture": DriverCall("cuStreamEndCapture", "hipStreamEndCapture", (_P, _NEW)),
    "is_capturing": DriverCall("cuStreamIsCapturing", "hipStreamIsCapturing", (_P, Out(c_int))),
    "instantiate": DriverCall(
        "cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", (_NEW, _P, c_uint64)
    ),
    "destroy_graph": DriverCall("cuGraphDestroy", "hipGraphDestroy", (_P,)),
    "replay": DriverCall("cuGraphLaunch", "hipGraphLaunch", (_P, _P)),
    "destroy_instance": DriverCall("cuGraphExecDestroy", "hipGraphExecDestroy", (_P,)),
    # CUDA alone
    "primary_context": DriverCall("cuDevicePrimaryCtxRetain", None, (_NEW, c_int)),
    "current_context": DriverCall("cuCtxGetCurrent", None, (_NEW,)),
    "set_context": DriverCall("cuCtxSetCurrent", None, (_P,)),
    "push_context": DriverCall("cuCtxPushCurrent", None, (_P,)),
    "pop_context": DriverCall("cuCtxPopCurrent", None, (_NEW,)),
    "copy": DriverCall("cuMemcpyAsync", None, (_P, _P, c_size_t, _P)),
    "set_function_attribute": DriverCall("cuFuncSetAttribute", None, (_P, c_int, c_int)),
    "launch_configured": DriverCall("cuLaunchKernelEx", None, (_P, _P, _P, _P)),
    "encode_tensor_map": DriverCall(
        "cuTensorMapEncodeTiled", None, (_P, c_int, c_uint, *[_P] * 5, *[c_int] * 4)
    ),
    # HIP alone
    "current_device": DriverCall(None, "hipGetDevice", (Out(c_int),)),
    "set_device": DriverCall(None, "hipSetDevice", (c_int,)),
    "device_properties": DriverCall(None, "hipGetDevicePropertiesR0600", (_P, c_int)),
    "take_last_error": DriverCall(None, "hipGetLastError"),
    "copy_in_direction": DriverCall(None, "hipMemcpyAsync", (_P, _P, c_size_t, c_int, _P)),
    "launch": DriverCall(None, "hipModuleLaunchKernel", (_P, *[c_uint] * 7, _P, _P, _P)),
}


class Driver:
    """One API's column of the table, bound to its library by `find`, which gives a symbol's address."""

    def __init__(self, api: Literal["cuda", "hip"], find: Callable[[str], int]) -> None:
        self.api = api
        self.unchecked: dict[str, Callable[..., int]] = {}
        """The functions as C has them: they take all their parameters, and give a status."""
        self._results: dict[str, tuple[int, Any]] = {}
        for name, call in CALLS.items():
            if symbol := getattr(call, api):
                types = list(call.parameters)
                for position, parameter in enumerate(types):
                    if isinstance(parameter, Out):
                        self._results[name] = position, parameter.type
                        types[position] = POINTER(parameter.type)
                self.unchecked[name] = ctypes.CFUNCTYPE(c_int, *types)(find(symbol))

    def call(self, name: str, *arguments: object) -> Any:
        """Gives the function's result, if it has one, and raises its failure."""
        if name not in self._results:
            if status := self.unchecked[name](*arguments):
                raise self.failure(name, status)
            return None
        position, type = self._results[name]
        result = type()
        if status := self.unchecked[name](*arguments[:position], result, *arguments[position:]):
            raise self.failure(name, status)
        return result.value or 0  # ctypes gives None for a null pointer.

    def failure(self, name: str, status: int) -> Exception:
        self.dismiss_error()
        symbol = getattr(CALLS[name], self.api)
        if status == OUT_OF_MEMORY:
            return MemoryError(f"the GPU is out of memory, in {symbol}")
        return DeviceError(f"{symbol} failed: {self.explain(status)}")

    def explain(self, status: int) -> str:
        self.unchecked["error_text"](status, text := c_char_p())
        self.unchecked["error_name"](status, name := c_char_p())
        return (
            f"{(text.value or b'unknown error').decode()} ({name.value.decode() if name.value else status})"
        )

    def dismiss_error(self) -> None:
        """HIP keeps each thread's last error, which PyTorch would take for one of its own next launch."""
        if self.api == "hip":
            self.unchecked["take_last_error"]()

    def index_at(self, address: int) -> int | None:
        """Of the GPU whose memory holds an address."""
        index = c_int()
        if self.unchecked["pointer_attribute"](ctypes.byref(index), POINTER_DEVICE_ORDINAL, address):
            self.dismiss_error()
            return None
        return index.value
