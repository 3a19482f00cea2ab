"""Finds what makes a loop over products fast: loads that can run ahead, and sums that only products touch.

To load ahead, the loop must know where a later iteration's tiles lie. A *scout* finds that out. It is a copy
of just those statements that lead to the loads and the exits, with variables of its own, and it stays some
iterations in front. The loop has no barrier or tile store, so an early load gives the same result.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lanewise.dtypes import BOOL
from lanewise.ir.copying import Copier
from lanewise.ir.nodes import (
    Access,
    Block,
    Break,
    If,
    Instr,
    Loop,
    Statement,
    TileAccess,
    Value,
    Var,
    VarAccess,
)
from lanewise.ir.walk import walk
from lanewise.passes.tiles.code import TileBuilder, load_if
from lanewise.passes.tiles.planning import TilePlan, may_change
from lanewise.passes.tiles.tidying import is_tiled
from lanewise.passes.tiles.windows import Window


class Running(NamedTuple):
    """A sum that a loop only adds products to: `total += a @ b`."""

    read: VarAccess
    product: Instr
    write: VarAccess


class Coming(NamedTuple):
    """A load of a later iteration."""

    load: TileAccess
    window: Window
    is_reached: Value


def _exits(loop: Loop, statements: Sequence[Statement]) -> list[Break]:
    inner = {x.label for x in walk(loop.body) if isinstance(x, Block | Loop)}
    return [x for x in walk(statements) if isinstance(x, Break) and x.label not in inner]


def _ends_normally(loop: Loop) -> bool:
    """Whether whatever is put after the loop is sure to run."""
    return all(exit.label is loop.label for exit in _exits(loop, loop.body))


def running_sums(loop: Loop, plan: TilePlan) -> list[Running]:
    accesses: defaultdict[Var, list[VarAccess]] = defaultdict(list)
    for access in walk(loop.body) if _ends_normally(loop) else ():
        if isinstance(access, VarAccess) and is_tiled(access):
            accesses[access.var].append(access)
    found = []
    for pair in accesses.values():
        if [access.op for access in pair] != ["read", "write"]:
            continue
        read, write = pair
        product = plan.definitions[write.args[0]]
        if (
            product.op == "tile_product"
            and [arg is read.result for arg in product.args] == [False, False, True]
            and (plan.users[read.result], plan.users[product.result]) == ([product], [write])
            and all(each in loop.body for each in (read, product, write))
            and not _exits(loop, loop.body[loop.body.index(product) : loop.body.index(write)])
        ):
            found.append(Running(read, product, write))
    return found


class Scout:
    def __init__(self, loop: Loop, wanted: Iterable[TileAccess]) -> None:
        """It takes those of the loop's `wanted` loads that can run early."""
        self._loop = loop
        self._definitions = {result: x for x in loop.body if isinstance(x, Instr) for result in x.results}
        self._writes: defaultdict[Var, list[VarAccess]] = defaultdict(list)
        for write in walk(loop.body):
            if isinstance(write, VarAccess) and write.op == "write":
                self._writes[write.var].append(write)
        self._steps: set[Statement] = set()
        self.loads: list[TileAccess] = []
        if not _ends_normally(loop) or not all(map(self._follow_exit, loop.body)):
            return
        for load in wanted:
            if not may_change(loop.body, load.memory, by_others=True) and self._follow(load, load.args):
                self.loads.append(load)

    def _follow_exit(self, statement: Statement) -> bool:
        match _exits(self._loop, [statement]), statement:
            case [], _:
                return True
            case [exit], If(condition, then, otherwise) if exit in then + otherwise:
                return self._follow(statement, [condition])
        return False

    def _follow(self, statement: Statement, operands: Sequence[Value]) -> bool:
        """Takes a statement and all that leads to it, unless some of that cannot run early."""
        steps: set[Statement] = {statement}
        pending: list[Instr] = [self._definitions[x] for x in operands if x in self._definitions]
        while pending:
            if (instr := pending.pop()) in steps:
                continue
            if not _may_run_early(instr, self._loop):
                return False
            steps.add(instr)
            pending += [self._definitions[x] for x in instr.args if x in self._definitions]
            pending += self._writes.get(instr.var, ()) if isinstance(instr, VarAccess) else ()
        self._steps |= steps
        return True

    def start(self, code: TileBuilder) -> None:
        """Before the loop."""
        self._is_going = Var(BOOL, "more")
        code.write(self._is_going, True)
        self._variables: dict[Var, Var] = {}
        self._hoist_invariants(code)
        for access in self._loop.body:
            if access in self._steps and isinstance(access, VarAccess) and access.var not in self._variables:
                var = access.var
                self._variables[var] = Var(var.type, f"{var.name} ahead") if var in self._writes else var
                if var in self._writes:
                    code.write(self._variables[var], code.read(var))

    def _hoist_invariants(self, code: TileBuilder) -> None:
        """What is the same in every iteration is worked out once."""
        copier = Copier()
        for step in filter(self._steps.__contains__, self._loop.body):
            if isinstance(step, Instr) and step.is_pure and self._is_invariant(step.args, copier):
                _run_early(code, copier, step)
                self._steps.remove(step)
        self._invariants = copier.values
        for value in dict.fromkeys(x for load in self.loads for x in load.args if code.target.name == "cuda"):
            (known,) = copier.operands([value])
            if type(known) is Value and self._is_invariant([value], copier):
                self._invariants[value] = code.held(known)

    def _is_invariant(self, values: Sequence[Value], hoisted: Copier) -> bool:
        return all(value not in self._definitions or value in hoisted.values for value in values)

    def advance(self, code: TileBuilder) -> list[Coming]:
        """Goes through one more iteration, and gives its loads."""
        copier, coming = Copier(self._invariants.items()), []
        copier.variables = self._variables
        for step in filter(self._steps.__contains__, self._loop.body):
            if isinstance(step, TileAccess):
                window = Window.of(step, copier.operands(step.args))
                coming.append(Coming(step, window, code.read(self._is_going)))
            elif isinstance(step, If):
                (stays,) = copier.operands([step.condition])
                stays = code.op("not", stays) if _exits(self._loop, step.then) else stays
                code.write(self._is_going, code.both(code.read(self._is_going), stays))
            elif isinstance(step, Access):
                # The checks are left behind, and past the last iteration the index may be anything.
                index, *conditions = copier.operands(step.args)
                found = load_if(code, [code.read(self._is_going), *conditions], step, index)
                copier.values.update(zip(step.results, found, strict=True))
            elif isinstance(step, Instr):
                _run_early(code, copier, step)
        return coming


def _may_run_early(instr: Instr, loop: Loop) -> bool:
    """A position may come from a table, as that of a page or of a block of a sparse matrix does."""
    if instr not in loop.body:
        return False
    if isinstance(instr, Access) and instr.op == "load":
        memory = instr.memory
        return memory.space == "device" and not memory.by_address and not may_change(loop.body, memory)
    return instr.is_pure or isinstance(instr, VarAccess)


def _run_early(code: TileBuilder, copier: Copier, instr: Instr) -> None:
    copier.instruction(instr, code.statements)
    if isinstance(copy := code.statements[-1], Instr) and copy.strict and copy.result.type.is_integer:
        copy.strict = False  # The checks that rule out overflow are left behind.
