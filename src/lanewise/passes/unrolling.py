"""Unrolls the short `for` loops that NVIDIA's Vulkan compiler leaves alone.

Those are the loops with a collective, where the driver also works out in every iteration which lanes are
still there, and those that follow pointers and so may fault. The loop becomes one that takes several
iterations at a time, and then the original for those that are left.
"""

from __future__ import annotations

from lanewise.ir.builder import Builder
from lanewise.ir.copying import Copier
from lanewise.ir.counting import count_of
from lanewise.ir.nodes import Access, Break, If, KernelIR, Loop, Statement, Sync, VarAccess
from lanewise.ir.rewrite import rewrite
from lanewise.ir.uniformity import Uniformity, analyse
from lanewise.ir.walk import walk
from lanewise.passes.divergence import count_reductions

_TIMES = 4
_TIMES_WITH_REDUCTIONS = 8
"""In the branch that `secure_reductions` puts round the loop, each iteration costs as much as three."""
_LONGEST_BODY = 32


def unroll_short_loops(kernel: KernelIR) -> KernelIR:
    if not any(isinstance(each, Loop) and _gains(each) for each in walk([kernel.body])):
        return kernel
    analysis = analyse(kernel)
    # Lanes that counted differently would be in different loops, and would not meet at a collective.
    uneven = {
        loop.label
        for loop in walk([kernel.body])
        if isinstance(loop, Loop) and (count := count_of(loop)) and _holds_collective(loop)
        if Uniformity.VARYING in (analysis.of(count.current), analysis.of(count.stop))
    }

    def rule(builder: Builder, loop: Statement) -> tuple[()] | None:
        if (
            not isinstance(loop, Loop)
            or not _gains(loop)
            or loop.label in uneven
            or not (count := count_of(loop))
        ):
            return None
        test = next(statement for statement in loop.body if isinstance(statement, If))
        work = [statement for statement in loop.body if statement is not test]
        variables = {each.var: each.var for each in walk(work) if isinstance(each, VarAccess)}
        times = _TIMES_WITH_REDUCTIONS if count_reductions(loop) == 1 else _TIMES
        floor = count.stop.type.lowest + times - 1
        stop = builder.op("sub", builder.op("max", count.stop, floor), times - 1)
        with builder.loop("counted") as label:
            label.unroll = False
            with builder.when(builder.op("le", stop, builder.read(count.counter))):
                builder.leave(label)
            for _ in range(times):
                copier = Copier()
                copier.variables = variables
                builder.statements += copier.statements(work)
        builder.add(loop)
        return ()

    return rewrite(kernel, rule)


def _gains(loop: Loop) -> bool:
    if loop.trips == "unknown" or loop.label.unroll is not None:
        return False
    inside = list(walk(loop.body))
    # A local array stays in registers only if the driver unrolls the whole of a loop that indexes it.
    has_local = any(isinstance(each, Access) and each.memory.space == "local" for each in inside)
    if loop.trips == "constant" and (has_local or not count_reductions(loop)):
        return False
    exits = sum(isinstance(each, Break) and each.label is loop.label for each in inside)
    if len(inside) > _LONGEST_BODY or exits > 1 or any(isinstance(each, Loop) for each in inside):
        return False
    if any(isinstance(each, Sync) and each.scope != "subgroup" for each in inside):
        return False
    return _holds_collective(loop) or any(
        isinstance(each, Access) and each.memory.by_address for each in inside
    )


def _holds_collective(loop: Loop) -> bool:
    return any(isinstance(each, Sync) for each in walk(loop.body))
