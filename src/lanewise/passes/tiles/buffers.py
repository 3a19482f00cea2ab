"""Moves tiles of up to 32 bits to and from shared memory, laid out as matrix cores read them.

Matrix cores read 16 bytes from each of eight rows at once, and those must lie in different banks. On CUDA the
rows are cut into panels of up to 128 bytes, and each 16-byte *chunk* swaps places according to its row: the
*swizzle* that `wgmma` undoes by itself. Cooperative matrices know only strides, so there rows are padded.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from lanewise.dtypes import I32, U32, Scalar
from lanewise.ir.builder import constant
from lanewise.ir.nodes import FALSE, TRUE, Value
from lanewise.passes.tiles import exchanges, windows
from lanewise.passes.tiles.code import WIDE, Position, Region, Registers, TileBuilder
from lanewise.passes.tiles.layouts import COLUMNS, ROWS, Shape, TileLayout, bits, log2, make, striped
from lanewise.passes.tiles.windows import Window
from lanewise.traits import Ability

_CHUNK_WORDS = WIDE // 4
_PANEL_WORDS = 32
_SWIZZLE_BYTES = 1024
"""After this many bytes the pattern repeats. It is tied to addresses, so a buffer starts at a multiple."""


@dataclass(frozen=True)
class Buffer:
    region: Region
    start: Value
    """In words of the arena."""
    element: Scalar
    shape: Shape
    major: int
    """The axis along which elements are neighbours. Each *line* runs along it."""
    is_swizzled: bool

    @staticmethod
    def reserve(code: TileBuilder, element: Scalar, shape: Shape, major: int, copies: int = 1) -> Buffer:
        """The first of several copies that lie one after another."""
        sized = Buffer(Region(0, 0), constant(I32, 0), element, shape, major, code.target.name == "cuda")
        region = code.reserve(copies * sized.words, _SWIZZLE_BYTES if sized.is_swizzled else WIDE)
        return replace(sized, region=region, start=constant(I32, region.start))

    def copy(self, code: TileBuilder, number: Value) -> Buffer:
        return replace(self, start=code.sum(self.start, code.times(number, self.words)))

    def transposed(self) -> Buffer:
        return replace(self, shape=self.shape[::-1], major=1 - self.major)

    @property
    def lines(self) -> int:
        return self.shape[1 - self.major]

    @property
    def per_word(self) -> int:
        return 4 // self.element.size

    @property
    def pitch(self) -> int:
        """The words from one line to the next."""
        line = self.shape[self.major] // self.per_word
        return min(line, _PANEL_WORDS) if self.is_swizzled else line + _CHUNK_WORDS

    @property
    def words(self) -> int:
        if self.is_swizzled:
            return max(self.lines * self.shape[self.major] // self.per_word, _SWIZZLE_BYTES // 4)
        return self.lines * self.pitch

    def unswizzled(self, code: TileBuilder, position: Position) -> Value:
        """The word that would hold an element, counted from the start."""
        line, word = position[1 - self.major], code.over(position[self.major], self.per_word)
        if not self.is_swizzled:
            return code.sum(code.times(line, self.pitch), word)
        panel = code.times(code.over(word, self.pitch), self.lines * self.pitch)
        return code.sum(panel, code.times(line, self.pitch), code.op("and", word, self.pitch - 1))

    def word(self, code: TileBuilder, corner: Position, position: Position) -> Value:
        """The word of the arena that holds the element at the sum of two positions, which share no bit.

        Once a loop over slots is unrolled, `position` is a constant. Most of it is then an offset in the
        instruction, and only the three bits of the swizzle take arithmetic.
        """
        own, slot = self.unswizzled(code, corner), self.unswizzled(code, position)
        if not self.is_swizzled:
            return code.sum(self.start, own, slot)
        mask = self.pitch - _CHUNK_WORDS
        own, slot = (code.op("xor", x, code.op("and", code.op("shr", x, 3), mask)) for x in (own, slot))
        swizzled = code.op("xor", own, code.op("and", slot, mask))
        return code.sum(self.start, swizzled, code.op("and", slot, ~mask))

    def chunks(self, code: TileBuilder) -> TileLayout:
        """Deals out whole chunks, in the order of memory."""
        return striped(self.shape, code.thread_bits, self.major, self.per_word * _CHUNK_WORDS)


def write(code: TileBuilder, registers: Registers, buffer: Buffer) -> None:
    """With the barrier before it, but not the one after."""
    if registers.layout.run(buffer.major) < buffer.per_word:
        registers = exchanges.in_layout(code, registers, buffer.chunks(code))
    code.start_filling()
    _store_words(code, registers, buffer)


def _store_words(code: TileBuilder, registers: Registers, buffer: Buffer) -> None:
    layout = registers.layout
    run, corner = min(layout.run(buffer.major), buffer.per_word * _CHUNK_WORDS), code.corner(layout)
    with code.only_if(code.owns(layout)):
        for slot, position in code.runs(layout, run):
            words = code.to_words(code.get_run(registers, slot, run))
            code.store(code.arena, buffer.word(code, corner, position), *words)


def read(code: TileBuilder, buffer: Buffer, layout: TileLayout) -> Registers:
    registers, corner = code.registers(layout, buffer.element), code.corner(layout)
    run = min(layout.run(buffer.major), buffer.per_word * _CHUNK_WORDS)
    for slot, position in code.runs(layout, run):
        words = code.load(
            code.arena, buffer.word(code, corner, position), U32, max(run // buffer.per_word, 1)
        )
        if run < buffer.per_word:
            before = code.op("and", code.plus(corner, position)[buffer.major], buffer.per_word - 1)
            words = (code.op("shr", words[0], code.convert(code.times(before, buffer.element.bits), U32)),)
        code.put_run(registers, slot, code.from_words(words, buffer.element)[:run])
    return registers


def is_quick(code: TileBuilder, window: Window, buffer: Buffer) -> Value:
    """Whether every chunk can move as one access."""
    return code.both(window.holds(code), _moves_chunks(code, window, buffer))


def _moves_chunks(code: TileBuilder, window: Window, buffer: Buffer) -> Value:
    is_fit = window.is_aligned and window.major == buffer.major
    return window.moves_runs(code, WIDE // window.element.size) if is_fit else FALSE


def each_chunk(code: TileBuilder, window: Window, buffer: Buffer) -> Iterator[tuple[Value, Value, Value]]:
    """A loop over this invocation's chunks of a quick window: each one's number, index and word."""
    layout, run = buffer.chunks(code), buffer.per_word * _CHUNK_WORDS
    corner = code.corner(layout)
    with code.only_if(code.owns(layout)):
        for slot, position in code.runs(layout, run):
            yield (
                code.over(slot, run),
                window.index(code, corner, position),
                buffer.word(code, corner, position),
            )


def copy_in(code: TileBuilder, window: Window, buffer: Buffer) -> None:
    """Where the target can, the copies are only started."""
    if code.target.has(Ability.ASYNC_COPIES):
        with code.when(start_copies(code, window, buffer, TRUE)):
            copy_in_with_checks(code, window, buffer)
        return
    with code.when(is_quick(code, window, buffer)) as quick:
        for _, index, word in each_chunk(code, window, buffer):
            code.store(code.arena, word, *window.load_words(code, index, _CHUNK_WORDS))
    with code.into(quick.otherwise):
        copy_in_with_checks(code, window, buffer)


def start_copies(code: TileBuilder, window: Window, buffer: Buffer, is_wanted: Value) -> Value:
    """With no branch. Gives whether it could not, and `copy_in_with_checks` must."""
    axis, run, layout = buffer.major, WIDE // window.element.size, buffer.chunks(code)
    if (is_possible := _moves_chunks(code, window, buffer)) == FALSE:
        return is_wanted
    if window.fills_zeros:
        # A copy can give zeros instead, so an edge costs nothing unless it cuts through a chunk.
        edges = code.op("or", window.at[axis], window.sides[axis])
        is_possible = code.both(is_possible, code.op("eq", code.op("and", edges, run - 1), 0))
    else:
        is_possible = code.both(is_possible, window.holds(code))
    runs, corner = code.both(is_wanted, is_possible, code.owns(layout)), code.corner(layout)
    for _, position in code.runs(layout, run):
        reads = window.holds(code, code.plus(corner, position)) if window.fills_zeros else TRUE
        source = window.address(code, window.index(code, corner, position))
        code.do("copy_async", code.address(buffer.word(code, corner, position)), source, reads, runs)
    return code.both(is_wanted, code.op("not", is_possible))


def copy_in_with_checks(code: TileBuilder, window: Window, buffer: Buffer) -> None:
    if window.major == buffer.major or not window.is_aligned:
        _copy_chunks_in(code, window, buffer)
    else:
        with code.when(code.both(window.holds(code), window.moves_runs(code, buffer.per_word))) as quick:
            _copy_in_transposing(code, window, buffer)
        with code.into(quick.otherwise):
            _copy_chunks_in(code, window, buffer)
    code.publish()


def _copy_in_transposing(code: TileBuilder, window: Window, buffer: Buffer) -> None:
    """An invocation loads a word from each of several lines, and regroups their elements in its registers."""
    along, across = (bits(axis, 0, log2(window.shape[axis])) for axis in (window.major, buffer.major))
    word, chunk = log2(buffer.per_word), log2(buffer.per_word * _CHUNK_WORDS)
    # Eight lanes read one sector, and the next lanes write to other banks.
    threads = [*along[word : word + 3], *across[chunk:], *along[word + 3 :], *across[word:chunk][::-1]]
    loaded = code.registers(make(window.shape, code.thread_bits, threads, along[:word]), window.element)
    windows.load_inside(code, window, loaded, buffer.per_word)
    regrouped = make(window.shape, code.thread_bits, threads, across)
    _store_words(code, exchanges.in_layout(code, loaded, regrouped), buffer)


def _copy_chunks_in(code: TileBuilder, window: Window, buffer: Buffer) -> None:
    moves_chunks = _moves_chunks(code, window, buffer)
    for position, word in _each_checked(code, buffer):
        with code.when(_is_whole(code, window, buffer, position, moves_chunks)) as whole:
            if moves_chunks != FALSE:
                code.store(
                    code.arena, word, *window.load_words(code, window.index(code, position), _CHUNK_WORDS)
                )
        with code.into(whole.otherwise):
            values = [window.load_or_fill(code, each) for each in _along_chunk(code, buffer, position)]
            code.store(code.arena, word, *code.to_words(values))


def copy_out(code: TileBuilder, buffer: Buffer, window: Window) -> None:
    with code.when(is_quick(code, window, buffer)) as quick:
        for _, index, word in each_chunk(code, window, buffer):
            window.store_words(code, index, code.load(code.arena, word, U32, _CHUNK_WORDS))
    with code.into(quick.otherwise):
        moves_chunks = _moves_chunks(code, window, buffer)
        for position, word in _each_checked(code, buffer):
            words = code.load(code.arena, word, U32, _CHUNK_WORDS)
            with code.when(_is_whole(code, window, buffer, position, moves_chunks)) as whole:
                window.store_words(code, window.index(code, position), words)
            with code.into(whole.otherwise):
                values = code.from_words(words, window.element)
                for each, value in zip(_along_chunk(code, buffer, position), values, strict=True):
                    window.store_if_inside(code, each, value)


def _each_checked(code: TileBuilder, buffer: Buffer) -> Iterator[tuple[Position, Value]]:
    """A loop over this invocation's chunks that stays a loop, since few tiles take it."""
    layout = buffer.chunks(code)
    corner = code.corner(layout)
    with code.only_if(code.owns(layout)):
        for _, position in code.runs(layout, buffer.per_word * _CHUNK_WORDS, unroll=False):
            yield code.plus(corner, position), buffer.word(code, corner, position)


def _is_whole(
    code: TileBuilder, window: Window, buffer: Buffer, position: Position, moves_chunks: Value
) -> Value:
    run = WIDE // window.element.size
    return code.both(moves_chunks, window.holds(code, position, (1, run) if buffer.major else (run, 1)))


def _along_chunk(code: TileBuilder, buffer: Buffer, first: Position) -> Iterator[Position]:
    for step in range(buffer.per_word * _CHUNK_WORDS):
        yield code.sum(first[ROWS], step * (1 - buffer.major)), code.sum(first[COLUMNS], step * buffer.major)
