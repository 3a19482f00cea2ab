"""Makes control flow uniform wherever it may diverge and holds a collective.

The whole group then runs such code together, and a *predicate* says who would really have been there.

    If          both arms run, one after the other, each under its own predicate
    Break       sets the target's flag, if a collective is still to come before the target's end
    Loop        runs while `any` predicate holds
    collective  runs for all; votes and reductions count only those whose predicate holds
    the rest    runs inside one `If(predicate)` per stretch, unchanged within

The predicate after a construct is the one before it, less those whose flags it set. So lanes rejoin exactly
where the source says. Where control is uniform the predicate is the constant true, and nothing changes.

Arithmetic needs no guard, and nor does a write to a *spent* variable: one that those who are not there will
never read again. So a loop that only computes and votes has no branch left but its exit.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import replace
from itertools import groupby, takewhile

from lanewise.dtypes import BOOL
from lanewise.ir.builder import Builder, neutral
from lanewise.ir.nodes import (
    TRUE,
    Block,
    Break,
    Const,
    If,
    Instr,
    KernelIR,
    Label,
    Loop,
    Scope,
    Statement,
    Sync,
    Value,
    Var,
    VarAccess,
)
from lanewise.ir.ops import REDUCTIONS
from lanewise.ir.rewrite import rewrite
from lanewise.ir.uniformity import Uniformity, analyse
from lanewise.ir.walk import bodies, instructions, walk
from lanewise.machine import Target
from lanewise.passes.scoping import demote_escaping_values
from lanewise.traits import DriverBug


def collectives(kernel: KernelIR) -> list[Sync]:
    return [instr for instr in instructions(kernel) if isinstance(instr, Sync) and instr.is_collective]


def predicates_subgroups(kernel: KernelIR, target: Target) -> bool:
    """NVIDIA's Vulkan reconverges by itself, but reduces and matches quickly only if all lanes take part."""
    if target.subgroups == "reconverging" and target.has(DriverBug.MISGUARDS_REDUCTIONS):
        return any(sync.op in (*REDUCTIONS, "match") for sync in collectives(kernel))
    return target.subgroups == "plain"


def fold_converged(kernel: KernelIR) -> KernelIR:
    if not any(sync.op == "converged" for sync in collectives(kernel)):
        return kernel
    analysis = analyse(kernel)

    def rule(builder: Builder, statement: Statement) -> list[Value] | None:
        if isinstance(statement, Sync) and statement.op == "converged":
            return [Const(BOOL, analysis.control(statement) <= Uniformity.at(statement.scope))]
        return None

    return rewrite(kernel, rule)


def predicate(kernel: KernelIR, group: Scope, scopes: tuple[Scope, ...]) -> KernelIR:
    """Afterwards a whole `group` reaches each collective of `scopes` together."""
    chosen = [sync for sync in collectives(kernel) if sync.scope in scopes]
    if not chosen:
        return kernel
    predicator = _Predicator(kernel, group, chosen)
    if not any(map(predicator.may_diverge, chosen)):
        return kernel
    predicator.number([kernel.body])
    predicator.find_flags(kernel.body, 0, -1)
    predicator.holder(kernel.body, TRUE, set())
    (body,) = predicator.builder.statements
    assert isinstance(body, Block)
    return demote_escaping_values(replace(kernel, body=body))


def _only_computes(statement: Statement) -> bool:
    return isinstance(statement, VarAccess) or (isinstance(statement, Instr) and statement.is_pure)


def _is_harmless(statement: Statement, spent: Set[Var]) -> bool:
    """Whether those who are not there may run it too."""
    if isinstance(statement, If):
        return all(_is_harmless(inner, spent) for inner in (*statement.then, *statement.otherwise))
    if isinstance(statement, VarAccess) and statement.op == "write":
        return statement.var in spent
    return _only_computes(statement)


def _speculated(statement: Statement) -> Statement:
    """An op may overflow for those who are not there."""
    if isinstance(statement, If):
        then, otherwise = ([*map(_speculated, body)] for body in bodies(statement))
        return If(statement.condition, then, otherwise, statement.span)
    may_wrap = isinstance(statement, Instr) and statement.strict and statement.result.type.is_integer
    return replace(statement, strict=False) if isinstance(statement, Instr) and may_wrap else statement


def _count_uses(statements: list[Statement], *ops: str) -> Counter[Var]:
    return Counter(x.var for x in walk(statements) if isinstance(x, VarAccess) and x.op in ops)


class _Predicator:
    def __init__(self, kernel: KernelIR, group: Scope, chosen: list[Sync]) -> None:
        self.group = group
        self.analysis = analyse(kernel)
        self.builder = Builder(kernel.body.span)
        self.holders: set[Statement] = set(chosen)
        """The chosen collectives, and all that encloses one."""
        self.passed = 0
        self.passed_at: dict[Break | Label, int] = {}
        """How many collectives come before a `Break`, or before the end of a construct."""
        self.depths: dict[Label, int] = {}
        self.flags: dict[Label, Var] = {}
        self.sets: dict[Statement, dict[Label, None]] = {}
        """The enclosing constructs whose flags a statement may set."""
        self.accesses = _count_uses([kernel.body], "read", "write")
        self.reads = _count_uses([kernel.body], "read")
        self.renewed: Set[Var] = self.accesses.keys()
        """The variables that do not outlive one iteration of the innermost loop."""

    def may_diverge(self, statement: Sync | Break) -> bool:
        return self.analysis.control(statement) > Uniformity.at(self.group)

    def number(self, statements: list[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Instr):
                self.passed += statement in self.holders
                continue
            before = self.passed
            for body in bodies(statement):
                self.number(body)
            if self.passed > before:
                self.holders.add(statement)
            if not isinstance(statement, If):
                self.passed_at[statement if isinstance(statement, Break) else statement.label] = self.passed

    def find_flags(self, statement: Statement, depth: int, repeating: int) -> dict[Label, None]:
        """`repeating` is the depth of the innermost loop that holds a collective."""
        found = self.sets[statement] = {}
        if isinstance(statement, Break):
            label = statement.label
            skips_collective = (
                self.passed_at[statement] < self.passed_at[label] or self.depths[label] <= repeating
            )
            if skips_collective and self.may_diverge(statement):
                self.flags.setdefault(label, Var(BOOL, "left"))
                found[label] = None
            return found
        if isinstance(statement, Block | Loop):
            self.depths[statement.label] = depth
        if isinstance(statement, Loop) and statement in self.holders:
            repeating = depth
        for body in bodies(statement):
            for inner in body:
                if not isinstance(inner, Instr):
                    found |= self.find_flags(inner, depth + 1, repeating)
        if isinstance(statement, Block | Loop):
            found.pop(statement.label, None)
        return found

    def both(self, active: Value, condition: Value) -> Value:
        return condition if active is TRUE else self.builder.op("and", active, condition)

    def without(self, active: Value, labels: Iterable[Label]) -> Value:
        for label in labels:
            active = self.both(active, self.builder.op("not", self.builder.read(self.flags[label])))
        return active

    def own_variables(self, statements: list[Statement]) -> set[Var]:
        inside = _count_uses(statements, "read", "write")
        return {var for var, count in inside.items() if count == self.accesses[var]}

    def statements(self, statements: list[Statement], active: Value, spent: Set[Var] | None = None) -> Value:
        """Gives the predicate after them."""
        spent = self.own_variables(statements) if spent is None else spent
        for holds, stretch in groupby(statements, self.holders.__contains__):
            if holds:
                for statement in stretch:
                    self.holder(statement, active, spent)
                    active = self.without(active, self.sets.get(statement, ()))
            else:
                active = self.guarded(list(stretch), active, spent)
        return active

    def nested(self, statements: list[Statement]) -> list[Statement]:
        with self.builder.into([]) as rebuilt:
            self.statements(statements, TRUE)
        return rebuilt

    def holder(self, statement: Statement, active: Value, spent: Set[Var]) -> None:
        builder = self.builder
        builder.span = statement.span
        match statement:
            case Instr("ballot" | "any", (vote,)):
                builder.add(replace(statement, args=(self.both(active, vote),)))
            case Instr(op, (value,)) if op in REDUCTIONS and active is not TRUE:
                counted = builder.op("select", active, value, neutral(REDUCTIONS[op], value.type))
                builder.add(replace(statement, args=(counted,)))
            case Instr():
                builder.add(statement)
            case If(condition, then, otherwise, span):
                if active is TRUE and self.analysis.of(condition) <= Uniformity.at(self.group):
                    builder.add(If(condition, self.nested(then), self.nested(otherwise), span))
                else:
                    self.branch(statement, active, spent)
            case Block(label, body, span):
                with builder.into([]) as rebuilt:
                    if label in self.flags:
                        builder.write(self.flags[label], False)
                    self.statements(body, active)
                builder.add(Block(label, rebuilt, span))
            case Loop():
                self.loop(statement, active)

    def branch(self, branch: If, active: Value, spent: Set[Var]) -> None:
        """What the arms compute after their last collective stays one branch, which becomes a choice."""
        arms, tails = bodies(branch), []
        for arm in arms:
            length = 0 if self.sets[branch] else len([*takewhile(_only_computes, reversed(arm))])
            tails.append(arm[len(arm) - length :])
        conditions = branch.condition, self.builder.op("not", branch.condition)
        for arm, tail, condition in zip(arms, tails, conditions, strict=True):
            self.statements(
                arm[: len(arm) - len(tail)], self.both(active, condition), self.own_variables(arm)
            )
        if any(tails):
            self.guarded([If(branch.condition, tails[0], tails[1], branch.span)], active, spent)

    def loop(self, loop: Loop, active: Value) -> None:
        builder, running = self.builder, Var(BOOL, "running")
        shrinks = loop.label in self.flags or bool(self.sets[loop])
        if shrinks:
            builder.write(running, active)
        read_only_here = {
            var for var, count in _count_uses(loop.body, "read").items() if count == self.reads[var]
        }
        spent = read_only_here & self.renewed
        outer, self.renewed = self.renewed, self.own_variables(loop.body)
        with builder.into([]) as body:
            if loop.label in self.flags:
                builder.write(self.flags[loop.label], False)
            active = builder.read(running) if shrinks else active
            # The vote waits for the first collective, so that the loop's own test has been made by then.
            first = next(position for position, inner in enumerate(loop.body) if inner in self.holders)
            active = self.guarded(loop.body[:first], active, spent)
            if active is not TRUE:
                builder.span = loop.span
                with builder.when(builder.op("not", builder.collective("any", self.group, active))):
                    builder.leave(loop.label)
            active = self.statements(loop.body[first:], active, spent)
            if shrinks and not (body and isinstance(body[-1], Break)):
                builder.write(running, active)
        self.renewed = outer
        builder.add(replace(loop, body=body))

    def guarded(self, stretch: list[Statement], active: Value, spent: Set[Var]) -> Value:
        """Runs statements that hold no collective, and gives the predicate after them."""
        builder = self.builder
        labels = {label: None for statement in stretch for label in self.sets.get(statement, ())}
        if active is TRUE and not labels:
            builder.statements += stretch
            return active
        effects = [
            position for position, statement in enumerate(stretch) if not _is_harmless(statement, spent)
        ]
        start, end = (effects[0], effects[-1] + 1) if effects else (0, 0)
        self.speculate(stretch[:start], active)
        if core := stretch[start:end]:
            builder.span = span = core[0].span
            if labels:
                label = Label()
                core = [Block(label, self.flagging(core, label), span)]
            builder.statements += core if active is TRUE else [If(active, core, [], span)]
        active = self.without(active, labels)
        self.speculate(stretch[end:], active)
        return active

    def speculate(self, harmless: list[Statement], active: Value) -> None:
        self.builder.statements += harmless if active is TRUE else map(_speculated, harmless)

    def flagging(self, statements: list[Statement], stretch: Label) -> list[Statement]:
        """Makes the `Break`s that skip a collective set their flag and leave only their own stretch."""
        builder = self.builder
        with builder.into([]) as rebuilt:
            for statement in statements:
                match statement:
                    case _ if not self.sets.get(statement):
                        builder.add(statement)
                    case Break(label):
                        builder.write(self.flags[label], True)
                        builder.leave(stretch)
                    case If(condition, then, otherwise, span):
                        builder.add(
                            If(
                                condition,
                                self.flagging(then, stretch),
                                self.flagging(otherwise, stretch),
                                span,
                            )
                        )
                    case Block() | Loop():
                        builder.add(replace(statement, body=self.flagging(statement.body, stretch)))
        return rebuilt
