"""Makes NVIDIA's Vulkan compiler believe that lanes differ where they do not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lanewise.dtypes import U32
from lanewise.ir.arguments import ZERO
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Access, KernelIR, Loop, Native, Statement, Sync, Value
from lanewise.ir.ops import REDUCTIONS
from lanewise.ir.rewrite import rewrite
from lanewise.ir.uniformity import Uniformity, analyse
from lanewise.ir.walk import instructions, walk
from lanewise.passes.predication import collectives

_WORTH_A_BRANCH = 3
"""Reductions in one iteration. For fewer, shuffles cost less than the driver's tracking of the lanes."""


def secure_reductions(kernel: KernelIR) -> KernelIR:
    """Works round `DriverBug.MISGUARDS_REDUCTIONS`. Predication has brought all lanes to each reduction.

    The driver guards the instruction with a test of whether its lanes are together. Where it knows that the
    whole subgroup makes that test, it may keep the outcome in a uniform predicate, which the instruction
    cannot name, and which so turns into the ordinary predicate of the same number. In a divergent branch it
    cannot know that. So a loop of reductions goes into a branch that seems to diverge, though all take it.
    Any other reduction is made of shuffles.
    """
    if not any(sync.op in REDUCTIONS for sync in collectives(kernel)):
        return kernel
    loops = {each.label: each for each in walk([kernel.body]) if isinstance(each, Loop)}
    chosen = {label for label, loop in loops.items() if count_reductions(loop) >= _WORTH_A_BRANCH}
    inside = (each for label in chosen for each in walk(loops[label].body))
    enclosed = {each.result for each in inside if isinstance(each, Sync)}

    def rule(builder: Builder, statement: Statement) -> Sequence[Value] | None:
        match statement:
            case Loop(label) if label in chosen:
                with builder.when(builder.op("eq", _varying_zero(builder), 0)) as branch:
                    builder.add(statement)
                # The driver would not count lanes that have nothing left to do.
                with builder.into(branch.otherwise):
                    builder.barrier("subgroup", "relaxed")
                return ()
            case Sync(op, (value,)) if op in REDUCTIONS and statement.result not in enclosed:
                return [_butterfly(builder, REDUCTIONS[op], value, kernel.subgroup_size)]
        return None

    return rewrite(kernel, rule)


def count_reductions(loop: Loop) -> int:
    """In an innermost loop that has no other collective, which would be slower in a divergent branch."""
    others = [each for each in walk(loop.body) if isinstance(each, Sync | Loop | Native)]
    return len(others) if all(isinstance(each, Sync) and each.op in REDUCTIONS for each in others) else 0


def _butterfly(builder: Builder, op: str, value: Value, lanes: int) -> Value:
    for step in range(lanes.bit_length() - 1):
        partner = builder.op("xor", builder.op("lane"), 1 << step)
        other = builder.collective("shuffle", "subgroup", builder.convert(value, U32), partner)
        value = builder.op(op, value, builder.convert(other, value.type))
    return value


def vary_increments(kernel: KernelIR) -> KernelIR:
    """Before lanes add the same amount to shared memory and use the results, the driver tests whether they
    all name one place. That takes longer than the addition, and seldom holds if the index varies."""
    used = {arg for instr in instructions(kernel) for arg in instr.args}
    additions = [
        instr
        for instr in instructions(kernel)
        if isinstance(instr, Access) and (instr.op, instr.memory.space) == ("atomic_add", "shared")
        if instr.type.is_integer and instr.result in used
    ]
    if not additions:
        return kernel
    varies = analyse(kernel).of
    scattered = {each.result for each in additions if varies(each.args[0]) is Uniformity.VARYING}

    def rule(builder: Builder, instr: Statement) -> Sequence[Value] | None:
        if not isinstance(instr, Access) or scattered.isdisjoint(instr.results):
            return None
        index, amount = instr.args
        amount = builder.op("add", amount, builder.convert(_varying_zero(builder), amount.type))
        builder.add(replace(instr, args=(index, amount)))
        return instr.results

    return rewrite(kernel, rule)


def _varying_zero(builder: Builder) -> Value:
    return builder.op("and", builder.convert(builder.op("local_index"), U32), ZERO)
