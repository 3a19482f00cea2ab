import itertools

import numpy as np
import pytest
from library import lengths, needs, random_array, same, thorough

import lanewise as lw
from lanewise.algorithms import (
    argsort,
    merge_sort,
    radix_sort,
    ranking,
    searchsorted,
    segmented_sort,
    sort,
    sort_by_key,
    top_k,
    tuning,
)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def sort_lengths(device, algorithm, itemsize=4):
    *_, tile, _, longest = lengths(device, algorithm, itemsize, 4, 1024, 3072)
    return [0, 1, tile + 1] if device.name == "check" else [0, 1, 37, tile, tile + 1, min(longest, 200_001)]


def hard_floats(rng, dtype, n):
    """Of every kind, with both zeros and with NaNs of both signs and many payloads."""
    x = random_array(rng, f"u{np.dtype(dtype).itemsize}", n).view(dtype)
    tiny = np.finfo(dtype).smallest_subnormal
    special = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, tiny, -tiny, 1], dtype)
    return np.where(rng.random(n) < 0.3, rng.choice(special, n), x)


def stable_order(x, descending=False):
    if descending:
        x = -x if x.dtype.kind == "f" else ~x
    return np.argsort(x, kind="stable")


def test_sort(device, rng):
    for n in sort_lengths(device, "sort"):
        x = random_array(rng, np.int32, n)
        same(sort(x), np.sort(x))
    for skewed in (x >> 30, np.full_like(x, 2**31 - 1), np.sort(x)) if device.name != "check" else (x >> 30,):
        same(sort(skewed), np.sort(skewed))


def test_sort_by_key_is_stable(device, rng):
    for n in sort_lengths(device, "sort_by_key"):
        keys, values = random_array(rng, np.uint16, n) & 0x8103, random_array(rng, np.uint32, n)
        order = stable_order(keys, descending=True)
        sorted_keys, sorted_values = sort_by_key(keys, values, descending=True)
        same(sorted_keys, keys[order])
        same(sorted_values, values[order])


@pytest.mark.parametrize(
    ("dtype", "descending"),
    [("bool", True), ("i1", True), ("f2", False), ("f4", True), ("f8", False), ("i8", False)],
)
def test_dtypes(device, rng, dtype, descending):
    thorough(device)
    needs(device, dtype)
    n = sort_lengths(device, "sort_by_key")[-1]
    x = hard_floats(rng, dtype, n) if dtype[0] == "f" else random_array(rng, dtype, n)
    same(sort(lw.asarray(x), descending=descending), x[stable_order(x, descending)])


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_argsort(device, rng, dtype):
    thorough(device)
    for n in sort_lengths(device, "sort_by_key"):
        x = hard_floats(rng, dtype, n) if dtype[0] == "f" else random_array(rng, dtype, n)
        same(argsort(x), stable_order(x))


@pytest.mark.parametrize("dtype", [[("a", "u1"), ("b", "f4")], [("a", "i2", 7)]])
def test_strided_keys_and_struct_values(device, rng, dtype):
    thorough(device)
    n, dtype = sort_lengths(device, "sort_by_key")[-1], np.dtype(dtype, align=True)
    keys, values = (
        random_array(rng, np.uint8, n),
        rng.integers(0, 100, n * dtype.itemsize, np.uint8).view(dtype),
    )
    _, found = sort_by_key(lw.asarray(keys)[::-2], lw.asarray(values)[::-2])
    same(found, values[::-2][stable_order(keys[::-2])])


@pytest.mark.parametrize("shared_words", [0, 1024])
def test_values_follow_the_keys_or_wait_beside_them(rng, shared_words):
    keys, values = random_array(rng, np.uint8, 200), random_array(rng, np.uint64, 200)
    with lw.device("check") as device, tuning.override(device, "sort_by_key", shared_words=shared_words):
        same(sort_by_key(keys, values)[1], values[stable_order(keys)])


def claim_backwards(counters, digit):
    """As hardware would that serves the highest lane first."""
    rank = lw.u32(0)
    for lane in reversed(range(lw.subgroup.size())):
        if lw.subgroup.lane() == lane:
            rank = lw.atomic.add(counters[digit], 1)
        lw.subgroup.barrier()
    return rank


@pytest.mark.parametrize("algorithm", ["sort", "sort_by_key"])
def test_lanes_may_be_served_in_any_order(device, rng, monkeypatch, algorithm):
    thorough(device)
    monkeypatch.setattr(ranking, "claim", claim_backwards)
    # A tuning of its own, so that the kernel is compiled anew.
    with tuning.override(device, algorithm, words=2, patience=7):
        x = random_array(rng, np.uint16, 301) | 0x7CFC
        if algorithm == "sort":
            same(sort(x), np.sort(x))
        else:
            same(sort_by_key(x, np.arange(len(x), dtype=np.int32))[1], stable_order(x).astype(np.int32))


def test_counts_of_64_bits(device, rng, monkeypatch):
    """As from 2**30 keys on."""
    thorough(device)
    if not device.supports("atomic64"):
        pytest.skip("needs 64-bit atomics")
    monkeypatch.setattr(radix_sort, "counter", lambda most: np.dtype(np.uint64))
    x = random_array(rng, np.uint16, sort_lengths(device, "sort_by_key")[-1])
    same(argsort(x), stable_order(x))


def test_scratch_is_little_more_than_the_data(device, monkeypatch):
    if device.name == "check" or device._runtime.target.vendor not in (None, "nvidia"):
        pytest.skip("its tiles are small")
    x, sizes, allocate = lw.zeros(1 << 18, np.int32), [], device._runtime.allocate
    sort(x)  # A device's first kernel may allocate its report buffer.
    monkeypatch.setattr(device._runtime, "allocate", lambda size: sizes.append(size) or allocate(size))
    result = sort(x)
    assert sum(sizes) - result.nbytes <= 1.1 * x.nbytes


def test_bad_arguments():
    x = np.arange(4, dtype=np.int32)
    with lw.device("cpu"):
        with pytest.raises(TypeError, match="integers or floats"):
            sort(np.zeros(2, [("a", "i4")]))
        with pytest.raises(ValueError, match="one axis"):
            sort_by_key(x.reshape(2, 2), x)
        with pytest.raises(ValueError, match="3 elements"):
            sort_by_key(x, x[1:])


def test_short_and_long_rows(device, rng):
    short = merge_sort.longest(np.dtype(np.float32), device)
    for shape in [(1, 1), (70, 5), (3, short // 3), (2, short), (2, 2 * short + 1)]:
        x = hard_floats(rng, np.float32, shape)
        same(argsort(x, descending=True), stable_order(x, True))


@pytest.mark.parametrize("axis", [0, 1, None])
def test_other_axes(device, rng, axis):
    thorough(device)
    x = random_array(rng, np.int16, (merge_sort.longest(np.dtype(np.int16), device) + 1, 3, 2))
    same(sort(x, axis=axis), np.sort(x, axis))


def test_bytes_in_which_all_keys_agree(device, rng):
    n = sort_lengths(device, "sort")[-1] if device.name != "check" else 200
    keys = random_array(rng, np.int32, n)
    for mask in (0, 0xFF, 0xFF00, 0xFF00FF, 0xFFFFFF, -256) if device.name != "check" else (0xFF00, 0xFF00FF):
        x = keys & mask ^ 0x12345678
        same(sort(x), np.sort(x))


def test_argsort_of_small_numbers_in_wide_keys(device, rng):
    thorough(device)
    needs(device, "i8")
    for most in (1, 1000, 1 << 20, 1 << 50):
        x = rng.integers(0, most, sort_lengths(device, "sort_by_key")[-1])
        same(argsort(x), stable_order(x))


def test_top_k(device, rng):
    tile = tuning.tiling("top_k", device, 4).size
    for n, k in [(9, 9), (3 * tile + 7, 20), (3 * tile, tile // 2)]:
        x = hard_floats(rng, np.float32, (2, n))
        values, indices = top_k(x, k)
        same(indices, stable_order(x, True)[:, :k])
        same(values, np.take_along_axis(x, indices, -1))


@pytest.mark.parametrize("dtype", ["u1", "i8"])
def test_top_k_of_ties_and_for_any_k(device, rng, dtype):
    thorough(device)
    needs(device, dtype)
    n = 2 * tuning.tiling("top_k", device, np.dtype(dtype).itemsize).size + 1
    x = random_array(rng, dtype, n) | ~np.array(3, dtype) & np.iinfo(dtype).max
    for k in (0, 1, 100, n // 3, n):
        same(top_k(x, k, largest=False)[1], stable_order(x)[:k])
    for k, error in [(-1, ValueError), (n + 1, ValueError), (1.0, TypeError)]:
        with pytest.raises(error, match="`k` must be"):
            top_k(x, k)


def test_segmented_sort(device, rng):
    short = merge_sort.longest(np.dtype(np.int32), device)
    x = random_array(rng, np.int32, 2 * short)
    cases = [[], [5], [3, 3, 10, 50, 51], np.sort(rng.integers(0, len(x), 9)), [0, 1, 1, short + 9, len(x)]]
    for offsets in cases[: None if device is lw.device("cpu") else 4]:
        expected = x.copy()
        for start, end in itertools.pairwise(offsets):
            expected[start:end].sort()
        same(segmented_sort(x, offsets), expected)


@pytest.mark.parametrize(
    ("offsets", "cause"),
    [
        ([0, 5, 4], r"`offsets\[2\]` does"),
        ([0, 11], "outside the 10"),
        ([-1, 3], "outside"),
        ([[0]], "one axis"),
    ],
)
def test_bad_offsets(offsets, cause):
    with pytest.raises(ValueError, match=cause):
        segmented_sort(np.ones(10, np.int32), lw.asarray(np.array(offsets, np.int32)))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(device, rng, side):
    keys, x = np.sort(hard_floats(rng, np.float32, 300)), hard_floats(rng, np.float32, (7, 30))
    for some in (keys, keys[:1], keys[:0]):
        same(searchsorted(some, x, side), np.searchsorted(some, x, side))


def test_searchsorted_compares_in_the_common_type(device):
    thorough(device)
    keys = np.arange(200, dtype=np.uint8)
    for x in (7, 300, -1, 2.5, [1, 1000], np.array([-3, 3], np.int8)):
        same(searchsorted(keys, x), np.searchsorted(keys, x))
