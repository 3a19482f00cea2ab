"""Atomics as compare-and-swap loops. An attempt fails only because another succeeded, so nobody waits."""

from __future__ import annotations

from typing import Any

from lanewise.lang import atomic, f32, f64, func
from lanewise.prelude.floats import precedes, same_bits, select


@func
def _is_float(x: Any) -> bool:
    return type(x) is f32 or type(x) is f64


@func
def _update(cell: Any, combine: Any, operand: Any, order: Any, scope: Any) -> Any:
    # The swap is made even if it changes nothing: a release needs a write.
    seen = atomic.load(cell[0], scope=scope)
    while True:
        old = seen
        seen = atomic.compare_exchange(cell[0], old, combine(old, operand), order=order, scope=scope)
        if same_bits(seen, old) if _is_float(old) else seen == old:
            return old


@func(fuse=False)
def _sum(old: Any, operand: Any) -> Any:
    return old + operand


@func
def _replacement(old: Any, operand: Any) -> Any:
    return operand


@func
def _either(old: Any, operand: Any, operand_wins: bool) -> Any:
    """A NaN beats both."""
    return select((old == old) & ((operand != operand) | operand_wins), operand, old)


@func
def _lesser(old: Any, operand: Any) -> Any:
    return _either(old, operand, precedes(operand, old)) if _is_float(old) else min(old, operand)


@func
def _greater(old: Any, operand: Any) -> Any:
    return _either(old, operand, precedes(old, operand)) if _is_float(old) else max(old, operand)


@func
def atomic_add(cell: Any, operand: Any, order: Any, scope: Any) -> Any:
    return _update(cell, _sum, operand, order, scope)


@func
def atomic_exchange(cell: Any, operand: Any, order: Any, scope: Any) -> Any:
    return _update(cell, _replacement, operand, order, scope)


@func
def atomic_min(cell: Any, operand: Any, order: Any, scope: Any) -> Any:
    return _update(cell, _lesser, operand, order, scope)


@func
def atomic_max(cell: Any, operand: Any, order: Any, scope: Any) -> Any:
    return _update(cell, _greater, operand, order, scope)


OPS = (atomic_add, atomic_exchange, atomic_min, atomic_max)
