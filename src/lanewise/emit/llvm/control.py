"""Control flow and variables of one subgroup.

A uniform branch is a real one. Otherwise both arms run in turn under masks, and an arm that no lane takes is
skipped. Lanes that break out wait at the end of what they left. When no lane is active, control goes to the
nearest place where some may be waiting.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import cast

from lanewise.dtypes import BOOL
from lanewise.emit.llvm.function import StackSlot, size_of
from lanewise.emit.llvm.instructions import Instructions
from lanewise.emit.llvm.lanes import ALL, NONE, Lanes, element
from lanewise.emit.llvm.structure import Structure
from lanewise.emit.llvm.unanimity import unanimous
from lanewise.ir.counting import Count, count_of
from lanewise.ir.nodes import Access, Block, Break, If, Instr, Label, Loop, Statement, Var, VarAccess
from lanewise.ir.walk import walk

POLL_INTERVAL = 4096
"""Loop iterations between calls that ask whether the launch should stop."""
_MAX_SPECULATED = 12
"""An arm of this many plain instructions costs less than a mispredicted branch round it."""
_MAX_COPIED = 200


@dataclass(slots=True)
class _Region:
    """An open `Block`, `Loop` or arm."""

    label: Label | None
    end: str
    divergent: bool
    arrived: StackSlot | None
    """The lanes that have reached the end, where those may be fewer than the lanes that entered."""


@dataclass(slots=True)
class _Variable:
    slot: StackSlot
    divergence: int
    """The divergent regions that were open at its birth. Lanes that wait outside them never read it."""
    guess: int | None = None
    saved_at: int | None = None


class Control:
    def __init__(self, instructions: Instructions, structure: Structure) -> None:
        self.code = instructions.code
        self.instructions = instructions
        self.structure = structure
        self.resumptions: list[str] = []
        """For each barrier, the block at which a subgroup goes on after it."""
        self._regions: list[_Region] = []
        self._divergence = 0
        self._live: dict[Var, _Variable] = {}

    def statements(self, statements: list[Statement]) -> None:
        code, structure = self.code, self.structure
        for statement in (remaining := iter(statements)):
            for var in structure.born.get(statement, ()):
                slot = code.slot(code.wide(var.type) if structure.varies(var) else element(var.type))
                code.set(slot, NONE)
                self._live[var] = _Variable(slot, self._divergence)
            match statement:
                case VarAccess():
                    self._access(statement)
                case Instr() if statement in structure.suspending:
                    self._suspend()
                case Instr("select") if statement.result in structure.positions:
                    self._position(statement, cast(Instr, next(remaining)), cast(Instr, next(remaining)))
                case Instr():
                    self.instructions.write(statement)
                case If():
                    self._if(statement)
                case Loop() if count := self._bare_count(statement):
                    self._counted(statement, count)
                case Block() | Loop():
                    self._labelled(statement)
                case Break():
                    self._break(statement)
            for var in structure.dead.get(statement, ()):
                del self._live[var]

    def poll(self, iterations: str = "1") -> None:
        code, fuel = self.code, StackSlot("%fuel", "i32")
        code.set(fuel, left := code.let("i32", f"sub nsw i32 {code.get(fuel)}, {iterations}"))
        # Counting down to zero takes one instruction.
        code.branch(
            code.let("i1", f"icmp {'eq' if iterations == '1' else 'sle'} i32 {left}, 0"),
            ask := code.label(),
            onward := code.label(),
            False,
        )
        code.place(ask)
        code.set(fuel, str(POLL_INTERVAL))
        code.branch(code.let("i1", "call i1 %poll(ptr %thread) cold"), "stop", onward, False)
        code.place(onward)

    def _access(self, instr: VarAccess) -> None:
        code, type, variable = self.code, instr.var.type, self._live[instr.var]
        varies = self.structure.varies(instr.var)
        if instr.op == "read":
            read = Lanes(type, code.get(variable.slot), None if varies else 0, variable.guess)
            self.instructions.values[instr.result] = read
            return
        value = self.instructions.lanes(instr.args[0])
        text = code.spread(value) if varies else code.scalar(value)
        if varies and self._divergence > variable.divergence and code.mask != ALL:
            text = code.blend(type, text, code.get(variable.slot))
        variable.guess = value.likely_stride if type.is_integer else None
        code.set(variable.slot, text)

    def _position(self, choice: Instr, test: Instr, check: Instr) -> None:
        """An index that is in range as it is takes one comparison, and the load need not wait for that."""
        code, lanes = self.code, self.instructions.lanes
        index, length, kind = lanes(choice.args[2]), lanes(test.args[1]), element(choice.result.type)
        code.set(position := code.slot(kind), index.text)
        with code.when(
            code.let("i1", f"icmp uge {kind} {index.text}, {length.text}"), end := code.label(), False
        ):
            for instr in choice, test, check:
                self.instructions.write(instr)
            code.set(position, lanes(choice.result).text)
        code.fall_into(end)
        self.instructions.values[choice.result] = Lanes(index.type, code.get(position), 0)
        self.instructions.values[test.result] = code.constant(BOOL, True)

    def _if(self, branch: If) -> None:
        code, entered = self.code, self.code.mask
        condition = self.instructions.lanes(branch.condition)
        arrived = self._arrivals(branch)
        if branch in self.structure.divergent:
            taken, end = code.spread(condition), code.label()
            arms = (branch.then, True), (branch.otherwise, False)
            for arm, holds in arms:
                self._unmasked_copy(arm, condition, holds, _Region(None, end, True, arrived))
            for arm, holds in arms:
                if arm or arrived:
                    code.mask = entered
                    code.mask = code.active(taken, holds)
                    self._masked_arm(arm, arrived)
            code.fall_into(end)
        else:
            region = _Region(None, code.label(), False, arrived)
            with code.when(code.scalar(condition), region.end):
                self._within(region, branch.then)
            code.mask = entered
            self._within(region, branch.otherwise)
            code.fall_into(region.end)
        self._rejoin(branch, entered, arrived)

    def _unmasked_copy(self, arm: list[Statement], condition: Lanes, holds: bool, region: _Region) -> None:
        """All lanes take a guard on their index, but at an edge. Then its accesses need no mask."""
        code = self.code
        if code.mask != ALL:
            return
        inside = list(itertools.islice(walk(arm), _MAX_COPIED + 1))
        worthwhile = len(inside) <= _MAX_COPIED and any(isinstance(each, Access) for each in inside)
        if worthwhile and (everywhere := unanimous(code, condition, holds)):
            with code.when(everywhere, region.end, likely=True):
                self._within(region, arm)
            code.mask = ALL

    def _masked_arm(self, arm: list[Statement], arrived: StackSlot | None) -> None:
        code, region = self.code, _Region(None, self.code.label(), True, arrived)
        leaving = arm[-1] if arm and isinstance(arm[-1], Break) else None
        work = arm[:-1] if leaving else arm
        if len(work) <= _MAX_SPECULATED and all(map(self._harmless, work)):
            region.arrived = self._region_of(leaving.label).arrived if leaving else arrived
            self._within(region, work)
        else:
            code.go_on_if(code.any(code.mask), region.end)
            self._within(region, arm)
            code.fall_into(region.end)

    def _harmless(self, statement: Statement) -> bool:
        """Whether it may run with no lane active."""
        if isinstance(statement, VarAccess):
            return statement.op == "read" or self.structure.varies(statement.var)
        return isinstance(statement, Instr) and statement.is_pure

    def _bare_count(self, loop: Loop) -> Count | None:
        """That of a short innermost loop in scalar code, where a poll is much of an iteration."""
        if self.code.width > 1 or loop.label.unroll is False:
            return None
        inside = list(itertools.islice(walk(loop.body), _MAX_COPIED + 1))
        if len(inside) > _MAX_COPIED or any(isinstance(each, Loop) for each in inside):
            return None
        return count_of(loop)

    def _counted(self, loop: Loop, count: Count) -> None:
        """With few iterations it polls for all at once, and runs a copy that LLVM is free to unroll."""
        code, kind = self.code, element(count.counter.type)
        start, stop = code.get(self._live[count.counter].slot), self.instructions.lanes(count.stop).text
        trips = code.let(kind, f"sub {kind} {stop}, {start}")
        with code.when(
            code.let("i1", f"icmp ult {kind} {trips}, {POLL_INTERVAL}"), end := code.label(), True
        ):
            self.poll(code.cast("trunc", kind, trips, "i32"))
            self._labelled(loop, polls=False)
        self._labelled(loop)
        code.fall_into(end)

    def _labelled(self, statement: Block | Loop, polls: bool = True) -> None:
        code, entered = self.code, self.code.mask
        divergent = statement in self.structure.divergent
        region = _Region(statement.label, code.label(), divergent, self._arrivals(statement))
        if isinstance(statement, Block):
            self._within(region, statement.body)
            code.jump(region.end)
        else:
            running = code.slot(code.mask_type) if divergent or region.arrived else None
            if running:
                code.set(running, entered)
            code.fall_into(again := code.label())
            if statement in self.structure.suspending:
                code.next_epoch()
            if running:
                code.mask = code.get(running)
            self._within(region, statement.body, arrives=False)
            if running:
                code.set(running, code.mask)
            if polls:
                self.poll()
            code.jump(again)
        code.place(region.end)
        self._rejoin(statement, entered, region.arrived)

    def _break(self, statement: Break) -> None:
        target = self._region_of(statement.label)
        self._arrive(target)
        self.code.jump(next(r for r in reversed(self._regions) if r is target or r.divergent).end)
        self.code.place(self.code.label())

    def _region_of(self, label: Label) -> _Region:
        return next(region for region in reversed(self._regions) if region.label is label)

    def _within(self, region: _Region, statements: list[Statement], arrives: bool = True) -> None:
        self._regions.append(region)
        self._divergence += region.divergent
        self.statements(statements)
        self._divergence -= region.divergent
        self._regions.pop()
        if arrives:
            self._arrive(region)

    def _arrivals(self, statement: Statement) -> StackSlot | None:
        if statement not in self.structure.leaky:
            return None
        self.code.set(slot := self.code.slot(self.code.mask_type), NONE)
        return slot

    def _arrive(self, region: _Region) -> None:
        code = self.code
        if slot := region.arrived:
            code.set(slot, code.let(slot.type, f"or {slot.type} {code.get(slot)}, {code.mask}"))

    def _rejoin(self, statement: Statement, entered: str, arrived: StackSlot | None) -> None:
        code = self.code
        code.mask = code.get(arrived) if arrived else entered
        if arrived and statement in self.structure.divergent:
            waiting = next(region for region in reversed(self._regions) if region.divergent)
            code.go_on_if(code.any(code.mask), waiting.end)

    def _suspend(self) -> None:
        """A workgroup barrier: hands over to the next subgroup. Every lane is here, so none is waiting."""
        code, homes = self.code, []
        for variable in self._live.values():
            slot = variable.slot
            if variable.saved_at is None:
                variable.saved_at = code.reserve(size_of(slot.type))
            homes.append((slot, variable.saved_at))
            code.do(f"store {slot.type} {code.get(slot)}, ptr {code.in_frame(variable.saved_at)}, align 1")
        self.resumptions.append(code.label())
        code.do(f"store i32 {len(self.resumptions)}, ptr %reached")
        code.jump("next_subgroup")
        code.place(self.resumptions[-1])
        code.next_epoch()
        code.mask = ALL
        for slot, offset in homes:
            code.set(slot, code.let(slot.type, f"load {slot.type}, ptr {code.in_frame(offset)}, align 1"))
        for region in self._regions:
            if region.arrived:
                code.set(region.arrived, NONE)
