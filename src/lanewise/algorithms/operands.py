"""The library's arrays, whichever library they belong to.

A call takes a device array, or one of NumPy, PyTorch, CuPy or JAX, and gives results of the same kind. A
short call has a few microseconds to spend, so PyTorch's and CuPy's arrays go to the kernels as they are, and
their results come from their own allocators.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt

import lanewise as lw
from lanewise.host.arrays import deferred
from lanewise.host.devices import chosen_device, default_device, entered_device, executor_of
from lanewise.host.staging import in_place
from lanewise.host.views import OnDevice, element_type, numpy_at, view_of

AnyArray = TypeVar("AnyArray", lw.DeviceArray, npt.NDArray[Any], lw.Array[Any])
"""Results are of the kind of the input."""

Shape = tuple[int, ...]
DType = np.dtype[Any]

_COPIED_BYTES = 1 << 16
"""A longer result on `cpu` is handed to NumPy where it lies."""


class ResultMaker(NamedTuple):
    """How results of one kind are made."""

    allocate: Callable[[Shape, DType], Any]
    hand_over: Callable[[Any], Any] | None = None
    """From what `allocate` gave to what the user gets, where they differ."""


class Operand(NamedTuple):
    array: Any
    """What a kernel is given."""
    shape: Shape
    dtype: DType
    """With axes of its own if the elements are vectors or matrices. `shape` then leaves those out."""
    device: lw.Device
    library: ResultMaker
    whole: Any
    """The array with all its axes."""

    def empty(self, shape: Shape, dtype: DType) -> Operand:
        """Room for a result of the same kind, on the same device."""
        if not dtype.shape:
            array = self.library.allocate(shape, dtype)
            return Operand(array, shape, dtype, self.device, self.library, array)
        return self.empty(shape + dtype.shape, dtype.base).grouped(len(shape))

    def grouped(self, rank: int) -> Operand:
        """With each element a vector or matrix of the axes from `rank` on. It may be a copy."""
        if rank == len(self.shape):
            return self
        if not all(self.shape[rank:]):
            raise ValueError(f"an array of shape {tuple(self.shape)} would hold vectors of no length")
        dtype, array = np.dtype((self.dtype, tuple(self.shape[rank:]))), lw.asarray(self.array)
        element = element_type(dtype)
        view = view_of(array).as_element(element) or view_of(copy(array)).as_element(element)
        assert view is not None
        return self._replace(array=lw.DeviceArray(view), shape=self.shape[:rank], dtype=dtype)

    def flattened(self) -> Operand:
        array = lw.asarray(self.array).reshape(-1)
        return self._replace(array=array, shape=array.shape, whole=array)

    def result(self) -> Any:
        return self.library.hand_over(self.whole) if self.library.hand_over else self.whole

    def first(self, count: Callable[[], int]) -> Any:
        """As a result, the first `count()` elements. A device array calls that only when it is used."""

        def cut() -> Any:
            found = self.whole[: (length := count())]
            # A few are copied, or they would keep all the memory alive.
            if 4 * length < self.shape[0]:
                found, long = self.empty((length,), self.dtype).whole, found
                found[...] = long
            return found

        if self.library.hand_over:
            return self.library.hand_over(cut())
        return deferred(cut) if isinstance(self.whole, lw.DeviceArray) else cut()


def operand(given: Any, name: str, beside: Operand | None = None) -> Operand:
    """One that is to be used `beside` another must be on the same device, or be a NumPy array."""
    found: Operand = _reader(given.__class__)(given, name, beside)
    if beside is not None and found.device is not beside.device:
        raise ValueError(f"`{name}` is on {found.device!r}, and the input on {beside.device!r}")
    return found


def scratch(shape: Shape, dtype: DType, device: lw.Device) -> lw.DeviceArray:
    """Memory that no user sees, so its elements may stay vectors."""
    return lw.DeviceArray(executor_of(device).empty(element_type(dtype), tuple(shape)))


def copy(array: lw.DeviceArray) -> lw.DeviceArray:
    return lw.full(array.shape, array, array.dtype, array.device)


@functools.cache
def _reader(kind: type) -> Callable[[Any, str, Operand | None], Operand]:
    if issubclass(kind, lw.DeviceArray):
        return _of_ours
    if issubclass(kind, np.ndarray):
        return _of_numpy
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        return _of_torch
    if (cupy := sys.modules.get("cupy")) and issubclass(kind, cupy.ndarray):
        return lambda given, *_: _as_it_is(given, _cupy(given.dtype, given.device.id, entered_device()))
    return _of_another


def _of_ours(array: lw.DeviceArray, *_: object, hand_over: Callable[[Any], Any] | None = None) -> Operand:
    device = array.device
    return Operand(array, array.shape, array.dtype, device, _ours(device, hand_over), array)


@functools.cache
def _ours(device: lw.Device, hand_over: Callable[[Any], Any] | None) -> ResultMaker:
    return ResultMaker(functools.partial(scratch, device=device), hand_over)


def _of_numpy(array: npt.NDArray[Any], name: str, beside: Operand | None) -> Operand:
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        raise TypeError(f"`{name}` has masked elements: pass its .compressed(), or its .filled(value)")
    executor = executor_of(default_device() if beside is None else beside.device)
    if executor.runtime.shares_host_memory and isinstance(lent := in_place(executor, array), OnDevice):
        return _of_ours(lw.DeviceArray(view_of(lent)), hand_over=_to_numpy)
    return _of_ours(lw.asarray(array, device=beside and beside.device), hand_over=_to_numpy)


def _to_numpy(result: lw.DeviceArray) -> npt.NDArray[Any]:
    if executor_of(result.device).runtime.shares_host_memory and result.nbytes > _COPIED_BYTES:
        executor_of(result.device).wait_for_own(view_of(result))  # Raises any fault.
        return numpy_at(view_of(result), result.address)
    return result.numpy()


def _of_another(array: Any, name: str, beside: Operand | None) -> Operand:
    if not hasattr(array, "__dlpack__") and not hasattr(array, "__cuda_array_interface__"):
        raise TypeError(f"`{name}` must be a NumPy or device array, not a {type(array).__name__}")
    namespace = getattr(array, "__array_namespace__", None)
    return _of_ours(lw.asarray(array), hand_over=namespace and namespace().from_dlpack)


class _Place(NamedTuple):
    dtype: DType
    device: lw.Device
    library: ResultMaker
    is_default: bool
    """Whether a launch on such arrays alone would run on `device`, which it does not under `check`."""


def _of_torch(given: Any, name: str, beside: Operand | None) -> Operand:
    # The environment can choose `check`, which takes only the host's arrays.
    return _as_it_is(
        given, _torch(given.dtype, given.device, chosen_device() if given.is_cpu else entered_device())
    )


def _as_it_is(given: Any, place: _Place) -> Operand:
    array = given if place.is_default else lw.asarray(given)
    return Operand(array, given.shape, place.dtype, place.device, place.library, given)


def _place(sample: Any, library: ResultMaker, chosen: lw.Device | None) -> _Place:
    ours = lw.asarray(sample)
    return _Place(ours.dtype, ours.device, library, chosen in (None, ours.device))


@functools.cache
def _torch(dtype: Any, where: Any, chosen: lw.Device | None) -> _Place:
    torch = sys.modules["torch"]
    sample = functools.cache(lambda name: torch.empty(0, dtype=getattr(torch, name.name), device=where))
    library = ResultMaker(lambda shape, dtype: sample(dtype).new_empty(shape))
    return _place(torch.empty(0, dtype=dtype, device=where), library, chosen)


@functools.cache
def _cupy(dtype: DType, index: int, chosen: lw.Device | None) -> _Place:
    cupy = sys.modules["cupy"]

    def allocate(shape: Shape, dtype: DType) -> Any:
        with cupy.cuda.Device(index):
            return cupy.empty(shape, dtype)

    return _place(allocate((0,), dtype), ResultMaker(allocate), chosen)
