"""NumPy's bins, restated on the host so that a kernel with no `f64` finds the same one for each value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from lanewise.dtypes import is_bf16, numpy_kind

Keys = npt.NDArray[np.uint64]
"""Values of the input's dtype as `keys.ordered` gives them."""


class Bins(NamedTuple):
    starts: npt.NDArray[Any]
    """The least key of each bin, as far as the last bin that has any. Empty if no value is in range."""
    last: int = 0
    """The greatest key in range."""
    shift: int | None = None
    """If a key's distance from the first, shifted by this, is its bin."""
    estimate: tuple[float, ...] = (0.0, 0.0, 0.0, 1.0)
    """The first value, a scale, a bias and a margin. A value's distance from the first, scaled and biased,
    is within the margin of its bin."""


def plan(dtype: np.dtype[Any], count: int, low: Any, high: Any, real: Any) -> Bins:
    """`real` is the type in which the kernel estimates a bin."""
    # NumPy's edges would be of `bf16`, too coarse to tell most bins apart.
    edges = np.histogram_bin_edges(np.empty(0, np.float32 if is_bf16(dtype) else dtype), count, (low, high))
    if low == high:
        low, high = low - 0.5, high + 0.5
    with np.errstate(all="ignore"):
        first = _least(dtype, 1, lambda x: x >= low)
        last = _least(dtype, 1, lambda x: x > high)
        greatest = np.array([_key_range(dtype)[1]], np.uint64)
        # `_least` gives the greatest key where there is none.
        last = last - 1 if _values(dtype, greatest)[0] > high else greatest
        ends = _values(dtype, np.concatenate([first, last]))
        if not (ends[0] >= low and ends[0] <= high):
            return Bins(np.empty(0, np.uint32))
        inner = edges[1:-1][edges[1:-1] <= ends[1].astype(edges.dtype)]
        starts = np.concatenate([first, _least(dtype, len(inner), lambda x: x.astype(edges.dtype) >= inner)])
        starts = np.maximum(starts, first)
        bins = Bins(starts.astype(np.uint64 if dtype.itemsize == 8 else np.uint32), int(last[0]))
        if numpy_kind(dtype) != "f" and (shift := _shift(starts, bins.last)) is not None:
            return bins._replace(shift=shift)
        return bins._replace(estimate=_estimate(dtype, starts, last, edges, np.finfo(real)))


def _shift(starts: Keys, last: int) -> int | None:
    width = int(starts[1] - starts[0]) if len(starts) > 1 else 0
    if width.bit_count() == 1 and (np.diff(starts) == width).all() and last - int(starts[-1]) <= width:
        return width.bit_length() - 1
    return None


def _estimate(dtype: np.dtype[Any], starts: Keys, last: Keys, edges: Any, real: Any) -> tuple[float, ...]:
    def distance(keys: Keys) -> Any:
        if numpy_kind(dtype) != "f":
            return (keys - starts[0]).astype(float)
        return _values(dtype, keys).astype(float) - _values(dtype, starts[:1]).astype(float)

    scale = (len(edges) - 1) / (np.float64(edges[-1]) - np.float64(edges[0]))
    origin = float(_values(dtype, starts[:1])[0])
    bias = (origin - np.float64(edges[0])) * scale
    if not (real.tiny < scale < real.max and distance(last)[0] < real.max):
        return 0.0, 0.0, 0.0, 1.0
    numbers, ends = np.arange(len(starts)), np.maximum(np.concatenate([starts[1:] - 1, last]), starts)
    beyond = np.maximum(
        numbers - (distance(starts) * scale + bias), distance(ends) * scale + bias - numbers - 1
    )
    # A device rounds a few times, and may take subnormals for zeros.
    rounding = 8 * float(real.eps) * len(edges) + 4 * float(real.tiny) * scale
    return origin, float(scale), float(bias), float(min(max(beyond.max(), 0) + rounding, 1))


def _least(dtype: np.dtype[Any], count: int, holds: Callable[[Any], Any]) -> Keys:
    """By bisection: for each of `count` conditions that hold from some value on, that value's key."""
    low, high = (np.full(count, key, np.uint64) for key in _key_range(dtype))
    for _ in range(8 * dtype.itemsize):
        middle = low + (high - low) // 2
        found = holds(_values(dtype, middle))
        low, high = np.where(found | (low == high), low, middle + 1), np.where(found, middle, high)
    return high


def _key_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    sign = 1 << 8 * dtype.itemsize - 1
    if numpy_kind(dtype) != "f":
        return 0, 2 * sign - 1
    infinity = int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}"))
    return sign - infinity, sign + infinity


def _values(dtype: np.dtype[Any], keys: Keys) -> npt.NDArray[Any]:
    sign = np.uint64(1 << 8 * dtype.itemsize - 1)
    if numpy_kind(dtype) == "f":
        keys = np.where(keys >= sign, keys - sign, (sign - keys) | sign)
    elif dtype.kind == "i":
        keys = keys ^ sign
    return keys.astype(f"u{dtype.itemsize}").view(dtype)
