"""One kernel is compiled at a time, since the compiler changes settings of the whole interpreter."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lanewise.forks import hold_across_fork
from lanewise.runtime.float_modes import standard_floats

_RECURSION_LIMIT = 20_000
"""The front end and the passes recurse over nested statements and long expressions."""

_lock = threading.RLock()
# A child must not inherit the lock, or LLVM, from a thread that it does not have.
hold_across_fork(_lock)

on_lowered: ContextVar[Callable[[], None]] = ContextVar("on_lowered", default=lambda: None)
"""Is called when this thread's kernel has left the lock for the target's own compiler."""


@contextmanager
def compiling() -> Iterator[None]:
    """The front end, the passes and the emitters all run inside this, and are imported inside it."""
    # Folded constants go into the cache, where other threads and processes find them.
    # The collector would walk the growing IR again and again, for a third of the time.
    with _lock, standard_floats(), without_collections():
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _RECURSION_LIMIT)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


@contextmanager
def without_collections() -> Iterator[None]:
    if was_on := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
