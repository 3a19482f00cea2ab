"""Writes the end of a launcher, which calls the driver itself.

It does what `submit` would, and leaves out all that the plan shows this launch has no need of. A test at
its start sends the launch to `submit` after all, if something watches it or a gradient must hear of it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from lanewise.host import keeping, loans, pytorch
from lanewise.host.batches import TICKET_MASK, UNSTAMPED
from lanewise.host.observing import open_tapes
from lanewise.host.reports import SILENT
from lanewise.host.watching import watchers
from lanewise.launch.foreign import ArrayLibrary, ForeignArray
from lanewise.launch.variant import Variant
from lanewise.launch.writing import Writer
from lanewise.runtime.streams import Streams, Work


class DirectCall:
    def __init__(
        self, writer: Writer, variant: Variant, views: Mapping[str, str], borrowed: Mapping[str, ForeignArray]
    ) -> None:
        """By the leaves' names, `views` has the variables that hold views, and `borrowed` others' arrays."""
        self._writer, self._variant, self._executor = writer, variant, variant.executor
        self._views = {**views, **{name: writer.bind(view) for name, view in variant.globals.items()}}
        self._borrowed = borrowed
        self._libraries = {each.library for each in borrowed.values()}
        self._tensors = {name: each.array for name, each in borrowed.items() if each.library.is_pytorch}
        self._written_tensors = [tensor for name, tensor in self._tensors.items() if name in variant.written]

    @property
    def is_possible(self) -> bool:
        return sum(bool(library.stream) for library in self._libraries) <= 1

    def detour(self) -> str:
        """The condition under which the launch is submitted instead."""
        call, executor, tapes = self._writer.call, self._executor, self._writer.bind(open_tapes)
        conditions = [f"({self._writer.bind(watchers)} and ({tapes} or {call(executor.is_watched)}))"]
        if any(library.stream for library in self._libraries):
            streams = executor.runtime.streams
            conditions.append(f"({self._writer.bind(streams)}.concurrent and {call(streams.current)})")
        if self._variant.written - {""}:
            own = [view for name, view in self._views.items() if name not in self._borrowed]
            tests = [f"{tensor}.requires_grad" for tensor in self._tensors.values()]
            if tests := tests + [f"{view}.owner.history is not None" for view in own]:
                conditions.append(f"(({' or '.join(tests)}) and {call(pytorch.is_grad_enabled)})")
            if self._tensors:
                conditions.append(f"{self._writer.bind(pytorch.forward_mode())}._current_level >= 0")
                conditions += map(call, pytorch.tracing_signs())
        if self._variant.follows_pointers:
            conditions.append(self._writer.bind(keeping.keepers))
        written = (view for name, view in self._views.items() if name in self._variant.written)
        return " or ".join([*conditions, *(f"{view}.owner.kept is not None" for view in written)])

    def lines(self, extent: Sequence[str]) -> list[str]:
        """`extent` has the workgroups along x, y and z."""
        return [*self._admit(), *self._call(extent), *self._afterwards()]

    def _admit(self) -> list[str]:
        """As `Executor.admit`."""
        writer, variant = self._writer, self._variant
        variant.fill_own_slots(writer, f"ticket & {TICKET_MASK}")
        packing = [f"try: block = {writer.block(variant.layout)}", "except Exception: return False"]
        packing += [
            f"if {view}.owner.loans: {writer.call(loans.count_write, view)}"
            for name, view in self._views.items()
            if name in variant.written
        ]
        taking = [f"batch = {writer.bind(self._executor.thread)}.batch", "ticket = next(batch.tickets)"]
        stamping = [
            f"if (b := {view}.owner.origin[0]) is not batch and b: batch.follow({view}.owner)"
            for view in self._views.values()
        ]
        stamping += [
            f"{v}.owner.origin = batch, ticket" for name, v in self._views.items() if name in variant.written
        ]
        if variant.reporting == SILENT and not (variant.follows_pointers or self._borrowed):
            # It cannot fail, so it needs a stamp only to pass another on.
            tests = [f"{view}.owner.origin is not {writer.bind(UNSTAMPED)}" for view in self._views.values()]
            return [*packing, f"if {' or '.join(tests) or False}:", *(f"    {x}" for x in taking + stamping)]
        lines = taking + packing + stamping
        if variant.reporting.can_fault:
            lines.append("batch.can_fault = True")
        if variant.follows_pointers or (self._borrowed and not self._executor.runtime.shares_host_memory):
            lines.append("batch.untracked = True")
        if self._written_tensors:
            lines.append(writer.call(pytorch.bump_versions(), f"({', '.join(self._written_tensors)},)"))
        return lines

    def _call(self, extent: Sequence[str]) -> list[str]:
        writer, variant, executor = self._writer, self._variant, self._executor
        run = [writer.bind(variant.reporting), "ticket", writer.bind(variant.program), *extent, "block"]
        if variant.reporting.logs:
            plain = writer.call(executor.reports.run, *run)
        else:
            plain = writer.call(variant.program, *extent, "block")
        library = next((library for library in self._libraries if library.stream), None)
        if not library or not library.stream:
            return [plain]
        is_alone = not variant.follows_pointers and self._views.keys() <= self._borrowed.keys()
        visit = partial(_in_stream, executor.runtime.streams, library, not is_alone)
        work = writer.call(partial, writer.bind(executor.reports.run), *run)
        arrays = f"[{', '.join(each.array for each in self._borrowed.values())}]"
        stream = writer.call(library.stream, str(executor.index))
        return [f"if stream := {stream}: {writer.call(visit, 'stream', work, arrays)}", f"else: {plain}"]

    def _afterwards(self) -> list[str]:
        writer, executor, has_fault = self._writer, self._executor, "batch.alarm[0] != batch.alarm_seen"
        if any(library.waits for library in self._libraries):
            has_news = f"{has_fault} or batch.sources or {writer.bind(executor.reports)}.log_pending"
            return [f"if {has_news}: {writer.call(executor.wait_for_own)}"]
        return [f"if {has_fault}: {writer.call(executor.faults.raise_so_far)}"] if self._borrowed else []


def _in_stream(
    streams: Streams, library: ArrayLibrary, fenced: bool, stream: int, work: Work, arrays: list[Any]
) -> None:
    """As `Executor.use`, for arrays of one library, whose current stream is not the default one."""
    previous = streams.visit(stream, fenced)
    try:
        work()
        if library.is_pytorch:
            for tensor in arrays:
                pytorch.record_stream(tensor, stream)
        else:
            streams.hold(arrays, sum(array.nbytes for array in arrays))
    finally:
        streams.leave_for(previous, fenced)
