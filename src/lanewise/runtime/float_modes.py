"""Keeps a thread's way of rounding floats out of what Lanewise computes on it.

Each thread has a mode, which the threads that it starts inherit. JAX's callbacks flush subnormal numbers to
zero, as does a program after `torch.set_flush_denormal(True)`, or after it loads a library that was built
with `-ffast-math`.
"""

from __future__ import annotations

import ctypes
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lanewise.forks import hold_across_fork

_TINY, _EPSILON = sys.float_info.min, sys.float_info.epsilon

# A child must not inherit LLVM from a thread that it does not have. A fork takes the oldest lock last, and so
# must a thread: this module is imported before those whose locks are held round this one.
_loading = threading.Lock()
hold_across_fork(_loading)


def is_standard() -> bool:
    """Whether this thread keeps subnormals and rounds to the nearest."""
    return _TINY / 2 > 0 and 1 + _EPSILON / 4 == 1 and 1 - _EPSILON / 8 == 1


@contextmanager
def standard_floats() -> Iterator[None]:
    """Makes it do so meanwhile."""
    # Changing the mode takes LLVM, which a program that uses only a GPU need not load.
    if is_standard():
        yield
        return
    previous = swap_mode(standard_mode())
    try:
        yield
    finally:
        swap_mode(previous)


def standard_mode() -> int:
    return _native("processor.standard_float_mode")()


def swap_mode(mode: int) -> int:
    """Sets this thread's, and gives the one that it had."""
    return _native("processor.swap_float_mode", ctypes.c_uint64)(mode)


@functools.cache
def _native(name: str, *parameters: type[ctypes.c_uint64]) -> Callable[..., int]:
    with _loading:
        from lanewise.runtime.cpu import native

        return ctypes.PYFUNCTYPE(ctypes.c_uint64, *parameters)(native.library()[name])
