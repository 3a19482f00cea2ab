"""Has Hopper's copy engine move tiles to shared memory, so that no invocation works out an address.

The engine reads an array through a *tensor map*, which the host makes for each launch from the array's
address, sides and stride. Given a position, it copies a *box* of the map's shape, swizzles it as a `Buffer`
is, and gives zeros for what lies outside. Then it counts the bytes off on a *signal* in shared memory, which
PTX calls an mbarrier.

Only the kernel knows where a view such as `keys[head, start:end]` lies. So each copy *slides* the map over
the array until its last line and column are the view's, past which the engine gives zeros. What the map then
holds before the view's first line or column is its *margin*. The sliding is along a third axis, with a step
of one chunk. Positions cannot be negative there, so the map starts its own size before the array.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lanewise.dtypes import BOOL, I32, U32, U64
from lanewise.ir.builder import constant
from lanewise.ir.nodes import TRUE, Instr, Param, Value, Var
from lanewise.passes.tiles.buffers import Buffer
from lanewise.passes.tiles.code import WIDE, TileBuilder
from lanewise.passes.tiles.layouts import COLUMNS
from lanewise.passes.tiles.windows import Window

_MOST_LINES = 256
_SIGNAL_WORDS = 2


def _array_sides(window: Window) -> list[Value]:
    """The whole array's sides along the view's axes, which are recognised by their strides."""
    axes = list(zip(window.memory.strides, window.memory.shape, strict=True))
    return [side for own in window.strides for stride, side in axes if stride == own]


def can_map(window: Window, major: int) -> bool:
    """Into a buffer with that major axis. The engine's positions have 32 bits."""
    is_fit = window.is_aligned and window.major == major and window.offset.type is I32
    return is_fit and len(_array_sides(window)) == 2


class MappedArray:
    """The array of one load in a loop, with its map."""

    def __init__(self, code: TileBuilder, window: Window, buffer: Buffer) -> None:
        assert window.memory.source is not None
        self._code, self._run, self._sides = code, WIDE // window.element.size, _array_sides(window)
        self._box = buffer.pitch * buffer.per_word, min(buffer.lines, _MOST_LINES)
        along, across = window.major, 1 - window.major
        address, stride = Param(U64, window.memory.source), window.strides[across]
        geometry = self._sides[along], self._sides[across], stride
        self._map = code.op("tensor_map", address, *geometry, window.element.size, *self._box)
        self._is_usable = code.both(
            *(code.op("lt", 0, number) for number in geometry),
            self._is_aligned(stride),
            code.op("eq", window.strides[along], 1),
        )

    def _is_aligned(self, elements: Value) -> Value:
        return self._code.op("eq", self._code.op("and", elements, self._run - 1), 0)

    def _margins(self, window: Window) -> list[Value]:
        return [self._code.op("sub", *pair) for pair in zip(self._sides, window.sides, strict=True)]

    def serves(self, window: Window) -> Value:
        """Whether the engine can copy that tile."""
        code, along, margins = self._code, window.major, self._margins(window)
        starts = code.op("or", code.op("or", window.offset, window.at[along]), margins[along])
        conditions = [self._is_usable, self._is_aligned(starts), code.op("le", 0, window.offset)]
        for at, margin in zip(window.at, margins, strict=True):
            # A margin does not read as zeros.
            is_past_margin = code.both(code.op("le", 0, at), code.op("lt", 0, margin))
            conditions.append(code.op("or", code.op("eq", margin, 0), is_past_margin))
        return code.both(*conditions, TRUE if window.fills_zeros else window.holds(code))

    def _slide(self, window: Window) -> Value:
        """In chunks. The map ends where the array starts, and must end where the view does."""
        code, along, across = self._code, window.major, 1 - window.major
        # In elements, the sum could overflow.
        offset, stride, length, margin = (
            code.over(elements, self._run)
            for elements in (
                window.offset,
                window.strides[across],
                self._sides[along],
                self._margins(window)[along],
            )
        )
        size = code.op("add", code.op("mul", window.sides[across], stride), code.op("sub", length, margin))
        return code.op("add", offset, size)

    def copy(self, window: Window, buffer: Buffer, signal: Value) -> None:
        """Box by box, for a tile that it `serves`."""
        code, along, across, slide = self._code, window.major, 1 - window.major, self._slide(window)
        corner = [code.op("add", *pair) for pair in zip(window.at, self._margins(window), strict=True)]
        for first in range(0, window.shape[along], self._box[0]):
            for line in range(0, buffer.lines, self._box[1]):
                row, column = (line, first) if along == COLUMNS else (first, line)
                word = buffer.unswizzled(code, (constant(I32, row), constant(I32, column)))
                at = code.op("add", corner[along], first), code.op("add", corner[across], line)
                code.do("copy_box", code.address(code.sum(buffer.start, word)), self._map, *at, slide, signal)


class Copy(NamedTuple):
    runs: Value
    """Whether the loop reaches the tile, and the engine can copy it."""
    array: MappedArray
    window: Window
    buffer: Buffer


class Signals:
    """One for each stage of a ring. A barrier must come between making them and using them."""

    def __init__(self, code: TileBuilder, count: int) -> None:
        self._code, self._count = code, count
        self.region = code.reserve(count * _SIGNAL_WORDS)
        self._parities = Var(U32, "parities")
        """A bit for each signal: whether its latest round is odd. A new one has ended round -1."""
        code.write(self._parities, (1 << count) - 1)
        self._on_each("signal_begin")
        code.publish()

    def _address(self, stage: Value) -> Value:
        code = self._code
        return code.address(code.sum(code.times(stage, _SIGNAL_WORDS), self.region.start))

    @contextmanager
    def _in_one_lane(self) -> Iterator[None]:
        code = self._code
        with code.when(code.op("eq", code.uniform_subgroup, 0)):
            code.add(Instr("one_lane", (), (is_chosen := Value(BOOL),), code.span))
            with code.when(is_chosen):
                yield

    def _on_each(self, op: str) -> None:
        """Begins or ends every signal, once nobody uses that part of shared memory."""
        self._code.barrier("workgroup", "relaxed")
        with self._in_one_lane():
            for stage in self._code.each(self._count):
                self._code.do(op, self._address(stage))

    def start_copies(self, stage: Value, copies: Sequence[Copy], follows_reads: bool) -> None:
        """The stage's signal has a round even if none of them runs.

        If it `follows_reads` of the buffers by invocations, a barrier alone does not order it after them.
        """
        code, signal = self._code, self._address(stage)
        bit = code.op("shl", constant(U32, 1), code.convert(stage, U32))
        code.write(self._parities, code.op("xor", code.read(self._parities), bit))
        with self._in_one_lane():
            if follows_reads:
                code.publish()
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
        """It waits first, since a loop that gives up after a fault leaves copies under way."""
        for stage in self._code.each(self._count):
            self.wait(stage)
        self._on_each("signal_end")
