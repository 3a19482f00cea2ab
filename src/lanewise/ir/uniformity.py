"""Which values are the same for a whole workgroup or subgroup, and where control flow is.

A value is uniform if it is the same *among those who compute it together*. So the counter of a loop
inside a divergent `if` is uniform: a variable's level heeds only the partings that end inside its home, the
innermost statement list that holds all its accesses. Whoever parted for longer never looks at it again.

The analysis builds a graph of what depends on what, and floods it once per level.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from lanewise.ir.nodes import (
    Access,
    Block,
    Break,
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
from lanewise.ir.walk import bodies, written_memories


class Uniformity(IntEnum):
    WORKGROUP = 0
    SUBGROUP = 1
    VARYING = 2

    @staticmethod
    def at(scope: Scope) -> Uniformity:
        return Uniformity.SUBGROUP if scope == "subgroup" else Uniformity.WORKGROUP


@dataclass(frozen=True)
class Analysis:
    levels: dict[object, Uniformity]

    def of(self, node: Value | Var) -> Uniformity:
        return self.levels.get(node, Uniformity.WORKGROUP)

    def control(self, statement: Sync | If | Block | Loop | Break) -> Uniformity:
        """The widest group that is sure to reach `statement` all together or not at all."""
        return self.levels.get(statement, Uniformity.WORKGROUP)


def analyse(kernel: KernelIR, doubted: Iterable[Value] = ()) -> Analysis:
    """The `doubted` values are taken to vary."""
    graph = _Graph(kernel)
    graph.visit([kernel.body])
    graph.sources[Uniformity.VARYING] += doubted
    levels: dict[object, Uniformity] = {}
    for level in [Uniformity.VARYING] if graph.one_subgroup else [Uniformity.VARYING, Uniformity.SUBGROUP]:
        pending = graph.sources[level]
        while pending:
            if (node := pending.pop()) not in levels:
                levels[node] = level
                pending += graph.dependents.get(node, ())
    return Analysis(levels)


def home_depths(kernel: KernelIR) -> dict[Var, int]:
    """How many constructs enclose each variable's home."""
    depths: dict[Var, int] = {}
    first_seen: dict[Var, int] = {}
    opened: list[int] = []
    clock = 0

    def visit(statements: list[Statement]) -> None:
        nonlocal clock
        opened.append(clock := clock + 1)
        for statement in statements:
            if isinstance(statement, VarAccess):
                first = first_seen.setdefault(statement.var, clock)
                depth = min(depths.get(statement.var, len(opened)), len(opened))
                while opened[depth - 1] > first:
                    depth -= 1
                depths[statement.var] = depth
            elif not isinstance(statement, Instr):
                for body in bodies(statement):
                    visit(body)
        opened.pop()

    visit(kernel.body.body)
    return depths


class _Graph:
    def __init__(self, kernel: KernelIR) -> None:
        self.homes = home_depths(kernel)
        self.written = written_memories(kernel)
        self.one_subgroup = kernel.threads == kernel.subgroup_size
        self.dependents: defaultdict[object, list[object]] = defaultdict(list)
        self.sources: defaultdict[Uniformity, list[object]] = defaultdict(list)
        self.partings: list[object] = []
        """For each enclosing construct, a node for what has parted those who will rejoin at its end."""
        self.depths: dict[Label, int] = {}

    def depend(self, node: object, causes: Iterable[object]) -> object:
        for cause in causes:
            self.dependents[cause].append(node)
        return node

    def visit(self, statements: list[Statement]) -> None:
        partings = self.partings
        for statement in statements:
            if isinstance(statement, Instr):
                self.instruction(statement)
                continue
            self.depend(statement, partings)
            match statement:
                case If(condition, then, otherwise):
                    partings.append(condition)
                    before = partings.copy()
                    self.visit(then)
                    after_then, partings[:] = partings.copy(), before
                    self.visit(otherwise)
                    for depth, parting in enumerate(after_then):
                        if parting is not before[depth]:
                            partings[depth] = self.depend(object(), (parting, partings[depth]))
                    partings.pop()
                case Block(label, body) | Loop(label, [*_, Break()] as body):
                    self.depths[label] = len(partings)
                    partings.append(object())
                    self.visit(body)
                    partings.pop()
                case Loop(label, body):
                    # A `Break` anywhere in a loop comes before all of its next iteration.
                    self.depths[label] = len(partings)
                    partings[:] = at_top = [*(self.depend(object(), [old]) for old in partings), object()]
                    self.visit(body)
                    for top, bottom in zip(at_top, partings, strict=True):
                        self.depend(top, [bottom])
                    partings.pop()
                case Break(label):
                    depth = self.depths[label]
                    partings[depth] = self.depend(object(), partings[depth:])

    def instruction(self, instr: Instr) -> None:
        causes: Iterable[object] = instr.args
        level = Uniformity.WORKGROUP
        match instr:
            case VarAccess(op="write", var=var):
                self.depend(var, (*instr.args, *self.partings[self.homes[var] :]))
            case VarAccess(var=var):
                causes = (var,)
            case Access(memory=memory):
                # Only a race could show two values at one place. Device memory gets no such credit once it
                # is written, since other workgroups are beyond any barrier.
                may_change = memory.space == "device" and memory in self.written
                if instr.op != "load" or memory.space == "local" or may_change:
                    level = Uniformity.VARYING
                elif memory.by_address:
                    # It may be in any array that is written, so no barrier is to rest on it.
                    level = Uniformity.VARYING if self.one_subgroup else Uniformity.SUBGROUP
            case Sync():
                self.depend(instr, self.partings)
                causes = instr.args if instr.op == "match" else instr.args[1:]  # a shuffle's lane
                if instr.op != "converged":
                    level = Uniformity.at(instr.scope)
            case Instr(op="local_index" | "lane" | "one_lane" | "native"):
                level = Uniformity.VARYING
            case Instr(op="subgroup_id"):
                level = Uniformity.SUBGROUP
        if level:
            self.sources[level] += instr.results
        for result in instr.results:
            self.depend(result, causes)
