"""The algorithms that are done with a chunk soon after they have read it."""

from __future__ import annotations

import math
import operator
from typing import Any

import dask.array as da
import numpy as np

from lanewise import algorithms
from lanewise.algorithms.compaction import Predicate
from lanewise.algorithms.scan import Operator
from lanewise.dask.plans import Chunk, Key, Plan, check, pack, unpack


def inclusive_scan(x: da.Array, op: Operator = operator.add, *, out: da.Array | None = None) -> da.Array:
    """Element `i` of the result is `x[0]` to `x[i]`, combined by the associative `op`."""
    check(algorithms.inclusive_scan, x, "x", op)
    plan = Plan("inclusive_scan", x, packed := pack(op))
    scans = [plan.add(_inclusive, *inputs, op=packed) for inputs in _with_carries(plan, packed)]
    return _assign(out, plan.finish(scans, x.chunks[0]))


def exclusive_scan(
    x: da.Array, op: Operator = operator.add, initial: Any = None, *, out: da.Array | None = None
) -> da.Array:
    """Element `i` of the result is `initial` and `x[0]` to `x[i - 1]`, combined by the associative `op`."""
    check(algorithms.exclusive_scan, x, "x", op, initial)
    plan = Plan("exclusive_scan", x, packed := pack(op), start := pack(initial))
    scans = [
        plan.add(_exclusive, *inputs, op=packed, initial=start) for inputs in _with_carries(plan, packed)
    ]
    return _assign(out, plan.finish(scans, x.chunks[0]))


def reduce(x: da.Array, op: Operator = operator.add, initial: Any = None) -> da.Array:
    """`initial`, if there is one, and all the elements, combined by the associative `op`. It has no axis."""
    if initial is None:
        check(algorithms.inclusive_scan, x, "x", op)  # Whether there are any elements may not be known yet.
    else:
        check(algorithms.reduce, x, "x", op, initial)
    plan = Plan("reduce", x, packed := pack(op), start := pack(initial))
    total = plan.fold(_carry, [plan.add(_total, chunk, op=packed) for chunk in plan.chunks], op=packed)
    return plan.finish([plan.add(_conclude, total, op=packed, initial=start)], None)


def select(x: da.Array, predicate: Predicate) -> da.Array:
    """The elements for which `predicate` holds, in their order, in chunks of unknown lengths."""
    check(algorithms.select, x, "x", predicate)
    plan = Plan("select", x, packed := pack(predicate))
    kept = [plan.add(_keep, chunk, predicate=packed) for chunk in plan.chunks]
    return plan.finish(kept, [math.nan] * len(kept))


def histogram(x: da.Array, bins: int, range: tuple[float, float]) -> da.Array:
    """The counts of `numpy.histogram`: `bins` equal bins over `range`, of which the last includes its end."""
    check(algorithms.histogram, x, "x", bins, range)
    plan = Plan("histogram", x, bins, ends := tuple(range))
    counts = [plan.add(_count, chunk, bins=bins, range=ends) for chunk in plan.chunks]
    return plan.finish([plan.fold(_add_counts, counts)], [int(bins)], np.int64)


def _with_carries(plan: Plan, op: bytes) -> list[tuple[Key, ...]]:
    """Each chunk, and for all but the first, the total of those before it.

    Totals are found in parallel. A chain joins them, since under a tree every chunk would wait for the last.
    """
    carries: list[Key] = []
    for chunk in plan.chunks[:-1]:
        carries.append(plan.add(_carry, *carries[-1:], plan.add(_total, chunk, op=op), op=op))
    return [(plan.chunks[0],), *zip(plan.chunks[1:], carries, strict=True)]


def _assign(out: da.Array | None, result: da.Array) -> da.Array:
    """As with Dask's own functions, `out` comes to stand for the result."""
    if out is None:
        return result
    if not isinstance(out, da.Array):
        raise TypeError(f"`out` must be a Dask array, not a {type(out).__name__}: use dask.array.store")
    if out.dtype != result.dtype:
        raise TypeError(f"`out` must have the input's dtype, {result.dtype}, not {out.dtype}")
    assigned: da.Array = da.core.handle_out(out, result)
    return assigned


# The tasks. A total is an array of one element, or of none if there was nothing to combine.


def _total(chunk: Chunk, op: bytes) -> Chunk:
    return algorithms.reduce(chunk, unpack(op)).reshape(1) if len(chunk) else chunk.copy()


def _carry(*totals: Chunk, op: bytes) -> Chunk:
    return _total(np.concatenate(totals), op)


def _conclude(total: Chunk, op: bytes, initial: bytes) -> Chunk:
    return algorithms.reduce(total, unpack(op), unpack(initial))


def _inclusive(chunk: Chunk, carry: Chunk | None = None, *, op: bytes) -> Chunk:
    if carry is None:
        return algorithms.inclusive_scan(chunk, unpack(op))
    return algorithms.inclusive_scan(np.concatenate([carry, chunk]), unpack(op))[len(carry) :]


def _exclusive(chunk: Chunk, carry: Chunk | None = None, *, op: bytes, initial: bytes) -> Chunk:
    start = unpack(initial) if carry is None else _conclude(carry, op, initial)[()]
    return algorithms.exclusive_scan(chunk, unpack(op), start)


def _keep(chunk: Chunk, predicate: bytes) -> Chunk:
    return algorithms.select(chunk, unpack(predicate))


def _count(chunk: Chunk, bins: int, range: tuple[float, float]) -> Chunk:
    return algorithms.histogram(chunk, bins, range)


def _add_counts(first: Chunk, *others: Chunk) -> Chunk:
    return sum(others, first)
