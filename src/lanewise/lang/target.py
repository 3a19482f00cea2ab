"""What a kernel is being compiled for. Both are compile-time values."""

from lanewise.lang.functions import only_in_kernels

__all__ = ["name", "supports"]

name: str
"""The kind of code: "llvm" on `cpu`, "cuda", "spirv" on `vulkan`, or "check"."""


def supports(feature: str) -> bool:
    """As a device's `supports`."""
    raise only_in_kernels()
