"""Has the driver compile SPIR-V, and keeps its work on disk for later processes."""

from __future__ import annotations

import ctypes
from collections import deque

from lanewise.runtime import disk
from lanewise.runtime.vulkan import vk
from lanewise.runtime.vulkan.hardware import Gpu
from lanewise.runtime.vulkan.loader import Commands, chain

_MAX_CACHE_BYTES = 64 << 20
"""Vulkan cannot evict an entry, so a larger cache starts afresh."""
_CACHE_HEADER_BYTES = 32


class Pipelines:
    def __init__(self, api: Commands, gpu: Gpu) -> None:
        self._api = api
        self._gpu = gpu
        self.push_bytes = 256 if gpu.limits.maxPushConstantsSize >= 256 else 128
        constants = vk.PushConstantRange(vk.SHADER_STAGE_COMPUTE_BIT, 0, self.push_bytes)
        layout = vk.PipelineLayoutCreateInfo(pushConstantRangeCount=1)
        layout.pPushConstantRanges = ctypes.pointer(constants)
        self.layout = api.create("CreatePipelineLayout", layout)
        self.unused: deque[int] = deque()
        """Pipelines to destroy once the work queued so far has ended."""

        self._key = f"vulkan-{gpu.properties.deviceID:x}-{bytes(gpu.properties.pipelineCacheUUID).hex()}"
        saved = disk.read(self._key) or b""
        saved = saved if len(saved) < _MAX_CACHE_BYTES else b""
        self._saved_bytes = max(len(saved), _CACHE_HEADER_BYTES)
        data = ctypes.cast(ctypes.c_char_p(saved), ctypes.c_void_p)
        info = vk.PipelineCacheCreateInfo(initialDataSize=len(saved), pInitialData=data)
        self._cache = api.create("CreatePipelineCache", info)

    def create(self, binary: bytes, subgroup_size: int | None) -> int:
        api = self._api
        words = (ctypes.c_uint32 * (len(binary) // 4)).from_buffer_copy(binary)
        module = api.create(
            "CreateShaderModule", vk.ShaderModuleCreateInfo(codeSize=len(binary), pCode=words)
        )
        stage = vk.PipelineShaderStageCreateInfo(
            stage=vk.SHADER_STAGE_COMPUTE_BIT, module=module, pName=b"main"
        )
        if subgroup_size:
            stage.flags = vk.PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
            sizes = self._gpu.subgroup_sizes
            if sizes.minSubgroupSize != sizes.maxSubgroupSize:
                required = vk.PipelineShaderStageRequiredSubgroupSizeCreateInfo()
                required.requiredSubgroupSize = subgroup_size
                chain(stage, required)
        info, pipeline = vk.ComputePipelineCreateInfo(stage=stage, layout=self.layout), ctypes.c_uint64()
        try:
            api.CreateComputePipelines(self._cache, 1, info, None, pipeline)
        finally:
            api.DestroyShaderModule(module, None)
        return pipeline.value

    def save(self) -> None:
        self._api.GetPipelineCacheData(self._cache, size := ctypes.c_size_t(), None)
        if size.value > self._saved_bytes:
            self._api.GetPipelineCacheData(self._cache, size, data := ctypes.create_string_buffer(size.value))
            disk.write(self._key, data.raw[: size.value])
