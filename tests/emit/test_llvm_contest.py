"""On `cpu`, a kernel with divergent loops runs partly as vectors and partly as scalars, to the same end."""

import numpy as np
import pytest

import lanewise as lw

TABLE = np.arange(5, dtype=np.int32) ** 2


@lw.kernel(workgroup=20)
def descend(depths, out, visits):
    i, stack, top = lw.global_id(), lw.local(lw.i32, 6), 0
    while top < depths[i]:
        stack[top] = TABLE[top % 5] + lw.subgroup.lane() + 100 * lw.subgroup.id()
        lw.atomic.add(visits[top], 1)
        top += 1
    out[i] = stack[top - 1]


def arguments(count):
    return np.arange(count, dtype=np.int32) % 5 + 1, np.zeros(count, np.int32), np.zeros(7, np.int32)


def test_both_ways_give_the_same_results():
    depths, out, visits = arguments(20_005)
    assert "@scalar" in descend.compile("llvm", depths, out, visits).source
    with lw.device("cpu"):
        descend.over(len(out))(depths, out, visits)
    local = np.arange(len(out)) % 20
    assert np.array_equal(out, TABLE[depths - 1] + local % 16 + 100 * (local // 16))
    assert visits.tolist() == [(depths > top).sum() for top in range(7)]


def test_both_ways_name_the_invocation_that_faults():
    for culprit in range(17, 400, 20):
        depths, *rest = arguments(400)
        depths[culprit] = 7
        with lw.device("cpu"), pytest.raises(IndexError, match=f"(?s)index 6 .* invocation {culprit} of"):
            descend.over(400)(depths, *rest)


OFFSETS = np.array([0, -3, 7, -40], np.int32)


@lw.kernel(workgroup=40)
def walk_back(seeds, halves, links, out):
    i = lw.global_id()
    seed, half = seeds[i], halves[i]
    at, is_odd = OFFSETS[seed & 3] + seed // 4, seed & 1 == 1
    total = 0.0
    while links[at] != 0:
        total += half if is_odd else TABLE[at % 5]
        at = links[at]
    out[i] = total


def test_scalar_code_takes_over_from_a_head():
    rng, n = np.random.default_rng(0), 20_003
    seeds, halves = rng.integers(0, 160, n, np.int32), rng.integers(0, 9, n).astype(np.float16)
    links, out = np.arange(50, dtype=np.int32) // 2, np.zeros(n, np.float32)
    links[3::2] -= 50
    assert "@head" in walk_back.compile("llvm", seeds, halves, links, out).source
    with lw.device("cpu"):
        walk_back.over(n)(seeds, halves, links, out)
    at, expected = OFFSETS[seeds & 3] + seeds // 4, np.zeros(n)
    while (going := links[at] != 0).any():
        expected += going * np.where(seeds & 1, halves, TABLE[at % 5])
        at = np.where(going, links[at], at)
    np.testing.assert_array_equal(out, expected)
    for culprit in range(17, 400, 40):
        bad = np.where(np.arange(400) == culprit, -41, seeds[:400])
        with lw.device("cpu"), pytest.raises(IndexError, match=f"(?s)index -51 .* invocation {culprit} of"):
            walk_back.over(400)(bad, halves, links, out)


def test_a_fault_in_the_head_names_its_invocation():
    links, out = np.zeros(50, np.int32), np.zeros(4000, np.float32)
    for length in range(17, 400, 40):
        seeds = np.zeros(length, np.int32)
        with (
            lw.device("cpu"),
            pytest.raises(IndexError, match=f"(?s)index {length} .* invocation {length} of"),
        ):
            walk_back.over(length + 1)(seeds, out.astype(np.float16), links, out)


@lw.kernel(workgroup=16)
def add_stretches(starts, stops, x, out):
    i, total = lw.global_id(), 0
    for k in range(starts[i], stops[i]):
        total += x[k]
    out[i] = total


def test_counted_loops_of_any_length():
    rng = np.random.default_rng(1)
    x, starts = rng.integers(0, 9, 6000, np.int32), rng.integers(-50, 900, 2000, np.int32)
    stops = starts + rng.choice(np.int32([-5, 0, 1, 7, 4095, 4096, 4097]), len(starts))
    with lw.device("cpu"):
        add_stretches.over(len(starts))(starts, stops, x, out := np.zeros_like(starts))
    assert out.tolist() == [x[np.arange(a, b)].sum() for a, b in zip(starts, stops, strict=True)]
