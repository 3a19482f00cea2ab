"""The gradient of one kernel: each part of the language is right, or is refused at its line."""

import cmath
import math

import numpy as np
import pytest
from differences import assert_matches_differences, gradients

import lanewise as lw
from lanewise import Array, f16, f32, f64, i32, u32
from lanewise.gradients import launches

needs_f64 = pytest.mark.needs("f64", "atomic64")
RNG = np.random.default_rng(1)


def slope(kernel, x, *more):
    """Of the sum of `y` after `kernel(x, y, *more)`."""
    x, y = lw.asarray(np.float32(x)), lw.zeros(len(x), f32)
    with lw.Tape() as tape:
        kernel.over(len(x))(x, y, *more)
    return tape.gradient(y, x).numpy().tolist()


@lw.kernel
def power(x, y, n):
    i, product = lw.global_id(), 1.0
    for _ in range(n + i):
        product *= x[i]
    y[i] = product


def test_a_loop_of_run_time_length(device):
    assert slope(power, [2, 2], 3) == [12, 32]
    assert slope(power, [2, 2], 0) == [0, 1]


@pytest.mark.heavy
def test_a_long_loop_runs_a_few_workgroups_at_a_time(device, monkeypatch):
    monkeypatch.setattr(launches, "_STACK_WORDS", 1 << 20)
    assert slope(power, [1] * 600, 3000) == list(range(3000, 3600))
    monkeypatch.setattr(launches, "_MOST_STACK_WORDS", 1 << 10)
    with pytest.raises(lw.GradientError, match=r"(?s)this loop would save.*for _ in range"):
        slope(power, [1], 3000)


def test_squaring_in_place(device):
    @lw.kernel
    def square(x):
        x[lw.global_id()] *= x[lw.global_id()]

    assert gradients(square.over(1), [np.float32([3])], None)[0].tolist() == [6]


def test_all_may_store_one_value_to_one_element(device):
    @lw.kernel(workgroup=16)
    def total(x, y):
        value = lw.workgroup.sum(x[lw.global_id()] ** 2)
        if lw.workgroup.elect() or lw.target.name != "check":
            y[0] = value

    assert slope(total, range(16)) == list(range(0, 32, 2))


def test_no_gradient_times_an_infinite_slope_is_none(device):
    @lw.kernel
    def guarded(x, y):
        root = math.sqrt(x[i := lw.global_id()])
        y[i] = root if x[i] > 0 else x[i]

    assert slope(guarded, [0, 4, -1]) == [1, 0.25, 1]


UNARY = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh atanh"
UNARY = [getattr(math, name) for name in (UNARY + " erf erfc gamma lgamma fabs degrees floor").split()]
UNARY += [lw.rsqrt, lambda v: math.acosh(v + 1), lambda v: math.gamma(-v - 1), lambda v: math.ldexp(v, 3)]
UNARY += [lambda v: math.frexp(v)[0], lambda v: math.modf(v * 9)[0], lambda v: math.nextafter(v, 9)]
BINARY = [math.atan2, math.hypot, math.pow, math.log, math.copysign, min, np.logaddexp]
BINARY += [lambda a, b: math.fmod(7 * a, b), lambda a, b: math.remainder(7 * a, b), lambda a, b: -7 * a % b]


@needs_f64
@pytest.mark.long_to_compile
@pytest.mark.heavy
def test_all_of_math(device):
    @lw.kernel
    def apply(x, y):
        for k, function in lw.unroll(enumerate(UNARY)):
            x[k] = function(x[k])
        for k, function in lw.unroll(enumerate(BINARY)):
            y[k, 0] = function(y[k, 0], y[k, 1])

    arrays = RNG.uniform(0.2, 0.8, len(UNARY)), RNG.uniform(0.2, 0.8, (len(BINARY), 2))
    assert_matches_differences(apply.over(1), *arrays, tolerance=1e-8)


@needs_f64
@pytest.mark.long_to_compile
@pytest.mark.heavy
def test_complex_numbers_on_the_axes_too(device):
    functions = cmath.exp, cmath.log, cmath.sqrt, cmath.atanh, cmath.asin, cmath.tan, lambda z: 1 / z
    functions += (lambda z: z**z, lambda z: z**7 * abs(z))

    @lw.kernel
    def apply(z):
        for k, function in lw.unroll(enumerate(functions)):
            z[lw.global_id(), k] = function(z[lw.global_id(), k])

    assert_matches_differences(apply.over(3), np.outer([0.5, 0.4j, 0.3 - 0.6j], np.ones(len(functions))))


@needs_f64
@pytest.mark.long_to_compile
@pytest.mark.heavy
def test_linear_algebra_of_diagonal_matrices_too(device):
    @lw.kernel
    def apply(m: Array[lw.Matrix[f64, 3, 3]]):
        a = m[lw.global_id()]
        (u, s, vh), (w, v) = np.linalg.svd(a), np.linalg.eigh(a)
        p, t, q = np.linalg.svd(a[:2], full_matrices=False)
        wide = np.sum(p @ np.diag(t * t) @ q)
        m[lw.global_id()] = u @ np.diag(s * s) @ vh + v @ np.diag(w**3) @ v.T + np.linalg.inv(a) * wide

    matrices = RNG.normal(size=(3, 3)), np.diag([1.0, 3, 2]), np.eye(3), np.eye(3)[[1, 2, 0]] * 0.7
    assert_matches_differences(apply.over(4), np.array(matrices))


def test_a_norm_has_no_slope_at_zero(device):
    @lw.kernel
    def distance(x, y):
        y[lw.global_id()] = np.linalg.norm(lw.Vector(x[lw.global_id()], 0))

    assert slope(distance, [0, -2]) == [0, -1]


@lw.struct
class Body:
    position: lw.Vector[f32, 2]
    kind: i32
    mass: f16

    def drift(self, by):
        self.position += by * self.mass * self.kind


def test_structs_with_integers_and_halves(device):
    @lw.kernel
    def move(bodies):
        bodies[lw.global_id()].drift(bodies[lw.global_id()].position)

    bodies = lw.asarray(np.array([((1, 2), 3, 0.5)], Body))
    with lw.Tape() as tape:
        move.over(1)(bodies)
    (found,) = tape.gradient(bodies, bodies).numpy()
    assert (found["position"].tolist(), found["kind"], found["mass"]) == ([2.5, 2.5], 0, 10)


def test_gradients_of_halves_are_added_in_f32(device):
    @lw.kernel
    def spread(x, y):
        y[lw.global_id()] = x[0]

    x, y = lw.asarray(np.float16([1])), lw.empty(2052, f16)
    with lw.Tape() as tape:
        spread.over(len(y))(x, y)
    assert tape.gradient(y, x).numpy().tolist() == [2052]


@lw.func
def rounded(x, steps):
    return round(x * steps) / steps, steps


@rounded.gradient
def straight_through(x, steps, result, d_result):
    return d_result[0] * steps, None


def test_a_rule_takes_the_place_of_the_body(device):
    @lw.kernel
    def apply(x, y):
        y[i] = rounded(x[i := lw.global_id()], 4)[0] * 3 + lw.stop_gradient(x[i]) * x[i]

    assert slope(apply, [0.3, 2]) == pytest.approx([12.3, 14])


def test_a_rule_that_comes_later_is_used(device):
    @lw.func
    def twice(x):
        return lw.bitcast(lw.bitcast(x, u32) + (1 << 23), f32)

    @lw.kernel
    def apply(x, y):
        y[0] = twice(x[0])

    with pytest.raises(lw.GradientError, match=r"(?s)bits of a float.*1 << 23"):
        slope(apply, [3])
    twice.gradient(lambda x, y, d: 2 * d)
    assert slope(apply, [3]) == [2]
    twice.gradient(lambda x, y, d: (d, d))
    with pytest.raises(lw.CompileError, match="gradient of f32"):
        slope(apply, [3])


@lw.func
def looked_up(table, v):
    return table[0] * v


looked_up.gradient(lambda table, v, y, d: (None, d * table[0]))


@lw.kernel
def child(x, y):
    y[0] = x[0]


def used_atomic(x, y):
    y[1] = lw.atomic.add(y[0], x[0])  # here


def greatest(x, y):
    lw.atomic.max(y[0], x[0])  # here


def slot(x, y):
    count = lw.shared(i32, 1)
    count[0] = 0
    y[lw.atomic.add(count[0], 1)] = x[0]  # here


def pointer(x, y):
    p = lw.ref(x[0])
    y[0] = p[0]  # here


def family(x, y):
    child.over(1)(x, y)  # here


def hidden_from_the_rule(x, y):
    y[0] = looked_up(x, x[1])  # here


@pytest.mark.long_to_compile
@pytest.mark.parametrize("function", [used_atomic, greatest, slot, pointer, family, hidden_from_the_rule])
def test_what_has_no_gradient_is_refused_only_if_one_would_pass(device, function):
    x, y, other, z = (lw.zeros(2, f32) for _ in range(4))
    with lw.Tape() as tape:
        lw.kernel(workgroup=1)(function)[1](x, y)
        child.over(1)(other, z)
    assert tape.gradient(z, (other, x))[0].numpy().tolist() == [1, 0]
    with pytest.raises(lw.GradientError, match="# here"):
        tape.gradient(y, x)


def test_bits_are_followed_from_one_launch_to_the_next(device):
    @lw.kernel
    def cast(source, target):
        target[0] = lw.bitcast(source[0], target.dtype)

    x, bits, y = lw.zeros(1, f32), lw.zeros(1, u32), lw.zeros(1, f32)
    with lw.Tape() as tape:
        cast.over(1)(x, bits)
        cast.over(1)(lw.full(1, bits), y)
    with pytest.raises(lw.GradientError, match="bits of a float"):
        tape.gradient(y, x)


@pytest.mark.long_to_compile
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_tiles(device, dtype):
    @lw.kernel(workgroup=16)
    def attend(a, b, out):
        total = lw.tile.full((8, 8), 0.0)
        for k in range(0, a.shape[1], 8):
            total += lw.tile.load(a, (0, k), (8, 8)) @ lw.tile.load(b, (k, 0), (8, 8))
        weights = math.exp(total - lw.stop_gradient(total.max(1)))
        lw.tile.store(out, (0, 0), (weights / weights.sum(1)).T + total.max(1).T)

    a, b, weights = (RNG.normal(size=shape).astype(dtype) for shape in [(8, 12), (12, 8), (8, 8)])
    arrays = [a, b, np.zeros((8, 8), np.float32)]
    found = gradients(attend[1], arrays, [np.zeros_like(a), np.zeros_like(b), weights])
    product, d = np.float64(a) @ b, np.float64(weights.T)
    p = np.exp(product) / np.exp(product).sum(1, keepdims=True)
    d = (
        p * (d - (d * p).sum(1, keepdims=True))
        + (product == product.max(1, keepdims=True)) * d.sum(1)[:, None]
    )
    np.testing.assert_allclose(found[0], d @ b.T, atol=100 * np.finfo(dtype).eps)
    np.testing.assert_allclose(found[1], a.T @ d, atol=100 * np.finfo(dtype).eps)


def shared_rows(x, y):
    y[lw.global_id(), 0] = x[lw.workgroup.id(), 0] * x[lw.workgroup.id(), 1]


def neighbours(x, y):
    y[i, 0] = x[i := lw.global_id(), 0] * x[i + 1, 0]


def chosen_rows(x, y):
    rows = x[1:] if lw.global_id() % 2 else x[2:]
    y[lw.global_id(), 0] = rows[lw.global_id(), 0] ** 2


def stored_twice(x, y):
    for k in range(x.shape[1]):
        y[lw.global_id(), k // 2] = x[lw.global_id(), k] ** 2


def strided_columns(x, y):
    for k in range(lw.local_id(), x.shape[1], 4):
        y[lw.workgroup.id(), k] = x[lw.workgroup.id(), k] ** 2


@needs_f64
@pytest.mark.parametrize("function", [shared_rows, neighbours, chosen_rows, stored_twice, strided_columns])
@pytest.mark.long_to_compile
def test_only_elements_of_its_own_go_without_atomics(device, function):
    def program(x, total):
        lw.kernel(workgroup=4)(function)[2](x, y := lw.zeros(x.shape))
        total[...] = y

    assert_matches_differences(program, RNG.normal(size=(10, 6)), np.zeros((10, 6)))


def test_exact_sums_give_the_same_bits_everywhere(device):
    @lw.kernel(workgroup=32, exact_sums=True)
    def energy(x, pairs, stiffness, total):
        i, j = pairs[lw.global_id(), 0], pairs[lw.global_id(), 1]
        lw.atomic.add(total[0], stiffness[0] * math.exp(x[i] - x[j]))

    rng = np.random.default_rng(0)
    arrays, pairs = (
        [np.float32(x) for x in (rng.normal(size=5), [0.7], [0])],
        rng.integers(0, 5, (96, 2), np.int32),
    )

    def bits():
        found = gradients(lambda x, *rest: energy.over(96)(x, pairs, *rest), arrays, [0, 0, 1])
        return [each.tobytes() for each in found]

    with lw.device("cpu", subgroup_size=4):
        expected = bits()
    assert bits() == expected
    slopes = 0.7 * np.exp(arrays[0][pairs] @ [1, -1])
    right = np.bincount(pairs[:, 0], slopes) - np.bincount(pairs[:, 1], slopes)
    np.testing.assert_allclose(np.frombuffer(expected[0], np.float32), right, rtol=1e-4)


@lw.kernel(workgroup=5)
def differences(x: Array[lw.Vector[f32, 2]], y):
    i, j = lw.global_id()
    if i > 0 and j < x.shape[1] - 2:
        y[i, j] = x[i - 1, j].x * x[i, j + 2].y + lw.local_id(1) * x[i, j].y


def test_a_stencil_gathers_its_gradient(device):
    x, weights = RNG.integers(-4, 5, (3, 9, 2)).astype(f32), RNG.integers(-4, 5, (3, 9)).astype(f32)
    right = np.zeros_like(x)
    right[:-1, :-2, 0] += weights[1:, :-2] * x[1:, 2:, 1]
    right[1:, 2:, 1] += weights[1:, :-2] * x[:-1, :-2, 0]
    right[1:, :-2, 1] += weights[1:, :-2] * (np.arange(7) % 5)
    given, y, z = lw.asarray(x), lw.zeros((3, 9), f32), lw.zeros((3, 9), f32)
    with lw.Tape() as tape:
        differences.over((3, 9))(given, y)
        differences.over((3, 9))(given, z)
    np.testing.assert_array_equal(tape.gradient((y, z), given, (weights, weights)), 2 * right)
    (step,) = {entry.step._plan.adjoints for entry in tape._log.entries()}
    assert {"x"} in [adjoint.draft.overwritten for adjoint in step._compiled.values()]


@lw.kernel(workgroup=16, exact_sums=True)
def mix_exactly(x, y):
    near, own = lw.shared(x.dtype, 16), lw.local_id()
    near[own] = x[lw.workgroup.id(), own]
    lw.workgroup.barrier()
    x[lw.workgroup.id(), own] *= near[own % 3]
    lw.workgroup.barrier()
    y[lw.workgroup.id(), own] = x[lw.workgroup.id(), own % 2] * lw.workgroup.inclusive_sum(
        y[lw.workgroup.id(), own]
    )


@lw.kernel(workgroup=16, exact_sums=True)
def multiply_exactly(x, y):
    product = lw.tile.load(x, (0, 0), (2, 2)) @ lw.tile.load(x, (0, 0), (2, 16))
    lw.tile.store(y, (0, 0), product * product.sum(1))


@pytest.mark.long_to_compile
@pytest.mark.parametrize("kernel", [mix_exactly, multiply_exactly], ids=["shared", "tiles"])
def test_exact_sums_through_shared_memory_have_the_same_bits(device, kernel, monkeypatch):
    if device.name not in ("cpu", "cuda") and kernel is multiply_exactly:
        pytest.skip("a software driver takes too long to compile it")
    launch = kernel[2 if kernel is mix_exactly else 1]
    *arrays, weights = np.random.default_rng(0).normal(size=(3, 2, 16)).astype(np.float32)
    with lw.device("cpu", subgroup_size=4):
        expected = gradients(launch, arrays, [1, weights])
        if device.name == "cpu":
            assert_matches_differences(launch, *np.float64(arrays))
    monkeypatch.setattr(launches, "_STACK_WORDS", 1)
    np.testing.assert_array_equal(gradients(launch, arrays, [1, weights]), expected)


@needs_f64
@pytest.mark.long_to_compile
def test_a_sparse_product(device):
    @lw.kernel
    def multiply(starts, columns, values, x, y):
        i = lw.global_id()
        y[i] = sum(values[k] * x[columns[k]] for k in range(starts[i], starts[i + 1]))

    pattern = np.int32([0, 2, 2, 5]), np.int32([0, 2, 1, 2, 2])
    arrays = (RNG.normal(size=size) for size in (5, 3, 3))
    assert_matches_differences(lambda *floats: multiply.over(3)(*pattern, *floats), *arrays)


@pytest.mark.long_to_compile
def test_tuning_is_no_part_of_a_gradient(device):
    @lw.tune(workgroup=(8, 16))
    @lw.kernel
    def cube(x):
        x[lw.global_id()] **= 3

    assert gradients(cube.over(2), [np.float32([1, 2])], None)[0].tolist() == [3, 12]


def test_the_copies_of_a_crowded_shadow_are_added_up(device, monkeypatch):
    @lw.kernel(workgroup=4)
    def scale(x, weights: Array[lw.Vector[f32, 3]], y):
        row, column = lw.global_id()
        y[row, column] = x[row, column] * weights[column][0] + weights[column // 2][2]

    monkeypatch.setattr(launches, "_CROWD", 1)
    values = RNG.integers(-4, 5, (20, 8)).astype(f32)
    x, weights, y, z = lw.asarray(values), lw.full((9, 3), 1, f32), *(lw.zeros((20, 8), f32) for _ in "yz")
    with lw.Tape() as tape:
        for out in (y, z):
            scale.over((20, 8))(x, weights[1:], out)
    with lw.profile() as profile:
        found = tape.gradient((y, z), weights).numpy()
    assert found[1:].T.tolist() == [(2 * values.sum(0)).tolist(), [0] * 8, [80] * 4 + [0] * 4]
    assert ("_add_rows" in [row.kernel for row in profile.rows]) == (device.name not in ("cpu", "check"))


@pytest.mark.parametrize("width", [2, 3, 4])
@pytest.mark.parametrize("crowd", [1, 1 << 40])
def test_sums_into_the_parts_of_a_vector(device, width, crowd, monkeypatch):
    @lw.kernel(workgroup=4)
    def look_up(table: Array[lw.Vector[f32, width]], y: Array[lw.Vector[f32, width]]):
        y[lw.global_id()] = table[lw.global_id() % 4]

    monkeypatch.setattr(launches, "_CROWD", crowd)
    # Two plain terms, one zero, both zero, and one too small for some devices' own sums.
    weights = np.float32([[1, 2, 3, 4], [0, 5, 6, 0], [0, 0, 7, 8], [2**-110, 9, 1, 2**-110]])[:, :width]
    table, y = lw.zeros((4, width), f32), lw.zeros((12, width), f32)
    with lw.Tape() as tape:
        look_up.over(12)(table, y)
    np.testing.assert_array_equal(tape.gradient(y, table, np.tile(weights, (3, 1))), 3 * weights)
