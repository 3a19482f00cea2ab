"""The nodes of the IR: a tree of `If`, `Block`, `Loop`, `Break` and instructions over scalars.

Structure is the meaning. Invocations part at an `If` or a `Break`, and rejoin at the end of the
`If`, `Block` or `Loop` that they leave. A collective involves those that reach it together.

A `Value` is assigned once, and is visible from there to the end of its statement list. What leaves a
list goes through a `Var`. Structs, vectors, tuples and array views exist only in the front end.
The front end gives a `KernelIR` that calls `Function`s; the first passes leave one tree, with no `Call`.
Nodes are never changed once they are shared: passes build new ones.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, Self, TypeVar

from lanewise.dtypes import BOOL, Scalar, Type, round_up
from lanewise.errors import Span
from lanewise.ir.ops import Flag, ops_with
from lanewise.layout import Source
from lanewise.report import Message

T = TypeVar("T")
Order = Literal["relaxed", "acquire", "release", "acq_rel", "seq_cst"]
Scope = Literal["subgroup", "workgroup", "device", "system"]
Space = Literal["device", "shared", "local", "constant"]

_IMPURE, _EFFECTS, _ATOMICS = ops_with(~Flag(0)), ops_with(Flag.EFFECT), ops_with(Flag.ATOMIC)
_ORDERED, _COLLECTIVES, _HINTS = ops_with(Flag.ORDERED), ops_with(Flag.COLLECTIVE), ops_with(Flag.HINT)
_WRITES_MEMORY, _ADVICE = ops_with(Flag.WRITES_MEMORY), ops_with(Flag.ADVICE)


def is_acquire(order: Order) -> bool:
    return order in ("acquire", "acq_rel", "seq_cst")


def is_release(order: Order) -> bool:
    return order in ("release", "acq_rel", "seq_cst")


class TileType(Scalar):
    """That of a value which a whole workgroup holds together. Only the first passes see one."""

    element: Scalar
    shape: tuple[int, int]


@cache
def tile_type(element: Scalar, shape: tuple[int, int]) -> TileType:
    tile = TileType(f"{element}[{shape[0]}, {shape[1]}]", "t", 0)
    tile.element, tile.shape = element, shape
    return tile


class FragmentType(Scalar):
    """That of a small matrix which a subgroup holds together, in a way that only the driver knows."""

    element: Scalar
    shape: tuple[int, int]
    role: str
    """In a product: "first", "second" or "sum"."""


@cache
def fragment_type(element: Scalar, shape: tuple[int, int], role: str) -> FragmentType:
    fragment = FragmentType(f"{role} {element}[{shape[0]}, {shape[1]}]", "t", 0)
    fragment.element, fragment.shape, fragment.role = element, shape, role
    return fragment


@dataclass(eq=False, slots=True)
class Value:
    type: Scalar


@dataclass(eq=False, slots=True)
class Const(Value):
    """`value` is exactly representable in `type`. Constants with the same bits are equal."""

    value: bool | int | float

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Const) or self.type is not other.type:
            return False
        if self.type.is_float:
            return struct.pack("d", self.value) == struct.pack("d", other.value)
        return self.value == other.value

    def __hash__(self) -> int:
        # Python hashes a NaN by its address.
        return hash(self.value) if self.value == self.value else 0


TRUE, FALSE = Const(BOOL, True), Const(BOOL, False)


@dataclass(unsafe_hash=True, slots=True)
class Param(Value):
    """A scalar of 32 or 64 bits from the launch's argument block, visible everywhere."""

    source: Source
    non_negative: bool = False


@dataclass(eq=False, slots=True)
class Var:
    """A mutable scalar of one invocation.

    It holds an unspecified value, which may be copied and computed with, each time control enters the
    innermost statement list that contains all its reads and writes.
    """

    type: Scalar
    name: str = ""
    """For people to read. Any text, and not unique."""


@dataclass(eq=False, slots=True)
class Memory:
    """Something to load from and store to. An access gives a signed index in units of its own type.

    device    An argument. Index 0 is at the address in its slot, and indices may be negative. It is
              accessed at any type, and may overlap other device memory. With no `source` it is what
              pointers reach, and the index is instead a `u64` address, aligned for the access.
    shared    `length` elements of `type` per workgroup, aligned to 16 bytes, not initialised.
    local     The same per invocation.
    constant  The elements in `data`.
    """

    name: str
    space: Space
    type: Scalar | None = None
    length: int = 0
    source: Source | None = None
    data: tuple[int | float, ...] = ()
    scratch: bool = False
    """Memory that Lanewise's own collectives and tiles use, and that users cannot see."""
    span: Span | None = None
    element: Type | None = None
    """With `shape` and `strides`, of `Const`s and `Param`s: the array as its author sees it."""
    shape: tuple[Value, ...] = ()
    strides: tuple[Value, ...] = ()
    alignment: int = 16
    """Of shared memory, in bytes. Only CUDA is asked for more."""

    @property
    def by_address(self) -> bool:
        return self.space == "device" and self.source is None

    @property
    def size(self) -> int:
        return round_up(self.length * self.type.size, 16) if self.type else 0


@dataclass(eq=False, slots=True)
class Label:
    """Names a `Block` or `Loop`, so that passes can rebuild one without touching its `Break`s."""

    unroll: bool | None = None
    """A hint: the driver should unroll the loop wholly, or not at all. None leaves it the choice."""


@dataclass(eq=False, slots=True)
class Instr:
    """An op of `ops.OPS`. Those that need more than operands are of a subclass."""

    op: str
    args: tuple[Value, ...]
    results: tuple[Value, ...]
    span: Span
    strict: bool = field(default=False, kw_only=True)
    """On `add`, `sub`, `mul`, `neg` and `fma`. Integers: does not overflow. Floats: rounds as written even
    under `fast_math`, which may otherwise fuse a product or split an `fma`."""

    @property
    def result(self) -> Value:
        return self.results[0]

    def using(self, args: tuple[Value, ...], results: tuple[Value, ...]) -> Self:
        """A copy with other operands and results. Passes make too many for `dataclasses.replace`."""
        kind: Any = type(self)
        rest = [getattr(self, name) for name in kind.__match_args__[4:]]
        copy: Self = kind(self.op, args, results, self.span, *rest, strict=self.strict)
        return copy

    @property
    def is_pure(self) -> bool:
        return self.op not in _IMPURE

    @property
    def has_effect(self) -> bool:
        return self.op in _EFFECTS

    @property
    def writes_memory(self) -> bool:
        return self.op in _WRITES_MEMORY

    @property
    def is_atomic(self) -> bool:
        return self.op in _ATOMICS

    @property
    def is_ordered(self) -> bool:
        return self.op in _ORDERED

    @property
    def is_collective(self) -> bool:
        return self.op in _COLLECTIVES

    @property
    def is_hint(self) -> bool:
        return self.op in _HINTS

    @property
    def is_advice(self) -> bool:
        return self.op in _ADVICE


@dataclass(eq=False, slots=True)
class VarAccess(Instr):
    """`read` and `write`."""

    var: Var


@dataclass(eq=False, slots=True)
class Access(Instr):
    """`load`, `store`, `forget` and the atomics. Only atomics heed `order` and `scope`."""

    memory: Memory
    order: Order = "relaxed"
    scope: Scope = "device"

    @property
    def type(self) -> Scalar:
        return self.results[0].type if self.results else self.args[1].type

    @property
    def atomic_name(self) -> str:
        """As most APIs spell it: "add" for `atomic_add`."""
        return self.op.removeprefix("atomic_")


@dataclass(eq=False, slots=True)
class TileAccess(Access):
    """`tile_load` and `tile_store`."""

    is_aligned: bool = False
    """Whether index 0 of the memory is at a multiple of 16 bytes."""


@dataclass(frozen=True)
class MatrixForm:
    """Which instruction of the matrix cores is meant."""

    factors: tuple[Scalar, Scalar]
    rows: int
    columns: int
    depth: int
    transposed: tuple[bool, bool] = (False, False)
    """For each factor, whether its neighbours in memory are not neighbours in depth."""


@dataclass(eq=False, slots=True)
class MatrixAccess(Access):
    """The ops that multiply matrices, or move their fragments."""

    form: MatrixForm | None = None


@dataclass(eq=False, slots=True)
class Sync(Instr):
    """The collectives and `fence`. Only `barrier` and `fence` heed `order`."""

    scope: Scope
    order: Order = "relaxed"


@dataclass(eq=False, slots=True)
class Report(Instr):
    """`check` and `print`."""

    message: int
    """An index into `KernelIR.messages`."""


@dataclass(eq=False, slots=True)
class Breakpoint(Instr):
    """Its operands are the leaves of `variables`. Only the checker stops at one."""

    variables: tuple[tuple[str, Type], ...]


@dataclass(eq=False, slots=True)
class Native(Instr):
    """A user's own code for this target: a function's body, with these parameters."""

    code: str
    parameters: tuple[str, ...]
    lengths: tuple[int | None, ...]
    """For each parameter that is a vector, how many operands it takes."""

    def operands_by_parameter(self, operands: Sequence[T]) -> Iterator[tuple[str, list[T], bool]]:
        """With whether each is a vector. `operands` stand for the instruction's own."""
        remaining = iter(operands)
        for name, length in zip(self.parameters, self.lengths, strict=True):
            yield name, [next(remaining) for _ in range(length or 1)], length is not None


@dataclass(eq=False, slots=True)
class Call(Instr):
    """Those who reach it together enter the callee together, and rejoin at its end."""

    callee: Function


@dataclass(eq=False, slots=True)
class If:
    condition: Value
    then: list[Statement]
    otherwise: list[Statement]
    span: Span


@dataclass(eq=False, slots=True)
class Block:
    """Runs once. It is what an early `return` or a `continue` leaves."""

    label: Label
    body: list[Statement]
    span: Span


@dataclass(eq=False, slots=True)
class Loop:
    """Runs until every invocation has left. All finish one iteration before any starts the next."""

    label: Label
    body: list[Statement]
    span: Span
    trips: Literal["constant", "counted", "unknown"] = "unknown"
    """Whether a bound on the iterations is known when compiling, on entry, or not at all."""


@dataclass(eq=False, slots=True)
class Break:
    """Leaves an enclosing `Block` or `Loop`, however far out. It is the last statement of its list."""

    label: Label
    span: Span


Statement = Instr | If | Block | Loop | Break


@dataclass(eq=False, slots=True)
class Function:
    """What a `Call` runs. It shares no `Value`, `Var` or `Label` with its callers, but may use any `Param`.

    An array is not passed: the body names its `Memory`, and takes its offset and shape as scalars.
    """

    name: str
    span: Span
    """The call for which it was translated. The spans in its body have this one among their callers."""
    parameters: tuple[Value, ...] = ()
    body: list[Statement] = field(default_factory=list)
    results: tuple[Value, ...] = ()
    """Visible at the end of the body."""
    memories: tuple[Memory, ...] = ()
    """The arrays that it makes. Each call has local ones of its own, and each inlined copy shared ones."""
    max_depth: int | None = None
    """If it may be recursive: how many calls of it and its partners may be under way at once."""


@dataclass(eq=False, slots=True)
class KernelIR:
    """What every thread of a one-dimensional hardware workgroup runs.

    The body itself turns away padding and the tail of `.over`.
    """

    name: str
    body: Block
    """Leaving it ends the invocation."""
    workgroup: tuple[int, ...]
    """As the user sees it, with as many axes as the grid."""
    subgroup_size: int
    messages: tuple[Message, ...] = ()
    fast_math: bool = False
    hardware_subgroups: bool = True
    """False once nothing depends on the target's subgroups: `local_index` is then any one numbering."""
    sizes_type: Scalar | None = None
    """If the size of the grid is in device memory, as `layout.SIZES` says, the type that it has there."""
    occupancy: int | None = None
    """A hint: how many workgroups should fit on one multiprocessor."""
    stages: int | None = None
    """A hint: the tiles of how many iterations of a loop may be in shared memory or on their way there."""
    checked: bool = True
    """Whether a pass adds checks of its own, as that of recursion does."""
    runs_alone: bool = False
    """For a processor: one thread runs all the workgroups, so that no atomic needs a lock."""
    has_ticket: bool = True
    """False for export: such a kernel's host gives it no ticket, and finds its fault in the first record."""

    @property
    def threads(self) -> int:
        return round_up(math.prod(self.workgroup), self.subgroup_size)
