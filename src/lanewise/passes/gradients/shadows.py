"""The backward step of each access to memory, which is an access to the memory's shadow.

    x = a[i]                  shadow[i] += d_x
    a[i] = x                  d_x += shadow[i]; shadow[i] = 0
    atomic.add(a[i], x)       d_x += shadow[i]
    barrier                   barrier

Many invocations may load one element, so the first is atomic. So is the second, since several may store the
same value to one element, and only one of them must take its gradient. Neither is where `ownership` shows
that no other invocation touches the element.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from lanewise.dtypes import BOOL, F32, I32, Scalar, leaves, shadow_scale
from lanewise.ir.builder import Builder, constant
from lanewise.ir.nodes import Access, Const, Instr, KernelIR, Loop, Memory, Scope, Statement, Sync, Value, Var
from lanewise.ir.walk import instructions, walk
from lanewise.layout import Source, shadow_of
from lanewise.passes.gradients.activity import Activity, Flow, Region
from lanewise.passes.gradients.gathering import Inbox
from lanewise.passes.gradients.ownership import Ownership
from lanewise.passes.gradients.repeats import repeated_loads

_AT_ONCE = 4
"""Sums over a workgroup that share their barriers."""


def gradient_type(type: Scalar) -> Scalar:
    return type if type.bits >= 32 else F32


class _Total(NamedTuple):
    """The gradient so far by an element that is loaded more than once."""

    load: Access
    common: Const | None
    """Its index, if that is the same for every invocation, as a model's parameter's is."""
    place: Var
    amounts: list[Var]


class Shadows:
    def __init__(
        self, flow: Flow, activity: Activity, cores: int | None, covered: Collection[str], pairs_sums: bool
    ) -> None:
        """The gradients of the arrays `covered` go to inboxes, if all can."""
        self._flow, self._activity, self._pairs_sums = flow, activity, pairs_sums
        accesses = [x for x in flow.instructions if isinstance(x, Access) and activity.has_step(x)]
        self._shadows = {memory: _shadow(memory) for memory in dict.fromkeys(x.memory for x in accesses)}
        regions = {flow.region(memory) for memory in self._shadows}
        self._ownership = ownership = Ownership(flow)
        self._owned = set(filter(ownership.is_owned, regions))
        new = (
            region for region in self._owned if isinstance(region, str) and not activity.was_varied(region)
        )
        self._final = set(filter(ownership.is_stored_once, new))
        """Nobody wants the gradient by what these held before, so their shadows are left as they are."""
        written = {flow.region(x.memory) for x in accesses if x.writes_memory}
        loads = {x for x in accesses if x.memory.source and flow.region(x.memory) not in written}
        self._repeated = repeated_loads(flow, loads)
        self._totals: dict[tuple[int, int], _Total] = {}
        """By the number of the element, and the position among the results of its loads."""
        self._first = self._find_first([x for x in accesses if x in loads and x not in self._repeated])
        self._offsets = self._find_offsets([x for x in accesses if x.op == "load"], loads, covered)
        self.inboxes: dict[Memory, Inbox] = {}
        locks = {self._repeated.get(x, x): x for x in accesses if x.memory.source and not self._is_own(x)}
        count = sum(
            len(x.results) or len(x.args) - 1 for x in locks.values() if not isinstance(x.args[0], Const)
        )
        self.runs_alone = bool(cores and count and _is_quicker_alone(len(flow.instructions), count, cores))
        self._is_sound = Var(BOOL, "sound")
        """Whether every check has passed. A kernel with collectives goes on after one that has not."""

    def _find_first(self, loads: Sequence[Access]) -> set[Access]:
        """The loads whose backward step finds a zero in the shadow, and so need not look."""
        regions: dict[Statement, Region] = {load: self._flow.region(load.memory) for load in loads}
        # The last load of each array is undone first, unless a loop takes it in turns with another.
        last = {regions[load]: load for load in loads}
        for loop in (x for x in walk([self._flow.kernel.body]) if isinstance(x, Loop)):
            inside = {x for x in walk(loop.body) if x in regions}
            counts = Counter(regions[x] for x in inside)
            last = {region: x for region, x in last.items() if x not in inside or counts[region] == 1}
        fresh = (x for region, x in last.items() if region in self._owned and self._activity.is_fresh(region))
        return {load for load in fresh if self._ownership.run_once([load])}

    def _find_offsets(
        self, loads: Sequence[Access], unwritten: Collection[Access], covered: Collection[str]
    ) -> dict[Access, tuple[tuple[int, ...], int]]:
        offsets = {}
        for load in (load for load in loads if load.memory.source):
            element, region = load.memory.element, self._flow.region(load.memory)
            is_plain = element and {x for x, _ in leaves(element)} == {gradient_type(load.type)}
            is_apart = load in unwritten and region in covered and region not in self._flow.overlapping
            if not (offset := self._ownership.offset(load) if is_plain and is_apart else None):
                return {}
            offsets[load] = offset
        return offsets

    def is_shadow(self, memory: Memory) -> bool:
        return memory in self._shadows.values() or memory in self.inboxes

    def arguments(self) -> frozenset[str]:
        return frozenset(memory.source.argument for memory in self._shadows if memory.source)

    def overwritten(self) -> frozenset[str]:
        """The arrays whose shadows are gathered, and held nothing."""
        fresh = {inbox.shadow for inbox in self.inboxes.values() if inbox.is_fresh}
        return frozenset(
            x.source.argument for x, shadow in self._shadows.items() if x.source and shadow in fresh
        )

    def owned(self) -> set[Memory]:
        return {y for x, y in self._shadows.items() if x.source and self._flow.region(x) in self._owned}

    def summed(self, adjoint: KernelIR) -> list[Memory]:
        """The shadows that it adds to atomically, and those that overlap them."""
        added = {x.memory for x in instructions(adjoint) if isinstance(x, Access) and x.op == "atomic_add"}
        regions = {self._flow.region(x) for x, shadow in self._shadows.items() if shadow in added}
        return [shadow for x, shadow in self._shadows.items() if self._flow.region(x) in regions]

    def needs(self, instr: Instr) -> bool:
        """Whether it is a barrier that may order accesses to a shadow."""
        if not (isinstance(instr, Sync) and instr.op == "barrier"):
            return False
        return instr.order != "relaxed" or any(memory.scratch for memory in self._shadows)

    def note_check(self, builder: Builder, passed: Value) -> None:
        builder.write(self._is_sound, builder.op("and", builder.read(self._is_sound), passed))

    def clear(self, builder: Builder) -> None:
        """Comes first, while every thread is still there. Device shadows are the host's to clear."""
        builder.write(self._is_sound, True)
        for total in self._totals.values():
            builder.write(total.place, 0)
            for var in total.amounts:
                builder.write(var, -0.0)
        for memory in self._shadows.values():
            if not memory.type:
                continue
            is_shared, index = memory.space == "shared", Var(I32, "index")
            builder.write(index, builder.op("local_index") if is_shared else 0)
            with builder.loop("constant") as label:
                with builder.when(builder.op("le", memory.length, at := builder.read(index))):
                    builder.leave(label)
                builder.store(memory, at, constant(memory.type, 0))
                builder.write(index, builder.op("add", at, self._flow.kernel.threads if is_shared else 1))
        if any(memory.space == "shared" for memory in self._shadows.values()):
            builder.barrier("workgroup", "acq_rel")

    def give(self, builder: Builder, load: Access, index: Value, amounts: Sequence[Value | None]) -> None:
        type = gradient_type(load.type)
        filled = [amount or constant(type, -0.0) for amount in amounts]
        for first, at, count in self._runs(builder, load, index):
            if not any(amounts[first : first + count]):
                continue
            if load not in self._repeated:
                self._add(builder, load, at, filled[first : first + count])
                continue
            variables = [Var(type, "total") for _ in range(count)]
            fresh = _Total(load, at if isinstance(at, Const) else None, Var(at.type), variables)
            total = self._totals.setdefault((self._repeated[load], first), fresh)
            builder.write(total.place, at)
            for var, amount in zip(total.amounts, filled[first:], strict=False):
                builder.write(var, builder.op("add", builder.read(var), amount))

    def hand_in(
        self, builder: Builder, gather: Callable[[Builder, Sequence[Value]], Sequence[Value]]
    ) -> None:
        """Comes last. `gather` gives one invocation the sums over several, so the rest need no atomic."""
        shared = [var for total in self._totals.values() if total.common for var in total.amounts]
        for type in dict.fromkeys(var.type for var in shared):
            alike = [var for var in shared if var.type is type]
            for some in (alike[first : first + _AT_ONCE] for first in range(0, len(alike), _AT_ONCE)):
                for var, amount in zip(some, gather(builder, [*map(builder.read, some)]), strict=True):
                    builder.write(var, amount)
        for load, common, place, variables in self._totals.values():
            amounts = [builder.read(var) for var in variables]
            # With none, the load may not have happened, and the index means nothing.
            is_due = functools.reduce(
                functools.partial(builder.op, "or"), [builder.op("ne", x, 0) for x in amounts]
            )
            with builder.when(is_due):
                self._add(builder, load, common or builder.read(place), amounts)

    def take(self, builder: Builder, write: Access, index: Value) -> list[Value]:
        shadow, type = self._shadows[write.memory], gradient_type(write.type)
        amounts, zero = list[Value](), constant(type, 0)
        for _, at, count in self._runs(builder, write, index):
            if write.op == "store" and not self._is_own(write):
                for each in _spread(builder, at, count):
                    amounts += builder.atomic(
                        "atomic_exchange", shadow, each, type, zero, scope=_scope(shadow)
                    )
                continue
            amounts += builder.load(shadow, at, type, count, [builder.read(self._is_sound)])
            if write.op == "store" and self._flow.region(write.memory) not in self._final:
                builder.store(shadow, at, *[zero] * count)
        return amounts

    def _add(self, builder: Builder, load: Access, index: Value, amounts: Sequence[Value]) -> None:
        shadow, type = self._shadows[load.memory], gradient_type(load.type)
        if load in self._offsets:
            self._send(builder, load, amounts)
            return
        if load in self._first:
            builder.store(shadow, index, *(builder.op("add", amount, 0.0) for amount in amounts))
            return
        if self._is_own(load) or (self.runs_alone and shadow.source and self._ownership.parts_lanes(load)):
            before = builder.load(shadow, index, type, len(amounts), [builder.read(self._is_sound)])
            builder.store(
                shadow, index, *(builder.op("add", *pair) for pair in zip(before, amounts, strict=True))
            )
            return
        if self._pairs_sums and shadow.source and load.type is F32 and len(amounts) > 1:
            # The load took them at once, so they are aligned.
            for n, at in enumerate(_spread(builder, index, len(amounts))[::2]):
                builder.atomic("atomic_add_pair", shadow, at, type, *amounts[2 * n : 2 * n + 2])
            return
        for at, amount in zip(_spread(builder, index, len(amounts)), amounts, strict=True):
            with builder.when(builder.op("ne", amount, 0)):
                builder.atomic("atomic_add", shadow, at, type, amount, scope=_scope(shadow))

    def _send(self, builder: Builder, load: Access, amounts: Sequence[Value]) -> None:
        (offset, first), is_fresh = (
            self._offsets[load],
            self._activity.is_fresh(self._flow.region(load.memory)),
        )
        inbox = replace(shadow := self._shadows[load.memory])
        self.inboxes[inbox] = Inbox(shadow, load.type, offset, is_fresh, len(load.results))
        for position, amount in enumerate(amounts, first):
            builder.atomic("atomic_add", inbox, constant(I32, position), load.type, amount)

    def _is_own(self, access: Access) -> bool:
        return access.memory.space == "local" or self._flow.region(access.memory) in self._owned

    def _runs(self, builder: Builder, access: Access, index: Value) -> list[tuple[int, Value, int]]:
        """Where its values are neighbours in the shadow: the number of the first, its index, and how many."""
        memory, count = access.memory, len(access.results) or len(access.args) - 1
        if memory.source and memory.element and access.type.bits >= 32 and shadow_scale(memory.element) > 1:
            scaled = (
                builder.op("mul", at, shadow_scale(memory.element)) for at in _spread(builder, index, count)
            )
            return [(number, at, 1) for number, at in enumerate(scaled)]
        return [(0, index, count)]


def _spread(builder: Builder, first: Value, count: int) -> list[Value]:
    return [builder.op("add", first, n, strict=True) if n else first for n in range(count)]


def _is_quicker_alone(instructions: int, atomics: int, cores: int) -> bool:
    """A processor takes an atomic lane by lane, and its locks cost as much as 200 vector instructions."""
    work = 3 * instructions
    return cores * (work + 16 * atomics) < work + 200 * atomics


def _scope(memory: Memory) -> Scope:
    return "workgroup" if memory.space == "shared" else "device"


def _shadow(memory: Memory) -> Memory:
    name, type = f"gradient of {memory.name}".removesuffix(" of "), memory.type and gradient_type(memory.type)
    source = memory.source and Source("array", shadow_of(memory.source.argument))
    shadow = Memory(name, memory.space, type, memory.length, source, scratch=memory.scratch, span=memory.span)
    if memory.element and shadow_scale(memory.element) == 1:
        shadow.element, shadow.shape, shadow.strides = memory.element, memory.shape, memory.strides
    return shadow
