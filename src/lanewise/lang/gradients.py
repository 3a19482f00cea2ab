"""The rules for those of Lanewise's functions that are not differentiated as written.

A reduction has one because that is much quicker than going back through its shuffles. The others take a short
way in some special case, such as a complex number that is real, where the short way has the wrong slope.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise.lang import complex_math, intrinsics, ordered, python_math, subgroup, workgroup
from lanewise.lang.memory import shared
from lanewise.lang.ndarray import decompositions, linalg, ufuncs
from lanewise.lang.ndarray.gradients import of_eigh, of_singular_values


def _share_among_ties(total: Any, value: Any, extreme: Any, gradient: Any) -> Any:
    is_tied = np.where(value == extreme, 1, 0) if isinstance(value, np.ndarray) else int(value == extreme)
    return total(gradient) * is_tied / total(is_tied)


def _of_subgroup_extreme(value: Any, extreme: Any, gradient: Any) -> Any:
    return _share_among_ties(subgroup.sum, value, extreme, gradient)


def _of_workgroup_extreme(value: Any, extreme: Any, gradient: Any) -> Any:
    return _share_among_ties(workgroup.sum, value, extreme, gradient)


def _of_subgroup_sum(value: Any, total: Any, gradient: Any) -> Any:
    return subgroup.sum(gradient)


def _of_workgroup_sum(value: Any, total: Any, gradient: Any) -> Any:
    return workgroup.sum(gradient)


def _of_ordered_total(value: Any, op: Any, total: Any, gradient: Any) -> Any:
    return workgroup.sum(gradient), None


def _of_sum_before(value: Any, op: Any, carry: Any, gradient: Any) -> Any:
    """The sum of the later participants' gradients. One invocation adds them up, from the last one back."""
    size, zero = subgroup.count() * subgroup.size(), intrinsics.zero_like(gradient[0])
    slots, works = shared(type(zero), size), workgroup.elect()
    workgroup.barrier()
    for k in range(size if works else 0):
        slots[k] = zero
    workgroup.barrier()
    slots[intrinsics.local_index()] = gradient[0]
    workgroup.barrier()
    later = zero
    for k in range(size - 1 if works else -1, -1, -1):
        slots[k], later = later, later + slots[k]
    workgroup.barrier()
    return slots[intrinsics.local_index()], None


def _back(z: Any, slope: Any, gradient: Any) -> Any:
    """The gradient by `z`, which may be real, of a function that is differentiable in the complex sense."""
    pulled = complex(slope).conjugate() * gradient
    return pulled if isinstance(z, complex) else pulled.real


def _of_quotient(a: Any, b: Any, y: Any, gradient: Any) -> Any:
    return _back(a, 1 / b, gradient), _back(b, -y / b, gradient)


def _of_power(a: Any, b: Any, y: Any, gradient: Any) -> Any:
    by_base = b * complex_math.pow(a, b - 1) if b != 0 else 0 * y
    if isinstance(b, int):
        return _back(a, by_base, gradient), None
    return _back(a, by_base, gradient), _back(
        b, y * complex_math.log(a + 0 * y) if a != 0 else 0 * y, gradient
    )


def _of_rect(r: Any, phi: Any, y: Any, gradient: Any) -> Any:
    return _back(r, complex(math.cos(phi), math.sin(phi)), gradient), _back(phi, y * 1j, gradient)


def _of_sqrt(z: Any, y: Any, gradient: Any) -> Any:
    return _back(z, 0.5 / y, gradient) if gradient != 0 else gradient


def _of_atanh(z: Any, y: Any, gradient: Any) -> Any:
    return _back(z, 1 / ((1 - z) * (1 + z)), gradient)


def _of_remainder(x: Any, step: Any, y: Any, gradient: Any) -> Any:
    return gradient, gradient * round((y - x) / step, 0)


def _of_length(squared: Any, y: Any, gradient: Any) -> Any:
    """As for `abs` and `hypot`, the slope at zero is zero."""
    return np.where((y == 0) | (gradient == 0), 0, gradient * (0.5 * (1 / y)))


def _of_log_of_sum(a: Any, b: Any, y: Any, gradient: Any) -> Any:
    return gradient * math.exp(a - y), gradient * math.exp(b - y)


RULES: dict[object, Callable[..., Any]] = {
    complex_math.truediv: _of_quotient,
    complex_math.pow: _of_power,
    complex_math.rect: _of_rect,
    complex_math.sqrt: _of_sqrt,
    complex_math.atanh: _of_atanh,
    python_math.remainder: _of_remainder,
    ufuncs.log_of_sum: _of_log_of_sum,
    linalg.length: _of_length,
    decompositions.diagonalised: of_eigh,
    decompositions.svd_of_columns: of_singular_values,
}
REDUCTION_RULES: dict[object, Callable[..., Any]] = {
    subgroup.sum: _of_subgroup_sum,
    subgroup.min: _of_subgroup_extreme,
    subgroup.max: _of_subgroup_extreme,
    workgroup.sum: _of_workgroup_sum,
    workgroup.min: _of_workgroup_extreme,
    workgroup.max: _of_workgroup_extreme,
}
"""They hold for numbers and vectors. A struct brings operators of its own."""
EXACT_RULES: dict[object, Callable[..., Any]] = {
    ordered.total: _of_ordered_total,
    ordered.before: _of_sum_before,
}
"""For sums in a kernel with `exact_sums`. Going back through shuffles would round by the subgroups' size."""
