"""One seeded, adversarial schedule.

Workgroups start out of order, and are stalled just after an atomic has changed memory, which is when others
are likeliest to depend on them. One that spins is left to spin until the whole machine repeats a state. If
every workgroup that is sure to run has had a turn since then, that is a hang; else one that has not is next.
"""

from __future__ import annotations

import random
from array import array
from collections.abc import Hashable, Iterator

from lanewise.check.machine import Frame, Launch
from lanewise.check.progress import Progress, hang, sure_to_run, waiting
from lanewise.errors import CheckError

_RESIDENT = 6
"""How many workgroups are started but unfinished, unless the progress model asks for more."""
_PATIENCE = 200
"""Turns in a row after which another workgroup gets one, in case this one counts as it spins."""
_BATCH_THREADS = 1 << 14
_BATCH_BYTES = 1 << 24
_SMALL_LAUNCH = 64
_BYTES_HASHED_PER_TURN = 1 << 15


class _Recurrence:
    """Notices a repeated state. It reads device memory only if all else has repeated and that was written.

    Large memory is read at only some of those times, so that the cost stays in step with the work done. A
    cycle comes round in the samples too.
    """

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.first: dict[int, tuple[int, int]] = {}
        """By state of the frames: the version of memory that it last had, and the first turn with both."""
        self.exact: dict[tuple[int, Hashable], int] = {}
        self.credit = 0

    def since(self, frames: int, turn: int) -> int:
        """An earlier turn that ended in the present state, or else this one."""
        launch = self.launch
        version, earliest = self.first.setdefault(frames, (launch.version, turn))
        if version == launch.version:
            return earliest
        self.credit += _BYTES_HASHED_PER_TURN
        if self.credit >= sum(len(allocation.data) for allocation in launch.written):
            self.credit, turn = 0, self.exact.setdefault((frames, launch.digest()), turn)
        self.first[frames] = launch.version, turn
        return turn


def _batch_size(launch: Launch) -> int:
    """How many workgroups can share a frame. Those that may depend on each other's timing get their own."""
    program = launch.program
    if program.polling_ends or program.synchronises or program.has_breakpoint:
        return 1
    if program.listens and launch.groups <= _SMALL_LAUNCH:
        return 1
    threads = program.kernel.threads
    size = sum(memory.size * (threads if memory.space == "local" else 1) for memory in program.accesses)
    return max(min(_BATCH_THREADS // threads, _BATCH_BYTES // max(size, 1)), 1)


def _start_order(count: int, rng: random.Random) -> Iterator[int]:
    """Shuffled a few at a time, the lowest of them never first."""
    for start in range(0, count, _RESIDENT):
        lowest, *others = range(start, min(start + _RESIDENT, count))
        rng.shuffle(others)
        others.insert(rng.randint(min(1, len(others)), len(others)), lowest)
        yield from others


def run(launch: Launch, progress: Progress, max_states: int) -> None:
    batch, rng = _batch_size(launch), random.Random(launch.seed)
    if batch == 1:
        _Scheduler(launch, progress, max_states, rng).run()
        return
    for number in _start_order(-(-launch.groups // batch), rng):
        first = number * batch
        _run_alone(Frame(launch, first, min(batch, launch.groups - first)), max_states)


def _run_alone(frame: Frame, max_states: int) -> None:
    launch = frame.launch
    recurrence, turn = _Recurrence(launch), 0
    frame.advance()
    while not frame.finished:
        turn += 1
        # A loop that cycles through atomics has no used result among them, so nobody else can end it.
        if frame.may_recur and recurrence.since(hash(frame.digest()), turn) < turn:
            frame.last_poll = None
            raise CheckError("hang", f"{frame.kernel.name} repeats itself for ever\n{waiting(frame)}")
        if turn % max_states == 0:
            recurrence = _Recurrence(launch)
        frame.advance()


class _Scheduler:
    def __init__(self, launch: Launch, progress: Progress, max_states: int, rng: random.Random) -> None:
        self.launch, self.progress, self.max_states, self.rng = launch, progress, max_states, rng
        self.order = _start_order(launch.groups, rng)
        self.started = bytearray(launch.groups)
        self.unstarted = launch.groups
        self.highest_started = -1
        self.lowest_unfinished = 0
        self.resident: dict[int, Frame] = {}
        self.states: dict[int, int] = {}
        self.state = 0
        """The exclusive or of `states`: a number for what every workgroup would do next."""
        self.last_turn: dict[int, int] = {}
        self.turns = array("q")
        self.recurrence = _Recurrence(launch)

    def run(self) -> None:
        launch = self.launch
        group, streak, changed = self.fresh(), 0, 0
        while True:
            version, publications = launch.version, launch.publications
            frame = self.take_turn(group)
            turn, streak = len(self.turns), streak + 1
            if launch.version != version or not frame.moved or not frame.may_recur:
                changed = turn
            if frame.finished:
                if not self.resident and not self.unstarted:
                    return
                group, streak = self.anyone(), 0
            elif (since := self.recurrence.since(self.state, turn)) < turn:
                group, streak = self.overdue(since), 0
            elif turn - changed > self.max_states:
                raise CheckError(
                    "inconclusive",
                    f"{frame.kernel.name} has polled through max_states={self.max_states:,} states with "
                    "no change to memory and none repeated; a loop that counts its polls never repeats\n"
                    + waiting(frame),
                )
            elif streak >= _PATIENCE:
                group, streak = (
                    self.fresh() if self.unstarted else min(self.resident, key=self.last_turn.__getitem__),
                    0,
                )
            elif launch.publications != publications and (publications == 0 or self.rng.random() < 0.5):
                group, streak = self.anyone(stalling=group), 0

    def take_turn(self, group: int) -> Frame:
        if not self.started[group]:
            self.started[group] = True
            self.unstarted -= 1
            self.highest_started = max(self.highest_started, group)
            self.resident[group] = Frame(self.launch, group)
        frame = self.resident[group]
        frame.advance()
        self.turns.append(group)
        self.last_turn[group] = len(self.turns)
        self.state ^= self.states.pop(group, 0)
        if frame.finished:
            del self.resident[group], self.last_turn[group]
        else:
            self.states[group] = hash((group, frame.digest() if frame.may_recur else len(self.turns)))
            self.state ^= self.states[group]
        if frame.finished or len(self.recurrence.first) + len(self.recurrence.exact) > self.max_states:
            self.recurrence = _Recurrence(self.launch)
        return frame

    def fresh(self) -> int:
        return next(group for group in self.order if not self.started[group])

    def anyone(self, stalling: int | None = None) -> int:
        others = [group for group in self.resident if group != stalling]
        if self.unstarted and len(self.resident) < _RESIDENT and (not others or self.rng.random() < 0.7):
            return self.fresh()
        return self.rng.choice(others or list(self.resident))

    def unfinished(self) -> Iterator[int]:
        while self.started[self.lowest_unfinished] and self.lowest_unfinished not in self.resident:
            self.lowest_unfinished += 1
        # Of those that have not started, the lowest is the only one that could be chosen.
        first_unstarted = self.started.find(0, self.lowest_unfinished)
        return iter(sorted({*self.resident, first_unstarted} - {-1}))

    def overdue(self, since: int) -> int:
        """A workgroup that is sure to run, and has not since the state after turn `since` came round."""
        sure = sure_to_run(self.progress, self.unfinished(), self.resident, self.highest_started)
        if idle := [group for group in sure if self.last_turn.get(group, 0) <= since]:
            return min(idle, key=lambda group: self.last_turn.get(group, 0))
        unstarted = [group for group, started in enumerate(self.started) if not started]
        raise hang(
            self.launch, self.progress, self.resident, unstarted, self.turns[:since], self.turns[since:]
        )
