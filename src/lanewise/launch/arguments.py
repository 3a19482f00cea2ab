"""Checks one value of a launch against what its annotation asks, and works out what the compiler is told.

Each value becomes an *operand* of one of these kinds.

    View            a device array: ours, or one that is borrowed from another library
    NumpyArgument   a NumPy array, which may have to be copied to the device and back
    Numbers         a number, vector or struct, which travels in the argument block
    Constant        a value that is compiled in
    Held            an object or a container, whose parts become operands when the kernel reads them
"""

from __future__ import annotations

import enum
from collections.abc import Hashable
from functools import partial
from types import BuiltinFunctionType, CellType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple

import numpy as np

from lanewise.dtypes import F32, F64, I32, INT, Pointer, Type, interchangeable, leaves
from lanewise.front.captures import fingerprint
from lanewise.front.parameters import Parameter
from lanewise.front.specialization import Argument, ConstArgument, ValueArgument
from lanewise.host import borrowing
from lanewise.host.staging import NumpyArgument
from lanewise.host.views import OnDevice, Shape, View, element_type, split_vector, view_of
from lanewise.lang.functions import Func
from lanewise.lang.outside import Launchable, Persistent
from lanewise.lang.types import flatten, type_of

Number = bool | int | float


class Numbers(NamedTuple):
    """A scalar, vector or struct, taken apart."""

    type: Type
    scalars: list[Number]


class Constant(NamedTuple):
    """A value that is compiled in."""

    value: object
    key: Hashable


class Held(NamedTuple):
    """An object or a container. Only what the kernel reads from it is passed."""

    value: object


Operand = View | NumpyArgument | Numbers | Constant | Held

_COMPILED_IN = (
    *(type, FunctionType, BuiltinFunctionType, partial, np.ufunc, Func, Launchable, ModuleType),
    *(NoneType, EllipsisType, str, bytes, enum.Enum, range, slice, set, frozenset, np.dtype, Persistent),
)


def classify(parameter: Parameter, value: object, kernel: str) -> Operand:
    """Another library's array must have been borrowed."""
    try:
        return _classify(parameter, value)
    except (TypeError, ValueError, OverflowError) as error:
        raise naming(parameter.name, kernel, error) from None


def naming(argument: str, kernel: str, error: Exception) -> Exception:
    kind = next(kind for kind in (TypeError, ValueError, OverflowError, Exception) if isinstance(error, kind))
    return kind(f"argument `{argument}` of {kernel}: {error}")


def _classify(parameter: Parameter, value: object) -> Operand:
    if isinstance(value, Numbers):
        return value
    is_array = isinstance(value, OnDevice | np.ndarray)
    if parameter.kind == "array" or (parameter.kind == "any" and is_array):
        return _array(parameter, value)
    if isinstance(value, OnDevice):
        part = ".address" if isinstance(parameter.type, Pointer) else ".item()"
        raise TypeError(f"a device array was passed for a value: pass its {part}, or take an Array")
    if parameter.kind == "const" or (parameter.kind == "any" and isinstance(value, _COMPILED_IN)):
        return Constant(value, constant_key(value))
    if type := parameter.type or type_of(value):
        return Numbers(type, scalars(value, type))
    return Held(value)


def _array(parameter: Parameter, value: object) -> View | NumpyArgument:
    if isinstance(value, np.ndarray):
        element = _element(parameter, element_type(value.dtype), value.shape)
        return NumpyArgument(parameter.name, value, element)
    if not isinstance(value, OnDevice):
        name, advice = type(value).__name__, "convert it with lw.asarray"
        if isinstance(value, tuple | list) and any(map(is_device_array, value)):
            advice = (
                f"to pass several, annotate it as {'tuple[Array, ...]' if name == 'tuple' else 'list[Array]'}"
            )
        raise TypeError(f"expected a NumPy, device or DLPack array, not a {name}: {advice}")
    view = view_of(value)
    element = _element(parameter, view.element, view.shape)
    if regrouped := view if element == view.element else view.as_element(element):
        return regrouped
    raise ValueError(f"each {element} must be contiguous, and a whole number of them from the next")


def _element(parameter: Parameter, given: Type, shape: Shape) -> Type:
    wanted = parameter.type
    if wanted is None or wanted == given:
        return given
    trailing, base = split_vector(wanted)
    if not interchangeable(base, given):
        advice = ": make it with dtype=lw.f32, since `float` is f64 on the host" * (
            (base, given) == (F32, F64)
        )
        raise TypeError(f"expected an array of {base}, not of {given}{advice}")
    if trailing and shape[-len(trailing) :] != trailing:
        raise TypeError(f"an array of {wanted} has a shape that ends in {trailing}, not {shape}")
    return wanted


def scalars(value: object, type: Type) -> list[Number]:
    numbers = flatten(value, type)
    # A narrow float travels as an `f32`. Rounding it here keeps it from being rounded twice.
    pairs = zip(numbers, leaves(type), strict=True)
    return [float(type.numpy.type(x)) if type.is_float and type.bits < 32 else x for x, (type, _) in pairs]


def describe(operand: Operand) -> tuple[Argument | type, bool]:
    """What the compiler is told, which of a holder is only its class, and whether `int` needs 64 bits."""
    match operand:
        case View() | NumpyArgument():
            return operand.kind
        case Numbers(type, [number]) if type is INT:
            return ValueArgument(INT, number >= 0), not I32.holds(int(number))
        case Numbers(type):
            return ValueArgument(type), False
        case Held(value):
            return value.__class__, False
    return ConstArgument(operand.value), False


def key_of(operand: Operand) -> Hashable:
    """Equal for operands that compile alike."""
    key: Hashable = operand.key if isinstance(operand, Constant) else describe(operand)
    return key


def is_device_array(value: object) -> bool:
    """Ours, or another library's. One of theirs with no axes, such as a learning rate, counts as a number."""
    cls = type(value)
    if issubclass(cls, np.ndarray | np.generic):
        return False
    return issubclass(cls, OnDevice) or (borrowing.is_array(value) and getattr(value, "ndim", 1) > 0)


def array_cells(value: object) -> list[int]:
    """For a function, the places in its closure that hold device arrays."""
    cells = value.__closure__ if isinstance(value, FunctionType) else None
    return [number for number, cell in enumerate(cells or ()) if is_device_array(_contents(cell))]


def constant_key(value: object) -> Any:
    """Equal for compile-time values that compile alike, such as one lambda made anew for each launch."""
    if not isinstance(value, FunctionType):
        return fingerprint(value)
    arrays = array_cells(value) if value.__closure__ else ()
    if value.__name__ != "<lambda>" and not arrays:
        return fingerprint(value)
    # Whatever holds the key also holds a function with this code and these globals, so the ids last.
    ids = id(value.__code__), id(value.__globals__)
    if not (value.__closure__ or value.__defaults__ or value.__kwdefaults__ or vars(value)):
        return ids
    cells = [_contents(cell) for number, cell in enumerate(value.__closure__ or ()) if number not in arrays]
    state = (arrays, cells, value.__defaults__, value.__kwdefaults__, value.__annotations__, vars(value))
    return *ids, fingerprint(state)


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # It has no value yet.
        return cell
