"""The error functions."""

from __future__ import annotations

from lanewise.lang import f32, func
from lanewise.prelude.exponential import long_exp
from lanewise.prelude.floats import (
    CONSTANTS,
    Real,
    at_most,
    divide,
    exact_product,
    exact_sum,
    madd,
    multiply,
    polynomial,
    quick_sum,
    scale,
    select,
    times_sign,
    unpack,
)


@func
def _tail(x: Real) -> Real:
    """erfc(x) for x >= 0: exp(-x^2) / (1 + 2x), times a factor that stays between 1 and 1.3."""
    x = at_most(x, 10.5 if type(x) is f32 else 27.5)
    t = x / (x + 3)
    factor = quick_sum(1.0, t * polynomial(t - 0.75, CONSTANTS[type(x)].erfc))
    m, k = long_exp(exact_product(-x, x))
    quotient, correction = divide(multiply(quick_sum(*m), factor), exact_sum(2 * x, 1.0))
    return scale(quotient + correction, k)


@func(fuse=False)
def erfc(x: Real) -> Real:
    tail = _tail(abs(x))
    return select(x < 0, 2 - tail, tail)


@func(fuse=False)
def erf(x: Real) -> Real:
    if abs(x) < 1:
        m, e = unpack(x)
        result = scale(madd(m, polynomial(x * x, CONSTANTS[type(x)].erf), m), e)
    else:
        result = 1 - _tail(abs(x))
    return times_sign(result, x)


OPS = (erf, erfc)
