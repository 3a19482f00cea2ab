"""Tiles against NumPy, on whatever path the device takes."""

import dataclasses
import math
import os

import ml_dtypes
import numpy as np
import pytest
import wandering_tiles

import lanewise as lw
from lanewise import Const
from lanewise.host.devices import executor_of, with_target
from lanewise.traits import Ability

BF16 = ml_dtypes.bfloat16
ROUNDS = int(os.environ.get("LANEWISE_TILE_ROUNDS", "2"))


def small_integers(random, shape, dtype):
    """Their sums are exact in any order."""
    return random.integers(0 if dtype is np.uint8 else -4, 5, shape).astype(dtype)


def product(a, b, c, shape: Const, flips: Const = (False, False)):
    rows, columns, depth = shape
    m, n = rows * lw.workgroup.id(0), columns * lw.workgroup.id(1)
    total = lw.tile.full((rows, columns), 1)
    for k in range(0, a.shape[0 if flips[0] else 1], depth):
        x = lw.tile.load(a, (k, m), (depth, rows)).T if flips[0] else lw.tile.load(a, (m, k), (rows, depth))
        y = (
            lw.tile.load(b.T, (k, n), (depth, columns))
            if flips[1]
            else lw.tile.load(b, (k, n), (depth, columns))
        )
        total += x @ y
    lw.tile.store(c, (m, n), total)


def check_product(a, b, out, shape, flips=(False, False), **options):
    c = np.zeros((len(a), b.shape[1]), out)
    given = [np.ascontiguousarray(x.T) if flip else x for x, flip in zip((a, b), flips, strict=True)]
    grid = lw.cdiv(c.shape[0], shape[0]), lw.cdiv(c.shape[1], shape[1])
    lw.kernel(product, **options)[grid](*given, c, shape, flips)
    assert np.array_equal(c, (a.astype(float) @ b.astype(float) + 1).astype(out))


@pytest.mark.parametrize(
    ("dtype", "out"),
    [
        (np.float16, np.float16),
        pytest.param(BF16, np.float32, marks=pytest.mark.long_to_compile),
        (np.int8, np.int32),
    ],
)
def test_a_product_of_ragged_arrays(device, dtype, out):
    random = np.random.default_rng(0)
    a, b = small_integers(random, (70, 112), dtype), small_integers(random, (112, 48), dtype)
    check_product(a, b, out, (64, 32, 32), workgroup=128)


@pytest.mark.long_to_compile
def test_unsigned_bytes_multiply_signed_ones(device):
    random = np.random.default_rng(0)
    a, b = random.integers(0, 256, (20, 80), np.uint8), random.integers(-128, 128, (80, 48), np.int8)
    check_product(a, b, np.int32, (16, 32, 32), workgroup=32)


def test_positions_may_come_from_a_table(device):
    @lw.kernel(workgroup=32)
    def paged(pages, table, out):
        total = lw.tile.full((16, 16), 0.0)
        for number in table:
            page = lw.tile.load(pages[number], (0, 0), (16, 16))
            total += page @ page.T
        lw.tile.store(out, (0, 0), total)

    pages = small_integers(np.random.default_rng(0), (5, 16, 16), np.float16)
    paged[1](pages, table := np.array([4, 0, -3, 1], np.int32), out := np.zeros((16, 16), np.float32))
    assert np.array_equal(out, sum(page @ page.T for page in pages[table].astype(float)))
    with pytest.raises((IndexError, lw.CheckError), match="out of range"):
        paged[1](pages, np.array([0, 1 << 24, 1], np.int32), out)


@pytest.mark.long_to_compile
@pytest.mark.heavy
@pytest.mark.parametrize("stages", [2, 4])
def test_a_loop_takes_tiles_from_anywhere(device, stages):
    wandering_tiles.check(stages)


@pytest.mark.long_to_compile
def test_a_loop_loads_what_the_kernel_has_stored(device):
    @lw.kernel(workgroup=128)
    def powers(x, count):
        for _ in range(count):
            total = lw.tile.full((64, 64), 0.0)
            for k in range(0, x.shape[1], 16):
                total += lw.tile.load(x, (0, k), (64, 16)) @ lw.tile.load(x, (k, 0), (16, 64))
            lw.tile.store(x, (0, 0), total)

    x = np.eye(64, dtype=np.float16)[np.random.default_rng(0).permutation(64)]
    wanted = np.linalg.matrix_power(x.astype(np.float32), 8)
    powers[1](x, 3)
    assert np.array_equal(x, wanted)


@pytest.mark.long_to_compile
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_random_products(device, seed):
    random = np.random.default_rng(seed)
    pick = lambda *options: options[random.integers(len(options))]  # noqa: E731
    dtype = pick(np.float16, np.float16, BF16, BF16, np.int8, np.uint8, np.float32, np.float64, np.int32)
    shape = pick(1, 16, 32, 64, 64, 128), pick(4, 16, 32, 64, 128, 256), pick(2, 16, 32, 64, 128)
    m, n, k = (
        int(random.integers(1, 3 * side + 2)) // pick(1, 16) * pick(1, 16) % 400 + pick(1, 16, 16)
        for side in shape
    )
    a, b = small_integers(random, (m, k), dtype), small_integers(random, (k, n), dtype)
    a, b = (
        pick(x, x, np.asfortranarray(x), np.repeat(x, 2, 1)[:, ::2], x[::-1].copy()[::-1]) for x in (a, b)
    )
    workgroup = max(pick(32, 48, 128, 128, 256, 256), math.prod(shape) // min(shape) // 128)
    out = pick(np.float32, np.int32, np.float16)
    flips = pick(False, True), pick(False, True)
    check_product(a, b, out, shape, flips, workgroup=workgroup, stages=pick(1, 2, 3, 5))


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_the_paths_of_older_nvidia_cards(device, seed):
    if (target := executor_of(device).target).name != "cuda":
        pytest.skip("not CUDA")
    lacking = {Ability.TENSOR_MAPS, Ability.WARPGROUP_PRODUCTS, *[Ability.ASYNC_COPIES] * (seed % 2)}
    with with_target(device, dataclasses.replace(target, traits=target.traits - lacking)) as older:
        test_random_products(older, seed)
        wandering_tiles.check(stages=2 + seed % 3)


def test_vulkan_uses_the_matrix_cores_that_it_has(vulkan, monkeypatch):
    runtime, binaries = executor_of(vulkan).runtime, []
    load = runtime.load
    monkeypatch.setattr(runtime, "load", lambda code, layout: binaries.append(code) or load(code, layout))
    check_product(
        np.ones((3, 5), np.float16), np.ones((5, 2), np.float16), np.float32, (16, 16, 16), workgroup=64
    )
    assert (b"SPV_KHR_cooperative_matrix" in binaries[-1]) == vulkan.supports("matrix_cores")


@pytest.mark.parametrize("workgroup", [pytest.param(24, marks=pytest.mark.long_to_compile), 128])
def test_full_precision_has_the_same_bits_everywhere(device, workgroup):
    @lw.kernel(workgroup=workgroup)
    def combine(a, b, c, rows, columns):
        x = lw.tile.load(a, (0, 0), (16, 64))
        lw.tile.store(c, (0, 0), x @ lw.tile.load(b, (0, 0), (64, 8)))
        lw.tile.store(rows, (0, 0), x.sum(1))
        lw.tile.store(columns, (0, 0), x.sum(0))

    random = np.random.default_rng(1)
    a, b = random.standard_normal((16, 64), np.float32), random.standard_normal((64, 8), np.float32)
    c, rows, columns = (np.zeros(shape, np.float32) for shape in ((16, 8), (16, 1), (1, 64)))
    combine[1](a, b, c, rows, columns)
    wanted = np.zeros_like(c)
    for k in range(64):
        wanted = (wanted + np.outer(a[:, k].astype(float), b[k])).astype(np.float32)
    assert np.array_equal(c, wanted)
    for axis, found in ((1, rows), (0, columns)):
        folded = a
        while folded.shape[axis] > 1:
            folded = np.add(*np.split(folded, 2, axis))
        assert np.array_equal(found, folded)


def test_elements_follow_the_rules_of_numbers(device):
    @lw.kernel(workgroup=64)
    def mix(x, scale, table, out, flags):
        t = lw.tile.load(x, (-1, -2), (8, 16), fill=2)
        centred = (t - t.min(0)) * scale + abs(-t.max(1)) / 2
        gathered = t.map(lambda value, i, j: table[(i + j) % len(table)] if value > 0 else -1)
        chosen = np.where((t > 0) & (t != 2), math.sqrt(max(t, 0) * t), gathered)
        lw.tile.store(out, (0, 0), (centred + chosen + (t > 0).sum()).T)
        lw.tile.store(flags, (-1, 0), t.astype(lw.i8) < t.shape[0] - 8)

    x, table = small_integers(np.random.default_rng(2), (5, 11), np.float16), np.arange(3, dtype=np.int32)
    out, flags = np.zeros((16, 8), np.float32), np.zeros((6, 15), bool)
    mix[1](x, 0.5, table, out, flags)
    t = np.full((8, 16), 2.0)
    t[1:6, 2:13] = x
    gathered = np.where(t > 0, np.add(*np.indices(t.shape)) % 3, -1)
    centred = (t - t.min(0)) * 0.5 + abs(t.max(1, keepdims=True)) / 2
    assert np.array_equal(out.T, centred + np.where((t > 0) & (t != 2), t, gathered) + (t > 0).sum())
    assert np.array_equal(flags, t[1:7, :15] < 0)


def test_numpy_sees_the_axes_of_a_tile(device):
    @lw.kernel(workgroup=32)
    def spelt_out(x, out):
        t = lw.tile.load(x, (0, 0), (4, 4))
        found = np.dot(t, np.transpose(t)) + np.sum(t) + np.max(t, axis=0) + np.ones_like(t) * np.size(t)
        lw.tile.store(out, (0, 0), found + np.shape(t)[1] + (lw.bitcast(t, lw.i32) < 0))

    x = small_integers(np.random.default_rng(4), (4, 4), np.float32)
    spelt_out[1](x, out := np.zeros_like(x))
    assert np.array_equal(out, x @ x.T + x.sum() + x.max(0) + 20 + (x < 0))


def test_a_map_runs_once_for_each_element_though_nothing_uses_it(device):
    @lw.kernel(workgroup=64)
    def count(x, limit):
        own = lw.local(lw.i32, 1)
        own[0] = 0

        def add(value, i, j):
            own[0] += value

        def confirm(value, i, j):
            assert value < limit, "too large"

        lw.tile.full((4, 4), 3).map(add)
        lw.tile.full((4, 4), 3).map(confirm)
        x[lw.local_id()] = own[0]

    count[1](x := np.zeros(64, np.int32), 4)
    assert x.sum() == 48
    with pytest.raises(AssertionError, match="too large"):
        count[1](x, 3)


def test_extremes_keep_nan_and_the_sign_of_zero(device):
    @lw.kernel(workgroup=32)
    def extremes(x, out):
        t = lw.tile.load(x, (0, 0), (4, 2))
        lw.tile.store(out, (0, 0), t.min(-1))
        lw.tile.store(out, (0, 1), t.max(-1))

    x = np.array([[1, math.nan], [math.nan, 1], [0.0, -0.0], [-0.0, 0.0]], np.float32)
    extremes[1](x, out := np.zeros((4, 2), np.float32))
    assert np.isnan(out[:2]).all()
    assert np.signbit(out[2:]).tolist() == [[True, False]] * 2


@pytest.mark.long_to_compile
def test_one_product_feeds_another_through_loops_and_branches(device):
    def step(x, w):
        return min(max(x @ w, -2), 2).astype(w.dtype)

    @lw.kernel(workgroup=128)
    def chain(x, weights, out, last):
        t, total = lw.tile.load(x, (0, 0), (64, 32)), 0.0
        for layer, w in enumerate(weights):
            if layer == last:
                break
            weight = lw.tile.load(w, (0, 0), (32, 32))
            t = step(step(t, weight), weight.T) if layer % 2 else step(t, weight)
            total += t.T @ t
        lw.tile.store(out, (0, 0), total)

    random = np.random.default_rng(3)
    x, weights = small_integers(random, (60, 32), np.float16), small_integers(random, (4, 32, 32), np.float16)
    chain[1](x, weights, out := np.zeros((32, 32), np.float32), 3)
    t, total = x.astype(float), 0
    for layer, w in enumerate(weights[:3]):
        t = (t @ w).clip(-2, 2)
        t = (t @ w.T).clip(-2, 2) if layer % 2 else t
        total += t.T @ t
    assert np.array_equal(out, total)


@pytest.mark.long_to_compile
def test_tiles_mix_with_code_for_each_invocation(device):
    @lw.kernel(workgroup=(4, 16))
    def mixed(x, counts, total):
        near, (i, j) = lw.shared(lw.f32, (4, 16)), lw.local_id()
        near[i, j] = x[i, j] + 1
        lw.workgroup.barrier()
        t = lw.tile.load(near, (0, 0), (4, 16))
        lw.tile.store(near, (0, 0), t * lw.workgroup.max(j))
        lw.tile.store(x, (0, 0), lw.tile.load(near, (0, 1), (4, 16)))
        # Most invocations hold copies of these four sums.
        olds = t.sum(1).map(lambda value, row, _: lw.atomic.add(counts[row], value))
        (t * 0 + olds).map(lambda value, *_: lw.atomic.add(total[0], value))

    x = np.arange(64, dtype=np.float32).reshape(4, 16)
    counts, total, before = np.ones(4, np.float32), np.zeros(1, np.float32), x + 1
    mixed[1, 1](x, counts, total)
    assert np.array_equal(x, np.pad(before[:, 1:] * 15, ((0, 0), (0, 1))))
    assert np.array_equal(counts, 1 + before.sum(1))
    assert total == 64


@pytest.mark.long_to_compile
def test_a_load_does_not_run_ahead_of_a_store(device):
    @lw.kernel(workgroup=128, stages=4)
    def powers(x, y, w):
        weight = lw.tile.load(w, (0, 0), (16, 16))
        for k in range(len(x) - 1):
            lw.tile.store(y[k + 1], (0, 0), lw.tile.load(x[k], (0, 0), (64, 16)) @ weight)

    host = np.zeros((4, 64, 16), np.float16)
    host[0] = np.arange(16)
    x = lw.asarray(host)
    powers[1](x, x, np.roll(np.eye(16, dtype=np.float16), 1, 1))
    assert (x.numpy()[3] == np.roll(np.arange(16), 3)).all()


def test_a_bad_index_is_a_fault(device):
    @lw.kernel(workgroup=32)
    def gather(x, which, table):
        t = lw.tile.load(x[which], (0, 0), (4, 8))
        lw.tile.store(x[0], (0, 0), t.map(lambda value, i, j: table[i]))

    for which, length in ((1 << 20, 4), (0, 3)):
        with pytest.raises((IndexError, lw.CheckError), match="out of range"):
            gather[1](np.zeros((2, 4, 8), np.float32), which, np.zeros(length, np.float32))


def test_the_workgroup_must_agree(device):
    @lw.kernel(workgroup=64)
    def parted(x, limit, spread):
        if lw.local_id() >= limit:
            return
        lw.tile.store(x, (0, lw.local_id() * spread), lw.tile.full((8, 8), 1))

    parted[1](x := np.zeros((8, 8), np.float32), 64, 0)
    assert x.all()
    with pytest.raises(RuntimeError, match=r"(?s)only part of the workgroup.*lw\.tile\.store"):
        parted[1](x, 40, 0)
    with pytest.raises(RuntimeError, match="differs between invocations"):
        parted[1](x, 64, 1)


def test_the_checker_finds_races_through_tiles():
    @lw.kernel(workgroup=32)
    def overlapping(x):
        lw.tile.store(x, (0, 4 * lw.workgroup.id()), lw.tile.full((4, 8), lw.workgroup.id()))

    @lw.kernel(workgroup=32)
    def unsynchronised(x):
        near = lw.shared(lw.f32, (1, 32))
        near[0, lw.local_id()] = 1
        lw.tile.store(x, (0, 0), lw.tile.load(near, (0, 0), (1, 32)))

    for kernel, groups in ((overlapping, 2), (unsynchronised, 1)):
        with lw.device("check"), pytest.raises(lw.CheckError, match=r"lw\.tile") as found:
            kernel[groups](np.zeros((4, 32), np.float32))
        assert found.value.kind == "race"


def whole(x):
    return lw.tile.load(x, (0, 0), (16, 32))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: whole(x) @ whole(x), r"shapes \(16, 32\) and \(16, 32\).*use \.T"),
        (lambda x: whole(x) + whole(x).T, "do not broadcast"),
        (lambda x: lw.tile.load(x, (0, 0), (16, 24)), "powers of two.*round up"),
        (lambda x: lw.tile.load(x, (0, 0), (len(x), 8)), "known when compiling"),
        (lambda x: lw.tile.load(x[0], (0, 0), (1, 8)), r"two axes.*x\[None\]"),
        (lambda x: lw.tile.full((1024, 1024), 0.0), "too large.*larger workgroup"),
        (lambda x: whole(x) + x, "cannot be combined with Array"),
        (lambda x: whole(x)[0, 0], "cannot be indexed"),
        (lambda x: whole(x) if whole(x) > 0 else 0, r"np\.where"),
        (lambda x: whole(x).map(lambda v, i, j: lw.workgroup.sum(v)), "cannot hold a subgroup or workgroup"),
        (lambda x: whole(x).map(lambda v, i, j: (whole(x), v)[1]), "cannot use a tile"),
        (lambda x: whole(x).map(lambda v, i, j: lw.global_id()), "which invocation holds it"),
        (lambda x: whole(x).mean(), "no `mean`"),
        (lambda x: np.cumsum(whole(x)), r"np\.cumsum cannot take a tile"),
    ],
)
def test_a_mistake_names_its_line_and_cure(mistake, words):
    @lw.kernel
    def wrong(x):
        lw.tile.store(x, (0, 0), mistake(x))

    with pytest.raises(lw.CompileError, match=f"(?s){words}") as raised:
        wrong.compile("spirv", np.zeros((4, 4), np.float32))
    assert f"test_tiles.py:{mistake.__code__.co_firstlineno}" in str(raised.value)


@pytest.mark.parametrize(
    ("arch", "dtype", "instructions"),
    [
        ("sm_90", BF16, ["wgmma.mma_async", "cp.async", "wgmma.wait_group.sync.aligned 1"]),
        ("sm_80", np.int8, ["mma.sync", "ldmatrix", "cp.async"]),
        ("sm_75", np.float16, ["mma.sync", "ldmatrix"]),
    ],
)
def test_nvidia_multiplies_on_its_matrix_cores(arch, dtype, instructions):
    x, kernel = np.zeros((8, 8), dtype), lw.kernel(product, workgroup=(1, 128))
    compiled = kernel.compile("cuda", x, x, x, (64, 32, 32), (False, True), arch=arch)
    assert compiled.binary
    assert [name for name in instructions if name not in compiled.source] == []


def test_a_workgroup_with_too_few_registers_for_wgmma_does_without():
    @lw.kernel(workgroup=1024)
    def twice(x):
        t = lw.tile.load(x, (0, 0), (64, 64))
        lw.tile.store(x, (0, 0), (lw.tile.load(x, (0, 0), (512, 64)) @ t).astype(x.dtype) @ t)

    compiled = twice.compile("cuda", np.zeros((8, 8), np.float16), arch="sm_90")
    assert compiled.binary
    assert "mma.sync" in compiled.source
