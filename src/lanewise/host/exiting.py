"""Makes a process fail if it ends with a kernel's fault that nothing raised.

An exit handler cannot set the status, and leaving from one would skip the other handlers and lose what open
files have buffered. But Python itself ends with status 120 if its last flush of `sys.stderr` fails, after it
has cleaned up in full. So the handler arranges for that flush to fail.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TextIO, cast

from lanewise.forks import after_fork, at_exit

Finish = Callable[[], list[Exception]]
"""Waits for a device, and gives the faults that nothing has raised."""

UNRAISED_FAULT = 120
"""The exit status."""
_watched: list[Finish] = []


def watch(finish: Finish) -> None:
    _watched.append(finish)
    # The latest handler runs first, so this one runs before any that closes this device's driver.
    at_exit(partial(_at_exit, finish))
    _watch_forked_worker()


def _show_faults(finishes: list[Finish]) -> bool:
    faults = [fault for finish in finishes for fault in finish()]
    for fault in faults:
        name = type(fault).__name__
        print(f"lanewise: nothing waited for a kernel that failed:\n{name}: {fault}", file=sys.stderr)
    return bool(faults)


def _at_exit(finish: Finish) -> None:
    # After an uncaught exception the status says enough.
    if _show_faults([finish]) and not hasattr(sys, "last_value"):
        sys.stderr = cast(TextIO, _FailsLastFlush(sys.stderr))


class _FailsLastFlush:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def flush(self) -> None:
        self._stream.flush()
        if sys.is_finalizing():
            raise OSError


def _watch_forked_worker(_: object = None) -> None:
    """A worker that `multiprocessing` forked runs no exit handlers, but only that module's finalizers."""
    processes = sys.modules.get("multiprocessing")
    if processes and processes.parent_process() and processes.get_start_method() != "spawn":
        processes.util.Finalize(None, _end_forked_worker, exitpriority=-sys.maxsize)


def _end_forked_worker() -> None:
    if _show_faults(_watched):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(UNRAISED_FAULT)


def _after_fork() -> None:
    # A worker drops the finalizers that it has at this point, and then calls these.
    if _watched and (util := sys.modules.get("multiprocessing.util")):
        util.register_after_fork(_watch_forked_worker, _watch_forked_worker)


after_fork(_after_fork)
