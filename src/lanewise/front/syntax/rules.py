"""Translates `lw.stop_gradient`, and the rule of differentiation that a function may bring.

A kernel is translated before anyone asks for its gradient, so a rule is translated beside every call, in a
branch that only an adjoint takes. `passes.gradients.rules` shows the IR, and drops it for ordinary launches.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence

from lanewise.dtypes import BOOL, F32
from lanewise.errors import CompileError, GradientError
from lanewise.front.model import tiles
from lanewise.front.model.context import Context
from lanewise.front.model.convert import cast, settle
from lanewise.front.model.frames import Frame
from lanewise.front.model.values import (
    Number,
    Place,
    Tile,
    Vec,
    Weak,
    boolean,
    describe,
    is_static,
    map_numbers,
    numbers_in,
    parts_of,
)
from lanewise.front.operations import members
from lanewise.ir.nodes import FALSE, Instr, Value
from lanewise.lang.gradients import EXACT_RULES, REDUCTION_RULES, RULES


def stop_gradient(cx: Context, value: object, /) -> object:
    def stop(part: object) -> object:
        if isinstance(part, Tile):
            return tiles.elementwise(cx, stop, part)
        if not is_static(part) and not isinstance(part, Number | Weak):
            raise CompileError(f"stop_gradient cannot take {describe(part)}", "pass it each element")
        return _marked(cx, "stop_gradient", part) if _is_computed(part) else part

    return map_numbers(value, stop)


def replaced_for_gradient(cx: Context, value: object, other: object, witnesses: object) -> object:
    others, seen = iter(numbers_in(other)), [x.value for x in numbers_in(witnesses) if _is_float(x)]

    def mark(scalar: object) -> object:
        replacement = next(others).value
        return _marked(cx, "replaced", scalar, [replacement, *seen]) if _is_float(scalar) else scalar

    return map_numbers(value, mark)


def unreplaced(cx: Context, gradient: object, otherwise: object) -> object:
    def mark(scalar: object) -> object:
        assert isinstance(scalar, Number)
        return _marked(cx, "unreplaced", scalar, [cast(cx, otherwise, scalar.type).value])

    return map_numbers(gradient, mark)


def is_stored(cx: Context, result: object) -> object:
    found: Value = FALSE
    for number in filter(_is_float, numbers_in(result)):
        cx.add(Instr("is_stored", (number.value,), (stored := Value(BOOL),), cx.span))
        found = cx.op("or", found, stored)
    return boolean(found)


def refuse_gradient(cx: Context, condition: object, message: str) -> None:
    cx.report("check", (cx.op("not", cast(cx, condition, BOOL).value),), GradientError, (message,))


def of_our_own(cx: Context, function: object, frame: Frame) -> object:
    """The rule for this call of one of Lanewise's functions, if it has one."""
    if rule := REDUCTION_RULES.get(function):
        return rule if all(isinstance(x, Number | Vec) for x in frame.variables.values()) else None
    if cx.kernel.exact_sums and (rule := EXACT_RULES.get(function)):
        value, op = frame.variables.values()
        return rule if op is operator.add and isinstance(value, Number | Vec) else None
    return RULES.get(function)


def call(cx: Context, frame: Frame, rule: object, run: Callable[[], object]) -> object:
    """What `run` gives, which is to call the function of `frame`, with `rule` in place of its gradient."""
    given = [members.loaded(cx, x) if isinstance(x, Place) else x for x in frame.variables.values()]
    if any(isinstance(x, Tile) for x in given):
        raise CompileError("a function with a gradient's rule cannot take a tile", "call it in tile.map")
    inputs = [number.value for number in numbers_in(tuple(given)) if _is_float(number)]
    result = run()
    if cx.in_rule or result is None:
        return result
    if not inputs:
        # The rule has nothing to give a gradient to. The mark refuses one by an array that the function read.
        return map_numbers(result, lambda x: _marked(cx, "ruled", x) if _is_float(x) else x)

    def mark(scalar: object) -> object:
        is_float = isinstance(scalar, Number) and scalar.type.is_float
        return _marked(cx, "ruled", scalar, inputs) if is_float else scalar

    def cotangent(scalar: object) -> object:
        assert isinstance(scalar, Number)
        if not scalar.type.is_float:
            return cx.number(scalar.type, 0)
        type = scalar.type if scalar.type.bits >= 32 else F32
        cx.add(Instr("cotangent", (scalar.value,), (gradient := Value(cx.ir(type)),), cx.span))
        return Number(gradient, type)

    result, span = map_numbers(settle(cx, result), mark), cx.span
    cx.add(Instr("backward", (), (is_backward := Value(BOOL),), span))
    with cx.when(is_backward):
        cx.in_rule = True
        try:
            found = cx.call(rule, [*given, result, map_numbers(result, cotangent)])
        finally:
            cx.in_rule, cx.span = False, span
        name = frame.definition.name
        if len(given) == 1 and not (isinstance(found, tuple) and len(found) == 1):
            found = (found,)
        if not isinstance(found, tuple) or len(found) != len(given):
            message = f"the rule for {name} must give {len(given)} gradients, one for each argument"
            raise CompileError(message, "give None for an argument that has none")
        for number, gradient in _paired(name, tuple(given), found):
            amount = cast(cx, gradient, number.type if number.type.bits >= 32 else F32)
            cx.add(Instr("contribute", (number.value, amount.value), (), span))
    return result


def _paired(name: str, argument: object, gradient: object) -> Iterator[tuple[Number, object]]:
    """Each float of the argument, with its part of the gradient."""
    if gradient is None or not any(map(_is_float, numbers_in(argument))):
        return
    parts, gradients = parts_of(argument), parts_of(gradient)
    if isinstance(argument, Number) and gradients is None:
        yield argument, gradient
    elif parts is not None and gradients is not None and len(parts) == len(gradients):
        for pair in zip(parts, gradients, strict=True):
            yield from _paired(name, *pair)
    else:
        message = f"the rule for {name} gives {describe(gradient)} as the gradient of {describe(argument)}"
        raise CompileError(message, "give one of the same shape, or None")


def _is_computed(scalar: object) -> bool:
    return isinstance(scalar, Number) and type(scalar.value) is Value and scalar.type is not BOOL


def _is_float(scalar: object) -> bool:
    return isinstance(scalar, Number) and _is_computed(scalar) and scalar.type.is_float


def _marked(cx: Context, op: str, scalar: object, more: Sequence[Value] = ()) -> Number:
    assert isinstance(scalar, Number)
    cx.add(Instr(op, (scalar.value, *more), (marked := Value(scalar.value.type),), cx.span))
    return Number(marked, scalar.type)
