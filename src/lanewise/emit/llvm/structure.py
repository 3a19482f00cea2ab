"""What the emitter must know of a kernel's control flow and variables before it writes any of them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from lanewise.ir.nodes import (
    Block,
    Break,
    If,
    Instr,
    KernelIR,
    Label,
    Loop,
    Statement,
    Sync,
    Value,
    Var,
    VarAccess,
)
from lanewise.ir.positions import checked_positions
from lanewise.ir.uniformity import Analysis, Uniformity, analyse
from lanewise.ir.walk import operands

Exits = dict[Label, bool]
"""The labels that code breaks out to, and for each, whether lanes may get there apart."""


@dataclass(slots=True)
class _Lifetime:
    depth: int
    """Of the innermost statement list that holds every access so far."""
    first: tuple[tuple[int, Statement], ...]
    """For each depth down to the first access, the number of the list and the statement in it."""
    last: Statement


class Structure:
    def __init__(self, kernel: KernelIR, is_scalar: bool = False) -> None:
        """Nothing varies in scalar code, which runs one invocation at a time."""
        self.divergent: set[Statement] = set()
        """An `If` whose lanes may part, and a `Block` or `Loop` whose lanes may reach its end apart."""
        self.leaky: set[Statement] = set()
        """Statements that some lanes may break out of while others go on."""
        self.suspending: set[Statement] = set()
        """Statements that hold a workgroup barrier, in a workgroup of several subgroups."""
        self.used: set[Value] = set()
        self.born: dict[Statement, list[Var]] = defaultdict(list)
        """The variables whose values matter from the start of a statement."""
        self.dead: dict[Statement, list[Var]] = defaultdict(list)
        """Those whose values no longer matter after it."""
        self.positions = checked_positions(kernel) if is_scalar else set()
        """Indices that are counted from the end in a branch of their own, which a processor can predict."""
        self._uniformity = Analysis({}) if is_scalar else analyse(kernel)
        self._several = kernel.threads > kernel.subgroup_size
        self._path: list[tuple[int, Statement]] = []
        self._lists = 0
        self._lifetimes: dict[Var, _Lifetime] = {}
        self._visit_all([kernel.body])
        for var, lifetime in self._lifetimes.items():
            self.born[lifetime.first[lifetime.depth][1]].append(var)
            self.dead[lifetime.last].append(var)

    def varies(self, value: Value | Var) -> bool:
        return self._uniformity.of(value) is Uniformity.VARYING

    def _visit_all(self, statements: list[Statement]) -> Exits:
        self._lists += 1
        number, exits = self._lists, Exits()
        for statement in statements:
            self._path.append((number, statement))
            _merge(exits, self._visit(statement))
            self._path.pop()
        return exits

    def _visit(self, statement: Statement) -> Exits:
        self.used.update(operands(statement))
        match statement:
            case Break(label):
                return {label: False}
            case VarAccess(var=var):
                self._note_access(var)
                return {}
            case Sync(op="barrier", scope="workgroup") if self._several:
                self.suspending.update(outer for _, outer in self._path)
                return {}
            case Instr():
                return {}
            case If(condition, then, otherwise):
                exits = self._visit_all(then)
                _merge(exits, self._visit_all(otherwise))
                divergent = self.varies(condition)
            case Block(label, body) | Loop(label, body):
                exits = self._visit_all(body)
                divergent = exits.pop(label, False)
        if divergent:
            self.divergent.add(statement)
            exits = dict.fromkeys(exits, True)
        if any(exits.values()):
            self.leaky.add(statement)
        return exits

    def _note_access(self, var: Var) -> None:
        path = self._path
        if var not in self._lifetimes:
            self._lifetimes[var] = _Lifetime(len(path) - 1, tuple(path), path[-1][1])
        lifetime = self._lifetimes[var]
        depth = min(lifetime.depth, len(path) - 1)
        while path[depth][0] != lifetime.first[depth][0]:
            depth -= 1
        lifetime.depth, lifetime.last = depth, path[depth][1]


def _merge(exits: Exits, more: Exits) -> None:
    for label, apart in more.items():
        exits[label] = apart or exits.get(label, False)
