"""The meaning of `gamma` and `lgamma`. Python's own raise at poles, and can be many ULP out."""

from __future__ import annotations

import math
from decimal import Context, Decimal, localcontext

_CONTEXT = Context(prec=50)
_HALF_LOG_TWO_PI = Decimal("0.91893853320467274178032973640561763986139747363778")
_PI = Decimal("3.1415926535897932384626433832795028841971693993751")
_STIRLING_DENOMINATORS = (12, -360, 1260, -1680, 1188)
_STIRLING_START = 500


def _log_abs_gamma(x: Decimal) -> Decimal:
    if x < 0:
        angle = _PI * abs(x - x.to_integral_value())
        sine = sum((-1) ** n * angle ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(16))
        return (_PI / sine).ln() - _log_abs_gamma(1 - x)
    steps = max(_STIRLING_START - int(x), 0)
    z, product = x + steps, math.prod((x + step for step in range(steps)), start=Decimal(1))
    series = sum(1 / (d * z ** (2 * n + 1)) for n, d in enumerate(_STIRLING_DENOMINATORS))
    return (z - Decimal("0.5")) * z.ln() - z + _HALF_LOG_TWO_PI + series - product.ln()


def lgamma(x: float) -> float:
    if not math.isfinite(x):
        return abs(x)
    if x <= 2 and x.is_integer():
        return 0.0 if x > 0 else math.inf
    with localcontext(_CONTEXT):
        return float(_log_abs_gamma(Decimal(x)))


def gamma(x: float) -> float:
    if x == 0 or x > 200:
        return math.copysign(math.inf, x)
    if not math.isfinite(x) or (x < 0 and x.is_integer()):
        return math.nan
    with localcontext(_CONTEXT):
        size = float(_log_abs_gamma(Decimal(x)).exp())
    return -size if x < 0 and math.floor(x) % 2 else size
