"""Spreads the atomic sums into a small shadow over several copies of it, which the host then adds up.

The gradient of a layer's weights is summed by every workgroup. A few kilobytes lie in only a few parts of a
GPU's cache, and those are then all that it waits for.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Access, Const, KernelIR, Statement, Value
from lanewise.ir.rewrite import rewrite
from lanewise.ir.walk import instructions
from lanewise.layout import shadow_of

COPIES = 16
PITCH = 1 << 17
"""The bytes from one copy to the next."""


def spread(adjoint: KernelIR, crowded: Collection[str]) -> tuple[KernelIR, frozenset[str]]:
    """Also gives those of the arrays `crowded` whose shadows it has spread. It takes the first copy."""
    accesses = [
        (x.memory.source.argument, x)
        for x in instructions(adjoint)
        if isinstance(x, Access) and x.memory.source
    ]
    chosen = {}
    for name in crowded:
        own = [access for argument, access in accesses if argument == shadow_of(name)]
        only_sums = all(x.op in ("atomic_add", "atomic_add_pair") for x in own)
        # At a constant index, a workgroup has added up its own terms already.
        if only_sums and not all(isinstance(x.args[0], Const) for x in own):
            chosen[shadow_of(name)] = name

    def rule(builder: Builder, access: Statement) -> Sequence[Value] | None:
        if not (
            isinstance(access, Access) and access.memory.source and access.memory.source.argument in chosen
        ):
            return None
        index, *amounts = access.args
        group = builder.op(
            "add", builder.op("group_x"), builder.op("add", builder.op("group_y"), builder.op("group_z"))
        )
        copy = builder.convert(builder.op("and", group, COPIES - 1), index.type)
        start = builder.op("mul", copy, PITCH // access.type.size)
        builder.add(access.using((builder.op("add", index, start), *amounts), access.results))
        return access.results

    return rewrite(adjoint, rule) if chosen else adjoint, frozenset(chosen.values())
