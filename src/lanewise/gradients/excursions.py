"""Notes the values that leave a tape for NumPy or another library, and those that may be coming back.

A tape cannot see what was computed meanwhile, and must not take the result for a constant. Where `following`
shows what an array was made from, a gradient that would pass through it is refused. Where nothing shows that,
a gradient is refused if it would be zero for want of a link.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple
from weakref import ref

from lanewise.gradients.ranges import Range
from lanewise.host.stretches import Bounds, Stretches


class Foreign(NamedTuple):
    """An array that another library is working on."""

    owner: object
    """It lives as long as the memory does."""
    bounds: Bounds
    gpu: int | None


class Owner(ref[Any]):
    """Once it has gone, its addresses may be another array's. Arrays have no hash of their own."""

    __slots__ = ()

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Owner) and self() is other()


class Source(NamedTuple):
    """Bytes that another library has read."""

    range: Range
    owner: Owner | None

    @property
    def is_alive(self) -> bool:
        return not self.owner or self.owner() is not None


Sources = Mapping[Source, int]
"""Each with the number of entries that the log had when it was last read."""


class Exit(NamedTuple):
    position: int
    range: Range
    how: Literal["number", "copy", "shared"]


class _Made(NamedTuple):
    owner: ref[Any]
    sources: Sources


class Excursions:
    def __init__(self) -> None:
        self.exits: list[Exit] = []
        self.arrivals: list[tuple[int, Range]] = []
        """Where floats came from outside, with nothing to show what they were made from."""
        self._made: Stretches[_Made] = Stretches()

    def note_made(self, array: Foreign, sources: Sources) -> None:
        """What it held already may remain in part, so the sources of that stay."""
        owner, bounds, _ = array
        self._made.put(bounds, _Made(ref(owner), merged([self.sources_of(bounds), sources])))

    def sources_of(self, bounds: Bounds) -> Sources:
        found = []
        for each in self._made.overlapping(bounds):
            if self._made[each].owner() is None:
                self._made.take(each)
            else:
                found.append(self._made[each].sources)
        return merged(found)


def merged(several: Iterable[Sources]) -> Sources:
    found: dict[Source, int] = {}
    for sources in several:
        found |= {x: max(position, found.get(x, 0)) for x, position in sources.items() if x.is_alive}
    return found
