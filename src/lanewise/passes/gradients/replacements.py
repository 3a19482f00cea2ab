"""Finds what a value of an adjoint would have been, had no `replaced` changed anything.

Each float and truth that depends on a replacement gets a *twin*, which is computed in the same way from the
original. Branches and integers stay as the replacements made them. What comes out of memory or a collective
is its own twin, so the twins of all that follows from it are *inexact*. `rules` has the ops.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Access, Instr, KernelIR, Loop, Memory, Statement, Value, Var, VarAccess
from lanewise.ir.rewrite import rewrite
from lanewise.ir.walk import bodies, instructions
from lanewise.passes.simplify.dead_code import remove_dead_code


def resolve_replacements(
    adjoint: KernelIR, may_overlap: bool, variables: dict[Var, Var], stack: Memory | None
) -> KernelIR:
    """In an adjoint, `replaced` has the value to go on with, and then the original.

    It adds the twins of variables to `variables`. The `stack` must keep a twin after any that it keeps.
    """
    if not any(instr.op in ("replaced", "unreplaced") for instr in instructions(adjoint)):
        return adjoint
    changed, inexact = _trace(adjoint, may_overlap, stack)
    variables |= {var: replace(var) for var in changed if isinstance(var, Var) and var not in variables}
    twins: dict[Value, Value] = {}

    def twin(value: Value) -> Value:
        return twins.get(value, value)

    def add_twin(builder: Builder, instr: Statement) -> Sequence[Value] | None:
        match instr:
            case Instr("replaced", (_, original), (result,)):
                twins[result] = original
            case Instr("unreplaced", (value, otherwise)):
                builder.add(
                    instr.using((twin(otherwise if value in inexact else value), otherwise), instr.results)
                )
                return instr.results
            case VarAccess("write", (value,), var=var) if var in variables:
                builder.write(variables[var], twin(value))
            case VarAccess("read", var=var) if var in variables:
                twins[instr.result] = builder.read(variables[var])
            case Instr(_, operands, (result,)) if instr.is_pure and result in changed:
                twins[result] = Value(result.type)
                builder.add(instr.using(tuple(map(twin, operands)), (twins[result],)))
        return None

    def take_first(builder: Builder, instr: Statement) -> Sequence[Value] | None:
        return instr.args[:1] if isinstance(instr, Instr) and instr.op in ("replaced", "unreplaced") else None

    return remove_dead_code(rewrite(rewrite(adjoint, add_twin), take_first))


def _trace(adjoint: KernelIR, may_overlap: bool, stack: Memory | None) -> tuple[set[Hashable], set[Hashable]]:
    """The values, variables and memories that a replacement changes, and those whose twins are inexact."""
    changed, inexact = set[Hashable](), set[Hashable]()

    def follow(instr: Instr) -> None:
        sources: list[Hashable] = [*instr.args]
        users: list[Hashable] = [x for x in instr.results if not x.type.is_integer or not instr.is_pure]
        if isinstance(instr, VarAccess):
            (users if instr.args else sources).append(instr.var)
        elif isinstance(instr, Access) and instr.memory is not stack:
            place = "device" if may_overlap and instr.memory.space == "device" else instr.memory
            sources.append(place)
            users += [place] * instr.writes_memory
        if instr.op == "replaced" and inexact.isdisjoint(sources):
            changed.update(users if instr.args[0] != instr.args[1] else ())
        elif not changed.isdisjoint(sources):
            changed.update(users)
            if not (instr.is_pure or isinstance(instr, VarAccess)) or not inexact.isdisjoint(sources):
                inexact.update(users)

    def visit(statements: list[Statement]) -> None:
        """In order, since what is stored after a load does nothing to it, except in a loop."""
        for statement in statements:
            if isinstance(statement, Instr):
                follow(statement)
                continue
            before = None
            while before != (before := (len(changed), len(inexact))):
                for body in bodies(statement):
                    visit(body)
                if not isinstance(statement, Loop):
                    break

    visit(adjoint.body.body)
    return changed, inexact
