"""What a physical device offers, and opening it with the features that kernels use."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

from lanewise.errors import DeviceError
from lanewise.runtime.base import Adapter
from lanewise.runtime.vulkan import loader, vk
from lanewise.runtime.vulkan.loader import Commands, chain, enumerate_all

_SIZE_CONTROL = "VK_EXT_subgroup_size_control"
_PORTABILITY = "VK_KHR_portability_subset"
"""A driver that offers it must be told that we know. What it may lack is all for graphics."""
_PARTITIONS = "VK_NV_shader_subgroup_partitioned"
_EXTENSIONS: dict[str, type[ctypes.Structure]] = {
    _SIZE_CONTROL: vk.PhysicalDeviceSubgroupSizeControlFeatures,
    "VK_EXT_shader_atomic_float": vk.PhysicalDeviceShaderAtomicFloatFeaturesEXT,
    "VK_KHR_cooperative_matrix": vk.PhysicalDeviceCooperativeMatrixFeaturesKHR,
    "VK_KHR_shader_bfloat16": vk.PhysicalDeviceShaderBfloat16FeaturesKHR,
    "VK_KHR_shader_clock": vk.PhysicalDeviceShaderClockFeaturesKHR,
    "VK_KHR_shader_integer_dot_product": vk.PhysicalDeviceShaderIntegerDotProductFeatures,
    "VK_KHR_shader_fma": vk.PhysicalDeviceShaderFmaFeaturesKHR,
    "VK_KHR_shader_maximal_reconvergence": vk.PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR,
    "VK_KHR_shader_subgroup_uniform_control_flow": (
        vk.PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR
    ),
    "VK_KHR_workgroup_memory_explicit_layout": vk.PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR,
}

NARROW_TYPES = frozenset(
    ("shaderInt8", "shaderInt16", "shaderFloat16", "storageBuffer8BitAccess", "storageBuffer16BitAccess")
)
_REQUIRED = frozenset(("bufferDeviceAddress", "vulkanMemoryModel"))
# Not all that is offered is enabled: robust access, for one, would slow every kernel.
_WANTED = _REQUIRED.union(
    NARROW_TYPES,
    ("shaderInt64", "shaderFloat64", "shaderBufferInt64Atomics", "shaderSharedInt64Atomics"),
    ("shaderBufferFloat32AtomicAdd", "shaderBufferFloat64AtomicAdd", "shaderFmaFloat32", "shaderFmaFloat64"),
    ("subgroupSizeControl", "computeFullSubgroups", "shaderMaximalReconvergence"),
    ("shaderSubgroupUniformControlFlow", "workgroupMemoryExplicitLayout"),
    ("cooperativeMatrix", "shaderBFloat16Type", "shaderBFloat16CooperativeMatrix"),
    # For native code.
    ("shaderSubgroupClock", "shaderDeviceClock", "shaderIntegerDotProduct", "shaderSubgroupExtendedTypes"),
)
_PREFERENCE = (vk.PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, vk.PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU)


class Gpu:
    """A physical device of Vulkan 1.2 or later."""

    def __init__(self, handle: vk.PhysicalDevice, properties: vk.PhysicalDeviceProperties) -> None:
        api = loader.instance()
        self.handle = handle
        self.properties = properties
        self.limits = properties.limits
        offered = enumerate_all(api.EnumerateDeviceExtensionProperties, vk.ExtensionProperties, handle, None)
        names = {extension.extensionName.decode() for extension in offered}
        is_1_3 = properties.apiVersion >= loader.VERSION_1_3
        self._extensions = [name for name in _EXTENSIONS if name in names]
        structures = [_EXTENSIONS[name]() for name in self._extensions]
        self._extensions += names & {_PORTABILITY, _PARTITIONS}
        self.can_partition = _PARTITIONS in names
        if is_1_3 and _SIZE_CONTROL not in names:
            structures.append(_EXTENSIONS[_SIZE_CONTROL]())

        structures += [vk.PhysicalDeviceVulkan11Features(), vk.PhysicalDeviceVulkan12Features()]
        self._enabled = chain(vk.PhysicalDeviceFeatures2(), *structures)
        api.GetPhysicalDeviceFeatures2(handle, self._enabled)
        self.features = {
            name for part in (self._enabled.features, *structures) for name in _keep_wanted(part)
        }

        self.properties11 = vk.PhysicalDeviceVulkan11Properties()
        self.properties12 = vk.PhysicalDeviceVulkan12Properties()
        self.subgroup_sizes = vk.PhysicalDeviceSubgroupSizeControlProperties()
        buffers = vk.PhysicalDeviceMaintenance4Properties(maxBufferSize=2**64 - 1)
        processors = vk.PhysicalDeviceShaderSMBuiltinsPropertiesNV()
        optional = [
            (self.subgroup_sizes, is_1_3 or _SIZE_CONTROL in names),
            (buffers, is_1_3),
            (processors, "VK_NV_shader_sm_builtins" in names),
        ]
        parts = [self.properties11, self.properties12, *(part for part, known in optional if known)]
        api.GetPhysicalDeviceProperties2(handle, chain(vk.PhysicalDeviceProperties2(), *parts))
        self.max_allocation: int = min(self.properties11.maxMemoryAllocationSize, buffers.maxBufferSize)
        self.multiprocessors: int = processors.shaderSMCount
        """Zero where the driver does not tell."""

        self.matrices: list[vk.CooperativeMatrixPropertiesKHR] = []
        if "cooperativeMatrix" in self.features:
            listed = vk.CooperativeMatrixPropertiesKHR
            self.matrices = enumerate_all(api.GetPhysicalDeviceCooperativeMatrixPropertiesKHR, listed, handle)

        self.memory = vk.PhysicalDeviceMemoryProperties()
        api.GetPhysicalDeviceMemoryProperties(handle, self.memory)
        families = enumerate_all(api.GetPhysicalDeviceQueueFamilyProperties, vk.QueueFamilyProperties, handle)
        computing = [n for n, family in enumerate(families) if family.queueFlags & vk.QUEUE_COMPUTE_BIT]
        if self.properties12.driverID == vk.DRIVER_ID_NVIDIA_PROPRIETARY:
            # Its queues that cannot draw answer a few microseconds sooner.
            computing.sort(key=lambda n: families[n].queueFlags & vk.QUEUE_GRAPHICS_BIT)
        self.family = computing[0]
        self.timestamp_bits: int = families[self.family].timestampValidBits

        self.is_software: bool = properties.deviceType == vk.PHYSICAL_DEVICE_TYPE_CPU
        self.driver_info: str = self.properties12.driverInfo.decode(errors="replace")
        self.description = f"{_name(properties)}, {self.driver_info}".rstrip(", ")

    def open(self) -> Commands:
        priority = ctypes.c_float(1)
        queue = vk.DeviceQueueCreateInfo(
            queueFamilyIndex=self.family, queueCount=1, pQueuePriorities=ctypes.pointer(priority)
        )
        info = vk.DeviceCreateInfo(
            pNext=ctypes.addressof(self._enabled),
            queueCreateInfoCount=1,
            pQueueCreateInfos=ctypes.pointer(queue),
            enabledExtensionCount=len(self._extensions),
            ppEnabledExtensionNames=(ctypes.c_char_p * len(self._extensions))(
                *map(str.encode, self._extensions)
            ),
        )
        device = vk.Device()
        loader.instance().CreateDevice(self.handle, info, None, device)
        return loader.device_commands(device.value)


def _keep_wanted(features: Any) -> list[str]:
    """Turns off the features that no kernel uses, and names those left."""
    names = [name for name, _ in features._fields_ if name not in ("sType", "pNext")]
    for name in set(names) - _WANTED:
        setattr(features, name, False)
    return [name for name in names if getattr(features, name)]


def _name(properties: vk.PhysicalDeviceProperties) -> str:
    return str(properties.deviceName.decode(errors="replace"))


def usable() -> list[Gpu]:
    """The devices that can run kernels, the most promising first."""
    return _survey()[0]


def adapters() -> list[Adapter]:
    gpus, unusable = _survey()
    return [Adapter(gpu.description, not gpu.is_software) for gpu in gpus] + unusable


@cache
def _survey() -> tuple[list[Gpu], list[Adapter]]:
    api = loader.instance()
    try:
        handles = enumerate_all(api.EnumeratePhysicalDevices, vk.PhysicalDevice)
    except DeviceError as error:  # The loader's answer when a driver is installed but its hardware is absent.
        raise DeviceError(loader.NO_DRIVER) from error
    if not handles:
        raise DeviceError(loader.NO_DRIVER)
    gpus, unusable = [], []
    for handle in handles:
        api.GetPhysicalDeviceProperties(handle, properties := vk.PhysicalDeviceProperties())
        if properties.apiVersion < loader.VERSION_1_2:
            name, lacks = _name(properties), "Vulkan 1.2"
        elif missing := _REQUIRED - (gpu := Gpu(handle, properties)).features:
            name, lacks = gpu.description, " and ".join(sorted(missing))
        else:
            gpus.append(gpu)
            continue
        is_gpu = properties.deviceType != vk.PHYSICAL_DEVICE_TYPE_CPU
        unusable.append(Adapter(name, is_gpu, f"{name} lacks {lacks}: update the driver"))
    return sorted(gpus, key=lambda gpu: [gpu.properties.deviceType != kind for kind in _PREFERENCE]), unusable
