"""Remembers a function's text as it was when the function was defined: the file may be edited later."""

from __future__ import annotations

import inspect
import linecache
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lanewise.lang import imports

imports.observe()


class Recorded(NamedTuple):
    lines: list[str]
    """Of the whole file. Empty if Python keeps none."""
    can_change: bool
    """Whether the lines may differ from the function's, as a file's may and a notebook's cell's may not."""
    enclosing: dict[str, object]
    """What annotations could name in the function around this one. No closure holds that for them."""


NO_FILE = "<dynamic-code>"
"""What cloudpickle puts in place of the name of a function's file."""
_RECORDED: WeakKeyDictionary[Callable[..., Any], Recorded] = WeakKeyDictionary()
_FILES: dict[str, tuple[object, Recorded]] = {}
"""Each file as it was first read, with its module's `__spec__` at that time, which a reload replaces."""
_RECEIVED: dict[str, Recorded] = {}
"""The files that came with pickled kernels, the latest last."""


def record(function: Callable[..., Any]) -> Recorded:
    code = function.__code__
    if function not in _RECORDED:
        frame = inspect.currentframe()
        while frame is not None and not any(constant is code for constant in frame.f_code.co_consts):
            frame = frame.f_back
        is_loading = frame is not None and frame.f_locals is frame.f_globals
        spec, text = _FILES.get(code.co_filename, (None, None))
        if is_loading or not text or not text.can_change or spec is not function.__globals__.get("__spec__"):
            text = _read(function)
        local = {} if frame is None or is_loading else frame.f_locals
        enclosing = {name: value for name, value in local.items() if may_annotate(value)}
        _RECORDED[function] = text._replace(enclosing=enclosing)
        # Python 3.14 evaluates annotations when they are first read. By the launch a loop's variable that
        # they name would have moved on. Those that name something which is defined later have to wait.
        with suppress(NameError):
            inspect.get_annotations(function)
    return _RECORDED[function]


def read_again(function: Callable[..., Any]) -> Recorded:
    """For a function that was not made from the text that was remembered for its file."""
    recorded = _RECORDED[function] = _read(function)._replace(enclosing=record(function).enclosing)
    return recorded


def _read(function: Callable[..., Any]) -> Recorded:
    file = function.__code__.co_filename
    linecache.checkcache(file)
    lines = linecache.getlines(file, function.__globals__)
    has_time_of_change = bool(lines) and linecache.cache.get(file, (0, None))[1] is not None  # type: ignore[misc]
    text = Recorded(lines, has_time_of_change, {})
    _FILES[file] = function.__globals__.get("__spec__"), text
    return text


def remember(function: Callable[..., Any], recorded: Recorded) -> None:
    """For a function that was defined in another process."""
    _RECORDED[function] = recorded


def receive(file: str, recorded: Recorded) -> None:
    """For the text of a file that came from another process."""
    _RECEIVED.pop(file, None)
    _RECEIVED[file] = recorded


def possible_texts(function: Callable[..., Any]) -> dict[str, Recorded]:
    """The files in which a function that cloudpickle sent by itself may be, the likeliest first.

    It drops the name of the function's file, as for each method of a script's class. But a kernel that came
    from the same file or cell has brought the text, or else this machine may have the module's file.
    """
    if function.__code__.co_filename != NO_FILE:
        return {}
    own = function.__globals__.get("__file__", "")
    texts = {own: Recorded(linecache.getlines(own), True, {})} | dict(reversed(_RECEIVED.copy().items()))
    return {file: text._replace(can_change=True) for file, text in texts.items()}


def forget(function: Callable[..., Any]) -> None:
    """For a function that has been given new code."""
    _RECORDED.pop(function, None)
    _FILES.pop(function.__code__.co_filename, None)


def may_annotate(value: object) -> bool:
    return isinstance(value, type | int | ModuleType | np.dtype) or type(value).__module__ == "typing"
