"""Steps that touch memory: loads, stores, atomics and fences."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lanewise.check import findings
from lanewise.check.clocks import LEVELS, Clocks, Release, join_releases
from lanewise.check.compute import require
from lanewise.check.heap import GARBAGE
from lanewise.check.lanes import Array
from lanewise.check.machine import INDEX_BITS, Frame, Step
from lanewise.check.shadow import Kind, Shadow
from lanewise.ir.nodes import Access, Order, Sync


def acquires(order: Order) -> bool:
    return order in ("acquire", "acq_rel")


def releases(order: Order) -> bool:
    return order in ("release", "acq_rel")


class _Place(NamedTuple):
    """Where the active lanes access."""

    index: Array
    """As the kernel gave it."""
    at: Array
    """In `data`."""
    data: Array
    unset: Array | None = None
    """Of device memory, which never holds poison."""
    poison: Array | None = None
    """Of shared and local memory."""
    shadow: Shadow | None = None

    def poison_read(self, site: int, part: int) -> Array | None:
        marks = self.unset if self.poison is None else self.poison
        if marks is None or not (found := marks[self.at + part]).any():
            return None
        fresh = (self.index + part) % (1 << INDEX_BITS) | site << INDEX_BITS
        return np.where(found != 0, fresh, 0) if self.poison is None else np.where(found < 0, fresh, found)


def _locate(frame: Frame, access: Access, slot: int, count: int) -> _Place:
    require(frame, slot, access, "indexes with it")
    launch, memory, dtype = frame.launch, access.memory, access.type.numpy
    index = frame.active.take(frame.values[slot]).astype(np.int64)
    if memory.space == "device":
        allocation, offset = launch.bindings[memory]
        if allocation is None:
            raise findings.freed(frame, access, int(frame.active.index[0]))
        data, at = allocation.view(dtype), index + offset // dtype.itemsize
        _check_bounds(frame, access, index, at, count, len(data))
        unset = allocation.unset_view(dtype) if launch.detect else None
        return _Place(index, at, data, unset, shadow=launch.shadows.get(allocation))
    if memory.space == "constant":
        _check_bounds(frame, access, index, index, count, len(memory.data))
        return _Place(index, index, launch.program.tables[memory].view(dtype))
    _check_bounds(frame, access, index, index, count, memory.length)
    private = frame.private(memory)
    owners = frame.active.take(frame.group) if memory.space == "shared" else frame.active.index
    poison = private.poison if launch.detect else None
    return _Place(
        index, index + owners * memory.length, private.data.view(dtype), None, poison, private.shadow
    )


def _check_bounds(frame: Frame, access: Access, index: Array, at: Array, count: int, length: int) -> None:
    if int(at.view(np.uint64).max()) > length - count:
        wrong = (at < 0) | (at > length - count)
        whole = "its allocation of" if access.memory.space == "device" else "the array's"
        why = f"is outside {whole} {length} elements"
    elif count > 1 and (wrong := at & count - 1 != 0).any():
        why = f"is not aligned for an access to {count} elements"
    else:
        return
    position = wrong.argmax()
    raise findings.out_of_bounds(frame, access, int(frame.active.index[position]), int(index[position]), why)


def _watch(
    frame: Frame,
    site: int,
    access: Access,
    place: _Place,
    kind: Kind,
    parts: Sequence[int],
    only: Any = slice(None),
) -> None:
    """Looks for a race on the elements at `parts` past each lane's index."""
    if place.shadow is None or frame.clocks is None:
        return
    pieces = access.type.size // place.shadow.granule
    offsets = [part * pieces + piece for part in parts for piece in range(pieces)]
    granules, lanes = place.at[only], frame.active.index[only]
    if offsets != [0] or pieces > 1:
        granules, lanes = (granules[:, None] * pieces + offsets).ravel(), lanes.repeat(len(offsets))
    reach = LEVELS["device" if access.memory.space == "device" else "workgroup"]
    synchronises = frame.launch.program.synchronises
    if conflict := place.shadow.access(frame.clocks, site, kind, reach, granules, lanes, synchronises):
        position, piece = divmod(conflict.position, len(offsets))
        index = int(place.index[only][position]) + offsets[piece] // pieces
        raise findings.race(frame, access, int(lanes[conflict.position]), index, conflict.earlier)


def load(site: int, access: Access, index: int, outs: Sequence[int | None]) -> Step:
    wanted = {part: out for part, out in enumerate(outs) if out is not None}

    def step(frame: Frame) -> None:
        place = _locate(frame, access, index, len(outs))
        _watch(frame, site, access, place, Kind(False, None), list(wanted))
        for part, out in wanted.items():
            frame.values[out] = frame.active.spread(place.data[place.at + part if part else place.at])
            poison = place.poison_read(site, part)
            frame.poison[out] = None if poison is None else frame.active.spread(poison)

    return step


def store(site: int, access: Access, index: int, values: Sequence[int]) -> Step:
    on_device = access.memory.space == "device"

    def step(frame: Frame) -> None:
        place = _locate(frame, access, index, len(values))
        _watch(frame, site, access, place, Kind(True, None), range(len(values)))
        frame.launch.version += on_device
        for part, value in enumerate(values):
            at, poison = place.at + part if part else place.at, frame.poison[value]
            if on_device:
                require(frame, value, access, "stores it in device memory")
            place.data[at] = frame.active.take(frame.values[value])
            if place.unset is not None:
                place.unset[at] = 0
            if place.poison is not None:
                place.poison[at] = 0 if poison is None else frame.active.take(poison)

    return step


def forget(access: Access) -> Step:
    def step(frame: Frame) -> None:
        private = frame.private(access.memory)
        private.data.reshape(frame.size, -1)[frame.active.index] = GARBAGE
        if len(private.poison):
            private.poison.reshape(frame.size, -1)[frame.active.index] = -1

    return step


def _float_min(a: Any, b: Any) -> Any:
    return a if a != a or a < b or (a == b and math.copysign(1, a) < 0) else b


def _float_max(a: Any, b: Any) -> Any:
    return a if a != a or a > b or (a == b and math.copysign(1, a) > 0) else b


_UPDATES: dict[str, Callable[..., Any]] = {
    "atomic_store": lambda old, new: new,
    "atomic_exchange": lambda old, new: new,
    "atomic_cas": lambda old, expected, desired: desired if old == expected else old,
    "atomic_add": operator.add,
    "atomic_min": min,
    "atomic_max": max,
    "atomic_and": operator.and_,
    "atomic_or": operator.or_,
    "atomic_xor": operator.xor,
}
_FLOAT_UPDATES = _UPDATES | {"atomic_min": _float_min, "atomic_max": _float_max}


def _serially(update: Callable[..., Any], data: Array, at: Array, operands: list[Array]) -> Array:
    """Applies each lane's update in turn, and gives the values that they found."""
    found = np.empty(len(at), data.dtype)
    for position, (cell, *rest) in enumerate(zip(at.tolist(), *operands, strict=True)):
        found[position] = old = data[cell]
        data[cell] = update(old, *rest)
    return found


def atomic(site: int, access: Access, index: int, operands: Sequence[int], out: int | None) -> Step:
    update = (_FLOAT_UPDATES if access.type.is_float else _UPDATES).get(access.op)
    bits = access.type.unsigned.numpy
    dtype = bits if access.op == "atomic_cas" else access.type.numpy
    level = LEVELS[access.scope]

    def step(frame: Frame) -> None:
        launch, active = frame.launch, frame.active
        place = _locate(frame, access, index, 1)
        for operand in operands:
            require(frame, operand, access, "gives it to an atomic")
        given = [active.take(frame.values[operand]).view(dtype) for operand in operands]
        poison = None if access.op == "atomic_store" else place.poison_read(site, 0)
        if poison is not None and access.op not in ("atomic_load", "atomic_exchange"):
            first = int((poison != 0).argmax())
            raise findings.poison_used(
                frame, access, "updates it", int(active.index[first]), int(poison[first])
            )
        # Lanes take their turns upwards or downwards, as the seed has it.
        order = slice(None, None, -1 if launch.detect and launch.seed & 2 else 1)
        found = place.data[place.at]
        wrote = np.full(len(found), update is not None)
        if update is not None:
            before = found.view(bits)
            found = _serially(update, place.data.view(dtype), place.at[order], [x[order] for x in given])[
                order
            ]
            if access.op == "atomic_cas":
                wrote = found == given[0]
            if access.memory.space == "device" and (place.data[place.at].view(bits) != before).any():
                launch.version += 1
                launch.publications += 1
            for marks in place.unset, place.poison:
                if marks is not None:
                    marks[place.at] = 0
        ticks = launch.program.synchronises and _synchronise(frame, access, place, wrote, order)
        for writes in True, False:
            if (these := wrote == writes).any():
                _watch(frame, site, access, place, Kind(writes, level), [0], these)
        if frame.clocks is not None:
            frame.clocks.now += ticks
        if out is not None:
            found = np.ascontiguousarray(found).view(access.type.numpy)
            frame.values[out] = active.spread(found)
            frame.poison[out] = None if poison is None else active.spread(poison)
            frame.last_poll = access, int(active.index[0]), int(place.index[0]), found[0]

    return step


def _synchronise(frame: Frame, access: Access, place: _Place, wrote: Array, order: slice) -> bool:
    """Passes knowledge through the locations of an atomic, as C++20 does. True if it was a release."""
    clocks, shadow = frame.clocks, place.shadow
    if clocks is None or shadow is None:
        return False
    granules = place.at * (access.type.size // shadow.granule)
    lessons, heard = {}, dict(clocks.heard)
    turns = zip(frame.active.index.tolist(), granules.tolist(), wrote.tolist(), strict=True)
    for lane, granule, writes in list(turns)[order]:
        # A store starts a new release sequence. An update continues the one that it read from.
        sequence: Release = {} if access.op == "atomic_store" else shadow.released.get(granule, {})
        if sequence:
            heard[lane] = join_releases(heard.get(lane, {}), sequence)
            if acquires(access.order):
                lessons[lane] = clocks.visible(lane, access.scope, sequence)
        if writes:
            sequence = join_releases(sequence, clocks.fenced.get(lane, {}))
            if releases(access.order):
                sequence = join_releases(sequence, clocks.release(lane, access.scope, lessons.get(lane, {})))
            shadow.released[granule] = sequence
    if frame.launch.program.has_fence:
        clocks.heard = heard
    clocks.learn(lessons)
    return releases(access.order)


def fence(instr: Sync) -> Step:
    def apply(clocks: Clocks, lanes: list[int]) -> None:
        if acquires(instr.order):
            listeners = clocks.heard.keys() & lanes
            clocks.learn(
                {lane: clocks.visible(lane, instr.scope, clocks.heard[lane]) for lane in sorted(listeners)}
            )
        if releases(instr.order):
            passed = {
                lane: clocks.fenced.get(lane, {}) | clocks.release(lane, instr.scope, {}) for lane in lanes
            }
            clocks.fenced = clocks.fenced | passed
            clocks.now += 1

    def step(frame: Frame) -> None:
        if frame.clocks is not None and frame.launch.program.synchronises:
            apply(frame.clocks, frame.active.index.tolist())

    return step
