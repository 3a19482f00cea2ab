"""The gradients of `eigh` and `svd`, from the equations that their results satisfy.

Jacobi's method does nothing to a matrix that is already diagonal, so its own derivative would be wrong there.

The equations divide by the gaps between values. Where two are equal, as in a material at rest, the vectors
have no derivative, though what is made of them often has: `U @ Vh`, or `U * f(S) @ Vh`. That is a limit of
0 / 0, so an adjoint that passes through the vectors moves close values `apart`, and goes on with those.

That would make the gradient of a single vector too small, since it does grow as the gap closes. So a rule
also looks at the gradient that it would be given at the true values, which shows whether the limit is finite.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from lanewise.lang.grid import unroll
from lanewise.lang.intrinsics import is_stored, refuse_gradient, replaced_for_gradient, settle, unreplaced

_ROUNDINGS = 16
"""How many rounding errors a value or a gradient may have gathered."""
_TOO_CLOSE = (
    "a gradient cannot pass through single vectors of eigh or svd where their values are as close as here: "
    "combine them, as in U * f(S) @ Vh, in the kernel that finds them"
)
_TOO_SMALL = (
    "the gradient through eigh or svd is lost in rounding, since the values are tiny beside what is made of "
    "them: for a symmetric matrix, decompose it plus the identity, and subtract 1 from the values"
)


def epsilon(like: Any) -> Any:
    return math.nextafter(type(like)(settle(1)), 2) - 1


def apart(rising: Any, are_sizes: bool = False) -> Any:
    """With gaps of the square root of the rounding error, which makes the errors of both kinds alike."""
    one, largest = type(rising[0])(1), np.max(abs(rising))
    up, down = np.array(rising), np.array(rising)

    def gap(k: int) -> Any:
        size = max(abs(rising[k]), abs(rising[k - 1]))
        return math.sqrt(epsilon(one)) * (size if size > 8 * epsilon(one) * largest else largest or one)

    for k in unroll(range(1, len(rising))):
        up[k] = max(up[k], up[k - 1] + gap(k))
        down[-k - 1] = min(down[-k - 1], down[-k] - gap(len(rising) - k))
    return up if are_sizes and down[0] < 0 else up + (down - up) / 2


class _Setting(NamedTuple):
    """What the quotients of one rule have in common."""

    largest: Any
    """Of the values."""
    size: Any
    """Of the gradient, which sets that of its rounding errors."""
    is_known: Any
    """Whether the gradient at the true values is exact. If not, it can only show that there is a limit."""
    is_stored: Any
    """Whether the vectors leave the kernel, so that a later one may use them with the true values."""


def _at_true_values(gradient: Any) -> Any:
    """As nearly as that is known."""
    return np.array([[unreplaced(x, x) for x in row] for row in gradient])


def _setting(values: Any, by_values: Any, vectors: Any, *by_vectors: Any) -> _Setting:
    largest, is_known = np.max(abs(values)), True
    size, change = largest * np.max(abs(by_values)), type(largest)(0)
    for gradient in by_vectors:
        size += np.max(abs(gradient))
        change += min(np.max(abs(gradient)), np.max(abs(gradient - _at_true_values(gradient))))
        is_known &= bool(np.all(unreplaced(gradient, 0) == unreplaced(gradient, 1)))
    # Terms that cancel at the true values, as in `U * S @ Vh - U @ Vh`, still leave rounding errors.
    size += change / math.sqrt(epsilon(largest))
    return _Setting(largest, size, is_known, is_stored(vectors))


def _skews(vectors: Any, gradient: Any) -> Any:
    """Each element is a pair: at the values that were moved apart, and at the true ones."""
    moved, true = vectors.T @ gradient, vectors.T @ _at_true_values(gradient)
    return [
        [np.array([x[i, j] - x[j, i] for x in (moved, true)]) / 2 for j in range(len(true))]
        for i in range(len(true))
    ]


def _over(amounts: Any, gaps: Any, setting: _Setting, is_used: Any) -> Any:
    """The quotient at the true values, or where that is rounding error over rounding error, its limit."""
    (amount, true_amount), (gap, true_gap), error = amounts, gaps, _ROUNDINGS * epsilon(setting.largest)
    is_close = abs(gap) > 1.01 * abs(true_gap)
    excess = abs(true_amount - amount * (true_gap / gap if gap else 1))
    has_limit = excess <= error * setting.size + math.sqrt(error) * abs(amount)
    if not setting.is_known:
        # With a limit, the amount is mostly as small as the gap is.
        has_limit |= abs(amount) <= math.sqrt(error) * setting.size
    has_limit &= not (setting.is_stored and is_used)
    has_limit |= not (setting.is_known or is_close)
    is_lost = not setting.is_known or abs(true_gap) <= error / 4 * setting.largest
    refuse_gradient(is_close and is_lost and not has_limit, _TOO_CLOSE)
    amount, gap = (amount, gap) if has_limit else (true_amount, true_gap)
    # An earlier decomposition is to see the same quotient, at its moved values and at its true ones.
    quotient = amount / gap if amount else amount
    return replaced_for_gradient(quotient, quotient, ())


def _refuse_noise(inner: Any, values: Any, by_values: Any, setting: _Setting, is_used: Any) -> None:
    """Gaps are sized by the values, so near zero `V * exp(w) @ V.T` leaves nothing but rounding error."""
    error = _ROUNDINGS * epsilon(setting.largest)
    for k in unroll(range(1, len(values))):
        gap = abs(values[k, 0] - values[k - 1, 0])
        is_noise = gap < error and np.max(abs(inner)) * gap < error / 8 * setting.size
        refuse_gradient(is_noise and bool(np.all(is_used) & np.any(by_values != 0)), _TOO_SMALL)


def of_eigh(a: Any, UPLO: str, result: Any, gradient: Any) -> tuple[Any, None]:
    values, vectors, n = np.array([apart(result[0]), result[0]]).T, result[1], len(a)
    skews, setting = _skews(vectors, gradient[1]), _setting(result[0], gradient[0], vectors, gradient[1])
    inner, is_used = np.diag(gradient[0]), np.any(gradient[1] != 0, axis=0)
    for i in unroll(range(n)):
        for j in unroll(range(i)):
            inner[i, j] = inner[j, i] = _over(
                skews[i][j], values[j] - values[i], setting, is_used[i] | is_used[j]
            )
    _refuse_noise(inner, values, gradient[0], setting, is_used)
    whole = vectors @ inner @ vectors.T
    # One triangle stands for both.
    lower = np.array(
        [[whole[i, j] * (2 if i > j else 1) if i >= j else 0 for j in range(n)] for i in range(n)]
    )
    return lower if UPLO == "L" else lower.T, None


def of_singular_values(columns: Any, result: Any, gradient: Any) -> Any:
    """For `svd_of_columns`, whose matrices are all transposed, and whose `left` is a whole basis."""
    left, right, n = result[0], result[2], len(columns)
    values = np.array([apart(result[1][::-1], True)[::-1], result[1]]).T
    a, b = _skews(left.T, gradient[0].T), _skews(right.T, gradient[2].T)
    setting = _setting(result[1], gradient[1], (left, right), gradient[0], gradient[2])
    is_used = np.any(gradient[0][:n] != 0, axis=1) | np.any(gradient[2] != 0, axis=1)
    inner = np.eye(len(left), n, dtype=left.dtype) * 0
    for i in unroll(range(n)):
        inner[i, i] = gradient[1][i]
        for j in unroll(range(i)):
            either = is_used[i] | is_used[j]
            even = _over(a[i][j] + b[i][j], values[j] - values[i], setting, either)
            odd = _over(a[i][j] - b[i][j], values[j] + values[i], setting, either)
            inner[i, j], inner[j, i] = even + odd, even - odd
        for j in unroll(range(n, len(left))):
            inner[j, i] = _over(2 * a[j][i], values[i], setting, is_used[i])
    _refuse_noise(inner, values, gradient[1], setting, is_used)
    return (left.T @ inner @ right).T
