"""Moves elements between views, and to and from the host.

A driver copies only ranges of bytes that do not overlap. So a view with gaps is copied by a kernel, or is
downloaded with its gaps if those are small, and a source that overlaps its target goes through a temporary.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import numpy.typing as npt

from lanewise.dtypes import Type
from lanewise.host.executor import Executor
from lanewise.host.observing import Assignment, Observer, is_observed
from lanewise.host.shapes import broadcast
from lanewise.host.views import View
from lanewise.runtime.base import MemoryKind, Runtime

if TYPE_CHECKING:
    from lanewise.check.runtime import CheckRuntime

_SMALL_SPAN = 1 << 16
"""Bytes that take less time to download than a kernel takes to pack them."""


class Strided:
    copy: ClassVar[Callable[[View, View], None]]
    """No driver copies between views with gaps. It takes a kernel, which `launch.copies` puts here."""


@dataclass(slots=True)
class Clearing:
    """The work of setting bytes to zero."""

    runtime: Runtime
    address: int
    size: int

    def __call__(self) -> None:
        self.runtime.zero(self.address, self.size)


def copy(target: View, source: View) -> None:
    """Between views of one element type on one device. They may overlap, and `source` is broadcast."""
    spread = broadcast(source, target.shape)
    if not target.nbytes:
        return
    if is_observed((target, source)):
        Observer.record(Assignment(target, source), partial(copy, target, source))
        return
    (low, high), (source_low, source_high) = target.bounds, source.bounds
    if low < source_high and source_low < high:
        spread = broadcast(packed_copy(source), target.shape)
    if target.packed and spread.packed:
        work = partial(target.executor.runtime.copy, target.address, spread.address, target.nbytes)
    elif target.executor.backend.device == "check":
        # There, a kernel that copied uninitialised bytes, such as a struct's padding, would be a finding.
        axes = [*zip(target.shape, target.byte_strides, spread.byte_strides, strict=True)]
        runtime = cast("CheckRuntime", target.executor.runtime)
        axes.append((target.element.size, 1, 1))
        work = partial(runtime.copy_strided, target.address, spread.address, axes)
    else:
        Strided.copy(target, spread)
        return
    target.executor.admit([target, spread], [target])
    target.executor.submit(work, [target, spread])


def packed_copy(source: View) -> View:
    target = source.executor.empty(source.element, source.shape)
    copy(target, source)
    return target


def to_device(
    executor: Executor, array: npt.NDArray[Any], element: Type, kind: MemoryKind = "device"
) -> View:
    """It is filled now, even while a graph is being recorded."""
    view = executor.empty(element, array.shape, kind)
    if array.size:
        executor.runtime.upload(view.address, _bytes(np.ascontiguousarray(array)))
    return view


def upload(target: View, array: npt.NDArray[Any]) -> None:
    """`array` has the target's dtype, and is broadcast to its shape."""
    executor = target.executor
    if array.shape == target.shape and target.packed and not executor.thread.recording:
        if array.size:
            data = _bytes(np.ascontiguousarray(array))
            executor.admit_fill(target)
            executor.use(partial(executor.runtime.upload, target.address, data), [target])
    elif array.size == 1 and array.ndim <= len(target.shape) and target.packed and not any(array.tobytes()):
        zero(target)
    else:
        copy(target, to_device(executor, array, target.element))


def zero(target: View) -> None:
    if target.nbytes and is_observed((target,)):
        Observer.record(Assignment(target, None), partial(zero, target))
    elif target.nbytes:
        target.executor.admit_fill(target)
        target.executor.submit(Clearing(target.executor.runtime, target.address, target.nbytes), [target])


def to_host(view: View) -> npt.NDArray[Any]:
    executor, dtype = view.executor, view.element.numpy
    executor.permit_wait("read a device array")
    low, high = view.bounds
    # To the checker, a download that takes in the gaps would be a read of them.
    is_checked = executor.backend.device == "check"
    if not view.packed and (is_checked or high - low > max(2 * view.nbytes, _SMALL_SPAN)):
        return to_host(packed_copy(view))
    result = np.empty(view.shape, dtype)
    if not result.size:
        executor.runtime.synchronize()
    elif view.packed:
        executor.use(partial(executor.runtime.download, low, _bytes(result)), [view])
    else:
        span = np.empty(high - low, np.uint8)
        executor.use(partial(executor.runtime.download, low, span), [view])
        result[...] = np.ndarray(view.shape, dtype, span, view.address - low, view.byte_strides)
    executor.deliver(view)
    if is_checked and result.size:
        cast("CheckRuntime", executor.runtime).require_written(low, view.element, view.shape)
    return result


def _bytes(array: npt.NDArray[Any]) -> npt.NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)
