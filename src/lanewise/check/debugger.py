"""`breakpoint()` in a kernel."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lanewise.check import findings
from lanewise.check.lanes import Array
from lanewise.check.machine import Frame, Step
from lanewise.dtypes import Type, leaves
from lanewise.ir.nodes import Breakpoint


def breakpoint_(instr: Breakpoint, slots: Sequence[int]) -> Step:
    span = instr.span.in_user_code()
    # Python's debugger stops in a frame that claims to be this line of the kernel, so `list` and `p` work.
    code = compile("\n" * (span.line - 1) + "breakpoint()\npass", span.file, "exec").replace(
        co_name=span.function
    )

    def step(frame: Frame) -> None:
        if frame.rehearsing:
            return
        columns = iter([frame.active.take(frame.values[slot]) for slot in slots])
        variables = {
            name: _gather(type, [next(columns) for _ in leaves(type)]) for name, type in instr.variables
        }
        with np.printoptions(threshold=16):
            print(f"{findings.workgroup(frame.launch, frame.first)}, local indices {frame.active.index}")
            for name, values in variables.items():
                print(f"  {name} = {values}")
        exec(code, {"np": np} | variables)

    return step


def _gather(type: Type, columns: list[Array]) -> Array:
    """An array with one value of `type` for each lane, from a column for each of its scalars."""
    rows = np.zeros((len(columns[0]), type.size), np.uint8)
    for (scalar, offset), column in zip(leaves(type), columns, strict=True):
        rows[:, offset : offset + scalar.size] = column.astype(scalar.numpy)[:, None].view(np.uint8)
    return np.frombuffer(rows.tobytes(), type.numpy)
