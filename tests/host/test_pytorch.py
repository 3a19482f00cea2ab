"""Tensors stay safe to use, on the host and on a GPU: their memory, their versions and their gradients."""

import gc
import weakref

import numpy as np
import pytest
from rows import DATA, GOOD, ROWS, SUMS, bad, sum_rows

import lanewise as lw
from lanewise import Array, f32
from lanewise.algorithms import inclusive_scan
from lanewise.host.views import view_of


@pytest.fixture
def shared(torch, device):
    if device.name == "check":
        pytest.skip("a view of a tensor is an array of cpu")


@lw.kernel
def square(x: Array[f32], y: Array[f32]):
    y[lw.global_id()] = x[lw.global_id()] ** 2


def replay(work):
    with lw.Graph() as graph:
        work()
    graph.replay()


def test_a_view_and_a_graph_keep_the_storage(torch, shared):
    layer, n = torch.nn.Linear(1024, 256), 1 << 18
    weights, tensor = lw.asarray(layer.weight), torch.full((n,), 3.0)
    with lw.Graph() as graph:
        square.over(n)(tensor, weights.reshape(-1))
    layer.half()
    tensor.data = torch.zeros(1)
    gc.collect()
    bystanders = [torch.ones(n) for _ in range(4)]
    graph.replay()
    assert (weights.numpy() == 9).all() and all((each == 1).all() for each in bystanders)


def test_memory_that_pytorch_has_moved_is_not_used(torch, shared):
    tensor = torch.ones(4)
    view, tail = lw.asarray(tensor), tensor[2:]
    square.over(4)(view, view)
    with lw.Graph() as graph:
        square.over(4)(tensor, tensor)
    tensor.resize_(1 << 20)
    for use in view.numpy, graph.replay, lambda: square.over(4)(view, view), lambda: np.asarray(view):
        with pytest.raises(ValueError, match="moved or freed"):
            use()
    tensor.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="no memory"):
        lw.asarray(tail)


WRITES = {
    "kernel": lambda x: square.over(4)(x, x),
    "kernel on a view": lambda x: square.over(2)(lw.asarray(x)[::2], lw.asarray(x)[::2]),
    "out": lambda x: inclusive_scan(x, out=x),
    "assignment": lambda x: lw.asarray(x).__setitem__(0, 5),
    "zeros": lambda x: lw.asarray(x).__setitem__(..., 0),
    "copy": lambda x: lw.asarray(x).__setitem__(..., lw.zeros(4, f32)),
    "strided copy": lambda x: lw.asarray(x).__setitem__(slice(0, 4, 2), lw.zeros(2, f32)),
    "graph": lambda x: replay(lambda: square.over(4)(x, x)),
    "fill in a graph": lambda x: replay(lambda: lw.asarray(x).__setitem__(..., 0)),
}


@pytest.mark.parametrize("way", WRITES)
def test_autograd_sees_every_write(torch, device, way):
    if device.name == "check" and way != "kernel":
        pytest.skip("a view of a tensor is an array of cpu")
    for _ in range(2):
        w, x = torch.ones(4, requires_grad=True), torch.full((4,), 3.0)
        y = (w * x).sum()
        WRITES[way](x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.backward()


def test_reading_a_tensor_is_no_write(torch):
    w, x = torch.ones(4, requires_grad=True), torch.full((4,), 3.0)
    y = (w * x).sum()
    for _ in range(2):
        square.over(4)(x, torch.empty(4))
    y.backward()
    assert w.grad.tolist() == [3] * 4


def through_own_arrays(x, y, run=lambda work: work()):
    first, second = lw.empty(4, f32), lw.empty(4, f32)
    run(lambda: square.over(4)(x, first))
    square.over(4)(first, first)
    second[:] = first
    square.over(4)(second, first)
    square.over(4)(first, y)


COMPUTATIONS = {
    "graph, and then own arrays": lambda x, y: through_own_arrays(x, y, replay),
    "graph": lambda x, y: replay(lambda: square.over(4)(x, y)),
}


@pytest.mark.parametrize("way", COMPUTATIONS)
def test_backward_through_what_autograd_cannot_hold_is_refused(torch, shared, way):
    COMPUTATIONS[way](torch.ones(4), torch.zeros(4))
    x, y = torch.full((4,), 3.0, requires_grad=True), torch.zeros(4)
    COMPUTATIONS[way](x, y)
    with pytest.raises(RuntimeError, match="cannot pass through"):
        (y + x).sum().backward()


def test_own_arrays_carry_a_gradient(torch, shared):
    x, y = torch.ones(4, requires_grad=True), torch.zeros(4)
    through_own_arrays(x, y)
    (y + x).sum().backward()
    assert x.grad.tolist() == [17] * 4
    kept = lw.empty(4, f32)
    for _ in range(2):
        kept.fill(0)
        square.over(2)(x.exp() / x.detach().exp(), kept[1:])
        square.over(4)(kept, y := torch.empty(4))
        assert torch.autograd.grad(y.sum(), x)[0].tolist() == [4, 4, 0, 0]


def test_dlpack_does_not_drop_a_gradient(torch, shared):
    x, out = torch.full((4,), 3.0, requires_grad=True), lw.empty(4, f32)
    for given in x.detach(), x:
        square.over(4)(given, out)
    with pytest.raises(BufferError, match="requires a gradient"):
        torch.from_dlpack(out)
    with torch.no_grad():
        assert torch.from_dlpack(out).tolist() == out.numpy().tolist() == [9] * 4


def test_work_that_needs_no_gradient_is_left_alone(torch):
    x, y = torch.full((4,), 3.0, requires_grad=True), torch.zeros(4)
    with torch.no_grad():
        square.over(4)(x, y)
    square.over(4)(x.detach(), y)
    with torch.inference_mode():
        square.over(4)(x, torch.zeros(4))
    with pytest.raises(RuntimeError, match="leaf Variable"):
        square.over(4)(x, x)
    x.grad = torch.zeros(4)  # From now on, it is an optimiser's step.
    square.over(4)(x, x)
    (x * y).sum().backward()
    assert x.is_leaf and x.grad.tolist() == x.tolist() == [9] * 4


def test_a_launch_on_tensors_raises_and_no_row_is_wrong(torch, device):
    x, good, wrong = (torch.tensor(each) for each in (DATA, GOOD, bad()))
    outputs = [torch.zeros(ROWS, dtype=torch.int32) for _ in range(4)]
    for _ in range(2):
        with pytest.raises(IndexError, match="index 99 "):
            sum_rows[ROWS](x, wrong, outputs[0])
            assert device.name in ("cuda", "hip"), "elsewhere a launch raises its own fault"
            torch.cuda.synchronize()
            sum_rows[ROWS](x, good, outputs[0])
        for out in outputs:
            sum_rows[ROWS](x, good, out.zero_())
            assert out.tolist() == SUMS


def test_a_wrapper_subclass_is_refused(torch):
    class Wrapper(torch.Tensor):
        def __new__(cls, offset):
            return torch.Tensor._make_wrapper_subclass(cls, (4,), (1,), storage_offset=offset)

        @classmethod
        def __torch_dispatch__(cls, *arguments):
            raise NotImplementedError

    class Tagged(torch.Tensor):
        pass

    square.over(4)(torch.full((4,), 3.0).as_subclass(Tagged), out := torch.zeros(4))
    assert out.tolist() == [9] * 4
    for use in lw.asarray, lambda x: square.over(4)(x, out):
        with pytest.raises(TypeError, match="Wrapper defines __torch_dispatch__"):
            use(Wrapper(4))
        with pytest.raises(ValueError, match="no memory"):
            torch.vmap(use)(torch.ones(2, 4))


def test_pytorch_is_never_given_a_negative_stride(torch, device):
    array = lw.asarray(np.arange(4, dtype=np.float32))[::-1]
    for share in torch.from_dlpack, lambda a: torch.from_dlpack(a.__dlpack__()):
        with pytest.raises(BufferError, match="negative strides"):
            share(array)
    if device.name == "cuda":
        with pytest.raises((TypeError, ValueError, BufferError)):
            torch.as_tensor(array, device="cuda")
    assert torch.from_dlpack(lw.full(array.shape, array)).tolist() == [3, 2, 1, 0]
    assert np.from_dlpack(array, device="cpu").tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize(
    "write",
    [
        lambda a: square.over(2)(a, a),
        lambda a: a.fill(0),
        lambda a: a.fill(np.float32([1, 2])),
        lambda a: inclusive_scan(lw.zeros(2, f32), out=a),
        lambda a: replay(lambda: square.over(2)(a, a)),
    ],
    ids=["kernel", "zeros", "upload", "out", "graph"],
)
def test_a_write_counts_for_tensors_made_from_the_array(torch, shared, write):
    rows, w = lw.full((2, 2), 3, f32), torch.ones(2, requires_grad=True)
    for _ in range(2):  # The second launch takes the quick way.
        losses = [(w * torch.from_dlpack(row).detach()).sum() for row in rows]
        write(rows[1])
        assert torch.autograd.grad(losses[0], w)[0].tolist() == [3, 3]
        with pytest.raises(RuntimeError, match="inplace operation"):
            losses[1].backward()


def test_counting_writes_does_not_keep_the_memory(torch, shared):
    array = lw.zeros(2, f32)
    memory, tensor = weakref.ref(view_of(array).owner), torch.from_dlpack(array)
    del array, tensor
    assert memory() is None


WAYS = {
    "as_tensor": lambda torch, a: torch.as_tensor(a) if a.device.name == "cuda" else torch.from_dlpack(a),
    "capsule": lambda torch, a: torch.from_dlpack(a.__dlpack__()),
    "parameter": lambda torch, a: torch.nn.Parameter(torch.from_dlpack(a.__dlpack__()), False),
    "numpy": lambda torch, a: torch.from_numpy(np.asarray(a, copy=False)),
}


@pytest.mark.parametrize("collected", [None, 0, 1, 2])
@pytest.mark.parametrize("way", WAYS)
def test_a_write_counts_however_the_tensor_was_made(torch, shared, device, way, collected):
    if way == "numpy" and device.name != "cpu":
        pytest.skip("NumPy has no arrays there")
    rows, w = lw.full((2, 2), 3, f32), torch.ones(2, requires_grad=True)
    for mode in torch.enable_grad, torch.inference_mode, torch.no_grad:
        losses = [(w * WAYS[way](torch, row)[:]).sum() for row in rows]
        if collected is not None:
            gc.collect(collected)
        with mode():
            square.over(2)(rows[1], rows[1])
        assert torch.autograd.grad(losses[0], w)[0].tolist() == [3, 3]
        with pytest.raises(RuntimeError, match="inplace operation"):
            losses[1].backward()
    memory = weakref.ref(view_of(rows).owner)
    del rows, losses
    gc.collect()
    assert memory() is None


@pytest.mark.parametrize("collector", ["on", "off"])
def test_a_loop_that_lends_and_writes_looks_at_no_old_objects(torch, shared, monkeypatch, collector):
    array, w, seen, get_objects = lw.full(2, 1, f32), torch.ones(2, requires_grad=True), [], gc.get_objects

    def step():
        loss = (w * WAYS["capsule"](torch, array)).sum()
        if collector == "on":
            gc.collect(1)
        square.over(2)(array, array)
        with pytest.raises(RuntimeError, match="inplace operation"):
            loss.backward()

    if collector == "off":
        gc.disable()
    try:
        old = [[] for _ in range(50_000)]
        step()
        monkeypatch.setattr(gc, "get_objects", lambda age: seen.append(len(all := get_objects(age))) or all)
        step()
    finally:
        gc.enable()
    assert 0 < sum(seen) < len(old)


def test_a_write_counts_for_each_of_several_arrays_that_were_lent(torch, shared):
    arrays, w = [lw.full(2, 1, f32) for _ in range(5)], torch.ones(2, requires_grad=True)
    losses = [(w * WAYS["capsule"](torch, array)).sum() for array in arrays]
    gc.collect()
    for array, loss in zip(arrays, losses, strict=True):
        square.over(2)(array, array)
        with pytest.raises(RuntimeError, match="inplace operation"):
            loss.backward()
