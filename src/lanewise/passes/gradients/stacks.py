"""Keeps, for each iteration of a loop, the variables in which the forward sweep saves values.

An iteration starts by pushing what they hold, and the backward sweep pops that once it has undone the
iteration. So it does not matter how an iteration is left.

A short stack of known depth is a local array. Any other is in device memory. A *measurer*, which is the
forward sweep with a count in place of each push, tells the host how deep it must be. Where all invocations
together would need too much, the host launches the adjoint several times, each for some of the workgroups.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lanewise.dtypes import I32, U32
from lanewise.errors import Span
from lanewise.ir.builder import Builder, constant
from lanewise.ir.nodes import KernelIR, Memory, Param, Report, Statement, Value, Var, VarAccess
from lanewise.ir.walk import instructions
from lanewise.ir.words import from_words, to_words, word_count
from lanewise.layout import STACK, STACK_PLAN, Source
from lanewise.report import Message

_MOST_LOCAL_WORDS = 512
_DEEPEST = 1 << 30
"""Where a measurer stops counting, so that the count cannot wrap."""


@dataclass(eq=False)
class LoopFrame:
    """What one loop keeps."""

    span: Span
    outer: LoopFrame | None
    trips: int | None
    variables: list[Var] = field(default_factory=list)
    is_reversed: bool = False
    pushing: list[Statement] = field(default_factory=list)
    """The body of a block in the forward sweep, as `popping` is in the backward one."""
    popping: list[Statement] = field(default_factory=list)

    @property
    def words(self) -> int:
        return sum(word_count(var.type) for var in self.variables)


def still_needed(frames: Sequence[LoopFrame], adjoint: KernelIR, twins: Mapping[Var, Var]) -> list[LoopFrame]:
    """Leaves each frame only those of its variables, and of their `twins`, that the pruned `adjoint` uses."""
    used = {instr.var for instr in instructions(adjoint) if isinstance(instr, VarAccess)}
    for frame in frames:
        variables = frame.variables + [twins[var] for var in frame.variables if var in twins]
        frame.variables = [var for var in variables if var in used and frame.is_reversed]
    return [frame for frame in frames if frame.variables]


def fixed_depth(frames: Sequence[LoopFrame]) -> int | None:
    """The words of a local stack, if one will do."""
    total = 0
    for frame in frames:
        words = frame.words
        enclosing: LoopFrame | None = frame
        while enclosing:
            if enclosing.trips is None:
                return None
            words, enclosing = words * enclosing.trips, enclosing.outer
        total += words
    return max(total, 1) if total <= _MOST_LOCAL_WORDS else None


def measuring(frames: Sequence[LoopFrame], forward: list[Statement], kernel: KernelIR) -> list[Statement]:
    """Finds the greatest depth, and one past the greatest local index and workgroup that have any."""
    builder, top = Builder(kernel.body.span), Var(I32, "top")
    for frame in frames:
        with builder.into(frame.pushing):
            builder.write(top, builder.op("min", builder.op("add", builder.read(top), frame.words), _DEEPEST))
    builder.write(top, 0)
    builder.statements += forward
    sizes = Memory("stack sizes", "device", source=Source("array", STACK))
    is_first, group = builder.op("eq", index := builder.op("local_index"), 0), _flat_group(builder)
    depth = builder.read(top)
    width = builder.op("select", builder.op("lt", 0, depth), builder.op("add", index, 1), 0)
    groups = builder.op("select", is_first, builder.op("add", group, 1), 0)
    for position, size in enumerate((depth, width, groups)):
        (known,) = builder.atomic("atomic_load", sizes, at := constant(I32, position), I32)
        with builder.when(builder.op("lt", known, size)):
            builder.atomic("atomic_max", sizes, at, I32, size)
    return builder.statements


def stacking(
    frames: Sequence[LoopFrame], sweeps: list[Statement], kernel: KernelIR, local_words: int | None
) -> tuple[list[Statement], tuple[Message, ...], Memory]:
    """Gives the adjoint's statements, its messages and the stack."""
    builder, top, messages = Builder(kernel.body.span), Var(I32, "top"), list(kernel.messages)
    builder.write(top, 0)
    depth: Value
    column: Value
    pitch: Value
    if local_words:
        stack = Memory("stack", "local", U32, local_words, span=frames[0].span)
        depth, column, pitch = (constant(I32, number) for number in (local_words, 0, 1))
        body = builder.statements
    else:
        stack = Memory("stack", "device", source=Source("array", STACK))
        depth, width, _, groups = _plan()
        group, index = group_in_batch(builder), builder.op("local_index")
        column = builder.op("add", builder.op("mul", group, width), index)
        pitch = builder.op("mul", groups, width)
        depth = builder.op("select", builder.op("lt", index, width), depth, 0)
        with builder.when(builder.op("within", group, groups)) as branch:
            body = branch.then
    body += sweeps

    def place(level: Value, word: int) -> Value:
        return builder.op("add", builder.op("mul", builder.op("add", level, word), pitch), column)

    for frame in frames:
        builder.span = frame.span
        frame.pushing.clear()
        with builder.into(frame.pushing):
            builder.write(top, after := builder.op("add", level := builder.read(top), frame.words))
            if not local_words:
                text = "the stack of this loop's gradient overflowed: a race makes its length vary"
                messages.append(Message((text,), frame.span, MemoryError))
                builder.add(
                    Report("check", (builder.op("le", after, depth),), (), frame.span, len(messages) - 1)
                )
            words = [word for var in frame.variables for word in to_words(builder, builder.read(var))]
            for number, word in enumerate(words):
                builder.store(stack, place(level, number), word)
        with builder.into(frame.popping):
            fits = builder.op("within", builder.op("sub", after := builder.read(top), 1), depth)
            builder.write(top, level := builder.op("sub", after, frame.words))
            valid = [fits, builder.op("le", 0, level)]
            popped = (builder.load(stack, place(level, n), U32, valid=valid)[0] for n in range(frame.words))
            for var in frame.variables:
                builder.write(var, from_words(builder, popped, var.type))
    return builder.statements, tuple(messages), stack


def group_in_batch(builder: Builder) -> Value:
    """This workgroup's number among those that the host has told to run."""
    return builder.op("sub", _flat_group(builder), _plan()[2])


def _plan() -> list[Param]:
    return [Param(I32, Source("value", STACK_PLAN, part), True) for part in range(4)]


def _flat_group(builder: Builder) -> Value:
    flat: Value = constant(I32, 0)
    for axis in (2, 1, 0):
        flat = builder.op("mul", flat, Param(I32, Source("groups", part=axis), True))
        flat = builder.op("add", flat, builder.convert(builder.op(f"group_{'xyz'[axis]}"), I32))
    return flat
