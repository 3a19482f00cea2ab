"""Writes a function that repeats some launches and clearings on other memory.

A launcher must test all its arguments. But where one function of the library makes a series of launches for
inputs of one shape, only a few addresses differ from call to call. So the series is watched once, and the
*routine* patches those addresses into the blocks that it saw. For a sort it is roughly:

    def generated(a0, a1):
        scratch = Allocation(executor, 1_000_000)
        s = scratch.address
        zero(s + 0, 4096)
        count(16, 1, 1, pack(a0 + 0, s + 0, b"..."))
        move(64, 1, 1, pack(a0 + 0, s + 4096, s + 0, b"..."))
        ...
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence

from lanewise.dtypes import round_up
from lanewise.host.copying import Clearing
from lanewise.host.executor import Allocation, Executor
from lanewise.host.reports import SILENT
from lanewise.host.views import View
from lanewise.host.watching import Transcript
from lanewise.launch.variant import KernelCall
from lanewise.launch.writing import CODES, Writer
from lanewise.runtime.base import ALIGNMENT

Routine = Callable[..., None]


class _Unrepeatable(Exception):
    pass


def write_routine(transcript: Transcript, arrays: Sequence[View], numbers: Sequence[str]) -> Routine | None:
    """None unless every step was a clearing, or a launch that cannot fail.

    The routine takes an address for each of `arrays`, which must be as aligned as theirs was, and then a
    value for each kernel parameter that `numbers` names. Any other memory is scratch, with no contents that
    matter. Its caller must see to streams, and to whatever watches launches.
    """
    try:
        return _RoutineWriter(arrays[0].executor, arrays, numbers).finish(transcript)
    except _Unrepeatable:
        return None


class _RoutineWriter(Writer):
    def __init__(self, executor: Executor, arrays: Sequence[View], numbers: Sequence[str]) -> None:
        super().__init__()
        self._executor, self._arrays, self._numbers = executor, arrays, numbers
        self._scratch: dict[Allocation, int] = {}
        """Where each lies in the one allocation that a call makes."""
        self._scratch_size = 0

    def finish(self, transcript: Transcript) -> Routine:
        for work, views in transcript.steps:
            if isinstance(work, Clearing):
                address = self._address(work.address, views)
                self.lines.append(self.call(work.runtime.zero, address, self.bind(work.size)))
            elif isinstance(work, KernelCall) and work.reporting == SILENT:
                self.lines.append(
                    self.call(work.program, *map(self.bind, work.extent), self._block(work, views))
                )
            else:
                raise _Unrepeatable
        if self._scratch:
            allocation = self.call(Allocation, self.bind(self._executor), self.bind(self._scratch_size))
            self.lines[:0] = f"scratch = {allocation}", "s = scratch.address"
        parameters = [f"a{n}" for n in range(len(self._arrays))] + [
            f"n{n}" for n in range(len(self._numbers))
        ]
        routine: Routine = self.function(", ".join(parameters), self.lines)
        return routine

    def _block(self, call: KernelCall, views: Sequence[View]) -> str:
        codes, parts, end = "<", [], 0
        for slot in call.layout.slots:
            if slot.source.role in ("array", "address"):
                part = self._address(struct.unpack_from("<Q", call.block, slot.offset)[0], views)
            elif slot.source.role == "value" and slot.source.argument in self._numbers:
                part = f"n{self._numbers.index(slot.source.argument)}"
            else:
                continue
            if slot.offset > end:
                codes += f"{slot.offset - end}s"
                parts.append(self.bind(call.block[end : slot.offset]))
            codes += CODES[slot.type.name]
            parts.append(part)
            end = slot.offset + slot.type.size
        codes += f"{len(call.block) - end}s"
        return self.call(struct.Struct(codes).pack, *parts, self.bind(call.block[end:]))

    def _address(self, address: int, views: Sequence[View]) -> str:
        """The expression for it. `views` are those that its step used."""
        for number, array in enumerate(self._arrays):
            if array.bounds[0] <= address < array.bounds[1]:
                return f"a{number} + {self.bind(address - array.address)}"
        for memory in (view.owner for view in views):
            if isinstance(memory, Allocation) and memory.holds(address):
                if memory not in self._scratch:
                    self._scratch[memory] = self._scratch_size
                    self._scratch_size += round_up(memory.size, ALIGNMENT)
                return f"s + {self.bind(self._scratch[memory] + address - memory.address)}"
        raise _Unrepeatable
