"""What kernels can call that has no source to inline. Importing a module registers its handlers."""

from lanewise.front.handlers import atomics, builtins, collectives, grid, mathematics, memory

__all__ = ["atomics", "builtins", "collectives", "grid", "mathematics", "memory"]
