"""Turns the bodies of functions that call one another into one loop over an explicit stack.

Each body is cut into *segments* at its calls, and at the joins of the constructs around them. An invocation
keeps the number of its next segment, and the loop runs whichever that is.

With no collective, invocations go their own ways, and those at different depths may share an instruction.
With one, promise 2 must hold, so each turn of the loop is for those in the deepest call who are earliest in
its source. As segments are numbered in source order, lanes then wait at every join for all who will come.
"""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from lanewise.dtypes import I32, U32, round_up
from lanewise.errors import CompileError
from lanewise.front.arrays import MAX_LOCAL_BYTES
from lanewise.front.context import Context
from lanewise.front.convert import from_words, to_words
from lanewise.ir.nodes import (
    FALSE,
    Block,
    Break,
    If,
    Instr,
    Label,
    Loop,
    Memory,
    Scope,
    Statement,
    Sync,
    Value,
    Var,
    VarAccess,
)
from lanewise.ir.walk import bodies, operands, walk


@dataclass(eq=False)
class Routine:
    """A function's body. It reads its arguments from variables, and writes its result to others."""

    name: str
    max_depth: int
    body: list[Statement] = field(default_factory=list)
    results: Sequence[Var] = ()


@dataclass(eq=False, slots=True)
class Call(Instr):
    """No pass ever sees one."""

    callee: Routine


@dataclass(eq=False)
class _Segment:
    body: list[Statement] = field(default_factory=list)
    live: dict[Var, None] = field(default_factory=dict)
    """What it, or what follows it in the same call, reads before writing. Ordered, as the cache needs."""


@dataclass(eq=False, slots=True)
class _Jump(Instr):
    """To `target`, by way of `callee` if there is one. With neither, a return."""

    target: _Segment | None = None
    callee: Routine | None = None


def run(cx: Context, routines: Sequence[Routine], depth: Var, least: Callable[[Scope, Value], Value]) -> None:
    """Calls the first routine. `depth` counts the calls that wait; `least` is a group's minimum."""
    everything = walk(statement for routine in routines for statement in routine.body)
    scopes = {x.scope for x in everything if isinstance(x, Sync) and x.op != "fence"}
    scope: Scope | None = "workgroup" if "workgroup" in scopes else "subgroup" if scopes else None
    cutter = _Cutter(cx, in_step=scope is not None)
    entries = {routine: cutter.cut_routine(routine) for routine in routines}
    segments = cutter.segments if scope else _straighten(cutter.segments, entries)
    _carry_values(cx, segments)
    _find_live(segments)
    _Machine(cx, segments, entries, depth).run(scope and functools.partial(least, scope))


class _Cutter:
    def __init__(self, cx: Context, in_step: bool) -> None:
        self.cx, self.in_step = cx, in_step
        self.segments: list[_Segment] = []
        self.ends: dict[Label, _Segment] = {}
        self.calling: set[Statement] = set()
        self.targets: set[_Segment | None] = set()

    def cut_routine(self, routine: Routine) -> _Segment:
        self.mark(routine.body)
        if (rest := self.cut(routine.body, self.begin(entry := _Segment()))) is not None:
            rest.append(self.jump(None))
        return entry

    def mark(self, statements: list[Statement]) -> bool:
        for statement in statements:
            marked = [self.mark(body) for body in bodies(statement)]
            if isinstance(statement, Call) or any(marked):
                self.calling.add(statement)
        return not self.calling.isdisjoint(statements)

    def begin(self, segment: _Segment) -> list[Statement]:
        self.segments.append(segment)
        return segment.body

    def jump(self, target: _Segment | None, call: Call | None = None) -> _Jump:
        self.targets.add(target)
        return _Jump(
            "jump", (), (), call.span if call else self.cx.span, target, call.callee if call else None
        )

    def join(self, end: _Segment, *paths: list[Statement] | None) -> list[Statement] | None:
        for path in paths:
            if path is not None:
                path.append(self.jump(end))
        return self.begin(end) if end in self.targets else None

    def cut(self, statements: list[Statement], into: list[Statement] | None) -> list[Statement] | None:
        """Gives the list in which control goes on, if it does."""
        for statement in statements:
            match statement:
                case _ if into is None:
                    break
                case Break(label):
                    into.append(self.jump(self.ends[label]) if label in self.ends else statement)
                    into = None
                case Call():
                    if self.in_step and into is not self.segments[-1].body:
                        # Calls from the two sides of a branch must not meet at the callee's start.
                        into.append(self.jump(alone := _Segment()))
                        into = self.begin(alone)
                    into.append(self.jump(after := _Segment(), statement))
                    into = self.begin(after)
                case If(condition, then, otherwise, span):
                    into.append(branch := If(condition, [], [], span))
                    arms = self.cut(then, branch.then), self.cut(otherwise, branch.otherwise)
                    into = self.join(_Segment(), *arms) if statement in self.calling else into
                case Block() | Loop() if statement not in self.calling:
                    into.append(copy := replace(statement, body=[]))
                    self.cut(statement.body, copy.body)
                case Block(label, body):
                    self.ends[label] = _Segment()
                    into = self.join(self.ends[label], self.cut(body, into))
                case Loop(label, body):
                    self.ends[label], top = _Segment(), _Segment()
                    if (bottom := self.cut(body, self.join(top, into))) is not None:
                        bottom.append(self.jump(top))
                    into = self.join(self.ends[label])
                case _:
                    into.append(statement)
        return into


def _straighten(segments: list[_Segment], entries: dict[Routine, _Segment]) -> list[_Segment]:
    """Where the order is free: fewer segments, in an order that lets one turn of the loop run many."""
    jumps = [x for segment in segments for x in walk(segment.body) if isinstance(x, _Jump)]
    resumed = [jump.target for jump in jumps if jump.callee and jump.target]
    ways_in = Counter(jump.target for jump in jumps)
    finished: list[_Segment] = []
    seen: set[_Segment] = set()

    def absorb(statements: list[Statement]) -> None:
        while statements and isinstance(last := statements[-1], _Jump) and last.target and not last.callee:
            if ways_in[last.target] > 1:
                break
            statements[-1:] = last.target.body
        for statement in statements:
            for body in bodies(statement):
                absorb(body)

    def visit(segment: _Segment) -> None:
        if segment in seen:
            return
        seen.add(segment)
        absorb(segment.body)
        for jump in reversed([x for x in walk(segment.body) if isinstance(x, _Jump)]):
            for onward in (
                [entries[jump.callee]] if jump.callee else [jump.target] if jump.target else resumed
            ):
                visit(onward)
        finished.append(segment)

    visit(segments[0])
    first = finished[::-1]
    # What follows a call that never returns still needs a number.
    for segment in resumed:
        visit(segment)
    return first + finished[len(first) :]


def _carry_values(cx: Context, segments: list[_Segment]) -> None:
    """A value that is used outside its own segment travels in a variable."""
    homes = {value: s for s in segments for x in walk(s.body) if isinstance(x, Instr) for value in x.results}
    wanted = {
        s: dict.fromkeys(v for x in walk(s.body) for v in operands(x) if homes.get(v, s) is not s)
        for s in segments
    }
    carriers = {value: Var(value.type) for values in wanted.values() for value in values}

    def rebuild(statements: list[Statement], renamed: dict[Value, Value]) -> None:
        for statement in statements:
            if isinstance(statement, Instr):
                statement.args = tuple([renamed.get(arg, arg) for arg in statement.args])
            elif isinstance(statement, If):
                statement.condition = renamed.get(statement.condition, statement.condition)
            for body in bodies(statement):
                with cx.into([]) as rebuilt:
                    rebuild(body, renamed)
                body[:] = rebuilt
            cx.add(statement)
            for result in statement.results if isinstance(statement, Instr) else ():
                if result in carriers:
                    cx.write(carriers[result], result)

    for segment in segments:
        with cx.into([]) as rebuilt:
            rebuild(segment.body, {value: cx.read(carriers[value]) for value in wanted[segment]})
        segment.body = rebuilt


def _find_live(segments: list[_Segment]) -> None:
    at_end: dict[Label, dict[Var, None]] = {}

    def before(statements: list[Statement], after: dict[Var, None]) -> dict[Var, None]:
        live = dict(after)
        for statement in reversed(statements):
            match statement:
                case _Jump(target=target, callee=callee):
                    live = dict.fromkeys(_kept(target, callee) if target else ())
                case VarAccess(op="write", var=var):
                    live.pop(var, None)
                case VarAccess(var=var):
                    live[var] = None
                case Break(label):
                    live = dict(at_end[label])
                case If(_, then, otherwise):
                    live = before(then, live) | before(otherwise, live)
                case Block(label, body) | Loop(label, body):
                    # A second iteration reads nothing before writing it that the first does not.
                    at_end[label] = live
                    live = before(body, live if isinstance(statement, Block) else {})
        return live

    changed = True
    while changed:
        changed = False
        for segment in reversed(segments):
            live = segment.live | before(segment.body, {})
            changed, segment.live = changed or len(live) > len(segment.live), live


def _kept(target: _Segment, callee: Routine | None) -> list[Var]:
    return [var for var in target.live if not (callee and var in callee.results)]


def _words(var: Var) -> int:
    return 2 if var.type.bits == 64 else 1


class _Machine:
    def __init__(
        self, cx: Context, segments: list[_Segment], entries: dict[Routine, _Segment], depth: Var
    ) -> None:
        self.cx, self.entries, self.depth = cx, entries, depth
        self.numbers = {segment: number for number, segment in enumerate(segments)}
        self.next, self.loop = Var(I32, "segment"), Label()
        everything = walk(statement for segment in segments for statement in segment.body)
        calls = [x for x in everything if isinstance(x, _Jump) and x.callee]
        self.saved = {call.target: _kept(call.target, call.callee) for call in calls if call.target}
        # With one call there is one place to return to. Else a frame starts with that place.
        self.header = int(len(self.saved) > 1)
        words = self.header + max((sum(map(_words, saved)) for saved in self.saved.values()), default=0)
        # Whole multiples of 16 bytes can move as such.
        self.width = round_up(words, 4) if words > 2 else words
        self.deepest = max(routine.max_depth for routine in entries)
        self.stack = Memory("stack", "local", U32, max(self.width * self.deepest, 1), span=cx.span)
        if self.stack.size > MAX_LOCAL_BYTES:
            message = f"{self.deepest:,} calls of {self.width * 4} bytes each need too large a stack"
            raise CompileError(f"{message}: the limit is {MAX_LOCAL_BYTES:,} bytes", "lower max_depth")

    def run(self, least: Callable[[Value], Value] | None) -> None:
        cx = self.cx
        arguments = next(iter(self.numbers)).live
        # A variable keeps its value between iterations only if it is also used outside the loop.
        others = {var: None for segment in self.numbers for var in segment.live if var not in arguments}
        for var in (self.next, *others):
            cx.write(var, 0)
        cx.add(loop := Loop(self.loop, [], cx.span))
        with cx.into(loop.body):
            chosen, mine = self.choose(least) if least else (None, None)
            for segment, number in self.numbers.items():
                with (
                    cx.when(cx.op("eq", chosen or cx.read(self.next), number)),
                    cx.when(mine) if mine else contextlib.nullcontext(),
                    cx.block() as end,
                ):
                    self.restore(self.saved.get(segment, []))
                    self.copy(segment.body, end)

    def choose(self, least: Callable[[Value], Value]) -> tuple[Value, Value]:
        """The segment whose turn it is, and whether this invocation takes part."""
        cx, bits = self.cx, len(self.numbers).bit_length()
        height = cx.op("sub", self.deepest, cx.read(self.depth))
        rank = cx.op("or", cx.op("shl", height, bits), cx.read(self.next))
        first = least(rank)
        return cx.op("and", first, (1 << bits) - 1), cx.op("eq", first, rank)

    def copy(self, statements: list[Statement], end: Label) -> None:
        cx = self.cx
        for statement in statements:
            if not isinstance(statement, _Jump):
                for body in bodies(statement):
                    with cx.into([]) as copied:
                        self.copy(body, end)
                    body[:] = copied
                cx.add(statement)
                continue
            outer, cx.span = cx.span, statement.span
            if not statement.target:
                self.leave_call()
            elif statement.callee:
                self.enter_call(statement.callee, statement.target)
            else:
                cx.write(self.next, self.numbers[statement.target])
            cx.leave(end)
            cx.span = outer

    def enter_call(self, callee: Routine, after: _Segment) -> None:
        cx = self.cx
        depth = cx.op("add", cx.read(self.depth), 1)
        if cx.checked:
            with cx.when(cx.op("le", callee.max_depth, depth)):
                message = f"{callee.name} is called over {callee.max_depth:,} deep, which is its max_depth"
                cx.check(FALSE, RecursionError, message)
                cx.leave(self.loop)
        words = [cx.number(U32, self.numbers[after]).value] * self.header
        words += [word for var in self.saved[after] for word in to_words(cx, cx.read(var))]
        for index, word in zip(self.frame(), words, strict=False):
            cx.store(self.stack, index, word)
        cx.write(self.depth, depth)
        cx.write(self.next, self.numbers[self.entries[callee]])

    def leave_call(self) -> None:
        cx = self.cx
        with cx.when(cx.op("eq", depth := cx.read(self.depth), 0)):
            cx.leave(self.loop)
        cx.write(self.depth, cx.op("sub", depth, 1))
        if self.header:
            cx.write(self.next, cx.convert(cx.load(self.stack, next(self.frame()), U32)[0], I32))
        else:
            cx.write(self.next, next((self.numbers[after] for after in self.saved), 0))

    def restore(self, saved: list[Var]) -> None:
        words = (self.cx.load(self.stack, index, U32)[0] for index in self.frame(self.header))
        for var in saved:
            self.cx.write(var, from_words(self.cx, words, var.type))

    def frame(self, first: int = 0) -> Iterator[Value]:
        """The indices of the words of the frame at the present depth."""
        start = self.cx.op("mul", self.cx.read(self.depth), self.width, strict=True)
        for word in range(first, self.width):
            yield self.cx.op("add", start, word, strict=True)
