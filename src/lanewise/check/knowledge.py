"""Vector clocks over a whole launch: for some workgroups, the last known time of each thread.

A clock is a trie on the workgroup's index that is never changed, and a join shares all that it can. So
passing knowledge along a chain of n workgroups costs n log n, where copying vectors would cost n squared.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from lanewise.check.lanes import Array

Clock = Any
"""None for no knowledge, an array of times at a leaf, and otherwise a tuple of clocks."""
Release = dict[tuple[int, int], Clock]
"""What an acquire can learn at one location, by the subgroup, workgroup or device that may learn it."""

_BITS = 3
_WIDTH = 1 << _BITS


def depth_for(groups: int) -> int:
    return max(-(-(groups - 1).bit_length() // _BITS), 1)


def single(group: int, times: Array, depth: int) -> Clock:
    clock: Clock = times
    for _ in range(depth):
        group, digit = divmod(group, _WIDTH)
        clock = (None,) * digit + (clock,) + (None,) * (_WIDTH - 1 - digit)
    return clock


def times_of(clock: Clock, group: int, depth: int) -> Array | None:
    while clock is not None and depth:
        depth -= 1
        clock = clock[group >> depth * _BITS & _WIDTH - 1]
    times: Array | None = clock
    return times


def entries(clock: Clock, prefix: int = 0) -> Iterator[tuple[int, Array]]:
    if isinstance(clock, tuple):
        for digit, child in enumerate(clock):
            yield from entries(child, prefix * _WIDTH + digit)
    elif clock is not None:
        yield prefix, clock


def join(a: Clock, b: Clock) -> Clock:
    """Gives `a` or `b` itself if that knows all that the other does."""
    if a is b or b is None:
        return a
    if a is None:
        return b
    if not isinstance(a, tuple):
        return a if (a >= b).all() else b if (b >= a).all() else np.maximum(a, b)
    joined = tuple(map(join, a, b))
    return a if all(map(operator.is_, joined, a)) else b if all(map(operator.is_, joined, b)) else joined


def join_releases(a: Release, b: Release) -> Release:
    if not a or not b or a is b:
        return a or b
    return a | {key: join(a.get(key), clock) for key, clock in b.items()}
