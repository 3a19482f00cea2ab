"""Walks a kernel and replaces each tile op, as the plan says."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from lanewise.ir.nodes import (
    Block,
    Call,
    If,
    Instr,
    KernelIR,
    Loop,
    Memory,
    Statement,
    TileAccess,
    TileType,
    Value,
    Var,
    VarAccess,
)
from lanewise.ir.walk import walk
from lanewise.passes.tiles import buffers, exchanges, loops, maps, windows
from lanewise.passes.tiles.buffers import Buffer
from lanewise.passes.tiles.code import WIDE, NoRoom, Region, Registers, TileBuilder
from lanewise.passes.tiles.layouts import COLUMNS, ROWS
from lanewise.passes.tiles.lookahead import Lookahead, Prefetch, ring, scout_for
from lanewise.passes.tiles.loops import Running, Scout
from lanewise.passes.tiles.planning import REDUCTIONS, TilePlan
from lanewise.passes.tiles.products.base import Errand, Whereabouts
from lanewise.passes.tiles.tidying import is_tiled, tiles_in, type_of
from lanewise.passes.tiles.windows import Window
from lanewise.traits import Ability


def expand(kernel: KernelIR, code: TileBuilder, plan: TilePlan, stages: int) -> KernelIR:
    if code.target.name == "cuda" and any(product.uses_buffers for product in plan.products.values()):
        code.begin()
    body = code.statements + _Expansion(code, plan, stages).statements(kernel.body.body)
    return replace(kernel, body=replace(kernel.body, body=body))


@dataclass
class _Schedule:
    """What the loops that are being expanded have arranged for the statements in them."""

    early: dict[Instr, Lookahead] = field(default_factory=dict)
    running: set[Instr] = field(default_factory=set)
    """The products of running sums, with the reads and writes of their variables."""
    lagging: set[Instr] = field(default_factory=set)
    """The products that go on into the next iteration."""
    refills: dict[Instr, Lookahead] = field(default_factory=dict)
    """The load or product at which each loop starts the loads of a later iteration."""
    storage: list[Memory | Region] = field(default_factory=list)


class _Expansion:
    def __init__(self, code: TileBuilder, plan: TilePlan, stages: int) -> None:
        self.code, self.plan, self.stages = code, plan, stages
        self.tiles: dict[Value, Whereabouts] = {}
        """Those that are still needed."""
        self.variables: dict[Var, Registers] = {}
        self.schedule = _Schedule()

    def statements(self, statements: list[Statement]) -> list[Statement]:
        code = self.code
        last_uses = dict(_uses(statements))
        own = [tile for x in statements if isinstance(x, Instr) for tile in tiles_in(x.results)]
        with code.into([]) as rebuilt:
            for position, statement in enumerate(statements):
                code.span = statement.span
                if isinstance(statement, Instr) and not is_tiled(statement):
                    if code.has_copies_under_way and (statement.is_ordered or statement.op == "native"):
                        code.finish_filling()  # Past a barrier, others may overwrite what is being copied.
                    code.add(statement)
                    continue
                self.statement(statement)
                for tile in own:
                    if last_uses.get(tile, position) <= position:
                        self.tiles.pop(tile, None)
                self.free_memory()
            code.finish_filling()
        return rebuilt

    def free_memory(self) -> None:
        live = [part for held in self.tiles.values() for part in held.storage]
        self.code.keep_only([*live, *(x.memory for x in self.variables.values()), *self.schedule.storage])

    def statement(self, statement: Statement) -> None:
        code = self.code
        if isinstance(statement, Instr):
            self.instruction(statement)
            return
        inside = list(walk([statement]))
        if not any(map(is_tiled, inside)):
            if not isinstance(statement, If) or any(type(x) not in (If, Instr, VarAccess) for x in inside):
                code.finish_filling()  # It may leave, or jump past the end of this list.
            code.add(statement)
            return
        code.finish_filling()
        # An array that is free now may be used again in a loop, before a variable's turn comes.
        for access in inside:
            if isinstance(access, VarAccess) and is_tiled(access):
                self.variable(access.var)
        match statement:
            case If(condition, then, otherwise, span):
                code.add(If(condition, self.statements(then), self.statements(otherwise), span))
            case Block():
                code.add(replace(statement, body=self.statements(statement.body)))
            case Loop():
                self.loop(statement)

    def variable(self, var: Var) -> Registers:
        if var not in self.variables:
            assert isinstance(var.type, TileType)
            self.variables[var] = self.code.registers(self.plan.layouts[var], var.type.element)
        return self.variables[var]

    def loop(self, loop: Loop) -> None:
        code, plan, schedule = self.code, self.plan, self.schedule
        sums, scout, kept = loops.running_sums(loop, plan), scout_for(code, plan, loop), len(schedule.storage)
        for running in sums:
            product = plan.products[running.product]
            product.enter(exchanges.in_layout(code, self.variable(running.read.var), product.layout), False)
            schedule.running.update(running)
            schedule.storage.append(product.sums.memory)
        ahead = self.run_loads_ahead(loop, scout, sums) if scout.loads and self.stages > 1 else None
        code.add(replace(loop, body=self.statements(loop.body)))
        if ahead:
            ahead.finish()
        if lagging := [running for running in sums if running.product in schedule.lagging]:
            plan.products[lagging[0].product].wait(0)
        # The loads' buffers can go, so that the sums have room to leave by.
        del schedule.storage[kept + len(sums) :]
        self.free_memory()
        for running in sums:
            product, variable = plan.products[running.product], self.variable(running.read.var)
            product.leave()
            if product.sums is not variable:
                exchanges.copy(code, product.sums, variable)
        del schedule.storage[kept:]

    def run_loads_ahead(self, loop: Loop, scout: Scout, sums: list[Running]) -> Lookahead:
        code, plan, schedule = self.code, self.plan, self.schedule
        later = loop.body[loop.body.index(scout.loads[0]) :]
        products = [x for x in later if isinstance(x, Instr) and x in plan.products]
        ahead: Lookahead
        if code.target.has(Ability.ASYNC_COPIES):
            is_lagging = self.may_lag(loop, scout, sums, products)
            schedule.lagging.update(products if is_lagging else ())
            ahead = ring(code, plan, scout, self.stages, is_lagging)
            schedule.refills[(products or scout.loads)[0]] = ahead
        else:
            ahead = schedule.refills[scout.loads[-1]] = Prefetch(code, plan, scout)
        schedule.early |= dict.fromkeys(scout.loads, ahead)
        schedule.storage += ahead.storage
        return ahead

    def errand_at(self, instr: Instr) -> Errand:
        return self.schedule.refills[instr].refill() if instr in self.schedule.refills else Errand()

    def may_lag(self, loop: Loop, scout: Scout, sums: list[Running], started: list[Instr]) -> bool:
        """Whether the loop's products are all running sums, whose factors outlive their iteration."""
        plan, inside = self.plan, set(walk(loop.body))
        if not inside.intersection(plan.products) == set(started) <= {running.product for running in sums}:
            return False
        if not started or not all(plan.products[product].is_asynchronous for product in started):
            return False
        sources = [plan.definitions[plan.source(factor)[0]] for x in started for factor in x.args[:2]]
        return all(source in scout.loads or source not in inside for source in sources) and not any(
            plan.takes_registers(product, 0) for product in started
        )

    def instruction(self, instr: Instr) -> None:
        code = self.code
        match instr:
            case VarAccess() if instr in self.schedule.running:
                pass
            case VarAccess(op="write", var=var, args=(tile,)):
                exchanges.copy(code, self.registers(tile), self.variable(var))
            case VarAccess(var=var):
                variable = self.variable(var)
                exchanges.copy(code, variable, copy := code.registers(variable.layout, variable.element))
                self.define(instr.result, copy)
            case TileAccess(op="tile_load"):
                self.load(instr)
            case TileAccess():
                self.store(Window.of(instr), self.registers(instr.args[-1]))
            case Call():
                tiles, layout = (
                    {x: self.registers(x) for x in tiles_in(instr.args)},
                    self.plan.layouts[instr.result],
                )
                self.define(
                    instr.result, maps.apply(code, instr, tiles, layout, bool(self.plan.users[instr.result]))
                )
            case Instr("tile_transpose", (tile,)):
                self.tiles[instr.result] = self.tiles[tile].transposed()
            case Instr("tile_product"):
                self.product(instr)
            case Instr(op, (tile,)):
                axis = (
                    COLUMNS if type_of(instr.result).shape[COLUMNS] < type_of(tile).shape[COLUMNS] else ROWS
                )
                self.define(instr.result, exchanges.reduce(code, REDUCTIONS[op], self.registers(tile), axis))

    def registers(self, tile: Value) -> Registers:
        registers = self.tiles[tile].registers
        assert registers is not None
        return registers

    def define(self, tile: Value, registers: Registers) -> None:
        """A factor goes to shared memory at once, which is outside the loop if it does not change there."""
        made = []
        for major in sorted(self.plan.in_buffers[tile]):
            made.append(Buffer.reserve(self.code, registers.element, registers.layout.shape, major))
            buffers.write(self.code, registers, made[-1])
            self.code.publish()
        self.tiles[tile] = Whereabouts(registers if tile in self.plan.in_registers else None, tuple(made))

    def load(self, load: TileAccess) -> None:
        code, plan, window, tile = self.code, self.plan, Window.of(load), load.result
        if ahead := self.schedule.early.get(load):
            buffer = ahead.arrive(load)
            self.errand_at(load).finish()
            held = buffers.read(code, buffer, plan.layouts[tile]) if tile in plan.in_registers else None
            self.tiles[tile] = Whereabouts(held, (buffer,), window if tile in plan.read_late else None)
            return
        made = []
        for major in sorted(plan.in_buffers[tile]):
            made.append(Buffer.reserve(code, window.element, window.shape, major))
            code.start_filling()
            buffers.copy_in(code, window, made[-1])
            code.has_copies_under_way |= code.target.has(Ability.ASYNC_COPIES)
        registers = windows.load(code, window, plan.layouts[tile]) if tile in plan.in_registers else None
        self.tiles[tile] = Whereabouts(registers, tuple(made), window if tile in plan.read_late else None)

    def store(self, window: Window, registers: Registers) -> None:
        """Narrow sums lie two to a lane. A trip through shared memory makes whole chunks of them."""
        code, size = self.code, window.element.size
        run, line = registers.layout.run(window.major) * size, window.shape[window.major] * size
        if code.target.name == "cuda" and window.is_aligned and size == 2 and 4 <= run < WIDE < line:
            code.finish_filling()
            try:
                buffer = Buffer.reserve(code, window.element, window.shape, window.major)
            except NoRoom:
                pass
            else:
                buffers.write(code, registers, buffer)
                code.finish_filling()
                buffers.copy_out(code, buffer, window)
                return
        windows.store(code, window, registers)

    def product(self, instr: Instr) -> None:
        code, product, schedule = self.code, self.plan.products[instr], self.schedule
        a, b = (
            held if self.plan.takes_registers(instr, which) else replace(held, registers=None)
            for which, held in enumerate(self.tiles[factor] for factor in instr.args[:2])
        )
        if instr not in schedule.running:
            sums = code.registers(product.layout, product.sizes.sum)
            for start in instr.args[2:]:
                exchanges.copy(code, self.registers(start), sums)
            product.enter(sums, from_zero=len(instr.args) == 2)
        errand = self.errand_at(instr)
        # Where code is waiting for an asynchronous product, all of it is started first.
        is_urgent = product.is_asynchronous and instr not in schedule.lagging
        product.multiply(a, b, Errand() if is_urgent else errand)
        errand.finish()
        if instr not in schedule.lagging:
            product.wait(0)
        if instr not in schedule.running:
            product.leave()
            self.define(instr.result, product.sums)


def _uses(statements: list[Statement]) -> Iterator[tuple[Value, int]]:
    """Each use of a tile at any depth, with the position of the statement that holds it."""
    for position, statement in enumerate(statements):
        for instr in walk([statement]):
            for tile in tiles_in(instr.args) if isinstance(instr, Instr) else ():
                yield tile, position
