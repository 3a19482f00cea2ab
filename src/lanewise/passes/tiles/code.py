"""The builder of a kernel's expanded tiles. It also hands out the memory in which they live.

All shared memory for tiles is one array of words, the *arena*. Parts of it, and local arrays, are used again
once the tiles in them are dead. Whoever is about to write to the arena first waits for those who may still
be reading what was there.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from lanewise.dtypes import BOOL, I32, U32, Scalar, round_up
from lanewise.ir.builder import Builder, Operand, constant
from lanewise.ir.nodes import TRUE, Access, Instr, KernelIR, Memory, Value, Var
from lanewise.ir.walk import functions, walk
from lanewise.ir.words import from_words, to_words
from lanewise.machine import Target
from lanewise.passes.tiles.layouts import COLUMNS, ROWS, Bit, TileLayout, log2
from lanewise.traits import Ability, DriverBug

Position = tuple[Value, Value]
"""A row and a column, as `i32`."""

WIDE = 16
"""The bytes of the widest access."""
_OTHER_SCRATCH = 256
"""Bytes that later passes may need for votes."""


class NoRoom(Exception):
    """Shared memory cannot hold what this way of expanding needs."""


@dataclass(frozen=True, eq=False)
class Region:
    """Words of the arena."""

    start: int
    length: int


@dataclass(frozen=True)
class Registers:
    """One invocation's share of a tile."""

    memory: Memory
    layout: TileLayout
    element: Scalar

    def transposed(self) -> Registers:
        return replace(self, layout=self.layout.transposed())


def load_if(builder: Builder, conditions: Sequence[Value], load: Access, index: Value) -> list[Value]:
    """A copy of a load that needs no check before it. It gives zeros unless all the conditions hold."""
    variables = [Var(result.type) for result in load.results]
    for var in variables:
        builder.write(var, 0)
    with builder.when(functools.reduce(functools.partial(builder.op, "and"), conditions)):
        values = builder.load(load.memory, index, load.type, len(variables))
        for var, value in zip(variables, values, strict=True):
            builder.write(var, value)
    return [builder.read(var) for var in variables]


class TileBuilder(Builder):
    def __init__(
        self, kernel: KernelIR, target: Target, packs: bool = True, is_portable: bool = False
    ) -> None:
        super().__init__(kernel.body.span)
        self.kernel, self.target = kernel, target
        self.packs = packs
        """Whether narrow elements may move as words, through which no gradient could pass."""
        self.is_portable = is_portable
        """Whether layouts must not depend on the device. Each invocation then counts as a subgroup."""
        self.size = math.prod(kernel.workgroup)
        self.thread_bits = log2(self.size)
        """Invocations past the greatest power of two take no part, and what they hold is never used."""
        self.lane_bits = 0 if is_portable else min(log2(kernel.subgroup_size), self.thread_bits)
        self.is_gpu = target.name not in ("llvm", "check") and not is_portable
        # Unrolled code takes a software driver five times as long to compile.
        is_cheap = target.has(Ability.CHEAP_LOCAL_ARRAYS) and not target.has(DriverBug.LOOP_LIMIT)
        self.unrolls = self.is_gpu and not is_cheap
        self.arena = Memory("tiles", "shared", U32, scratch=True, span=kernel.body.span)
        everything = walk([kernel.body, *(x for called in functions([kernel.body]) for x in called.body)])
        memories = {x.memory for x in everything if isinstance(x, Access) and x.memory.space == "shared"}
        taken = sum(memory.size for memory in memories) + _OTHER_SCRATCH
        taken += 4 * kernel.threads if target.subgroups == "emulated" else 0
        self._capacity = (target.max_shared_bytes - taken) // 4
        self._regions: list[Region] = []
        self._arrays: dict[Memory, bool] = {}
        """With whether each is in use."""
        self._is_filling = False
        self.has_copies_under_way = False

    # Memory

    def array(self, type: Scalar, length: int) -> Memory:
        free = (x for x, used in self._arrays.items() if not used and (x.type, x.length) == (type, length))
        memory = next(free, None) or Memory("tile", "local", type, length, scratch=True, span=self.span)
        self._arrays[memory] = True
        return memory

    def registers(self, layout: TileLayout, element: Scalar) -> Registers:
        return Registers(self.array(U32 if element is BOOL else element, layout.count), layout, element)

    def reserve(self, words: int, alignment: int = WIDE) -> Region:
        """`alignment` is in bytes."""
        for start, end in self._gaps():
            if (start := round_up(start, alignment // 4)) + words <= end:
                self._regions.append(region := Region(start, words))
                self.arena.length = max(self.arena.length, start + words)
                self.arena.alignment = max(self.arena.alignment, alignment)
                return region
        raise NoRoom

    @property
    def room(self) -> int:
        """The most words that can be reserved."""
        return max(end - round_up(start, WIDE // 4) for start, end in self._gaps())

    def _gaps(self) -> Iterator[tuple[int, int]]:
        start = 0
        for region in sorted(self._regions, key=lambda region: region.start):
            yield start, region.start
            start = region.start + region.length
        yield start, self._capacity

    def release(self, region: Region) -> None:
        self._regions.remove(region)

    def keep_only(self, live: Iterable[Memory | Region]) -> None:
        kept = set(live)
        self._regions = [region for region in self._regions if region in kept]
        self._arrays = {memory: memory in kept for memory in self._arrays}

    def start_filling(self) -> None:
        """Comes before writes to the arena. Several tiles that are written in a row share their barriers."""
        if not self._is_filling:
            self.barrier("workgroup", "relaxed")
        self._is_filling = True

    def finish_filling(self) -> None:
        """Comes before reads of the arena, and before control flow parts or joins."""
        if self.has_copies_under_way:
            self.do("copy_commit")
            self.await_copies(0)
        if self._is_filling:
            self.barrier("workgroup", "relaxed")
        self._is_filling = self.has_copies_under_way = False

    def await_copies(self, pending: int) -> None:
        """Until at most so many of this invocation's batches are under way."""
        self.do("copy_wait", constant(I32, pending))
        self.publish()

    def publish(self) -> None:
        """Orders invocations' accesses to the arena before those of matrix cores and of the copy engine."""
        if self.target.has(Ability.WARPGROUP_PRODUCTS):
            self.do("warpgroup_publish")

    # Statements

    def do(self, op: str, *args: Value) -> None:
        self.add(Instr(op, args, (), self.span))

    def each(self, count: int, unroll: bool | None = True) -> Iterator[Value]:
        """A loop of the IR, whose body is that of the Python loop that takes the one item."""
        if count == 1:
            yield constant(I32, 0)
            return
        self.write(counter := Var(I32, "slot"), 0)
        with self.loop("constant") as label:
            label.unroll = (unroll and self.unrolls) if self.is_gpu else None
            with self.when(self.op("le", count, index := self.read(counter))):
                self.leave(label)
            yield index
            self.write(counter, self.op("add", index, 1, strict=True))

    @contextmanager
    def only_if(self, condition: Value) -> Iterator[None]:
        if condition == TRUE:
            yield
        else:
            with self.when(condition):
                yield

    def get(self, registers: Registers, slot: Operand) -> Value:
        assert registers.memory.type is not None
        (value,) = self.load(registers.memory, self.sum(slot), registers.memory.type)
        return self.op("ne", value, 0) if registers.element is BOOL else value

    def put(self, registers: Registers, slot: Operand, value: Value) -> None:
        self.store(
            registers.memory, self.sum(slot), self.convert(value, U32) if value.type is BOOL else value
        )

    def get_run(self, registers: Registers, first: Value, count: int) -> list[Value]:
        return [self.get(registers, self.sum(first, step)) for step in range(count)]

    def put_run(self, registers: Registers, first: Value, values: Sequence[Value]) -> None:
        for step, value in enumerate(values):
            self.put(registers, self.sum(first, step), value)

    def begin(self) -> None:
        """At the top of a CUDA kernel."""
        self.add(Access("shared_address", (self.sum(0),), (start := Value(U32),), self.span, self.arena))
        self._arena_address = self.held(start)
        self.uniform_subgroup = self.held(self.subgroup())

    def held(self, value: Value) -> Value:
        """For a number that is the same in all lanes. A shuffle shows the driver that it is, and keeps the
        driver from working it out again in every iteration of a loop."""
        return self.collective("shuffle", "subgroup", value, self.sum(0))

    def address(self, word: Value) -> Value:
        """That of a word of the arena, in bytes."""
        return self.op("add", self._arena_address, self.convert(self.times(word, 4), U32))

    # Arithmetic

    def sum(self, *terms: Operand) -> Value:
        """Of `i32`s that cannot overflow."""
        values = [term for term in terms if isinstance(term, Value)]
        if (fixed := sum(term for term in terms if not isinstance(term, Value))) or not values:
            values.append(constant(I32, fixed))
        total, *others = [value for value in values if value != constant(I32, 0)] or values[:1]
        for other in others:
            total = self.op("add", total, other, strict=True)
        return total

    def times(self, value: Value, factor: int) -> Value:
        return value if factor == 1 else self.op("mul", value, factor, strict=True)

    def over(self, value: Value, divisor: int) -> Value:
        """For a divisor that is a power of two."""
        return value if divisor == 1 else self.op("shr", value, log2(divisor))

    def both(self, *conditions: Value) -> Value:
        result, *others = [condition for condition in conditions if condition != TRUE] or [TRUE]
        for other in others:
            result = self.op("and", result, other)
        return result

    def to_words(self, values: Sequence[Value]) -> list[Value]:
        """Neighbouring elements, as memory holds them."""
        size = values[0].type.size
        if size == 2:
            return [self.op("pack", *values[n : n + 2]) for n in range(0, len(values), 2)]
        words = [word for value in values for word in to_words(self, value)]
        if size == 1:
            for step in (8, 16):
                pairs = zip(words[::2], words[1::2], strict=True)
                words = [self.op("or", low, self.op("shl", high, step)) for low, high in pairs]
        return words

    def from_words(self, words: Sequence[Value], type: Scalar) -> list[Value]:
        if type.size < 4:
            words = [self.op("shr", word, shift) for word in words for shift in range(0, 32, type.bits)]
        remaining = iter(words)
        return [from_words(self, remaining, type) for _ in words[:: 2 if type.size == 8 else 1]]

    # Who holds what

    def lane(self) -> Value:
        return self._scrambled(self.op("lane"), self.lane_bits)

    def subgroup(self) -> Value:
        if self.is_portable:
            return self.op("local_index")
        return self._scrambled(self.op("subgroup_id"), self.thread_bits - self.lane_bits)

    def _scrambled(self, number: Value, width: int) -> Value:
        """The checker counts backwards. A kernel that leans on who holds an element then shows a race."""
        return self.op("xor", number, (1 << width) - 1) if self.target.name == "check" else number

    def move_bits(self, value: Value, places: Sequence[int | None]) -> Value:
        """Bit `n` of `value` goes to `places[n]`, and the other bits are dropped."""
        terms = []
        kept = [(source, place) for source, place in enumerate(places) if place is not None]
        for _, run in itertools.groupby(enumerate(kept), lambda x: (x[1][0] - x[0], x[1][1] - x[0])):
            (_, (source, place)), *rest = run
            field = self.op("and", self.over(value, 1 << source), (2 << len(rest)) - 1)
            terms.append(self.times(field, 1 << place))
        return self.sum(*terms)

    def spread(self, number: Value, bits: Sequence[Bit | None]) -> Position:
        """What the bits of a number stand for."""
        row, column = (
            self.move_bits(number, [bit.place if bit and bit.axis == axis else None for bit in bits])
            for axis in (ROWS, COLUMNS)
        )
        return row, column

    def plus(self, a: Position, b: Position) -> Position:
        return self.sum(a[ROWS], b[ROWS]), self.sum(a[COLUMNS], b[COLUMNS])

    def corner(self, layout: TileLayout) -> Position:
        """Of the element in this invocation's first slot."""
        lanes, subgroups = layout.threads[: self.lane_bits], layout.threads[self.lane_bits :]
        return self.plus(self.spread(self.subgroup(), subgroups), self.spread(self.lane(), lanes))

    def runs(
        self, layout: TileLayout, length: int = 1, unroll: bool = True
    ) -> Iterator[tuple[Value, Position]]:
        """A loop over runs of slots: the first slot of each, and how far its element is from the corner."""
        for number in self.each(layout.count // length, unroll):
            yield self.times(number, length), self.spread(number, layout.slots[log2(length) :])

    def slot_in(self, own: TileLayout, slot: Value, other: TileLayout) -> Value:
        """The slot of `other` that pairs with one of `own`, where both deal elements to invocations alike."""
        if own.slots == other.slots:
            return slot
        return self.move_bits(slot, [other.slots.index(x) if x in other.slots else None for x in own.slots])

    def takes_part(self) -> Value:
        threads = 1 << self.thread_bits
        return TRUE if self.size == threads else self.op("lt", self.op("local_index"), threads)

    def owns(self, layout: TileLayout) -> Value:
        """True for one of those who hold the same elements."""
        copies = sum(1 << n for n, bit in enumerate(layout.threads) if bit is None)
        if self.size > 1 << self.thread_bits:
            copies |= 1 << self.thread_bits
        return self.op("eq", self.op("and", self.op("local_index"), copies), 0) if copies else TRUE
