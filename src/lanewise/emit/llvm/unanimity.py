"""Shows with a few scalar comparisons that a condition is the same in every lane.

Indices rise evenly across the lanes, so a bound that holds in the first lane and the last holds in all.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import NamedTuple

from lanewise.dtypes import BOOL
from lanewise.emit.llvm.affine import compute
from lanewise.emit.llvm.lanes import Lanes, Subgroup

_MAX_DEPTH = 4
"""Of `and`, `or` and `not`. It bounds the work on conditions that share their parts."""
_LINEAR = ("add_overflows", "sub_overflows")


class _Ends(NamedTuple):
    """Some operands in the first lane and in the last."""

    first: list[Lanes]
    last: list[Lanes]
    unwrapped: list[Lanes]
    """The conditions on which the other lanes lie evenly between."""


def unanimous(code: Subgroup, condition: Lanes, outcome: bool = True) -> str | None:
    """An `i1` that is true only if all lanes, even inactive ones, give `outcome`. None if none is known."""
    terms = _terms(code, condition, outcome, _MAX_DEPTH)
    return functools.reduce(functools.partial(compute, code, "and", BOOL), terms).text if terms else None


def _terms(code: Subgroup, condition: Lanes, outcome: bool, depth: int) -> list[Lanes] | None:
    if condition.uniform:
        return [condition if outcome else compute(code, "not", BOOL, condition)]
    match condition.origin, outcome:
        case ("not", (inner,)), _ if depth:
            return _terms(code, inner, not outcome, depth - 1)
        case (("and", (a, b)), True) | (("or", (a, b)), False) if depth:
            first = _terms(code, a, outcome, depth - 1)
            second = first and _terms(code, b, outcome, depth - 1)
            return first + second if first and second else None
        case ("lt" | "le" as op, (a, b)), True:
            return _ordered(code, op, a, b)
        case ("lt" | "le" as op, (a, b)), False:
            return _ordered(code, "le" if op == "lt" else "lt", b, a)
        case ("within", (a, b)), True:
            return _ordered(code, "lt", *(replace(x, type=x.type.unsigned) for x in (a, b)))
        case (op, (a, b)), False if op in _LINEAR or (op == "mul_overflows" and (a.uniform or b.uniform)):
            if ends := _ends(code, a, b):
                overflows = (compute(code, op, BOOL, *pair) for pair in (ends.first, ends.last))
                return [*ends.unwrapped, compute(code, "not", BOOL, compute(code, "or", BOOL, *overflows))]
    return None


def _ordered(code: Subgroup, op: str, a: Lanes, b: Lanes) -> list[Lanes] | None:
    if not (ends := _ends(code, a, b)):
        return None
    closest = ends.last if (a.stride or 0) > (b.stride or 0) else ends.first
    return [*ends.unwrapped, compute(code, op, BOOL, *closest)]


def _ends(code: Subgroup, *values: Lanes) -> _Ends | None:
    ends = _Ends([], [], [])
    for value in values:
        type = value.type
        if value.stride is None or abs(span := value.stride * (code.width - 1)) >= 1 << type.bits - 1:
            return None
        first = last = Lanes(type, value.text, 0)
        if span:
            last = compute(code, "add", type, first, code.constant(type, type.wrap(span)))
            if not 0 < span < value.multiple:
                low, high = (first, last) if span > 0 else (last, first)
                ends.unwrapped.append(compute(code, "lt", BOOL, low, high))
        ends.first.append(first)
        ends.last.append(last)
    return ends
