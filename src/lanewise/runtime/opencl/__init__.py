"""Any OpenCL device that has shared virtual memory, through `pyopencl`."""

from __future__ import annotations

from lanewise.runtime.base import Adapter, Runtime
from lanewise.runtime.opencl import driver
from lanewise.runtime.opencl.device import OpenClRuntime
from lanewise.runtime.opencl.targets import default_target, make_target

__all__ = ["adapters", "default_target", "open_runtime"]


def adapters() -> list[Adapter]:
    return [Adapter(driver.describe(device), driver.is_gpu(device)) for device in driver.devices()]


def open_runtime(index: int, *, subgroup_size: int | None = None, emulate: bool = False) -> Runtime:
    device = driver.devices()[index]
    return OpenClRuntime(device, make_target(device, subgroup_size, emulate))
