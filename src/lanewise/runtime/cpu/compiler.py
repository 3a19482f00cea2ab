"""LLVM, through llvmlite: text to object code, and object code into this process."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Iterable
from typing import Any

from lanewise.machine import LANGUAGE_FEATURES, Target
from lanewise.runtime.cpu import llvm15
from lanewise.traits import Ability

DEFAULT_SUBGROUP_SIZE = 16
_SUBGROUP_SIZES = (4, 8, 16, 32, 64)

_AVX2 = ("+avx2", "+f16c", "+fma")
_PORTABLE = {
    "x86-64": (),
    "x86-64-v2": (),
    "x86-64-v3": _AVX2,
    "x86-64-v4": (*_AVX2, "+avx512f", "+avx512bw"),
    "aarch64": ("+neon",),
}
"""What `arch` may be besides this machine's processor, with the extensions that the emitter asks about."""

_WINDOWS = sys.platform == "win32"
_library_numbers = itertools.count()


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


def _is_llvm15() -> bool:
    return bool(_llvm().llvm_version_info[0] == 15)


def toolchain() -> str:
    llvm = _llvm()
    return f"LLVM {'.'.join(map(str, llvm.llvm_version_info))} {llvm.get_process_triple()}"


def default_target(arch: str | None = None, subgroup_size: int | None = None) -> Target:
    if subgroup_size is None:
        subgroup_size = DEFAULT_SUBGROUP_SIZE
    if subgroup_size not in _SUBGROUP_SIZES:
        raise ValueError(f"subgroup_size must be a power of two from 4 to 64, not {subgroup_size!r}")
    if arch in _PORTABLE:
        extensions = _PORTABLE[arch]
    elif arch in (None, host := _llvm().get_host_cpu_name()):
        arch, extensions = host, _host_extensions()
    else:
        raise ValueError(f"unknown arch {arch!r}: leave it out, or use one of {', '.join(_PORTABLE)}")
    is_arm = "+neon" in extensions
    abilities = {
        Ability.FUSED_FMA: is_arm or "+fma" in extensions,
        Ability.KEEPS_SUBNORMALS: True,
        Ability.REDUCTIONS: True,
        Ability.INLINE_STACK_PROBES: is_arm or not _WINDOWS,
    }
    return Target(
        name="llvm",
        arch=arch,
        subgroup_size=subgroup_size,
        subgroups="reconverging",
        features=LANGUAGE_FEATURES,
        max_workgroup=1024,
        max_shared_bytes=1 << 20,
        traits=frozenset(ability for ability, present in abilities.items() if present),
        extensions=frozenset(extensions),
    )


def host_is_arm() -> bool:
    return bool(_llvm().get_process_triple().startswith(("aarch64", "arm64")))


def _host_extensions() -> tuple[str, ...]:
    """Every one is named, on or off: a virtual machine may lack some that its processor has."""
    features = _llvm().get_host_cpu_features()
    listed = tuple(("+" if present else "-") + name for name, present in features.items())
    # LLVM lists none for Apple's processors, but every 64-bit Arm has NEON, with its fma and its `f16`.
    return (*listed, "+neon") if host_is_arm() else listed


@functools.cache
def _machine(arch: str, extensions: frozenset[str], effort: int) -> Any:
    """On Windows, LLVM's loader takes only ELF objects, and may put their sections and the system's libraries
    further apart than a 32-bit offset reaches."""
    llvm = _llvm()
    is_arm = "+neon" in extensions
    family, _, system = llvm.get_process_triple().partition("-")
    if arch in _PORTABLE:
        family = "aarch64" if is_arm else "x86_64"
    if _WINDOWS and is_arm:
        # LLVM cannot write ELF for Windows on Arm. Plain Arm's calls are the same, but for one register.
        system, extensions = "unknown-none-elf", extensions | {"+reserve-x18"}
    elif _WINDOWS:
        system += "-elf"
    return llvm.Target.from_triple(f"{family}-{system}").create_target_machine(
        cpu="generic" if arch == "aarch64" else arch,
        features=",".join(sorted(extensions)),
        opt=effort,
        reloc="static" if _WINDOWS else "pic",
        codemodel="large" if _WINDOWS else "small",
    )


def assemble(source: str, target: Target) -> bytes:
    if _is_llvm15():
        source = llvm15.spell_out_splats(source)
    # The code is vectorised and inlined already, so a few of LLVM's passes do what all of them would.
    passes = ["sroa", "simplify_cfg", "instruction_combine", "simplify_cfg"]
    return _compile(source, _machine(target.arch, target.extensions, 2), passes)


def assemble_plainly(source: str) -> bytes:
    """For this machine, in the least time."""
    return _compile(source, _machine("", frozenset(_host_extensions()), 0), [])


def _compile(source: str, machine: Any, passes: list[str]) -> bytes:
    llvm = _llvm()
    # A context never frees its constants and types, so each module gets its own.
    context = llvm15.create_context(llvm) if _is_llvm15() else llvm.create_context()
    with context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        # On bad IR this raises, where the passes would abort the process.
        module.verify()
        (llvm15.optimise if _is_llvm15() else _optimise)(llvm, module, machine, passes)
        return bytes(machine.emit_object(module))


def _optimise(llvm: Any, module: Any, machine: Any, passes: list[str]) -> None:
    with (
        llvm.create_new_module_pass_manager() as manager,
        llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2)) as builder,
    ):
        for name in passes:
            getattr(manager, f"add_{name}_pass")()
        manager.run(module, builder)
        # Scalar code is the kind that LLVM's whole pipeline was made for, and is short.
        for function in module.functions if passes else ():
            if function.name == "scalar":
                with builder.getFunctionPassManager() as whole:
                    whole.run(function, builder)


@functools.cache
def _linker() -> Any:
    # llvmlite has only the older of LLVM's two loaders on Windows.
    return _llvm().create_lljit_compiler(use_jit_link=not _WINDOWS)


def link(binary: bytes, exports: Iterable[str]) -> Any:
    """A library, which gives its exports' addresses by name, and is unloaded when it is dropped."""
    builder = _llvm().JITLibraryBuilder().add_object_img(binary).add_current_process()
    for name in exports:
        builder.export_symbol(name)
    return builder.link(_linker(), f"library{next(_library_numbers)}")
