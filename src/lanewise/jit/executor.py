"""One open device as the launch path sees it: its memory, its loaded kernels and its reports."""

from __future__ import annotations

import gc
import math
import sys
from collections.abc import Callable, Hashable
from typing import NamedTuple

from lanewise.dtypes import Type
from lanewise.jit.backends import Backend
from lanewise.jit.reports import Reports
from lanewise.jit.views import WIDE_ACCESS, Kind, Shape, View, packed_strides
from lanewise.layout import Layout
from lanewise.machine import Target
from lanewise.runtime.base import Program, Runtime


class Loaded(NamedTuple):
    program: Program
    layout: Layout
    first_message: int
    """Zero for a kernel that reports nothing."""


class Executor:
    def __init__(self, name: str, backend: Backend, runtime: Runtime, target: Target, device: object) -> None:
        self.name = name
        self.backend = backend
        self.runtime = runtime
        self.target = target
        self.device = device
        """Its public face."""
        self.reports = Reports(runtime)
        self.kinds: dict[Hashable, Kind] = {}
        self.loaded: dict[Hashable, Loaded] = {}
        """By what the front end gave, so that equal lambdas and closures share one program."""

    def wait(self) -> None:
        self.runtime.synchronize()
        self.reports.deliver()

    def empty(self, element: Type, shape: Shape) -> View:
        memory = Allocation(self, math.prod(shape) * element.size)
        return View(self, memory, memory.address, element, shape, packed_strides(shape))


class Allocation:
    """Device memory that is given back with its last view."""

    __slots__ = ("_runtime", "address")

    def __init__(self, executor: Executor, size: int) -> None:
        self.address = 0
        self._runtime = executor.runtime
        if size > sys.maxsize // 2:
            raise MemoryError(f"cannot allocate {size:,} bytes on {executor.name}")
        # An empty array has an address too: some drivers execute a load that no lane asked for.
        size = max(size, WIDE_ACCESS)
        try:
            self.address = self._runtime.allocate(size)
        except MemoryError:
            # Python cannot tell that unreachable cycles hold device memory.
            gc.collect()
        if not self.address:
            self.address = self._runtime.allocate(size)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.address and not is_finalizing():
            self._runtime.free(self.address)
