"""What NumPy or PyTorch computes between a tape's launches never passes for a constant."""

import pickle
from collections import UserList, deque

import numpy as np
import pytest

import lanewise as lw
from lanewise import f32


@lw.kernel
def multiply(a, b, out):
    out[i] = a[i := lw.global_id()] * b[i]


@lw.kernel
def weigh(a, weights, out):
    out[i] = a[i := lw.global_id()] * lw.stop_gradient(weights[i])


def in_place(y):
    total = np.ones(2, f32)
    total += y
    return total


def assigned(y):
    copy = np.zeros_like(y)
    copy[1:] = y[:1]
    return copy


DETOURS = {
    "copy": lambda y: y,
    "arithmetic": lambda y: 2 * np.sin(y) - y.mean(),
    "function": lambda y: np.concatenate([np.clip(y, 0, 5), np.ones(2, f32)])[1:3],
    "method": lambda y: y[[1, 0]].astype(np.float64).copy(),
    "upload": lambda y: lw.asarray(np.linalg.eigh(np.diag(np.float64(y))).eigenvalues, f32),
    "in place": in_place,
    "assigned": assigned,
    "filled": lambda y: np.full_like(y, y),
    "deque": lambda y: np.concatenate(deque([y])),
    "other container": lambda y: np.stack(UserList([y]))[0],
}


@pytest.mark.parametrize("detour", DETOURS)
def test_what_numpy_makes_from_a_result_is_refused(device, detour):
    x, y, out, other = (lw.asarray(np.float32([2, 3])) for _ in range(4))
    with lw.Tape() as tape:
        multiply.over(2)(x, x, y)
        z = lw.asarray(DETOURS[detour](y.numpy()), f32)
        multiply.over(2)(x, z, out)
        weigh.over(2)(x, z, other)
    with pytest.raises(lw.GradientError, match=r"(?s)NumPy or PyTorch.*lw.asarray"):
        tape.gradient(out, x)
    assert tape.gradient(out, z).numpy().tolist() == [2, 3]
    assert tape.gradient(other, x).numpy().tolist() == z.numpy().tolist()


def test_looking_at_results_is_harmless(device):
    x, y, constant = (lw.asarray(np.float32([2, 3])) for _ in range(3))
    unused, frames = lw.zeros(2, f32), []
    with lw.Tape() as tape:
        multiply.over(2)(x, x, y)
        for _ in range(2):
            frames.append(y.numpy() / y[0].item())
            order = np.float32(np.argsort(frames[-1]) + 1)
            for factor in (np.float32([1, 2]), order, np.ones_like(frames[-1]), constant.numpy() - 1):
                multiply.over(2)(y, factor, y)
    assert [each.numpy().tolist() for each in tape.gradient(y, (x, unused))] == [[4, 6 * 64], [0, 0]]
    same = frames[0]
    same *= 1
    assert same is frames[0]
    assert repr(frames[0]) == "array([1.  , 2.25], dtype=float32)"
    assert type(frames[0] + 1) is type(pickle.loads(pickle.dumps(frames[0]))) is np.ndarray


@pytest.mark.parametrize("make", [np.array, lw.asarray])
def test_a_gradient_that_is_zero_for_want_of_a_link_is_refused(device, make):
    first, second, hidden, out = (make(np.float32([2, 3])) for _ in range(4))
    with lw.Tape() as tape:
        multiply.over(2)(first, first, hidden)
        multiply.over(2)(np.tanh(np.array(hidden)), second, out)
    with pytest.raises(lw.GradientError, match="the host read"):
        tape.gradient(out, (first, second))
    np.testing.assert_allclose(tape.gradient(out, second), np.tanh([4, 9]), rtol=1e-6)


def test_a_number_that_is_the_only_link_is_refused(device):
    x, y, out = (lw.asarray(np.float32([2])) for _ in range(3))
    with lw.Tape() as tape:
        multiply.over(1)(x, x, y)
        out.fill(y.item())
    with pytest.raises(lw.GradientError, match="the host read"):
        tape.gradient(out, x)


def test_a_loss_that_does_not_depend_on_an_input_gives_zeros(device):
    a, b, first, second = (lw.asarray(np.float32([2])) for _ in range(4))
    with lw.Tape() as tape:
        multiply.over(1)(a, a, first)
        assert f"{first} {first.item()}" == "[4.] 4.0"
        multiply.over(1)(b, np.float32([5]), second)
    assert [each.item() for each in tape.gradient(second, (a, b))] == [0, 5]


def converted_in_inference_mode(torch, x, y):
    with torch.inference_mode():
        return y.double().float()


TORCH_DETOURS = {
    "inference mode": converted_in_inference_mode,
    "arithmetic": lambda torch, x, y: (y - y.mean()).relu(),
    "of the input": lambda torch, x, y: 2 * x,
    "in place": lambda torch, x, y: torch.zeros_like(y).add_(y[:1]),
    "list": lambda torch, x, y: torch.cat([y[1:], torch.ones(1)]),
}


@pytest.mark.parametrize("detour", TORCH_DETOURS)
def test_what_pytorch_makes_from_a_result_is_refused(torch, detour):
    x, y, out = (torch.tensor([2.0, 3.0]) for _ in range(3))
    with lw.Tape() as tape:
        multiply.over(2)(x, x, y)
        multiply.over(2)(x, TORCH_DETOURS[detour](torch, x, y), out)
    with pytest.raises(lw.GradientError, match="NumPy or PyTorch"):
        tape.gradient(out, x)


def test_pytorch_may_look_and_make_constants(torch):
    x, data, reused = (torch.tensor([2.0, 3.0]) for _ in range(3))
    with lw.Tape() as tape:
        multiply.over(2)(x, x, y := torch.empty_like(x))
        assert y.sum().item() == 13
        multiply.over(2)(y, data * 2, out := y.new_zeros(2))
        reused.copy_(y)
        multiply.over(2)(x, reused, y)
    assert tape.gradient(out, x).tolist() == [16, 36]
    with pytest.raises(lw.GradientError, match="NumPy or PyTorch"):
        tape.gradient(y, x)


def test_an_array_that_is_shared_with_pytorch_is_followed(torch, device):
    if device.name == "check":
        pytest.skip("it shares no memory")
    x, y, out = (lw.asarray(np.float32([2, 3])) for _ in range(3))
    with lw.Tape() as tape:
        multiply.over(2)(x, x, y)
        multiply.over(2)(x, torch.from_dlpack(y).exp(), out)
    with pytest.raises(lw.GradientError, match="NumPy or PyTorch"):
        tape.gradient(out, x)
