"""What the compiler is told about an NVIDIA GPU."""

from __future__ import annotations

import re
from dataclasses import replace

from lanewise.machine import FEATURES, LANGUAGE_FEATURES, MatrixShape, Target
from lanewise.traits import Ability, DriverBug

WARP = 32
OLDEST = 70
_TURING, _AMPERE, _HOPPER = 75, 80, 90
_DEFAULT_ARCH = "sm_75"
"""The oldest that both CUDA 12 and CUDA 13 compile for."""

_SHARED_KIB = {70: 96, 72: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}
"""The most that a workgroup can opt in to, by compute capability. The others have 99."""
_MATRIX_SHAPES = {
    MatrixShape(16, 8, 16, "f16"): _TURING,
    MatrixShape(16, 8, 16, "bf16"): _AMPERE,
    MatrixShape(16, 8, 32, "i8"): _AMPERE,
    MatrixShape(16, 8, 32, "u8"): _AMPERE,
}
"""With the oldest compute capability for each."""


def make_target(arch: str, shared_bytes: int, subgroup_size: int | None, emulate: bool) -> Target:
    size = subgroup_size or WARP
    capability, is_emulated = int(arch.removeprefix("sm_").rstrip("af")), emulate or size != WARP
    abilities = {Ability.FUSED_FMA, Ability.KEEPS_SUBNORMALS, Ability.MATCH, Ability.ATOMIC_ADD_F16}
    abilities |= {Ability.REDUCTIONS, Ability.ASYNC_COPIES, Ability.BF16} if capability >= _AMPERE else set()
    abilities |= {Ability.WARPGROUP_PRODUCTS} if capability == _HOPPER else set()
    abilities |= {Ability.ATOMIC_ADD_BF16, Ability.PAIRED_SUMS} if capability >= _HOPPER else set()
    shapes = tuple(
        shape for shape, oldest in _MATRIX_SHAPES.items() if capability >= oldest and not is_emulated
    )
    return Target(
        name="cuda",
        arch=arch,
        subgroup_size=size,
        subgroups="emulated" if is_emulated else "plain",
        features=frozenset(FEATURES) if shapes else LANGUAGE_FEATURES,
        vendor="nvidia",
        max_workgroup=1024,
        max_shared_bytes=shared_bytes,
        max_groups=(2**31 - 1, 65535, 65535),
        traits=frozenset((*abilities, DriverBug.DROPS_NEGATIONS, DriverBug.ORDERS_ZEROS)),
        matrix_shapes=shapes,
    )


def with_tensor_maps(target: Target) -> Target:
    """For a kernel that Lanewise launches itself. Later cards have the engine too, but are untested."""
    is_hopper = target.has(Ability.WARPGROUP_PRODUCTS)
    return replace(target, traits=target.traits | {Ability.TENSOR_MAPS}) if is_hopper else target


def default_target(arch: str | None = None, subgroup_size: int | None = None) -> Target:
    arch = arch or _DEFAULT_ARCH
    parsed = re.fullmatch(r"sm_([0-9]{2,3})[af]?", arch)
    if not parsed or int(parsed[1]) < OLDEST:
        raise ValueError(f"{arch!r} is not a CUDA architecture from sm_{OLDEST} on, such as 'sm_90'")
    return make_target(arch, _SHARED_KIB.get(int(parsed[1]), 99) * 1024, subgroup_size, emulate=False)
