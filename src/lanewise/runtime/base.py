"""What every API provides, so that the rest of Lanewise need not know which one it is on.

A `Runtime` allocates, copies, loads code and launches it. Memory is named by integer addresses, which an
API that has none makes up, and work runs in the order in which it is queued.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy.typing as npt

from lanewise.errors import DeviceError
from lanewise.forks import at_exit
from lanewise.layout import Layout
from lanewise.machine import SharedBuffers, Target
from lanewise.runtime.streams import Streams

Program = Callable[[int, int, int, bytes], None]
"""Queues a launch of x by y by z workgroups, within the target's limit, with a block of arguments."""

Rebuild = Callable[[SharedBuffers], tuple[bytes, Layout]]
"""Compiles a kernel again, for arguments that share buffers in this way."""

MemoryKind = Literal["device", "pinned", "unified"]

ALIGNMENT = 256


class Adapter(NamedTuple):
    """One device that an API can open.

    An API's module has `adapters() -> list[Adapter]`, which raises `DeviceError` saying what to install, and
    `open_runtime(index, *, subgroup_size=None, emulate=False) -> Runtime`.
    """

    description: str
    is_gpu: bool
    problem: str | None = None
    """Why it cannot be opened, where the API can tell without trying. Such adapters come last."""


def wait_at_exit(wait: Callable[[], None]) -> None:
    """Drivers crash if the process ends under running work. The device stays open for later handlers."""
    owner = os.getpid()

    @at_exit
    def finish() -> None:
        if os.getpid() == owner:
            with suppress(DeviceError):
                wait()


class Runtime(ABC):
    """One open device. Every method may be called from any thread."""

    description: str
    target: Target
    processors: int
    """Cores or multiprocessors, or a fair guess where the API does not tell."""
    driver_version: str | None = None
    """What tells this build of the driver from others. None if there is nothing for a self-test to find."""
    is_tried = True
    """Whether the suite has run on this driver, so that its faults are known."""
    least_allocation = 16
    """In bytes. An empty array has an address too, and some drivers execute a load that no lane asked for."""
    reads_pinned_sooner = False
    """Whether a word that a kernel writes to pinned memory arrives sooner than a download of it would."""
    shares_host_memory = False
    """Whether kernels can use any host address, and have ended when their launch returns."""

    @abstractmethod
    def allocate(self, size: int) -> int:
        """`size` > 0 bytes at a multiple of `ALIGNMENT`, or `MemoryError`."""

    @abstractmethod
    def free(self, address: int) -> None:
        """Gives an allocation back. Queued work may still use it. Safe to call from a finalizer."""

    def allocate_for_host(self, size: int, kind: MemoryKind) -> int:
        """As `allocate`, but pinned or unified, which `on_host` can reach."""
        if not self.shares_host_memory:
            raise DeviceError(
                f'{self.description} has no {kind} memory through this API: use memory="device"'
            )
        return self.allocate(size)

    def allocate_reports(self, size: int) -> int:
        """As `allocate`, for the buffer in which kernels leave their faults and prints."""
        return self.allocate(size)

    def explain_fault(self, ticket: int) -> str:
        """Lines to add to the fault of a launch, if the device knows what led to it."""
        return ""

    def retire(self, address: int, kind: MemoryKind) -> None:
        """As `free`, for memory that the host or another library's streams have had access to."""
        self.free(address)

    def on_host(self, address: int, size: int, kind: MemoryKind) -> int | None:
        """The host's address for a range of memory, if it has one."""
        return address if self.shares_host_memory else None

    def after_fork(self) -> None:  # noqa: B027
        """Called in the child, where only one thread is left. A GPU's runtime is never used there."""

    @cached_property
    def streams(self) -> Streams:
        return Streams(self.synchronize)

    @abstractmethod
    def upload(self, address: int, data: npt.NDArray[Any]) -> None:
        """Queues a copy of contiguous `data`, which the caller may change as soon as this returns."""

    @abstractmethod
    def download(self, address: int, data: npt.NDArray[Any]) -> None:
        """Waits for queued work, and fills contiguous `data`."""

    @abstractmethod
    def copy(self, destination: int, source: int, size: int) -> None:
        """Queues a copy between ranges that do not overlap."""

    @abstractmethod
    def zero(self, address: int, size: int) -> None:
        """Queues the clearing of a range."""

    @abstractmethod
    def load(self, binary: bytes, layout: Layout) -> Program: ...

    def load_variants(self, binary: bytes, layout: Layout, rebuild: Rebuild) -> Program:
        """As `load`. Only an API that binds buffers has a use for `rebuild`."""
        return self.load(binary, layout)

    def pointer_to(self, address: int) -> int:
        """What a kernel's pointer to `address` holds, for as long as the allocation lives."""
        return address

    @abstractmethod
    def synchronize(self) -> None:
        """Waits for the work in every stream."""

    @abstractmethod
    def time(self, work: Callable[[], object]) -> float:
        """The seconds that the device spends on what `work` queues, by its own clock where it has one."""
