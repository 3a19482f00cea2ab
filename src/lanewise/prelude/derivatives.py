"""The table of derivatives, in the kernel language.

A row takes an op's operands and then its result `y`, and gives the slope of `y` by each operand. An op that
only moves a value, such as `select` or a load, has no slope: `passes.gradients` sends its gradient back the
way that the value came.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.lang import subgroup, workgroup
from lanewise.lang.grid import unroll
from lanewise.lang.intrinsics import local_index, op, read_lane
from lanewise.lang.mask import lanes_below
from lanewise.lang.numeric import rsqrt

_LOG_2, _LOG_10, _ERF_AT_0 = math.log(2), math.log(10), 2 / math.sqrt(math.pi)


def _power(x: Any, n: Any, y: Any) -> tuple[Any, Any]:
    return 0 if n == 0 else n * op("pow", x, n - 1), 0 if x == 0 and n >= 0 else y * math.log(x)


def _angle(rise: Any, run: Any, y: Any) -> tuple[Any, Any]:
    length = math.hypot(rise, run)
    return (run / length / length, -rise / length / length) if length else (0, 0)


def _sign(x: Any) -> Any:
    return math.copysign(1.0, x) if x else x


def _digamma(x: Any) -> Any:
    # The reflection and the recurrence lead to where the asymptotic series has all the digits of an f64.
    total, z = (-math.pi / math.tan(math.pi * math.fmod(x, 1)), 1 - x) if x < 0 else (0, x)
    while z < 12:
        total, z = total - 1 / z, z + 1
    series, w = 0.0, 1 / (z * z)
    for term in unroll((1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)):
        series = (series + term) * w
    return total + math.log(z) - 0.5 / z - series


SLOPES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, y: (1, 1),
    "sub": lambda a, b, y: (1, -1),
    "neg": lambda x, y: -1,
    "mul": lambda a, b, y: (b, a),
    # A reciprocal is quicker than a quotient, and the slopes of `x / sqrt(s)` then share one.
    "div": lambda a, b, y: (1 / b, -y * (1 / b)),
    "fma": lambda a, b, c, y: (b, a, 1),
    "abs": lambda x, y: _sign(x),
    "copysign": lambda x, sign, y: (_sign(x) * math.copysign(1.0, sign), 0),
    "minimum": lambda a, b, y: (1, 0) if y == a else (0, 1),
    "maximum": lambda a, b, y: (1, 0) if y == a else (0, 1),
    "fmod": lambda a, b, y: (1, op("rint", (y - a) / b)),
    "nextafter": lambda x, towards, y: (1, 0),
    "ldexp": lambda x, n, y: op("ldexp", type(x)(1), n),
    "sqrt": lambda x, y: 0.5 * (1 / y),
    "rsqrt": lambda x, y: -0.5 * y / x,
    "cbrt": lambda x, y: 1 / (3 * y * y),
    "hypot": lambda a, b, y: (a / y, b / y) if y else (0, 0),
    "pow": _power,
    "exp": lambda x, y: y,
    "exp2": lambda x, y: y * _LOG_2,
    "expm1": lambda x, y: math.exp(x),
    "log": lambda x, y: 1 / x,
    "log2": lambda x, y: 1 / (x * _LOG_2),
    "log10": lambda x, y: 1 / (x * _LOG_10),
    "log1p": lambda x, y: 1 / (1 + x),
    "sin": lambda x, y: math.cos(x),
    "cos": lambda x, y: -math.sin(x),
    "tan": lambda x, y: 1 + y * y,
    "asin": lambda x, y: rsqrt((1 - x) * (1 + x)),
    "acos": lambda x, y: -rsqrt((1 - x) * (1 + x)),
    "atan": lambda x, y: 1 / (1 + x * x),
    "atan2": _angle,
    "sinh": lambda x, y: math.cosh(x),
    "cosh": lambda x, y: math.sinh(x),
    "tanh": lambda x, y: (1 - y) * (1 + y),
    "asinh": lambda x, y: 1 / math.hypot(x, 1),
    "acosh": lambda x, y: rsqrt(x - 1) * rsqrt(x + 1),
    "atanh": lambda x, y: 1 / ((1 - x) * (1 + x)),
    "erf": lambda x, y: _ERF_AT_0 * math.exp(-x * x),
    "erfc": lambda x, y: -_ERF_AT_0 * math.exp(-x * x),
    "gamma": lambda x, y: y * _digamma(x),
    "lgamma": lambda x, y: _digamma(x),
}


def unshuffle(gradient: Any, source: int) -> Any:
    """The backward step of a shuffle: the sum of the gradients of the lanes that read this one, in order."""
    total, readers = type(gradient)(0), subgroup.ballot(gradient != 0)
    while readers:
        reader = readers.first()
        amount, target = read_lane((gradient, source), reader)
        total += amount if target == subgroup.lane() else 0
        readers &= ~lanes_below(reader + 1)
    return total


def gather_subgroup(*gradients: Any) -> Any:
    totals = subgroup.sum(np.array(gradients))
    return (*np.where(subgroup.lane() == 0, totals, 0),)


def gather_workgroup(*gradients: Any) -> Any:
    totals = workgroup.sum(np.array(gradients))
    return (*np.where(local_index() == 0, totals, 0),)
