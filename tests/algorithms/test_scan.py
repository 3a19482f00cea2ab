import operator

import numpy as np
import pytest
from library import Affine, affine_maps, compose, composed, lengths, needs, random_array, same, thorough

import lanewise as lw
from lanewise.algorithms import (
    exclusive_scan,
    inclusive_scan,
    lookback,
    operators,
    reduce,
    rows,
    scan,
    tuning,
)

HOMES = ["registers", "shared", "cache"]


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def test_sums(device, rng):
    for n in lengths(device, "scan"):
        x = random_array(rng, np.uint32, n)
        same(inclusive_scan(x), np.cumsum(x, dtype=x.dtype))
        same(reduce(x), x.sum(dtype=x.dtype))


def test_an_operator_that_does_not_commute(device, rng):
    first = np.array([(3, 7)], Affine)
    for n in lengths(device, "scan", 8):
        maps = affine_maps(rng, n)
        expected = composed(np.concatenate([first, maps]))
        same(exclusive_scan(maps, compose, Affine(3, 7)), expected[:-1])
        same(reduce(maps, compose, Affine(3, 7)), expected[-1])


@pytest.mark.parametrize("dtype", ["bool", "i1", "u2", "i8", "f2", "f8"])
def test_dtypes(device, rng, dtype):
    thorough(device)
    needs(device, dtype)
    x = random_array(rng, dtype, 900 if device.name == "check" else 40_001)
    same(inclusive_scan(x) + x.dtype.type(0), np.cumsum(x) + x.dtype.type(0))
    assert reduce(x) == x.sum()


def test_min_and_max_propagate_nan(device, rng):
    thorough(device)
    x = rng.standard_normal(500).astype(np.float32)
    x[300] = np.nan
    np.testing.assert_array_equal(inclusive_scan(x, min), np.minimum.accumulate(x))
    assert np.isnan(reduce(x, max))
    assert reduce(x[:300], max) == x[:300].max()


@lw.struct
class Large:
    flag: lw.u8
    counts: lw.Vector[lw.i32, 9]


def test_a_large_struct(device, rng):
    thorough(device)
    x = np.zeros(300 if device.name == "check" else 9000, Large)
    x["flag"], x["counts"] = rng.integers(0, 256, len(x)), rng.integers(-9, 9, (len(x), 9))
    found = inclusive_scan(x, lambda a, b: Large(a.flag ^ b.flag, a.counts + b.counts))
    same(found["flag"], np.bitwise_xor.accumulate(x["flag"]))
    same(found["counts"], np.cumsum(x["counts"], 0, np.int32))


@lw.struct
class Pair:
    a: lw.i32
    b: lw.f32

    def __add__(self, other):
        return Pair(self.a + other.a, self.b + other.b)


def test_a_structs_own_sum(device):
    thorough(device)
    x = np.array([(1, 0.5), (2, 0.25), (3, 1)], Pair)
    same(exclusive_scan(x), np.array([(0, 0), (1, 0.5), (3, 0.75)], Pair))
    same(reduce(x[:0]), np.zeros((), Pair))


def test_a_numpy_result_is_its_own(device, rng):
    thorough(device)
    x = random_array(rng, np.uint32, 300 if device.name == "check" else 100_000)
    x.flags.writeable = False
    first, second = inclusive_scan(x), inclusive_scan(x)
    second[:] = 0
    inclusive_scan(second)
    same(first, np.cumsum(x, dtype=x.dtype))


def test_strides_and_alignment(device, rng):
    thorough(device)
    x = random_array(rng, np.int32, lengths(device, "scan")[-1])
    there = lw.asarray(x)
    for part in (slice(1, None), slice(None, None, -3)):
        out = lw.zeros(len(x), np.int32)[part]
        assert exclusive_scan(there[part], out=out) is out
        same(out, np.cumsum(x[part], dtype=np.int32) - x[part])
        assert reduce(there[part]).item() == x[part].sum(dtype=np.int32)


def test_out_may_overlap_the_input(device, rng):
    x = random_array(rng, np.uint32, lengths(device, "scan")[-1])
    expected = np.cumsum(x, dtype=x.dtype)
    there = lw.asarray(x)
    same(inclusive_scan(there, out=there), expected)
    there = lw.asarray(x)
    same(inclusive_scan(there[:-4], out=there[4:]), expected[:-4])
    assert inclusive_scan(x, out=x) is x
    same(x, expected)


def backwards(tiling, how):
    """The scan's kernel with tiles dealt out in reverse, so that no predecessor has started."""
    scan_tile = scan.scan_tile_in_order if how.rounds else scan.scan_tile

    @lw.kernel(workgroup=tiling.threads, checked=False)
    def kernel(x: lw.Array, out: lw.Array, states: lw.Array, op: lw.Const):
        tile = lw.workgroup.count() - 1 - lw.workgroup.id()
        tree = lookback.Tree(states, lw.u32(1), x[0], lw.workgroup.count())
        scan_tile(scan._stream(x, out, op, how), tile, tree, tiling)

    return kernel


@pytest.mark.parametrize("home", HOMES)
@pytest.mark.parametrize(("algorithm", "dtype"), [("scan", np.int32), ("ordered_scan", np.float32)])
def test_the_fallback_gives_the_same_bits(device, rng, home, algorithm, dtype):
    if home != tuning.tiling(algorithm, device, 4).home:
        thorough(device)
    size = device.subgroup_size
    with tuning.override(device, algorithm, threads=2 * size, words=4, access=8, home=home, patience=0):
        tiling = tuning.tiling(algorithm, device, 4)
        tiles = size + 2 if device.name == "check" else 2 * size * size + 3
        x = rng.standard_normal(tiles * tiling.size - 3).astype(dtype)
        forced, add = np.empty_like(x), lambda a, b: a + b
        how = operators.combining(None, x.dtype, x.dtype)
        backwards(tiling, how)[tiles](x, forced, lookback.look_back_states(tiles, x.dtype), add)
        same(forced, inclusive_scan(x, add))
    np.testing.assert_allclose(forced, np.cumsum(x, dtype=np.float64), atol=1e-2)


def last_piece_first(x, axis, size):
    row, piece, pieces = rows.own_piece(x, axis, size)
    return row, pieces - 1 - piece, pieces


@pytest.mark.parametrize(("algorithm", "dtype"), [("scan", np.int32), ("ordered_scan", np.float32)])
def test_a_scan_in_place_whose_tiles_are_read_by_others(device, rng, monkeypatch, algorithm, dtype):
    """Tiles start in reverse, so most are read before their owners can claim them."""
    monkeypatch.setattr(scan, "own_piece", last_piece_first)
    with tuning.override(device, algorithm, threads=2 * device.subgroup_size, words=4, patience=1):
        tiles = 5 if device.name == "check" else 4 * device.subgroup_size + 3
        for _ in range(2):
            x = random_array(rng, dtype, tiles * tuning.tiling(algorithm, device, 4).size - 3)
            same(inclusive_scan(there := lw.asarray(x), out=there).numpy() + 0, np.cumsum(x, dtype=dtype) + 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_scan_in_place_has_no_race_and_needs_no_progress(rng, seed):
    with lw.device("check", progress="unfair", seed=seed) as device:
        for shape in [(), (2,)]:
            n = 4 * tuning.tiling("scan", device, 4).size + 3
            x = rng.integers(0, 1000, (*shape, n), np.int32)
            same(inclusive_scan(there := lw.asarray(x), out=there), np.cumsum(x, -1, dtype=x.dtype))


def test_states_are_cleared_when_epochs_run_out(device, rng, monkeypatch):
    monkeypatch.setattr(lookback, "_LAST_EPOCH", 2)
    monkeypatch.setattr(lookback, "_kept", lookback._Kept())
    for _ in range(5):
        x = random_array(rng, np.uint32, 2 * lengths(device, "scan")[-2])
        same(inclusive_scan(x), np.cumsum(x, dtype=x.dtype))


def test_no_memory_for_scratch_leaves_the_input(device, monkeypatch):
    def refuse(size):
        raise MemoryError("full")

    n = 2 * tuning.tiling("scan", device, 4).size
    x = lw.asarray(np.arange(n, dtype=np.uint32))
    with monkeypatch.context() as patch:
        patch.setattr(lookback, "_kept", lookback._Kept())
        patch.setattr(device._runtime, "allocate", refuse)
        with pytest.raises(MemoryError):
            inclusive_scan(x, out=x)
    same(x, np.arange(n, dtype=np.uint32))


X = np.arange(4, dtype=np.int32)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: inclusive_scan([1, 2]), TypeError, "NumPy or device array"),
        (lambda: inclusive_scan(X[0, ...]), ValueError, "out of bounds"),
        (lambda: inclusive_scan(X.astype("m8[s]")), TypeError, "timedelta"),
        (lambda: inclusive_scan(X, "add"), TypeError, "must be a function"),
        (lambda: inclusive_scan(X, out=np.zeros(4, np.int16)), TypeError, "dtype"),
        (lambda: inclusive_scan(X, out=X[:3]), ValueError, "shape"),
        (lambda: inclusive_scan(X, out=np.broadcast_to(X, 4)), ValueError, "read-only"),
        (lambda: exclusive_scan(X, max), ValueError, "initial"),
        (lambda: exclusive_scan(X, max, 0.5), TypeError, "initial"),
        (lambda: exclusive_scan(X, max, 2**40), OverflowError, "int32"),
        (lambda: reduce(X[:0], operator.mul), ValueError, "initial"),
    ],
)
def test_bad_arguments(call, error, words):
    with lw.device("cpu"), pytest.raises(error, match=words):
        call()
