"""The passes that only NVIDIA's Vulkan gets change no result, on whichever Vulkan driver is here."""

import dataclasses
from itertools import islice

import numpy as np
import pytest

import lanewise as lw
from lanewise import Array, i32, u32
from lanewise.conformance import running
from lanewise.host.devices import executor_of, with_target
from lanewise.ir.nodes import If, Instr
from lanewise.ir.ops import REDUCTIONS
from lanewise.ir.walk import walk
from lanewise.passes import pipeline
from lanewise.traits import Ability, DriverBug


@pytest.fixture
def nvidia(vulkan):
    target = executor_of(vulkan).target
    traits = target.traits | {DriverBug.MISGUARDS_REDUCTIONS}
    with with_target(vulkan, dataclasses.replace(target, vendor="nvidia", traits=traits)) as device:
        yield device


def mix(x: Array[u32], rounds: int):
    value = x[lw.global_id()]
    for _ in range(rounds):
        value = value * 5 + 3
        if value & 4:
            value += lw.subgroup.sum(value)
    x[lw.global_id()] = value ^ lw.subgroup.max(value)


@pytest.mark.parametrize("rounds", [0, 3, 8, 21])
def test_reductions_in_an_unrolled_loop(nvidia, rounds):
    right = np.arange(256, dtype=np.uint32).reshape(-1, nvidia.subgroup_size) ** 3
    x = right.ravel().copy()
    lw.kernel(mix, checked=False).over(len(x))(x, rounds)
    for _ in range(rounds):
        right = right * 5 + 3
        takes_part = right >> 2 & 1
        right += takes_part * (takes_part * right).sum(1, np.uint32, keepdims=True)
    np.testing.assert_array_equal(x, (right ^ right.max(1, keepdims=True)).ravel())


def test_each_reduction_is_in_a_branch_that_seems_to_diverge(nvidia, monkeypatch):
    if not executor_of(nvidia).target.has(Ability.REDUCTIONS):
        pytest.skip("this driver has no reductions")
    enclosed, enclose = [], pipeline.secure_reductions
    monkeypatch.setattr(pipeline, "secure_reductions", lambda k: enclosed.append(enclose(k)) or enclosed[-1])
    lw.kernel(mix, workgroup=64, checked=False)[1](np.zeros(64, np.uint32), 1)

    def reductions(statements):
        return [each for each in statements if isinstance(each, Instr) and each.op in REDUCTIONS]

    inside = list(walk([enclosed[0].body]))
    (branch,) = [each for each in inside if isinstance(each, If) and reductions(walk(each.then))]
    assert len(reductions(walk(branch.then))) == len(reductions(inside)) == 8
    assert [each.op for each in branch.otherwise] == ["barrier"]


def test_places_claimed_in_shared_memory(nvidia):
    @lw.kernel(workgroup=64)
    def claim(bins: Array[i32], places: Array[i32]):
        i, counts = lw.local_id(), lw.shared(i32, 64)
        counts[i] = 0
        lw.workgroup.barrier()
        places[i] = lw.atomic.add(counts[bins[i]], 2)

    bins, places = np.arange(64, dtype=np.int32) % 4, np.zeros(64, np.int32)
    claim[1](bins, places)
    assert (np.sort(places.reshape(16, 4).T) == np.arange(0, 32, 2)).all()


def test_a_fault_deep_in_loops_ends_its_invocation_and_is_reported(nvidia):
    @lw.kernel
    def follow(links: Array[i32], out: Array[i32]):
        at = i = lw.global_id()
        for _ in range(len(links)):
            while at % 3:
                at = links[at]
            at = links[at]
        out[i] = at

    out = lw.full(4, -1, i32)
    with pytest.raises(IndexError, match=r"(?s)index 9 .* length 4.*in invocation 3"):
        follow.over(4)(lw.asarray(np.int32([0, 0, 1, 9])), out)
        nvidia.synchronize()
    assert out.numpy().tolist() == [0, 0, 0, -1]


def test_random_programs(nvidia):
    cases = [*islice(running.cases_for(nvidia, 110), 6), next(running.cases_for(nvidia, 1993))]
    assert [running.failure(program, nvidia, right) for _, program, right in cases] == [None] * 7
