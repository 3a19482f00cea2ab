"""Moves elements between views, and to and from the host."""

from __future__ import annotations

import itertools
import operator
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import numpy.typing as npt

from lanewise.dtypes import SCALARS, Type
from lanewise.host.kernels import kernel
from lanewise.host.shapes import broadcast, merge_axes
from lanewise.jit.executor import Executor
from lanewise.jit.views import Resident, View
from lanewise.lang import Array, global_id
from lanewise.runtime.base import MemoryKind

if TYPE_CHECKING:
    from lanewise.check.runtime import CheckRuntime

_WORKGROUP = 128
_SMALL_SPAN = 1 << 16
"""Bytes that take less time to download than a kernel takes to pack them."""


@kernel(workgroup=_WORKGROUP, checked=False)
def _copy_words(target: Array[Any], source: Array[Any]) -> None:
    i, j, k = global_id(0), global_id(1), global_id(2)
    target[i, j, k] = source[i, j, k]


def copy(target: View, source: View) -> None:
    """Between views of one element type on one device. They may overlap, and `source` is broadcast."""
    spread = broadcast(source, target.shape)
    if not target.nbytes:
        return
    (low, high), (source_low, source_high) = target.bounds, source.bounds
    if low < source_high and source_low < high:
        spread = broadcast(packed_copy(source), target.shape)
    if target.packed and spread.packed:
        work = partial(target.executor.runtime.copy, target.address, spread.address, target.nbytes)
        target.executor.submit(work, [target, spread])
    elif target.executor.backend.device == "check":
        # There, a kernel that copied uninitialised bytes, such as a struct's padding, would be a finding.
        axes = [*zip(target.shape, target.byte_strides, spread.byte_strides, strict=True)]
        runtime = cast("CheckRuntime", target.executor.runtime)
        axes.append((target.element.size, 1, 1))
        work = partial(runtime.copy_strided, target.address, spread.address, axes)
        target.executor.submit(work, [target, spread])
    else:
        _copy_strided(target, spread)


def packed_copy(source: View) -> View:
    target = source.executor.empty(source.element, source.shape)
    copy(target, source)
    return target


def _copy_strided(target: View, source: View) -> None:
    # As words of at most 32 bits, which every device has, so that few kernels serve every dtype.
    word = SCALARS[f"u{8 * min(target.element.alignment, 4)}"]
    count = target.element.size // word.size
    in_words = [(*(stride * count for stride in view.strides), 1) for view in (target, source)]
    axes = merge_axes((*target.shape, count), *in_words)
    # The kernel takes three axes, and its workgroups lie along the last, so that one must not be short.
    inner = axes.pop() if axes and axes[-1][0] >= _WORKGROUP // 4 else None
    axes = [(1, 0, 0)] * 3 + sorted(axes) + ([inner] if inner else [])
    shape, *strides = zip(*axes, strict=True)
    for index in itertools.product(*map(range, shape[:-3])):
        arrays: list[Any] = []
        for view, steps in zip((target, source), strides, strict=True):
            address = view.address + word.size * sum(map(operator.mul, index, steps))
            arrays.append(Resident(View(view.executor, view.owner, address, word, shape[-3:], steps[-3:])))
        _copy_words.over(shape[-3:])(*arrays)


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
            executor.use(partial(executor.runtime.upload, target.address, data), [target])
    elif array.size == 1 and array.ndim <= len(target.shape) and target.packed and not any(array.tobytes()):
        zero(target)
    else:
        copy(target, to_device(executor, array, target.element))


def zero(target: View) -> None:
    if target.nbytes:
        target.executor.submit(partial(target.executor.runtime.zero, target.address, target.nbytes), [target])


def to_host(view: View) -> npt.NDArray[Any]:
    executor, dtype = view.executor, view.element.numpy
    executor.permit_wait("read a device array")
    low, high = view.bounds
    if not view.packed and high - low > max(2 * view.nbytes, _SMALL_SPAN):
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
    executor.reports.deliver()
    return result


def _bytes(array: npt.NDArray[Any]) -> npt.NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)
