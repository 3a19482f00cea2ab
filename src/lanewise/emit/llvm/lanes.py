"""A subgroup as one vector: how a value is held across its lanes, and which lanes are active.

Many values need no vector. An argument is the same in every lane, and `global_id()` rises by one from lane
to lane. Such a value is held as lane 0's scalar and a *stride*, so that `x[i]` can become one contiguous
load with one scalar check. It is spread into a vector only where an instruction needs that.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from lanewise.dtypes import BOOL, F16, F32, F64, I32, Scalar
from lanewise.emit.llvm.function import LlvmFunction, vector
from lanewise.machine import Target

ALL, NONE = "splat (i1 true)", "zeroinitializer"


def element(type: Scalar) -> str:
    """An `f16` is held as its bits: many processors would need library calls even to move one."""
    return {BOOL: "i1", F32: "float", F64: "double"}.get(type) or f"i{type.bits}"


def literal(type: Scalar, value: bool | int | float) -> str:
    if type is BOOL:
        return "true" if value else "false"
    if type is F16:
        return str(np.float16(value).view(np.int16))
    return f"0x{struct.pack('>d', value).hex()}" if type.is_float else str(type.wrap(int(value)))


def vector_literal(type: Scalar, values: Iterable[bool | int | float]) -> str:
    kind = element(type)
    return f"<{', '.join(f'{kind} {literal(type, value)}' for value in values)}>"


@dataclass(frozen=True, slots=True)
class Lanes:
    """One value in each active lane. Inactive lanes hold anything but poison."""

    type: Scalar
    text: str
    """A vector, or where there is a stride, the scalar of lane 0."""
    stride: int | None = None
    """Lane n holds `text + n * stride`, wrapped. Only integers have strides other than 0."""
    guess: int | None = None
    """The stride that a vector probably has, which is worth a test at run time."""
    multiple: int = 1
    """A power of two that divides lane 0."""
    natural: bool = False
    """Whether lane 0 is known not to be negative."""
    known: npt.NDArray[Any] | None = None
    """What each lane holds, for integers and `bool`s that are fixed when compiling."""
    origin: tuple[str, tuple[Lanes, ...]] | None = None
    """For a vector of `bool`, the op and operands that made it."""

    @property
    def uniform(self) -> bool:
        return self.stride == 0

    @property
    def likely_stride(self) -> int | None:
        return self.guess if self.stride is None else self.stride

    @property
    def constant(self) -> int | None:
        return int(self.known[0]) if self.uniform and self.known is not None else None


class Subgroup(LlvmFunction):
    """Code that runs under `mask`. Unless it only computes, it runs only while some lane is active."""

    def __init__(self, name: str, target: Target, width: int, fast_math: bool) -> None:
        super().__init__()
        self.name = name
        self.target = target
        self.width = width
        self.fast_math = fast_math
        self.mask = ALL
        self.mask_type = vector(width, "i1")
        self._buffers: dict[tuple[str, int], str] = {}

    def has(self, extension: str) -> bool:
        return f"+{extension}" in self.target.extensions

    def wide(self, type: Scalar) -> str:
        return vector(self.width, element(type))

    def constant(self, type: Scalar, value: bool | int | float) -> Lanes:
        if type.is_float:
            return Lanes(type, literal(type, value), 0)
        return self._progression(type, np.full(self.width, value, type.numpy), 0)

    def known(self, type: Scalar, values: npt.NDArray[Any]) -> Lanes:
        numbers = values.tolist()
        stride = numbers[1] - numbers[0] if self.width > 1 else 0
        regular = all(number == numbers[0] + lane * stride for lane, number in enumerate(numbers))
        if regular and (stride == 0 or type.bits >= 32):
            return self._progression(type, values, stride)
        return Lanes(type, vector_literal(type, numbers), known=values)

    def _progression(self, type: Scalar, values: npt.NDArray[Any], stride: int) -> Lanes:
        first = int(values[0])
        multiple = first & -first or 1 << type.bits
        return Lanes(type, literal(type, first), stride, None, multiple, first >= 0, values)

    def lane(self) -> Lanes:
        return self.known(I32, np.arange(self.width, dtype=np.int32))

    def spread(self, value: Lanes) -> str:
        """The value as a vector."""
        if value.stride is None:
            return value.text
        kind, wide = element(value.type), self.wide(value.type)
        if value.uniform and not value.text.startswith("%"):
            return f"splat ({kind} {value.text})"
        if value.known is not None:
            return vector_literal(value.type, value.known.tolist())
        first = self.let(wide, f"insertelement {wide} poison, {kind} {value.text}, i32 0")
        copies = self.let(wide, f"shufflevector {wide} {first}, {wide} poison, {self.wide(I32)} {NONE}")
        if value.uniform:
            return copies
        steps = vector_literal(value.type, (lane * value.stride for lane in range(self.width)))
        return self.let(wide, f"add {wide} {copies}, {steps}")

    def pick(self, value: Lanes, lane: str) -> str:
        """The scalar in one lane, given as an `i32`."""
        kind = element(value.type)
        if value.stride is None:
            return self.let(kind, f"extractelement {self.wide(value.type)} {value.text}, i32 {lane}")
        if value.uniform:
            return value.text
        lane = self.cast("zext", "i32", lane, kind)
        step = self.let(kind, f"mul {kind} {lane}, {literal(value.type, value.stride)}")
        return self.let(kind, f"add {kind} {value.text}, {step}")

    def scalar(self, value: Lanes) -> str:
        """The scalar in the lowest active lane."""
        return value.text if value.uniform else self.pick(value, self.lowest(self.bits(self.mask)))

    def permute(self, kind: str, length: int, first: str, second: str, order: Iterable[int]) -> str:
        """Picks from two vectors of `length`, laid end to end."""
        picks, source = list(order), vector(length, kind)
        pattern = f"{vector(len(picks), 'i32')} {vector_literal(I32, picks)}"
        return self.let(
            vector(len(picks), kind), f"shufflevector {source} {first}, {source} {second}, {pattern}"
        )

    def blend(self, type: Scalar, new: str, old: str) -> str:
        """`new` in the active lanes."""
        wide = self.wide(type)
        return self.let(wide, f"select {self.mask_type} {self.mask}, {wide} {new}, {wide} {old}")

    def active(self, condition: str, holds: bool = True) -> str:
        """The mask of the active lanes where a vector condition holds, or where it does not."""
        if not holds:
            condition = self.let(self.mask_type, f"xor {self.mask_type} {condition}, {ALL}")
        if self.mask == ALL:
            return condition
        return self.let(self.mask_type, f"and {self.mask_type} {self.mask}, {condition}")

    def bits(self, mask: str) -> str:
        return self.cast("bitcast", self.mask_type, mask, f"i{self.width}")

    def any(self, mask: str) -> str:
        return self.let("i1", f"icmp ne i{self.width} {self.bits(mask)}, 0")

    def all(self, mask: str) -> str:
        return self.let("i1", f"icmp eq i{self.width} {self.bits(mask)}, -1")

    def lowest(self, bits: str) -> str:
        """The first lane of a mask's bits, which are not zero."""
        word = self.cast("zext", f"i{self.width}", bits, "i64")
        return self.cast(
            "trunc", "i64", self.call("i64", "llvm.cttz.i64", ("i64", word), ("i1", "true")), "i32"
        )

    def buffer(self, type: Scalar, number: int) -> str:
        """Stack memory for one vector, through which single lanes are reached. It lasts for one op."""
        key = self.wide(type), number
        if key not in self._buffers:
            self._buffers[key] = self.slot(key[0]).name
        return self._buffers[key]

    def offset(self, type: Scalar, address: str | None, index: str, index_type: str = "i32") -> str:
        """A pointer to an element. With no `address`, the index is itself one."""
        if address is None:
            return self.cast("inttoptr", index_type, index, "ptr")
        return self.let("ptr", f"getelementptr {element(type)}, ptr {address}, {index_type} {index}")

    @contextmanager
    def each_lane(self, *values: Lanes) -> Iterator[tuple[str, list[str]]]:
        """A loop over the active lanes in order. It gives the lane, and the values' scalars there."""
        buffers = {n: self.buffer(value.type, n) for n, value in enumerate(values) if value.stride is None}
        for n, buffer in buffers.items():
            self.do(f"store {self.wide(values[n].type)} {values[n].text}, ptr {buffer}")
        word = f"i{self.width}"
        self.set(waiting := self.slot(word), self.bits(self.mask))
        self.fall_into(again := self.label())
        lane = self.lowest(bits := self.get(waiting))
        scalars = []
        for n, value in enumerate(values):
            if n in buffers:
                kind, address = element(value.type), self.offset(value.type, buffers[n], lane)
                scalars.append(self.let(kind, f"load {kind}, ptr {address}"))
            else:
                scalars.append(self.pick(value, lane))
        yield lane, scalars
        rest = self.let(word, f"and {word} {bits}, {self.let(word, f'sub {word} {bits}, 1')}")
        self.set(waiting, rest)
        self.go_on_if(self.let("i1", f"icmp eq {word} {rest}, 0"), again)

    def put_lane(self, type: Scalar, number: int, lane: str, scalar: str) -> None:
        """Inside `each_lane`, gives one lane of result `number`."""
        self.do(f"store {element(type)} {scalar}, ptr {self.offset(type, self.buffer(type, ~number), lane)}")

    def collected(self, type: Scalar, number: int) -> str:
        """After `each_lane`, result `number`."""
        wide = self.wide(type)
        return self.let(
            wide, f"freeze {wide} {self.let(wide, f'load {wide}, ptr {self.buffer(type, ~number)}')}"
        )
