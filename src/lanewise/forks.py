"""Hooks for the end of a process, and for `os.fork`.

A fork leaves a child with its parent's memory but only one of its threads. Windows has neither forks nor a
way to register for them, so there those hooks do nothing.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from threading import Lock, RLock


def after_fork(hook: Callable[[], object]) -> None:
    """Has each forked child call `hook`."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=hook)


def hold_across_fork(lock: Lock | RLock) -> None:
    """Makes a fork wait for `lock`, so that no child finds it held by a thread that the child lacks."""
    if sys.platform != "win32":
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


def at_exit(action: Callable[[], object]) -> None:
    """Has `action` called among the exit handlers, and again after them all, since any may launch kernels."""
    atexit.register(_ExitHandler(action))


class _ExitHandler:
    """Python never calls a handler that another handler registers, but it drops all once the last has run."""

    def __init__(self, action: Callable[[], object]) -> None:
        self._action, self._process = action, os.getpid()

    def __call__(self) -> None:
        self._process = os.getpid()
        self._action()

    def __del__(self) -> None:
        # A forked worker drops its parent's handlers as it starts.
        if self._process == os.getpid():
            self._action()
