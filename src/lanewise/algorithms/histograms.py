"""The histogram."""

from __future__ import annotations

import math
import numbers
import sys
from typing import Any

import numpy as np

import lanewise as lw
from lanewise import Array, Const, u32
from lanewise.algorithms import arguments, tuning
from lanewise.algorithms.arguments import AnyArray
from lanewise.algorithms.bins import plan
from lanewise.algorithms.counting import count_groups, count_share, visit_share
from lanewise.algorithms.keys import ordered
from lanewise.algorithms.tuning import Tiling

MAX_BINS = 1 << 24
_BYTE_VALUES = 256


def histogram(x: AnyArray, bins: int, range: tuple[float, float]) -> AnyArray:
    """The counts of `numpy.histogram`: `bins` equal bins over `range`, of which the last includes its end."""
    source = arguments.numbers(x, "x")
    source = source.view(lw.u8) if source.dtype == np.bool_ else source
    (length,), dtype, device = source.shape, source.dtype, source.device
    layout = plan(dtype, *_check(bins, range))
    counts = lw.zeros(bins, np.int64, device)
    if length and len(layout.starts):
        tiling = tuning.tiling("histogram", device, dtype.itemsize, packed=True)
        slots = _BYTE_VALUES if dtype.itemsize == 1 else max(1 << (len(layout.starts) - 1).bit_length(), 256)
        word, real = layout.starts.dtype.type, np.float64 if dtype == np.float64 else np.float32
        first, span = layout.starts[0], word(layout.last - int(layout.starts[0]))
        if layout.shift is None:
            starts, shift = lw.asarray(layout.starts, device=device), None
        else:
            starts, shift = None, word(layout.shift)
        tuning.kernel(_histogram_kernel, tiling)[count_groups(length, tiling)](
            source,
            counts.view(u32),
            first,
            span,
            np.uint32(len(layout.starts) - 1),
            shift,
            starts,
            *map(real, layout.estimate),
            slots if slots <= tiling.shared_words else 0,
            tiling,
        )
    return arguments.like(x, counts)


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
    tiling: Const[Tiling],
) -> None:
    """`slots` is how many bins to keep in shared memory, or 0 if they are too many."""

    def add(bin: Any, amount: u32) -> None:
        if lw.atomic.add(counts[2 * bin], amount) + amount < amount:
            lw.atomic.add(counts[2 * bin + 1], 1)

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

        count_share(x, slots, lambda value, count: count(ordered(value)), flush, tiling)
    elif slots:
        count_share(x, slots, classify_value, add, tiling)
    else:
        visit_share(x, lambda value: classify_value(value, lambda bin: add(bin, u32(1))), tiling)
