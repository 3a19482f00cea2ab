"""Launches as part of PyTorch's autograd, and as operators of PyTorch and JAX."""

import math
import warnings

import numpy as np
import pytest

import lanewise as lw
from lanewise import algorithms


@lw.kernel(workgroup=8)
def blend(a, b, out, scale=1.0):
    i = lw.global_id()
    out[i] = math.sin(a[i]) * b[i] * scale + out[i] * 0.5


@lw.kernel(workgroup=8)
def rotate(x, y):
    i = lw.global_id()
    x[i], y[i] = x[i] * y[i], x[i] - y[i]


def views(x, w):
    x = x * 1
    for _ in range(2):
        blend.over(3)(x[:3], w[1].expand(3), x[3:])
        rotate.over(3)(x[::2], x[1::2])
        blend.over(3)(w.unfold(0, 2, 1).T[1], w[:3].detach() * 0 + x[:3], x[:3])
    return x


def two_results(x, w):
    x, w = x[:4].clone(), w.clone()
    rotate.over(4)(x, w)
    lw.asarray(x)[1:3] = w[:2]
    lw.asarray(w)[3] = 0
    return x, w


def library(x, w):
    out = w * 1
    algorithms.inclusive_scan(algorithms.sort(x)[:4], out=out)
    return algorithms.reduce(x.view(2, 3) ** 2), algorithms.top_k(out * w, 2)[0]


@pytest.mark.parametrize("function", [views, two_results, library])
def test_gradcheck(torch, device, function):
    if device.name == "check" and function is not views:
        pytest.skip("a view of a tensor is an array of cpu")
    torch.manual_seed(0)
    x, w = (torch.rand(n, dtype=torch.float64, requires_grad=True) for n in (6, 4))
    assert torch.autograd.gradcheck(function, (x, w), fast_mode=True, nondet_tol=1e-12)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex64"])
def test_a_launch_acts_as_an_in_place_operation(torch, dtype):
    x = torch.full((2,), 3.0, dtype=getattr(torch, dtype), requires_grad=True)
    for _ in range(2):
        y, z = x * 1, x * 2
        rotate.over(2)(y, z)
        (y + x).real.sum().backward()
    assert x.grad.tolist() == [26, 26]
    with pytest.raises(RuntimeError, match="leaf Variable"):
        rotate.over(2)(x, y)


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_what_would_be_wrong_raises(torch, device):
    x, y = torch.ones(2, requires_grad=True), torch.zeros(2)
    blend.over(2)(x, other := x * 1, y)
    (first,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="second derivatives"):
        (first + x).sum().backward()
    with torch.autograd.forward_ad.dual_level(), pytest.raises(lw.GradientError, match="forward mode"):
        blend.over(2)(
            torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2)), x.detach(), y.detach()
        )
    other.mul_(2)
    if device.name != "check":  # It works on copies.
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


@pytest.mark.heavy
def test_an_op_compiles_whole(torch):
    import lanewise.torch

    @lanewise.torch.op("tests::blended")
    def blended(a, b, scale: float = 2.0) -> tuple[torch.Tensor, torch.Tensor]:
        out = torch.zeros_like(a)
        blend.over(len(a))(a, b.exp(), out, scale)
        return out, algorithms.reduce(out)

    def loss(a, b):
        out, total = blended(a * 2, b, scale=3.0)
        return (out * a).sum() + total

    a, b = (torch.rand(5, requires_grad=True) for _ in range(2))
    out = (a * 2).sin() * b.exp() * 3
    expected = torch.autograd.grad((out * a).sum() + out.sum(), (a, b))
    for function in loss, torch.compile(loss, fullgraph=True, backend="aot_eager"):
        torch.testing.assert_close(torch.autograd.grad(function(a, b), (a, b)), expected)
    torch.library.opcheck(torch.ops.tests.blended, (a, b, 2.0), test_utils=("test_schema", "test_faketensor"))

    @lanewise.torch.op("tests::captures")
    def captures(a):
        blend.over(5)(a, b, out := torch.zeros_like(a))
        return out

    @lanewise.torch.op("tests::draws")
    def draws(a):
        return a * torch.rand_like(a)

    for function, cause in (captures, "captures a tensor"), (draws, "random numbers"):
        with pytest.raises(lw.GradientError, match=cause):
            torch.compile(lambda a, f=function: f(a).sum(), fullgraph=True, backend="aot_eager")(a).backward()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", ["jit", "fx"])
def test_a_trace_has_an_op_and_refuses_a_bare_launch(torch, tracer):
    from torch.fx.experimental.proxy_tensor import make_fx

    import lanewise.torch

    def trace(function):
        example = torch.ones(4)
        for _ in range(4):  # Repeated calls take shorter paths.
            function(example)
        if tracer == "jit":
            return torch.jit.trace(lambda x: function(x), example, check_trace=False)
        return make_fx(lambda x: function(x))(example)

    def squared(x):
        rotate.over(4)(out := x.clone(), x.clone())
        return out

    for function in squared, algorithms.inclusive_scan:
        with pytest.raises(RuntimeError, match="would leave this out"):
            trace(function)
    traced = trace(lanewise.torch.op(f"tests::squared_for_{tracer}")(squared))
    assert traced(torch.arange(4.0)).tolist() == [0, 1, 4, 9]


@pytest.mark.heavy
def test_a_bare_launch_is_a_clean_graph_break(torch):
    graphs = []

    @lw.kernel
    def cube(x, y):
        y[lw.global_id()] = x[lw.global_id()] ** 3

    @torch.compile(backend=lambda graph, _: graphs.append(graph) or graph)
    def function(x):
        y = torch.empty_like(x := x + 1)
        cube.over(len(x))(x, y)
        cube[1](y.repeat(128), torch.empty(256))
        return algorithms.reduce(y * 2) + 1

    x = torch.ones(2, requires_grad=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Dynamo")
        for _ in range(2):
            function(x).backward()
    assert x.grad.tolist() == [48, 48] and len(graphs) <= 4


def test_a_jax_op(device):
    if device.name not in ("cpu", "cuda"):
        pytest.skip("JAX has no arrays there")
    import jax
    from jax.test_util import check_grads

    import lanewise.jax

    if device.name == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("this JAX has no GPU")

    @lanewise.jax.op(lambda a, b, scale: (a, b))
    def mixed(a, b, scale, out, copy):
        blend.over(len(a))(a, b, out, scale)
        copy[...] = b
        rotate.over(len(a))(out, copy)

    with jax.default_device(jax.devices("cpu" if device.name == "cpu" else "gpu")[0]):
        a, b = jax.numpy.linspace(0, 1, 5), jax.numpy.linspace(1, 2, 5)
        np.testing.assert_allclose(
            jax.jit(lambda a: mixed(a, b, 2.0)[0])(a), 2 * np.sin(a) * b * b, rtol=1e-5
        )
        check_grads(jax.jit(lambda a, b: mixed(a, b, 2.0)), (a, b), order=1, modes=["rev"])
        slopes = jax.vmap(jax.grad(lambda a: mixed(a, b, 1.0)[1].sum()))(jax.numpy.stack([a, b]))
        np.testing.assert_allclose(slopes, np.cos([a, b]) * b, rtol=1e-5)
        check_grads(lambda a: mixed(a, a, 2.0), (a,), order=1, modes=["rev"])


def test_a_write_through_a_pointer_spoils_no_saved_tensor(torch, device):
    if device.name == "check":
        pytest.skip("it copies tensors")

    @lw.kernel
    def square(x, y):
        y[0] = x[0] ** 2

    @lw.kernel
    def poke(pointers: lw.Array[lw.Ptr[lw.f32]]):
        pointers[0][0] = 100

    x, y = torch.full((1,), 3.0, requires_grad=True), torch.zeros(1)
    square.over(1)(x, y)
    poke.over(1)(lw.asarray(np.uint64([x.data_ptr()])))
    y.backward()
    assert (x.item(), x.grad.item()) == (100, 6)
