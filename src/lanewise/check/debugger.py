"""`breakpoint()` in a kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise.check import elements, findings
from lanewise.check.lanes import Array
from lanewise.check.machine import Frame
from lanewise.check.program import Step
from lanewise.dtypes import Type, leaves
from lanewise.ir.nodes import Breakpoint, Memory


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
            for name, array in (arrays := _arrays(frame)).items():
                print(f"  {name}: array of shape {array.shape}")
        exec(code, {"np": np} | arrays | _regroup(variables))

    return step


def _regroup(variables: dict[str, Array]) -> dict[str, Any]:
    """A tuple arrives as names such as `pair[0]`, and becomes a dict of its items by index."""
    grouped: dict[Any, Any] = {}
    for path, values in variables.items():
        name, *indices = path.replace("]", "").split("[")
        holder, (*outer, last) = grouped, (name, *map(int, indices))
        for key in outer:
            holder = holder.setdefault(key, {})
        holder[last] = values
    return grouped


def _arrays(frame: Frame) -> dict[str, Array]:
    """Copies of the arrays that the kernel uses. A local one has a row for each lane."""
    launch, arrays = frame.launch, {}
    parts: dict[str, list[Memory]] = {}
    for memory in launch.program.accesses:
        if memory.element is not None and memory.name and memory.space != "constant":
            parts.setdefault(memory.name, []).append(memory)
    for name, (memory, *others) in parts.items():
        assert memory.element is not None
        shape, size = elements.numbers(launch, memory.shape), memory.element.size
        if memory.space == "device":
            allocation, offset = launch.bindings[memory]
            strides = [stride * size for stride in elements.numbers(launch, memory.strides)]
            if allocation is not None:
                arrays[name] = np.ndarray(
                    shape, memory.element.numpy, allocation.data, offset, strides
                ).copy()
            continue
        owners = frame.active.index if memory.space == "local" else np.zeros(1, int)
        rows = np.zeros((len(owners), math.prod(shape), size), np.uint8)
        for part in memory, *(other for other in others if other.span == memory.span):
            assert part.type is not None
            columns = [
                offset + byte for offset in elements.offsets_held(part) for byte in range(part.type.size)
            ]
            held = frame.private(part).data.reshape(-1, part.length * part.type.size)[owners]
            rows[:, :, columns] = held.reshape(len(owners), -1, len(columns))[:, : rows.shape[1]]
        values = np.frombuffer(rows.tobytes(), memory.element.numpy)
        values = values.reshape(len(owners), *shape, *values.shape[1:])
        arrays[name] = values if memory.space == "local" else values[0]
    return arrays


def _gather(type: Type, columns: list[Array]) -> Array:
    """An array with one value of `type` for each lane, from a column for each of its scalars."""
    rows = np.zeros((len(columns[0]), type.size), np.uint8)
    for (scalar, offset), column in zip(leaves(type), columns, strict=True):
        rows[:, offset : offset + scalar.size] = column.astype(scalar.numpy)[:, None].view(np.uint8)
    return np.frombuffer(rows.tobytes(), type.numpy)
