"""The building block, and every algorithm on it, where no workgroup is sure to make progress."""

import operator

import numpy as np
import pytest
from library import random_array, same, thorough

import lanewise as lw
from lanewise import Array, algorithms, i32
from lanewise.algorithms import digit_lookback, look_back, look_back_states, lookback, tuning


@lw.kernel(workgroup=64)
def offsets_of_long_words(lengths: Array[i32], offsets: Array[i32], states: Array, backwards: bool):
    def kept(i):
        return lengths[i] if i < len(lengths) and lengths[i] > 3 else 0

    def recompute(tile):
        mine = range(lw.subgroup.lane(), 64, lw.subgroup.size())
        return lw.subgroup.sum(i32(sum(kept(64 * tile + k) for k in mine)))

    tile = lw.workgroup.count() - 1 - lw.workgroup.id() if backwards else lw.workgroup.id()
    i = 64 * tile + lw.local_id()
    before = look_back(states, tile, lw.workgroup.sum(kept(i)), operator.add, recompute, patience=2)
    within = lw.workgroup.exclusive_sum(kept(i))
    if i < len(lengths):
        offsets[i] = within + (before if tile else 0)


@pytest.mark.parametrize("word", [None, np.uint32])
def test_a_users_kernel(device, word):
    lengths = np.random.default_rng(0).integers(0, 9, 400 if device.name == "check" else 20_000, np.int32)
    kept, tiles = np.where(lengths > 3, lengths, 0), lw.cdiv(len(lengths), 64)
    for backwards in (False, True):
        states, offsets = look_back_states(tiles, i32), np.empty_like(lengths)
        # As on a device with no 64-bit atomics.
        offsets_of_long_words[tiles](lengths, offsets, states.view(word) if word else states, backwards)
        same(offsets, np.cumsum(kept, dtype=np.int32) - kept)


@pytest.mark.parametrize("size", [4, 8, 16, 32, 64, 128])
def test_no_algorithm_needs_progress(size):
    rng = np.random.default_rng(size)
    with lw.device("check", subgroup_size=size, progress="unfair", seed=size) as device:
        x = random_array(rng, np.uint32, 7 * tuning.tiling("scan", device, 4).size + 3)
        same(algorithms.inclusive_scan(x), np.cumsum(x, dtype=x.dtype))
        same(algorithms.select(x, lambda value: value & 1), x[x & 1 == 1])
        heads = np.r_[True, rng.random(len(x) - 1) < 0.02]
        keys, sums = np.cumsum(heads, dtype=np.int32), np.cumsum(x, dtype=x.dtype)
        if size in (4, 32):
            same(algorithms.segmented_scan(x, heads), sums - (sums - x)[heads][keys - 1])
        if size in (8, 128):
            totals = np.add.reduceat(x, np.flatnonzero(heads), dtype=x.dtype)
            same(algorithms.reduce_by_key(keys, x)[1], totals)
        if size in (16, 64):
            keys = random_array(rng, np.int8, 3 * tuning.tiling("sort", device, 1, 4, 1024, 3072).size + 1)
            same(algorithms.argsort(keys), np.argsort(keys, kind="stable"))


def publish_nothing(*arguments):
    pass


def test_results_that_come_from_fallbacks_alone(device, monkeypatch):
    """Owners stay silent, so each total is worked out by a later tile."""
    thorough(device)
    rng = np.random.default_rng(1)
    x = rng.standard_normal(1500 if device.name == "check" else 30_000).astype(np.float32)
    keys = np.cumsum(rng.random(len(x)) < 0.003).astype(np.uint8)
    for algorithm, run in [
        ("select", lambda: algorithms.select(x, lambda value: value > 0)),
        ("reduce_by_key", lambda: algorithms.reduce_by_key(keys, x)[1]),
        ("sort", lambda: algorithms.sort(x.view(np.uint8)[: len(x) // 8])),
    ]:
        with tuning.override(device, algorithm, words=4, patience=3):
            expected = run()
        # Another patience, so that the kernel is compiled anew.
        with tuning.override(device, algorithm, words=4, patience=0), monkeypatch.context() as patch:
            patch.setattr(lookback, "publish_own", publish_nothing)
            patch.setattr(digit_lookback.Chain, "publish", publish_nothing)
            same(run(), expected)
