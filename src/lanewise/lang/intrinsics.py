"""Private operations, from which Lanewise's own kernel code builds the public ones."""

from __future__ import annotations

from typing import Any, Literal, TypeVar

from lanewise.lang.functions import only_in_kernels
from lanewise.traits import Trait

T = TypeVar("T")
Group = Literal["subgroup", "workgroup"]


def op(name: str, *operands: Any, to: Any = None) -> Any:
    """One pure op of the IR, with none of Python's corrections. `to` is the type of an `R` result."""
    raise only_in_kernels()


def target_has(trait: Trait) -> bool:
    """A compile-time value."""
    raise only_in_kernels()


def fault_unless(condition: bool, exception: type[Exception], text: str) -> None:
    raise only_in_kernels()


def require(condition: object, message: str, hint: str) -> None:
    """A `CompileError` if the condition is known to be false, and else a `ValueError` where it is."""
    raise only_in_kernels()


def is_known(value: object) -> bool:
    """Whether it is a compile-time value."""
    raise only_in_kernels()


def elementwise(function: Any, *operands: Any) -> Any:
    """`function` of each set of numbers that NumPy's broadcasting pairs up."""
    raise only_in_kernels()


def settle(value: T) -> T:
    """`value`, with its literals given their default types."""
    raise only_in_kernels()


def replaced_for_gradient(value: T, other: T, witnesses: Any) -> T:
    """`value`. But where a gradient passes through any of the `witnesses`, it is taken as if at `other`."""
    raise only_in_kernels()


def unreplaced(gradient: T, otherwise: float) -> T:
    """In a rule: what `gradient` would be with no `replaced_for_gradient`, or if unknown, `otherwise`."""
    raise only_in_kernels()


def is_stored(result: Any) -> bool:
    """In a rule: whether the kernel stores some part of `result` as it is, to an array with a gradient."""
    raise only_in_kernels()


def refuse_gradient(condition: bool, message: str) -> None:
    """In a rule: raises `GradientError` if `condition`, even in a kernel with no checks."""
    raise only_in_kernels()


def zero_like(value: T) -> T:
    raise only_in_kernels()


def same_bits(a: T, b: T) -> bool:
    raise only_in_kernels()


def record(declaration: type[T], **fields: Any) -> T:
    """A struct with the methods of `declaration`, and fields of whatever types they have here."""
    raise only_in_kernels()


def nth(source: Any, position: int) -> Any:
    """An item of something that has a length, at a position that is known to be in range."""
    raise only_in_kernels()


def local_index() -> int:
    raise only_in_kernels()


def lane() -> int:
    """This invocation's index in its subgroup."""
    raise only_in_kernels()


def subgroup_size() -> int:
    """The lanes in a subgroup, as a compile-time value."""
    raise only_in_kernels()


def converged(group: Group) -> bool:
    """True only if the whole group is here. It may be False even then."""
    raise only_in_kernels()


def vote(group: Group, condition: bool) -> bool:
    """Whether the condition holds for any participant."""
    raise only_in_kernels()


def ballot_words(condition: bool) -> Any:
    """A vector of one `u32` for every 32 lanes."""
    raise only_in_kernels()


def match_words(value: object) -> Any:
    """As `ballot_words`, of the lanes whose value has the same bits. Absent lanes may be among them."""
    raise only_in_kernels()


def integer_bits(value: object) -> int:
    """The width of an integer or a `bool`, and 0 for anything else. A compile-time value."""
    raise only_in_kernels()


def reduce_words(name: str, value: T) -> T:
    """The op of that name over the participants, for an integer of 32 bits. A sum wraps."""
    raise only_in_kernels()


def read_lane(value: T, lane: Any) -> T:
    """A shuffle whose lane is known to be in range."""
    raise only_in_kernels()


def barrier(group: Group, order: str) -> None:
    raise only_in_kernels()


def publish(area: str, subgroup: int, value: Any) -> None:
    """Writes to one of the named areas of scratch memory, each of which has a slot for every subgroup."""
    raise only_in_kernels()


def fetch(area: str, subgroup: int, like: T) -> T:
    raise only_in_kernels()
