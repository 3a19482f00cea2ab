"""The way in to the process's pool of native threads, which `launch.ll` holds."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_uint64, c_void_p

from lanewise.forks import after_fork
from lanewise.runtime.cpu import native

_CLOCK = 0 if sys.platform == "win32" else time.CLOCK_MONOTONIC


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def launcher() -> Callable[[int, bytes, int, int, int], bool]:
    """`launch` of `launch.ll`."""
    library = native.library()
    empty_pool = ctypes.PYFUNCTYPE(None, c_uint64, c_uint64, c_int)(library["empty_pool"])

    def start_afresh() -> None:
        empty_pool(cores() - 1, threading.main_thread().ident, _CLOCK)

    start_afresh()
    after_fork(start_afresh)
    # This kind of call keeps the GIL, and raises whatever exception is set when it returns.
    return ctypes.PYFUNCTYPE(c_bool, c_void_p, c_char_p, c_uint64, c_uint64, c_uint64)(library["launch"])
