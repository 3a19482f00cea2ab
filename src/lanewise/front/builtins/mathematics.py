"""The module `math`, `round`, and Lanewise's own arithmetic."""

from __future__ import annotations

import functools
import inspect
import math

from lanewise import lang
from lanewise.dtypes import BOOL, F32, F64, FLOAT, I32, INT, U32, Scalar
from lanewise.errors import CompileError
from lanewise.front.builtins import elementary
from lanewise.front.flow.forms import select
from lanewise.front.model.compile_time import ask, run_now
from lanewise.front.model.context import MAX_TABLE, Context
from lanewise.front.model.convert import as_number, cast, change, computed, numeric_kind, operand
from lanewise.front.model.promotion import fixed_floats, float_for, promote
from lanewise.front.model.values import Number, Vec, describe, is_static, known, type_of
from lanewise.front.operations import arithmetic, operators
from lanewise.front.operations.broadcasting import elementwise
from lanewise.front.syntax import rules
from lanewise.front.syntax.calls import call, implements
from lanewise.ir.ops import ELEMENTARY, OPS
from lanewise.lang import intrinsics, python_math
from lanewise.lang.types import as_type


def _written_in_python(name: str, cx: Context, /, *arguments: object, **keywords: object) -> object:
    # Python would take hours over some of these. At run time they overflow at once.
    counts = [x for x in arguments if isinstance(x, int)] if name in ("comb", "factorial", "perm") else []
    is_long = any(isinstance(x, range) and x[MAX_TABLE:] for x in arguments) or min(counts, default=0) > 1000
    if is_static((arguments, keywords)) and not is_long:
        return ask(cx, getattr(math, name), *arguments, **keywords)
    return call(cx, getattr(python_math, name), arguments, keywords)


for _name, _member in vars(python_math).items():
    if inspect.isfunction(_member) and hasattr(math, _name):
        implements(getattr(math, _name))(functools.partial(_written_in_python, _name))


def _function(name: str, cx: Context, *operands: object) -> object:
    """Of literals it gives a literal, at full precision."""
    if len(operands) != len(OPS[name].operands):
        raise CompileError(f"{name}() takes {len(OPS[name].operands)} arguments here", "check the arguments")
    if len(operands) == 1 and isinstance(operands[0], Vec):
        return elementwise(cx, functools.partial(_function, name, cx), operands[0])
    if is_static(operands):
        return known(_function(name, cx, *[cast(cx, x, F64) for x in operands]))
    if name in ELEMENTARY and is_static(tuple(map(known, operands))):
        type = float_for(*map(numeric_kind, operands))
        return Number(elementary.fold(name, [operand(cx, x, type).value for x in operands]), type)
    return arithmetic.float_op(cx, name, *operands)


for _name, _op in OPS.items():
    if _op.kinds == "f" and hasattr(math, _name):
        implements(getattr(math, _name))(functools.partial(_function, _name))
for _callee, _name in ((math.fabs, "abs"), (lang.fma, "fma"), (lang.rsqrt, "rsqrt")):
    implements(_callee)(functools.partial(_function, _name))


@implements(math.log)
def _log(cx: Context, x: object, base: object = None, /) -> object:
    if base is None:
        return _function("log", cx, x)
    if not is_static((x, base)):
        x, base = (operand(cx, value, float_for(numeric_kind(x), numeric_kind(base))) for value in (x, base))
    return call(cx, python_math.logarithm, [x, base])


@implements(math.hypot)
def _hypot(cx: Context, first: object, /, *rest: object) -> object:
    return functools.reduce(functools.partial(_function, "hypot", cx), rest or [0], first)


@implements(math.ldexp)
def _ldexp(cx: Context, x: object, exponent: object, /) -> object:
    if is_static((x, exponent)):
        return ask(cx, math.ldexp, x, exponent)
    type, count = float_for(numeric_kind(x)), arithmetic.integer(cx, exponent, "ldexp").value
    # Past this, every float becomes zero or infinity.
    count = cx.op("max", cx.op("min", count, 1 << 16), max(-(1 << 16), count.type.lowest))
    return Number(cx.op("ldexp", operand(cx, x, type).value, cx.convert(count, I32)), type)


@implements(math.nextafter)
def _nextafter(cx: Context, x: object, towards: object, /) -> object:
    type, *others = fixed_floats(numeric_kind(x), numeric_kind(towards)) or [FLOAT]
    if type.bits < 32 and not others:
        return call(cx, python_math.next_of_16_bits, [cast(cx, x, type), towards])
    return _function("nextafter", cx, x, towards)


def _whole(function: object, name: str, cx: Context, x: object, /) -> object:
    if is_static(x) and callable(function):
        return ask(cx, function, x)
    if not numeric_kind(x).is_float:
        return arithmetic.integer(cx, x, name)
    return cast(cx, arithmetic.float_op(cx, name, x), INT)


for _whole_of, _name in ((math.floor, "floor"), (math.ceil, "ceil"), (math.trunc, "trunc")):
    implements(_whole_of)(functools.partial(_whole, _whole_of, _name))


@implements(round)
def _round(cx: Context, number: object, ndigits: object = None) -> object:
    if ndigits is None:
        return _whole(round, "rint", cx, number)
    if is_static((number, known(ndigits))):
        return ask(cx, round, number, known(ndigits))
    if known(ndigits) == 0:
        return arithmetic.float_op(cx, "rint", number) if numeric_kind(number).is_float else number
    raise CompileError("round() cannot round to decimal places in a kernel", "write round(x * 100, 0) / 100")


def _count_bits(name: str, cx: Context, value: object) -> object:
    if numeric_kind(value).is_float:
        raise CompileError(f"{name}() takes an integer, not {describe(value)}", "use lw.bitcast")
    type = value.type if isinstance(value, Number) and value.type not in (INT, BOOL) else U32
    bits = change(cx, cast(cx, operand(cx, value, type), type.unsigned).value, computed(type.unsigned))
    count = cx.op(name, bits)
    if type.bits < 32 and name != "popcount":
        count = cx.op("sub", count, 32 - type.bits) if name == "clz" else cx.op("min", count, type.bits)
    return Number(cx.convert(count, cx.int), INT)


for _name in ("popcount", "clz", "ctz"):
    implements(getattr(lang, _name))(functools.partial(_count_bits, _name))


@implements(lang.mulhi)
def _mulhi(cx: Context, a: object, b: object) -> object:
    type = promote(numeric_kind(a), numeric_kind(b))
    if type is INT or type.is_float:
        raise CompileError(f"mulhi() takes integers of 32 or 64 bits, not {type}", "convert one: u32(...)")
    return Number(cx.op("mulhi", operand(cx, a, type).value, operand(cx, b, type).value), type)


implements(lang.stop_gradient)(rules.stop_gradient)
implements(intrinsics.replaced_for_gradient)(rules.replaced_for_gradient)
implements(intrinsics.unreplaced)(rules.unreplaced)
implements(intrinsics.is_stored)(rules.is_stored)
implements(intrinsics.refuse_gradient)(rules.refuse_gradient)


@implements(lang.bitcast)
def _bitcast(cx: Context, value: object, dtype: object) -> object:
    to = run_now(as_type, dtype)
    to = F32 if to is FLOAT else to
    if not isinstance(to, Scalar) or to in (INT, BOOL):
        raise CompileError(f"cannot bitcast to {to}", "use a number type of fixed width")
    if isinstance(value, int) and not isinstance(value, bool):
        return Number(cx.bitcast(operand(cx, value, to.unsigned).value, cx.ir(to)), to)
    if type_of(value) is FLOAT:
        value = cast(cx, value, F64 if to.bits == 64 else F32)
    number = as_number(cx, value)
    if number.type in (INT, BOOL) or number.type.bits != to.bits:
        raise CompileError(
            f"cannot bitcast {number.type} to {to}", f"convert it to a type of {to.bits} bits first"
        )
    return Number(cx.bitcast(number.value, cx.ir(to)), to)


@implements(intrinsics.op)
def _bare_op(cx: Context, name: str, *operands: object, to: object = None) -> object:
    if name == "select":
        return select(cx, operators.truth(cx, operands[0]), *operands[1:])
    op = OPS[name]
    kinds = [numeric_kind(x) for entry, x in zip(op.operands, operands, strict=True) if entry == "T"]
    common = promote(kinds[0], kinds[-1]) if kinds else U32
    values = [
        operand(cx, x, common).value if entry == "T" else cast(cx, x, I32 if entry == "i32" else U32).value
        for entry, x in zip(op.operands, operands, strict=True)
    ]
    chosen = as_type(to) if to else None
    assert chosen is None or isinstance(chosen, Scalar)
    result = cx.op(name, *values, to=chosen)
    return Number(result, common if op.results == ("T",) else result.type)
