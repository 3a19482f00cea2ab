"""Pointers to device memory."""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from lanewise.dtypes import Pointer, Type, pointer_to
from lanewise.lang.functions import only_in_kernels
from lanewise.lang.types import element_type, public

T = TypeVar("T")


if TYPE_CHECKING:

    class _InKernels(Generic[T]):
        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...
        def __getitem__(self, index: int) -> T: ...
        def __setitem__(self, index: int, value: T) -> None: ...
        def __add__(self, count: int) -> Ptr[T]: ...
        def __radd__(self, count: int) -> Ptr[T]: ...
        def __sub__(self, other: Any) -> Any: ...
        def __lt__(self, other: Ptr[T]) -> bool: ...
        def __le__(self, other: Ptr[T]) -> bool: ...

    # One annotation serves the kernel, which follows the pointer, and the host, which passes an int or None.
    # Type checkers offer the members of a base that is no protocol, and do not demand them.
    class Ptr(_InKernels[T], Protocol[T]):  # type: ignore[misc]
        """`Ptr[T]` points to a `T` in device memory, or is None. On the host it is an address."""

        def __hash__(self) -> int: ...

else:

    class Ptr(Generic[T]):
        """`Ptr[T]` points to a `T` in device memory, or is None. On the host it is a `uint64`.

        `p[k]` and `p.field` are places. A struct that is not yet defined is named in quotes: `Ptr["Node"]`.
        """

        def __init__(self):
            raise RuntimeError("a pointer comes from lw.ref(place) in a kernel, or from an array's .address")

        def __class_getitem__(cls, target):
            if isinstance(target, TypeVar) or target is Any:
                return super().__class_getitem__(target)
            if isinstance(target, str):
                return public(_forward(target, sys._getframe(1)))
            return public(pointer_to(element_type(target)))


def ref(place: T, /) -> Ptr[T]:
    """A pointer to a place, such as `x[i]` or `p.field`.

    One to shared or local memory can be passed down to functions that do not recurse, but not stored.
    """
    raise only_in_kernels()


def _forward(name: str, frame: FrameType) -> Pointer:
    # The frame may be a class's body, which cannot see the names of the function around it.
    frames = [scope for scope in (frame, frame.f_back) if scope is not None]

    def find() -> Type:
        for names in (*(scope.f_locals for scope in frames), frame.f_globals):
            if isinstance(names.get(name), type):
                return element_type(names[name])
        raise TypeError(f'Ptr["{name}"] names no type: define {name} before the launch')

    return Pointer.forward(name, find)
