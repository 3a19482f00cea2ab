"""Compiles the part of the runtime that is written in LLVM IR, for this system and processor."""

from __future__ import annotations

import functools
import hashlib
import sys
from importlib import resources
from typing import Any

from lanewise.runtime import disk
from lanewise.runtime.cpu import compiler

_EXPORTS = ("launch", "empty_pool", "processor.swap_float_mode", "processor.standard_float_mode")


@functools.cache
def library() -> Any:
    """Gives the addresses of its functions by name. The header of `launch.ll` describes them."""
    system = "windows.ll" if sys.platform == "win32" else "posix.ll"
    processor = "arm.ll" if compiler.host_is_arm() else "x86.ll"
    folder = resources.files(__package__)
    source = "".join((folder / name).read_text("ascii") for name in ("launch.ll", system, processor))
    key = hashlib.sha256(f"{compiler.toolchain()}\n{source}".encode()).hexdigest()
    if (binary := disk.read(key)) is None:
        disk.write(key, binary := compiler.assemble_plainly(source))
    linked = compiler.link(binary, _EXPORTS)
    # Workers never end, so their code must never be unloaded.
    linked.detach()
    return linked
