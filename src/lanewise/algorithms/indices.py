"""Indices and counts. They travel in as few bits as will hold them, and reach the user as `int64`."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

import lanewise as lw
from lanewise import i64, u32
from lanewise.algorithms.operands import DType, Operand, Shape
from lanewise.dtypes import U32
from lanewise.host import copying
from lanewise.host.devices import executor_of
from lanewise.host.views import View

INT64 = np.dtype(np.int64)
_WORD, _DOUBLE_WORD = np.dtype(np.uint32), np.dtype(np.uint64)


@lw.struct
class WordPair:
    """The bytes of an `int64`, for a device that lacks the type."""

    low: u32
    high: u32


def counter(most: int) -> DType:
    return _WORD if most < 2**32 else _DOUBLE_WORD


def empty_indices(like: Operand, shape: Shape) -> Operand:
    """Room for a result, which a kernel fills with `as_index`."""
    result = like.empty(shape, INT64)
    if like.device.supports("i64"):
        return result
    return result._replace(array=lw.asarray(result.array).view(WordPair))


def as_index(value: Any, kind: Any) -> Any:
    """In a kernel: an index as an element of an array of `kind`."""
    return WordPair(u32(value), u32(0)) if kind is WordPair else i64(value) if kind is i64 else kind(value)


def from_index(element: Any) -> int:
    return int(element.low if isinstance(element, WordPair) else element)


class _Spare(threading.local):
    def __init__(self) -> None:
        self.words: dict[lw.Device, View] = {}
        """Those of a count that has been read. CUDA takes longer to pin new ones than to run a short call."""


_spare = _Spare()


def pending_count(device: lw.Device) -> tuple[lw.DeviceArray, Callable[[], int]]:
    """Two words for a kernel to put a count in, and a function that waits for it."""
    executor = executor_of(device)
    executor.permit_wait("make an array whose length depends on data")
    runtime, stream = executor.runtime, executor.runtime.streams.current()
    if (view := _spare.words.pop(device, None)) is None:
        view = executor.empty(U32, (2,), "pinned" if runtime.reads_pinned_sooner else "device")
    counts: list[int] = []

    def read() -> int:
        if not counts:
            counts.append(wait())
            _spare.words[device] = view
        return counts[0]

    def wait() -> int:
        executor.permit_wait()
        if runtime.streams.current() != stream:
            executor.wait_for_own(view)
        if not runtime.reads_pinned_sooner:
            return int(copying.to_host(view).view(np.uint64)[0])
        count = ctypes.c_uint64.from_address(runtime.on_host(view.address, 8, "pinned") or 0)
        runtime.streams.wait()
        executor.deliver(view)
        return count.value

    return lw.DeviceArray(view), read
