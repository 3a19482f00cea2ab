"""Integer ops that not every target has, and the conversion that saturates."""

from __future__ import annotations

from typing import Any

from lanewise import lang
from lanewise.lang import func, i32, i64, u32, u64
from lanewise.lang.intrinsics import op
from lanewise.prelude.floats import Integer, Real, select

_BITS: dict[type, int] = {i32: 32, u32: 32, i64: 64, u64: 64}
_UNSIGNED: dict[type, Any] = {i32: u32, u32: u32, i64: u64, u64: u64}
_RANGES: dict[type, tuple[int, int]] = {
    i32: (-(2**31), 2**31 - 1),
    u32: (0, 2**32 - 1),
    i64: (-(2**63), 2**63 - 1),
    u64: (0, 2**64 - 1),
}


@func
def add_overflows(a: Integer, b: Integer) -> bool:
    total = a + b
    return (a ^ total) & (b ^ total) < 0


@func
def sub_overflows(a: Integer, b: Integer) -> bool:
    return (a ^ b) & (a ^ (a - b)) < 0


@func
def mul_overflows(a: Integer, b: Integer) -> bool:
    return lang.mulhi(a, b) != (a * b) >> (_BITS[type(a)] - 1)


@func
def within(index: Integer, length: Integer) -> bool:
    unsigned = _UNSIGNED[type(index)]
    return bool(unsigned(index) < unsigned(length))


@func
def mulhi(a: Integer, b: Integer) -> Integer:
    """Long multiplication on half words."""
    unsigned, half = _UNSIGNED[type(a)], _BITS[type(a)] // 2
    mask = (1 << half) - 1
    x, y = unsigned(a), unsigned(b)
    first = (x >> half) * (y & mask) + ((x & mask) * (y & mask) >> half)
    second = (x & mask) * (y >> half) + (first & mask)
    high = type(a)((x >> half) * (y >> half) + (first >> half) + (second >> half))
    if type(a) is not unsigned:
        high -= (a >> (2 * half - 1) & b) + (b >> (2 * half - 1) & a)
    return high


@func
def _words(x: u64) -> tuple[u32, u32]:
    return op("low_word", x), op("high_word", x)


@func
def popcount(x: Integer) -> i32:
    if type(x) is u64:
        low, high = _words(x)
        return i32(op("popcount", low) + op("popcount", high))
    x -= x >> 1 & 0x55555555
    x = (x & 0x33333333) + (x >> 2 & 0x33333333)
    return i32((x + (x >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24)


@func
def clz(x: Integer) -> i32:
    if type(x) is u64:
        low, high = _words(x)
        return i32(select(high == 0, op("clz", low) + 32, op("clz", high)))
    for distance in lang.unroll((1, 2, 4, 8, 16)):
        x |= x >> distance
    return i32(op("popcount", ~x))


@func
def ctz(x: Integer) -> i32:
    if type(x) is u64:
        low, high = _words(x)
        return i32(select(low == 0, op("ctz", high) + 32, op("ctz", low)))
    return i32(op("popcount", ~x & (x - 1)))


@func
def saturate(x: Real, to: Any) -> Integer:
    lowest, highest = _RANGES[to]
    # Both bounds are powers of two, or zero, so a float holds them.
    floor, ceiling = type(x)(lowest), type(x)(highest + 1.0)
    inside = op("convert", select((x > floor) & (x < ceiling), x, 0.0), to=to)
    result: Integer = select(x >= ceiling, to(highest), select(x <= floor, to(lowest), inside))
    return result


OPS = (add_overflows, sub_overflows, mul_overflows, within, mulhi, popcount, clz, ctz, saturate)
