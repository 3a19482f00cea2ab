"""Graphs that are being recorded and profiles that are being taken. Launches take the slow way meanwhile."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, Self

from lanewise.host.batches import FaultRecord
from lanewise.host.views import View
from lanewise.runtime.streams import Work

if TYPE_CHECKING:
    from lanewise.host.executor import Executor


class Timed(Protocol):
    """A variant or a graph."""

    name: str
    compile_seconds: float
    executor: Executor


class Recording:
    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.elsewhere: Executor | None = None
        """Another device on which that thread launched meanwhile."""
        self.steps: list[Work] = []
        self.views: list[View] = []
        """What the steps use, kept alive."""
        self.written: list[View] = []
        self.record: FaultRecord | None = None
        """Where its launches leave a fault, if any can."""
        self.records: set[FaultRecord] = set()
        """That, and those of the graphs that it includes."""
        self.included: list[Recording] = []
        self.logs = self.can_stop = self.follows_pointers = False

    def include(self, other: Recording) -> None:
        self.steps += other.steps
        self.views += other.views
        self.written += other.written
        self.records |= other.records
        self.included.append(other)
        self.logs |= other.logs
        self.follows_pointers |= other.follows_pointers


class Timings:
    def __init__(self) -> None:
        self.seconds: dict[Timed, list[float]] = {}


class Transcript:
    """While it is entered, it notes each step that this thread queues, with the views that that uses."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.steps: list[tuple[Work, Sequence[View]]] = []

    def __enter__(self) -> Self:
        watchers.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        watchers.remove(self)


watchers: list[object] = []
"""All threads' recordings, timings, transcripts and tapes, so a launch need only see that it is empty."""


def own_recordings() -> list[Recording]:
    """This thread's, on any device."""
    return [each for each in watchers if isinstance(each, Recording) and each.thread == threading.get_ident()]


def transcribe(work: Work, views: Sequence[View]) -> None:
    for each in watchers.copy():
        if isinstance(each, Transcript) and each.thread == threading.get_ident():
            each.steps.append((work, views))


def timed(subject: Timed, work: Work) -> None:
    """Does `work`, on the device's clock if a profile is open."""
    profiles = [watcher for watcher in watchers if isinstance(watcher, Timings)]
    if not profiles:
        work()
        return
    seconds = subject.executor.runtime.time(work)
    for profile in profiles:
        profile.seconds.setdefault(subject, []).append(seconds)
