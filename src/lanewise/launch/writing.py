"""Builds the text of a Python function, and says once what goes into each slot of an argument block.

Only numbers and names made up here enter the text. All that comes from the user is bound to such a name.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

from lanewise.layout import Layout, Role, Source

CODES = {"i32": "i", "u32": "I", "i64": "q", "u64": "Q", "f32": "f", "f64": "d"}
MEMBERS = {
    "array": "address",
    "address": "address",
    "shape": "shape[{}]",
    "stride": "strides[{}]",
    "value": "scalars[{}]",
}
"""By a slot's role, the member of its operand that goes into it. The braces take the slot's part."""


class Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[str, Any] = {}
        self._bound: dict[int, str] = {}
        self._slots: dict[Source, str] = {}
        """An expression for whatever a slot may hold."""

    def bind(self, value: object) -> str:
        """The name by which the function knows `value`."""
        name = self._bound.setdefault(id(value), f"c{len(self._bound)}")
        self._names[name] = value
        return name

    def call(self, function: Callable[..., object], *arguments: str) -> str:
        return f"{self.bind(function)}({', '.join(arguments)})"

    def require(self, condition: str) -> None:
        self.lines.append(f"if not ({condition}): return False")

    def fill(self, role: Role, parts: Sequence[object], argument: str = "") -> None:
        """Gives the expressions for the slots of one role."""
        self._slots.update((Source(role, argument, part), str(each)) for part, each in enumerate(parts))

    def fill_one(self, source: Source, expression: str) -> None:
        self._slots[source] = expression

    def fill_array(self, argument: str, address: str, shape: Sequence[str], strides: Sequence[str]) -> None:
        self.fill("array", [address], argument)
        self.fill("address", [address], argument)
        self.fill("shape", shape, argument)
        self.fill("stride", strides, argument)

    def fill_view(self, argument: str, view: str, rank: int) -> None:
        shape, strides = (indexed(f"{view}.{member}", rank) for member in ("shape", "strides"))
        self.fill_array(argument, f"{view}.address", shape, strides)

    def block(self, layout: Layout) -> str:
        """The expression for the bytes of the whole block."""
        codes, end = [], 0
        for slot in layout.slots:
            codes.append("x" * (slot.offset - end) + CODES[slot.type.name])
            end = slot.offset + slot.type.size
        pack = struct.Struct("<" + "".join(codes) + "x" * (layout.size - end)).pack
        return self.call(pack, *[self._slots[slot.source] for slot in layout.slots])

    def function(self, parameters: str, body: Sequence[str]) -> Any:
        exec(_compiled("\n    ".join([f"def generated({parameters}):", *body])), self._names)
        return self._names.pop("generated")


def indexed(sequence: str, count: int) -> list[str]:
    return [f"{sequence}[{number}]" for number in range(count)]


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<lanewise launcher>", "exec")
