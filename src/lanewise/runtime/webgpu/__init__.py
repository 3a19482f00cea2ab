"""WebGPU through the `wgpu` package, which runs on Vulkan, Metal and Direct3D 12."""

from __future__ import annotations

from lanewise.runtime.base import Adapter, Runtime
from lanewise.runtime.webgpu import driver
from lanewise.runtime.webgpu.device import WebGpuRuntime
from lanewise.runtime.webgpu.targets import default_target, make_target

__all__ = ["adapters", "default_target", "open_runtime"]


def adapters() -> list[Adapter]:
    return [Adapter(driver.describe(each), not driver.is_software(each)) for each in driver.adapters()]


def open_runtime(index: int, *, subgroup_size: int | None = None, emulate: bool = False) -> Runtime:
    gpu = driver.open_gpu(index)
    return WebGpuRuntime(gpu, make_target(gpu, subgroup_size, emulate))
