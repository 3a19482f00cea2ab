"""CUDA C++ to cubin, through NVRTC. It needs neither a driver nor a GPU."""

from __future__ import annotations

import functools
from typing import Any

from lanewise.errors import CompileError, DeviceError
from lanewise.layout import NATIVE_FILE

INSTALL = "pip install 'lanewise[cuda]'"

# The defaults are what the IR asks for: subnormals kept, and division and square root rounded correctly.
# Leaving out textures and the device runtime shortens every compilation.
_OPTIONS = (b"--std=c++17", b"--minimal", b"--generate-line-info", b"--disable-warnings")


@functools.cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # The first call loads the shared library.
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f"NVRTC, the CUDA compiler, is not installed: {INSTALL}") from error
    return nvrtc


def _checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status:
        raise DeviceError(f"NVRTC failed with {status.name}")
    return values[0] if len(values) == 1 else values


def version() -> str:
    return "NVRTC {}.{}".format(*_checked(_library().nvrtcVersion()))


def architectures() -> list[int]:
    """The compute capabilities that this NVRTC compiles for, such as 90 for 9.0."""
    return list(_checked(_library().nvrtcGetSupportedArchs()))


def compile_cubin(source: str, arch: str) -> bytes:
    nvrtc = _library()
    options = [f"--gpu-architecture={arch}".encode(), *_OPTIONS]
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))

    def fetch(get_size: Any, get: Any) -> bytes:
        buffer = bytearray(_checked(get_size(program)))
        _checked(get(program, buffer))
        return bytes(buffer)

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if not status:
            return fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
        if status == nvrtc.nvrtcResult.NVRTC_ERROR_INVALID_OPTION:
            known = ", ".join(f"sm_{number}" for number in architectures())
            raise ValueError(f"{version()} cannot compile for {arch!r}: it knows {known}")
        log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0\n")
        if f'"{NATIVE_FILE}"' in source:
            raise CompileError("NVRTC refused a kernel's native code", log.decode(errors="replace"))
        raise CompileError(
            f"NVRTC refused the code that Lanewise generated ({status.name}), which is a bug in Lanewise",
            f"please report it with this log\n{log.decode(errors='replace')}",
        )
    finally:
        nvrtc.nvrtcDestroyProgram(program)
