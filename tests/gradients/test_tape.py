"""What a tape records and saves, and what it takes and gives."""

import copy
import dataclasses
import math
import operator
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from differences import assert_matches_differences

import lanewise as lw
from lanewise import algorithms, f32

needs_f64 = pytest.mark.needs("f64", "atomic64")
RNG = np.random.default_rng(2)


@lw.kernel
def multiply(a, b, out):
    out[i] = a[i := lw.global_id()] * b[i]


@lw.kernel
def advance(x, v):
    x[lw.global_id()] += 0.5 * v[lw.global_id()]


def numbers(*values):
    return lw.asarray(np.float32(values))


def listed(arrays):
    return [array.numpy().tolist() for array in arrays]


@needs_f64
@pytest.mark.parametrize("checkpoints", [False, True])
def test_views_copies_and_fills(device, checkpoints):
    def program(a, b):
        for _ in range(3):
            multiply.over(4)(a[:, 0], a[::-1, 0], a[:, 1])
            multiply.over(3)(a[0], a[0], a[0])
            a[1:] = a[:-1]
            b[::2] = a[2, 1]
            temporary = lw.zeros(4, np.float64)
            advance.over(4)(temporary, a[:, 2])
            multiply.over(4)(temporary, a.reshape(-1)[1::3], a[:, 0])
            a[3, 1:] = 0.25
            advance.over(3)(a[3], b[2:])
            b[1] = 0
        b[3:] = np.array([1.0, 2])

    assert_matches_differences(
        program, RNG.uniform(0.8, 1.2, (4, 3)), RNG.normal(size=5), checkpoints=checkpoints
    )


def test_only_what_a_gradient_needs_is_copied_and_only_when_overwritten(device):
    x, v, y = numbers(1, 2), numbers(3, 4), numbers(0, 0)
    with lw.Tape() as tape:
        for _ in range(3):
            advance.over(2)(x, v)
        multiply.over(2)(x, x, y)
    assert tape.nbytes == 0
    for _ in range(2):
        advance.over(2)(x, v)
        assert listed(tape.gradient(y, [x, v])) == [[11, 16], [16.5, 24]]
    assert tape.nbytes == x.nbytes


@pytest.mark.heavy
def test_checkpoints_grow_with_the_root_of_the_steps(device):
    def size(steps):
        x, one = numbers(1), numbers(1)
        with lw.Tape(checkpoints=True) as tape:
            for _ in range(steps):
                multiply.over(1)(x, one, x)
        assert listed(tape.gradient(x, (x, one))) == [[1], [steps]]
        return tape.nbytes

    assert size(300) <= 4 * size(30)


def test_checkpoints_let_go_of_arrays_that_were_made_on_the_tape(device):
    x = start = numbers(1)
    one, made = numbers(1), weakref.WeakSet()
    with lw.Tape(checkpoints=True) as tape:
        for _ in range(36):
            multiply.over(1)(x, one, x := lw.empty(1, f32))
            made.add(x._view.owner)
    assert len(made) <= 16
    assert listed(tape.gradient(x, (start, one))) == [[1], [36]]


def test_an_array_that_is_made_on_the_tape_enters_with_its_first_values(device):
    with lw.Tape() as tape:
        x, y = numbers(2), lw.full(1, 3, f32)
        multiply.over(1)(x, z := copy.deepcopy(y), x)
    assert listed(tape.gradient(x, (x, y, z))) == [[3], [2], [2]]


def test_every_array_of_an_object_gets_its_gradient(device):
    part = SimpleNamespace(x=numbers(2), ids=lw.zeros(1, lw.i32))
    part.whole = whole = SimpleNamespace(parts=[part], table={"w": numbers(3), "n": 4}, dt=0.5)
    with lw.Tape() as tape:
        multiply.over(1)(part.x, whole.table["w"], part.x)
    found = tape.gradient(part.x, whole)
    assert listed([found.parts[0].x, found.table["w"]]) == [[3], [2]]
    assert (found.dt, found.parts[0].whole, found.table["n"]) == (None, None, 4)


def test_a_change_through_dlpack_is_refused(device):
    if device.name != "cpu":
        pytest.skip("NumPy cannot share these arrays")
    x = numbers(3)
    with lw.Tape() as tape:
        multiply.over(1)(x, x, x)
        np.from_dlpack(x)[:] *= 2
    with pytest.raises(lw.GradientError, match="another library"):
        tape.gradient(x, x)


def test_results_are_arranged_as_the_inputs(device):
    @dataclasses.dataclass
    class Model:
        weights: object
        name: str = "model"

    model, x, y, unused = Model(numbers(2, 3)), np.float32([4, 5]), numbers(0, 0), numbers(7)
    with lw.Tape() as tape:
        multiply.over(2)(model.weights, x, y)
    found = tape.gradient((y, model.weights), {"model": model, "rest": [x, unused]}, ([1, 10], None))
    assert (found["model"].name, found["model"].weights.numpy().tolist()) == ("model", [5, 51])
    assert isinstance(found["rest"][0], np.ndarray) and found["rest"][0].tolist() == [2, 30]
    assert found["rest"][1].item() == 0
    for output, inputs, cotangent, error, text in [
        (y, 0.5, None, TypeError, "a number is a constant"),
        (y, [lw.zeros(1, lw.i32)], None, TypeError, r"`inputs\[0\]` is an array of i32"),
        (y, x, np.ones(3), ValueError, "does not fit"),
        (y, x.copy(), None, ValueError, "has not seen `inputs`"),
        (numbers(1), x, None, ValueError, "has not seen"),
    ]:
        with pytest.raises(error, match=text):
            tape.gradient(output, inputs, cotangent)


def test_a_copy_from_numpy_or_to_another_dtype_or_device_is_recorded(device):
    x = np.float32([3])
    with lw.Tape() as tape:
        there = lw.asarray(lw.asarray(x), lw.f16, "cpu")
        multiply.over(1)(there, there, there)
        back = lw.asarray(there, f32, device)
    assert tape.gradient(back, x).tolist() == [6]


def test_a_change_by_numpy_is_refused_if_a_gradient_would_pass(device):
    x, y, scale = np.float32([3]), np.float32([0]), np.float32([2])
    with lw.Tape() as tape:
        multiply.over(1)(x, scale, y)
        scale += 1
        multiply.over(1)(y, scale, y)
    assert tape.gradient(y, x).tolist() == [6]
    with pytest.raises(lw.GradientError, match=r"(?s)another library.*multiply.over\(1\)\(y, scale"):
        tape.gradient(y, scale)


def replay(x, y):
    with lw.Graph() as graph:
        multiply.over(2)(x, x, y)
    graph.replay()


def second_derivative(x, y):
    with lw.Tape() as inner:
        multiply.over(2)(x, x, y)
    y[...] = inner.gradient(y, x)


def in_a_thread(x, y):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(multiply.over(2), x, x, y).result()


REFUSED = {
    "another thread": in_a_thread,
    "the host read": lambda x, y: y.fill(x[0].item()),
    "a list of arrays": lambda x, y: y.fill(lw.asarray([x[1], x[0]])),
    "graph": replay,
    "another gradient": second_derivative,
    "another dtype": lambda x, y: y.view(lw.u32).__setitem__(..., x.view(lw.u32)),
    "call of reduce": lambda x, y: y.fill(algorithms.reduce(x, operator.mul)),
}


@pytest.mark.long_to_compile
@pytest.mark.parametrize("cause", REFUSED)
def test_what_a_tape_cannot_see_into_is_refused(device, cause):
    x, y = numbers(1, 2), numbers(0, 0)
    with lw.Tape() as tape:
        REFUSED[cause](x, y)
    with pytest.raises(lw.GradientError, match=cause):
        tape.gradient(y, x)


def test_a_grid_on_the_device(device):
    x, size = numbers(2, 3, 4), lw.asarray(np.int32([2]))
    with lw.Tape() as tape:
        multiply.over(size)(x, x, x)
        size[0] = 3
    assert tape.gradient(x, x).numpy().tolist() == [4, 6, 1]


@needs_f64
@pytest.mark.long_to_compile
@pytest.mark.heavy
def test_the_library(device):
    def program(a, out):
        out[0] = algorithms.reduce(a, axis=0)
        out[1] = algorithms.inclusive_scan(algorithms.sort(a)[1], out=a[0])
        out[2] = algorithms.exclusive_scan(a, axis=0)[2]
        out[3] = algorithms.reduce(a, max, axis=0)
        out[4] = algorithms.segmented_scan(a[2], lw.asarray(np.uint8([0, 0, 1, 0])))
        out[5], out[6] = algorithms.sort_by_key(a[1], a[2], descending=True)
        out[7, :2], out[7, 2] = algorithms.top_k(a[2], 2)[0], algorithms.reduce(a, axis=None)
        out[7, 3] = algorithms.reduce(algorithms.select(a[1], lambda v: math.sin(9 * v) > 0))
        out[8] = algorithms.segmented_sort(a[1], [1, 1, 4], descending=True)
        out[9, :2] = algorithms.reduce_by_key(np.int32([3, 5, 5, 5]), a[2])[1]

    assert_matches_differences(program, RNG.normal(size=(3, 4)), np.zeros((10, 4)))


@lw.kernel
def amplify(x, y, gain):
    y[lw.global_id()] = x[lw.global_id()] * gain[0]


@pytest.mark.parametrize("checkpoints", [False, True])
def test_launches_that_share_a_step_keep_their_own_numbers_and_values(device, checkpoints):
    @lw.kernel
    def scale(x, by):
        x[lw.global_id()] *= by * x[lw.global_id()]

    x = numbers(1)
    with lw.Tape(checkpoints=checkpoints) as tape:
        for by in [2.0, 0.125, -4.0] * 4:
            scale.over(1)(x, by)
            scale.over(1)(x, by**-2)
    assert (x.item(), tape.gradient(x, x).item()) == (1, slope := 4**12)
    with lw.profile() as profile:
        assert tape.gradient(x, x).item() == slope
    assert {row.kernel: row.launches for row in profile.rows}["gradient of scale"] == 24


def test_of_many_rows_only_those_that_are_overwritten_are_copied(device):
    history, gain = lw.full((21, 3), 1, f32), numbers(2)
    with lw.Tape() as tape:
        for t in range(20):
            amplify.over(3)(history[t], history[t + 1], gain)
    history.reshape(-1)[14:19] = 7
    assert tape.nbytes == 3 * history[0].nbytes
    assert tape.gradient(history[20], gain).item() == 3 * 20 * 2**19


@lw.kernel
def poke(pointers: lw.Array[lw.Ptr[f32]]):
    pointers[0][0] = 100


@pytest.mark.needs("i64")
def test_a_write_through_a_pointer_after_the_tape_spoils_nothing(device):
    x, y = numbers(3), numbers(0)
    pointers = lw.asarray(np.uint64([x.address]))
    for _ in range(3):
        x.fill(3)
        with lw.Tape() as tape:
            multiply.over(1)(x, x, y)
        poke.over(1)(pointers)
        assert (x.item(), tape.gradient(y, x).item()) == (100, 6)
