"""AMD GPUs as a target to compile for. hiprtc needs neither a driver nor a GPU, and nothing is run."""

from __future__ import annotations

import ctypes
import functools
import os
import re
from ctypes import byref, c_char_p, c_size_t, c_void_p

from lanewise.errors import CompileError, DeviceError
from lanewise.layout import NATIVE_FILE
from lanewise.machine import FEATURES, Target

_DEFAULT_ARCH = "gfx942"
_MAX_WORKGROUP = 1024
_OPTIONS = (b"-O3", b"-std=c++17", b"-w")


def default_target(arch: str | None = None, subgroup_size: int | None = None) -> Target:
    arch = arch or _DEFAULT_ARCH
    parsed = re.fullmatch(r"gfx(9|10|11|12)[0-9][0-9a-f](:(sramecc|xnack)[+-])*", arch)
    if not parsed:
        raise ValueError(
            f"{arch!r} is not an AMD architecture from gfx9 to gfx12, such as 'gfx942' or 'gfx1100'"
        )
    wave = 64 if parsed[1] == "9" else 32
    size = subgroup_size or wave
    return Target(
        name="hip",
        arch=arch,
        subgroup_size=size,
        subgroups="plain" if size == wave else "emulated",
        features=frozenset(FEATURES),
        max_workgroup=_MAX_WORKGROUP,
        max_shared_bytes=64 * 1024,
        # The hardware counts threads along each axis, not workgroups, in 32 bits.
        max_groups=((2**32 - 1) // _MAX_WORKGROUP, 65535, 65535),
        traits=frozenset({"fused_fma"}),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    root = os.environ.get("ROCM_PATH")
    try:
        return ctypes.CDLL(os.path.join(root, "lib", "libhiprtc.so") if root else "libhiprtc.so")
    except OSError as error:
        raise DeviceError("hiprtc is not installed: install ROCm, and set ROCM_PATH to its folder") from error


def assemble(source: str, target: Target) -> bytes:
    """A code object for `hipModuleLoadData`."""
    hiprtc, program = _library(), c_void_p()
    has_native_code = f'"{NATIVE_FILE}"' in source

    def fetch(what: str) -> bytes:
        getattr(hiprtc, f"hiprtcGet{what}Size")(program, byref(size := c_size_t()))
        getattr(hiprtc, f"hiprtcGet{what}")(program, buffer := ctypes.create_string_buffer(size.value + 1))
        return buffer.raw[: size.value]

    if status := hiprtc.hiprtcCreateProgram(byref(program), source.encode(), b"kernel.hip", 0, None, None):
        raise DeviceError(f"hiprtc failed with status {status}")
    try:
        options = [f"--offload-arch={target.arch}".encode(), *_OPTIONS]
        if not has_native_code:
            options.append(b"--hiprtc-no-builtin-header")  # It takes longer to read than most kernels.
        if not hiprtc.hiprtcCompileProgram(program, len(options), (c_char_p * len(options))(*options)):
            return fetch("Code")
        log = fetch("ProgramLog").rstrip(b"\0\n").decode(errors="replace")
    finally:
        hiprtc.hiprtcDestroyProgram(byref(program))
    if has_native_code:
        raise CompileError("hiprtc refused a kernel's native code", log)
    raise CompileError(
        f"hiprtc refused the code that Lanewise generated for {target.arch}",
        f"if this ROCm is 6.3 or later and knows that architecture, please report it with this log\n{log}",
    )
