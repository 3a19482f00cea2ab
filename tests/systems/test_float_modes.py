"""A program gets the same bits however it has set its threads to round floats, or NumPy to print them."""

import inspect
from contextlib import contextmanager

import numpy as np
import processes
import pytest

import lanewise as lw
from lanewise import Array, Const, algorithms, f32, f64
from lanewise.runtime import cpu, float_modes

# Bits of Arm's FPCR, and of x86's MXCSR.
MODES = {
    "flush": (1 << 24, 1 << 15 | 1 << 6),
    "up": (1 << 22, 2 << 13),
    "down": (2 << 22, 1 << 13),
    "towards zero": (3 << 22, 3 << 13),
}


def mode_word(name):
    arm, x86 = MODES[name]
    return float_modes.standard_mode() | (arm if cpu.compiler.host_is_arm() else x86)


@contextmanager
def float_mode(name):
    """Lanewise must leave the mode as it found it."""
    previous = float_modes.swap_mode(mode_word(name))
    try:
        assert not float_modes.is_standard()
        yield
        assert not float_modes.is_standard()
    finally:
        float_modes.swap_mode(previous)


def inexact(x: Array[f32], y: Array[f32], folded: Array[f32]):
    i = lw.global_id()
    y[i] = x[i] * 0.7 * 0.3
    if i == 0:
        folded[0] = f32(1) / f32(3)
        folded[1] = f32(5) / f32(3)
        folded[2] = f32(2.0**-126) / f32(4)


def inputs(device, count):
    return np.resize(f32([*range(1, 32), 2e-38 if device.supports("subnormals") else 0]), count)


def assert_right(device, x, y, folded):
    assert np.array_equal(y, x * f32(0.7) * f32(0.3))
    assert folded[:2].tolist() == (f32([1, 5]) / f32(3)).tolist()
    assert folded[2] == 2.0**-128 or not device.supports("subnormals")


@pytest.mark.parametrize("mode", MODES)
def test_a_kernel_is_compiled_and_run_in_the_standard_mode(device, mode):
    x = inputs(device, 96)
    y, folded = np.empty_like(x), np.empty(3, f32)
    with float_mode(mode):
        lw.kernel(inexact).over(len(x))(x, y, folded)
    assert_right(device, x, y, folded)


@pytest.mark.every_driver
def test_constants_ignore_numpys_print_options(device):
    @lw.kernel
    def fill(y: Array[f32]):
        for n, value in enumerate(values):
            y[n] = value

    values = tuple(np.random.default_rng(0).integers(1 << 23, 255 << 23, 32, np.uint32).view(f32))
    y = np.empty(len(values), f32)
    with np.printoptions(legacy="1.13", precision=2):
        fill.over(1)(y)
    assert np.array_equal(y, values)


@pytest.mark.by_name
@pytest.mark.heavy
@pytest.mark.every_driver
def test_threads_that_start_in_another_mode_do_not_keep_it(device, tmp_path):
    """The pool's workers, and a software driver's, inherit the mode of the thread that first needs them."""
    np.save(tmp_path / "x.npy", x := inputs(device, 1 << 21))
    main = f"""
import os
from lanewise.runtime import float_modes

os.chdir({str(tmp_path)!r})
x = np.load("x.npy")
y, folded = np.empty_like(x), np.empty(3, f32)
standard = float_modes.swap_mode({mode_word("flush") | mode_word("up")})
launch = lw.kernel(inexact).over(len(x))
launch(x, y, folded)
float_modes.swap_mode(standard)
launch(x, y, folded)
np.savez("found.npz", y, folded)
"""
    program = processes.write(tmp_path / "program.py", inspect.getsource(inexact) + main)
    processes.run(program, LANEWISE_DEVICE=device.name)
    with np.load(tmp_path / "found.npz") as found:
        assert_right(device, x, *found.values())


@pytest.mark.parametrize("mode", MODES)
def test_the_edges_of_bins_are_found_in_the_standard_mode(device, mode):
    edges = np.histogram_bin_edges(f32([]), bins := 7 + list(MODES).index(mode), (0, 1))
    x = np.concatenate([edges, np.nextafter(edges, f32(-1)), np.nextafter(edges, f32(2))])
    with float_mode(mode):
        counts = algorithms.histogram(x, bins, (0, 1))
    assert np.array_equal(counts, np.histogram(x, bins, (0, 1))[0])


@lw.kernel
def scale(x: Array[f32], factor: float, y: Array[f32]):
    y[lw.global_id()] = x[lw.global_id()] * factor


def test_a_jax_op_keeps_subnormals():
    """JAX's own threads flush them."""
    import jax

    import lanewise.jax

    @lanewise.jax.op(lambda x: x)
    def shrink(x, y):
        scale.over(len(x))(x, 1e-40, y)

    x = np.arange(1 << 20, dtype=f32)
    with jax.default_device(jax.devices("cpu")[0]):
        assert np.asarray(jax.jit(shrink)(x)).tobytes() == (x * f32(1e-40)).tobytes()


def test_bins_and_kernels_for_different_subnormals_are_kept_apart():
    @lw.kernel
    def put(y: Array[f64], value: Const[float]):
        y[0] = value

    values, y, found = [1e-310, 2e-310, 0.0], np.empty(1), []
    with lw.device("cpu"), float_mode("flush"):
        counts = [algorithms.histogram(np.array(values), 1, (low, 1.0))[0] for low in values]
        for value in values:
            put.over(1)(y, value)
            found.append(y[0])
    assert (counts, found) == ([2, 1, 3], values)


def test_dask_keeps_subnormals():
    import dask.array as da

    import lanewise.dask

    x = np.random.default_rng(0).integers(1, 1 << 23, 400, np.uint32).view(f32)
    chunks = da.from_array(x, 100)
    with lw.device("cpu"), float_mode("flush"):
        ordered, total = da.compute(
            lanewise.dask.sort(chunks), lanewise.dask.reduce(chunks, dtype=f64), scheduler="synchronous"
        )
    assert np.array_equal(ordered, np.sort(x))
    assert total == x.sum(dtype=f64)


@pytest.mark.parametrize(
    "first_use",
    [
        "square.compile('wgsl', x)",
        "from lanewise import algorithms; algorithms.reduce(x, lambda a, b: a * b)",
        "with lw.Tape() as tape: square.over(1)(x)\ntape.gradient(x, x)",
    ],
    ids=["export", "operator", "gradient"],
)
def test_the_preludes_constants_are_computed_in_the_standard_mode(tmp_path, first_use):
    main = f"""
import sys
from lanewise.runtime import float_modes

class Watcher:
    def find_spec(name, *_):
        if name.startswith("lanewise.prelude"):
            print(float_modes.is_standard())

@lw.kernel
def square(x):
    x[0] *= x[0]

x = lw.zeros(1, f32)
sys.meta_path.insert(0, Watcher)
float_modes.swap_mode({mode_word("up")})
{first_use}
"""
    assert {*processes.run(processes.write(tmp_path / "program.py", main)).split()} == {"True"}
