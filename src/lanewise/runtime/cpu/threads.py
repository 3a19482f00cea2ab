"""The process's pool of native threads, and the way into `launch.ll`, which drives it."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import time
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_uint64, c_void_p
from importlib import resources

from lanewise.runtime.cpu import compiler

_COUNTERS = ("current", "generation", "helping", "held", "started", "workers", "main_thread", "clock")
_OPAQUE = c_uint64 * 16
"""Larger than any system's `pthread_mutex_t` or `pthread_cond_t`."""


class _Pool(ctypes.Structure):
    _fields_ = [("mutex", _OPAQUE), ("wake", _OPAQUE), *((name, c_uint64) for name in _COUNTERS)]

    def reset(self) -> None:
        """Leaves it with no workers, which is also how a forked child finds itself."""
        ctypes.memset(ctypes.byref(self), 0, ctypes.sizeof(self))
        libc = ctypes.CDLL(None)
        libc.pthread_mutex_init(self.mutex, None)
        libc.pthread_cond_init(self.wake, None)
        self.workers = cores() - 1
        self.main_thread = threading.main_thread().ident
        self.clock = time.CLOCK_MONOTONIC


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def launcher() -> Callable[[int, bytes, int, int, int], bool]:
    """`launch` of `launch.ll`."""
    pool = _Pool()
    pool.reset()
    source = resources.files(__package__).joinpath("launch.ll").read_text()
    fields = {
        name: ctypes.addressof(pool) + getattr(_Pool, name).offset for name in ("mutex", "wake", *_COUNTERS)
    }
    library = compiler.link(compiler.assemble_plainly(source), ["launch"], fields)
    # Workers never end, so neither may their code nor the pool, which the hook keeps.
    library.detach()
    os.register_at_fork(after_in_child=pool.reset)
    # This kind of call keeps the GIL, and raises whatever exception is set when it returns.
    return ctypes.PYFUNCTYPE(c_bool, c_void_p, c_char_p, c_uint64, c_uint64, c_uint64)(library["launch"])
