"""The shape of each algorithm's work on each target. No result depends on it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeVar, cast

import lanewise as lw
from lanewise.host.devices import executor_of
from lanewise.machine import Target, Vendor

Function = TypeVar("Function", bound=Callable[..., Any])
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
    shared_words: int = 0
    """The most shared memory to spend on bins, or on results that wait, where that is a choice."""
    lookahead: int = 1
    """How many tiles the sort's look-back polls at once."""
    ahead: int = 0
    """How many KiB past its own tile a workgroup prefetches for a later one."""
    occupancy: int | None = None
    """As `lw.kernel` takes it."""


_CUDA = {
    "scan": Tuning(256, 44, home="shared", ahead=2048, occupancy=5),
    "ordered_scan": Tuning(256, 64, home="shared", ahead=2048, occupancy=3),
    "segmented_scan": Tuning(256, 48, occupancy=2),
    "reduce": Tuning(256, 32, patience=4096, waves=16),
    "select": Tuning(256, 44, home="shared", ahead=1024, occupancy=5),
    "reduce_by_key": Tuning(256, 80, 32, "cache", shared_words=12000, occupancy=4),
    "histogram": Tuning(1024, 16, waves=2, shared_words=8192, occupancy=2),
    "sort": Tuning(256, 44, 0, "shared", lookahead=4, ahead=2048, occupancy=2),
    # Its scattered writes load the L2 cache most, and a long tile makes their runs long.
    "sort_by_key": Tuning(512, 46, 0, "shared", occupancy=1),
    "short_sort": Tuning(256, 16, 0, "shared", lookahead=8, shared_words=1 << 14),
    "merge_sort": Tuning(512, 18, 0, "shared"),
    "top_k": Tuning(256, 32),
    "transpose_bits": Tuning(256, 8),
}
# NVIDIA's driver gives a whole multiprocessor about 50 KiB of shared memory, a fifth of what CUDA does.
_SPIRV = _CUDA | {
    "scan": Tuning(256, 56),
    "wide_scan": Tuning(256, 64),
    "ordered_scan": Tuning(256, 64),
    "select": Tuning(256, 40, shared_words=2048),
    "reduce_by_key": Tuning(256, 64, 16, "cache", shared_words=2048),
    "histogram": Tuning(1024, 16, waves=2, shared_words=8192),
    "sort": Tuning(256, 36, 0, "shared", lookahead=6),
    "sort_by_key": Tuning(256, 36, 0, "shared", lookahead=4),
}


def _without_prefetch(rows: dict[str, Tuning]) -> dict[str, Tuning]:
    return {algorithm: row._replace(ahead=0) for algorithm, row in rows.items()}


TABLE: dict[str, dict[str, Tuning]] = {
    "cuda": _CUDA,
    "spirv": _SPIRV,
    "wgsl": _without_prefetch(_SPIRV) | {"scan": Tuning(256, 80)},
    "hlsl": _without_prefetch(_SPIRV),
    "opencl": _without_prefetch(
        _CUDA | {"ordered_scan": _SPIRV["ordered_scan"], "sort_by_key": _CUDA["sort"]}
    ),
    "llvm": {
        "scan": Tuning(1, 1024, 0, "cache", patience=4096),
        "ordered_scan": Tuning(1, 1024, 0, "cache", patience=4096),
        "segmented_scan": Tuning(1, 1024, 0, "cache", patience=4096),
        "reduce": Tuning(1, 8, 0, patience=1 << 17, waves=8),
        "select": Tuning(1, 1024, 0, "cache", patience=4096),
        "reduce_by_key": Tuning(1, 1024, 0, "cache", patience=4096, shared_words=1 << 14),
        "histogram": Tuning(1, 1, 0, waves=4, shared_words=1 << 16),
        "sort": Tuning(1, 1024, 0, "cache", patience=1 << 15),
        "sort_by_key": Tuning(1, 1024, 0, "cache", patience=1 << 15),
        "merge_sort": Tuning(256, 18, 0, "shared"),
        "top_k": Tuning(256, 16, 0),
        "transpose_bits": Tuning(64, 4),
    },
    "check": {
        "scan": Tuning(128, 4, 8, patience=2),
        "ordered_scan": Tuning(64, 4, 8, "shared", patience=2),
        "segmented_scan": Tuning(16, 4, 8, patience=2),
        "reduce": Tuning(16, 4, 8, patience=2, waves=2),
        "select": Tuning(16, 4, 8, "shared", patience=2),
        "reduce_by_key": Tuning(16, 12, 8, "cache", patience=2, shared_words=64),
        "histogram": Tuning(64, 4, 8, shared_words=1024),
        "sort": Tuning(64, 3, 0, "shared", patience=2, lookahead=2),
        "sort_by_key": Tuning(64, 3, 0, "shared", shared_words=512, patience=2, lookahead=2),
        "merge_sort": Tuning(32, 6, 0, "shared"),
        "top_k": Tuning(64, 4, 8),
        "transpose_bits": Tuning(32, 4),
    },
}


# No GPU of the other vendors has timed these rows. Their tiles are small enough that the vendor's compiler
# reports no spill and room for enough subgroups: see tests/vendors/test_compilers.py.
def _rows(threads: int, words: int, sorters: int, keys: int, bins: int) -> dict[str, Tuning]:
    """`sorters` threads take `keys` words each in the sort, and `bins` words of shared memory count."""
    return {
        "scan": Tuning(threads, words),
        "ordered_scan": Tuning(threads, words // 2),
        "segmented_scan": Tuning(threads, words),
        "reduce": Tuning(threads, min(words, 16), patience=4096, waves=16),
        "select": Tuning(threads, words, shared_words=8 * threads),
        "reduce_by_key": Tuning(threads, 2 * words, 16, "cache", shared_words=8 * threads),
        "histogram": Tuning(sorters, min(words, 16), waves=4, shared_words=bins),
        "sort": Tuning(sorters, keys, 0, "shared", lookahead=2),
        "sort_by_key": Tuning(sorters, keys, 0, "shared", lookahead=2),
        "merge_sort": Tuning(threads, 14, 0, "shared"),
        "top_k": Tuning(threads, words),
        "transpose_bits": Tuning(threads, min(words, 8)),
    }


BY_VENDOR: dict[Vendor | None, dict[str, Tuning]] = {
    # GCN keeps 4 waves on a SIMD only with 64 registers and 64 bytes of shared memory for each thread.
    "amd": _rows(256, 16, sorters=512, keys=9, bins=8192),
    # Each of 16 lanes has 64 registers.
    "intel": _rows(256, 12, sorters=128, keys=7, bins=8192),
    # Metal may refuse a larger workgroup, depending on its registers.
    "apple": _rows(256, 16, sorters=256, keys=15, bins=4096),
    # Within the least that Vulkan promises: 128 threads and 16 KiB.
    "mobile": _rows(128, 16, sorters=128, keys=15, bins=2048),
}


def _rows_for(target: Target) -> dict[str, Tuning]:
    is_small = target.max_workgroup < 256 or target.max_shared_bytes <= 16384
    return BY_VENDOR.get("mobile" if is_small else target.vendor) or TABLE[target.name]


def has_row(algorithm: str, device: lw.Device) -> bool:
    return algorithm in _rows_for(executor_of(device).runtime.target)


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
    shared_words: int
    lookahead: int
    ahead: int
    occupancy: int | None


_caches: list[Any] = []


def cached(function: Function) -> Function:
    """For what is worked out from the table."""
    _caches.append(functools.lru_cache(1024)(function))
    return cast(Function, _caches[-1])


@cached
def tiling(
    algorithm: str,
    device: lw.Device,
    itemsize: int,
    held: int = 0,
    beside: int = 0,
    tables: int = 0,
    packed: bool = False,
) -> Tiling:
    """For loads of elements of `itemsize` bytes.

    The algorithm holds `held` bytes of each, if that is more, and each subgroup has `beside` bytes more.
    Then the workgroup has `tables` bytes too. Narrow elements take a word each unless they stay `packed`.
    """
    target, lanes = executor_of(device).target, device.subgroup_size
    tuning = _rows_for(target)[algorithm]
    element, room = lw.cdiv(max(itemsize, held), 4), target.max_shared_bytes - _RESERVED_BYTES
    threads = max(min(tuning.threads, target.max_workgroup, _floor_power(room // (4 * element))), lanes)
    words = tuning.words * (max(4 // itemsize, 1) if packed and tuning.access else 1)
    home = "cache" if element > _MAX_HELD_WORDS else tuning.home
    if beside:
        fitting = min(threads, lanes * _floor_power(room // (3 * beside)))
        if 2 * fitting < threads:
            # With small subgroups few threads fit. The tile keeps its size, which is too much to unroll.
            words, home = words * threads // fitting, "cache"
        threads, room = fitting, room - fitting // lanes * beside - tables
        # These subgroups tell each other little, but emulated shuffles take a word for each thread.
        room += _RESERVED_BYTES // 2 - (4 * threads if target.subgroups == "emulated" else 0)
    if beside or (tuning.home != "registers" and not tuning.shared_words):
        words = min(words, room // (4 * threads))
    run = max(min(tuning.access // itemsize, words // element), 1)
    rows = max(words // (run * element), 1)
    if algorithm in _IN_BLOCKS:
        threads, rows, run = min(_floor_power(threads), lanes * lanes), _floor_power(rows), _floor_power(run)
    return Tiling(
        threads=threads,
        rows=rows,
        run=run,
        size=threads * rows * run,
        home=home,
        patience=tuning.patience,
        groups=tuning.waves * executor_of(device).runtime.processors,
        shared_words=min(tuning.shared_words, room // 4),
        lookahead=tuning.lookahead,
        ahead=tuning.ahead,
        occupancy=tuning.occupancy,
    )


def for_short_rows(tiling: Tiling, length: int, lanes: int) -> Tiling:
    """With a tile that rows of `length` fill at least a quarter of, if there is one."""
    size = 1 << 2 * lw.cdiv((length - 1).bit_length(), 2)
    if size >= tiling.size:
        return tiling
    rows = _floor_power(min(tiling.rows, 4)) if tiling.home != "cache" else tiling.rows
    threads = max(min(size // (rows * tiling.run), tiling.threads), lanes)
    rows = lw.cdiv(size, threads * tiling.run)
    home: Home = "cache" if tiling.home == "cache" else "registers"
    size = threads * rows * tiling.run
    return tiling._replace(threads=threads, rows=rows, size=size, home=home, ahead=0, occupancy=None)


def _floor_power(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


_RESERVED_BYTES = 2048
"""Of shared memory, for what subgroups tell each other."""
_MAX_HELD_WORDS = 8
_IN_BLOCKS = ("ordered_scan", "reduce")
"""These follow `order`, so their sizes are powers of two, and a subgroup has a lane for each subgroup."""


@functools.cache
def kernel(function: Callable[..., None], tiling: Tiling, checked: bool = False) -> lw.Kernel[...]:
    return lw.kernel(function, workgroup=tiling.threads, checked=checked, occupancy=tiling.occupancy)


@contextmanager
def override(device: lw.Device, algorithm: str, **changes: Any) -> Iterator[None]:
    """For tests and for tuning."""
    row = _rows_for(executor_of(device).target)
    before = row[algorithm]
    row[algorithm] = before._replace(**changes)
    _clear_caches()
    try:
        yield
    finally:
        row[algorithm] = before
        _clear_caches()


def _clear_caches() -> None:
    for cache in _caches:
        cache.cache_clear()
