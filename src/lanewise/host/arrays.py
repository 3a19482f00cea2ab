"""Device arrays, and the functions that make them."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, is_dataclass
from functools import partial
from typing import Any, ClassVar, SupportsIndex, cast, get_args

import numpy as np
import numpy.typing as npt

from lanewise.dtypes import Type
from lanewise.host import copying, dlpack, lending, pytorch, shapes
from lanewise.host.borrowing import borrow, named_type
from lanewise.host.devices import Device, executor_of
from lanewise.host.executor import Executor
from lanewise.host.graph_breaks import breaks_graph
from lanewise.host.observing import Assignment, Observer, Opaque, is_observed, note_download, note_new
from lanewise.host.views import OnDevice, View, element_type, is_read_only, split_vector, unmasked
from lanewise.lang.types import as_type, type_of
from lanewise.runtime.base import MemoryKind

ShapeLike = SupportsIndex | Sequence[SupportsIndex]
_MEMORY_KINDS = get_args(MemoryKind)


class DeviceArray(OnDevice):
    """An array in a device's memory. `lw.asarray`, `lw.empty`, `lw.zeros` and `lw.full` make one."""

    __slots__ = ("__weakref__", "_find")
    _find: Callable[[], DeviceArray]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def ndim(self) -> int:
        return len(self._view.shape)

    @property
    def size(self) -> int:
        return math.prod(self._view.shape)

    @property
    def nbytes(self) -> int:
        return self._view.nbytes

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes, as in NumPy."""
        return self._view.byte_strides

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.element.numpy

    @property
    def device(self) -> Device:
        return cast(Device, self._view.executor.device)

    @property
    def address(self) -> int:
        """Of the first element, on the device. It does not change while the array lives."""
        return self._view.executor.runtime.pointer_to(self._view.address)

    def numpy(self) -> npt.NDArray[Any]:
        """Waits for the device, and gives a copy."""
        return note_download(self._view, copying.to_host(self._view))

    def item(self) -> Any:
        """Waits for the device, and gives the only element as a Python value."""
        if self.size != 1:
            raise ValueError(f"only an array of one element has an item, and this has shape {self.shape}")
        return note_download(self._view, copying.to_host(self._view), is_number=True).item()

    @property
    def T(self) -> DeviceArray:
        """A view with the axes in reverse."""
        return DeviceArray(self._view.at(0, self._view.shape[::-1], self._view.strides[::-1]))

    def reshape(self, *shape: ShapeLike) -> DeviceArray:
        """A view if the strides allow one, else a copy, as in NumPy."""
        whole = shapes.complete_shape(shapes.as_shape(shape[0] if len(shape) == 1 else shape), self.size)
        view = shapes.reshaped(self._view, whole) or shapes.reshaped(copying.packed_copy(self._view), whole)
        assert view is not None
        return DeviceArray(view)

    def view(self, dtype: Any) -> DeviceArray:
        """The same bytes as another dtype. The last axis takes up a change of size."""
        return DeviceArray(shapes.reinterpreted(self._view, as_element(dtype)))

    def __getitem__(self, index: object) -> DeviceArray:
        """A view, even of one element: `a[3].item()` reads it."""
        return DeviceArray(shapes.indexed(self._view, index))

    def __setitem__(self, index: object, value: object) -> None:
        if is_read_only(self._view):
            raise ValueError("the array is read-only")
        _assign(shapes.indexed(self._view, index), value)

    def fill(self, value: object) -> None:
        """Sets every element."""
        self[...] = value

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[DeviceArray]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __eq__(self, other: object) -> bool:
        # Python's own would be False for equal elements, silently.
        raise TypeError("device arrays have no operators: compare .numpy() or .item()")

    __hash__: ClassVar[None] = None  # type: ignore[assignment]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        """Pinned and unified memory is not copied unless that is asked for."""
        if copy or (copy is None and lending.memory_kind(self._view) == "device"):
            return np.asarray(self.numpy(), dtype)
        if (array := lending.on_host(self._view)) is None:
            raise ValueError(
                f'an array on {self.device.name} reaches NumPy only as a copy: use memory="pinned"'
            )
        return np.asarray(array, dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return lending.place(self._view)

    @breaks_graph
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return lending.capsule(self._view, stream, max_version, dl_device, copy, sys._getframe().f_back)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return lending.cuda_interface(self._view)

    def __jax_array__(self) -> Any:
        """`jnp.asarray` gets a copy. By the CUDA Array Interface it would share memory, and not hold it."""
        jnp = sys.modules["jax.numpy"]
        if lending.place(self._view)[0] != dlpack.CUDA:
            return jnp.asarray(self.numpy())
        return jnp.from_dlpack(DeviceArray(copying.packed_copy(self._view)))

    def __copy__(self) -> DeviceArray:
        """It stays on the device, where a tape sees it."""
        return full(self.shape, self, device=self.device)

    def __deepcopy__(self, memo: object) -> DeviceArray:
        return self.__copy__()

    def __reduce__(self) -> tuple[object, ...]:
        return asarray, (self.numpy(), None, self.device)

    def __str__(self) -> str:
        """Waits for the device, and shows the elements. `repr` does neither."""
        return str(copying.to_host(self._view))

    def __repr__(self) -> str:
        return f"<DeviceArray of {self._view.element}, shape {self.shape}, on {self.device.name}>"


_finding = threading.RLock()


class _Deferred(DeviceArray):
    """Has no view until one is first needed, and is a plain device array from then on."""

    __slots__ = ()

    def __getattr__(self, name: str) -> View:
        if name != "_view":
            raise AttributeError(f"a device array has no attribute {name!r}")
        with _finding:
            if type(self) is _Deferred:
                self._view = self._find()._view
                self.__class__ = DeviceArray  # type: ignore[assignment]
                del self._find
        return self._view


def deferred(find: Callable[[], DeviceArray]) -> DeviceArray:
    """An array whose length only the device knows yet. `find` waits for it."""
    array = _Deferred.__new__(_Deferred)
    array._find = find
    return array


@breaks_graph
def asarray(
    obj: object, dtype: Any = None, device: Device | str | None = None, *, memory: MemoryKind = "device"
) -> DeviceArray:
    """`obj` on a device.

    A device array, or one of PyTorch, CuPy, JAX or another library with DLPack, stays where it is and is not
    copied, unless its dtype, device or kind of memory has to change. Anything else is copied.
    """
    wanted = None if dtype is None else as_element(dtype)
    if borrowed := borrow(obj, [executor_of(device)] if device else []):
        obj = DeviceArray(borrowed)
    if isinstance(obj, DeviceArray):
        view, device = obj._view, device or obj.device
        if _executor_for(device, memory) is view.executor and wanted in (None, view.element):
            if memory in ("device", lending.memory_kind(view)):
                return obj
            return full(view.shape, obj, device=device, memory=memory)
    trailing, element = split_vector(wanted) if wanted else ((), None)
    array = _on_host(obj, element)
    if trailing and array.shape[-len(trailing) :] != trailing:
        raise ValueError(f"an array of {wanted} has a shape that ends in {trailing}, not {array.shape}")
    element = element or element_type(array.dtype)
    copy = copying.to_device(_executor_for(device, memory), array, element, memory)
    source = obj._view if isinstance(obj, DeviceArray) else None
    if (source or isinstance(obj, np.ndarray)) and array.size and is_observed((source,)):
        note_new(copy)
        tell_pytorch = partial(pytorch.note_write, [source] if source else [], [copy])
        Observer.record(Assignment(copy, source or _recognised(obj, array)), tell_pytorch)
    elif is_observed() and (items := _device_arrays_in(obj)):
        Observer.record(Opaque("a list of arrays", "assign each to its place", items, [copy]), lambda: None)
    return _ready(DeviceArray(copy))


@breaks_graph
def empty(
    shape: ShapeLike, dtype: Any = float, device: Device | str | None = None, *, memory: MemoryKind = "device"
) -> DeviceArray:
    """An array whose elements are not initialised."""
    lengths = shapes.as_new_shape(shape)
    trailing, element = split_vector(as_element(dtype))
    note_new(view := _executor_for(device, memory).empty(element, lengths + trailing, memory))
    return DeviceArray(view)


@breaks_graph
def zeros(
    shape: ShapeLike, dtype: Any = float, device: Device | str | None = None, *, memory: MemoryKind = "device"
) -> DeviceArray:
    """An array of zeros."""
    array = empty(shape, dtype, device, memory=memory)
    copying.zero(array._view)
    return _ready(array)


@breaks_graph
def full(
    shape: ShapeLike,
    fill_value: object,
    dtype: Any = None,
    device: Device | str | None = None,
    *,
    memory: MemoryKind = "device",
) -> DeviceArray:
    """An array of `fill_value`, which is broadcast, and which gives the dtype if none is given."""
    if dtype is None:
        if borrowed := borrow(fill_value, []):
            fill_value = DeviceArray(borrowed)
        fill_value = fill_value if isinstance(fill_value, DeviceArray) else _on_host(fill_value, None)
        dtype = fill_value.dtype
    array = empty(shape, dtype, device, memory=memory)
    _assign(array._view, fill_value)
    return _ready(array)


def _ready(array: DeviceArray) -> DeviceArray:
    """The host may write to pinned or unified memory at once, so its filling must not come later."""
    executor = array._view.executor
    if lending.memory_kind(array._view) != "device" and not executor.thread.recording:
        executor.runtime.streams.mark().wait()
    return array


def _executor_for(device: Device | str | None, memory: str) -> Executor:
    if memory not in _MEMORY_KINDS:
        raise ValueError(f'memory is "device", "pinned" or "unified", not {memory!r}')
    return executor_of(device)


def as_element(dtype: Any) -> Type:
    # On the host, Python's own types and strings mean what they mean to NumPy.
    if (
        dtype is None
        or dtype is int
        or dtype is float
        or dtype is complex
        or isinstance(dtype, str | list | tuple | np.dtype)
    ):
        return element_type(np.dtype(dtype))
    return named_type(dtype) if type(dtype).__module__ == "torch" else as_type(dtype)


def _assign(target: View, value: object) -> None:
    source = value._view if isinstance(value, DeviceArray) else borrow(value, [target.executor])
    if source and source.executor is target.executor and source.element.numpy == target.element.numpy:
        copying.copy(target, source)
        return
    array = _on_host(DeviceArray(source) if source else value, target.element)
    upload = partial(copying.upload, target, array)
    # A single number goes on as a fill or a copy, which a tape can repeat where it could not an upload.
    is_fill = (
        not source and not isinstance(value, np.ndarray) and array.size == 1 and array.shape != target.shape
    )
    if target.nbytes and not is_fill and is_observed((target, source)):
        Observer.record(Assignment(target, source or _recognised(value, array)), upload)
    else:
        upload()


def _recognised(given: object, converted: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """The user's own array if there is one, since a gradient may be taken by it."""
    return given if isinstance(given, np.ndarray) and given.dtype.kind in "fc" else converted


def _device_arrays_in(value: object) -> list[DeviceArray]:
    if isinstance(value, list | tuple):
        return [array for item in value for array in _device_arrays_in(item)]
    return [value] if isinstance(value, DeviceArray) else []


def _on_host(value: object, element: Type | None) -> npt.NDArray[Any]:
    dtype = element.numpy if element else None
    if dtype is not None and dtype.kind in "iu" and getattr(value, "shape", None) == ():
        # NumPy refuses a Python number that does not fit, but wraps one of its own.
        value = cast(Any, unmasked(value)).item()
    return np.asarray(_records(value), dtype)


def _records(value: Any) -> Any:
    """Turns instances of `lw.struct` classes, which NumPy does not know, into records."""
    if isinstance(value, list) and value and not isinstance(value[0], int | float):
        return [_records(item) for item in value]
    if is_dataclass(value) and not isinstance(value, type) and (struct := type_of(value)):
        return np.array(astuple(value), struct.numpy)
    return unmasked(value)
