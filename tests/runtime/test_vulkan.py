"""What is particular to Vulkan drivers: their limits, their faults and their failures."""

import contextlib
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import processes
import pytest
from drivers import with_traits

import lanewise as lw
from lanewise import Array, Ptr, Vector, f16, f32, i32, u8, u32
from lanewise.runtime.vulkan import hardware, loader, targets, vk
from lanewise.traits import DriverBug, Restriction


def failure_in_new_process(code, **environment):
    command = [sys.executable, "-c", f"import lanewise as lw\n{code}"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=100)
    assert done.returncode == 1, done.stderr
    return done.stderr.splitlines()[-1]


@pytest.mark.every_driver
def test_a_load_that_no_lane_reaches_is_not_made(vulkan):
    @lw.kernel(workgroup=16, checked=False)
    def guarded(x: Array[i32], far: int, out: Array[i32]):
        i = lw.global_id()
        tile, own = lw.shared(i32, 16), lw.local(i32, 16)
        tile[i] = own[i] = i
        lw.workgroup.barrier()
        if x[i] > 0:
            out[i] = x[far] + tile[far] + own[far]

    out = np.full(16, 7, np.int32)
    for far in (2**28 + 1, 2**29 + 2**27, 2**31 - 1):
        guarded[1](np.zeros(16, np.int32), far, out)
    assert (out == 7).all()


@lw.struct
class Link:
    value: i32
    tag: u8
    next: Ptr["Link"]


@pytest.mark.every_driver
@pytest.mark.parametrize(
    "traits", [(), (Restriction.WORDS_ONLY, Restriction.WORD_PAIRS)], ids=["as it is", "only words"]
)
def test_a_pointer_that_is_the_same_in_all_lanes_is_followed_only_where_it_is_not_null(vulkan, traits):
    @lw.kernel(workgroup=16, checked=False)
    def walk(heads: Array[Ptr[Link]], which: int, out: Array[i32]):
        link, total = heads[which], 0
        while link is not None:
            total += link.value * link.tag
            link = link.next
        if link is not None:
            total = link.value
        out[lw.global_id()] = total

    device, chain = with_traits(vulkan, *traits), np.zeros(3, Link)
    links, out = lw.empty(3, Link, device=device), np.ones(16, np.int32)
    chain["value"], chain["tag"] = (1, 10, 100), (2, 3, 4)
    chain["next"] = links[1:].address, links[2:].address, 0
    links[:] = chain
    heads = lw.asarray(np.array([0, links.address], np.uint64), device=device)
    for which, right in enumerate((0, 432)):
        walk[1](heads, which, out)
        assert (out == right).all()


@lw.kernel(workgroup=8)
def churn(outer: Array[i32], inner: int, out: Array[u32]):
    state = u32(1)
    for _ in range(outer[lw.global_id()]):
        for _ in range(inner):
            state = state * 1664525 + 1013904223
    out[lw.global_id()] = state


@lw.kernel(workgroup=8, checked=False)
def churn_until_return(outer: Array[i32], inner: int, out: Array[u32]):
    state, left = u32(1), outer[lw.global_id()] * inner
    while True:
        if left == 0:
            out[lw.global_id()] = state
            return
        state, left = state * 1664525 + 1013904223, left - 1


@pytest.mark.parametrize("kernel", [churn, churn_until_return], ids=["nested", "return"])
@pytest.mark.every_driver
def test_long_loops_give_the_right_answer_or_an_error(vulkan, kernel):
    states = [1]
    for _ in range(200_000):
        states.append((states[-1] * 1664525 + 1013904223) % 2**32)
    for outer, inner in ((1, 70_000), (400, 500), (3, 1000), (1, 65_535), (1, 60_000)):
        counts, out = np.array([0, 1, outer, 0] * 2, np.int32), np.zeros(8, np.uint32)
        try:
            kernel[1](counts, inner, out)
        except lw.DeviceError as error:
            assert "65,535 iterations" in str(error) and __file__ in str(error)
            assert vulkan._runtime.target.has(DriverBug.LOOP_LIMIT) and outer * inner > 65_000
        else:
            assert out.tolist() == [states[count * inner] for count in counts.tolist()]


@pytest.mark.every_driver
def test_ballots_in_a_loop_whose_only_exit_is_a_divergent_break(vulkan):
    @lw.kernel(workgroup=64)
    def count_company(leave_at: Array[i32], seen: Array[i32]):
        i, step = lw.global_id(), 0
        while True:
            seen[i, step] = lw.subgroup.ballot(True).count()
            if step == leave_at[i]:
                seen[i, 4] = lw.subgroup.ballot(True).count()
                break
            step += 1
        seen[i, 5] = lw.subgroup.ballot(True).count()

    leave_at, seen = np.random.default_rng(0).integers(0, 4, 64, np.int32), np.zeros((64, 6), np.int32)
    count_company[1](leave_at, seen)
    size = vulkan.subgroup_size
    for i, mine in enumerate(leave_at):
        group = leave_at[i // size * size :][:size]
        inside = [(group >= step).sum() * (mine >= step) for step in range(4)]
        assert seen[i].tolist() == [*inside, (group == mine).sum(), size]


@pytest.mark.parametrize("arms", [70, 200])
def test_a_long_chain_of_branches(vulkan, arms, tmp_path):
    chain = "".join(f"    elif x[i] == {n}:\n        out[{n}] = i\n" for n in range(1, arms))
    source = f"def pick(x, out):\n    i = lw.global_id()\n    if x[i] == 0:\n        out[0] = i\n{chain}"
    (path := tmp_path / "chain.py").write_text(source)
    exec(compile(source, path, "exec"), names := {"lw": lw})
    x, out = np.random.default_rng(0).permutation(arms).astype(np.int32), np.zeros(arms, np.int32)
    lw.kernel(checked=False)(names["pick"]).over(arms)(x, out)
    np.testing.assert_array_equal(out, np.argsort(x))


@pytest.mark.every_driver
def test_a_loop_of_many_branches_compiles(vulkan):
    @lw.kernel(workgroup=64, checked=False)
    def count_bits(x: Array[u32], counts: Array[i32]):
        for k in range(lw.global_id(), len(x), 64):
            for bit in lw.unroll(range(64)):
                if x[k] >> bit % 32 & 1:
                    lw.atomic.add(counts[bit], 1)

    x, counts = np.random.default_rng(0).integers(0, 2**32, 200, np.uint32), np.zeros(64, np.int32)
    count_bits[1](x, counts)
    assert counts.tolist() == [(x >> bit % 32 & 1).sum() for bit in range(64)]


@pytest.mark.every_driver
def test_subgroups_may_pass_different_numbers_of_their_own_barriers(vulkan):
    @lw.kernel(workgroup=128)
    def rotate(x: Array[i32]):
        i = lw.global_id()
        for _ in range(lw.subgroup.id() % 3):
            neighbour = x[i ^ 1] + 1
            lw.subgroup.barrier()
            x[i] = neighbour
            lw.subgroup.barrier()
        x[i] *= 2

    i = np.arange(128, dtype=np.int32)
    rotate[1](x := i.copy())
    turns = i // vulkan.subgroup_size % 3
    np.testing.assert_array_equal(x, 2 * ((i ^ turns % 2) + turns))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "f2"])
def test_narrow_memory_without_narrow_types(vulkan, dtype):
    table = np.array([3, -100, 77, -1]).astype(dtype)

    @lw.kernel(workgroup=37)
    def mirror(x: Array, out: Array, wide: Array[f32]):
        i, tile, own = lw.global_id(), lw.shared(x.dtype, 37), lw.local(x.dtype, 2)
        tile[i] = x[i]
        lw.workgroup.barrier()
        own[i % 2], own[1 - i % 2] = tile[36 - i], table[i % 4]
        out[i] = own[0]
        wide[i] = f32(own[1])

    device = with_traits(vulkan, Restriction.WORDS_ONLY)
    data = np.random.default_rng(0).integers(-30_000, 30_000, 90).astype(dtype)
    for start, step in ((0, 1), (1, 1), (3, 1), (82, -2)):
        window, ids = np.s_[start : start + 37 * step : step], np.arange(37)
        x, out = (lw.asarray(data, device=device) for _ in range(2))
        mirror[1](x[window], out[window], wide := np.zeros(37, np.float32))
        expected, pair = data.copy(), (data[window][::-1], table[ids % 4])
        expected[window] = np.where(ids % 2 == 0, *pair)
        np.testing.assert_array_equal(out.numpy(), expected)
        np.testing.assert_array_equal(wide, np.where(ids % 2 == 1, *pair))


def test_many_may_store_one_byte_without_narrow_types(vulkan):
    @lw.kernel
    def raise_flags(flags: Array[u8]):
        flags[lw.global_id() % 3 + 1] = 0x5A

    flags = lw.full(5, 0xC3, u8, device=with_traits(vulkan, Restriction.WORDS_ONLY))
    raise_flags[12](flags)
    assert flags.numpy().tolist() == [0xC3, 0x5A, 0x5A, 0x5A, 0xC3]


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.needs("f64"))])
@np.errstate(all="ignore")
def test_halves_round_once_at_every_tie(vulkan, dtype):
    @lw.kernel
    def convert(x: Array, out: Array):
        out[lw.global_id()] = x[lw.global_id()]

    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    ties = ((halves.astype(np.float64) + np.roll(halves, -1)) / 2).astype(dtype)
    extremes = np.array([65519.99, 65520, 1e30, 1e-30, np.finfo(dtype).max, np.inf], dtype)
    wide = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), extremes])
    for x, out in ((wide, np.zeros(len(wide), f16)), (halves, np.zeros(len(halves), dtype))):
        convert.over(len(x))(x, out)
        np.testing.assert_array_equal(out, x.astype(out.dtype))
        assert (np.signbit(out) == np.signbit(x))[x == x].all()


@pytest.mark.every_driver
def test_arguments_past_the_push_constants_are_each_launch_s_own(vulkan):
    @lw.kernel(workgroup=1)
    def total(values: Vector[i32, 100], row: int, out: Array[i32]):
        for k in lw.unroll(range(100)):
            out[row] += values[k]

    out = lw.zeros(20, i32)
    for row in range(20):
        total[1](tuple(range(row, row + 100)), row, out)
    assert out.numpy().tolist() == [sum(range(row, row + 100)) for row in range(20)]


@pytest.mark.parametrize("grid", [(70_000, 1, 2), (1, 66_000, 2), (2, 1, 131_071)])
def test_grids_past_the_driver_s_limit(vulkan, grid):
    @lw.kernel(workgroup=(1, 1, 1))
    def number(out: Array[i32]):
        i, j, k = lw.global_id(0), lw.global_id(1), lw.global_id(2)
        out[i, j, k] += (i * lw.grid_size(1) + j) * lw.grid_size(2) + k

    out = np.zeros(grid, np.int32)
    number[grid](out)
    np.testing.assert_array_equal(out.ravel(), np.arange(out.size))


@lw.kernel(workgroup=1)
def step(x: Array[u32], amount: u32):
    x[0] = x[0] * 3 + amount


def test_a_burst_of_launches_runs_in_order_and_is_sent_with_no_wait(vulkan):
    x, expected, queue = lw.zeros(1, u32), 0, vulkan._runtime._device.queue
    for amount in range(3000):
        step[1](x, amount)
        expected = (expected * 3 + amount) % 2**32
    while queue._recording:
        time.sleep(0.01)
    assert x.item() == expected


def test_an_allocation_past_the_maximum_says_what_that_is(vulkan):
    largest = vulkan._runtime._device.memory.largest
    with pytest.raises(MemoryError, match=f"at most {largest:,}. Split"):
        lw.empty(largest + 1, u8)


def test_lavapipe_s_subgroups_of_32_go_unused(vulkan):
    if "llvmpipe" not in vulkan._runtime.description:
        pytest.skip("not lavapipe")
    code = """
import lanewise as lw
from lanewise.conformance.running import cases_for, failure
device = lw.device("vulkan")
print(device._runtime.target.subgroups, failure(next(cases_for(device, 3)).program, device))
"""
    assert processes.run("-c", code, LP_NATIVE_VECTOR_WIDTH="1024") == "emulated None"


def test_the_validation_layer_is_listening_when_asked_for(vulkan, capfd, pytestconfig):
    if not pytestconfig.pluginmanager.has_plugin("vulkan_validation"):
        pytest.skip("it was not asked for")
    api = vulkan._runtime._device.api
    with contextlib.suppress(lw.DeviceError):
        api.DestroyBuffer(api.create("CreateBuffer", vk.BufferCreateInfo(size=16, usage=0)), None)
    assert "Validation Error" in "".join(capfd.readouterr())


def test_no_loader(vulkan):
    code = """
from lanewise.runtime.vulkan import loader
loader.library_names = lambda: ["libabsent.so"]
lw.device("vulkan")
"""
    error = failure_in_new_process(code)
    assert "DeviceError: the Vulkan loader is missing" in error and "libvulkan1" in error


def test_no_driver(vulkan, tmp_path):
    error = failure_in_new_process("lw.device('vulkan')", VK_DRIVER_FILES=str(tmp_path / "absent.json"))
    assert "DeviceError: Vulkan found no device: install" in error


def test_a_lost_device(vulkan):
    code = """
from lanewise.runtime.vulkan import loader
x = lw.zeros(4, lw.u32, device="vulkan")
inner = x.device._runtime._device
inner.api.WaitForFences = inner.queue._status = lambda *_: loader.check("WaitForFences", -4)
x.numpy()
"""
    error = failure_in_new_process(code)
    assert "DeviceError: the Vulkan device was lost" in error and "new process" in error


def test_a_driver_s_error_code_becomes_an_exception():
    codes = {name: code for code, name in vk.ERRORS.items()}
    with pytest.raises(MemoryError, match="vkAllocateMemory gave VK_ERROR_OUT_OF_DEVICE_MEMORY"):
        loader.check("AllocateMemory", codes["VK_ERROR_OUT_OF_DEVICE_MEMORY"])
    with pytest.raises(lw.DeviceError, match="vkCreateDevice gave VK_ERROR_FEATURE_NOT_PRESENT"):
        loader.check("CreateDevice", codes["VK_ERROR_FEATURE_NOT_PRESENT"])


@pytest.mark.parametrize(
    ("smallest", "usual", "largest", "can_require", "asked", "expected"),
    [
        (32, 32, 32, False, None, (32, False, 1024)),
        (32, 32, 32, True, 16, (16, True, 1024)),
        (32, 64, 64, True, None, (64, False, 1024)),
        (32, 64, 64, True, 32, (32, False, 512)),
        (8, 32, 32, True, 8, (8, False, 128)),
        (8, 32, 32, False, None, (32, True, 1024)),
        (64, 128, 128, True, None, (64, False, 1024)),
        (128, 128, 128, True, None, (32, True, 1024)),
    ],
)
def test_only_a_subgroup_size_that_the_driver_promises_is_used(
    vulkan, smallest, usual, largest, can_require, asked, expected
):
    real = hardware.usable()[0]
    gpu = SimpleNamespace(**vars(real))
    gpu.limits = vk.PhysicalDeviceLimits.from_buffer_copy(real.limits)
    gpu.limits.maxComputeWorkGroupInvocations = gpu.limits.maxComputeWorkGroupSize[0] = 1024
    gpu.properties12 = vk.PhysicalDeviceVulkan12Properties()
    gpu.properties11 = SimpleNamespace(subgroupSize=usual, subgroupSupportedOperations=0xFF)
    gpu.subgroup_sizes = vk.PhysicalDeviceSubgroupSizeControlProperties(
        minSubgroupSize=smallest,
        maxSubgroupSize=largest,
        maxComputeWorkgroupSubgroups=16,
        requiredSubgroupSizeStages=vk.SHADER_STAGE_COMPUTE_BIT * can_require,
    )
    target = targets.make_target(gpu, asked, emulate=False)
    assert (target.subgroup_size, target.subgroups == "emulated", target.max_workgroup) == expected
