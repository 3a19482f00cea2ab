"""A pytest plugin for the stand-in for ROCm, which tells PyTorch for CUDA that it is for ROCm."""

import dataclasses

import pytest
import torch

from lanewise.runtime.hip import device, targets
from lanewise.traits import DriverBug

_REFUSALS = ("'HIP' backend", "not linked with support for hip devices", "cuda:0 and hip:0")

torch.cuda.init()
# It would count with AMD's own tool.
count = torch.cuda.device_count()
torch.cuda.device_count = lambda: count
torch.version.hip = "7.1"


def with_the_bugs_of_nvrtc(*arguments):
    target = targets.make_target(*arguments)
    bugs = {DriverBug.DROPS_NEGATIONS, DriverBug.ORDERS_ZEROS}
    return dataclasses.replace(target, traits=target.traits | bugs)


device.make_target = with_the_bugs_of_nvrtc


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except RuntimeError as error:
        if any(words in str(error) for words in _REFUSALS):
            pytest.skip("PyTorch for CUDA cannot use ROCm's memory from DLPack")
        raise
