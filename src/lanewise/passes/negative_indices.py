"""Counts a checked index from the end with a minimum, where the front end compares and chooses.

As unsigned numbers, the lesser of `i` and `i + length` is `i` for any `i` from zero up, and `i + length` for
one from `-length` to -1. For an `i` below that both are out of range, and the check fails as it would have.
It is one instruction on Hopper and two elsewhere, in place of three, before each load of a gather.

This comes after the last check has been proved or kept, since a minimum hides the index's range.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Instr, KernelIR, Statement, Value
from lanewise.ir.positions import checked_positions
from lanewise.ir.rewrite import rewrite


def wrap_by_minimum(kernel: KernelIR) -> KernelIR:
    positions = checked_positions(kernel)

    def rule(builder: Builder, instr: Statement) -> Sequence[Value] | None:
        if not isinstance(instr, Instr) or positions.isdisjoint(instr.results):
            return None
        type = instr.result.type
        from_end, index = (builder.convert(each, type.unsigned) for each in instr.args[1:])
        return [builder.convert(builder.op("min", from_end, index), type)]

    return rewrite(kernel, rule) if positions else kernel
