"""The ways in which a loop's loads run ahead of their iteration, from the newest hardware to the oldest.

`MappedRing` has the copy engine move whole tiles, `ChunkRing` has each invocation start copies of its own
chunks, and `Prefetch` holds the next chunks in registers. In each, a tile that is not aligned as the hardware
needs is copied on the spot, with checks.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence

from lanewise.dtypes import I32, U32
from lanewise.ir.builder import constant
from lanewise.ir.nodes import Loop, Memory, TileAccess, Value, Var
from lanewise.ir.walk import walk
from lanewise.passes.tiles import buffers
from lanewise.passes.tiles.buffers import Buffer
from lanewise.passes.tiles.code import WIDE, Region, TileBuilder
from lanewise.passes.tiles.loops import Coming, Scout
from lanewise.passes.tiles.planning import TilePlan, may_change
from lanewise.passes.tiles.products.base import Errand
from lanewise.passes.tiles.tensor_maps import Copy, MappedArray, Signals, can_map
from lanewise.passes.tiles.windows import Window
from lanewise.traits import Ability

_SMALL_BYTES = 8192
"""A larger tile would take more shared memory from the factors than its early load is worth."""


class Lookahead(ABC):
    """It is made just before its loop, and starts the first loads there."""

    storage: list[Memory | Region]

    @abstractmethod
    def arrive(self, load: TileAccess) -> Buffer:
        """In place of a load. Gives the buffer that holds its tile."""

    @abstractmethod
    def refill(self) -> Errand:
        """Once in each iteration. It starts the loads of a later one."""

    def finish(self) -> None:  # noqa: B027
        """After the loop."""


def scout_for(code: TileBuilder, plan: TilePlan, loop: Loop) -> Scout:
    """The factors of products run ahead. A ring also takes along small tiles that the loop computes with."""
    loads = [x for x in loop.body if isinstance(x, TileAccess) and x.results and x.memory.space == "device"]
    has_ring = code.target.has(Ability.ASYNC_COPIES)
    factors = [
        load
        for load in loads
        if len(plan.in_buffers[load.result]) == 1 and (has_ring or load.result not in plan.in_registers)
    ]
    if not has_ring or plan.products.keys().isdisjoint(loop.body):
        return Scout(loop, factors)
    others = [load for load in loads if not plan.in_buffers[load.result] and _is_small(plan, load)]
    if _are_mapped(code, plan, factors):
        others = [load for load in others if _are_mapped(code, plan, [load])]
    return Scout(loop, [load for load in loads if load in factors + others])


def _is_small(plan: TilePlan, load: TileAccess) -> bool:
    """And fit for a buffer, which is worth having only where the matrix cores are used."""
    window = Window.of(load)
    line = window.shape[window.major] * window.element.size
    is_fit = window.is_aligned and window.element.size <= 4 and line >= 2 * WIDE
    uses_cores = all(product.uses_buffers for product in plan.products.values())
    return is_fit and uses_cores and window.bytes <= _SMALL_BYTES


def ring(code: TileBuilder, plan: TilePlan, scout: Scout, stages: int, is_lagging: bool) -> Ring:
    kind = MappedRing if _are_mapped(code, plan, scout.loads) else ChunkRing
    return kind(code, plan, scout, stages, is_lagging)


def _are_mapped(code: TileBuilder, plan: TilePlan, loads: Sequence[TileAccess]) -> bool:
    return code.target.has(Ability.TENSOR_MAPS) and all(can_map(Window.of(x), _major(plan, x)) for x in loads)


def _major(plan: TilePlan, load: TileAccess) -> int:
    (major,) = plan.in_buffers[load.result] or [Window.of(load).major]
    return major


def _reserve(code: TileBuilder, plan: TilePlan, load: TileAccess, copies: int) -> Buffer:
    window = Window.of(load)
    return Buffer.reserve(code, window.element, window.shape, _major(plan, load), copies)


class Ring(Lookahead):
    """Several buffers for each load, which asynchronous copies fill in turn."""

    def __init__(
        self, code: TileBuilder, plan: TilePlan, scout: Scout, stages: int, is_lagging: bool
    ) -> None:
        """A lagging loop's products go on into the next iteration, and hold their buffers until then."""
        self._code, self._scout, self._stages, self._is_lagging = code, scout, stages, is_lagging
        self._plan = plan
        self._buffers = {load: _reserve(code, plan, load, stages) for load in scout.loads}
        self.storage = [buffer.region for buffer in self._buffers.values()]
        self._latest = Var(I32, "stage")
        """The buffer of the iteration that began last."""
        code.write(self._latest, stages - 1)
        self._begin()

    @abstractmethod
    def _begin(self) -> None:
        """Before the loop."""

    @abstractmethod
    def _fill(self, stage: Value) -> Errand: ...

    @abstractmethod
    def _await_present(self) -> None:
        """Unless the loop lags, this also frees the previous iteration's buffers."""

    def _fill_all_but_last(self) -> None:
        self._code.barrier("workgroup", "relaxed")
        self._scout.start(self._code)
        for stage in self._code.each(self._stages - 1, unroll=False):
            self._fill(stage).finish()

    def _copy_with_checks(self, left: Sequence[tuple[Value, Window, Buffer]]) -> None:
        """Those tiles whose condition holds. Usually none does, so one branch skips them all."""
        code = self._code
        with code.when(functools.reduce(functools.partial(code.op, "or"), [x for x, *_ in left])):
            for is_left, window, buffer in left:
                with code.when(is_left):
                    buffers.copy_in_with_checks(code, window, buffer)

    def arrive(self, load: TileAccess) -> Buffer:
        code = self._code
        if load is self._scout.loads[0]:
            self._previous = code.read(self._latest)
            is_last = code.op("eq", self._previous, self._stages - 1)
            self._present = code.op("select", is_last, 0, code.sum(self._previous, 1))
            code.write(self._latest, self._present)
            self._await_present()
        return self._buffers[load].copy(code, self._present)

    def refill(self) -> Errand:
        """Its first step comes after a product has begun."""
        errand = self._fill(self._previous)
        errand.steps[:0] = [self._free_previous] if self._is_lagging else []
        return errand

    def _free_previous(self) -> None:
        self._code.do("warpgroup_wait", constant(I32, 1))
        self._code.barrier("workgroup", "relaxed")


class MappedRing(Ring):
    @property
    def _is_read_by_invocations(self) -> bool:
        """An asynchronous product reads its factors by itself."""
        products = self._plan.products.values()
        is_synchronous = any(product.uses_buffers and not product.is_asynchronous for product in products)
        return is_synchronous or not self._plan.in_registers.isdisjoint(x.result for x in self._buffers)

    def _begin(self) -> None:
        code = self._code
        self._arrays = {
            load: MappedArray(code, Window.of(load), buffer) for load, buffer in self._buffers.items()
        }
        # The engine needs a fence to see the kernel's own stores. That is slow, so only if there are any.
        body, first = code.kernel.body.body, self._scout.loads[0]
        so_far = body[: 1 + next(n for n, statement in enumerate(body) if first in walk([statement]))]
        if any(may_change(so_far, load.memory) for load in self._buffers):
            code.do("copy_publish")
        self._signals = Signals(code, self._stages)
        self.storage.append(self._signals.region)
        self._fill_all_but_last()
        code.barrier("workgroup", "relaxed")

    def _fill(self, stage: Value) -> Errand:
        code, coming = self._code, self._scout.advance(self._code)

        def start() -> None:
            copies, left = [], []
            for load, window, is_reached in coming:
                array, buffer = self._arrays[load], self._buffers[load].copy(code, stage)
                is_served = array.serves(window)
                copies.append(Copy(code.both(is_reached, is_served), array, window, buffer))
                left.append((code.both(is_reached, code.op("not", is_served)), window, buffer))
            self._signals.start_copies(stage, copies, self._is_read_by_invocations)
            self._copy_with_checks(left)

        return Errand(end=start)

    def _await_present(self) -> None:
        # A tile that was copied with checks needs a barrier before its use. In a longer ring that lags,
        # there has been one since.
        if not self._is_lagging or self._stages == 2:
            self._code.barrier("workgroup", "relaxed")
        self._signals.wait(self._present)

    def finish(self) -> None:
        self._signals.finish()


class ChunkRing(Ring):
    @property
    def _waits_early(self) -> bool:
        """With stages to spare, one barrier both frees the last buffer and shows that the next is full."""
        return self._is_lagging and self._stages > 3

    def _begin(self) -> None:
        self._fill_all_but_last()
        if self._waits_early:
            self._wait(self._stages - 2)

    def _wait(self, pending: int) -> None:
        self._code.await_copies(pending)
        self._code.barrier("workgroup", "relaxed")

    def _fill(self, stage: Value) -> Errand:
        code, left = self._code, []

        def start(coming: Coming) -> None:
            buffer = self._buffers[coming.load].copy(code, stage)
            left.append(
                (buffers.start_copies(code, coming.window, buffer, coming.is_reached), coming.window, buffer)
            )

        def finish() -> None:
            self._copy_with_checks(left)
            code.do("copy_commit")

        return Errand([functools.partial(start, coming) for coming in self._scout.advance(code)], finish)

    def _await_present(self) -> None:
        if not self._waits_early:
            self._wait(self._stages - 2)

    def _free_previous(self) -> None:
        if self._waits_early:
            self._code.do("warpgroup_wait", constant(I32, 1))
            self._wait(self._stages - 3)
        else:
            super()._free_previous()

    def finish(self) -> None:
        self._code.do("copy_wait", constant(I32, 0))


class Prefetch(Lookahead):
    """With no asynchronous copies, the next iteration's chunks wait in registers."""

    def __init__(self, code: TileBuilder, plan: TilePlan, scout: Scout) -> None:
        self._code, self._scout = code, scout
        self._buffers = {load: _reserve(code, plan, load, 1) for load in scout.loads}
        self._words = {
            load: code.array(U32, buffer.chunks(code).count // buffer.per_word)
            for load, buffer in self._buffers.items()
        }
        self.storage = [buffer.region for buffer in self._buffers.values()]
        self.storage += self._words.values()
        for words in self._words.values():
            for index in code.each(words.length):
                code.store(words, index, constant(U32, 0))
        scout.start(code)
        self.refill().finish()

    def arrive(self, load: TileAccess) -> Buffer:
        code, window, buffer = self._code, Window.of(load), self._buffers[load]
        code.start_filling()
        with code.when(buffers.is_quick(code, window, buffer)) as quick:
            for number, _, word in buffers.each_chunk(code, window, buffer):
                code.store(code.arena, word, *code.load(self._words[load], code.times(number, 4), U32, 4))
        with code.into(quick.otherwise):
            buffers.copy_in_with_checks(code, window, buffer)
        return buffer

    def refill(self) -> Errand:
        """After the iteration's last load."""
        self._code.finish_filling()
        return Errand([functools.partial(self._fetch, *coming) for coming in self._scout.advance(self._code)])

    def _fetch(self, load: TileAccess, window: Window, is_reached: Value) -> None:
        code, buffer = self._code, self._buffers[load]
        with code.when(code.both(is_reached, buffers.is_quick(code, window, buffer))):
            for number, index, _ in buffers.each_chunk(code, window, buffer):
                code.store(self._words[load], code.times(number, 4), *window.load_words(code, index, 4))
