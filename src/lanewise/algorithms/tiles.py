"""Kernel code that moves and folds runs of neighbouring elements."""

from __future__ import annotations

from typing import Any

import lanewise as lw
from lanewise import Array, subgroup


def load_run(x: Array[Any], start: int, length: int, whole: bool) -> Any:
    """Unless the run is known to be `whole`, the last element stands in for those past the end."""
    if not whole:
        return tuple([x[start + k if start < len(x) - k else len(x) - 1] for k in range(length)])
    return (x[start],) if length == 1 else tuple(lw.load_vector(x, start, length))


def store_run(out: Array[Any], start: int, values: Any, whole: bool) -> None:
    if not whole:
        for k, value in enumerate(values):
            if start < len(out) - k:
                out[start + k] = value
    elif len(values) == 1:
        out[start] = values[0]
    else:
        lw.store_vector(out, start, values)


def fold(values: Any, op: Any) -> Any:
    total = values[0]
    for value in values[1:]:
        total = op(total, value)
    return total


def last_lane(value: Any) -> Any:
    return subgroup.broadcast(value, subgroup.size() - 1)


def combine_parts(part: Any, op: Any) -> tuple[Any, Any]:
    """From each subgroup's total in its last lane: the total of those before this one, and that of all."""
    if subgroup.count() == 1:
        return part, last_lane(part)
    parts = lw.shared(type(part), subgroup.count())
    if subgroup.lane() == subgroup.size() - 1:
        parts[subgroup.id()] = part
    lw.workgroup.barrier()
    before = total = parts[0]
    for other in range(1, subgroup.count()):
        before = total if other == subgroup.id() else before
        total = op(total, parts[other])
    return before, total
