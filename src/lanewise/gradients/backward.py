"""From the gradients of some outputs, back through a log, to those of some inputs.

Ranges that overlap are first merged into *blocks*, each of which gets one shadow. Arrays that overlap then
have shadows that overlap in the same way, and nothing else has to know of it. One pass forwards finds which
blocks depend on the inputs, and one backwards takes the steps.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from operator import attrgetter

from lanewise.dtypes import Type, shadow_scale
from lanewise.errors import GradientError
from lanewise.gradients import sums
from lanewise.gradients.extents import Array, Extent, Shadow, extent_of, float_layout, floats_of
from lanewise.gradients.log import Entry, Log
from lanewise.gradients.ranges import Range
from lanewise.gradients.steps import HOST, Need, Reversal, Step, Values, Varied, users_line
from lanewise.host import copying, keeping, pytorch
from lanewise.host.devices import executor_of
from lanewise.host.executor import Executor
from lanewise.host.stretches import Stretches
from lanewise.host.views import View
from lanewise.layout import WIDE_ACCESS


class _Block:
    __slots__ = ("executor", "first", "high", "is_lent", "kinds", "layouts", "low", "shadow", "since")

    def __init__(self, low: int, high: int) -> None:
        self.low, self.high = low, high
        self.executor: Executor | None = None
        self.layouts: set[Type | None] = set()
        """Of its arrays. With several, some array sees the bits of another's floats."""
        self.kinds: set[bool] = set()
        """Whether its floats, and whether its integers, depend on the inputs so far."""
        self.since = 0
        """How many entries it took for its floats to do so."""
        self.first: Entry | None = None
        """The first that uses it, before which only an input needs a shadow."""
        self.shadow: View | None = None
        self.is_lent = False
        """Whether that is the caller's cotangent, which must be copied before it is changed."""


_shadow_of = attrgetter("shadow")


class _Site:
    """A step in this pass. What is found for one of its entries mostly holds for the next."""

    __slots__ = ("blocks", "first", "reversal", "state", "step", "varied", "varied_at")

    def __init__(self, first: Entry, blocks: Mapping[str, _Block]) -> None:
        self.step, self.first, self.blocks = first.step, first, blocks
        self.varied: Varied = frozenset()
        self.varied_at = -1
        """How many times some block had become varied, when that was found."""
        self.reversal: Reversal | None = None
        self.state: list[object] = []
        """The shadows, and what was varied, when that was made."""


class Backward:
    def __init__(self, log: Log, outputs: Sequence[Array], inputs: Sequence[Array]) -> None:
        self._log, self._outputs, self._inputs = log, outputs, inputs
        ends = {id(array): log.range_of(array) for array in (*outputs, *inputs)}
        firsts: dict[Step, Entry] = {}
        for entry in log.entries():
            firsts.setdefault(entry.step, entry)
        used = {each for entry in firsts.values() for each in entry.ranges.values()}
        self._blocks = _merged(used.union(ends.values()))
        self._ends = {number: self._blocks[each] for number, each in ends.items()}
        self._sites: dict[Step, _Site] = {}
        for step, entry in firsts.items():
            blocks = {name: self._blocks[each] for name, each in entry.ranges.items()}
            self._sites[step] = _Site(entry, blocks)
            for name, block in blocks.items():
                block.layouts.add(float_layout(step.extents[name].element))
                if not block.first:
                    block.first, block.executor = entry, step.executor
        self._seen = {block for block in self._blocks.values() if block.first}
        for array in outputs:
            block = self._block(array)
            if not block.first and all(array.shape) and all(block is not self._block(x) for x in inputs):
                raise ValueError(
                    "the tape has not seen this output: compute it with Lanewise, inside the `with`"
                )
        for array in (*outputs, *inputs):
            block = self._block(array)
            block.layouts.add(float_layout(array.element))
            # To `check`, a tensor is an array of the host's, as NumPy's are to every device.
            is_lent = block.executor and block.executor.backend.device == "check" and pytorch.memory_of(array)
            if isinstance(array, View) and not is_lent:
                block.executor = array.executor
            block.executor = block.executor or executor_of(None)
            block.first = None

    def run(self, cotangents: Sequence[View | None]) -> list[View]:
        varied = self._find_varied(self._inputs)
        for output, cotangent in zip(self._outputs, cotangents, strict=True):
            block, extent = self._block(output), extent_of(output)
            if cotangent and not block.shadow and _can_stand_in(cotangent, extent, block):
                block.shadow, block.is_lent = keeping.bytes_at(cotangent, *cotangent.bounds), True
                continue
            parts = self._shadow(block, extent).floats()
            for part, amount in zip(
                parts, floats_of(cotangent) if cotangent else [None] * len(parts), strict=True
            ):
                sums.add(part, amount or 1.0)
        for segment in reversed(self._log.segments):
            values = self._values(segment)
            for entry in reversed(segment):
                self._step(entry, values.pop(), varied.pop())
        if unreached := [x for x in self._inputs if all(x.shape) and not self._block(x).shadow]:
            self._refuse_a_gap(unreached)
        return [self._result(array) for array in self._inputs]

    def has_seen(self, array: Array) -> bool:
        return self._block(array) in self._seen

    def executor_of(self, array: Array) -> Executor:
        executor = self._block(array).executor
        assert executor
        return executor

    def _block(self, array: Array) -> _Block:
        """Of an output or an input."""
        return self._ends[id(array)]

    def _find_varied(self, inputs: Sequence[Array]) -> list[Varied]:
        """For each entry, what is so before it."""
        for array in inputs:
            _vary(self._block(array), True, 0)
        found: list[Varied] = []
        changes = 0
        for entry in self._log.entries():
            site = self._sites[entry.step]
            if site.varied_at != changes:
                site.varied = frozenset([(name, kind) for name, x in site.blocks.items() for kind in x.kinds])
                sources = entry.step.sources.items()
                if sources and any(x.is_alive and self._varied_in(x.range, at) for x, at in sources):
                    site.varied |= {HOST}
                site.varied_at = changes
                for name, kind in site.step.varies(site.varied):
                    if kind not in site.blocks[name].kinds:
                        _vary(site.blocks[name], kind, len(found) + 1)
                        changes += 1
            found.append(site.varied)
        return found

    def _varied_in(self, wanted: Range, position: int) -> list[_Block]:
        """The blocks there whose floats were varied after that many entries."""
        space = self._spaces.get(wanted.space, Stretches())
        near = (space[bounds] for bounds in space.overlapping((wanted.low, wanted.high)))
        return [block for block in near if True in block.kinds and block.since <= position]

    @cached_property
    def _spaces(self) -> dict[Hashable, Stretches[_Block]]:
        found: defaultdict[Hashable, Stretches[_Block]] = defaultdict(Stretches)
        for each, block in self._blocks.items():
            found[each.space].put((block.low, block.high), block)
        return found

    def _refuse_a_gap(self, unreached: Sequence[Array]) -> None:
        """No step leads from these inputs to an output, but the host may have."""
        excursions, ends = self._log.excursions, {*self._ends.values()}
        if not excursions.exits:
            return
        for block in self._blocks.values():
            block.kinds.clear()
        for site in self._sites.values():
            site.varied_at = -1
        length, inputs = len(self._find_varied(unreached)), {*map(self._block, self._inputs)}
        arrival = max(
            (at for at, each in excursions.arrivals if self._blocks[each] not in inputs), default=-1
        )
        entries = enumerate(self._log.entries())
        last_read = {self._blocks[x.ranges[name]]: at for at, x in entries for name in x.step.read}
        for position, each, how in excursions.exits:
            blocks = self._varied_in(each, position)
            if how == "shared":  # Nothing shows that the host read it, except that nothing else did.
                blocks = [x for x in blocks if x not in ends and last_read.get(x, -1) < position]
            came_as_an_array = how != "number" and position <= arrival
            came_as_a_number = how != "shared" and position < length and len(unreached) == len(self._inputs)
            if blocks and (came_as_an_array or came_as_a_number):
                message = (
                    "a gradient cannot pass through what the host read, and nothing else leads from an input"
                )
                hint = "compute with kernels, or leave that input out if its gradient is zero"
                raise GradientError(message, hint, users_line())

    def _values(self, segment: list[Entry]) -> list[Values]:
        """What each entry's gradient needs. Where the log has only checkpoints, it runs the steps again."""
        memories: dict[_Block, View] = {}

        def memory(each: Range, executor: Executor) -> View:
            block = self._blocks[each]
            if block not in memories:
                memories[block] = executor.room_for(block.low, block.high - block.low)
            start = memories[block].address + each.low - block.low
            return keeping.bytes_at(memories[block], start, start + each.high - each.low)

        found, places, shelves = [], {}, keeping.Shelves()
        for step, ranges, numbers, values, is_repeated in segment:
            if is_repeated:
                for group, kept in values.items():
                    copying.copy(memory(ranges[group], step.executor), kept.view)
                if step not in places:
                    spans = {name: memory(each, step.executor) for name, each in ranges.items()}
                    views = {name: step.extents[name].moved(x, ranges[name].low) for name, x in spans.items()}
                    places[step] = views, [(x, spans[x], spans[x].bounds) for x in step.needed_groups]
                views, needed = places[step]
                values = {group: keeping.keep(span, bounds, shelves) for group, span, bounds in needed}
                step.repeat(views, numbers)
            found.append(values)
        return found

    def _step(self, entry: Entry, values: Values, varied: Varied) -> None:
        site = self._sites[entry.step]
        state = [varied, *map(_shadow_of, site.blocks.values())]
        if state != site.state:
            useful = frozenset([name for name, block in site.blocks.items() if block.shadow])
            site.reversal = site.step.reversal(partial(self._shadow_in, site), varied, useful)
            site.state = state
        if site.reversal:
            site.reversal(values, entry.numbers)
        if entry is site.first:
            site.reversal, site.state = None, []
            for block in site.blocks.values():
                if block.first is entry:
                    block.shadow = None

    def _shadow_in(self, site: _Site, name: str, need: Need = "change") -> Shadow:
        block = site.blocks[name]
        if site.step.runs_kernel and block.executor is not site.step.executor:
            message = f"a gradient cannot pass through `{name}`, which launches on two devices have used"
            raise GradientError(message, "copy it to each device with lw.asarray", users_line())
        return self._shadow(block, site.step.extents[name], need)

    def _shadow(self, block: _Block, extent: Extent, need: Need = "change") -> Shadow:
        if block.shadow and block.is_lent and need != "read":
            block.shadow, block.is_lent = keeping.copied(block.shadow), False
        if not block.shadow:
            if len(block.layouts) > 1:
                message = "a gradient cannot pass through an array that is also viewed with another dtype"
                raise GradientError(message, "convert it in a kernel", users_line())
            assert block.executor
            scale = shadow_scale(extent.element)
            block.shadow = block.executor.room_for(block.low * scale, (block.high - block.low) * scale)
            if need != "overwrite" or not extent.fills(block.high - block.low):
                copying.zero(block.shadow)
        return Shadow(extent, block.shadow, block.low)

    def _result(self, array: Array) -> View:
        block, extent = self._block(array), extent_of(array)
        shadow = self._shadow(block, extent)
        whole = extent.moved(shadow.memory, block.low)
        is_alone = sum(self._block(other) is block for other in self._inputs) == 1
        if is_alone and whole.packed and whole.nbytes == shadow.memory.nbytes:
            return whole
        copying.zero(result := whole.executor.empty(extent.element, extent.shape))
        for target, part in zip(floats_of(result), shadow.floats(), strict=True):
            sums.assign(target, part)
        return result


def _can_stand_in(cotangent: View, output: Extent, block: _Block) -> bool:
    is_alike = (cotangent.shape, cotangent.strides) == (output.shape, output.strides) and cotangent.packed
    is_whole = cotangent.nbytes == (block.high - block.low) * shadow_scale(output.element)
    is_alike &= cotangent.address % WIDE_ACCESS == output.address % WIDE_ACCESS
    return is_alike and is_whole and len(block.layouts) == 1


def _vary(block: _Block, kind: bool, position: int) -> None:
    if True not in block.kinds:
        block.since = position
    block.kinds.update([kind] if len(block.layouts) == 1 else [True, False])


def _merged(ranges: Iterable[Range]) -> dict[Range, _Block]:
    spaces: defaultdict[Hashable, list[Range]] = defaultdict(list)
    for each in ranges:
        spaces[each.space].append(each)
    blocks: dict[Range, _Block] = {}
    for members in spaces.values():
        block = _Block(0, 0)
        for each in sorted(members, key=lambda each: each.low):
            if each.low >= block.high:
                block = _Block(each.low, each.high)
            block.high, blocks[each] = max(block.high, each.high), block
    return blocks
