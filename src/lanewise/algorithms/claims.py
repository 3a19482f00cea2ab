"""Kernel code that lets a scan overwrite its input, in one pass and with no race.

A look-back that tires of waiting reads the late tile itself, which its owner might be overwriting by then.
So both claim the tile first, and the owner does so only once it has published its total.

- If the owner is first, the other has no need to read the tile.
- Otherwise the owner writes nothing, and leaves the tile to a second launch, which is usually idle.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import lanewise as lw
from lanewise import Array, subgroup, u32, u64

_READ, _OWNED, _LEFT = 1, 2, 3
"""What a claim says, below the launch's epoch. It only ever rises, also from one epoch to the next."""


class Claims(NamedTuple):
    words: Array[Any]
    """One for each tile, from among the look-back's states."""
    base: Any
    verdict: Array[bool]
    """In shared memory: whether this workgroup may write."""
    may_write: Array[bool]
    """This invocation's copy of that."""

    def claim_to_read(self, tile: int) -> bool:
        """By one subgroup. False if the tile's total has been published."""
        is_free = False
        if subgroup.lane() == 0:
            is_free = lw.atomic.max(self.words[tile], self.base | _READ) != self.base | _OWNED
        return subgroup.broadcast(is_free, 0)

    def claim_to_write(self, tile: int) -> None:
        """By the subgroup that has just published the tile's total."""
        if subgroup.lane() == 0:
            is_read = lw.atomic.max(self.words[tile], self.base | _OWNED) == self.base | _READ
            if is_read:
                lw.atomic.store(self.words[tile], self.base | _LEFT)
            self.verdict[()] = not is_read

    def learn_verdict(self) -> None:
        """By every invocation, after a barrier."""
        self.may_write[()] = self.verdict[()]

    def is_left(self, tile: int) -> bool:
        """By the whole workgroup, in the second launch."""
        return lw.workgroup.any(lw.atomic.load(self.words[tile]) == self.base | _LEFT)


def make_claims(words: Array[Any], epoch: int) -> Claims:
    base = u64(epoch) << 32 if words.dtype is u64 else u32(epoch) << 16
    return Claims(words, base, lw.shared(bool, ()), lw.local(bool, ()))
