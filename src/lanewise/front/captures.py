"""Keeps a compiled kernel true to the Python values that were compiled into it.

A kernel that reads the global `RATE` has its value built in. So each such read is noted as a `Capture`, and
a launch asks whether they all still hold. If one does not, the kernel is compiled again.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import dataclass
from types import BuiltinMethodType, MethodType
from typing import Any, Literal

import numpy as np

from lanewise.dtypes import declaration_of
from lanewise.errors import Span

MAX_DEPTH = 100
"""How deep containers and objects may nest."""
MISSING = object()
"""The value of a global that was looked for, and found among the builtins instead."""


@dataclass(frozen=True, eq=False)
class Capture:
    """One thing that the front end read.

    global     `holder.get(name, MISSING) is value`, for a function's globals
    attribute  `getattr(holder, name, MISSING) is value`, for modules, objects and closure cells
    contents   `fingerprint(holder) == value`, for lists, dicts and NumPy arrays
    """

    kind: Literal["global", "attribute", "contents"]
    holder: Any
    name: str
    value: object
    span: Span | None = None
    """Where the kernel first reads it."""

    @property
    def key(self) -> object:
        """Equal for two reads of the same thing."""
        if isinstance(call := self.holder, Inquiry):
            return fingerprint((call.question, call.arguments, call.keywords))
        return id(self.holder), self.name

    def read(self) -> object:
        """What is there now."""
        if self.kind == "global":
            return self.holder.get(self.name, MISSING)
        return self.holder if self.kind == "contents" else getattr(self.holder, self.name, MISSING)

    def holds(self) -> bool:
        try:
            now = self.read()
        except Exception:  # Compiling again reports it, with its place in the source.
            return False
        if self.kind == "contents":
            return bool(fingerprint(now) == self.value)
        if now is self.value or fingerprint(now) == fingerprint(self.value):
            return True
        return isinstance(self.holder, Inquiry) and _hold_one_number(now, self.value)


@dataclass(frozen=True, eq=False)
class Inquiry:
    """Makes a call, such as `float(rate)`, into an attribute, which can be captured."""

    question: Callable[..., object]
    arguments: tuple[object, ...]
    keywords: dict[str, object]

    @property
    def answer(self) -> object:
        return self.question(*self.arguments, **self.keywords)


def _hold_one_number(a: Any, b: Any) -> bool:
    """Whether they are arrays with no axes and one value. `rate * 2` gives a new tensor each time."""
    return (
        type(a) is type(b)
        and all(hasattr(each, "__dlpack__") and each.shape == () for each in (a, b))
        and (a.dtype, fingerprint(a.item())) == (b.dtype, fingerprint(b.item()))
    )


class _Identity:
    """Equal only for the same object, which it keeps alive so that its id is not used again."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


def fingerprint(value: object, depth: int = 0) -> Any:
    """Equal for values that compile alike. Unlike `==`, it tells 1 from 1.0 and True, and 0.0 from -0.0."""
    # The compiler raises Python's limit on recursion so far that the process's stack would run out first.
    if depth > MAX_DEPTH:
        raise ValueError(f"it is cyclic, or nested over {MAX_DEPTH} deep")
    match value:
        case None | int() | str() | bytes() | range():
            return type(value), value
        case float():  # To a thread that flushes subnormals, `hex` shows them all as zero.
            return type(value), struct.pack("d", value)
        case complex():
            return complex, struct.pack("2d", value.real, value.imag)
        case np.generic() | np.ndarray():
            return value.dtype, value.shape, value.tobytes()
        case np.dtype():
            return value, _Identity(declaration_of(value))
        case MethodType():
            return _Identity(value.__func__), _Identity(value.__self__)
        case BuiltinMethodType():
            return value
        case bytearray():
            return bytearray, bytes(value)
        case tuple() | list() | set() | frozenset():
            return type(value), tuple([fingerprint(item, depth + 1) for item in value])
        case dict():
            return dict, tuple([fingerprint(pair, depth) for pair in value.items()])
    return _Identity(value)
