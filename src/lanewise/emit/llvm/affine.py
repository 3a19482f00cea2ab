"""Computes each pure op in the cheapest form: now, on one scalar, or on a vector.

An integer of the form `base + lane * stride` is computed on `base` alone, and an access at such an index is
contiguous. Where the form is likely but not proven, the stride goes along as a guess.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lanewise.dtypes import BOOL, Scalar
from lanewise.emit.llvm.arithmetic import on_scalars, on_vectors
from lanewise.emit.llvm.lanes import Lanes, Subgroup
from lanewise.ir.ops import evaluate


def compute(code: Subgroup, op: str, type: Scalar, *args: Lanes, strict: bool = False) -> Lanes:
    if not type.is_float and all(arg.known is not None for arg in args):
        with np.errstate(all="ignore"):
            return code.known(type, evaluate(op, type, [arg.known for arg in args]))
    if all(arg.uniform for arg in args):
        return Lanes(type, on_scalars(code, op, type, args, strict), 0, multiple=_multiple(op, type, args))
    if not type.is_integer or type.bits < 32:
        return Lanes(
            type, on_vectors(code, op, type, args, strict), origin=(op, args) if type is BOOL else None
        )
    if all(arg.stride is not None for arg in args):
        stride, natural = _linear(op, type, args), False
        if stride is None:
            stride, natural = _within_block(op, args, code.width), args[0].natural
        if stride is not None:
            base = on_scalars(code, op, type, args)
            return Lanes(type, base, stride, multiple=_multiple(op, type, args), natural=natural)
    return Lanes(type, on_vectors(code, op, type, args), guess=_guess(op, type, args))


def _linear(op: str, type: Scalar, args: Sequence[Lanes]) -> int | None:
    """The stride after an op that commutes with wrapping."""
    match op, [arg.likely_stride for arg in args], [arg.constant for arg in args]:
        case "add", [int(a), int(b)], _:
            stride = a + b
        case "sub", [int(a), int(b)], _:
            stride = a - b
        case "neg", [int(a)], _:
            stride = -a
        case ("mul", [int(a), _], [_, int(factor)]) | ("mul", [_, int(a)], [int(factor), _]):
            stride = a * factor
        case "shl", [int(a), _], [_, int(count)]:
            stride = a << count % type.bits
        case "convert", [int(a)], _ if args[0].type.bits >= type.bits:
            stride = a
        case "select", [0, int(a), int(b)], _ if a == b:
            stride = a
        case _:
            return None
    return type.wrap(stride)


def _within_block(op: str, args: Sequence[Lanes], width: int) -> int | None:
    """The stride after an op that is regular only because the lanes lie in one aligned power of two.

    That is how the ids of a workgroup with several axes come apart, and how an index widens.
    """
    value, constant = args[0], args[-1].constant
    if not value.stride or value.stride < 0:
        return None
    block = 1 << (value.stride * (width - 1)).bit_length()
    if value.multiple < block or block >= 1 << value.type.bits:
        return None
    if op == "convert":
        return value.stride
    if constant is None or constant <= 0:
        return None
    divides = constant % block == 0 and (value.natural or value.type.kind == "u")
    match op:
        case "quot" if divides:
            return 0
        case "rem" if divides:
            return value.stride
        case "shr" if 1 << constant % value.type.bits >= block:
            return 0
        case "and" if constant % block in (0, block - 1):
            return value.stride if constant % block else 0
    return None


def _multiple(op: str, type: Scalar, args: Sequence[Lanes]) -> int:
    if not type.is_integer or not args[0].type.is_integer:
        return 1
    first, last = args[0].multiple, args[-1].multiple
    match op:
        case "add" | "sub" | "neg" | "convert" | "rem":
            multiple = min(first, last)
        case "and":
            multiple = max(first, last)
        case "mul":
            multiple = first * last
        case "shl":
            multiple = first << (args[1].constant or 0) % type.bits
        case _:
            multiple = 1
    return min(multiple, 1 << type.bits)


def _guess(op: str, type: Scalar, args: Sequence[Lanes]) -> int | None:
    strides = [arg.likely_stride for arg in args]
    if op == "select":
        strides = strides[1:]
    if op in ("select", "min", "max") and None not in strides:
        return strides[0] or strides[1]
    if op == "convert" or (op in ("rem", "and") and strides[1] == 0):
        return strides[0]
    return 0 if all(stride == 0 for stride in strides) else _linear(op, type, args)
