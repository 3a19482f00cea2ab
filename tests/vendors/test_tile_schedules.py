"""The copies, waits and barriers of NVIDIA's paths for tiles, on a simulation that punishes a missing one."""

import re
import shutil
import sys

import numpy as np
import pytest
import wandering_tiles
from missing import require
from simulated_cuda import simulated_device

import lanewise as lw
from lanewise import Const

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the simulation needs glibc's coroutines")


@pytest.fixture
def run(tmp_path):
    """Launches one workgroup of 128, and gives the CUDA."""
    require(shutil.which("g++"), "g++")

    def launch(function, arch, *arguments, stages=None, is_exported=False):
        device, sources = simulated_device(arch, tmp_path, is_exported)
        with device:
            lw.kernel(function, workgroup=128, stages=stages)[1](*arguments)
        return sources[-1]

    return launch


def integers(shape, dtype=np.float16, low=-2, high=3):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def product(a, b, c, DEPTH: Const[int]):
    total = lw.tile.full((64, 32), 0)
    for k in range(0, a.shape[1], DEPTH):
        total += lw.tile.load(a, (0, k), (64, DEPTH)) @ lw.tile.load(b, (k, 0), (DEPTH, 32))
    lw.tile.store(c, (0, 0), total)


@pytest.mark.parametrize(
    ("stages", "order", "is_exported"), [(3, "F", True), (4, "C", True), (2, "F", False), (3, "C", False)]
)
def test_products_go_on_into_the_next_iteration(run, stages, order, is_exported):
    a, b, c = (
        np.asarray(integers((56, 200)), order=order),
        integers((200, 32)),
        np.zeros((56, 32), np.float16),
    )
    source = run(product, "sm_90", a, b, c, 32, stages=stages, is_exported=is_exported)
    assert "wgmma.wait_group.sync.aligned 1" in source
    assert ("cp.async.bulk.tensor" in source) != is_exported
    assert np.array_equal(c, a @ b)


@pytest.mark.parametrize("stages", [2, 3])
def test_the_copy_engine_takes_turns_with_checked_copies(tmp_path, stages):
    require(shutil.which("g++"), "g++")
    device, sources = simulated_device("sm_90", tmp_path, is_exported=False)
    with device:
        wandering_tiles.check(stages)
    assert "u8 tensor_maps_0[5]" in sources[0]


@pytest.mark.parametrize("rows", [32, 64])
def test_the_copy_engine_is_fenced_from_reads_by_invocations(run, rows):
    """Fewer than 64 rows go through `ldmatrix`. The simulation has no fences, so this reads the source."""

    def multiply(a, b, c):
        total = lw.tile.full((rows, 16), 0.0)
        for k in range(0, a.shape[1], 16):
            total += lw.tile.load(a, (0, k), (rows, 16)) @ lw.tile.load(b, (k, 0), (16, 16))
        lw.tile.store(c, (0, 0), total)

    a, b, c = integers((rows, 64)), integers((64, 16)), np.zeros((rows, 16), np.float32)
    source = run(multiply, "sm_90", a, b, c)
    assert bool(re.search(r"fence\.proxy\.async[^{}]*signal_expect", source)) == (rows == 32)
    assert np.array_equal(c, a @ b)


def test_bytes_are_transposed_on_their_way_in(run):
    a, b = integers((60, 144), np.uint8, 0, 256), integers((144, 32), np.int8, -128, 128)
    assert "s32.u8.s8.s32" in run(product, "sm_80", a, b, c := np.zeros((60, 32), np.int32), 64)
    assert np.array_equal(c, a.astype(int) @ b)


@pytest.mark.parametrize("is_exported", [False, True])
def test_loads_run_ahead_through_a_table_into_a_second_product(run, is_exported):
    def attend(queries, pages, table, out):
        q, total = lw.tile.load(queries, (0, 0), (64, 16)), 0.0
        for number in table:
            page = lw.tile.load(pages[number], (0, 0), (16, 16))
            total += (q @ page.T).astype(lw.f16) @ page
        lw.tile.store(out, (0, 0), total)

    q, pages, table = integers((64, 16)), integers((5, 16, 16)), np.array([4, 0, -3, 1], np.int32)
    out = np.zeros((64, 16), np.float32)
    source = run(attend, "sm_90", q, pages, table, out, is_exported=is_exported)
    assert ("cp.async.wait_group 1" if is_exported else "cp.async.bulk.tensor") in source
    assert np.array_equal(out, sum(q @ page.T @ page for page in pages[table].astype(float)))


def test_loads_run_ahead_of_atomics_on_another_array(run):
    def scatter(x, sums):
        for square in x:
            t = lw.tile.load(square, (0, 0), (16, 16))
            (t @ t).map(lambda value, i, j: lw.atomic.add(sums[i, j], value))

    x, sums = integers((4, 16, 16)), np.zeros((16, 16), np.float32)
    assert "cp.async.wait_group 1" in run(scatter, "sm_80", x, sums)
    assert np.array_equal(sums, (x @ x).sum(0))


def test_copies_end_before_a_store_overwrites_their_source(run):
    def take(x, y):
        t = lw.tile.load(x, (0, 0), (16, 16))
        lw.tile.store(x, (0, 0), lw.tile.full((16, 16), 0))
        lw.tile.store(y, (0, 0), t @ t)

    x, y = integers((16, 16)), np.zeros((16, 16), np.float32)
    wanted = x @ x
    assert "cp.async" in run(take, "sm_80", x, y)
    assert np.array_equal(y, wanted)
