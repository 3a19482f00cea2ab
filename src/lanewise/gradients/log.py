"""The steps that a tape has recorded, each with the values that its gradient needs.

With checkpoints, a step keeps nothing for its gradient. The log is cut into *segments*, and a step keeps only
what it is the first of its segment to read. From that the segment can be run again, just before its gradient
is taken. Each segment is one step longer than the last, so `n` steps make about the square root of `2 n`
segments of at most that length, and the memory grows with that root.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy.typing as npt

from lanewise.errors import GradientError
from lanewise.gradients import following
from lanewise.gradients.excursions import Excursions, Exit, Foreign, Owner, Source, Sources, merged
from lanewise.gradients.extents import Array, extent_of, float_layout
from lanewise.gradients.outside import Outside, may_be_new
from lanewise.gradients.ranges import Range, Spaces, is_private
from lanewise.gradients.steps import Arrival, Refusal, Step, Values, users_line
from lanewise.host import keeping, views
from lanewise.host.batches import Backing
from lanewise.host.executor import Executor
from lanewise.host.keeping import Kept
from lanewise.host.staging import NumpyArgument
from lanewise.host.stretches import Bounds
from lanewise.host.views import View, is_read_only
from lanewise.launch.arguments import Numbers
from lanewise.runtime.streams import Work


class Entry(NamedTuple):
    step: Step
    ranges: Mapping[str, Range]
    """For each array, one that covers it and those that it overlaps in this step."""
    numbers: Mapping[str, Numbers]
    kept: Values
    """What the gradient needs, or else a checkpoint."""
    is_repeated: bool
    """Whether what the gradient needs is to be found by running the segment again."""


class Log:
    def __init__(self, checkpoints: bool) -> None:
        self.segments: list[list[Entry]] = [[]]
        self.downloaded: WeakSet[Backing] = WeakSet()
        """What the host has read meanwhile."""
        self.excursions = Excursions()
        self._has_checkpoints, self._length = checkpoints, 0
        self._restorable: defaultdict[Hashable, set[Range]] = defaultdict(set)
        """By space, what running the last segment again would get right, as it is now."""
        self._spaces, self._shelves = Spaces(), keeping.Shelves()
        self._is_keeper = False
        self._ranges: dict[Step, dict[str, Range]] = {}
        self._blank: WeakSet[Backing] = WeakSet()
        """The allocations that were made on this tape, and that no step has written yet."""
        self._elsewhere: deque[Entry] = deque()
        """What other threads have done since the last step."""
        self._outside = Outside()

    def entries(self) -> Iterator[Entry]:
        return chain.from_iterable(self.segments)

    def copies(self) -> set[Kept]:
        return {kept for entry in self.entries() for kept in entry.kept.values() if kept.is_copy}

    def copy_all(self) -> None:
        for owner, _ in self._spaces.allocations():
            keeping.before_write(owner)
        self._is_keeper = False

    def range_of(self, array: Array) -> Range:
        return Range(self._spaces.of(array), *extent_of(array)[-2:])

    def add(
        self, step: Step, arrays: Mapping[str, Array], numbers: Mapping[str, Numbers], work: Work
    ) -> None:
        if self._elsewhere:
            self._catch_up()
        foreign = []
        for name, array in arrays.items():
            if not is_private(array):
                foreign.append(name)
                self.note_outside_changes(array)
                if array not in self._outside:
                    self._note_arrival(step.executor, array, name in step.written and may_be_new(array))
        if self._has_checkpoints and len(self.segments[-1]) > len(self.segments):
            self.segments.append([])
            self._restorable.clear()

        ranges = (known := self._ranges.get(step)) or self._find_ranges(step, arrays)
        is_repeated, groups = self._has_checkpoints and step.is_repeatable, step.needed_groups
        if is_repeated:
            groups = {step.groups[name] for name in step.read if not self._can_restore(ranges[name])}
        kept = {}
        for group in groups:
            if foreign:
                kept[group] = keep(step.executor, arrays[group], step.hulls[group])
            else:
                kept[group] = keeping.keep(arrays[group], step.hulls[group], self._shelves)  # type: ignore[arg-type]
        if step.follows_pointers:
            for each in kept.values():
                each.copy_now()
        work()
        if not self._is_keeper:
            self._is_keeper = True
            keeping.add_keeper(self)
        self._append(Entry(step, ranges, numbers, kept, is_repeated))
        if not known:
            self._ranges[step] = ranges
            for name in step.written:
                if isinstance(view := arrays[name], View) and view.owner in self._blank:
                    self._blank.remove(view.owner)
                    step.is_first_write = True
        for name in foreign:
            self._outside.see(arrays[name], name in step.written)
            if name in step.written:
                self.excursions.exits.append(Exit(self._length, ranges[name], "shared"))

    def add_from_another_thread(self, step: Refusal, arrays: Mapping[str, Array]) -> None:
        self._elsewhere.append(Entry(step, self._find_ranges(step, arrays), {}, {}, False))

    def note_new(self, view: View) -> None:
        """It holds nothing yet, so a checkpoint need not."""
        if is_private(view):
            self._blank.add(view.owner)
            self._mark_restorable(self.range_of(view))

    def note_shared(self, view: View) -> None:
        """Another library is about to be given it, and may then change it."""
        if view.owner in self._spaces:
            self._outside.see(view, is_written=False)
            self.excursions.exits.append(Exit(self._length, self.range_of(view), "shared"))

    def note_download(self, view: View, copy: npt.NDArray[Any], is_number: bool) -> npt.NDArray[Any]:
        self.downloaded.add(view.owner)
        if not float_layout(view.element):
            return copy
        self.excursions.exits.append(
            Exit(self._length, read := self.range_of(view), "number" if is_number else "copy")
        )
        if is_number:
            return copy
        self.excursions.note_made(following.of_numpy(copy), {Source(read, None): self._length})
        return copy.view(following.FollowedArray)

    def note_computed(self, used: Sequence[Foreign], made: Sequence[Foreign]) -> None:
        """By another library."""
        sources = merged(map(self._sources_in, used)) if made else {}
        for array in made if sources else ():
            self.excursions.note_made(array, sources)

    def note_outside_changes(self, near: Array | None = None) -> None:
        self._catch_up()
        for array in self._outside.changed(near):
            message = "a gradient cannot pass through a change that NumPy or another library made to an array"
            hint = "that was before this line: make it with a kernel, or on a device array"
            executor = array.executor if isinstance(array, View) else self.segments[0][0].step.executor
            step = Refusal(executor, {"": array}, [""], GradientError(message, hint, users_line()))
            self._append(Entry(step, {"": self.range_of(array)}, {}, {}, False))
            self._note_arrival(executor, array)

    def _sources_in(self, array: Foreign) -> Sources:
        earlier, space = self.excursions.sources_of(array.bounds), self._spaces.of_shared(array.bounds[0])
        if space:
            return {**earlier, Source(Range(space, *array.bounds), None): self._length}
        if earlier and not self._outside.overlaps(array.bounds):
            return earlier
        own = Range(self._spaces.of_foreign(array.gpu), *array.bounds)
        return {**earlier, Source(own, Owner(array.owner)): self._length}

    def _note_arrival(self, executor: Executor, array: Array, is_blank: bool = False) -> None:
        if not float_layout(array.element):
            return
        place = self.range_of(array)
        if sources := self.excursions.sources_of((place.low, place.high)):
            self._append(Entry(Arrival(executor, array, sources), {"": place}, {}, {}, False))
        elif not is_blank:
            self.excursions.arrivals.append((self._length, place))

    def _catch_up(self) -> None:
        for _ in range(len(self._elsewhere)):
            self._append(self._elsewhere.popleft())

    def _append(self, entry: Entry) -> None:
        self.segments[-1].append(entry)
        self._length += 1
        if not self._has_checkpoints:
            return
        for group in entry.kept if entry.is_repeated else ():
            self._mark_restorable(entry.ranges[group])
        if entry.step.follows_pointers:
            self._restorable.clear()
        for name in () if entry.is_repeated else entry.step.written:
            written = entry.ranges[name]
            near = self._restorable[written.space]
            near -= {each for each in near if each.meets(written)}

    def _mark_restorable(self, each: Range) -> None:
        if self._has_checkpoints:
            self._restorable[each.space].add(each)

    def _can_restore(self, wanted: Range) -> bool:
        return any(each.holds(wanted) for each in self._restorable.get(wanted.space, ()))

    def _find_ranges(self, step: Step, arrays: Mapping[str, Array]) -> dict[str, Range]:
        return {name: Range(self._spaces.of(arrays[name]), *step.hulls[x]) for name, x in step.groups.items()}


def keep(executor: Executor, array: Array, bounds: Bounds) -> Kept:
    low, high = bounds
    if isinstance(array, NumpyArgument):
        copy = executor.room_for(low, high - low)
        if high > low:
            executor.runtime.upload(copy.address, views.host_bytes(low, high - low, None, True))
        kept = Kept(copy, low, high)
        kept.address, kept.is_copy = copy.address, True
        return kept
    if is_private(array):
        return keeping.keep(array, bounds)
    kept = Kept(array, low, high)
    if not is_read_only(array):
        kept.copy_now()
    return kept
