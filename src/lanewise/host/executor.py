"""The inside of an open device: its memory, its loaded kernels and its reports.

A runtime only queues work on addresses. Much else must happen round each launch or copy, in two steps.
`admit` comes first: it gives a ticket, and stamps the memory to be written, so that a fault can later be
traced. `submit` then queues the work in the right library's stream, or gives it to a graph or a profile.
"""

from __future__ import annotations

import gc
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from lanewise.compile.backends import Backend
from lanewise.dtypes import U8, Type
from lanewise.host import keeping, loans, pytorch
from lanewise.host.batches import TICKET_MASK, UNSTAMPED, Backing
from lanewise.host.reports import SILENT, Reporting, Reports
from lanewise.host.views import ForeignMemory, Shape, View, ViewKind, packed_strides
from lanewise.host.watching import Recording, Timed, own_recordings, timed, transcribe, watchers
from lanewise.lang.outside import Persistent
from lanewise.layout import WIDE_ACCESS, Layout
from lanewise.machine import Target
from lanewise.runtime.base import MemoryKind, Program, Runtime
from lanewise.runtime.streams import Work

if TYPE_CHECKING:
    from lanewise.host.verdicts import Verdict


class Loaded(NamedTuple):
    program: Program
    layout: Layout
    reporting: Reporting
    follows_pointers: bool


executors: WeakSet[Executor] = WeakSet()


class Executor:
    def __init__(self, name: str, backend: Backend, runtime: Runtime, device: object) -> None:
        self.name = name
        self.backend = backend
        self.runtime = runtime
        self.verdict: Verdict | None = None
        """Of the self-test, if the driver needed one."""
        self.device = device
        """Its public face."""
        self.reports = Reports(runtime)
        self.kinds: dict[Hashable, ViewKind] = {}
        self.loaded: dict[Hashable, Loaded] = {}
        """By what the front end gave, so that equal lambdas and closures share one program."""
        self.faults = self.reports.faults
        self.thread = self.faults.thread
        self.refuse: Callable[[], None] | None = None
        """Set once the device is lost to this process, to raise the reason."""
        self._persistent: WeakKeyDictionary[Persistent, View] = WeakKeyDictionary()
        self.index = int(name.partition(":")[2] or 0)
        executors.add(self)

    @property
    def target(self) -> Target:
        return self.runtime.target

    def admit(
        self,
        views: Sequence[View],
        written: Sequence[View],
        reporting: Reporting = SILENT,
        follows_pointers: bool = False,
    ) -> int:
        """Comes before a launch or a copy that uses `views`, and gives the ticket for its arguments."""
        if recording := self.thread.recording:
            recording.written += written
            return self._admit_to_graph(recording, reporting, follows_pointers)
        for recording in own_recordings() if watchers else ():
            recording.elsewhere = self
        if follows_pointers:
            keeping.before_any_write()
        for view in written:
            if view.owner.kept is not None:
                keeping.before_write(view.owner, view.bounds)
            if view.owner.loans:
                loans.count_write(view)
        batch = self.thread.batch
        is_foreign = has_history = False
        is_in_doubt = reporting.can_fault or follows_pointers
        for view in views:
            owner = view.owner
            if writer := owner.origin[0]:
                is_in_doubt = True
                if writer is not batch:
                    batch.follow(owner)
            if type(owner) is not Allocation:
                is_foreign = True
            elif owner.history is not None:
                has_history = True
        if written and (is_foreign or has_history):
            pytorch.note_write(views, written)
        stamp = batch, next(batch.tickets)
        if is_in_doubt or is_foreign:
            for view in written:
                view.owner.origin = stamp
        if reporting.can_fault:
            batch.can_fault = True
        if follows_pointers or (is_foreign and not self.runtime.shares_host_memory):
            batch.untracked = True
        return stamp[1] & TICKET_MASK

    def _admit_to_graph(self, recording: Recording, reporting: Reporting, follows_pointers: bool) -> int:
        recording.logs |= reporting.logs
        recording.follows_pointers |= follows_pointers
        if not reporting.can_fault:
            return 0
        if recording.record is None:
            recording.record = self.faults.take_record(recording)
            recording.records.add(recording.record)
        if reporting.can_stop and not recording.can_stop:
            recording.can_stop = True
            recording.steps.append(partial(self.reports.clear_stop_words, recording.record))
        return next(recording.record.tickets) & TICKET_MASK

    def admit_fill(self, target: View) -> None:
        """As `admit`, for a write of the host's own values, which no fault can have spoiled."""
        if recording := self.thread.recording:
            recording.written.append(target)
            return
        if target.owner.loans:
            loans.count_write(target)
        if isinstance(target.owner, ForeignMemory):
            pytorch.note_write([], [target])
        elif target.owner.kept is not None:
            keeping.before_write(target.owner, target.bounds)

    def after_launch(self, views: Sequence[View]) -> None:
        """Other libraries never wait through Lanewise, so a launch on their arrays raises what it can."""
        batch = self.thread.batch
        if batch.alarm[0] == batch.alarm_seen or self.thread.recording:
            return
        if any(isinstance(view.owner, ForeignMemory) for view in views):
            self.faults.raise_so_far()

    def after_untracked_launch(self) -> None:
        """All that `admit` and `after_launch` come to for kernels that cannot fail, on new tensors."""
        batch = self.thread.batch
        batch.untracked |= not self.runtime.shares_host_memory
        if batch.alarm[0] != batch.alarm_seen:
            self.faults.raise_so_far()

    def submit(
        self, work: Work, views: Sequence[View], subject: Timed | None = None, alone: bool = False
    ) -> None:
        """Queues work on `views`, or records it. A profile shows it as `subject`."""
        if recording := self.thread.recording:
            recording.steps.append(work)
            recording.views += views
        elif watchers:
            transcribe(work, views)
            self.use(partial(timed, subject, work) if subject else work, views, alone)
        elif views or self.refuse:
            self.use(work, views, alone)
        else:
            work()

    def use(self, work: Work, views: Sequence[View], alone: bool = False) -> None:
        """Does `work` in the streams of the libraries that own `views`, if any does.

        It keeps its place in the current stream too, unless it is `alone`: it touches only their memory.
        """
        if self.refuse:
            self.refuse()
        foreign = [(view.owner, view) for view in views if isinstance(view.owner, ForeignMemory)]
        for memory, _ in foreign:
            memory.check()
        if not foreign or self.runtime.shares_host_memory:
            work()
            return
        streams = self.runtime.streams
        wanted = {memory.stream() for memory, _ in foreign}
        fenced = not alone or len(wanted) > 1
        left = []
        try:
            current = streams.current()
            for stream in wanted:
                if stream is not None and stream != current:
                    left.append(streams.visit(current := stream, fenced))
            work()
            if held := [view for memory, view in foreign if not memory.entrust(current)]:
                streams.hold(held, sum(view.nbytes for view in held))
        finally:
            for stream in reversed(left):
                streams.leave_for(stream, fenced)

    def is_watched(self) -> bool:
        """Whether a graph, a profile or a tape must see this thread's launches."""
        return bool(own_recordings()) or any(not isinstance(each, Recording) for each in watchers)

    def wait(self) -> None:
        self.permit_wait()
        self.runtime.synchronize()
        self.reports.take_log()
        self.faults.raise_after_wait(for_every_stream=True)

    def wait_for_own(self, read: View | None = None) -> None:
        """As `wait`, but raises another thread's fault only if it may have spoiled what this one reads."""
        self.permit_wait()
        self.runtime.synchronize()
        self.deliver(read)

    def deliver(self, read: View | None = None) -> None:
        """What `wait_for_own` does after waiting."""
        self.reports.take_log()
        self.faults.raise_after_read(read.owner if read else None)

    def permit_wait(self, action: str = "wait for the device") -> None:
        if self.refuse:
            self.refuse()
        if self.thread.recording:
            raise RuntimeError(
                f"cannot {action} while a graph is being recorded: nothing runs until its replay"
            )

    def persistent(self, array: Persistent) -> View:
        with self.reports.lock:
            if array not in self._persistent:
                view = self.empty(array.element, array.shape)
                # At once, and not as part of whatever stream or graph happens to use it first.
                self.runtime.zero(view.address, max(view.nbytes, self.runtime.least_allocation))
                self.runtime.synchronize()
                self._persistent[array] = view
            return self._persistent[array]

    def room_for(self, address: int, size: int) -> View:
        """New bytes, which start as aligned as `address` is."""
        padding = address % WIDE_ACCESS
        memory = Allocation(self, padding + size)
        return View(self, memory, memory.address + padding, U8, (size,), (1,))

    def empty(self, element: Type, shape: Shape, kind: MemoryKind = "device") -> View:
        memory = Allocation(self, math.prod(shape) * element.size, kind)
        return View(self, memory, memory.address, element, shape, packed_strides(shape))


class Allocation(Backing):
    """Device memory that is given back with its last view."""

    __slots__ = ("_executor", "address", "exposed", "kind", "size")

    def __init__(self, executor: Executor, size: int, kind: MemoryKind = "device") -> None:
        self.address = 0
        self.origin, self.history, self.kept, self.loans = UNSTAMPED, None, None, None
        self.kind, self.size = kind, size
        self.exposed = kind != "device"
        """Whether the host or another library may have used it."""
        self._executor = executor
        if size > sys.maxsize // 2:
            raise MemoryError(f"cannot allocate {size:,} bytes on {executor.name}")
        size = max(size, executor.runtime.least_allocation)
        try:
            self.address = self._allocate(size)
        except MemoryError:
            # Python cannot tell that unreachable cycles hold device memory.
            gc.collect()
        if not self.address:
            self.address = self._allocate(size)

    def holds(self, address: int) -> bool:
        return 0 <= address - self.address < self.size

    def _allocate(self, size: int) -> int:
        runtime = self._executor.runtime
        return runtime.allocate(size) if self.kind == "device" else runtime.allocate_for_host(size, self.kind)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not self.address or is_finalizing():
            return
        if self.exposed:
            self._executor.runtime.retire(self.address, self.kind)
        else:
            self._executor.runtime.free(self.address)
