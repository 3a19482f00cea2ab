"""What every API provides. Memory is named by integer addresses, and work runs in the order it is queued."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy.typing as npt

from lanewise.layout import Layout
from lanewise.machine import Target

Program = Callable[[int, int, int, bytes], None]
"""Queues a launch of x by y by z workgroups, within the target's limit, with a block of arguments."""

ALIGNMENT = 256


class Adapter(NamedTuple):
    """One device that an API can open.

    An API's module has `adapters() -> list[Adapter]`, which raises `DeviceError` saying what to install, and
    `open_runtime(index, *, subgroup_size=None, emulate=False) -> Runtime`.
    """

    description: str
    is_gpu: bool


class Runtime(ABC):
    """One open device. Every method may be called from any thread."""

    description: str
    target: Target
    processors: int
    """Cores or multiprocessors, or a fair guess where the API does not tell."""
    shares_host_memory = False
    """Whether kernels can use any host address, and have ended when their launch returns."""

    @abstractmethod
    def allocate(self, size: int) -> int:
        """`size` > 0 bytes at a multiple of `ALIGNMENT`, or `MemoryError`."""

    @abstractmethod
    def free(self, address: int) -> None:
        """Gives an allocation back. Queued work may still use it. Safe to call from a finalizer."""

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

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def time(self, work: Callable[[], object]) -> float:
        """The seconds that the device spends on what `work` queues, by its own clock where it has one."""
