"""The op table. An op is defined here once: signature, flags, and its meaning in NumPy.

A signature reads `operands -> results`. `T` is one type throughout, of the kinds given; `R` is a type
that the instruction chooses; `index` is `i32`, `i64` or an address; `*` repeats the last entry at will.

Types of 8 and 16 bits are only moved and converted: arithmetic has 32 or 64. No op traps. Where an op's
result is called unspecified, it is still some value, and harmless unless it is used.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.dtypes import Scalar
from lanewise.ir import meaning


class Flag(enum.Flag):
    """What a pass may ask about an op, so that none has to know ops by name. An op with no flag is pure: it
    depends on its operands and the invocation alone."""

    READS = enum.auto()
    """Its result depends on a variable or on memory."""
    EFFECT = enum.auto()
    """It must stay even if nothing uses its results."""
    ACCESS = enum.auto()
    """It names a `Memory`."""
    WRITES_MEMORY = enum.auto()
    ATOMIC = enum.auto()
    ORDERED = enum.auto()
    """It has a memory order and a scope."""
    COLLECTIVE = enum.auto()
    """It involves the invocations of a subgroup or a workgroup that reach it together."""
    HINT = enum.auto()
    """It is for range analysis or the checker, and is gone before any emitter runs."""
    ADVICE = enum.auto()
    """It changes no result, so whatever has no use for it drops it."""


_PURE = Flag(0)
_STORE = Flag.ACCESS | Flag.WRITES_MEMORY | Flag.EFFECT
_ATOMIC = Flag.ACCESS | Flag.ATOMIC | Flag.ORDERED | Flag.EFFECT
_UPDATE = _ATOMIC | Flag.READS | Flag.WRITES_MEMORY


@dataclass(frozen=True)
class Op:
    name: str
    operands: tuple[str, ...]
    results: tuple[str, ...]
    kinds: str
    """What `T` may be: `b`ool, `i`nteger, `u`nsigned, `f`loat or `t`ile, and with `n`, narrow ones too."""
    flags: Flag
    meaning: Callable[..., Any] | None
    """Over NumPy arrays, for ops that depend on their operands alone. It gets `R` first, if there is one."""


OPS: dict[str, Op] = {}


def _define(
    name: str, signature: str, kinds: str = "", meaning: Callable[..., Any] | None = None, flags: Flag = _PURE
) -> None:
    operands, results = (tuple(side.split()) for side in signature.split("->"))
    OPS[name] = Op(name, operands, results, kinds, flags, meaning)


def ops_with(flags: Flag) -> frozenset[str]:
    """The names of the ops that have any of `flags`. Passes ask too often to test the flags each time."""
    return frozenset(name for name, op in OPS.items() if op.flags & flags)


def evaluate(name: str, result: Scalar, operands: Sequence[Any]) -> Any:
    """Applies an op's meaning to NumPy arrays or scalars. Call it under `np.errstate(all="ignore")`."""
    op = OPS[name]
    assert op.meaning is not None
    return op.meaning(result.numpy, *operands) if op.results == ("R",) else op.meaning(*operands)


# Integers wrap. Floats follow IEEE 754, with subnormals, rounding to nearest even.
_define("add", "T T -> T", "iuf", np.add)
_define("sub", "T T -> T", "iuf", np.subtract)
_define("mul", "T T -> T", "iuf", np.multiply)
_define("neg", "T -> T", "iuf", np.negative)
_define("div", "T T -> T", "f", np.divide)
_define("fma", "T T T -> T", "f", meaning.fma)
# As in C. Unspecified for a zero divisor, and for the lowest value over -1.
_define("quot", "T T -> T", "iu", meaning.quot)
_define("rem", "T T -> T", "iu", np.fmod)
_define("min", "T T -> T", "iu", np.minimum)
_define("max", "T T -> T", "iu", np.maximum)
_define("mulhi", "T T -> T", "iu", meaning.mulhi)
_define("add_overflows", "T T -> bool", "i", meaning.add_overflows)
_define("sub_overflows", "T T -> bool", "i", meaning.sub_overflows)
_define("mul_overflows", "T T -> bool", "i", meaning.mul_overflows)

_define("and", "T T -> T", "biu", np.bitwise_and)
_define("or", "T T -> T", "biu", np.bitwise_or)
_define("xor", "T T -> T", "biu", np.bitwise_xor)
_define("not", "T -> T", "biu", np.invert)
# Unspecified unless 0 <= count < width. `shr` of a signed type copies the sign.
_define("shl", "T T -> T", "iu", np.left_shift)
_define("shr", "T T -> T", "iu", np.right_shift)
# Of zero, `clz` and `ctz` give the width.
_define("popcount", "T -> i32", "u", meaning.popcount)
_define("clz", "T -> i32", "u", meaning.clz)
_define("ctz", "T -> i32", "u", meaning.ctz)

# With a NaN, only `ne` is true.
_define("eq", "T T -> bool", "iuf", np.equal)
_define("ne", "T T -> bool", "iuf", np.not_equal)
_define("lt", "T T -> bool", "iuf", np.less)
_define("le", "T T -> bool", "iuf", np.less_equal)
# 0 <= index < length, for a length that is not negative: one unsigned comparison.
_define("within", "T T -> bool", "i", lambda index, length: (index >= 0) & (index < length))
_define("select", "bool T T -> T", "biufn", np.where)

# Integers wrap and floats round. Float to integer truncates, is unspecified out of range, and has no narrow
# type on either side. A narrow float pairs only with wider ones. `bool` only becomes a wide type, as 0 or 1.
_define("convert", "T -> R", "biufn", lambda dtype, x: x.astype(dtype))
# Float to integer, clamped, and NaN to 0.
_define("saturate", "T -> R", "f", meaning.saturate)
# Between types of one width, one of them a float.
_define("bitcast", "T -> R", "iufn", lambda dtype, x: x.view(dtype))
# The two halves of 64 bits, and back, without needing 64-bit integers for an `f64`.
_define("low_word", "T -> u32", "iuf", lambda x: x.view(np.uint64).astype(np.uint32))
_define("high_word", "T -> u32", "iuf", lambda x: (x.view(np.uint64) >> np.uint64(32)).astype(np.uint32))
_define("from_words", "u32 u32 -> R", "", meaning.from_words)

# Exact, with C's special cases.
for _name in ("abs", "floor", "ceil", "trunc", "rint", "sqrt"):
    _define(_name, "T -> T", "f", getattr(np, _name))
for _name in ("copysign", "fmod", "nextafter"):
    _define(_name, "T T -> T", "f", getattr(np, _name))
_define("ldexp", "T i32 -> T", "f", np.ldexp)

# Within 4 ULP, with C's special cases. Their meaning, to the bit, is their code in the prelude: a target uses
# its own only under `fast_math`. Below zero, the ULP of `lgamma` is taken to be at least that of 1.
_OF_ONE = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "rsqrt"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "gamma", "lgamma"),
)
ELEMENTARY = (*_OF_ONE, "atan2", "pow", "hypot")
for _name in ELEMENTARY:
    _define(_name, "T -> T" if _name in _OF_ONE else "T T -> T", "f")
# A target's own first guesses, from which the prelude rounds roots and quotients correctly. `rough_rsqrt` has
# 20 bits right for a positive normal `f32`. `reciprocal` is only for a target with `Ability.RECIPROCAL`.
for _name in ("rough_rsqrt", "reciprocal"):
    _define(_name, "T -> T", "f")

# Who this invocation is. `local_index` is `subgroup_id * subgroup_size + lane`. x is the grid's last axis.
for _name in ("local_index", "subgroup_id", "lane"):
    _define(_name, "-> i32")
for _name in ("group_x", "group_y", "group_z"):
    _define(_name, "-> u32")

_define("read", "-> R", flags=Flag.READS)
_define("write", "T ->", "biufnt", flags=Flag.EFFECT)

# Memory never holds `bool`. Two or four values of 32 bits, or two of 64, move as one access to neighbouring
# elements, aligned to their total size. A `load`'s further operands are the conditions, already given to
# `check`, without which its index is not valid; they are gone before any emitter runs.
_define("load", "index bool * -> R *", flags=Flag.ACCESS | Flag.READS)
_define("store", "index T * ->", "iufn", flags=_STORE)
# Every element of a local memory becomes uninitialised.
_define("forget", "->", flags=_STORE | Flag.HINT)
# (index, count): the next `count` accesses are all loads or all stores, of one scalar each. They fill 4, 8 or
# 16 bytes of device memory, aligned to that size. `index` counts `u32`s, or `u64`s for scalars as wide.
_define("adjacent", "any i32 ->", flags=Flag.EFFECT | Flag.ADVICE)
# The device memory at this address will soon be read.
_define("prefetch", "u64 ->", flags=Flag.EFFECT | Flag.ADVICE)

# On device or shared memory, with C++'s meaning. Each gives the old value. For floats, `atomic_cas`
# (expected, desired) compares bits; `atomic_min` and `atomic_max` propagate NaN and put -0 below +0.
# Only an integer's load or store, and a float's add, may have fewer than 32 bits.
_define("atomic_load", "index -> R", flags=_ATOMIC | Flag.READS)
_define("atomic_store", "index T ->", "iufn", flags=_ATOMIC | Flag.WRITES_MEMORY)
_define("atomic_add", "index T -> T", "iufn", flags=_UPDATE)
# Relaxed sums into two neighbours in device memory, which are aligned as one. A zero term is left out. Only
# adjoints have it, and only with `Ability.PAIRED_SUMS`.
_define("atomic_add_pair", "index f32 f32 ->", flags=_UPDATE)
for _name in ("min", "max", "exchange"):
    _define(f"atomic_{_name}", "index T -> T", "iuf", flags=_UPDATE)
for _name in ("and", "or", "xor"):
    _define(f"atomic_{_name}", "index T -> T", "iu", flags=_UPDATE)
_define("atomic_cas", "index T T -> T", "iuf", flags=_UPDATE)
_define("fence", "->", flags=Flag.ORDERED | Flag.EFFECT)

# Over a subgroup or a workgroup. With order "acq_rel" a barrier orders all memory among those who reach it
# together; with "relaxed", scratch memory alone.
_define("barrier", "->", flags=Flag.COLLECTIVE | Flag.ORDERED | Flag.EFFECT)
_define("any", "bool -> bool", flags=Flag.COLLECTIVE)
# True only if every thread of the group is here, though it may be False even then. It lets a collective
# take a shorter way to the same result, and becomes a constant before any emitter runs.
_define("converged", "-> bool", flags=Flag.COLLECTIVE)
# Over a subgroup. A ballot has one word for every 32 lanes, with zeros for absent ones. A shuffle's lane is
# within the subgroup; if that lane is absent, the result is unspecified. Emitters see only shuffles of `u32`.
_define("ballot", "bool -> u32 *", flags=Flag.COLLECTIVE)
_define("shuffle", "T i32 -> T", "biufn", flags=Flag.COLLECTIVE)
# Only for a target with `Ability.MATCH`: as a ballot, of those whose operand equals this lane's.
_define("match", "u32 -> u32 *", flags=Flag.COLLECTIVE)
# Only for a target with `Ability.REDUCTIONS`: integers of 32 bits, combined over those who are here.
REDUCTIONS = {f"reduce_{name}": name for name in ("add", "min", "max", "and", "or", "xor")}
for _name in REDUCTIONS:
    _define(_name, "T -> T", "iu", flags=Flag.COLLECTIVE)

# Tiles, which `passes/tiles` expands. The whole workgroup runs each of these, with the same operands.
# (offset, rows, columns, row stride, column stride, row, column) are an array and a position in it. The last
# operand is what lies outside the array, or the tile to store.
_define("tile_load", "any * -> any", flags=Flag.ACCESS | Flag.READS)
_define("tile_store", "any * ->", flags=_STORE)
# A call for each element, with its row, its column and the operands. Of a tile, which is broadcast, the
# callee gets one element.
_define("tile_map", "any * -> any", flags=Flag.EFFECT)
# (a, b), or (a, b, c) for `c + a @ b`. With 32 bits or more, products are fused into the sum in order.
_define("tile_product", "any * -> any", flags=Flag.READS)
_define("tile_transpose", "any -> any", flags=Flag.READS)
# Along the axis that the result has lost. A sum adds the second half to the first, until one is left.
for _name in ("sum", "min", "max"):
    _define(f"tile_{_name}", "any -> any", flags=Flag.READS)

# What tiles become on NVIDIA's matrix cores.
# As `atomic_min` and `atomic_max` order floats.
_define("minimum", "T T -> T", "f", meaning.minimum)
_define("maximum", "T T -> T", "f", meaning.maximum)
# Two values of 16 bits as a word, the first in the low half.
_define("pack", "T T -> u32", "iufn", meaning.pack)
# The address of an element: a `u32` as the ops below take it, or a `u64` for native code.
_define("shared_address", "index -> R", flags=Flag.ACCESS | Flag.READS)
# (to, from, reads, runs) starts to copy 16 bytes of device memory to shared memory, or zeros unless it reads.
# `copy_commit` closes a batch of copies, and `copy_wait` waits until at most so many batches are under way.
_define("copy_async", "u32 u64 bool bool ->", flags=Flag.EFFECT)
_define("copy_commit", "->", flags=Flag.EFFECT)
_define("copy_wait", "i32 ->", flags=Flag.EFFECT)
# What describes an array to the copy engine: see `layout.TensorMap`. Its operands are known to the host.
_define("tensor_map", "u64 i32 i32 i32 i32 i32 i32 -> u64", flags=Flag.READS)
# (to, map, element, line, chunk, signal) has the engine start to copy one box. It sees the stores to device
# memory of those who have run `copy_publish` and then a barrier.
_define("copy_box", "u32 u64 i32 i32 i32 u32 ->", flags=Flag.EFFECT)
_define("copy_publish", "->", flags=Flag.EFFECT)
# True in one lane of a whole subgroup. The driver knows that, and would otherwise wrap a copy in a loop.
_define("one_lane", "-> bool", flags=Flag.EFFECT)
# Eight bytes of shared memory are a signal from `signal_begin` to `signal_end`. (signal, bytes) starts a
# round, which ends when boxes of so many bytes are there, and (signal, parity) waits for a round to end.
_define("signal_begin", "u32 ->", flags=Flag.EFFECT)
_define("signal_expect", "u32 i32 ->", flags=Flag.EFFECT)
_define("signal_wait", "u32 u32 ->", flags=Flag.EFFECT)
_define("signal_end", "u32 ->", flags=Flag.EFFECT)
# (address, transposed): a subgroup loads four matrices of eight rows of 16 bytes. Each lane names one row.
_define("matrix_load", "u32 bool -> u32 *", flags=Flag.READS)
# A subgroup adds a product to the sums from `index` on in local memory. The rest are the factors' words.
_define("matrix_multiply", "index u32 * ->", flags=_STORE | Flag.READS)
# (index, adds, B's descriptor, A's descriptor or words): four subgroups start a product. They run
# `warpgroup_arrive` before, and batch and await products as copies are. A `pin` keeps the driver from moving
# uses of local memory past those. `warpgroup_publish` lets later products see earlier stores.
_define("warpgroup_multiply", "index bool u64 any * ->", flags=_STORE | Flag.READS)
for _name in ("arrive", "commit", "publish"):
    _define(f"warpgroup_{_name}", "->", flags=Flag.EFFECT)
_define("warpgroup_wait", "i32 ->", flags=Flag.EFFECT)
_define("pin", "index i32 ->", flags=_STORE | Flag.READS)

# What tiles become on cooperative matrices. In shared memory, lines of a fragment are `stride` words apart.
# (index, stride, whether the lines are columns), (index, stride, fragment) and (a, b, c) for `a @ b + c`.
_define("fragment_load", "index i32 bool -> any", flags=Flag.ACCESS | Flag.READS)
_define("fragment_store", "index i32 any ->", flags=_STORE)
_define("fragment_multiply", "any any any -> any", flags=Flag.READS)

# A fault unless the condition holds. The further operands fill the holes of the message.
_define("check", "bool any * ->", flags=Flag.EFFECT)
_define("print", "any * ->", flags=Flag.EFFECT)
# A condition that holds by construction, even after a fault. It is gone before any emitter runs.
_define("assume", "bool ->", flags=Flag.EFFECT | Flag.HINT)
# Only the first passes see a call. They inline it, or turn it into a loop.
_define("call", "any * -> any *", flags=Flag.EFFECT)
# For differentiation, which `passes/gradients/rules.py` explains. Only the first passes see them.
_define("stop_gradient", "T -> T", "iufn", flags=Flag.READS)
_define("ruled", "T any * -> T", "fn", flags=Flag.READS)
_define("replaced", "T T any * -> T", "f", flags=Flag.READS)
_define("unreplaced", "T T -> T", "f", flags=Flag.READS)
_define("is_stored", "any -> bool", flags=Flag.READS)
_define("backward", "-> bool", flags=Flag.READS)
_define("cotangent", "any -> R", flags=Flag.READS)
_define("contribute", "any any ->", flags=Flag.EFFECT)
_define("native", "any * -> any *", flags=Flag.EFFECT)
_define("breakpoint", "any * ->", flags=Flag.EFFECT | Flag.ADVICE)
