"""The sort of long rows, from the least byte up: one read counts every byte, and then each takes one pass.

A byte in which all keys agree needs no pass. Only the device knows which those are, so all passes are
launched, and the spare ones end at once. `sort_pass` has the rules.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import lanewise as lw
from lanewise import Array, Const, u32
from lanewise.algorithms import tuning
from lanewise.algorithms.counting import count_groups, count_share
from lanewise.algorithms.digit_lookback import DIGITS, VARYING, count_states, place_of_total
from lanewise.algorithms.indices import counter
from lanewise.algorithms.keys import ordered
from lanewise.algorithms.operands import DType, Operand, Shape, scratch
from lanewise.algorithms.repeats import borrow_scratch
from lanewise.algorithms.rows import row_at
from lanewise.algorithms.sort_pass import STAGED_WORDS, sort_pass
from lanewise.algorithms.tuning import Tiling
from lanewise.algorithms.words import count_words
from lanewise.dtypes import numpy_kind
from lanewise.host import copying
from lanewise.host.devices import executor_of
from lanewise.host.views import view_of
from lanewise.launch.ahead import Planned, compile_together

_LONG = 1 << 22
"""From this many keys on, saving memory is worth the host's time to make views."""


def sort_rows(
    keys: Operand, keys_out: Any, values: Operand | None, values_out: Any, axis: int, descending: bool
) -> None:
    """With `values_out` and no `values`, those are the keys' indices, and there is no `keys_out`."""
    shape, dtype, device, passes = keys.shape, keys.dtype, keys.device, keys.dtype.itemsize
    index = counter(shape[axis])
    plan = _plan(shape, axis, dtype, index if keys_out is None else values and values.dtype, device)
    if keys_out is None:
        states, outputs = _for_indices(keys, values_out, index, plan.states)
    else:
        states, outputs = scratch(*plan.states, device), [(keys_out, values_out)]
        if passes > 1:
            spare_values = values and scratch(shape, values.dtype, device)
            outputs = [(scratch(shape, dtype, device), spare_values), *outputs] * (passes // 2)

    copying.zero(view_of(states))
    launches: list[Planned] = [
        (plan.count_digits, plan.groups, (keys.array, states, axis, descending, plan.counting))
    ]
    sources = keys.array, values and values.array
    for slot, targets in enumerate(outputs):
        launches.append(
            (plan.move, plan.tiles, (*sources, *targets, states, slot, axis, descending, plan.tiling))
        )
        sources = targets
    # An argsort has three kinds of pass, which are slow to compile. The middle one is the slowest.
    if (
        keys_out is None
        and (kind := (plan.move, device, dtype, len(shape), axis, descending)) not in _compiled
    ):
        _compiled.add(kind)
        compile_together(executor_of(device), [*launches[2:3], *launches[1:], launches[0]])
    for kernel, grid, arguments in launches:
        kernel[grid](*arguments)


def _for_indices(
    keys: Operand, result: Any, kind: DType, states: tuple[Shape, DType]
) -> tuple[lw.DeviceArray, list[tuple[Any, Any]]]:
    """The states of an argsort, and where each pass writes its keys and indices.

    Indices travel as narrow as they can, every other time in the result's memory. The last pass widens them,
    and has no use for the keys.
    """
    shape, passes, size = keys.shape, keys.dtype.itemsize, math.prod(keys.shape)
    wanted = [states, *[(shape, keys.dtype), (shape, kind)] * min(passes - 1, 2)]
    if passes > 2 and size >= _LONG:
        shared = lw.asarray(result).reshape(-1).view(kind)[:size].reshape(shape)
        arrays = [*borrow_scratch(wanted[:-1], keys.device), shared]
    else:
        arrays = borrow_scratch(wanted, keys.device)
    turns = list(zip(arrays[1::2], arrays[2::2], strict=True)) * passes
    return arrays[0], [*turns[: passes - 1], (None, result)]


class _Plan(NamedTuple):
    count_digits: Any
    groups: int
    counting: Tiling
    move: Any
    tiles: int
    tiling: Tiling
    states: tuple[Shape, DType]


_compiled: set[object] = set()


@tuning.cached
def _plan(shape: Shape, axis: int, dtype: DType, carried: DType | None, device: lw.Device) -> _Plan:
    value_words, size = 0 if carried is None else count_words(carried), math.prod(shape)
    held = 4 * max(count_words(dtype), value_words if value_words <= STAGED_WORDS else 0)
    algorithm = "sort_by_key" if value_words or numpy_kind(dtype) == "f" else "sort"
    # Two bits of each state are its flag.
    state = counter(4 * shape[axis])
    tables = DIGITS * (4 + 2 * state.itemsize)
    tiling = tuning.tiling(algorithm, device, dtype.itemsize, held, 4 * DIGITS, tables)
    if size < tiling.size * tiling.groups // 2 and tuning.has_row("short_sort", device):
        # Long tiles would leave most of the device idle.
        tiling = tuning.tiling("short_sort", device, dtype.itemsize, held, 4 * DIGITS, tables)
    rows, tiles = size // shape[axis], lw.cdiv(shape[axis], tiling.size)
    counting = tuning.tiling("histogram", device, dtype.itemsize, packed=True)
    groups = lw.cdiv(count_groups(size, counting), rows)
    states = (rows, count_states(dtype.itemsize, tiles)), state
    count, move = tuning.kernel(_count_digits, counting), tuning.kernel(sort_pass, tiling)
    return _Plan(count, rows * groups, counting, move, rows * tiles, tiling, states)


def _count_digits(
    keys: Array[Any], states: Array[Any], axis: Const[int], descending: Const[bool], tiling: Const[Tiling]
) -> None:
    passes, groups = np.dtype(keys.dtype).itemsize, lw.workgroup.count() // len(states)
    row, group = divmod(lw.workgroup.id(), groups) if keys.ndim > 1 else (0, lw.workgroup.id())
    keys, counts = row_at(keys, row, axis), states[row]
    first, varying = ordered(keys[0], descending), lw.local(u32, ())
    varying[()] = 0

    def classify(key: Any, count: Any) -> None:
        for number in lw.unroll(range(passes)):
            count(number * DIGITS + (u32(ordered(key, descending) >> 8 * number) & DIGITS - 1))

    def flush(bin: int, amount: u32) -> None:
        number, digit = divmod(bin, DIGITS)
        lw.atomic.add(counts[place_of_total(number, digit)], amount)
        varying[()] |= u32(digit != u32(first >> 8 * number) & DIGITS - 1) << number

    count_share(keys, passes * DIGITS, classify, flush, tiling, group, groups)
    found = lw.subgroup.reduce(varying[()], lambda a, b: a | b)
    if lw.subgroup.lane() == 0 and lw.atomic.load(counts[VARYING]) & found != found:
        lw.atomic.or_(counts[VARYING], found)
