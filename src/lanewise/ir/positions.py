"""Finds the indices that count from the end if they are negative, which the IR spells as a choice.

position = select(index < 0, index + length, index)
check within(position, length)
"""

from __future__ import annotations

from lanewise.ir.nodes import Const, Instr, KernelIR, Statement, Value
from lanewise.ir.walk import bodies, instructions, walk


def checked_positions(kernel: KernelIR) -> set[Value]:
    """The results of such choices. The test and the check are the two statements after each."""
    made = {result: instr for instr in instructions(kernel) for result in instr.results}
    return {
        position
        for construct in walk([kernel.body])
        for body in bodies(construct)
        for start in range(len(body))
        if (position := _checked_position(body[start : start + 3], made))
    }


def _checked_position(statements: list[Statement], made: dict[Value, Instr]) -> Value | None:
    """The result of the first, if it counts an index from the end, and nothing sees it before its check."""
    match statements:
        case [
            Instr("select", (is_negative, from_end, index), (position,)),
            Instr("within", (checked, length), (holds,)),
            Instr("check", (condition, *shown)),
        ] if checked is position and condition is holds and position not in shown:
            match made.get(is_negative), made.get(from_end):
                case Instr("lt", (tested, Const(value=0))), Instr("add", terms, strict=False) if (
                    tested is index and terms == (index, length)
                ):
                    return position
    return None
