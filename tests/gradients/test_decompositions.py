"""The gradients of `eigh` and `svd` where values are close: right, or an exception."""

import math

import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.long_to_compile
TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]


@pytest.fixture(params=[np.float32, pytest.param(np.float64, marks=pytest.mark.needs("f64", "atomic64"))])
def dtype(request):
    return request.param


def kernel_of(function, dtype):
    @lw.kernel
    def apply(a: lw.Array[lw.Matrix[dtype, 3, 3]], out):
        out[lw.global_id()] = function(a[lw.global_id()])

    return apply


def gradient(kernel, matrix, dtype):
    a, out = lw.asarray(dtype([matrix])), lw.zeros(1, dtype)
    with lw.Tape() as tape:
        kernel.over(1)(a, out)
    return tape.gradient(out, a).numpy()[0]


def of_an_eigenvector(a):
    w, v = np.linalg.eigh(a)
    return w[0] * v[0, 0] * v[1, 0]


def of_a_singular_vector(a):
    _, s, vh = np.linalg.svd(a)
    return s[2] * vh[2, 0] * vh[2, 1]


@pytest.mark.parametrize("function", [of_an_eigenvector, of_a_singular_vector])
def test_a_single_vector_turns_faster_as_its_gap_closes(device, dtype, function):
    kernel, epsilon = kernel_of(function, dtype), float(np.finfo(dtype).eps)
    for gap in (64 * epsilon, 1024 * epsilon, 2**-4):
        found = gradient(kernel, np.diag([1, 1 + gap, 3]), dtype)
        assert found[0, 1] + found[1, 0] == pytest.approx(-1 / gap, rel=1e-3)
    with pytest.raises(lw.GradientError, match=r"(?s)single vectors.*np.linalg"):
        gradient(kernel, np.diag([1, 1, 3]), dtype)


def logarithm(a):
    w, v = np.linalg.eigh(a)
    return (v * np.log(w) @ v.T)[1, 0]


def rotation(a):
    u, _, vh = np.linalg.svd(a)
    return (u @ vh)[1, 0] - (u @ vh)[0, 1]


def square_of_a_root(a):
    w, v = np.linalg.eigh(a)
    u, s, vh = np.linalg.svd(v * np.sqrt(w) @ v.T)
    return (u * s**2 @ vh)[1, 0]


@pytest.mark.parametrize("function", [logarithm, rotation, square_of_a_root])
def test_what_is_made_of_all_the_vectors_has_a_limit(device, dtype, function):
    kernel, epsilon = kernel_of(function, dtype), float(np.finfo(dtype).eps)
    right = np.zeros((3, 3))
    right[1, 0], right[0, 1] = 1, -(function is rotation)
    for gap in (0, epsilon, 8 * epsilon, 100 * epsilon, 1000 * epsilon, math.sqrt(epsilon)):
        for turn in (np.eye(3), TURN):
            found = gradient(kernel, turn @ np.diag([1, 1 + gap, 1 - gap]) @ turn.T, dtype)
            np.testing.assert_allclose(found, right, atol=10 * math.sqrt(epsilon))


def test_terms_that_cancel_at_rest(device):
    def spin(a):
        u, s, vh = np.linalg.svd(a)
        strain = u * s @ vh - u @ vh
        return (strain @ a.T)[1, 0] - (strain @ a.T)[0, 1]

    turns = np.linalg.qr(np.random.default_rng(0).normal(size=(32, 3, 3)))[0]
    a, out = lw.asarray(np.float32(turns)), lw.zeros(32, lw.f32)
    with lw.Tape() as tape:
        kernel_of(spin, np.float32).over(32)(a, out)
    np.testing.assert_allclose(tape.gradient(out, a).numpy(), 0, atol=5e-3)


def test_a_material_at_rest_through_the_steps_of_a_loop(device):
    @lw.kernel
    def relax(a: lw.Array[lw.Matrix[lw.f32, 2, 2]], out, steps):
        f = a[0]
        for _ in range(steps):
            u, s, vh = np.linalg.svd(f)
            f = f - u * (s - 1) @ vh / 4
        out[0] = f[1, 0] + f[0, 1]

    for gap in (0, 1e-7, 1e-5, 1e-2):
        a, out = lw.asarray(np.float32([np.diag([1, 1 + gap])])), lw.zeros(1, lw.f32)
        with lw.Tape() as tape:
            relax.over(1)(a, out, 3)
        np.testing.assert_allclose(tape.gradient(out, a).numpy()[0], 0.75**3 * (1 - np.eye(2)), atol=5e-3)


def test_a_single_vector_in_a_loop(device):
    @lw.kernel
    def turn(a: lw.Array[lw.Matrix[lw.f32, 2, 2]], out):
        total = 1.0
        for k in range(len(a)):
            w, v = np.linalg.eigh(a[k])
            total += total * w[0] * v[0, 0] * v[1, 0]
        out[0] = total

    def slopes(gap):
        a, out = lw.asarray(np.float32([np.diag([1, 1 + gap])] * 2)), lw.zeros(1, lw.f32)
        with lw.Tape() as tape:
            turn.over(1)(a, out)
        return tape.gradient(out, a).numpy()[:, 1, 0]

    np.testing.assert_allclose(slopes(2**-16), -(2**16), rtol=1e-3)
    with pytest.raises(lw.GradientError, match="single vectors"):
        slopes(0)


def test_a_gradient_that_is_only_rounding_error_is_refused(device):
    def exponential(a):
        w, v = np.linalg.eigh(a)
        return (v * np.exp(w) @ v.T)[1, 0]

    kernel, strain = kernel_of(exponential, np.float32), TURN @ np.diag([-1, 1, 2]) @ TURN.T
    for scale in (0, 1e-3):
        assert gradient(kernel, scale * strain, np.float32)[1, 0] == pytest.approx(1, abs=5e-3)
    with pytest.raises(lw.GradientError, match="lost in rounding"):
        gradient(kernel, 1e-9 * strain, np.float32)


def test_a_vector_that_stands_apart_from_two_equal_values(device):
    def of_a_normal(a):
        normal = np.linalg.eigh(a)[1][:, 0]
        return normal[0] * normal[1]

    assert gradient(kernel_of(of_a_normal, np.float32), np.diag([0, 2, 2]), np.float32)[
        1, 0
    ] == pytest.approx(-0.5, rel=1e-3)


def test_factors_that_a_later_launch_combines(device):
    @lw.kernel(checked=False)
    def factor(
        a: lw.Array[lw.Matrix[lw.f32, 2, 2]],
        w: lw.Array[lw.Vector[lw.f32, 2]],
        v: lw.Array[lw.Matrix[lw.f32, 2, 2]],
    ):
        w[0], v[0] = np.linalg.eigh(a[0])

    @lw.kernel
    def combine(w, v, out):
        out[0] = v[0, 1, 0] * w[0, 0] * v[0, 0, 0] + v[0, 1, 1] * w[0, 1] * v[0, 0, 1]

    def slope(gap):
        a = lw.asarray(np.float32([np.diag([1, 1 + gap])]))
        w, v, out = (lw.zeros(shape, lw.f32) for shape in [(1, 2), (1, 2, 2), 1])
        with lw.Tape() as tape:
            factor.over(1)(a, w, v)
            combine.over(1)(w, v, out)
        return tape.gradient(out, a).numpy()[0, 1, 0]

    assert slope(2**-16) == pytest.approx(1, rel=0.01)
    with pytest.raises(lw.GradientError, match="single vectors"):
        slope(0)


def test_values_that_pass_through_memory(device):
    @lw.kernel
    def apply(a: lw.Array[lw.Matrix[lw.f32, 2, 2]], room, out, count):
        w, v = np.linalg.eigh(a[0])
        room[0], room[1] = w
        out[0] = sum(v[1, k] * room[k] * v[0, k] if k < count else 0 for k in (0, 1))

    def slope(count):
        a, out = lw.asarray(np.float32([np.eye(2)])), lw.zeros(1, lw.f32)
        with lw.Tape() as tape:
            apply.over(1)(a, lw.zeros(2, lw.f32), out, count)
        return tape.gradient(out, a).numpy()[0, 1, 0]

    assert slope(2) == pytest.approx(1, rel=0.01)
    with pytest.raises(lw.GradientError, match="single vectors"):
        slope(1)
