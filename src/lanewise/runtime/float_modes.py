"""Keeps a thread's way of rounding floats out of what Lanewise computes on it.

Each thread has a mode, which the threads that it starts inherit. JAX's callbacks flush subnormal numbers to
zero, as does a program after `torch.set_flush_denormal(True)`, or after it loads a library that was built
with `-ffast-math`.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_TINY, _EPSILON = sys.float_info.min, sys.float_info.epsilon


def is_standard() -> bool:
    """Whether this thread keeps subnormals and rounds to the nearest."""
    return _TINY / 2 > 0 and 1 + _EPSILON / 4 == 1 and 1 - _EPSILON / 8 == 1


@contextmanager
def standard_floats() -> Iterator[None]:
    """Gives this thread IEEE's defaults meanwhile."""
    # Changing the mode takes LLVM, which a program that uses only a GPU need not load.
    if is_standard():
        yield
        return
    swap, standard = switch()
    previous = swap(standard)
    try:
        yield
    finally:
        swap(previous)


@functools.cache
def switch() -> tuple[Callable[[int], int], int]:
    """A function that sets this thread's mode and gives the last one, and the standard mode."""
    from lanewise.runtime.cpu import native

    library, word = native.library(), ctypes.c_uint64
    swap = ctypes.PYFUNCTYPE(word, word)(library["processor.swap_float_mode"])
    return swap, ctypes.PYFUNCTYPE(word)(library["processor.standard_float_mode"])()
