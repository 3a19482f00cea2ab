"""Lays out the block of bytes through which a launch passes its arguments.

The layout is read off the finished kernel: each `Param` and each array that is still used gets a slot. What
the passes have optimised away therefore costs a launch nothing. Wide slots come first, to need no padding.
"""

from __future__ import annotations

from typing import Any, cast

from lanewise.dtypes import U32, U64, Scalar, round_up
from lanewise.ir.builder import constant
from lanewise.ir.nodes import Const, Instr, KernelIR, Param, Report, Value
from lanewise.ir.walk import memories, operands, walk, written_memories
from lanewise.layout import Layout, Slot, Source, TensorMap

REPORT = Source("report")
FIRST_MESSAGE = Param(U32, Source("first_message"))
TICKET = Param(U32, Source("ticket"))
STOP = Param(U32, Source("stop"))
ALARM = Source("alarm")
ZERO = Param(U32, Source("zero"))


def ticket_of(kernel: KernelIR, slot: Param = TICKET) -> Value:
    return slot if kernel.has_ticket else constant(U32, 0)


def tensor_map_of(instr: Instr) -> TensorMap:
    known: list[Any] = [x.source if isinstance(x, Param) else cast(Const, x).value for x in instr.args]
    return TensorMap(*known)


def lay_out(kernel: KernelIR, *, describe: bool = False) -> Layout:
    """To `describe` is to pass every array's shape and strides, which the checker's reports need."""
    used = memories(kernel)
    types: dict[Source, Scalar] = {memory.source: U64 for memory in used if memory.source}
    for memory in used if describe else ():
        types.update((n.source, n.type) for n in memory.shape + memory.strides if isinstance(n, Param))
    written = {memory.source for memory in written_memories(kernel)} | {REPORT}
    maps = []
    for statement in walk([kernel.body]):
        types.update((arg.source, arg.type) for arg in operands(statement) if isinstance(arg, Param))
        if isinstance(statement, Report):
            types |= {REPORT: U64, FIRST_MESSAGE.source: U32}
            if statement.op == "check" and kernel.has_ticket:
                types[TICKET.source] = U32
        elif isinstance(statement, Instr) and statement.op == "tensor_map":
            maps.append(tensor_map_of(statement))
    slots, offset = [], 0
    for source in sorted(types, key=lambda source: -types[source].size):
        slots.append(Slot(source, types[source], offset, source in written or source.role == "address"))
        offset += types[source].size
    return Layout(
        slots=tuple(slots),
        size=round_up(max(offset, 1), 8),
        threads=kernel.threads,
        subgroup_size=kernel.subgroup_size if kernel.hardware_subgroups else None,
        shared_bytes=sum(memory.size for memory in used if memory.space == "shared"),
        tensor_maps=tuple(dict.fromkeys(maps)),
    )
