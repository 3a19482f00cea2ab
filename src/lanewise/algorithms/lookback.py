"""How a workgroup learns the total of the tiles before its own, in one launch and with no unbounded wait.

Totals form a tree whose nodes have one child for each lane of a subgroup. A leaf is a tile's total, and the
last tile under a node publishes that node. The tiles before any one are covered by its ancestors' earlier
siblings, which one subgroup reads with one load for each level. So no chain of waits runs along the input,
and floats combine in the order of `order`, with tiles for elements.

A node can have only one value, so whoever tires of waiting for it works it out and publishes it instead.
Every word of a node carries the launch's epoch beside its share of the value, so relaxed atomics are enough,
of 32 bits where there are no wider ones, and memory from an earlier launch needs no clearing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

import lanewise as lw
from lanewise import Array, subgroup, u32, u64
from lanewise.algorithms.claims import Claims, make_claims
from lanewise.algorithms.operators import closed
from lanewise.algorithms.order import fold_lanes, sweep_lanes
from lanewise.algorithms.tiles import rolled
from lanewise.algorithms.words import (
    SharedValues,
    count_words,
    from_words,
    holds_floats,
    shared_values,
    to_words,
)
from lanewise.host.devices import executor_of

T = TypeVar("T")

_LAST_EPOCH = 0xFFFF
_LEAST_BYTES, _KEPT_BYTES = 1 << 13, 1 << 20
"""States between these sizes are kept for the next launch: clearing them costs more than a short scan."""


def look_back_states(tiles: int, dtype: Any, device: lw.Device | str | None = None) -> lw.DeviceArray:
    """The memory through which one launch's `tiles` workgroups share their totals, of type `dtype`."""
    if tiles < 0:
        raise ValueError(f"the number of tiles cannot be negative: {tiles}")
    device = lw.empty(0, u32, device).device
    return _cleared(bytes_of_states(tiles, count_words(np.dtype(dtype)), device), device)


def bytes_of_states(tiles: int, words: int, device: lw.Device) -> int:
    lanes, nodes = device.subgroup_size, 1
    while tiles > 1:
        tiles = lw.cdiv(tiles, lanes)
        nodes += tiles * lanes  # Each level is rounded up to whole sets of siblings.
    return 8 * words * nodes


def _cleared(size: int, device: lw.Device) -> lw.DeviceArray:
    word = np.dtype(u64 if device.supports("atomic64") else u32)
    return lw.zeros(size // word.itemsize, word, device)


class _Kept(threading.local):
    def __init__(self) -> None:
        self.states: dict[lw.Device, tuple[lw.DeviceArray, int, int, int]] = {}
        """With their size, the last epoch that was used, and the stream that it was used in."""


_kept = _Kept()


def borrow_states(needed: int, device: lw.Device) -> tuple[lw.DeviceArray, int]:
    """States for the launch that this thread queues next, and an epoch that they do not hold."""
    executor = executor_of(device)
    if executor.thread.recording:
        # Every replay has the same epoch, so the graph must clear them.
        return _cleared(needed, device), 1
    stream = executor.runtime.streams.current()
    states, size, epoch, last_stream = _kept.states.get(device, (None, 0, 0, stream))
    if states is None or size < needed or epoch == _LAST_EPOCH or stream != last_stream:
        size, epoch = max(needed, _LEAST_BYTES), 0
        states = _cleared(size, device)
    if size <= _KEPT_BYTES:
        _kept.states[device] = states, size, epoch + 1, stream
    return states, epoch + 1


def kept_states(device: lw.Device) -> lw.DeviceArray | None:
    """Those that `borrow_states` is keeping for this thread."""
    return _kept.states[device][0] if device in _kept.states else None


class Tree(NamedTuple):
    """In a kernel: the states, and what it takes to find a node in them."""

    states: Array[Any]
    epoch: Any
    like: Any
    """A value of the nodes' type."""
    tiles: int
    claims: Claims | None = None
    """If the tiles are overwritten."""


def tree_of_row(
    states: Array[Any], epoch: int, like: Any, row: int, tiles: int, alone: bool, in_place: bool = False
) -> Tree:
    """For a launch with `tiles` workgroups to a row. Unless one is `alone`, rows share the states evenly."""
    if not alone:
        share = len(states) // (lw.workgroup.count() // tiles)
        states = states[row * share :]
    if in_place:
        return Tree(states[tiles:], u32(epoch), like, tiles, make_claims(states, epoch))
    return Tree(states, u32(epoch), like, tiles)


def look_back(
    states: Array[Any],
    tile: int,
    total: T,
    op: Callable[[T, T], T],
    recompute: Callable[[int], T],
    patience: int = 256,
    epoch: int = 1,
) -> T:
    """The totals of all tiles before `tile`, combined. Tile 0 gets its own `total`.

    Every invocation calls it once, with its workgroup's `tile` and `total`, and all get the result. After
    `patience` polls, one whole subgroup calls `recompute(k)`, which must give all its lanes tile `k`'s total.
    """
    tree = Tree(states, u32(epoch), total, lw.workgroup.count())
    return total_before(tree, tile, total, closed(op), recompute, patience)  # type: ignore[no-any-return]


def total_before(tree: Tree, tile: int, total: Any, op: Any, recompute: Any, patience: int) -> Any:
    earlier = _earlier_blocks(tree, tile, total, op, recompute, patience)
    prefix, rest, width = total, u32(tile), _block_bits(total)
    while rest:
        block = (31 - lw.clz(rest)) // width
        prefix = op(prefix, earlier.get(block)) if rest != u32(tile) else earlier.get(block)
        rest &= (u32(1) << block * width) - 1
    return prefix


def total_of_all(tree: Tree, tile: int, total: Any, op: Any, recompute: Any, patience: int) -> Any:
    """For a reduction. Only the last tile gets it, so only those that complete a node look back."""
    if tile == tree.tiles - 1 or tile + 1 & subgroup.size() - 1 == 0:
        earlier = _earlier_blocks(tree, tile, total, op, recompute, patience)
        rest, width = u32(tile), _block_bits(total)
        while rest:
            block = lw.ctz(rest) // width
            total = op(earlier.get(block), total)
            rest &= ~((u32(1) << width) - 1 << block * width)
    elif subgroup.id() == 0:
        publish_own(tree, tile, total)
    return total


def _block_bits(like: Any) -> int:
    """The bits of a tile's number that one block stands for. Without rounding, a level can be one block."""
    return 1 if holds_floats(like) else _bits()


def _earlier_blocks(
    tree: Tree, tile: int, total: Any, op: Any, recompute: Any, patience: int
) -> SharedValues:
    """Reads the totals that cover the tiles before `tile`, and publishes the nodes that `tile` completes."""
    last, each = subgroup.size() - 1, _bits() // _block_bits(total)
    earlier = shared_values(total, lw.cdiv(32, _bits()) * each)
    levels = lw.cdiv(32 - lw.clz(u32(tile)), _bits())
    # The first subgroups are about to poll, and a claim would hold them up.
    if subgroup.id() == (0 if tree.claims is None else subgroup.count() - 1):
        publish_own(tree, tile, total)
        if tree.claims is not None:
            tree.claims.claim_to_write(tile)
    for level in rolled(subgroup.id(), levels, subgroup.count()):
        node = tile >> _bits() * level
        if node & last:
            blocks, whole = _earlier_siblings(tree, level, node, op, recompute, patience), total
            for k, block in enumerate(blocks):
                whole = op(block, whole)
                if subgroup.lane() == 0:
                    earlier.put(level * each + k, block)
            # At once, or each of these nodes would wait for the one before it.
            if level == 0 and node & last == last:
                _publish(tree, 1, node >> _bits(), whole)
    lw.workgroup.barrier()
    if tree.claims is not None:
        tree.claims.learn_verdict()
    if subgroup.id() == 0:
        for level in rolled(lw.ctz(~u32(tile)) // _bits()):
            for k in range(each):
                total = op(earlier.get(level * each + k), total)
            if level > 0:
                _publish(tree, level + 1, tile >> _bits() * (level + 1), total)
    return earlier


def _earlier_siblings(tree: Tree, level: int, node: int, op: Any, recompute: Any, patience: int) -> Any:
    """Their blocks, least first. One whose bits in the node's number are clear means nothing."""
    count = node & subgroup.size() - 1
    polls = 0
    while True:
        # Spare lanes read the last sibling again, so that all have a value.
        value, ready = _read(tree, level, node - count + min(subgroup.lane(), count - 1))
        missing = subgroup.ballot(not ready)
        if not missing:
            break
        if polls < patience:
            polls += 1
        else:
            _stand_in(tree, level, node - count + missing.first(), op, recompute)
    if holds_floats(value):
        return subgroup.broadcast(sweep_lanes(value, op)[1], count)
    return (subgroup.broadcast(subgroup.inclusive_scan(value, op), count - 1),)


def _stand_in(tree: Tree, level: int, node: int, op: Any, recompute: Any) -> None:
    """Publishes a missing node or, if it lacks children, its first missing descendant that does not."""
    value = tree.like
    while level > 0:
        child, ready = _read(tree, level - 1, (node << _bits()) + subgroup.lane())
        missing = subgroup.ballot(not ready)
        if not missing:
            value = fold_lanes(child, op)
            break
        level, node = level - 1, (node << _bits()) + missing.first()
    if level == 0:
        if tree.claims is not None and not tree.claims.claim_to_read(node):
            return
        value = recompute(node)
    _publish(tree, level, node, value)
    subgroup.barrier()


def publish_own(tree: Tree, tile: int, total: Any) -> None:
    _publish(tree, 0, tile, total)


def _publish(tree: Tree, level: int, node: int, value: Any) -> None:
    """A whole subgroup calls it."""
    words = to_words(value)
    if tree.states.dtype is u64:
        tagged = [u64(tree.epoch) << 32 | u64(word) for word in words]
    else:
        tagged = [tree.epoch << 16 | half for word in words for half in (word & 0xFFFF, word >> 16)]
    start = _place(tree, level, node) * len(tagged)
    if subgroup.lane() == 0:
        for k, word in enumerate(tagged):
            lw.atomic.store(tree.states[start + k], word)


def _read(tree: Tree, level: int, node: int) -> tuple[Any, bool]:
    """The node's value, which means nothing unless it is ready."""
    wide = tree.states.dtype is u64
    count = len(to_words(tree.like)) * (1 if wide else 2)
    start = _place(tree, level, node) * count
    tagged = [lw.atomic.load(tree.states[start + k]) for k in range(count)]
    if wide:
        words = [u32(word) for word in tagged]
    else:
        words = [tagged[k] & 0xFFFF | tagged[k + 1] << 16 for k in range(0, count, 2)]
    ready = all(u32(word >> (32 if wide else 16)) == tree.epoch for word in tagged)
    return from_words(tuple(words), tree.like), ready


def _place(tree: Tree, level: int, node: int) -> int:
    """Levels lie one after another, leaves first."""
    start, width = 0, tree.tiles
    for _ in rolled(level):
        width = lw.cdiv(width, subgroup.size())
        start += width * subgroup.size()
    return start + node


def _bits() -> int:
    """How many bits of a tile's number each level takes."""
    return subgroup.size().bit_length() - 1
