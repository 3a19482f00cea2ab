"""Runs one launch under seeded schedules or the search, and hands on its findings, prints and fault."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from lanewise import report
from lanewise.check import misses, schedule, search
from lanewise.check.footprints import Footprint
from lanewise.check.heap import CheckedHeap
from lanewise.check.lanes import Array
from lanewise.check.machine import FailedCheck, Launch
from lanewise.check.program import Program
from lanewise.check.progress import Progress, turns
from lanewise.check.solo import Rehearsals
from lanewise.check.supervision import Supervisor
from lanewise.errors import CheckError
from lanewise.ir.arguments import FIRST_MESSAGE, REPORT, TICKET
from lanewise.layout import Source
from lanewise.runtime.float_modes import standard_floats

_SPARE_STEPS = 12_000
"""For further schedules of a short launch: some tens of milliseconds."""
_THOROUGH_LAUNCHES = 16
"""A kernel that has been clean more often than this gets ever fewer spare steps."""


class Settings(NamedTuple):
    progress: Progress
    seed: int
    exhaustive: bool
    max_states: int
    detect: bool


class Launcher:
    def __init__(self, settings: Settings, heap: CheckedHeap, supervisor: Supervisor) -> None:
        self._settings, self._heap, self._supervisor = settings, heap, supervisor
        self._records: dict[int, Array] = {}
        """Those of the report buffer that a fault has been written to, by their start."""
        self._explanations: dict[int, str] = {}

    def explain_fault(self, ticket: int) -> str:
        return self._explanations.get(report.record_start(ticket), "")

    def run(
        self,
        program: Program,
        grid: tuple[int, int, int],
        arguments: dict[Source, Array],
        footprint: Footprint | None,
    ) -> None:
        settings, supervisor = self._settings, self._supervisor
        supervisor.note("launch", _seed_period(program))
        launch = Launch(
            program, grid, arguments, self._heap, settings.seed, settings.detect, footprint=footprint
        )
        launch.at_fork = Rehearsals() if settings.detect else None
        launch.on_finding = partial(self._collect, launch) if supervisor.collects else None
        try:
            with np.errstate(all="ignore"), standard_floats():
                self._explore(launch)
        except FailedCheck as fault:
            self._record(launch, fault)
            _forgive_unwritten(launch)
        except CheckError as finding:
            # After a fault that the host has yet to see, arrays are unspecified. The fault comes first.
            if not self._has_fault():
                # The launches that it queued would run, and fail, at some later wait.
                messages = program.kernel.messages
                launch.printed = [rows for rows in launch.printed if messages[rows[0, 0]].launch is None]
                supervisor.report(_explained(launch, finding), ends_launch=True)
            _forgive_unwritten(launch)
        else:
            program.clean_launches += 1
            if launch.misses and supervisor.collects:
                supervisor.note("misses", "\n".join(misses.explain(launch)))
        finally:
            launch.on_finding = None
            if launch.printed:
                _log(self._report_words(launch), launch.printed, int(arguments[FIRST_MESSAGE.source][0]))

    def _explore(self, launch: Launch) -> None:
        program, (progress, _, exhaustive, max_states, detect) = launch.program, self._settings
        if exhaustive and (program.interleaves or program.parts):
            search.run(launch, progress, max_states)
        else:
            share = min(_THOROUGH_LAUNCHES / (program.clean_launches + 1), 1)
            schedule.run(launch, progress, max_states, int(_SPARE_STEPS * share) if detect else 0)

    def _collect(self, launch: Launch, finding: CheckError) -> None:
        if not self._has_fault() and self._supervisor.is_news(finding):
            self._supervisor.report(_explained(launch, finding))

    def _has_fault(self) -> bool:
        return any(record[report.FAULT_MESSAGE] for record in self._records.values())

    def _record(self, launch: Launch, fault: FailedCheck) -> None:
        ticket = int(launch.arguments[TICKET.source][0])
        start = report.record_start(ticket)
        self._records[start] = words = self._report_words(launch)[start:]
        if not words[report.FAULT_MESSAGE]:
            record = fault.record[: report.FAULT_VALUES + report.MAX_FAULT_WORDS - 1]
            words[report.FAULT_MESSAGE] = launch.arguments[FIRST_MESSAGE.source][0] + fault.message
            words[report.FAULT_LOCAL_INDEX :][: len(record)] = record
            words[report.FAULT_TICKET] = ticket
            self._explanations[start] = "".join(f"\n{line}" for line in _history(launch))

    def _report_words(self, launch: Launch) -> Array:
        allocation, part = self._heap.span(int(launch.arguments[REPORT][0]), 4 * report.LOG)
        return allocation.view(np.dtype(np.uint32))[part.start // 4 :]


def _seed_period(program: Program) -> int:
    """Seeds that differ by a multiple of it give the same verdict, and with no race the same results.

    Only atomics can show a schedule, and only a seed's parity picks the way through a collective.
    """
    has_atomics = any(access.is_atomic for accesses in program.accesses.values() for access in accesses)
    return 0 if has_atomics else 2 if program.has_converged else 1


def _history(launch: Launch) -> list[str]:
    """What led to the present state."""
    order = [f"Schedule, an atomic a turn: {turns(launch, launch.schedule)}."] if launch.schedule else []
    return [*misses.explain(launch), *order]


def _explained(launch: Launch, finding: CheckError) -> CheckError:
    return CheckError(finding.kind, "\n".join([str(finding), *_history(launch)]))


def _forgive_unwritten(launch: Launch) -> None:
    """A launch that ended early leaves its outputs unspecified. Reading them is no second mistake."""
    for memory, (allocation, _) in launch.bindings.items():
        is_output = any(access.writes_memory for access in launch.program.accesses[memory])
        if is_output and allocation is not None and allocation.unset is not None:
            allocation.write(allocation.unset.nonzero()[0], 0)


def _log(words: Array, printed: list[Array], first_message: int) -> None:
    for entries in printed:
        used, width = int(words[report.LOG_USED]), entries.shape[1]
        kept = entries[: max(report.LOG_WORDS - used, 0) // width].copy()
        kept[:, 0] += first_message
        words[report.LOG + used :][: kept.size] = kept.ravel()
        words[report.LOG_USED] = min(used + entries.size, 2**32 - 1)
