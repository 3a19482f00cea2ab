"""Generated from vk.xml by scripts/generate_vulkan.py. Names have lost their prefix."""

from ctypes import (
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_float,
    c_int32,
    c_size_t,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any, ClassVar

Result = c_int32


class CommandBuffer(c_void_p): ...


class Device(c_void_p): ...


class Instance(c_void_p): ...


class PhysicalDevice(c_void_p): ...


class Queue(c_void_p): ...


class _Tagged(Structure):
    TYPE: ClassVar[int]

    def __init__(self, **fields: object) -> None:
        super().__init__(sType=self.TYPE, **fields)


ACCESS_HOST_READ_BIT = 8192
ACCESS_SHADER_READ_BIT = 32
ACCESS_SHADER_WRITE_BIT = 64
ACCESS_TRANSFER_READ_BIT = 2048
ACCESS_TRANSFER_WRITE_BIT = 4096
BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT = 131072
BUFFER_USAGE_STORAGE_BUFFER_BIT = 32
BUFFER_USAGE_TRANSFER_DST_BIT = 2
BUFFER_USAGE_TRANSFER_SRC_BIT = 1
COMMAND_BUFFER_LEVEL_SECONDARY = 1
COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT = 1
COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT = 4
COMPONENT_TYPE_BFLOAT16_KHR = 1000141000
COMPONENT_TYPE_FLOAT16_KHR = 0
COMPONENT_TYPE_FLOAT32_KHR = 1
COMPONENT_TYPE_SINT32_KHR = 5
COMPONENT_TYPE_SINT8_KHR = 3
COMPONENT_TYPE_UINT32_KHR = 9
COMPONENT_TYPE_UINT8_KHR = 7
DRIVER_ID_GOOGLE_SWIFTSHADER = 10
DRIVER_ID_MESA_HONEYKRISP = 26
DRIVER_ID_MESA_LLVMPIPE = 13
DRIVER_ID_MOLTENVK = 14
DRIVER_ID_NVIDIA_PROPRIETARY = 4
INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR = 1
MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT = 2
MEMORY_PROPERTY_DEVICE_LOCAL_BIT = 1
MEMORY_PROPERTY_HOST_CACHED_BIT = 8
MEMORY_PROPERTY_HOST_COHERENT_BIT = 4
MEMORY_PROPERTY_HOST_VISIBLE_BIT = 2
PHYSICAL_DEVICE_TYPE_CPU = 4
PHYSICAL_DEVICE_TYPE_DISCRETE_GPU = 2
PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU = 1
PIPELINE_BIND_POINT_COMPUTE = 1
PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT = 2
PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT = 8192
PIPELINE_STAGE_COMPUTE_SHADER_BIT = 2048
PIPELINE_STAGE_HOST_BIT = 16384
PIPELINE_STAGE_TRANSFER_BIT = 4096
QUERY_RESULT_64_BIT = 1
QUERY_RESULT_WAIT_BIT = 2
QUERY_TYPE_TIMESTAMP = 2
QUEUE_COMPUTE_BIT = 2
QUEUE_GRAPHICS_BIT = 1
SCOPE_SUBGROUP_KHR = 3
SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY = 0
SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL = 1
SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE = 2
SHADER_STAGE_COMPUTE_BIT = 32
SUBGROUP_FEATURE_ARITHMETIC_BIT = 4
SUBGROUP_FEATURE_BALLOT_BIT = 8
SUBGROUP_FEATURE_BASIC_BIT = 1
SUBGROUP_FEATURE_CLUSTERED_BIT = 64
SUBGROUP_FEATURE_QUAD_BIT = 128
SUBGROUP_FEATURE_SHUFFLE_BIT = 16
SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT = 32
SUBGROUP_FEATURE_VOTE_BIT = 2
SUCCESS = 0
ERRORS = {
    -1: "VK_ERROR_OUT_OF_HOST_MEMORY",
    -2: "VK_ERROR_OUT_OF_DEVICE_MEMORY",
    -3: "VK_ERROR_INITIALIZATION_FAILED",
    -4: "VK_ERROR_DEVICE_LOST",
    -5: "VK_ERROR_MEMORY_MAP_FAILED",
    -6: "VK_ERROR_LAYER_NOT_PRESENT",
    -7: "VK_ERROR_EXTENSION_NOT_PRESENT",
    -8: "VK_ERROR_FEATURE_NOT_PRESENT",
    -9: "VK_ERROR_INCOMPATIBLE_DRIVER",
    -10: "VK_ERROR_TOO_MANY_OBJECTS",
    -11: "VK_ERROR_FORMAT_NOT_SUPPORTED",
    -12: "VK_ERROR_FRAGMENTED_POOL",
    -13: "VK_ERROR_UNKNOWN",
}


class ApplicationInfo(_Tagged):
    TYPE = 0
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("pApplicationName", c_char_p),
        ("applicationVersion", c_uint32),
        ("pEngineName", c_char_p),
        ("engineVersion", c_uint32),
        ("apiVersion", c_uint32),
    )


class BufferCopy(Structure):
    _fields_ = (
        ("srcOffset", c_uint64),
        ("dstOffset", c_uint64),
        ("size", c_uint64),
    )


class BufferCreateInfo(_Tagged):
    TYPE = 12
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("size", c_uint64),
        ("usage", c_uint32),
        ("sharingMode", c_uint32),
        ("queueFamilyIndexCount", c_uint32),
        ("pQueueFamilyIndices", POINTER(c_uint32)),
    )


class BufferDeviceAddressInfo(_Tagged):
    TYPE = 1000244001
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("buffer", c_uint64),
    )


class CommandBufferAllocateInfo(_Tagged):
    TYPE = 40
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("commandPool", c_uint64),
        ("level", c_uint32),
        ("commandBufferCount", c_uint32),
    )


class CommandBufferInheritanceInfo(_Tagged):
    TYPE = 41
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("renderPass", c_uint64),
        ("subpass", c_uint32),
        ("framebuffer", c_uint64),
        ("occlusionQueryEnable", c_uint32),
        ("queryFlags", c_uint32),
        ("pipelineStatistics", c_uint32),
    )


class CommandBufferBeginInfo(_Tagged):
    TYPE = 42
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("pInheritanceInfo", POINTER(CommandBufferInheritanceInfo)),
    )


class CommandPoolCreateInfo(_Tagged):
    TYPE = 39
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("queueFamilyIndex", c_uint32),
    )


class PipelineShaderStageCreateInfo(_Tagged):
    TYPE = 18
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("stage", c_uint32),
        ("module", c_uint64),
        ("pName", c_char_p),
        ("pSpecializationInfo", c_void_p),
    )


class ComputePipelineCreateInfo(_Tagged):
    TYPE = 29
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("stage", PipelineShaderStageCreateInfo),
        ("layout", c_uint64),
        ("basePipelineHandle", c_uint64),
        ("basePipelineIndex", c_int32),
    )


class CooperativeMatrixPropertiesKHR(_Tagged):
    TYPE = 1000506001
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("MSize", c_uint32),
        ("NSize", c_uint32),
        ("KSize", c_uint32),
        ("AType", c_uint32),
        ("BType", c_uint32),
        ("CType", c_uint32),
        ("ResultType", c_uint32),
        ("saturatingAccumulation", c_uint32),
        ("scope", c_uint32),
    )


class DeviceQueueCreateInfo(_Tagged):
    TYPE = 2
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("queueFamilyIndex", c_uint32),
        ("queueCount", c_uint32),
        ("pQueuePriorities", POINTER(c_float)),
    )


class DeviceCreateInfo(_Tagged):
    TYPE = 3
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("queueCreateInfoCount", c_uint32),
        ("pQueueCreateInfos", POINTER(DeviceQueueCreateInfo)),
        ("enabledLayerCount", c_uint32),
        ("ppEnabledLayerNames", POINTER(c_char_p)),
        ("enabledExtensionCount", c_uint32),
        ("ppEnabledExtensionNames", POINTER(c_char_p)),
        ("pEnabledFeatures", c_void_p),
    )


class ExtensionProperties(Structure):
    _fields_ = (
        ("extensionName", c_char * 256),
        ("specVersion", c_uint32),
    )


class FenceCreateInfo(_Tagged):
    TYPE = 8
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
    )


class InstanceCreateInfo(_Tagged):
    TYPE = 1
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("pApplicationInfo", POINTER(ApplicationInfo)),
        ("enabledLayerCount", c_uint32),
        ("ppEnabledLayerNames", POINTER(c_char_p)),
        ("enabledExtensionCount", c_uint32),
        ("ppEnabledExtensionNames", POINTER(c_char_p)),
    )


class MemoryAllocateFlagsInfo(_Tagged):
    TYPE = 1000060000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("deviceMask", c_uint32),
    )


class MemoryAllocateInfo(_Tagged):
    TYPE = 5
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("allocationSize", c_uint64),
        ("memoryTypeIndex", c_uint32),
    )


class MemoryBarrier(_Tagged):
    TYPE = 46
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("srcAccessMask", c_uint32),
        ("dstAccessMask", c_uint32),
    )


class MemoryRequirements(Structure):
    _fields_ = (
        ("size", c_uint64),
        ("alignment", c_uint64),
        ("memoryTypeBits", c_uint32),
    )


class PhysicalDeviceCooperativeMatrixFeaturesKHR(_Tagged):
    TYPE = 1000506000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("cooperativeMatrix", c_uint32),
        ("cooperativeMatrixRobustBufferAccess", c_uint32),
    )


class PhysicalDeviceFeatures(Structure):
    _fields_ = (
        ("robustBufferAccess", c_uint32),
        ("fullDrawIndexUint32", c_uint32),
        ("imageCubeArray", c_uint32),
        ("independentBlend", c_uint32),
        ("geometryShader", c_uint32),
        ("tessellationShader", c_uint32),
        ("sampleRateShading", c_uint32),
        ("dualSrcBlend", c_uint32),
        ("logicOp", c_uint32),
        ("multiDrawIndirect", c_uint32),
        ("drawIndirectFirstInstance", c_uint32),
        ("depthClamp", c_uint32),
        ("depthBiasClamp", c_uint32),
        ("fillModeNonSolid", c_uint32),
        ("depthBounds", c_uint32),
        ("wideLines", c_uint32),
        ("largePoints", c_uint32),
        ("alphaToOne", c_uint32),
        ("multiViewport", c_uint32),
        ("samplerAnisotropy", c_uint32),
        ("textureCompressionETC2", c_uint32),
        ("textureCompressionASTC_LDR", c_uint32),
        ("textureCompressionBC", c_uint32),
        ("occlusionQueryPrecise", c_uint32),
        ("pipelineStatisticsQuery", c_uint32),
        ("vertexPipelineStoresAndAtomics", c_uint32),
        ("fragmentStoresAndAtomics", c_uint32),
        ("shaderTessellationAndGeometryPointSize", c_uint32),
        ("shaderImageGatherExtended", c_uint32),
        ("shaderStorageImageExtendedFormats", c_uint32),
        ("shaderStorageImageMultisample", c_uint32),
        ("shaderStorageImageReadWithoutFormat", c_uint32),
        ("shaderStorageImageWriteWithoutFormat", c_uint32),
        ("shaderUniformBufferArrayDynamicIndexing", c_uint32),
        ("shaderSampledImageArrayDynamicIndexing", c_uint32),
        ("shaderStorageBufferArrayDynamicIndexing", c_uint32),
        ("shaderStorageImageArrayDynamicIndexing", c_uint32),
        ("shaderClipDistance", c_uint32),
        ("shaderCullDistance", c_uint32),
        ("shaderFloat64", c_uint32),
        ("shaderInt64", c_uint32),
        ("shaderInt16", c_uint32),
        ("shaderResourceResidency", c_uint32),
        ("shaderResourceMinLod", c_uint32),
        ("sparseBinding", c_uint32),
        ("sparseResidencyBuffer", c_uint32),
        ("sparseResidencyImage2D", c_uint32),
        ("sparseResidencyImage3D", c_uint32),
        ("sparseResidency2Samples", c_uint32),
        ("sparseResidency4Samples", c_uint32),
        ("sparseResidency8Samples", c_uint32),
        ("sparseResidency16Samples", c_uint32),
        ("sparseResidencyAliased", c_uint32),
        ("variableMultisampleRate", c_uint32),
        ("inheritedQueries", c_uint32),
    )


class PhysicalDeviceFeatures2(_Tagged):
    TYPE = 1000059000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("features", PhysicalDeviceFeatures),
    )


class PhysicalDeviceMaintenance4Properties(_Tagged):
    TYPE = 1000413001
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("maxBufferSize", c_uint64),
    )


class MemoryType(Structure):
    _fields_ = (
        ("propertyFlags", c_uint32),
        ("heapIndex", c_uint32),
    )


class MemoryHeap(Structure):
    _fields_ = (
        ("size", c_uint64),
        ("flags", c_uint32),
    )


class PhysicalDeviceMemoryProperties(Structure):
    _fields_ = (
        ("memoryTypeCount", c_uint32),
        ("memoryTypes", MemoryType * 32),
        ("memoryHeapCount", c_uint32),
        ("memoryHeaps", MemoryHeap * 16),
    )


class PhysicalDeviceLimits(Structure):
    _fields_ = (
        ("maxImageDimension1D", c_uint32),
        ("maxImageDimension2D", c_uint32),
        ("maxImageDimension3D", c_uint32),
        ("maxImageDimensionCube", c_uint32),
        ("maxImageArrayLayers", c_uint32),
        ("maxTexelBufferElements", c_uint32),
        ("maxUniformBufferRange", c_uint32),
        ("maxStorageBufferRange", c_uint32),
        ("maxPushConstantsSize", c_uint32),
        ("maxMemoryAllocationCount", c_uint32),
        ("maxSamplerAllocationCount", c_uint32),
        ("bufferImageGranularity", c_uint64),
        ("sparseAddressSpaceSize", c_uint64),
        ("maxBoundDescriptorSets", c_uint32),
        ("maxPerStageDescriptorSamplers", c_uint32),
        ("maxPerStageDescriptorUniformBuffers", c_uint32),
        ("maxPerStageDescriptorStorageBuffers", c_uint32),
        ("maxPerStageDescriptorSampledImages", c_uint32),
        ("maxPerStageDescriptorStorageImages", c_uint32),
        ("maxPerStageDescriptorInputAttachments", c_uint32),
        ("maxPerStageResources", c_uint32),
        ("maxDescriptorSetSamplers", c_uint32),
        ("maxDescriptorSetUniformBuffers", c_uint32),
        ("maxDescriptorSetUniformBuffersDynamic", c_uint32),
        ("maxDescriptorSetStorageBuffers", c_uint32),
        ("maxDescriptorSetStorageBuffersDynamic", c_uint32),
        ("maxDescriptorSetSampledImages", c_uint32),
        ("maxDescriptorSetStorageImages", c_uint32),
        ("maxDescriptorSetInputAttachments", c_uint32),
        ("maxVertexInputAttributes", c_uint32),
        ("maxVertexInputBindings", c_uint32),
        ("maxVertexInputAttributeOffset", c_uint32),
        ("maxVertexInputBindingStride", c_uint32),
        ("maxVertexOutputComponents", c_uint32),
        ("maxTessellationGenerationLevel", c_uint32),
        ("maxTessellationPatchSize", c_uint32),
        ("maxTessellationControlPerVertexInputComponents", c_uint32),
        ("maxTessellationControlPerVertexOutputComponents", c_uint32),
        ("maxTessellationControlPerPatchOutputComponents", c_uint32),
        ("maxTessellationControlTotalOutputComponents", c_uint32),
        ("maxTessellationEvaluationInputComponents", c_uint32),
        ("maxTessellationEvaluationOutputComponents", c_uint32),
        ("maxGeometryShaderInvocations", c_uint32),
        ("maxGeometryInputComponents", c_uint32),
        ("maxGeometryOutputComponents", c_uint32),
        ("maxGeometryOutputVertices", c_uint32),
        ("maxGeometryTotalOutputComponents", c_uint32),
        ("maxFragmentInputComponents", c_uint32),
        ("maxFragmentOutputAttachments", c_uint32),
        ("maxFragmentDualSrcAttachments", c_uint32),
        ("maxFragmentCombinedOutputResources", c_uint32),
        ("maxComputeSharedMemorySize", c_uint32),
        ("maxComputeWorkGroupCount", c_uint32 * 3),
        ("maxComputeWorkGroupInvocations", c_uint32),
        ("maxComputeWorkGroupSize", c_uint32 * 3),
        ("subPixelPrecisionBits", c_uint32),
        ("subTexelPrecisionBits", c_uint32),
        ("mipmapPrecisionBits", c_uint32),
        ("maxDrawIndexedIndexValue", c_uint32),
        ("maxDrawIndirectCount", c_uint32),
        ("maxSamplerLodBias", c_float),
        ("maxSamplerAnisotropy", c_float),
        ("maxViewports", c_uint32),
        ("maxViewportDimensions", c_uint32 * 2),
        ("viewportBoundsRange", c_float * 2),
        ("viewportSubPixelBits", c_uint32),
        ("minMemoryMapAlignment", c_size_t),
        ("minTexelBufferOffsetAlignment", c_uint64),
        ("minUniformBufferOffsetAlignment", c_uint64),
        ("minStorageBufferOffsetAlignment", c_uint64),
        ("minTexelOffset", c_int32),
        ("maxTexelOffset", c_uint32),
        ("minTexelGatherOffset", c_int32),
        ("maxTexelGatherOffset", c_uint32),
        ("minInterpolationOffset", c_float),
        ("maxInterpolationOffset", c_float),
        ("subPixelInterpolationOffsetBits", c_uint32),
        ("maxFramebufferWidth", c_uint32),
        ("maxFramebufferHeight", c_uint32),
        ("maxFramebufferLayers", c_uint32),
        ("framebufferColorSampleCounts", c_uint32),
        ("framebufferDepthSampleCounts", c_uint32),
        ("framebufferStencilSampleCounts", c_uint32),
        ("framebufferNoAttachmentsSampleCounts", c_uint32),
        ("maxColorAttachments", c_uint32),
        ("sampledImageColorSampleCounts", c_uint32),
        ("sampledImageIntegerSampleCounts", c_uint32),
        ("sampledImageDepthSampleCounts", c_uint32),
        ("sampledImageStencilSampleCounts", c_uint32),
        ("storageImageSampleCounts", c_uint32),
        ("maxSampleMaskWords", c_uint32),
        ("timestampComputeAndGraphics", c_uint32),
        ("timestampPeriod", c_float),
        ("maxClipDistances", c_uint32),
        ("maxCullDistances", c_uint32),
        ("maxCombinedClipAndCullDistances", c_uint32),
        ("discreteQueuePriorities", c_uint32),
        ("pointSizeRange", c_float * 2),
        ("lineWidthRange", c_float * 2),
        ("pointSizeGranularity", c_float),
        ("lineWidthGranularity", c_float),
        ("strictLines", c_uint32),
        ("standardSampleLocations", c_uint32),
        ("optimalBufferCopyOffsetAlignment", c_uint64),
        ("optimalBufferCopyRowPitchAlignment", c_uint64),
        ("nonCoherentAtomSize", c_uint64),
    )


class PhysicalDeviceSparseProperties(Structure):
    _fields_ = (
        ("residencyStandard2DBlockShape", c_uint32),
        ("residencyStandard2DMultisampleBlockShape", c_uint32),
        ("residencyStandard3DBlockShape", c_uint32),
        ("residencyAlignedMipSize", c_uint32),
        ("residencyNonResidentStrict", c_uint32),
    )


class PhysicalDeviceProperties(Structure):
    _fields_ = (
        ("apiVersion", c_uint32),
        ("driverVersion", c_uint32),
        ("vendorID", c_uint32),
        ("deviceID", c_uint32),
        ("deviceType", c_uint32),
        ("deviceName", c_char * 256),
        ("pipelineCacheUUID", c_uint8 * 16),
        ("limits", PhysicalDeviceLimits),
        ("sparseProperties", PhysicalDeviceSparseProperties),
    )


class PhysicalDeviceProperties2(_Tagged):
    TYPE = 1000059001
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("properties", PhysicalDeviceProperties),
    )


class PhysicalDeviceShaderAtomicFloatFeaturesEXT(_Tagged):
    TYPE = 1000260000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("shaderBufferFloat32Atomics", c_uint32),
        ("shaderBufferFloat32AtomicAdd", c_uint32),
        ("shaderBufferFloat64Atomics", c_uint32),
        ("shaderBufferFloat64AtomicAdd", c_uint32),
        ("shaderSharedFloat32Atomics", c_uint32),
        ("shaderSharedFloat32AtomicAdd", c_uint32),
        ("shaderSharedFloat64Atomics", c_uint32),
        ("shaderSharedFloat64AtomicAdd", c_uint32),
        ("shaderImageFloat32Atomics", c_uint32),
        ("shaderImageFloat32AtomicAdd", c_uint32),
        ("sparseImageFloat32Atomics", c_uint32),
        ("sparseImageFloat32AtomicAdd", c_uint32),
    )


class PhysicalDeviceShaderBfloat16FeaturesKHR(_Tagged):
    TYPE = 1000141000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("shaderBFloat16Type", c_uint32),
        ("shaderBFloat16DotProduct", c_uint32),
        ("shaderBFloat16CooperativeMatrix", c_uint32),
    )


class PhysicalDeviceShaderClockFeaturesKHR(_Tagged):
    TYPE = 1000181000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("shaderSubgroupClock", c_uint32),
        ("shaderDeviceClock", c_uint32),
    )


class PhysicalDeviceShaderFmaFeaturesKHR(_Tagged):
    TYPE = 1000579000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("shaderFmaFloat16", c_uint32),
        ("shaderFmaFloat32", c_uint32),
        ("shaderFmaFloat64", c_uint32),
    )


class PhysicalDeviceShaderIntegerDotProductFeatures(_Tagged):
    TYPE = 1000280000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("shaderIntegerDotProduct", c_uint32),
    )


class PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR(_Tagged):
    TYPE = 1000434000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("shaderMaximalReconvergence", c_uint32),
    )


class PhysicalDeviceShaderSMBuiltinsPropertiesNV(_Tagged):
    TYPE = 1000154001
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("shaderSMCount", c_uint32),
        ("shaderWarpsPerSM", c_uint32),
    )


class PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR(_Tagged):
    TYPE = 1000323000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("shaderSubgroupUniformControlFlow", c_uint32),
    )


class PhysicalDeviceSubgroupSizeControlFeatures(_Tagged):
    TYPE = 1000225002
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("subgroupSizeControl", c_uint32),
        ("computeFullSubgroups", c_uint32),
    )


class PhysicalDeviceSubgroupSizeControlProperties(_Tagged):
    TYPE = 1000225000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("minSubgroupSize", c_uint32),
        ("maxSubgroupSize", c_uint32),
        ("maxComputeWorkgroupSubgroups", c_uint32),
        ("requiredSubgroupSizeStages", c_uint32),
    )


class PhysicalDeviceVulkan11Features(_Tagged):
    TYPE = 49
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("storageBuffer16BitAccess", c_uint32),
        ("uniformAndStorageBuffer16BitAccess", c_uint32),
        ("storagePushConstant16", c_uint32),
        ("storageInputOutput16", c_uint32),
        ("multiview", c_uint32),
        ("multiviewGeometryShader", c_uint32),
        ("multiviewTessellationShader", c_uint32),
        ("variablePointersStorageBuffer", c_uint32),
        ("variablePointers", c_uint32),
        ("protectedMemory", c_uint32),
        ("samplerYcbcrConversion", c_uint32),
        ("shaderDrawParameters", c_uint32),
    )


class PhysicalDeviceVulkan11Properties(_Tagged):
    TYPE = 50
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("deviceUUID", c_uint8 * 16),
        ("driverUUID", c_uint8 * 16),
        ("deviceLUID", c_uint8 * 8),
        ("deviceNodeMask", c_uint32),
        ("deviceLUIDValid", c_uint32),
        ("subgroupSize", c_uint32),
        ("subgroupSupportedStages", c_uint32),
        ("subgroupSupportedOperations", c_uint32),
        ("subgroupQuadOperationsInAllStages", c_uint32),
        ("pointClippingBehavior", c_uint32),
        ("maxMultiviewViewCount", c_uint32),
        ("maxMultiviewInstanceIndex", c_uint32),
        ("protectedNoFault", c_uint32),
        ("maxPerSetDescriptors", c_uint32),
        ("maxMemoryAllocationSize", c_uint64),
    )


class PhysicalDeviceVulkan12Features(_Tagged):
    TYPE = 51
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("samplerMirrorClampToEdge", c_uint32),
        ("drawIndirectCount", c_uint32),
        ("storageBuffer8BitAccess", c_uint32),
        ("uniformAndStorageBuffer8BitAccess", c_uint32),
        ("storagePushConstant8", c_uint32),
        ("shaderBufferInt64Atomics", c_uint32),
        ("shaderSharedInt64Atomics", c_uint32),
        ("shaderFloat16", c_uint32),
        ("shaderInt8", c_uint32),
        ("descriptorIndexing", c_uint32),
        ("shaderInputAttachmentArrayDynamicIndexing", c_uint32),
        ("shaderUniformTexelBufferArrayDynamicIndexing", c_uint32),
        ("shaderStorageTexelBufferArrayDynamicIndexing", c_uint32),
        ("shaderUniformBufferArrayNonUniformIndexing", c_uint32),
        ("shaderSampledImageArrayNonUniformIndexing", c_uint32),
        ("shaderStorageBufferArrayNonUniformIndexing", c_uint32),
        ("shaderStorageImageArrayNonUniformIndexing", c_uint32),
        ("shaderInputAttachmentArrayNonUniformIndexing", c_uint32),
        ("shaderUniformTexelBufferArrayNonUniformIndexing", c_uint32),
        ("shaderStorageTexelBufferArrayNonUniformIndexing", c_uint32),
        ("descriptorBindingUniformBufferUpdateAfterBind", c_uint32),
        ("descriptorBindingSampledImageUpdateAfterBind", c_uint32),
        ("descriptorBindingStorageImageUpdateAfterBind", c_uint32),
        ("descriptorBindingStorageBufferUpdateAfterBind", c_uint32),
        ("descriptorBindingUniformTexelBufferUpdateAfterBind", c_uint32),
        ("descriptorBindingStorageTexelBufferUpdateAfterBind", c_uint32),
        ("descriptorBindingUpdateUnusedWhilePending", c_uint32),
        ("descriptorBindingPartiallyBound", c_uint32),
        ("descriptorBindingVariableDescriptorCount", c_uint32),
        ("runtimeDescriptorArray", c_uint32),
        ("samplerFilterMinmax", c_uint32),
        ("scalarBlockLayout", c_uint32),
        ("imagelessFramebuffer", c_uint32),
        ("uniformBufferStandardLayout", c_uint32),
        ("shaderSubgroupExtendedTypes", c_uint32),
        ("separateDepthStencilLayouts", c_uint32),
        ("hostQueryReset", c_uint32),
        ("timelineSemaphore", c_uint32),
        ("bufferDeviceAddress", c_uint32),
        ("bufferDeviceAddressCaptureReplay", c_uint32),
        ("bufferDeviceAddressMultiDevice", c_uint32),
        ("vulkanMemoryModel", c_uint32),
        ("vulkanMemoryModelDeviceScope", c_uint32),
        ("vulkanMemoryModelAvailabilityVisibilityChains", c_uint32),
        ("shaderOutputViewportIndex", c_uint32),
        ("shaderOutputLayer", c_uint32),
        ("subgroupBroadcastDynamicId", c_uint32),
    )


class ConformanceVersion(Structure):
    _fields_ = (
        ("major", c_uint8),
        ("minor", c_uint8),
        ("subminor", c_uint8),
        ("patch", c_uint8),
    )


class PhysicalDeviceVulkan12Properties(_Tagged):
    TYPE = 52
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("driverID", c_uint32),
        ("driverName", c_char * 256),
        ("driverInfo", c_char * 256),
        ("conformanceVersion", ConformanceVersion),
        ("denormBehaviorIndependence", c_uint32),
        ("roundingModeIndependence", c_uint32),
        ("shaderSignedZeroInfNanPreserveFloat16", c_uint32),
        ("shaderSignedZeroInfNanPreserveFloat32", c_uint32),
        ("shaderSignedZeroInfNanPreserveFloat64", c_uint32),
        ("shaderDenormPreserveFloat16", c_uint32),
        ("shaderDenormPreserveFloat32", c_uint32),
        ("shaderDenormPreserveFloat64", c_uint32),
        ("shaderDenormFlushToZeroFloat16", c_uint32),
        ("shaderDenormFlushToZeroFloat32", c_uint32),
        ("shaderDenormFlushToZeroFloat64", c_uint32),
        ("shaderRoundingModeRTEFloat16", c_uint32),
        ("shaderRoundingModeRTEFloat32", c_uint32),
        ("shaderRoundingModeRTEFloat64", c_uint32),
        ("shaderRoundingModeRTZFloat16", c_uint32),
        ("shaderRoundingModeRTZFloat32", c_uint32),
        ("shaderRoundingModeRTZFloat64", c_uint32),
        ("maxUpdateAfterBindDescriptorsInAllPools", c_uint32),
        ("shaderUniformBufferArrayNonUniformIndexingNative", c_uint32),
        ("shaderSampledImageArrayNonUniformIndexingNative", c_uint32),
        ("shaderStorageBufferArrayNonUniformIndexingNative", c_uint32),
        ("shaderStorageImageArrayNonUniformIndexingNative", c_uint32),
        ("shaderInputAttachmentArrayNonUniformIndexingNative", c_uint32),
        ("robustBufferAccessUpdateAfterBind", c_uint32),
        ("quadDivergentImplicitLod", c_uint32),
        ("maxPerStageDescriptorUpdateAfterBindSamplers", c_uint32),
        ("maxPerStageDescriptorUpdateAfterBindUniformBuffers", c_uint32),
        ("maxPerStageDescriptorUpdateAfterBindStorageBuffers", c_uint32),
        ("maxPerStageDescriptorUpdateAfterBindSampledImages", c_uint32),
        ("maxPerStageDescriptorUpdateAfterBindStorageImages", c_uint32),
        ("maxPerStageDescriptorUpdateAfterBindInputAttachments", c_uint32),
        ("maxPerStageUpdateAfterBindResources", c_uint32),
        ("maxDescriptorSetUpdateAfterBindSamplers", c_uint32),
        ("maxDescriptorSetUpdateAfterBindUniformBuffers", c_uint32),
        ("maxDescriptorSetUpdateAfterBindUniformBuffersDynamic", c_uint32),
        ("maxDescriptorSetUpdateAfterBindStorageBuffers", c_uint32),
        ("maxDescriptorSetUpdateAfterBindStorageBuffersDynamic", c_uint32),
        ("maxDescriptorSetUpdateAfterBindSampledImages", c_uint32),
        ("maxDescriptorSetUpdateAfterBindStorageImages", c_uint32),
        ("maxDescriptorSetUpdateAfterBindInputAttachments", c_uint32),
        ("supportedDepthResolveModes", c_uint32),
        ("supportedStencilResolveModes", c_uint32),
        ("independentResolveNone", c_uint32),
        ("independentResolve", c_uint32),
        ("filterMinmaxSingleComponentFormats", c_uint32),
        ("filterMinmaxImageComponentMapping", c_uint32),
        ("maxTimelineSemaphoreValueDifference", c_uint64),
        ("framebufferIntegerColorSampleCounts", c_uint32),
    )


class PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR(_Tagged):
    TYPE = 1000336000
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("workgroupMemoryExplicitLayout", c_uint32),
        ("workgroupMemoryExplicitLayoutScalarBlockLayout", c_uint32),
        ("workgroupMemoryExplicitLayout8BitAccess", c_uint32),
        ("workgroupMemoryExplicitLayout16BitAccess", c_uint32),
    )


class PipelineCacheCreateInfo(_Tagged):
    TYPE = 17
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("initialDataSize", c_size_t),
        ("pInitialData", c_void_p),
    )


class PushConstantRange(Structure):
    _fields_ = (
        ("stageFlags", c_uint32),
        ("offset", c_uint32),
        ("size", c_uint32),
    )


class PipelineLayoutCreateInfo(_Tagged):
    TYPE = 30
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("setLayoutCount", c_uint32),
        ("pSetLayouts", POINTER(c_uint64)),
        ("pushConstantRangeCount", c_uint32),
        ("pPushConstantRanges", POINTER(PushConstantRange)),
    )


class PipelineShaderStageRequiredSubgroupSizeCreateInfo(_Tagged):
    TYPE = 1000225001
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("requiredSubgroupSize", c_uint32),
    )


class QueryPoolCreateInfo(_Tagged):
    TYPE = 11
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("queryType", c_uint32),
        ("queryCount", c_uint32),
        ("pipelineStatistics", c_uint32),
    )


class Extent3D(Structure):
    _fields_ = (
        ("width", c_uint32),
        ("height", c_uint32),
        ("depth", c_uint32),
    )


class QueueFamilyProperties(Structure):
    _fields_ = (
        ("queueFlags", c_uint32),
        ("queueCount", c_uint32),
        ("timestampValidBits", c_uint32),
        ("minImageTransferGranularity", Extent3D),
    )


class ShaderModuleCreateInfo(_Tagged):
    TYPE = 16
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("flags", c_uint32),
        ("codeSize", c_size_t),
        ("pCode", POINTER(c_uint32)),
    )


class SubmitInfo(_Tagged):
    TYPE = 4
    _fields_ = (
        ("sType", c_uint32),
        ("pNext", c_void_p),
        ("waitSemaphoreCount", c_uint32),
        ("pWaitSemaphores", POINTER(c_uint64)),
        ("pWaitDstStageMask", POINTER(c_uint32)),
        ("commandBufferCount", c_uint32),
        ("pCommandBuffers", POINTER(CommandBuffer)),
        ("signalSemaphoreCount", c_uint32),
        ("pSignalSemaphores", POINTER(c_uint64)),
    )


COMMANDS: dict[str, tuple[Any, ...]] = {
    "AllocateCommandBuffers": (Result, Device, POINTER(CommandBufferAllocateInfo), POINTER(CommandBuffer)),
    "AllocateMemory": (Result, Device, POINTER(MemoryAllocateInfo), c_void_p, POINTER(c_uint64)),
    "BeginCommandBuffer": (Result, CommandBuffer, POINTER(CommandBufferBeginInfo)),
    "BindBufferMemory": (Result, Device, c_uint64, c_uint64, c_uint64),
    "CmdBindPipeline": (None, CommandBuffer, c_uint32, c_uint64),
    "CmdCopyBuffer": (None, CommandBuffer, c_uint64, c_uint64, c_uint32, POINTER(BufferCopy)),
    "CmdDispatch": (None, CommandBuffer, c_uint32, c_uint32, c_uint32),
    "CmdExecuteCommands": (None, CommandBuffer, c_uint32, POINTER(CommandBuffer)),
    "CmdFillBuffer": (None, CommandBuffer, c_uint64, c_uint64, c_uint64, c_uint32),
    "CmdPipelineBarrier": (
        None,
        CommandBuffer,
        c_uint32,
        c_uint32,
        c_uint32,
        c_uint32,
        POINTER(MemoryBarrier),
        c_uint32,
        c_void_p,
        c_uint32,
        c_void_p,
    ),
    "CmdPushConstants": (None, CommandBuffer, c_uint64, c_uint32, c_uint32, c_uint32, c_void_p),
    "CmdResetQueryPool": (None, CommandBuffer, c_uint64, c_uint32, c_uint32),
    "CmdUpdateBuffer": (None, CommandBuffer, c_uint64, c_uint64, c_uint64, c_void_p),
    "CmdWriteTimestamp": (None, CommandBuffer, c_uint32, c_uint64, c_uint32),
    "CreateBuffer": (Result, Device, POINTER(BufferCreateInfo), c_void_p, POINTER(c_uint64)),
    "CreateCommandPool": (Result, Device, POINTER(CommandPoolCreateInfo), c_void_p, POINTER(c_uint64)),
    "CreateComputePipelines": (
        Result,
        Device,
        c_uint64,
        c_uint32,
        POINTER(ComputePipelineCreateInfo),
        c_void_p,
        POINTER(c_uint64),
    ),
    "CreateDevice": (Result, PhysicalDevice, POINTER(DeviceCreateInfo), c_void_p, POINTER(Device)),
    "CreateFence": (Result, Device, POINTER(FenceCreateInfo), c_void_p, POINTER(c_uint64)),
    "CreateInstance": (Result, POINTER(InstanceCreateInfo), c_void_p, POINTER(Instance)),
    "CreatePipelineCache": (Result, Device, POINTER(PipelineCacheCreateInfo), c_void_p, POINTER(c_uint64)),
    "CreatePipelineLayout": (Result, Device, POINTER(PipelineLayoutCreateInfo), c_void_p, POINTER(c_uint64)),
    "CreateQueryPool": (Result, Device, POINTER(QueryPoolCreateInfo), c_void_p, POINTER(c_uint64)),
    "CreateShaderModule": (Result, Device, POINTER(ShaderModuleCreateInfo), c_void_p, POINTER(c_uint64)),
    "DestroyBuffer": (None, Device, c_uint64, c_void_p),
    "DestroyCommandPool": (None, Device, c_uint64, c_void_p),
    "DestroyPipeline": (None, Device, c_uint64, c_void_p),
    "DestroyQueryPool": (None, Device, c_uint64, c_void_p),
    "DestroyShaderModule": (None, Device, c_uint64, c_void_p),
    "EndCommandBuffer": (Result, CommandBuffer),
    "EnumerateDeviceExtensionProperties": (
        Result,
        PhysicalDevice,
        c_char_p,
        POINTER(c_uint32),
        POINTER(ExtensionProperties),
    ),
    "EnumerateInstanceExtensionProperties": (
        Result,
        c_char_p,
        POINTER(c_uint32),
        POINTER(ExtensionProperties),
    ),
    "EnumeratePhysicalDevices": (Result, Instance, POINTER(c_uint32), POINTER(PhysicalDevice)),
    "FreeMemory": (None, Device, c_uint64, c_void_p),
    "GetBufferDeviceAddress": (c_uint64, Device, POINTER(BufferDeviceAddressInfo)),
    "GetBufferMemoryRequirements": (None, Device, c_uint64, POINTER(MemoryRequirements)),
    "GetDeviceQueue": (None, Device, c_uint32, c_uint32, POINTER(Queue)),
    "GetFenceStatus": (Result, Device, c_uint64),
    "GetPhysicalDeviceCooperativeMatrixPropertiesKHR": (
        Result,
        PhysicalDevice,
        POINTER(c_uint32),
        POINTER(CooperativeMatrixPropertiesKHR),
    ),
    "GetPhysicalDeviceFeatures2": (None, PhysicalDevice, POINTER(PhysicalDeviceFeatures2)),
    "GetPhysicalDeviceMemoryProperties": (None, PhysicalDevice, POINTER(PhysicalDeviceMemoryProperties)),
    "GetPhysicalDeviceProperties": (None, PhysicalDevice, POINTER(PhysicalDeviceProperties)),
    "GetPhysicalDeviceProperties2": (None, PhysicalDevice, POINTER(PhysicalDeviceProperties2)),
    "GetPhysicalDeviceQueueFamilyProperties": (
        None,
        PhysicalDevice,
        POINTER(c_uint32),
        POINTER(QueueFamilyProperties),
    ),
    "GetPipelineCacheData": (Result, Device, c_uint64, POINTER(c_size_t), c_void_p),
    "GetQueryPoolResults": (
        Result,
        Device,
        c_uint64,
        c_uint32,
        c_uint32,
        c_size_t,
        c_void_p,
        c_uint64,
        c_uint32,
    ),
    "MapMemory": (Result, Device, c_uint64, c_uint64, c_uint64, c_uint32, POINTER(c_void_p)),
    "QueueSubmit": (Result, Queue, c_uint32, POINTER(SubmitInfo), c_uint64),
    "ResetCommandPool": (Result, Device, c_uint64, c_uint32),
    "ResetFences": (Result, Device, c_uint32, POINTER(c_uint64)),
    "WaitForFences": (Result, Device, c_uint32, POINTER(c_uint64), c_uint32, c_uint64),
}
