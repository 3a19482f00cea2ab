import pytest


@pytest.fixture
def torch(device):
    """With the device's tensors as the default ones."""
    if device.name not in ("cpu", "check", "cuda", "hip"):
        pytest.skip("PyTorch has no tensors there")
    import torch

    on_host = device.name in ("cpu", "check")
    if not on_host and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU")
    torch.set_default_device(None if on_host else "cuda")
    yield torch
    torch.set_default_device(None)
