"""Shows with a few scalar comparisons that a condition is the same in every lane.

Indices rise evenly across the lanes, so a bound that holds in the first lane and the last holds in all.
"""

from __future__ import annotations

import functools
from dataclasses import replace

from lanewise.dtypes import BOOL
from lanewise.emit.llvm.affine import compute
from lanewise.emit.llvm.lanes import Lanes, Subgroup

_MAX_DEPTH = 4
"""Of `and`, `or` and `not`. It bounds the work on conditions that share their parts."""


def unanimous(code: Subgroup, condition: Lanes, outcome: bool = True) -> str | None:
    """An `i1` that is true only if all lanes, even inactive ones, give `outcome`. None if there is no such."""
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
            return _at_both_ends(code, op, a, b)
        case ("lt" | "le" as op, (a, b)), False:
            return _at_both_ends(code, "le" if op == "lt" else "lt", b, a)
        case ("within", (a, b)), True:
            return _at_both_ends(code, "lt", *(replace(x, type=x.type.unsigned) for x in (a, b)))
    return None


def _at_both_ends(code: Subgroup, op: str, a: Lanes, b: Lanes) -> list[Lanes] | None:
    type, terms, ends = a.type, [], []
    for value in (a, b):
        if value.stride is None or abs(span := value.stride * (code.width - 1)) >= 1 << type.bits - 1:
            return None
        first = last = Lanes(type, value.text, 0)
        if span:
            last = compute(code, "add", type, first, code.constant(type, type.wrap(span)))
            if not 0 < span < value.multiple:
                terms.append(compute(code, "lt", BOOL, *((first, last) if span > 0 else (last, first))))
        ends.append((first, last))
    # With no wrapping between the ends, the gap is least at one of them.
    tightest = 1 if (a.stride or 0) > (b.stride or 0) else 0
    return [*terms, compute(code, op, BOOL, ends[0][tightest], ends[1][tightest])]
