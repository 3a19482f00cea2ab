"""The shape of each algorithm's work on each target. No result depends on it but the rounding of floats."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import lanewise as lw

Home = Literal["registers", "shared", "cache"]


class Tuning(NamedTuple):
    threads: int
    """In a workgroup. At least one subgroup is used."""
    words: int
    """How many 32-bit words of a tile each thread takes."""
    access: int = 16
    """The bytes that a thread loads at once, or 0 for one element."""
    home: Home = "registers"
    """Where a tile stays during the look-back. From "cache" it is read a second time."""
    patience: int = 256
    """How many times the look-back polls before it does a missing tile's work itself."""
    waves: int = 1
    """Workgroups for each processor, in algorithms that divide their input evenly."""


TABLE: dict[str, dict[str, Tuning]] = {
    "cuda": {
        "scan": Tuning(256, 44, home="shared"),
        "reduce": Tuning(256, 16, waves=32),
    },
    "spirv": {
        "scan": Tuning(256, 48),
        "reduce": Tuning(256, 16, waves=32),
    },
    "wgsl": {
        "scan": Tuning(256, 48),
        "reduce": Tuning(256, 16, waves=32),
    },
    "opencl": {
        "scan": Tuning(256, 44, home="shared"),
        "reduce": Tuning(256, 16, waves=32),
    },
    "llvm": {
        "scan": Tuning(1, 1024, 0, "cache", patience=4096),
        "reduce": Tuning(1, 4, 0, waves=8),
    },
    "check": {
        "scan": Tuning(16, 4, 8, patience=2),
        "reduce": Tuning(16, 4, 8, waves=2),
    },
}


class Tiling(NamedTuple):
    """A tile has a part for each subgroup, a part has `rows` rows, and a row a `run` for each lane."""

    threads: int
    rows: int
    run: int
    size: int
    """The elements in a tile."""
    home: Home
    patience: int
    groups: int
    """How many workgroups fill the device."""


@functools.cache
def tiling(algorithm: str, device: lw.Device, itemsize: int, held: int = 0) -> Tiling:
    """For elements of `itemsize` bytes, of each of which the algorithm holds `held` bytes if that is more."""
    target = device.runtime.target
    tuning = TABLE[target.name][algorithm]
    threads = max(min(tuning.threads, target.max_workgroup), device.subgroup_size)
    words, element = tuning.words, lw.cdiv(max(itemsize, held), 4)
    room = (target.max_shared_bytes - _RESERVED_BYTES) // (4 * threads)
    home = "cache" if element > _MAX_HELD_WORDS else tuning.home
    if home == "shared":
        words, home = min(words, room), home if room >= element else "registers"
    run = max(min(tuning.access // itemsize, words // element), 1)
    rows = max(words // (run * element), 1)
    groups = tuning.waves * device.runtime.processors
    return Tiling(threads, rows, run, threads * rows * run, home, tuning.patience, groups)


_RESERVED_BYTES = 1024
"""Of shared memory, for what subgroups tell each other."""
_MAX_HELD_WORDS = 8


@functools.cache
def kernel(function: Callable[..., None], threads: int) -> lw.Kernel[...]:
    return lw.kernel(function, workgroup=threads, checked=False)


@contextmanager
def override(device: lw.Device, algorithm: str, **changes: Any) -> Iterator[None]:
    """For tests and for tuning."""
    row = TABLE[device.runtime.target.name]
    before = row[algorithm]
    row[algorithm] = before._replace(**changes)
    tiling.cache_clear()
    try:
        yield
    finally:
        row[algorithm] = before
        tiling.cache_clear()
