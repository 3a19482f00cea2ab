"""Turns the adjoint of a stencil inside out, so that it needs neither atomics nor a cleared shadow.

If the grid has the shape of `x`, and invocation `i` loads only `x[i + c]` for a few constants `c`, then the
gradient of `x[i]` comes from the invocations `i - c` alone. So `i` does their backward steps itself:

    y[i] = x[i - 1] * x[i + 1]         shadow_x[i] = shadow_y[i + 1] * x[i + 2] + shadow_y[i - 1] * x[i - 2]

The sweeps send each load's gradient to an *inbox*, which is a stand-in for the shadow at one offset. The
adjoint is then copied for each offset, with the neighbour's ids, and keeps only what goes to that inbox.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from lanewise.dtypes import I32, U32, Scalar
from lanewise.errors import GradientError
from lanewise.ir.builder import Builder, constant
from lanewise.ir.copying import Copier
from lanewise.ir.nodes import (
    Access,
    Block,
    Const,
    Instr,
    KernelIR,
    Label,
    Memory,
    Param,
    Report,
    Statement,
    Sync,
    Value,
    Var,
)
from lanewise.ir.walk import instructions
from lanewise.passes.exits import exits_to_branches
from lanewise.passes.simplify import simplifier
from lanewise.report import Message

_ATOMIC_COST = 50
"""The instructions that a GPU runs in the time of one atomic sum."""


class Inbox(NamedTuple):
    """A sum into it has as its index the number of the float within the element."""

    shadow: Memory
    type: Scalar
    offset: tuple[int, ...]
    is_fresh: bool
    """Whether the shadow holds no gradient yet."""
    loaded: int
    """The floats that its load takes at once, which shows how aligned the array is."""


def gather(adjoint: KernelIR, inboxes: Mapping[Memory, Inbox], covered: Collection[str]) -> KernelIR | None:
    """None if the adjoint does more than send to the inboxes, or if its copies would cost more than atomics.

    The arrays `covered` have the shape of the grid.
    """
    adjoint = simplifier(trusting=False)(exits_to_branches(adjoint))
    before = list(instructions(adjoint))
    sums = [x for x in before if isinstance(x, Access) and x.memory in inboxes]
    if not all(x in sums or _can_be_done_by_others(x) for x in before):
        return None
    builder, threads = Builder(adjoint.body.span), adjoint.workgroup[-1]
    shadows = {inbox.shadow: inbox for inbox in inboxes.values()}
    totals = {x: [Var(inbox.type, "total") for _ in range(_width(inbox))] for x, inbox in shadows.items()}
    shape, ids = next(iter(shadows)).shape, _global_ids(builder, threads, len(adjoint.workgroup))
    # Once they have one shape between them, most checks of their bounds fold away.
    parameters = (
        x for instr in before for x in instr.args if isinstance(x, Param) and x.source.role == "shape"
    )
    lengths: dict[Value, Value] = {
        x: shape[x.source.part] for x in parameters if x.source.argument in covered
    }
    is_no_padding = builder.op("lt", builder.op("local_index"), threads)
    with builder.when(builder.op("and", is_no_padding, _is_within(builder, ids, shape))):
        for var in (var for variables in totals.values() for var in variables):
            builder.write(var, -0.0)
        for offset in dict.fromkeys(inboxes[x.memory].offset for x in sums):
            theirs = [builder.op("sub", *pair, strict=True) for pair in zip(ids, offset, strict=True)]
            own = {x: totals[inbox.shadow] if inbox.offset == offset else [] for x, inbox in inboxes.items()}
            with builder.when(_is_within(builder, theirs, shape)):
                copier = _Neighbour(builder, theirs, threads, own, adjoint.messages)
                copier.values.update(lengths)
                builder.add(Block(copier.end, copier.statements([adjoint.body]), builder.span))
        for shadow, inbox in shadows.items():
            _hand_in(builder, inbox, ids, [builder.read(var) for var in totals[shadow]])
    whole = replace(adjoint, body=Block(Label(), builder.statements, builder.span), runs_alone=False)
    whole = simplifier(trusting=False)(exits_to_branches(whole))
    return whole if len(list(instructions(whole))) <= len(before) + _ATOMIC_COST * len(sums) else None


def _can_be_done_by_others(instr: Instr) -> bool:
    if isinstance(instr, Access):
        return instr.memory.space == "local" or (instr.op == "load" and instr.memory.space != "shared")
    is_harmless = not instr.has_effect or instr.op in ("check", "assume", "write")
    return is_harmless and not isinstance(instr, Sync) and instr.op not in ("lane", "subgroup_id", "native")


def _width(inbox: Inbox) -> int:
    assert inbox.shadow.element
    return inbox.shadow.element.size // inbox.type.size


def _global_ids(builder: Builder, threads: int, rank: int) -> list[Value]:
    *outer, last = (builder.convert(builder.op(f"group_{axis}"), I32) for axis in "zyx"[-rank:])
    start = builder.op("mul", last, threads, strict=True)
    return [*outer, builder.op("add", start, builder.op("local_index"), strict=True)]


def _is_within(builder: Builder, ids: Sequence[Value], shape: Sequence[Value]) -> Value:
    each = [builder.op("within", *pair) for pair in zip(ids, shape, strict=True)]
    return reduce(partial(builder.op, "and"), each)


def _hand_in(builder: Builder, inbox: Inbox, ids: Sequence[Value], amounts: Sequence[Value]) -> None:
    index: Value = constant(I32, 0)
    for pair in zip(ids, inbox.shadow.strides, strict=True):
        index = builder.op("add", index, builder.op("mul", *pair, strict=True), strict=True)
    index = builder.op("mul", index, len(amounts), strict=True)
    count = math.gcd(inbox.loaded, len(amounts))
    for first in range(0, len(amounts), count):
        at = builder.op("add", index, first, strict=True)
        # Adding the positive zero turns the sum of nothing into what a cleared shadow would have held.
        earlier: Sequence[Value] = [constant(inbox.type, 0)] * count
        if not inbox.is_fresh:
            earlier = builder.load(inbox.shadow, at, inbox.type, count)
        builder.store(
            inbox.shadow, at, *(builder.op("add", *x) for x in zip(earlier, amounts[first:], strict=False))
        )


class _Neighbour(Copier):
    """Copies the adjoint as the invocation `ids` would run it. `totals` takes what goes to each inbox."""

    def __init__(
        self,
        builder: Builder,
        ids: Sequence[Value],
        threads: int,
        totals: Mapping[Memory, Sequence[Var]],
        messages: Sequence[Message],
    ) -> None:
        super().__init__()
        self.end, self._totals, self._messages = Label(), totals, messages
        group, local = (builder.op(op, ids[-1], threads) for op in ("quot", "rem"))
        start = builder.op("sub", ids[-1], local, strict=True)
        self._known: dict[tuple[object, ...], Value] = {
            ("local_index", I32): local,
            # So that the global id is not taken apart only to be put together again.
            ("mul", I32, group, constant(I32, threads)): start,
            ("add", I32, start, local): ids[-1],
        }
        for axis, number in zip("xyz", (group, *ids[-2::-1]), strict=False):
            self._known[f"group_{axis}", U32] = unsigned = builder.convert(number, U32)
            self._known["convert", I32, unsigned] = number

    def instruction(self, instr: Instr, copies: list[Statement]) -> None:
        builder, operands = Builder(instr.span), self.operands(instr.args)
        if instr.is_pure and (known := self._known.get((instr.op, instr.result.type, *operands))):
            self.values[instr.result] = known
        elif isinstance(instr, Report) and self._messages[instr.message].exception is not GradientError:
            # The launch itself has reported it.
            with builder.when(builder.op("not", operands[0])):
                builder.leave(self.end)
        elif isinstance(instr, Access) and instr.memory in self._totals:
            position, amount = operands
            assert isinstance(position, Const)
            if totals := self._totals[instr.memory]:
                var = totals[int(position.value)]
                builder.write(var, builder.op("add", builder.read(var), amount))
        else:
            super().instruction(instr, copies)
        copies += builder.statements
