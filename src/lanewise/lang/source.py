"""Remembers a function's text as it was when the function was defined: the file may be edited later."""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np


class Recorded(NamedTuple):
    lines: list[str]
    """Of the whole file. Empty if Python keeps none."""
    enclosing: dict[str, object]
    """What annotations could name in the function around this one. No closure holds that for them."""


_RECORDED: WeakKeyDictionary[Callable[..., Any], Recorded] = WeakKeyDictionary()


def record(function: Callable[..., Any]) -> Recorded:
    code = function.__code__
    if function not in _RECORDED:
        frame = inspect.currentframe()
        while frame is not None and not any(constant is code for constant in frame.f_code.co_consts):
            frame = frame.f_back
        local = frame.f_locals if frame is not None and frame.f_locals is not frame.f_globals else {}
        if frame is not None:
            # It is being defined now, so the file on disk is what Python has just read.
            linecache.checkcache(code.co_filename)
        _RECORDED[function] = Recorded(
            linecache.getlines(code.co_filename, function.__globals__),
            {name: value for name, value in local.items() if may_annotate(value)},
        )
    return _RECORDED[function]


def remember(function: Callable[..., Any], recorded: Recorded) -> None:
    """For a function that was defined in another process."""
    _RECORDED[function] = recorded


def forget(function: Callable[..., Any]) -> None:
    """For a function that has been given new code."""
    _RECORDED.pop(function, None)
    linecache.checkcache(function.__code__.co_filename)


def may_annotate(value: object) -> bool:
    return isinstance(value, type | int | ModuleType | np.dtype) or type(value).__module__ == "typing"
