"""What the compiler is told about a Vulkan device."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lanewise.machine import MAX_GROUPS, MatrixShape, Target
from lanewise.runtime.vendors import best_subgroup_size, vendor_of
from lanewise.runtime.vulkan import vk
from lanewise.runtime.vulkan.hardware import NARROW_TYPES, Gpu
from lanewise.traits import Ability, DriverBug, FloatControl, Restriction, Trait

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
_FEATURES = {"f64": "shaderFloat64", "atomic64": "shaderBufferInt64Atomics"}
_TRAITS = {
    Ability.SHARED_ATOMIC64: "shaderSharedInt64Atomics",
    Ability.ATOMIC_ADD_F32: "shaderBufferFloat32AtomicAdd",
    Ability.ATOMIC_ADD_F64: "shaderBufferFloat64AtomicAdd",
    Ability.UNIFORM_SUBGROUPS: "shaderSubgroupUniformControlFlow",
    Ability.SHARED_VIEWS: "workgroupMemoryExplicitLayout",
}
_NVIDIA_BUGS = (DriverBug.DROPS_NEGATIONS, DriverBug.NARROWS_CONVERSIONS, DriverBug.MISGUARDS_REDUCTIONS)
_FACTORS = {
    (vk.COMPONENT_TYPE_FLOAT16_KHR, vk.COMPONENT_TYPE_FLOAT32_KHR): "f16",
    (vk.COMPONENT_TYPE_BFLOAT16_KHR, vk.COMPONENT_TYPE_FLOAT32_KHR): "bf16",
    (vk.COMPONENT_TYPE_SINT8_KHR, vk.COMPONENT_TYPE_SINT32_KHR): "i8",
    (vk.COMPONENT_TYPE_UINT8_KHR, vk.COMPONENT_TYPE_UINT32_KHR): "u8",
}
"""By Vulkan's types for the factors and the sums of a matrix product."""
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
        features=frozenset(("i64", "acquire_release", *_FEATURES)),
        max_workgroup=1024,
        max_shared_bytes=32 * 1024,
        max_groups=(65535, 65535, 65535),
        traits=frozenset(
            (Ability.SHARED_ATOMIC64, DriverBug.TRAPPING_DIVISION, DriverBug.FOLDS_ROUND_TRIPS, *_NVIDIA_BUGS)
        ),
        float_controls=frozenset((FloatControl.SPECIALS, bits) for bits in (32, 64)),
    )


def make_target(gpu: Gpu, subgroup_size: int | None, emulate: bool) -> Target:
    limits, sizes = gpu.limits, hardware_subgroup_sizes(gpu)
    vendor = None if gpu.is_software else vendor_of(gpu.properties.vendorID, gpu.description)
    best = best_subgroup_size(vendor, gpu.properties11.subgroupSize)
    natural = min(sizes, key=lambda size: abs(size - best), default=_USUAL_SUBGROUP)
    size = subgroup_size or natural
    emulate = emulate or size not in sizes
    reconverges = "shaderMaximalReconvergence" in gpu.features
    threads = min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0])
    if not emulate and gpu.subgroup_sizes.minSubgroupSize != gpu.subgroup_sizes.maxSubgroupSize:
        threads = min(threads, size * gpu.subgroup_sizes.maxComputeWorkgroupSubgroups)
    x, y, z = (min(count, MAX_GROUPS) for count in limits.maxComputeWorkGroupCount)
    features = {name for name, feature in _FEATURES.items() if feature in gpu.features}
    traits = frozenset((*_abilities(gpu), *_bugs(gpu)))
    if DriverBug.RELAXES_ATOMICS not in traits:
        features.add("acquire_release")
    # A driver need not multiply matrices at every size of subgroup.
    shapes = tuple(sorted(set(_matrix_shapes(gpu)))) if size == natural and not emulate else ()
    features |= {"matrix_cores"} if shapes else set()
    return Target(
        name="spirv",
        arch=ARCH,
        subgroup_size=size,
        subgroups="emulated" if emulate else "reconverging" if reconverges else "plain",
        features=frozenset(("i64", *features)),
        max_workgroup=threads,
        max_shared_bytes=limits.maxComputeSharedMemorySize,
        max_groups=(x, y, z),
        traits=traits,
        float_controls=frozenset(_float_controls(gpu)),
        vendor=vendor,
        matrix_shapes=shapes,
        extensions=frozenset(f"-{capability}" for capability in _lacks(gpu)),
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


def _matrix_shapes(gpu: Gpu) -> Iterator[MatrixShape]:
    for each in gpu.matrices if gpu.features >= NARROW_TYPES | {"shaderInt64"} else ():
        name, sides = _FACTORS.get((each.AType, each.CType)), (each.MSize, each.NSize, each.KSize)
        is_plain = (each.BType, each.ResultType) == (
            each.AType,
            each.CType,
        ) and not each.saturatingAccumulation
        is_enabled = name != "bf16" or "shaderBFloat16CooperativeMatrix" in gpu.features
        if name and is_plain and is_enabled and each.scope == vk.SCOPE_SUBGROUP_KHR:
            yield MatrixShape(*sides, name)


def _abilities(gpu: Gpu) -> Iterator[Trait]:
    yield from (trait for trait, feature in _TRAITS.items() if feature in gpu.features)
    if "shaderInt64" not in gpu.features:
        yield from (Restriction.WORD_PAIRS, Restriction.WORDS_ONLY)
    if NARROW_TYPES - gpu.features:
        yield Restriction.WORDS_ONLY
    if gpu.properties11.subgroupSupportedOperations & vk.SUBGROUP_FEATURE_ARITHMETIC_BIT:
        yield Ability.REDUCTIONS
    if gpu.is_software:
        yield Ability.CHEAP_LOCAL_ARRAYS
    if gpu.can_partition:
        yield Ability.MATCH
    if gpu.limits.maxPushConstantsSize >= 256:
        yield Ability.PUSH_CONSTANTS_256
    if {"shaderFmaFloat32", "shaderFmaFloat64"} <= gpu.features:
        yield from (Ability.FUSED_FMA, Ability.FMA_INSTRUCTION)
    if gpu.properties12.driverID == vk.DRIVER_ID_NVIDIA_PROPRIETARY:
        # Vulkan leaves these open, but they are single instructions of the hardware, the same as CUDA's.
        yield from (Ability.FUSED_FMA, Ability.RECIPROCAL)
    if gpu.properties12.denormBehaviorIndependence != vk.SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE:
        yield Ability.SUBNORMALS_BY_WIDTH


def _lacks(gpu: Gpu) -> Iterator[str]:
    """The SPIR-V capabilities that native code must not use."""
    for name, bit in _SUBGROUP_CAPABILITIES.items():
        if not gpu.properties11.subgroupSupportedOperations & bit:
            yield f"GroupNonUniform{name}"
    if "shaderIntegerDotProduct" not in gpu.features:
        yield "DotProduct"
    if "shaderSubgroupClock" not in gpu.features:
        yield "ShaderClockKHR"


def _float_controls(gpu: Gpu) -> Iterator[tuple[FloatControl, int]]:
    properties, apart = gpu.properties12, vk.SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL
    tied = {
        apart: [[16], [32], [64]],
        vk.SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY: [[32], [16, 64]],
        vk.SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE: [[16, 32, 64]],
    }
    for control, name, independence in (
        (FloatControl.SPECIALS, "shaderSignedZeroInfNanPreserve", apart),
        (FloatControl.SUBNORMALS, "shaderDenormPreserve", properties.denormBehaviorIndependence),
        (FloatControl.ROUND_TO_EVEN, "shaderRoundingModeRTE", properties.roundingModeIndependence),
    ):
        for widths in tied[independence]:
            if all(getattr(properties, f"{name}Float{bits}") for bits in widths):
                yield from ((control, bits) for bits in widths)


def _bugs(gpu: Gpu) -> Iterator[DriverBug]:
    if gpu.is_software:
        yield DriverBug.TRAPPING_DIVISION
    if gpu.properties12.driverID == vk.DRIVER_ID_NVIDIA_PROPRIETARY:
        yield from _NVIDIA_BUGS
    if "Mesa" in gpu.driver_info:
        yield DriverBug.FOLDS_ROUND_TRIPS
    if gpu.properties12.driverID == vk.DRIVER_ID_MESA_HONEYKRISP:
        yield DriverBug.HANGS_ON_COUNTED_LOOPS
    if gpu.properties12.driverID == vk.DRIVER_ID_MOLTENVK:
        yield from (DriverBug.ADDS_ZERO_TO_PRODUCTS, DriverBug.RELAXES_ATOMICS)
    if gpu.properties12.driverID == vk.DRIVER_ID_GOOGLE_SWIFTSHADER:
        yield from (DriverBug.COUNTS_PATHS, DriverBug.FORGETS_EARLY_LEAVERS)
    if gpu.properties12.driverID == vk.DRIVER_ID_MESA_LLVMPIPE:
        yield from (
            DriverBug.EAGER_UNIFORM_LOADS,
            DriverBug.NESTING_LIMIT,
            DriverBug.LOCKSTEP_SUBGROUPS,
            DriverBug.TESTS_BITS_AS_FLOATS,
        )
        if gpu.properties11.subgroupSize > 8:
            yield DriverBug.SIXTEEN_LANES
        # Older releases leave `driverVersion` at 1.
        release = re.search(r"Mesa (\d+)", gpu.driver_info)
        if not release or int(release[1]) < _MENDED_LAVAPIPE:
            yield from (
                DriverBug.LOOP_LIMIT,
                DriverBug.FOLDS_ZERO,
                DriverBug.FORGETS_EARLY_LEAVERS,
                DriverBug.NARROWS_COMPARISONS,
            )
