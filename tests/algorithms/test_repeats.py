"""Calls on tensors that are like earlier ones, which take a shorter way to the device."""

import threading

import pytest
import torch

import lanewise as lw
from lanewise import algorithms
from lanewise.algorithms import lookback, repeats
from lanewise.host.executor import Executor

PEERS = [
    (algorithms.reduce, lambda x: x.sum(-1, dtype=x.dtype)),
    (lambda x: algorithms.reduce(x, axis=0), lambda x: x.sum(0, dtype=x.dtype)),
    (algorithms.inclusive_scan, lambda x: x.cumsum(-1, dtype=x.dtype)),
    (algorithms.argsort, lambda x: x.argsort(stable=True)),
]


@pytest.fixture
def draw(device):
    if device.name.partition(":")[0] not in ("cpu", "cuda", "hip"):
        pytest.skip("PyTorch has no arrays there")
    repeats._calls().clear()
    where = "cpu" if device.name == "cpu" else "cuda"
    return lambda *shape: torch.randint(-999, 999, shape, dtype=torch.int32, device=where)


@pytest.mark.parametrize("shape", [(100,), (300_001,), (70, 1001)])
def test_each_call_gives_its_own_inputs_result(draw, monkeypatch, shape):
    for ours, theirs in PEERS:
        inputs = [draw(*shape) for _ in range(6)]
        results = [ours(x) for x in inputs[:3]]
        with monkeypatch.context() as patch:
            patch.delattr(Executor, "submit")
            results += [ours(x) for x in inputs[3:]]
        assert all(torch.equal(result, theirs(x)) for result, x in zip(results, inputs, strict=True))


def test_a_tensor_of_the_same_shape_may_lie_otherwise(draw):
    n = 50_000
    ours, theirs = PEERS[2]
    for x in [draw(n), draw(n), draw(n), draw(n + 1)[1:], draw(n, 2)[:, 0], draw(1).expand(n), draw(n)]:
        assert torch.equal(ours(x), theirs(x))


def test_epochs_run_out_and_states_change_hands(draw, monkeypatch):
    monkeypatch.setattr(lookback, "_LAST_EPOCH", 3)
    monkeypatch.setattr(lookback, "_kept", lookback._Kept())
    for _ in range(8):
        for (ours, theirs), x in (PEERS[0], draw(300_001)), (PEERS[2], draw(70, 30_000)):
            assert torch.equal(ours(x), theirs(x))


def test_threads_share_no_scratch(draw, device):
    wrong = []

    def work():
        with device:
            for ours, theirs in PEERS * 5:
                wrong.append(not torch.equal(ours(x := draw(300_001)), theirs(x)))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [False] * 60


def test_a_graph_records_a_repeated_call(draw):
    x = draw(300_001)
    for _ in range(3):
        algorithms.reduce(x)
    with lw.Graph() as graph:
        total = algorithms.reduce(x)
    x.fill_(2)
    graph.replay()
    assert total.item() == 600_002


def test_a_repeated_call_keeps_its_gradient(draw):
    x = draw(100).float()
    for _ in range(3):
        algorithms.reduce(x)
    algorithms.reduce(x.requires_grad_()).backward()
    assert torch.equal(x.grad, torch.ones_like(x))
