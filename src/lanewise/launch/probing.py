"""Asks the compiler whether a function can fault, with no launch."""

from __future__ import annotations

import enum
from collections.abc import Hashable
from types import FunctionType
from typing import NamedTuple

from lanewise.compile.exclusion import compiling
from lanewise.compile.options import Options
from lanewise.dtypes import Type, leaves
from lanewise.errors import CompileError
from lanewise.front.captures import Capture
from lanewise.host.executor import Executor
from lanewise.launch.arguments import Numbers, constant_key
from lanewise.launch.definitions import Definition
from lanewise.launch.grid import Grid

_MAX_VERDICTS = 1024


class Risk(enum.Enum):
    SAFE = enum.auto()
    CAN_FAULT = enum.auto()
    REFUSED = enum.auto()
    """It does not compile. Whoever then compiles it for a launch reports why."""


class _Remembered(NamedTuple):
    verdict: Risk
    captures: tuple[Capture, ...]
    constants: object
    """Kept alive, since the key holds ids."""


_verdicts: dict[Hashable, _Remembered] = {}


def probe(kernel: FunctionType, function: object, type: Type, executor: Executor) -> Risk:
    """Whether `kernel(function, a, b)`, for any two values of `type`, has a check that might fail."""
    key = kernel, constant_key(function), type, executor
    known = _verdicts.get(key)
    if known is None or not all(capture.holds() for capture in known.captures):
        try:
            known = _probe(kernel, function, type, executor)
        except CompileError:
            return Risk.REFUSED
        if len(_verdicts) >= _MAX_VERDICTS:
            _verdicts.clear()
        _verdicts[key] = known
    return known.verdict


def _probe(kernel: FunctionType, function: object, type: Type, executor: Executor) -> _Remembered:
    definition, value = (
        Definition(kernel, Options(1, True, False, None)),
        Numbers(type, [0] * len([*leaves(type)])),
    )
    with compiling():
        from lanewise.compile import compiler

        translation, (_, found, constants) = definition.translate(
            definition.roots((function, value, value)),
            Grid((1,), (1,), (1,)),
            [executor],
            lambda specialization: compiler.translate(kernel, specialization, executor.target),
        )
        # The verdict does not follow a captured array, which may be of another kind next time.
        can_fault = len(found) > 3 or compiler.has_checks(translation.kernel)
    return _Remembered(Risk.CAN_FAULT if can_fault else Risk.SAFE, translation.captures, constants)
