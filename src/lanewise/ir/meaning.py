"""The NumPy meaning of those ops that NumPy has no single function for."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_HALF, _LOW = np.uint64(32), np.uint64(0xFFFFFFFF)


def in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *xs: function(*(x.astype(np.float64) for x in xs)).astype(xs[0].dtype)


def in_long_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """For `f64`: next to a huge multiple of pi/2, glibc's own `cos` and `tan` are several ULP out."""
    return lambda x: function(x.astype(np.longdouble if x.itemsize == 8 else np.float64)).astype(x.dtype)


def quot(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def mulhi(a: Any, b: Any) -> Any:
    if a.dtype.itemsize == 4:
        return (a.astype(f"{a.dtype.kind}8") * b >> 32).astype(a.dtype)
    x, y = a.astype(np.uint64), b.astype(np.uint64)
    middle = (x >> _HALF) * (y & _LOW) + ((x & _LOW) * (y & _LOW) >> _HALF)
    other = (x & _LOW) * (y >> _HALF) + (middle & _LOW)
    high = (x >> _HALF) * (y >> _HALF) + (middle >> _HALF) + (other >> _HALF)
    return (high - y * (a < 0) - x * (b < 0)).astype(a.dtype)


def add_overflows(a: Any, b: Any) -> Any:
    return (a ^ (a + b)) & (b ^ (a + b)) < 0


def sub_overflows(a: Any, b: Any) -> Any:
    return (a ^ b) & (a ^ (a - b)) < 0


def mul_overflows(a: Any, b: Any) -> Any:
    return mulhi(a, b) != (a * b) >> (8 * a.dtype.itemsize - 1)


def popcount(x: Any) -> Any:
    return np.bitwise_count(x).astype(np.int32)


def clz(x: Any) -> Any:
    for step in range(x.dtype.itemsize.bit_length() + 2):
        x = x | x >> (1 << step)
    return popcount(~x)


def ctz(x: Any) -> Any:
    return popcount(~x & (x - 1))


def saturate(dtype: np.dtype[Any], x: Any) -> Any:
    limits = np.iinfo(dtype)
    low, high = x <= float(limits.min), x >= float(limits.max + 1)
    inside = np.where(low | high | np.isnan(x), 0, x).astype(dtype)
    return np.where(low, dtype.type(limits.min), np.where(high, dtype.type(limits.max), inside))


def from_words(dtype: np.dtype[Any], low: Any, high: Any) -> Any:
    return (high.astype(np.uint64) << _HALF | low).view(dtype)


def fma(a: Any, b: Any, c: Any) -> Any:
    if a.dtype == np.float64:
        return np.vectorize(_fma_double, otypes="d")(a, b, c)
    # The product is exact in double. Rounding the sum to odd keeps the second rounding right.
    product, addend = a.astype(np.float64) * b, c.astype(np.float64)
    total = product + addend
    part = total - product
    error = (product - (total - part)) + (addend - part)
    inexact_and_even = np.isfinite(total) & (error != 0) & (total.view(np.uint64) & 1 == 0)
    return np.where(inexact_and_even, np.nextafter(total, np.copysign(np.inf, error)), total).astype(a.dtype)


def _fma_double(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return a * b + c
    if not math.isfinite(c):
        return c
    from fractions import Fraction  # It takes longer to import than this module.

    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
