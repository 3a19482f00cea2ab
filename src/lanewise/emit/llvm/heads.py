"""Takes the straight-line start of a kernel out of its scalar code, to run as vectors for a whole workgroup.

An invocation of scalar code mostly ends with a mispredicted branch. The processor has then done nothing of
the next one, and must wait for each step of a start such as `slot = hash(queries[i]) % len(keys)`. With a
*head* that has worked those out, the *tail* fetches its results at once.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from lanewise.dtypes import BOOL, I32
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Access, Break, Const, If, Instr, KernelIR, Loop, Memory, Statement, Value
from lanewise.ir.walk import free_values, memories, operands, walk


def split_head(kernel: KernelIR) -> tuple[KernelIR, KernelIR] | None:
    """The head and the tail, if the head has work to do on what it loads.

    They share a shared array for each value, and both come to those in the same order.
    """
    if any(memory.space == "shared" for memory in memories(kernel)):
        return None
    loops = (each for each in walk([kernel.body]) if isinstance(each, Loop))
    if any(isinstance(inner, Loop) for loop in loops for inner in walk(loop.body)):
        return None  # The start is then too small a part of an invocation to matter.
    loaded: set[Value] = set()
    """What is loaded, or computed from that. The tail computes the rest again."""

    def is_of_head(statement: Statement) -> bool:
        match statement:
            case If(condition, [Break(kernel.body.label)], []):
                return condition not in loaded
            case Access("load", memory=Memory(space="device" | "constant")):
                loaded.update(statement.results)
            case Instr(op) if statement.is_pure or op == "check":
                if not loaded.isdisjoint(operands(statement)):
                    loaded.update(statement.results)
            case _:
                return False
        return True

    head = list(takewhile(is_of_head, kernel.body.body))
    rest = kernel.body.body[len(head) :]
    if not any(isinstance(each, Instr) and each.is_pure and each.result in loaded for each in head):
        return None
    passed = [value for value in free_values(rest) if value in loaded]

    storing, loading = Builder(kernel.body.span), Builder(kernel.body.span)
    index = Value(I32)
    for builder in storing, loading:
        builder.add(Instr("local_index", (), (index,), builder.span))
    for value in passed:
        if value.type is BOOL:
            memory = Memory("passed", "shared", I32, kernel.threads)
            storing.store(memory, index, storing.op("select", value, Const(I32, 1), 0))
            loading.add(
                Instr("ne", (*loading.load(memory, index, I32), Const(I32, 0)), (value,), loading.span)
            )
        else:
            memory = Memory("passed", "shared", value.type, kernel.threads)
            storing.store(memory, index, value)
            loading.add(Access("load", (index,), (value,), loading.span, memory))
    again = [x for x in head if not isinstance(x, Instr) or (x.is_pure and x.result not in loaded)]
    return _with(kernel, head + storing.statements), _with(kernel, again + loading.statements + rest)


def _with(kernel: KernelIR, body: list[Statement]) -> KernelIR:
    return replace(kernel, body=replace(kernel.body, body=body))
