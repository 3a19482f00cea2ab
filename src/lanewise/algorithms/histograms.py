"""Histograms and `bincount`.

Atomics on a few counters in device memory would be slow. So each workgroup counts its share of the input
in shared memory, if the bins fit there, and adds its counts to the result at the end. A value's bin is found
by a shift, or estimated in floating point. Near an edge, the table from `bins` settles it as NumPy would.
"""

from __future__ import annotations

import functools
import math
import numbers
import sys
from typing import Any, NamedTuple

import numpy as np

import lanewise as lw
from lanewise import Array, Const, u32
from lanewise.algorithms import arguments, tuning
from lanewise.algorithms.bins import plan
from lanewise.algorithms.counting import count_groups, count_share, visit_share
from lanewise.algorithms.indices import INT64
from lanewise.algorithms.keys import ordered
from lanewise.algorithms.operands import AnyArray, DType, Operand
from lanewise.algorithms.tuning import Tiling
from lanewise.host import copying
from lanewise.host.devices import executor_of
from lanewise.host.views import view_of
from lanewise.runtime.float_modes import standard_floats

MAX_BINS = 1 << 24
_MAX_COUNTS = 1 << 29
_MOST_SINGLE_BINS = 1 << 15
_BYTE_VALUES = 256


def histogram(x: AnyArray, bins: int, range: tuple[float, float]) -> AnyArray:
    """The counts of `numpy.histogram`: `bins` equal bins over `range`, of which the last includes its end."""
    source = arguments.keys(x, "x")
    (length,), device = source.shape, source.device
    dtype = np.dtype(np.uint8) if source.dtype == np.bool_ else source.dtype
    with standard_floats():
        bins, low, high = _check(bins, range)
        layout = _on_device(dtype, bins, low, high, device, executor_of(device).runtime.streams.current())
    counts = _zeros(source, bins)
    if length and layout is not None:
        tiling = tuning.tiling("histogram", device, dtype.itemsize, packed=True)
        slots = _BYTE_VALUES if dtype.itemsize == 1 else _slots(int(layout.last_bin) + 1, tiling)
        launch = tuning.kernel(_histogram_kernel, tiling)[count_groups(length, tiling)]
        launch(source.array, counts.array, *layout, slots, length >= 2**32, tiling)
    return counts.result()  # type: ignore[no-any-return]


def bincount(x: AnyArray, length: int) -> AnyArray:
    """How often each of the integers below `length` occurs in `x`. Any other value is a `ValueError`."""
    source = arguments.integers(arguments.keys(x, "x"), "x")
    if not 0 <= (length := arguments.whole_number(length, "length")) <= _MAX_COUNTS:
        raise ValueError(f"`length` must be from 0 to {_MAX_COUNTS:,}, not {length:,}")
    (size,), counts = source.shape, _zeros(source, length)
    if size:
        tiling = tuning.tiling("histogram", source.device, source.dtype.itemsize)
        launch = tuning.kernel(_bincount_kernel, tiling, checked=True)[count_groups(size, tiling)]
        launch(source.array, counts.array, _slots(length, tiling), size >= 2**32, tiling)
    return counts.result()  # type: ignore[no-any-return]


def _zeros(like: Operand, bins: int) -> Operand:
    """Counts, which kernels see as pairs of words: not every device has atomics of 64 bits."""
    counts = like.empty((bins,), INT64)
    words = lw.asarray(counts.array).view(u32)
    copying.zero(view_of(words))
    return counts._replace(array=words)


def _slots(bins: int, tiling: Tiling) -> int:
    """How many bins to keep in shared memory, or 0 if they are too many."""
    slots = max(1 << (bins - 1).bit_length(), 256)
    return slots if slots <= tiling.shared_words else 0


class _Layout(NamedTuple):
    """The bins, as `_histogram_kernel` takes them."""

    first: Any
    span: Any
    last_bin: Any
    shift: Any
    starts: lw.DeviceArray | None
    origin: Any
    scale: Any
    bias: Any
    margin: Any


@functools.lru_cache(4, typed=True)
def _on_device(
    dtype: DType, bins: int, low: Any, high: Any, device: lw.Device, stream: int
) -> _Layout | None:
    """None if no value is in range. Only `stream` is sure to find the upload done."""
    # In `f32`, the estimate among very many bins would always be too near an edge to trust.
    is_wide = dtype == np.float64 or (bins > _MOST_SINGLE_BINS and device.supports("f64"))
    real = np.float64 if is_wide else np.float32
    layout = plan(dtype, bins, low, high, real)
    if not len(layout.starts):
        return None
    word, first = layout.starts.dtype.type, layout.starts[0]
    shift, starts = None if layout.shift is None else word(layout.shift), None
    if shift is None:
        starts = lw.asarray(layout.starts, device=device)
    span, last_bin = word(layout.last - int(first)), np.uint32(len(layout.starts) - 1)
    return _Layout(first, span, last_bin, shift, starts, *map(real, layout.estimate))


def _check(bins: Any, range: Any) -> tuple[int, Any, Any]:
    if not isinstance(bins, numbers.Integral) or isinstance(bins, bool):
        raise TypeError(f"`bins` must be an integer, not {bins!r}")
    if not 0 < int(bins) <= MAX_BINS:
        raise ValueError(f"`bins` must be from 1 to {MAX_BINS:,}, not {bins:,}")
    ends = tuple(range) if isinstance(range, tuple | list) or np.ndim(range) == 1 else ()
    ends = tuple(np.asarray(end)[()] if getattr(end, "shape", None) == () else end for end in ends)
    if len(ends) != 2 or not all(isinstance(end, numbers.Real) for end in ends):
        raise TypeError(f"`range` must be two numbers, not {range!r}")
    if not (all(map(_is_finite, ends)) and ends[0] <= ends[1]):
        raise ValueError(f"`range` must be finite, and its lower end first, not {range!r}")
    # NumPy takes no integer past 64 bits, and 2**64 is the natural end for `u64`.
    low, high = (float(end) if isinstance(end, int) and not -(2**63) <= end < 2**64 else end for end in ends)
    return int(bins), low, high


def _is_finite(end: Any) -> bool:
    return abs(end) <= sys.float_info.max if isinstance(end, int) else math.isfinite(end)


def _histogram_kernel(
    x: Array[Any],
    counts: Array[u32],
    first: Any,
    span: Any,
    last_bin: u32,
    shift: Any,
    starts: Any,
    origin: Any,
    scale: Any,
    bias: Any,
    margin: Any,
    slots: Const[int],
    carries: Const[bool],
    tiling: Const[Tiling],
) -> None:
    add = functools.partial(_add, counts, carries)

    def settle(key: Any, bin: u32) -> u32:
        while key < starts[bin]:
            bin -= 1
        while bin < last_bin and key >= starts[bin + 1]:
            bin += 1
        return bin

    def classify(key: Any, distance: Any, count: Any) -> None:
        if key - first > span:
            return
        if shift is not None:
            count(min(u32(key - first >> (shift & 8 * np.dtype(type(key)).itemsize - 1)), last_bin))
            return
        estimate = type(scale)(distance) * scale + bias
        bin = min(u32(estimate), last_bin)
        count(bin if margin < estimate - type(scale)(bin) < 1 - margin else settle(key, bin))

    def classify_value(value: Any, count: Any) -> None:
        key = ordered(value)
        classify(key, type(scale)(value) - origin if isinstance(value, float) else key - first, count)

    if np.dtype(x.dtype).itemsize == 1:
        # Bytes are counted by value, and only those counts are put into bins.
        def flush(key: int, amount: u32) -> None:
            classify(u32(key), u32(key) - first, lambda bin: add(bin, amount))

        _count(x, slots, lambda value, count: count(ordered(value)), flush, tiling)
    else:
        _count(x, slots, classify_value, add, tiling)


def _bincount_kernel(
    x: Array[Any], counts: Array[u32], slots: Const[int], carries: Const[bool], tiling: Const[Tiling]
) -> None:
    def classify(value: Any, count: Any) -> None:
        if not 0 <= value < len(counts) // 2:
            raise ValueError(f"bincount met {+value}, and its `length` is {len(counts) // 2}")
        count(u32(value))

    _count(x, slots, classify, functools.partial(_add, counts, carries), tiling)


def _count(x: Array[Any], slots: int, classify: Any, add: Any, tiling: Tiling) -> None:
    group, groups = lw.workgroup.id(), lw.workgroup.count()
    if slots:
        count_share(x, slots, classify, add, tiling, group, groups)
    else:
        visit_share(x, lambda value: classify(value, lambda bin: add(bin, u32(1))), tiling, group, groups)


def _add(counts: Array[u32], carries: bool, bin: Any, amount: u32) -> None:
    """An atomic whose result is not used does not have to be waited for."""
    before = lw.atomic.add(counts[2 * bin], amount)
    if carries and before + amount < amount:
        lw.atomic.add(counts[2 * bin + 1], 1)
