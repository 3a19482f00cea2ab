"""Moves tiles between arrays and invocations.

Most tiles lie wholly inside their array, on aligned addresses. So each transfer has two versions, and the
workgroup tests once which applies: one with wide accesses and no checks, and one that checks each element.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lanewise.dtypes import I64, U32, U64, Scalar
from lanewise.ir.builder import constant
from lanewise.ir.nodes import TRUE, Memory, Param, TileAccess, Value, Var
from lanewise.passes.tiles.code import WIDE, Position, Registers, TileBuilder
from lanewise.passes.tiles.layouts import COLUMNS, ROWS, Shape, TileLayout
from lanewise.passes.tiles.tidying import type_of


@dataclass(frozen=True)
class Window:
    """The part of an array that a tile covers."""

    memory: Memory
    element: Scalar
    shape: Shape
    is_aligned: bool
    offset: Value
    sides: tuple[Value, ...]
    strides: tuple[Value, ...]
    at: tuple[Value, ...]
    fill: Value

    @staticmethod
    def of(access: TileAccess, args: Sequence[Value] = ()) -> Window:
        """`args` stand in for the operands."""
        offset, *pairs, last = args or access.args
        tile = type_of(access.result if access.results else last)
        sides, strides, at = (tuple(pairs[n : n + 2]) for n in (0, 2, 4))
        is_aligned = access.is_aligned and access.memory.source is not None
        return Window(access.memory, tile.element, tile.shape, is_aligned, offset, sides, strides, at, last)

    @property
    def major(self) -> int:
        """The axis along which elements are neighbours. If not the columns, the rows are a guess."""
        return COLUMNS if self.strides[COLUMNS] == constant(self.offset.type, 1) else ROWS

    @property
    def bytes(self) -> int:
        return self.shape[ROWS] * self.shape[COLUMNS] * self.element.size

    @property
    def fills_zeros(self) -> bool:
        return self.fill == constant(self.element, 0)

    def transposed(self) -> Window:
        return replace(
            self, shape=self.shape[::-1], sides=self.sides[::-1], strides=self.strides[::-1], at=self.at[::-1]
        )

    def part(self, code: TileBuilder, axis: int, start: Value, length: int) -> Window:
        at, shape = list(self.at), list(self.shape)
        at[axis], shape[axis] = code.op("add", at[axis], code.convert(start, self.offset.type)), length
        return replace(self, at=tuple(at), shape=(shape[ROWS], shape[COLUMNS]))

    def index(self, code: TileBuilder, *positions: Position) -> Value:
        """Of the element at the sum of the positions. It wraps, unless that is inside the array."""
        index = self.offset
        for position in (self.at, *positions):
            row, column = (
                code.op("mul", code.convert(steps, index.type), stride)
                for steps, stride in zip(position, self.strides, strict=True)
            )
            index = code.op("add", index, code.op("add", row, column))
        return index

    def address(self, code: TileBuilder, index: Value) -> Value:
        assert self.memory.source is not None
        distance = code.op("mul", code.convert(code.convert(index, I64), U64), self.element.size)
        return code.op("add", Param(U64, self.memory.source), distance)

    def holds(self, code: TileBuilder, position: Position | None = None, shape: Shape = (1, 1)) -> Value:
        """Whether the array has all of a block at that position, or else the whole tile."""
        conditions = []
        for axis, (first, side) in enumerate(zip(self.at, self.sides, strict=True)):
            first = code.op("add", first, code.convert(position[axis], first.type)) if position else first
            length = (shape if position else self.shape)[axis]
            starts = side if length == 1 else code.op("max", code.op("sub", side, length - 1), 0)
            conditions.append(code.op("within", first, starts))
        return code.both(*conditions)

    def longest_run(self, code: TileBuilder) -> int:
        """The most elements that one access may move."""
        return WIDE // self.element.size if self.is_aligned and code.is_gpu else 1

    def moves_runs(self, code: TileBuilder, run: int) -> Value:
        """Whether runs along the major axis are neighbours in memory, and aligned."""
        if run == 1:
            return TRUE
        starts = self.index(code)
        if self.shape[1 - self.major] > 1:
            starts = code.op("or", starts, self.strides[1 - self.major])
        is_aligned = code.op("eq", code.op("and", starts, run - 1), 0)
        return code.both(code.op("eq", self.strides[self.major], 1), is_aligned)

    def load_words(self, code: TileBuilder, index: Value, count: int) -> Sequence[Value]:
        """For narrow elements."""
        return code.load(self.memory, code.over(index, 4 // self.element.size), U32, count)

    def store_words(self, code: TileBuilder, index: Value, words: Sequence[Value]) -> None:
        code.store(self.memory, code.over(index, 4 // self.element.size), *words)

    def load_or_fill(self, code: TileBuilder, position: Position) -> Value:
        code.write(value := Var(self.element), self.fill)
        with code.when(self.holds(code, position)):
            code.write(value, code.load(self.memory, self.index(code, position), self.element)[0])
        return code.read(value)

    def store_if_inside(self, code: TileBuilder, position: Position, value: Value) -> None:
        with code.when(self.holds(code, position)):
            code.store(self.memory, self.index(code, position), value)


def _run(code: TileBuilder, window: Window, layout: TileLayout) -> int:
    if window.element.size < 4 and not code.packs:
        return 1
    run = min(layout.run(window.major), window.longest_run(code))
    return run if run * window.element.size >= 4 else 1


def load_inside(code: TileBuilder, window: Window, registers: Registers, run: int) -> None:
    """For a window that its array holds whole, and that moves such runs."""
    corner, element = code.corner(registers.layout), window.element
    for slot, position in code.runs(registers.layout, run):
        index = window.index(code, corner, position)
        if run > 1 and element.size < 4:
            words = window.load_words(code, index, run * element.size // 4)
            code.put_run(registers, slot, code.from_words(words, element))
        else:
            code.put_run(registers, slot, code.load(window.memory, index, element, run))


def load(code: TileBuilder, window: Window, layout: TileLayout) -> Registers:
    registers, corner = code.registers(layout, window.element), code.corner(layout)
    run = _run(code, window, layout)
    with code.when(code.both(window.holds(code), window.moves_runs(code, run))) as quick:
        load_inside(code, window, registers, run)
    with code.into(quick.otherwise):
        for slot, position in code.runs(layout):
            code.put(registers, slot, window.load_or_fill(code, code.plus(corner, position)))
    return registers


def store(code: TileBuilder, window: Window, registers: Registers) -> None:
    layout = registers.layout
    run, corner = _run(code, window, layout), code.corner(layout)
    with code.only_if(code.owns(layout)):
        with code.when(code.both(window.holds(code), window.moves_runs(code, run))) as quick:
            for slot, position in code.runs(layout, run):
                index, values = window.index(code, corner, position), code.get_run(registers, slot, run)
                if run > 1 and window.element.size < 4:
                    window.store_words(code, index, code.to_words(values))
                else:
                    code.store(window.memory, index, *values)
        with code.into(quick.otherwise):
            for slot, position in code.runs(layout):
                window.store_if_inside(code, code.plus(corner, position), code.get(registers, slot))
