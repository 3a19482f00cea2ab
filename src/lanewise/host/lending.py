"""Device arrays as NumPy and other libraries see them, with no copy."""

from __future__ import annotations

from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import numpy.typing as npt

from lanewise.dtypes import BF16, is_bf16
from lanewise.host import copying, dlpack, keeping, loans, observing, pytorch
from lanewise.host.executor import Allocation
from lanewise.host.views import View, is_read_only, numpy_at
from lanewise.runtime.base import MemoryKind

_HOST = (dlpack.CPU, 0)
_DEVICE_TYPES = {
    "cuda": dlpack.CUDA,
    "hip": dlpack.ROCM,
    "vulkan": dlpack.VULKAN,
    "opencl": dlpack.OPENCL,
    "webgpu": dlpack.WEBGPU,
}
_SHARED_AS = {dlpack.CUDA: dlpack.CUDA, dlpack.CUDA_MANAGED: dlpack.CUDA, dlpack.ROCM: dlpack.ROCM}
"""The GPU memory that other libraries can take, and what else they may ask for it as."""
_NO_SYNCHRONIZATION = -1
_exposed: WeakValueDictionary[int, Allocation] = WeakValueDictionary()


def exposed_at(address: int) -> list[Allocation]:
    """Those that hold it, of the allocations that have been shared."""
    return [owner for known in _exposed.valuerefs() if (owner := known()) and owner.holds(address)]


def memory_kind(view: View) -> MemoryKind:
    return view.owner.kind if isinstance(view.owner, Allocation) else "device"


def on_host(view: View) -> npt.NDArray[Any] | None:
    """The same memory, once the device has done with it. None if the host cannot reach it."""
    if (array := _on_host(view)) is not None:
        loans.note_request(view, array.ctypes.data)
    return array


def _on_host(view: View) -> npt.NDArray[Any] | None:
    low, high = view.bounds
    start = view.executor.runtime.on_host(low, high - low, memory_kind(view))
    if start is None:
        return None
    _expose(view)
    view.executor.wait_for_own(view)
    return numpy_at(view, start + view.address - low)


def place(view: View) -> tuple[int, int]:
    """DLPack's device. Pinned memory is the host's, which more libraries take than the type made for it."""
    kind, executor = memory_kind(view), view.executor
    api = executor.backend.device
    if api == "cuda" and kind == "unified":
        return dlpack.CUDA_MANAGED, executor.index
    if kind != "device" or not executor.backend.gpu:
        return _HOST
    return _DEVICE_TYPES.get(api, dlpack.EXTENSION), executor.index


def capsule(
    view: View,
    stream: int | None,
    max_version: tuple[int, int] | None,
    wanted: tuple[int, int] | None,
    copy: bool | None,
    caller: FrameType | None,
) -> object:
    """NumPy makes it, even for a GPU's address: a deleter in Python would not be safe to call from C."""
    own = place(view)
    wanted = own if wanted is None else (int(wanted[0]), wanted[1])
    if view.element.numpy.names:
        raise BufferError(f"DLPack has no structs such as {view.element}: share a .view(lw.u8)")
    is_shared = not copy and (wanted != _HOST or own == _HOST)
    pytorch.check_handover(view, is_shared, stream is None and max_version is None)
    if wanted == _HOST:
        array = None if copy else _on_host(view)
        if array is None and copy is False:
            raise BufferError(f"an array on {view.executor.name} reaches the host only as a copy")
        copied = array is None
        result = _from_numpy(copying.to_host(view) if array is None else array, max_version)
    elif own[0] in _SHARED_AS and wanted in (own, (_SHARED_AS[own[0]], own[1])):
        copied = bool(copy)
        view = copying.packed_copy(view) if copy else view
        _hand_over(view, stream, to_host=wanted[0] == dlpack.CUDA_MANAGED and stream is None)
        result = _from_numpy(numpy_at(view, view.address), max_version)
        tensor, _ = dlpack.contents(result)
        tensor.device_type, tensor.device_id = wanted
    else:
        raise BufferError(
            f"an array on {view.executor.name} cannot be shared with DLPack's device {wanted}: "
            'use .numpy(), or memory="pinned"'
        )
    if copied and (managed := dlpack.versioned(result)):
        managed.flags |= dlpack.COPIED
    if not copied:
        loans.note_request(view, dlpack.contents(result)[0].data, caller)
    return result


def _from_numpy(array: npt.NDArray[Any], max_version: tuple[int, int] | None) -> object:
    if is_bf16(array.dtype):  # NumPy has no such type of its own, and refuses to export it.
        dlpack.contents(result := _from_numpy(array.view(np.uint16), max_version))[0].code = dlpack.BFLOAT
        return result
    try:
        return array.__dlpack__(max_version=max_version)
    except TypeError:  # NumPy 2.0 has only the unversioned capsule, which every consumer must accept.
        return array.__dlpack__()


def cuda_interface(view: View) -> dict[str, Any]:
    if view.executor.backend.device != "cuda":
        raise AttributeError(f"an array on {view.executor.name} has no __cuda_array_interface__")
    if view.element is BF16:
        raise AttributeError("__cuda_array_interface__ has no bf16: use DLPack")
    stream = view.executor.runtime.streams.current()
    _hand_over(view, stream, to_host=False)
    loans.note_request(view, view.address)
    dtype: np.dtype[Any] = view.element.numpy
    return {
        "version": 3,
        "shape": view.shape,
        "typestr": dtype.str,
        "descr": dtype.descr,
        # PyTorch refuses what is read-only before it looks at the strides, and CuPy ignores the flag.
        "data": (view.address if view.nbytes else 0, is_read_only(view) or pytorch.has_fatal_strides(view)),
        "strides": None if view.packed else view.byte_strides,
        "stream": stream or dlpack.CUDA_LEGACY_STREAM,
    }


def _expose(view: View) -> None:
    """From now on, it may be written behind Lanewise's back."""
    if isinstance(view.owner, Allocation):
        observing.note_shared(view)
        view.owner.exposed = True
        _exposed[id(view.owner)] = view.owner
        keeping.before_write(view.owner)


def _hand_over(view: View, stream: int | None, to_host: bool) -> None:
    """Makes the consumer's stream wait for what has been queued on the view."""
    executor = view.executor
    _expose(view)
    if to_host:
        executor.wait_for_own(view)
    elif stream != _NO_SYNCHRONIZATION:
        theirs = 0 if stream is None or stream == dlpack.CUDA_LEGACY_STREAM else stream
        executor.use(lambda: executor.runtime.streams.precede(theirs), [view])
    executor.faults.raise_so_far()
