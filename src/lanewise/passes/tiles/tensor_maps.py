"""Has Hopper's copy engine move tiles to shared memory, so that no invocation works out an address.

The engine reads an array through a *tensor map*, which the host makes for each launch from the array's
address, sides and stride. Given a position, it copies a *box* of the map's shape, swizzles it as a `Buffer`
is, and gives zeros for what lies outside. Then it counts the bytes off on a *signal* in shared memory, which
PTX calls an mbarrier.

A view such as `keys[head]` starts where only the kernel knows. So each map has a third axis, with a step of
one chunk, and the view's offset is a position along that.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.dtypes import BOOL, I32, U32, U64
from lanewise.ir.builder import constant
from lanewise.ir.nodes import TRUE, Const, Instr, Param, Value, Var
from lanewise.ir.walk import instructions
from lanewise.passes.tiles.buffers import Buffer
from lanewise.passes.tiles.code import WIDE, TileBuilder
from lanewise.passes.tiles.windows import Window

_MOST_LINES = 256
_SIGNAL_WORDS = 2


def _known_to_host(code: TileBuilder, value: Value) -> Value | None:
    """A side is 0 in a view that a bad index made. This gives the side that it has otherwise."""
    if isinstance(value, Const | Param):
        return value
    instr = next(instr for instr in instructions(code.kernel) if value in instr.results)
    is_guard = instr.op == "select" and instr.args[2] == constant(value.type, 0)
    return _known_to_host(code, instr.args[1]) if is_guard else None


def _geometry(code: TileBuilder, window: Window) -> list[Value | None]:
    """The length of a line, the number of lines, and the stride between them."""
    along, across = window.major, 1 - window.major
    return [
        _known_to_host(code, x) for x in (window.sides[along], window.sides[across], window.strides[across])
    ]


def can_map(code: TileBuilder, window: Window, major: int) -> bool:
    """Into a buffer with that major axis. The engine's positions have 32 bits."""
    is_fit = window.is_aligned and window.major == major and window.offset.type is I32
    return is_fit and all(_geometry(code, window))


class MappedArray:
    def __init__(self, code: TileBuilder, window: Window, buffer: Buffer) -> None:
        assert window.memory.source is not None
        self._code, self._run = code, WIDE // window.element.size
        self._length, self._lines, stride = filter(None, _geometry(code, window))
        self._box = buffer.pitch * buffer.per_word, min(buffer.lines, _MOST_LINES)
        geometry = self._length, self._lines, stride
        address = Param(U64, window.memory.source)
        self._map = code.op("tensor_map", address, *geometry, window.element.size, *self._box)
        # The host makes a map in just these cases.
        self._exists = code.both(*(code.op("lt", 0, x) for x in geometry), self._is_aligned(stride))

    def _is_aligned(self, elements: Value) -> Value:
        return self._code.op("eq", self._code.op("and", elements, self._run - 1), 0)

    def serves(self, window: Window) -> Value:
        """Whether the engine can copy that tile."""
        code, along = self._code, window.major
        return code.both(
            self._exists,
            code.op("eq", window.sides[along], self._length),
            code.op("eq", window.sides[1 - along], self._lines),
            code.op("eq", window.strides[along], 1),
            code.op("le", 0, window.offset),
            self._is_aligned(code.op("or", window.offset, window.at[along])),
            TRUE if window.fill == constant(window.element, 0) else window.holds(code),
        )

    def copy(self, window: Window, buffer: Buffer, signal: Value) -> None:
        code, along = self._code, window.major
        chunk = code.over(window.offset, self._run)
        for first in range(0, window.shape[along], self._box[0]):
            for line in range(0, buffer.lines, self._box[1]):
                steps = (line, first) if along else (first, line)
                word = buffer.unswizzled(code, (constant(I32, steps[0]), constant(I32, steps[1])))
                at = code.op("add", window.at[along], first), code.op("add", window.at[1 - along], line)
                to = code.address(code.sum(buffer.start, word))
                code.do("copy_box", to, self._map, *at, chunk, signal)


class Copy(NamedTuple):
    runs: Value
    array: MappedArray
    window: Window
    buffer: Buffer


class Signals:
    """One for each stage of a ring. A barrier must follow its making."""

    def __init__(self, code: TileBuilder, count: int) -> None:
        self._code, self._count = code, count
        self.region = code.reserve(count * _SIGNAL_WORDS)
        self._parities = Var(U32, "parities")
        """A bit for each signal: the lowest of its latest round's number, which is -1 before the first."""
        code.write(self._parities, (1 << count) - 1)
        self._on_each("signal_begin")
        code.publish()

    def _address(self, stage: Value) -> Value:
        code = self._code
        return code.address(code.sum(code.times(stage, _SIGNAL_WORDS), self.region.start))

    @contextmanager
    def _alone(self) -> Iterator[None]:
        code = self._code
        with code.when(code.op("eq", code.uniform_subgroup, 0)):
            code.add(Instr("one_lane", (), (is_chosen := Value(BOOL),), code.span))
            with code.when(is_chosen):
                yield

    def _on_each(self, op: str) -> None:
        """Once nobody uses that part of shared memory."""
        self._code.barrier("workgroup", "relaxed")
        with self._alone():
            for stage in self._code.each(self._count):
                self._code.do(op, self._address(stage))

    def start_copies(self, stage: Value, copies: Sequence[Copy]) -> None:
        """The stage's signal has a round even if none of them runs."""
        code, signal = self._code, self._address(stage)
        bit = code.op("shl", constant(U32, 1), code.convert(stage, U32))
        code.write(self._parities, code.op("xor", code.read(self._parities), bit))
        with self._alone():
            sizes = [code.op("select", x.runs, constant(I32, x.window.bytes), 0) for x in copies]
            code.do("signal_expect", signal, code.sum(*sizes))
            for runs, array, window, buffer in copies:
                with code.when(runs):
                    array.copy(window, buffer, signal)

    def wait(self, stage: Value) -> None:
        """For the copies that were last started into a stage."""
        code = self._code
        parity = code.op("and", code.op("shr", code.read(self._parities), code.convert(stage, U32)), 1)
        code.do("signal_wait", self._address(stage), parity)

    def finish(self) -> None:
        """A loop that gives up after a fault leaves copies under way."""
        for stage in self._code.each(self._count):
            self.wait(stage)
        self._on_each("signal_end")
