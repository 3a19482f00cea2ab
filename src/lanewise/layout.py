"""How a compiled kernel is launched: one block of bytes holds every argument."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from lanewise.dtypes import Scalar, round_up

Role = Literal[
    "array",
    "address",
    "shape",
    "stride",
    "value",
    "grid",
    "groups",
    "base",
    "report",
    "first_message",
    "ticket",
    "stop",
    "alarm",
    "zero",
    "heap",
]


WIDE_ACCESS = 16
"""Bytes in the widest load or store. Arrays that start at a multiple of it get their own code."""

SIZES = "launch size"
"""The hidden argument of a launch that is sized on the device: seven integers. They are the invocations
along x, y and z, the workgroups along the same, and the workgroups in all."""
STACK, STACK_PLAN = "gradient stack", "gradient stack plan"
"""The hidden arguments of an adjoint whose loops keep a stack in device memory. The second is four integers:
the stack's depth in words, its columns for each workgroup, and the first and the number of the workgroups
that are to run."""
SHARED_SUMS = "gradient sums"
"""That of an adjoint with exact sums into shared memory. It has accumulators for the same workgroups."""


def shadow_of(argument: str) -> str:
    """The hidden argument of an adjoint that holds an array's gradient."""
    return f"gradient of {argument}"


ACCUMULATOR_WORDS = {16: 11, 32: 11, 64: 68}
"""In the accumulator of one exact sum, by the width of the float: room for 2**42 terms of any size."""


def accumulators_of(argument: str, type: Scalar) -> str:
    """The name of the hidden argument that takes the exact sums of that type for an array."""
    return f"{type} sums of {argument}"


class Source(NamedTuple):
    """Where the host finds what goes into a slot.

    array          the address of the first element of `argument`
    address        the same as a `u64` that the kernel makes pointers from, and may keep or write through
    shape, stride  of `argument` along axis `part`; strides count elements
    value          scalar number `part` of `argument`, in the order of `dtypes.leaves`
    grid, groups   invocations and workgroups of the whole launch along hardware axis `part` (0 is x)
    base           the first workgroup of this piece of the launch along hardware axis `part`
    report         the address of the device's report buffer
    first_message  the number under which the device knows this kernel's first message
    ticket         the launch's own number, which says where in the report buffer its fault goes
    stop           the ticket again, in a kernel whose invocations give up when one of them has faulted
    alarm          the address of a count of faults that the host can read without waiting
    zero           0, which the driver's compiler cannot know
    heap           no slot: it names the buffer that pointers lead into, where there are bindings
    """

    role: Role
    argument: str = ""
    part: int = 0


HEAP = Source("heap")


class Binding(NamedTuple):
    """A storage buffer, bound whole, on a target that has no addresses."""

    sources: tuple[Source, ...]
    """What lies in it. The slot of each holds its offset there, in bytes."""
    writable: bool
    atomic64: bool = False
    """Whether this is the previous buffer again, as 64-bit atomics."""


class TensorMap(NamedTuple):
    """What CUDA's copy engine is told about an array of lines. A number is in a slot, or is a constant.

    The engine cannot use an array unless all three numbers are positive and the stride is a multiple of
    `WIDE_ACCESS` bytes. The kernel tests that too, and then ignores the map.

    The map has a third axis, with a step of `WIDE_ACCESS` bytes. It starts before the array by `lines`
    strides and one `length`, rounded down to whole steps.
    """

    array: Source
    length: Source | int
    lines: Source | int
    stride: Source | int
    element_bytes: int
    box_length: int
    box_lines: int


TENSOR_MAP_BYTES = 128
"""The size of one as the driver encodes it, and its alignment."""


@dataclass(frozen=True)
class Slot:
    source: Source
    type: Scalar
    """Of 32 or 64 bits. Addresses are `u64`."""
    offset: int
    written: bool = False
    """Whether the kernel may write through this address."""


@dataclass(frozen=True)
class Layout:
    slots: tuple[Slot, ...]
    """By rising offset, each naturally aligned, little-endian. What a kernel never uses has no slot."""
    size: int
    threads: int
    """The hardware workgroup, which has one axis."""
    subgroup_size: int | None
    """The hardware subgroup that the code relies on, if any."""
    shared_bytes: int
    bindings: tuple[Binding, ...] = ()
    """Numbered from 1. The block is a uniform buffer, with the number 0."""
    tensor_maps: tuple[TensorMap, ...] = ()
    """The runtime encodes them, and passes them after the block."""

    @property
    def size_with_maps(self) -> int:
        maps = TENSOR_MAP_BYTES * len(self.tensor_maps)
        return round_up(self.size, TENSOR_MAP_BYTES) + maps if maps else self.size


NATIVE_FILE = "<native>"
"""The file that generated source names for a user's own code, so that errors in it are told from ours."""


class Code(NamedTuple):
    source: str | None
    binary: bytes | None
