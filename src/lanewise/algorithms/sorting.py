"""Stable radix sorts, from the least byte up: one read counts every byte, and then each takes one pass."""

from __future__ import annotations

from typing import Any

import numpy as np

import lanewise as lw
from lanewise import Array, Const, u32
from lanewise.algorithms import arguments, tuning
from lanewise.algorithms.arguments import AnyArray
from lanewise.algorithms.counting import count_groups, count_share
from lanewise.algorithms.digit_lookback import DIGITS
from lanewise.algorithms.keys import ordered
from lanewise.algorithms.sort_pass import STAGED_WORDS, sort_pass
from lanewise.algorithms.tuning import Tiling
from lanewise.algorithms.words import count_words


def sort(keys: AnyArray, *, descending: bool = False) -> AnyArray:
    """The keys in order. Equal ones keep theirs, and NaN comes last either way."""
    source = arguments.numbers(keys, "keys")
    result = _like(source)
    _sort(source, _taking_turns(result, source), None, None, descending)
    return arguments.like(keys, result)


def sort_by_key(keys: AnyArray, values: AnyArray, *, descending: bool = False) -> tuple[AnyArray, AnyArray]:
    """The keys as `sort` gives them, and the values in the same order."""
    source = arguments.numbers(keys, "keys")
    carried = arguments.vector(values, "values", source)
    sorted_keys, sorted_values = _like(source), _like(carried)
    _sort(
        source, _taking_turns(sorted_keys, source), carried, _taking_turns(sorted_values, source), descending
    )
    return arguments.like(keys, sorted_keys), arguments.like(values, sorted_values)


def argsort(keys: AnyArray, *, descending: bool = False) -> AnyArray:
    """The indices that put the keys in the order of `sort`."""
    source = arguments.numbers(keys, "keys")
    (length,), passes = source.shape, source.dtype.itemsize
    result = lw.empty(length, np.int64, source.device)
    # Indices travel as narrow as they can, every other time in the result's memory. The last pass widens
    # them, and has no use for the keys.
    counter = arguments.counter(length)
    indices: list[Any] = _taking_turns(result.view(counter)[:length], source)
    spares = [_like(source) for _ in range(min(passes - 1, 2))]
    moved: list[Any] = [spares[number % 2] for number in range(passes - 1)]
    _sort(source, [*moved, None], None, [*indices[:-1], result.view(u32)], descending)
    return arguments.like(keys, result)


def _like(array: lw.DeviceArray) -> lw.DeviceArray:
    return lw.empty(array.shape, array.dtype, array.device)


def _taking_turns(result: lw.DeviceArray, keys: lw.DeviceArray) -> list[Any]:
    """Where each pass writes."""
    passes = keys.dtype.itemsize
    return [result] if passes == 1 else [_like(result), result] * (passes // 2)


def _sort(
    keys: Any, key_outputs: list[Any], values: Any, value_outputs: list[Any] | None, descending: bool
) -> None:
    """With outputs for values and no values, those are the keys' indices."""
    (length,), dtype, device = keys.shape, keys.dtype, keys.device
    if not length:
        return
    value_words = count_words(value_outputs[0].dtype) if value_outputs else 0
    held = 4 * max(count_words(dtype), value_words if value_words <= STAGED_WORDS else 0)
    algorithm = "sort_by_key" if value_outputs or dtype.kind == "f" else "sort"
    tiling = tuning.tiling(algorithm, device, dtype.itemsize, held, 4 * DIGITS)
    tiles, descending = -(-length // tiling.size), bool(descending)
    # Two bits of each state are its flag.
    states = lw.zeros((dtype.itemsize + tiles) * DIGITS, arguments.counter(4 * length), device)

    counting = tuning.tiling("histogram", device, dtype.itemsize, packed=True)
    tuning.kernel(_count_digits, counting)[count_groups(length, counting)](keys, states, descending, counting)
    launch = tuning.kernel(sort_pass, tiling)[tiles]
    for number, key_output in enumerate(key_outputs):
        value_output = value_outputs[number] if value_outputs else None
        launch(keys, key_output, values, value_output, states, number, descending, tiling)
        keys, values = key_output, value_output


def _count_digits(
    keys: Array[Any], counts: Array[Any], descending: Const[bool], tiling: Const[Tiling]
) -> None:
    passes = np.dtype(keys.dtype).itemsize

    def classify(key: Any, count: Any) -> None:
        for number in lw.unroll(range(passes)):
            count(number * DIGITS + (u32(ordered(key, descending) >> 8 * number) & DIGITS - 1))

    count_share(
        keys, passes * DIGITS, classify, lambda bin, amount: lw.atomic.add(counts[bin], amount), tiling
    )
