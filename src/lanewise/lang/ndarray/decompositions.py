"""`np.linalg.eigh` and `svd`, by Jacobi's method: rotations in one plane at a time.

Both first divide the matrix by its largest element, so that no square overflows or vanishes. Their bases are
products of rotations, or are built to be orthonormal, and so stay that for singular matrices and repeated
values.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from lanewise.lang.grid import unroll
from lanewise.lang.intrinsics import replaced_for_gradient, require, settle
from lanewise.lang.ndarray.gradients import apart, epsilon
from lanewise.lang.ndarray.linalg import as_matrix

__all__ = ["eigh", "eigvalsh", "svd", "svdvals"]

_MAX_SIDE = 3
_MAX_SWEEPS = 10
"""Each sweep doubles the digits that are right, so only a matrix that holds a NaN could need them all."""
_PLANES = ((), (), ((0, 1),), ((0, 1), (0, 2), (1, 2)))
"""By the number of axes. Each launch would have to check that a dict had not changed."""


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    values, vectors = diagonalised(a, UPLO)
    return EighResult(replaced_for_gradient(values, apart(values), vectors), _fixed(vectors))


def diagonalised(a: Any, UPLO: str) -> EighResult:
    a = as_matrix(a, "eigh", _MAX_SIDE)
    require(UPLO in ("L", "U"), f"UPLO cannot be {UPLO!r}", "use 'L' or 'U'")
    n, lower = len(a), a if UPLO == "L" else a.T
    a, scale = _scaled(np.array([[lower[max(i, j), min(i, j)] for j in range(n)] for i in range(n)]), "eigh")
    vectors = np.eye(n, dtype=a.dtype)
    for _ in _sweeps(n):
        is_done = True
        for p, q in _PLANES[n]:
            if abs(a[p, q]) > epsilon(scale) / 8:
                is_done = False
                cos, sin = _rotation(a[p, p], a[q, q], a[p, q])
                a = _turned(_turned(a, p, q, cos, sin).T, p, q, cos, sin)
                a[p, q] = a[q, p] = 0
                vectors = _turned(vectors, p, q, cos, sin)
        if n > 2 and is_done:
            break
    values = np.diagonal(a) * scale
    for p, q in _PLANES[n]:
        if values[q] < values[p]:
            values[p], values[q], vectors[p], vectors[q] = values[q], values[p], vectors[q], vectors[p]
    return EighResult(values, vectors.T)


def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return diagonalised(a, UPLO).eigenvalues


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    a = as_matrix(a, "svd", _MAX_SIDE, square=False)
    is_wide = a.shape[0] < a.shape[1]
    left, values, right = svd_of_columns(a if is_wide else a.T)
    left = left if full_matrices else left[: len(values)]
    if not compute_uv:
        return values
    values = replaced_for_gradient(values, apart(values[::-1], True)[::-1], (left, right))
    left, right = _fixed(left), _fixed(right)
    return SVDResult(right.T, values, left) if is_wide else SVDResult(left.T, values, right)


def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


def svd_of_columns(columns: Any) -> tuple[Any, Any, Any]:
    """Turns the columns until they are orthogonal, when their lengths are the singular values.

    The columns, and both sets of singular vectors, are held as rows.
    """
    columns, scale = _scaled(columns, "svd")
    n = len(columns)
    right = np.eye(n, dtype=columns.dtype)
    for _ in _sweeps(n):
        is_done = True
        for p, q in _PLANES[n]:
            pp, qq, pq = columns[p] @ columns[p], columns[q] @ columns[q], columns[p] @ columns[q]
            if abs(pq) > epsilon(scale) * max(math.sqrt(pp * qq), epsilon(scale)):
                is_done = False
                cos, sin = _rotation(pp, qq, pq)
                columns, right = _turned(columns, p, q, cos, sin), _turned(right, p, q, cos, sin)
        if n > 2 and is_done:
            break
    for p, q in _PLANES[n]:
        if columns[q] @ columns[q] > columns[p] @ columns[p]:
            columns[p], columns[q], right[p], right[q] = columns[q], columns[p], right[q], right[p]
    left, lengths = _orthonormal(columns)
    # Rounding may have put equal values out of order.
    for k in unroll(range(1, n)):
        lengths[k] = min(lengths[k], lengths[k - 1])
    return left, lengths * scale, right


def _fixed(vectors: Any) -> Any:
    """Their rule compares gradients at the same vectors, whatever an earlier decomposition replaced."""
    return replaced_for_gradient(vectors, vectors, ())


def _orthonormal(rows: Any) -> tuple[Any, Any]:
    """A whole basis whose first vectors point along the orthogonal `rows`, and the lengths of those.

    A row that is next to nothing has no direction to trust. So each later vector is sought only among those
    that are perpendicular to the earlier ones.
    """
    if rows.shape[1] == 1:
        # Not `copysign`, which would show the sign of a NaN, and that differs between devices.
        return np.where(rows < 0, -np.ones_like(rows), np.ones_like(rows)), abs(rows[0])
    length = math.sqrt(rows[0] @ rows[0])
    # A shorter row is negligible beside 1, and the squares of its parts may have been flushed to zero.
    first = rows[0] / length if length > epsilon(length) ** 2 else np.eye(rows.shape[1])[0]
    others = _perpendicular(first)
    if len(rows) == 1:
        return np.array([first, *others]), np.array([length])
    turn, lengths = _orthonormal(rows[1:] @ others.T)
    return np.array([first, *(turn @ others)]), np.array([length, *lengths])


def _perpendicular(unit: Any) -> Any:
    """The rest of an orthonormal basis: in space, rows of the reflection that takes `unit` to the z axis."""
    if len(unit) == 2:
        return np.array([[-unit[1], unit[0]]])
    x, y, z = unit
    mirror = np.array([x, y, z + math.copysign(1.0, z)])
    return np.eye(2, 3) - np.outer(unit[:2], mirror / (1 + abs(z)))


def _scaled(a: Any, name: str) -> tuple[Any, Any]:
    require(not isinstance(a[0, 0], complex), f"np.linalg.{name} takes no complex matrix", "use a real one")
    a = settle(a)
    largest = np.max(abs(a))
    return a / (largest or 1), largest


def _sweeps(side: int) -> Iterable[int]:
    """With one plane, one rotation is all that it takes."""
    return range(_MAX_SWEEPS) if side > 2 else unroll(range(1))


def _rotation(pp: Any, qq: Any, pq: Any) -> tuple[Any, Any]:
    """The cosine and sine of the least angle that makes the symmetric [[pp, pq], [pq, qq]] diagonal."""
    ratio = (qq - pp) / (2 * pq)
    tan = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(ratio * ratio + 1))
    cos = 1 / math.sqrt(tan * tan + 1)
    return cos, tan * cos


def _turned(rows: Any, p: int, q: int, cos: Any, sin: Any) -> Any:
    rows[p], rows[q] = cos * rows[p] - sin * rows[q], sin * rows[p] + cos * rows[q]
    return rows
