"""The state of a launch.

A `Frame` is one workgroup, or a batch of neighbouring ones, in masked lockstep. Its registers are never
changed in place, so a copy is cheap.
"""

from __future__ import annotations

import copy
import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lanewise.check.clocks import Clocks, Stamps
from lanewise.check.heap import GARBAGE, Allocation
from lanewise.check.lanes import Array, Lanes
from lanewise.check.shadow import Shadow
from lanewise.errors import Span
from lanewise.ir.nodes import Access, Instr, Kernel, Memory, Param

Step = Callable[["Frame"], int | None]
"""Runs one instruction for the active lanes. It gives the place to jump to, if it jumps."""
STOP = -1
"""The jump of a step that has ended the frame, or paused it at `Frame.pc`."""

INDEX_BITS = 40
"""Poison is an `int64` per lane: zero, or the number of the site that made it above an index or lane."""


class Pause(NamedTuple):
    """A place where a frame can be set aside: before an atomic, or at the end of an iteration."""

    span: Span
    slots: tuple[int, ...]
    """The registers that matter there."""
    may_recur: bool
    """Whether it is inside a loop with no known bound."""


class Fork(NamedTuple):
    """A place from which some invocations could run on while the others stand still."""

    condition: int | None = None
    """The slot that parts them. None where whole subgroups stand still."""
    runners: bool = True
    """The value of the condition for those that run."""
    rejoin: int = STOP
    """Where they would have to wait for the others."""


@dataclass
class Program:
    """A kernel as a flat list of steps."""

    kernel: Kernel
    steps: list[Step] = field(default_factory=list)
    registers: list[Array] = field(default_factory=list)
    """What a frame starts with: the constants, and room for the rest."""
    params: dict[Param, int] = field(default_factory=dict)
    sites: list[Instr] = field(default_factory=list)
    """The instructions that reports can point at, numbered from 1."""
    accesses: list[Access] = field(default_factory=list)
    tables: dict[Memory, Array] = field(default_factory=dict)
    """The contents of constant memories."""
    depth: int = 0
    pauses: dict[int, Pause] = field(default_factory=dict)
    forks: dict[int, list[Fork]] = field(default_factory=dict)
    polling_ends: dict[int, int] = field(default_factory=dict)
    """The last step of each unbounded loop that reads an atomic, with the step that it jumps back to."""
    polling_starts: dict[int, int] = field(default_factory=dict)
    """The step that enters each such loop, with its last."""
    meetings: set[int] = field(default_factory=set)
    """The steps that are workgroup collectives."""
    listens: bool = False
    """Whether it uses the result of an atomic on device memory."""
    synchronises: bool = False
    """Whether it has both releases and acquires."""
    has_fence: bool = False
    has_breakpoint: bool = False

    def site(self, number: int) -> Instr:
        return self.sites[number - 1]


class Binding(NamedTuple):
    """Where index 0 of a device memory is. A freed one has no allocation."""

    allocation: Allocation | None
    offset: int


class Snapshot(NamedTuple):
    memory: list[tuple[Array, Array | None]]
    shadows: dict[Allocation, Shadow]
    printed: list[Array]


class Fault(Exception):
    """A `check` has failed. `record` is what the report buffer holds for it, from `FAULT_LOCAL_INDEX` on."""

    def __init__(self, message: int, record: list[int]) -> None:
        self.message = message
        self.record = record


@dataclass
class Launch:
    program: Program
    grid: tuple[int, int, int]
    """Workgroups in x, y and z."""
    registers: list[Array]
    bindings: dict[Memory, Binding]
    written: list[Allocation]
    shadows: dict[Allocation, Shadow]
    stamps: Stamps
    seed: int
    detect: bool
    printed: list[Array] = field(default_factory=list)
    """Rows of a message's index and its words."""
    version: int = 0
    """Rises whenever device memory may have changed."""
    publications: int = 0
    """Rises whenever an atomic has changed it."""
    at_fork: Callable[[Frame, int], None] | None = None

    @property
    def groups(self) -> int:
        return math.prod(self.grid)

    def digest(self) -> bytes:
        return digest(allocation.data for allocation in self.written)

    def save(self, *, shadows: bool = True) -> Snapshot:
        memory = [(a.data.copy(), None if a.unset is None else a.unset.copy()) for a in self.written]
        return Snapshot(memory, _copies(self.shadows) if shadows else {}, self.printed.copy())

    def restore(self, snapshot: Snapshot) -> None:
        for allocation, (data, unset) in zip(self.written, snapshot.memory, strict=True):
            allocation.write(0, len(data), data, unset)
        self.shadows.update(_copies(snapshot.shadows))
        self.printed = snapshot.printed.copy()


class Private:
    """A shared or local memory: one stretch for each workgroup or thread of a frame."""

    def __init__(self, memory: Memory, owners: int, detect: bool) -> None:
        assert memory.type is not None
        length = owners * memory.length
        self.data: Array = np.full(length * memory.type.size, GARBAGE, np.uint8)
        self.poison: Array = np.full(length if detect else 0, -1, np.int64)
        """-1 where nothing has been stored."""
        watched = detect and memory.space == "shared" and not memory.scratch
        self.shadow = Shadow(len(self.data), memory.type.size) if watched else None

    def copy(self) -> Private:
        twin = copy.copy(self)
        twin.data, twin.poison = self.data.copy(), self.poison.copy()
        twin.shadow = self.shadow and self.shadow.copy()
        return twin


class Frame:
    def __init__(self, launch: Launch, first: int, groups: int = 1) -> None:
        self.launch = launch
        self.kernel = launch.program.kernel
        self.first = first
        """The flat index of its first workgroup."""
        self.groups = groups
        self.threads = self.kernel.threads
        self.size = groups * self.threads
        self.group, self.local = np.divmod(np.arange(self.size), self.threads)
        """For each thread, its workgroup within the frame, and its index in that."""
        self.pc = 0
        self.values = launch.registers.copy()
        self.poison: list[Array | None] = [None] * len(self.values)
        self.active = Lanes(np.ones(self.size, bool))
        self.running = True
        """False while control passes from lanes that have all left to the place where others wait."""
        self.parked: list[Lanes | None] = [None] * launch.program.depth
        """For each statement that control is inside, the lanes that wait for its other arm or its end."""
        self.memories: dict[Memory, Private] = {}
        self.clocks = Clocks(launch.stamps, first + self.group, self.local) if launch.detect else None
        self.rehearsing = False
        """Whether this is a copy whose effects will be undone."""
        self.moved = False
        """Whether this turn has had its atomic."""
        self.laps = 0
        """Iterations of unbounded loops in this turn."""
        self.last_poll: tuple[Access, int, int, object] | None = None
        """For reports: the last atomic read, with one lane, its index and the value that it got."""

    @property
    def finished(self) -> bool:
        return self.pc == STOP

    def advance(self) -> None:
        """Takes a turn: through one atomic on device memory, and up to the next."""
        steps, pc = self.launch.program.steps, self.pc
        self.moved, self.laps = False, 0
        while pc != STOP:
            pc = steps[pc](self) or pc + 1

    def private(self, memory: Memory) -> Private:
        if memory not in self.memories:
            owners = self.groups if memory.space == "shared" else self.size
            self.memories[memory] = Private(memory, owners, self.launch.detect)
        return self.memories[memory]

    def copy(self) -> Frame:
        twin = copy.copy(self)
        twin.values, twin.poison, twin.parked = self.values.copy(), self.poison.copy(), self.parked.copy()
        twin.memories = {memory: private.copy() for memory, private in self.memories.items()}
        twin.clocks = copy.copy(self.clocks)
        return twin

    def digest(self) -> bytes:
        """Equal for two pauses of one workgroup after which it would do the same."""
        if self.finished:
            return b"finished"
        slots = self.launch.program.pauses[self.pc].slots
        parts = [np.array([self.pc]), self.active.flags]
        parts += [_NOTHING if lanes is None else lanes.flags for lanes in self.parked]
        parts += [self.values[slot] for slot in slots]
        parts += [_NOTHING if (poison := self.poison[slot]) is None else poison != 0 for slot in slots]
        for private in self.memories.values():
            parts += [private.data, private.poison != 0]
        return digest(parts)


_NOTHING = np.zeros(0)


def digest(arrays: Iterable[Array]) -> bytes:
    state = hashlib.sha256()
    for array in arrays:
        state.update(array.nbytes.to_bytes(8))
        state.update(np.ascontiguousarray(array).data)
    return state.digest()


def _copies(shadows: dict[Allocation, Shadow]) -> dict[Allocation, Shadow]:
    return {allocation: shadow.copy() for allocation, shadow in shadows.items()}
