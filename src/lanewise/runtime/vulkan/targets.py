"""What the compiler is told about a Vulkan device. docs/vulkan.md lists the traits."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lanewise.machine import MAX_GROUPS, Target
from lanewise.runtime.vulkan import vk
from lanewise.runtime.vulkan.hardware import NARROW_TYPES, Gpu

ARCH = "vulkan1.2"
_USUAL_SUBGROUP, _LARGEST_SUBGROUP = 32, 64
_SUBGROUP_OPERATIONS = (
    vk.SUBGROUP_FEATURE_BASIC_BIT
    | vk.SUBGROUP_FEATURE_VOTE_BIT
    | vk.SUBGROUP_FEATURE_BALLOT_BIT
    | vk.SUBGROUP_FEATURE_SHUFFLE_BIT
)
_SUBGROUP_CAPABILITIES = {
    "Arithmetic": vk.SUBGROUP_FEATURE_ARITHMETIC_BIT,
    "Clustered": vk.SUBGROUP_FEATURE_CLUSTERED_BIT,
    "Quad": vk.SUBGROUP_FEATURE_QUAD_BIT,
    "ShuffleRelative": vk.SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT,
}
_ALWAYS = frozenset(("i64", "acquire_release"))
_FEATURES = {"f64": "shaderFloat64", "atomic64": "shaderBufferInt64Atomics"}
_TRAITS = {
    "shared_atomic64": "shaderSharedInt64Atomics",
    "atomic_add_f32": "shaderBufferFloat32AtomicAdd",
    "atomic_add_f64": "shaderBufferFloat64AtomicAdd",
    "uniform_subgroups": "shaderSubgroupUniformControlFlow",
    "shared_views": "workgroupMemoryExplicitLayout",
}
_MENDED_LAVAPIPE = 26
_LAVAPIPE_SOUND_LANES = 16
"""LP_NATIVE_VECTOR_WIDTH=1024 gives it 32, and wrong subgroup operations."""


def default_target(arch: str | None = None, subgroup_size: int | None = None) -> Target:
    if arch not in (None, ARCH):
        raise ValueError(f"{arch!r} is not a SPIR-V environment that Lanewise knows: use {ARCH!r}")
    return Target(
        name="spirv",
        arch=ARCH,
        subgroup_size=subgroup_size or _USUAL_SUBGROUP,
        subgroups="plain",
        features=_ALWAYS.union(_FEATURES),
        max_workgroup=1024,
        max_shared_bytes=32 * 1024,
        max_groups=(65535, 65535, 65535),
        traits=frozenset(("shared_atomic64", "trapping_division", "specials_f32", "specials_f64")),
    )


def make_target(gpu: Gpu, subgroup_size: int | None, emulate: bool) -> Target:
    limits, sizes = gpu.limits, hardware_subgroup_sizes(gpu)
    natural = min(sizes, key=lambda size: abs(size - gpu.properties11.subgroupSize), default=_USUAL_SUBGROUP)
    size = subgroup_size or natural
    emulate = emulate or size not in sizes
    reconverges = "shaderMaximalReconvergence" in gpu.features
    threads = min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0])
    if not emulate and gpu.subgroup_sizes.minSubgroupSize != gpu.subgroup_sizes.maxSubgroupSize:
        threads = min(threads, size * gpu.subgroup_sizes.maxComputeWorkgroupSubgroups)
    x, y, z = (min(count, MAX_GROUPS) for count in limits.maxComputeWorkGroupCount)
    features = {name for name, feature in _FEATURES.items() if feature in gpu.features}
    return Target(
        name="spirv",
        arch=ARCH,
        subgroup_size=size,
        subgroups="emulated" if emulate else "reconverging" if reconverges else "plain",
        features=_ALWAYS | features,
        max_workgroup=threads,
        max_shared_bytes=limits.maxComputeSharedMemorySize,
        max_groups=(x, y, z),
        traits=frozenset((*_abilities(gpu), *_float_controls(gpu), *_faults(gpu), *_lacks(gpu))),
    )


def hardware_subgroup_sizes(gpu: Gpu) -> list[int]:
    """The sizes at which the driver can promise full subgroups that vote, ballot and shuffle."""
    control = gpu.subgroup_sizes
    smallest, largest = control.minSubgroupSize, control.maxSubgroupSize
    if (
        "computeFullSubgroups" not in gpu.features
        or _SUBGROUP_OPERATIONS & ~gpu.properties11.subgroupSupportedOperations
        or (smallest != largest and not _can_require_size(gpu))
        or (gpu.properties12.driverID == vk.DRIVER_ID_MESA_LLVMPIPE and largest > _LAVAPIPE_SOUND_LANES)
    ):
        return []
    return [1 << n for n in range(2, _LARGEST_SUBGROUP.bit_length()) if smallest <= 1 << n <= largest]


def _can_require_size(gpu: Gpu) -> bool:
    stages = gpu.subgroup_sizes.requiredSubgroupSizeStages
    return "subgroupSizeControl" in gpu.features and bool(stages & vk.SHADER_STAGE_COMPUTE_BIT)


def _abilities(gpu: Gpu) -> Iterator[str]:
    yield from (trait for trait, feature in _TRAITS.items() if feature in gpu.features)
    if "shaderInt64" not in gpu.features:
        yield from ("word_pairs", "words_only")
    if NARROW_TYPES - gpu.features:
        yield "words_only"
    if gpu.limits.maxPushConstantsSize >= 256:
        yield "push_constants_256"
    if {"shaderFmaFloat32", "shaderFmaFloat64"} <= gpu.features:
        yield from ("fused_fma", "fma_instruction")
    if gpu.properties12.driverID == vk.DRIVER_ID_NVIDIA_PROPRIETARY:
        # Vulkan leaves both open, but they are single instructions of the hardware, the same as CUDA's.
        yield from ("fused_fma", "ieee_rsqrt")


def _lacks(gpu: Gpu) -> Iterator[str]:
    """The SPIR-V capabilities that native code must not use."""
    for name, bit in _SUBGROUP_CAPABILITIES.items():
        if not gpu.properties11.subgroupSupportedOperations & bit:
            yield f"no_GroupNonUniform{name}"
    if "shaderIntegerDotProduct" not in gpu.features:
        yield "no_DotProduct"
    if "shaderSubgroupClock" not in gpu.features:
        yield "no_ShaderClockKHR"


def _float_controls(gpu: Gpu) -> Iterator[str]:
    properties, apart = gpu.properties12, vk.SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL
    tied = {
        apart: [[16], [32], [64]],
        vk.SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY: [[32], [16, 64]],
        vk.SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE: [[16, 32, 64]],
    }
    for trait, control, independence in (
        ("specials", "shaderSignedZeroInfNanPreserve", apart),
        ("subnormals", "shaderDenormPreserve", properties.denormBehaviorIndependence),
        ("round_to_even", "shaderRoundingModeRTE", properties.roundingModeIndependence),
    ):
        for widths in tied[independence]:
            if all(getattr(properties, f"{control}Float{bits}") for bits in widths):
                yield from (f"{trait}_f{bits}" for bits in widths)


def _faults(gpu: Gpu) -> Iterator[str]:
    if gpu.is_software:
        yield "trapping_division"
    if "Mesa" in gpu.driver_info:
        yield "folds_round_trips"
    if gpu.properties12.driverID == vk.DRIVER_ID_GOOGLE_SWIFTSHADER:
        yield "counts_paths"
    if gpu.properties12.driverID == vk.DRIVER_ID_MESA_LLVMPIPE:
        yield from ("eager_uniform_loads", "nesting_limit", "lockstep_subgroups", "tests_bits_as_floats")
        if gpu.properties11.subgroupSize > 8:
            yield "sixteen_lanes"
        # Older releases leave `driverVersion` at 1.
        release = re.search(r"Mesa (\d+)", gpu.driver_info)
        if not release or int(release[1]) < _MENDED_LAVAPIPE:
            yield from ("loop_limit", "folds_zero")
