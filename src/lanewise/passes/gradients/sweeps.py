"""Builds the two halves of an adjoint.

The *forward sweep* is the kernel itself, with each result that cannot be computed again also written to a
variable: what variables and changing memory held, and what collectives gave.

The *backward sweep* has the kernel's tree in reverse. A list of statements is cut after each one that may
leave it. For each such *stretch*, the sweep computes its values again, goes through the later stretches if
control got that far, and then takes the backward step of each statement, last first:

    A                       values of A
    if c: break             if not c:
    B                           values of B; steps of B
                            steps of A

So the invocations that met at a collective meet again at its backward step. Both sweeps are written in full,
and whatever the gradient turns out not to need is removed afterwards.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Protocol

from lanewise.dtypes import BOOL, I32, Scalar
from lanewise.errors import GradientError
from lanewise.ir.builder import Builder, constant
from lanewise.ir.copying import Copier
from lanewise.ir.nodes import (
    Access,
    Block,
    Break,
    Const,
    If,
    Instr,
    Label,
    Loop,
    Scope,
    Statement,
    Sync,
    Value,
    Var,
    VarAccess,
)
from lanewise.ir.rewrite import rewrite_statements
from lanewise.ir.uniformity import Uniformity, analyse
from lanewise.ir.walk import walk
from lanewise.passes.gradients.activity import Activity, Flow, carriers
from lanewise.passes.gradients.loops import Shape, escapes, shape_of
from lanewise.passes.gradients.shadows import Shadows, gradient_type
from lanewise.passes.gradients.stacks import LoopFrame


class Calculus(Protocol):
    """Builds calls of the rules, which are written in the kernel language."""

    cores: int | None
    """Those of a processor that would share the adjoint. None for a GPU."""
    pairs_sums: bool
    is_exact: bool
    """Whether the kernel has exact sums, so that its gradient must have the same bits everywhere."""

    def slopes(self, builder: Builder, op: str, operands: Sequence[Value], result: Value) -> Sequence[Value]:
        """The derivative of a pure op's result by each operand."""

    def unshuffle(self, builder: Builder, value: Value, lane: Value) -> Value:
        """The sum of `value` over the lanes that name this one."""

    def gather(self, builder: Builder, values: Sequence[Value]) -> Sequence[Value]:
        """Of each group of invocations, one gets the sums of their values, and the others zero."""

    def minimum(self, builder: Builder, scope: Scope, value: Value) -> Value: ...


class Sweeps:
    def __init__(self, flow: Flow, activity: Activity, calculus: Calculus, covered: Collection[str]) -> None:
        self._flow, self._activity, self._calculus = flow, activity, calculus
        body = flow.kernel.body
        self._builder = builder = Builder(body.span)
        self._uniformity = analyse(flow.kernel)
        self.shadows = Shadows(flow, activity, calculus.cores, covered, calculus.pairs_sums)
        self.end = Label()
        self.refusal: GradientError | None = None
        self._frames: dict[Loop, LoopFrame] = {}
        self._shapes: dict[Loop, Shape] = {}
        self._enclosing: list[Loop] = []
        self._saved: dict[Value | Statement, Var] = {}
        """Holds a value, or whether control passed a statement."""
        self._trips: dict[Loop, Var] = {}
        self._again: dict[Value, Value] = {}
        """What stands in the backward sweep for each value of the kernel."""
        self._counters: dict[Value, Value] = {}
        self._gradients: dict[Value | Var, Var] = {}

        with builder.into([]) as saving:
            self._save_all([body])
        with builder.into([]) as steps:
            self._reverse(body.body)
        builder.span = body.span
        with builder.into([]) as self.forward:
            for var in (*self._saved.values(), *self._trips.values()):
                builder.write(var, 0)
            self.shadows.clear(builder)
            builder.statements += saving
        with builder.into([]) as self.backward:
            for node, var in self._gradients.items():
                if isinstance(node, Var):
                    builder.write(var, -0.0)
            builder.statements += steps
            self.shadows.hand_in(builder, calculus.gather)

    @property
    def frames(self) -> list[LoopFrame]:
        return list(self._frames.values())

    def _save_all(self, statements: list[Statement]) -> None:
        builder = self._builder
        for position, statement in enumerate(statements):
            builder.span = statement.span
            needs_flag = not isinstance(statement, Instr | Break) and bool(escapes(statement))
            if needs_flag := needs_flag and _leaves_when(statement) is None:
                self._saved[statement] = self._slot(BOOL, self._enclosing)
                builder.write(self._saved[statement], False)
            match statement:
                case Instr():
                    self._save(statement)
                case If(condition) if condition in self._flow.rules:
                    pass
                case If(condition, then, otherwise):
                    with builder.when(condition) as branch:
                        self._save_all(then)
                    with builder.into(branch.otherwise):
                        self._save_all(otherwise)
                case Block():
                    builder.add(block := replace(statement, body=[]))
                    with builder.into(block.body):
                        self._save_all(statement.body)
                case Loop():
                    self._save_loop(statement, shape_of(statement, statements[:position]))
                case Break():
                    builder.add(statement)
            if needs_flag:
                builder.write(self._saved[statement], True)

    def _save(self, instr: Instr) -> None:
        builder = self._builder
        if instr.op == "print":
            return
        builder.add(instr.using(self._operands(instr), instr.results) if instr.op == "replaced" else instr)
        if instr.op == "check":
            self.shadows.note_check(builder, instr.args[0])
        if self._can_repeat(instr):
            return
        loops = self._enclosing
        if isinstance(instr, VarAccess):
            # A loop that leaves the variable alone reads the same in every iteration.
            loops = [loop for loop in loops if instr.var in self._shapes[loop].written]
        for result in instr.results:
            self._saved[result] = self._slot(result.type, loops)
            builder.write(self._saved[result], result)

    def _operands(self, instr: Instr) -> tuple[Value, ...]:
        """In this adjoint. Those of `replaced` are the value to go on with, and the original."""
        if instr.op == "replaced":
            return instr.args[any(map(self._is_active, instr.args[2:]))], instr.args[0]
        return instr.args

    def _can_repeat(self, instr: Instr) -> bool:
        if isinstance(instr, VarAccess):
            return any(x in self._shapes[loop].counters for loop in self._enclosing for x in instr.results)
        if isinstance(instr, Access):
            return self._flow.is_unchanging(instr)
        if self._flow.kernel.fast_math and any(value.type.is_float for value in instr.args):
            # A driver may then round the two sweeps differently, and they must take the same decisions.
            return instr.is_pure and instr.result.type.is_float
        return instr.is_pure or instr.op in ("stop_gradient", "ruled", "replaced")

    def _slot(self, type: Scalar, loops: Sequence[Loop]) -> Var:
        """A variable to save in, which the innermost of `loops` keeps for each iteration."""
        var = Var(type, "saved")
        if loops:
            self._frames[loops[-1]].variables.append(var)
        return var

    def _save_loop(self, loop: Loop, shape: Shape) -> None:
        builder, outer = self._builder, self._frames[self._enclosing[-1]] if self._enclosing else None
        frame = self._frames[loop] = LoopFrame(
            loop.span, outer, shape.counted.known if shape.counted else None
        )
        self._shapes[loop] = shape
        if not shape.counted:
            self._trips[loop] = self._slot(I32, self._enclosing)
            builder.write(self._trips[loop], 0)
        self._enclosing.append(loop)
        builder.add(saving := replace(loop, body=[Block(Label(), frame.pushing, loop.span)]))
        with builder.into(saving.body):
            if not shape.counted:
                builder.write(self._trips[loop], builder.op("add", builder.read(self._trips[loop]), 1))
            self._save_all(loop.body)
        self._enclosing.pop()

    def _value(self, value: Value) -> Value:
        return self._again[value] if type(value) is Value else value

    def _has_steps(self, statements: Sequence[Statement]) -> bool:
        instrs = (each for each in walk(statements) if isinstance(each, Instr))
        return any(self._activity.has_step(each) or self.shadows.needs(each) for each in instrs)

    def _reverse(self, statements: list[Statement]) -> None:
        builder = self._builder
        stretches: list[tuple[list[Statement], list[Statement]]] = []
        """Each with the list that its steps go to."""
        with builder.into(builder.statements):
            while statements:
                leaving = (n for n, x in enumerate(statements, 1) if not isinstance(x, Instr) and escapes(x))
                length = next(leaving, len(statements))
                stretch, statements = statements[:length], statements[length:]
                stretches.append((stretch, builder.statements))
                for statement in stretch:
                    if isinstance(statement, Instr):
                        self._repeat(statement)
                if not self._has_steps(statements):
                    break
                builder.add(later := If(self._passed(stretch[-1]), [], [], builder.span))
                builder.statements = later.then
        for stretch, steps in reversed(stretches):
            with builder.into(steps):
                for statement in reversed(stretch):
                    builder.span = statement.span
                    self._step(statement)

    def _passed(self, statement: Statement) -> Value:
        if (truth := _leaves_when(statement)) is None:
            return self._builder.read(self._saved[statement])
        assert isinstance(statement, If)
        condition = self._value(statement.condition)
        return self._builder.op("not", condition) if truth else condition

    def _repeat(self, instr: Instr) -> None:
        """Gives its results their values again, and a gradient of nothing so far."""
        builder = self._builder
        builder.span = instr.span
        if not instr.results:
            return
        if instr.result in self._counters:
            results: Sequence[Value] = [self._counters[instr.result]]
        elif instr.result in self._saved:
            results = [builder.read(self._saved[result]) for result in instr.results]
        else:
            results = tuple([Value(result.type) for result in instr.results])
            builder.add(instr.using(tuple(map(self._value, self._operands(instr))), results))
        self._again.update(zip(instr.results, results, strict=True))
        for result in filter(self._is_active, instr.results):
            # Adding to this zero, unlike the positive one, changes nothing, so the first sum folds away.
            builder.write(self._gradient(result), -0.0)

    def _is_active(self, value: Value) -> bool:
        return value.type.is_float and value in self._activity

    def _gradient(self, node: Value | Var) -> Var:
        if node not in self._gradients:
            self._gradients[node] = Var(gradient_type(node.type), "gradient")
        return self._gradients[node]

    def _add(self, builder: Builder, node: Value | Var, amount: Value) -> None:
        if node.type.is_float and node in self._activity:
            var = self._gradient(node)
            builder.write(var, builder.op("add", builder.read(var), builder.convert(amount, var.type)))

    def _step(self, statement: Statement) -> None:
        builder = self._builder
        match statement:
            case Instr() if self.shadows.needs(statement):
                builder.add(statement.using((), ()))
            case Instr() if self._activity.has_step(statement):
                self._instruction(statement)
            case If(condition, rule) if condition in self._flow.rules:
                self._apply_rule(rule)
            case If(condition, then, otherwise) if self._has_steps([statement]):
                with builder.when(self._value(condition)) as branch:
                    self._reverse(then)
                with builder.into(branch.otherwise):
                    self._reverse(otherwise)
            case Block() if self._has_steps([statement]):
                self._reverse(statement.body)
            case Loop() if self._has_steps([statement]):
                self._reverse_loop(statement)

    def _instruction(self, instr: Instr) -> None:
        builder = self._builder
        given = [builder.read(self._gradient(x)) if self._is_active(x) else None for x in instr.results]
        match instr, given:
            case VarAccess("write", (value,), var=var), _:
                self._add(builder, value, builder.read(self._gradient(var)))
                builder.write(self._gradient(var), -0.0)
            case Access("load", (index, *_)), _:
                self.shadows.give(builder, instr, self._value(index), given)
            case Access("store" | "atomic_add", (index, *values)), _:
                taken = self.shadows.take(builder, instr, self._value(index))
                for value, amount in zip(values, taken, strict=True):
                    self._add(builder, value, amount)
            case VarAccess(var=var), [Value() as amount]:
                self._add(builder, var, amount)
            case Sync("shuffle", (value, lane)), [Value() as amount]:
                self._add(builder, value, self._calculus.unshuffle(builder, amount, self._value(lane)))
            case Instr("select", (condition, first, second)), [Value() as amount]:
                self._add(builder, first, builder.op("select", self._value(condition), amount, -0.0))
                self._add(builder, second, builder.op("select", self._value(condition), -0.0, amount))
            case Instr("convert" | "replaced", (value, *_)), [Value() as amount]:
                self._add(builder, value, amount)
            case Instr(op), [Value() as amount] if instr.is_pure and carriers(instr)[0].type.is_float:
                operands = [self._value(value) for value in instr.args]
                slopes = self._calculus.slopes(builder, op, operands, self._value(instr.result))
                for value, slope in zip(instr.args, slopes, strict=False):
                    if self._is_active(value):
                        self._add(builder, value, _scaled(builder, amount, slope))

    def _apply_rule(self, rule: list[Statement]) -> None:
        instrs = [each for each in walk(rule) if isinstance(each, Instr)]
        if not any(each.op == "cotangent" and self._is_active(each.args[0]) for each in instrs):
            return
        for access in (each for each in instrs if isinstance(each, Access) and each.memory.space == "device"):
            if not self._flow.is_unchanging(access):
                message = "a gradient's rule cannot write to a device array, or read one that is written"
                self.refusal = GradientError(message, "pass the function the elements", access.span)
        # The copy's operands are the backward sweep's values. Gradients are kept under the kernel's own.
        subjects = iter(
            [each.args[0] for each in instrs if each.op in ("cotangent", "contribute", "is_stored")]
        )

        def connect(builder: Builder, instr: Statement) -> Sequence[Value] | None:
            match instr:
                case Instr("cotangent", _, (result,)):
                    is_active = self._is_active(value := next(subjects))
                    return [builder.read(self._gradient(value)) if is_active else constant(result.type, 0)]
                case Instr("is_stored"):
                    return [constant(BOOL, self._activity.is_stored(next(subjects)))]
                case Instr("contribute", (_, amount)):
                    self._add(builder, next(subjects), amount)
                    return ()
            return None

        self._builder.statements += rewrite_statements(Copier(self._again.items()).statements(rule), connect)

    def _reverse_loop(self, loop: Loop) -> None:
        builder, count = self._builder, self._shapes[loop].counted
        body, pop = loop.body, Block(Label(), self._frames[loop].popping, loop.span)
        scope = self._scope_to_keep_in_step(loop)
        if count:
            start, stop = self._value(count.start), self._value(count.stop)
            trips = builder.op("select", builder.op("lt", start, stop), builder.op("sub", stop, start), 0)
        else:
            trips = builder.read(self._trips[loop])
        if is_peeled := count and not scope:
            # With its last test undone apart, the loop has no branch, and a driver can unroll it.
            position, test = next((n, x) for n, x in enumerate(body) if isinstance(x, If))
            self._reverse_iteration(loop, trips, body[:position] + test.then[:-1])
            body = body[:position] + body[position + 1 :]
        elif count:
            trips = builder.op("add", trips, 1)
        # Those who left a loop early must wait until the others have come back to the same iteration.
        most, undone = trips, Var(trips.type, "undone")
        if scope:
            most = builder.op("neg", self._calculus.minimum(builder, scope, builder.op("neg", trips)))
        # It counts upwards, as the later passes expect.
        builder.write(undone, 0)
        with builder.loop("constant" if isinstance(most, Const) else "counted") as label:
            label.unroll = loop.label.unroll
            builder.statements += [pop] if is_peeled else []
            with builder.when(builder.op("le", most, before := builder.read(undone))):
                builder.leave(label)
            builder.write(undone, after := builder.op("add", before, 1, strict=True))
            iteration = builder.op("sub", most, after, strict=True)
            with builder.when(builder.op("lt", iteration, trips)) if scope else nullcontext():
                self._reverse_iteration(loop, iteration, body)
                builder.statements += [] if is_peeled else [pop]
        self._frames[loop].is_reversed = True

    def _reverse_iteration(self, loop: Loop, iteration: Value, statements: list[Statement]) -> None:
        builder = self._builder
        for read, (start, step) in self._shapes[loop].counters.items():
            distance = builder.op("mul", builder.convert(iteration, read.type), self._value(step))
            self._counters[read] = builder.op("add", self._value(start), distance)
        self._reverse(statements)

    def _scope_to_keep_in_step(self, loop: Loop) -> Scope | None:
        inside = list(walk(loop.body))
        scopes = {each.scope for each in inside if isinstance(each, Sync) and each.is_collective}
        if not scopes:
            return None
        scope: Scope = "workgroup" if "workgroup" in scopes else "subgroup"
        labels = escapes(loop) | {loop.label}
        exits = (each for each in inside if isinstance(each, Break) and each.label in labels)
        return scope if any(self._uniformity.control(x) > Uniformity.at(scope) for x in exits) else None


def _leaves_when(statement: Statement) -> bool | None:
    """For a branch that leaves its list by one arm and never by the other, the truth that takes the first."""
    if isinstance(statement, If):
        for truth, arm in ((True, statement.then), (False, statement.otherwise)):
            other = statement.otherwise if truth else statement.then
            if arm and isinstance(arm[-1], Break) and not any(map(escapes, other)):
                return truth
    return None


def _scaled(builder: Builder, amount: Value, slope: Value) -> Value:
    """No gradient gives none, even where the slope is infinite, as for a square root that was not used."""
    if isinstance(slope, Const) and slope.value == -1:
        return builder.op("neg", amount)
    product = builder.op("mul", amount, slope)
    if isinstance(slope, Const) and math.isfinite(slope.value):
        return product
    return builder.op("select", builder.op("eq", amount, 0), amount, product)
