"""LLVM IR text for the `cpu` device, where a subgroup is one masked vector and a workgroup has one thread."""

from lanewise.emit.llvm.instructions import supports
from lanewise.emit.llvm.module import emit

MULTI_LEVEL_BREAK = True

__all__ = ["MULTI_LEVEL_BREAK", "emit", "supports"]
