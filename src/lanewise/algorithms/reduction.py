"""The reduction: each workgroup folds one stretch of the input, and a second launch folds what they found."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import lanewise as lw
from lanewise import Array, Const, subgroup
from lanewise.algorithms import arguments, fallible, tuning
from lanewise.algorithms.arguments import AnyArray
from lanewise.algorithms.operators import closed, commutes
from lanewise.algorithms.scan import Operator
from lanewise.algorithms.tiles import fold, load_run
from lanewise.algorithms.tuning import Tiling


def reduce(x: AnyArray, op: Operator = operator.add, initial: Any = None) -> AnyArray:
    """`initial`, if there is one, and all the elements, combined by the associative `op`. It has no axis."""
    source = arguments.vector(x, "x")
    arguments.function(op, "op")
    (length,), dtype, device = source.shape, source.dtype, source.device
    if initial is not None:
        initial = arguments.element(initial, source, "initial")
    if not length:
        if initial is None and op is not operator.add:
            raise ValueError("reducing an empty array needs `initial`, unless `op` is operator.add")
        total = lw.asarray(np.zeros((), dtype) if initial is None else np.asarray(initial), device=device)
        return arguments.like(x, total)
    if fallible.op_can_fault(op, source):
        return arguments.like(x, fallible.reduce(source, op, initial))

    tiling = tuning.tiling("reduce", device, dtype.itemsize)
    kernel, constants = tuning.kernel(_reduce_kernel, tiling), (op, commutes(op, dtype), tiling)
    if length > tiling.size:
        stretch = lw.cdiv(length, tiling.size * tiling.groups) * tiling.size
        partial = lw.empty(lw.cdiv(length, stretch), dtype, device)
        kernel[len(partial)](source, partial, stretch, None, *constants)
        source = partial
    total = lw.empty(1, dtype, device)
    kernel[1](source, total, lw.cdiv(len(source), tiling.size) * tiling.size, initial, *constants)
    return arguments.like(x, total[0])


def _reduce_kernel(
    x: Array[Any],
    totals: Array[Any],
    stretch: int,
    initial: Any,
    op: Const[Any],
    commutes: Const[bool],
    tiling: Const[Tiling],
) -> None:
    combine = closed(op)
    share = stretch // subgroup.count()
    start = lw.workgroup.id() * stretch + subgroup.id() * share
    parts = lw.shared(x.dtype, subgroup.count())
    if start < len(x):
        part = _fold_share(x, start, min(share, len(x) - start), combine, commutes, tiling)
        if subgroup.lane() == 0:
            parts[subgroup.id()] = part
    lw.workgroup.barrier()
    if lw.local_id() == 0:
        total = parts[0]
        for other in range(1, min(subgroup.count(), lw.cdiv(len(x) - start, share))):
            total = combine(total, parts[other])
        totals[lw.workgroup.id()] = total if initial is None else combine(initial, total)


def _fold_share(x: Array[Any], start: int, length: int, op: Any, commutes: bool, tiling: Tiling) -> Any:
    """By one subgroup."""
    lane, width = subgroup.lane(), subgroup.size() * tiling.run
    steps = length // (tiling.rows * width)
    total = x[start]
    for step in range(steps):
        first = start + step * tiling.rows * width + lane * tiling.run
        runs = [fold(load_run(x, first + row * width, tiling.run, True), op) for row in range(tiling.rows)]
        value = fold(runs if commutes else [subgroup.reduce(run, op) for run in runs], op)
        total = op(total, value) if step else value
    if commutes and steps:
        total = subgroup.reduce(total, op)
    for done in range(steps * tiling.rows * width, length, subgroup.size()):
        last = min(length - done, subgroup.size()) - 1
        value = subgroup.broadcast(subgroup.inclusive_scan(x[start + done + min(lane, last)], op), last)
        total = op(total, value) if done else value
    return total
