"""Lowers `check` and `print` to writes into the report buffer, for targets that cannot stop a launch.

A failed check sets its launch's stop word at once, so that those who wait for this invocation can give up.
The first to do so keeps its message and values in variables, and hands them in at the kernel's end, unless an
earlier launch has filled the record. Where nobody can wait, there is no stop word, and all try the record.

Without collectives the invocation then goes straight to that end. With them it must keep attending, so it
*goes on*: it stores nothing more, loads only from valid places, and loops notice the fault and leave. A
loop that can raise nothing looks once instead, and runs, with no guard on its loads, only if all is well.
If it counts its iterations, it looks only when they are many.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from lanewise import report
from lanewise.dtypes import BOOL, F32, I32, U32
from lanewise.ir.arguments import ALARM, FIRST_MESSAGE, REPORT, STOP, ticket_of
from lanewise.ir.builder import Builder, constant
from lanewise.ir.counting import Count, count_of
from lanewise.ir.nodes import (
    Access,
    Block,
    Break,
    Instr,
    KernelIR,
    Label,
    Loop,
    Memory,
    Report,
    Scope,
    Statement,
    Sync,
    Value,
    Var,
)
from lanewise.ir.rewrite import rewrite
from lanewise.ir.walk import bodies, instructions, walk
from lanewise.passes.predication import collectives

_POLL_INTERVALS = (1024, 32, 4, 1)
"""Iterations between looks at the stop word, by how deeply a loop holds other loops that look.
After a fault each level may run a full interval, so the product must stay small."""
_MOST_AT_ONCE = 64
"""Checks that get their own copy of the code that hands a fault in."""


def goes_on_after_faults(kernel: KernelIR, supports: Callable[[Instr], bool]) -> bool:
    refused = any(instr.op == "check" and not supports(instr) for instr in instructions(kernel))
    return refused and bool(collectives(kernel))


def allow_overflow(kernel: KernelIR) -> KernelIR:
    """For kernels that go on: an integer op is `strict` on the word of a check, which may have failed."""

    def rule(builder: Builder, instr: Statement) -> Sequence[Value] | None:
        if isinstance(instr, Instr) and instr.strict and instr.result.type.is_integer:
            return [builder.op(instr.op, *instr.args)]
        return None

    return rewrite(kernel, rule)


def lower_reports(
    kernel: KernelIR, supports: Callable[[Instr], bool], goes_on: bool, has_alarm: bool, at_once: bool
) -> KernelIR:
    """With `at_once`, a check in a loop hands its fault in on the spot and returns, if nobody can wait.

    A language with no jump out of nested loops must otherwise carry the fault's values through each of them.
    """
    refused = {
        instr.op for instr in instructions(kernel) if isinstance(instr, Report) and not supports(instr)
    }
    if not refused:
        return kernel
    buffer = Memory("report", "device", source=REPORT)
    faults = _Faults(kernel, buffer, goes_on, has_alarm, at_once) if "check" in refused else None

    def rule(builder: Builder, statement: Statement) -> Sequence[Value] | None:
        if isinstance(statement, Report) and statement.op == "print" and "print" in refused:
            with builder.when(builder.read(faults.ok) if faults and goes_on else constant(BOOL, True)):
                _log(builder, buffer, statement)
            return ()
        return faults.rule(builder, statement) if faults else None

    lowered = rewrite(kernel, rule)
    return faults.framed(lowered) if faults else lowered


def _words(builder: Builder, values: Sequence[Value]) -> list[Value]:
    words: list[Value] = []
    for value in values:
        if value.type.bits == 64:
            words += [builder.op("low_word", value), builder.op("high_word", value)]
        else:
            wide = {"f": F32, "i": I32}.get(value.type.kind, U32)
            words.append(builder.bitcast(builder.convert(value, wide), U32))
    return words


def record_word(builder: Builder, ticket: Value, word: int) -> Value:
    """The index in the report buffer of a word of this launch's record."""
    number = builder.convert(builder.op("and", ticket, report.RECORDS - 1), I32)
    return builder.op("add", builder.op("mul", number, report.RECORD_WORDS), word)


def who_faulted(builder: Builder, ticket: Value) -> dict[int, Value]:
    """The words of a record that name the launch and the invocation."""
    words = {report.FAULT_GROUP + n: builder.op(f"group_{axis}") for n, axis in enumerate("xyz")}
    local_index = builder.convert(builder.op("local_index"), U32)
    return {report.FAULT_LOCAL_INDEX: local_index, **words, report.FAULT_TICKET: ticket}


def _stop_word(builder: Builder, ticket: Value) -> tuple[Value, Value]:
    """Its index, and what it holds once this launch has faulted."""
    turn = builder.op(
        "and", builder.op("shr", ticket, report.RECORDS.bit_length() - 1), report.STOP_WORDS - 1
    )
    index = builder.op("add", record_word(builder, ticket, report.STOPS), builder.convert(turn, I32))
    return index, builder.op("or", ticket, 1)


def _log(builder: Builder, buffer: Memory, entry: Report) -> None:
    words = [builder.op("add", FIRST_MESSAGE, entry.message), *_words(builder, entry.args)]
    (start,) = builder.atomic(
        "atomic_add", buffer, constant(I32, report.LOG_USED), U32, constant(U32, len(words))
    )
    with builder.when(builder.op("le", start, report.LOG_WORDS - len(words))):
        for offset, word in enumerate(words, report.LOG):
            builder.store(buffer, builder.op("add", builder.convert(start, I32), offset), word)


@dataclass
class _Contents:
    """What a construct holds, at any depth."""

    atomics: bool = False
    checks: bool = False
    widest: Scope | None = None
    polling_depth: int = 0


class _Faults:
    def __init__(
        self, kernel: KernelIR, buffer: Memory, goes_on: bool, has_alarm: bool, at_once: bool
    ) -> None:
        self.buffer = buffer
        self.goes_on = goes_on
        self.has_alarm = has_alarm
        self.ticket, self.stop_ticket = ticket_of(kernel), ticket_of(kernel, STOP)
        self.end, self.body = Label(), kernel.body.label
        self.ok = Var(BOOL, "ok")
        self.message = Var(U32, "fault")
        """Its number, in an invocation that has a fault to hand in. Otherwise 0."""
        self.values: list[Var] = []
        self.polls: dict[Label, tuple[int, Scope | None]] = {}
        self.sound: dict[Label, Scope | None] = {}
        """The loops that run only if nobody has faulted."""
        self.unguarded: set[Value] = set()
        self.quiet: set[Label] = set()
        """The loops that can neither fault nor wait for another invocation."""
        self.plan_polls(kernel.body)
        if goes_on:
            self.find_sound_loops(kernel.body.body)
        self.has_stop_word = goes_on or bool(self.polls)
        looped = _checks_in_loops(kernel) if at_once and not self.has_stop_word else set()
        self.at_once = looped if len(looped) <= _MOST_AT_ONCE else set()
        """The conditions of the checks that hand their own faults in."""

    def plan_polls(self, construct: Statement) -> _Contents:
        contents = _Contents()
        for body in bodies(construct):
            for statement in body:
                if isinstance(statement, Instr):
                    contents.atomics |= statement.is_atomic
                    contents.checks |= statement.op in ("check", "native")
                    scope = (
                        statement.scope if isinstance(statement, Sync) and statement.is_collective else None
                    )
                else:
                    inner = self.plan_polls(statement)
                    contents.atomics |= inner.atomics
                    contents.checks |= inner.checks
                    contents.polling_depth = max(contents.polling_depth, inner.polling_depth)
                    scope = inner.widest
                if scope and contents.widest != "workgroup":
                    contents.widest = scope
        if isinstance(construct, Loop):
            if not contents.atomics and not contents.checks:
                self.quiet.add(construct.label)
            if self.goes_on and construct.trips != "constant":
                interval = _POLL_INTERVALS[min(contents.polling_depth, len(_POLL_INTERVALS) - 1)]
                self.polls[construct.label] = interval, contents.widest
                contents.polling_depth += 1
            elif construct.trips == "unknown" and contents.atomics:
                # It computes with sound values, so it can be stuck only by waiting for a faulted invocation.
                self.polls[construct.label] = _POLL_INTERVALS[0], None
        return contents

    def find_sound_loops(self, statements: list[Statement]) -> None:
        """Only outermost loops of unknown length, for which one trip to the stop word is cheap."""
        for statement in statements:
            if not isinstance(statement, Loop):
                for body in bodies(statement):
                    self.find_sound_loops(body)
                continue
            if statement.trips != "unknown" or statement.label not in self.quiet:
                continue
            inside = list(walk(statement.body))
            self.sound[statement.label] = self.polls[statement.label][1]
            self.unguarded.update(x.result for x in inside if isinstance(x, Access) and x.op == "load")
            for loop in (statement, *inside):
                if isinstance(loop, Loop):
                    self.polls.pop(loop.label, None)

    def rule(self, builder: Builder, statement: Statement) -> Sequence[Value] | None:
        match statement:
            case Loop(label) if label in self.sound:
                faulted = self.anyone_faulted(builder, self.sound[label])
                with builder.when(faulted):
                    builder.write(self.ok, False)
                with builder.when(builder.op("not", faulted)):
                    builder.add(statement)
                return ()
            case Access(op="load", args=(index, *_)) if statement.result in self.unguarded:
                builder.add(replace(statement, args=(index,)))
                return statement.results
            case Report(op="check"):
                self.check(builder, statement)
                return ()
            case Loop(label) if (
                label in self.polls and label in self.quiet and (count := count_of(statement))
            ):
                self.look_if_long(builder, statement, count)
                return ()
            case Loop(label) if label in self.polls:
                self.poll(builder, statement, *self.polls[label])
                return ()
            case Access(op="load", memory=memory, args=(index, *_)) if self.goes_on and memory.by_address:
                # After any fault an address may be wild, whatever was checked of it.
                return _only_if(builder, builder.read(self.ok), replace(statement, args=(index,)))
            case Access(op="load", args=(index, valid, *others)) if self.goes_on:
                # Not by `ok`, which varies: a uniform load must stay uniform.
                for other in others:
                    valid = builder.op("and", valid, other)
                return _only_if(builder, valid, replace(statement, args=(index,)))
            case Access(op, memory=memory) if (
                self.goes_on and op not in ("load", "forget") and not memory.scratch
            ):
                return _only_if(builder, builder.read(self.ok), statement)
        return None

    def check(self, builder: Builder, check: Report) -> None:
        failed = builder.op("not", check.args[0])
        if check.args[0] in self.at_once:
            with builder.when(failed):
                message = builder.op("add", FIRST_MESSAGE, check.message)
                self.hand_in(builder, message, _words(builder, check.args[1:]))
                builder.leave(self.body)
            return
        with builder.when(builder.op("and", failed, builder.read(self.ok)) if self.goes_on else failed):
            with builder.when(self.stop(builder)) if self.has_stop_word else nullcontext():
                builder.write(self.message, builder.op("add", FIRST_MESSAGE, check.message))
            words = _words(builder, check.args[1:])
            self.values += [Var(U32, "fault_value") for _ in words[len(self.values) :]]
            for var, word in zip(self.values, words, strict=False):
                builder.write(var, word)
            if self.goes_on:
                builder.write(self.ok, False)
            else:
                builder.leave(self.end)

    def stop(self, builder: Builder) -> Value:
        """Gives whether this is the launch's first fault."""
        index, stopped = _stop_word(builder, self.stop_ticket)
        (earlier,) = builder.atomic("atomic_exchange", self.buffer, index, U32, stopped)
        return builder.op("ne", earlier, stopped)

    def anyone_faulted(self, builder: Builder, scope: Scope | None) -> Value:
        # An invocation that is not `ok` has found the word set or has set it, so this covers it too.
        index, stopped = _stop_word(builder, self.stop_ticket)
        faulted = builder.op("eq", *builder.atomic("atomic_load", self.buffer, index, U32), stopped)
        return builder.collective("any", scope, faulted) if scope else faulted

    def poll(self, builder: Builder, loop: Loop, interval: int, scope: Scope | None) -> None:
        iterations = Var(U32, "iterations")
        builder.write(iterations, 0)
        with builder.into([]) as polling:
            builder.write(iterations, count := builder.op("add", builder.read(iterations), 1))
            is_due = builder.op("eq", builder.op("and", count, interval - 1), 0)
            with builder.when(is_due), builder.when(self.anyone_faulted(builder, scope)):
                if self.goes_on:
                    builder.write(self.ok, False)
                builder.leave(loop.label if self.goes_on else self.end)
        builder.add(replace(loop, body=polling + loop.body))

    def look_if_long(self, builder: Builder, loop: Loop, count: Count) -> None:
        """A quiet loop that counts can run too long only if its bounds came from a fault."""
        interval, scope = self.polls[loop.label]
        start, faulted = builder.read(count.counter), Var(BOOL, "faulted")
        distance = builder.convert(builder.op("sub", count.stop, start), start.type.unsigned)
        builder.write(faulted, False)
        with builder.when(
            builder.op("and", builder.op("lt", start, count.stop), builder.op("lt", interval, distance))
        ):
            builder.write(faulted, self.anyone_faulted(builder, scope))
        with builder.when(builder.read(faulted)) as branch:
            builder.write(self.ok, False)
        branch.otherwise.append(loop)

    def framed(self, kernel: KernelIR) -> KernelIR:
        """Puts the body between the setting up of the variables and the writing of the record."""
        body, builder = kernel.body, Builder(kernel.body.span)
        builder.write(self.ok, True)
        for var in (self.message, *self.values):
            builder.write(var, 0)
        # One who goes on may return with a record still to write. Otherwise a return stays a return.
        inner, outer = (body.label, self.end) if self.goes_on else (self.end, body.label)
        falls_off = not self.goes_on and not any(isinstance(last, Break) for last in body.body[-1:])
        builder.add(Block(inner, body.body + [Break(outer, body.span)] * falls_off, body.span))
        message = builder.read(self.message)
        with builder.when(builder.op("ne", message, 0)) if self.has_stop_word else nullcontext():
            self.hand_in(builder, message, [builder.read(var) for var in self.values])
        return replace(kernel, body=Block(outer, builder.statements, body.span))

    def hand_in(self, builder: Builder, message: Value, words: list[Value]) -> None:
        index, empty = record_word(builder, self.ticket, report.FAULT_MESSAGE), constant(U32, 0)
        (earlier,) = builder.atomic("atomic_cas", self.buffer, index, U32, empty, message)
        with builder.when(builder.op("eq", earlier, 0)):
            values = dict(enumerate(words, report.FAULT_VALUES))
            for word, value in (who_faulted(builder, self.ticket) | values).items():
                builder.store(self.buffer, builder.op("add", index, word), value)
            if self.has_alarm:
                alarm, one = Memory("alarm", "device", source=ALARM), constant(U32, 1)
                builder.atomic("atomic_add", alarm, constant(I32, 0), U32, one, order="release")


def _checks_in_loops(kernel: KernelIR) -> set[Value]:
    loops = (each for each in walk([kernel.body]) if isinstance(each, Loop))
    inside = (each for loop in loops for each in walk(loop.body))
    return {each.args[0] for each in inside if isinstance(each, Report) and each.op == "check"}


def _only_if(builder: Builder, condition: Value, access: Access) -> list[Value]:
    """The results are zero for those who skip the access."""
    variables = [Var(result.type) for result in access.results]
    for var in variables:
        builder.write(var, 0)
    with builder.when(condition):
        results = tuple(Value(result.type) for result in access.results)
        builder.add(replace(access, results=results))
        for var, result in zip(variables, results, strict=True):
            builder.write(var, result)
    return [builder.read(var) for var in variables]
