"""Every sequentially consistent interleaving of a launch's workgroups at their atomics, depth first."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from lanewise.check import schedule as seeded
from lanewise.check.clocks import release_signature
from lanewise.check.graph import Graph
from lanewise.check.lanes import Array
from lanewise.check.machine import Frame, Launch, Snapshot
from lanewise.check.progress import Progress, hang, sure_to_run, turns
from lanewise.check.shadow import Shadow
from lanewise.errors import CheckError

MAX_WORKGROUPS = 24
"""Any subset of the workgroups may have started, so more than this have too many states to begin on."""
MAX_BYTES = 1 << 30
"""Of the states along one interleaving, which are all held at once."""
_NO_MOMENTS = np.zeros(0, np.int64)


class _State(NamedTuple):
    frames: dict[int, Frame]
    """Of the workgroups that have started."""
    digests: dict[int, bytes]
    snapshot: Snapshot

    def arrays(self, group: int) -> dict[int, int]:
        """The sizes, by identity, of the arrays that a turn of one workgroup may replace."""
        arrays = [array for data, unset, _ in self.snapshot.memory.values() for array in (data, unset)]
        shadows = list(self.snapshot.shadows.values())
        if frame := self.frames.get(group):
            arrays += frame.values
            for private in frame.memories.values():
                arrays += [private.data, private.poison]
                shadows.append(private.shadow)
        arrays += [history.latest for shadow in shadows if shadow for history in shadow.histories.values()]
        return {id(array): array.nbytes for array in arrays if array is not None}


class _Visit(NamedTuple):
    node: int
    state: _State
    untried: Iterator[int]
    held: int
    """The bytes that the path up to here takes."""


def run(launch: Launch, progress: Progress, max_states: int) -> None:
    if launch.groups > MAX_WORKGROUPS:
        seeded.run(launch, progress, max_states)
        raise _inconclusive(
            launch, f"{launch.groups:,} workgroups, and a search takes at most {MAX_WORKGROUPS}"
        )
    graph, start = Graph(), _State({}, {}, launch.save())
    node, unfinished = _node_of(graph, launch, progress, start)
    path = [_Visit(node, start, iter(unfinished), 0)]
    schedule: list[int] = []
    depth_of: dict[int, int] = {}
    seen: set[Hashable] = set()
    outcome: Snapshot | None = None
    while path and len(seen) <= max_states and path[-1].held <= MAX_BYTES:
        visit = path[-1]
        depth_of.setdefault(visit.node, len(path) - 1)
        del schedule[len(path) - 1 :]
        if (group := next(visit.untried, None)) is None:
            if depth_of[path.pop().node] == len(path):
                del depth_of[visit.node]
            continue
        schedule.append(group)
        state = _take_turn(launch, visit.state, schedule)
        node, unfinished = _node_of(graph, launch, progress, state)
        graph.edges[visit.node][group] = node
        if node in depth_of and graph.sure[node] <= set(schedule[depth_of[node] :]):
            break
        # A state is explored again if it was reached with other accesses or orderings, which may race.
        if (key := (node, _history(launch, state))) not in seen:
            seen.add(key)
            state, old = state._replace(snapshot=launch.save()), visit.state.arrays(group)
            new = sum(size for identity, size in state.arrays(group).items() if identity not in old)
            path.append(_Visit(node, state, iter(unfinished), visit.held + new))
            if not unfinished:
                outcome = outcome or state.snapshot

    if found := graph.fair_cycle():
        raise _replay(launch, progress, start.snapshot, *found)
    if len(seen) > max_states:
        raise _inconclusive(launch, f"more than max_states={max_states:,} states")
    if path:
        raise _inconclusive(launch, f"an interleaving whose states take more than {MAX_BYTES >> 20:,} MiB")
    assert outcome is not None
    launch.restore(outcome)


def _inconclusive(launch: Launch, what: str) -> CheckError:
    name = launch.program.kernel.name
    return CheckError("inconclusive", f"the search did not finish: this launch of {name} has {what}")


def _node_of(graph: Graph, launch: Launch, progress: Progress, state: _State) -> tuple[int, list[int]]:
    """With the workgroups that have not finished."""
    unfinished = [g for g in range(launch.groups) if g not in state.frames or not state.frames[g].finished]
    key = (launch.digest(), *map(state.digests.get, range(launch.groups)))
    node = graph.nodes.setdefault(key, len(graph.nodes))
    if node == len(graph.edges):
        resident, highest = state.frames.keys() & unfinished, max(state.frames, default=-1)
        graph.edges.append({})
        graph.sure.append(
            frozenset(sure_to_run(progress, iter(unfinished), resident, highest) if unfinished else ())
        )
    return node, unfinished


def _take_turn(launch: Launch, state: _State, schedule: list[int]) -> _State:
    group = schedule[-1]
    launch.restore(state.snapshot)
    frame = state.frames[group].copy() if group in state.frames else Frame(launch, group)
    try:
        frame.advance()
    except CheckError as finding:
        raise CheckError(
            finding.kind, f"{finding}\nSchedule, an atomic a turn: {turns(launch, schedule)}."
        ) from None
    return _State(state.frames | {group: frame}, state.digests | {group: frame.digest()}, state.snapshot)


def _history(launch: Launch, state: _State) -> int:
    """Equal for two ways to one state after which the race detector would say the same."""
    running = [frame for _, frame in sorted(state.frames.items()) if not frame.finished]
    shadows: dict[Hashable, Shadow | None] = {a.address: shadow for a, shadow in launch.shadows.items()}
    shadows |= {(f.first, memory): own.shadow for f in running for memory, own in f.memories.items()}
    watching = {owner: shadow for owner, shadow in shadows.items() if shadow}
    summaries = {
        (owner, kind): history.summary(launch.stamps)
        for owner, shadow in watching.items()
        for kind, history in shadow.histories.items()
    }
    if not summaries and not launch.program.synchronises:
        return 0
    moments = np.unique(np.concatenate([_NO_MOMENTS, *(summary.moments for summary in summaries.values())]))

    def ranks(group: int, times: Array) -> bytes:
        return moments.searchsorted(times.astype(np.int64) | group << 32, "right").tobytes()

    accesses = {(key, s.digest, moments.searchsorted(s.moments).tobytes()) for key, s in summaries.items()}
    releases = {(owner, release_signature(s.released, ranks)) for owner, s in watching.items() if s.released}
    clocks = [frame.clocks.signature(ranks) for frame in running if frame.clocks]
    return hash((frozenset(accesses), frozenset(releases), *clocks))


def _replay(
    launch: Launch, progress: Progress, start: Snapshot, prefix: list[int], cycle: list[int]
) -> CheckError:
    launch.restore(start)
    frames = {group: Frame(launch, group) for group in set(prefix)}
    for group in prefix:
        frames[group].advance()
    resident = {group: frame for group, frame in frames.items() if not frame.finished}
    unstarted = [group for group in range(launch.groups) if group not in frames]
    return hang(launch, progress, resident, unstarted, prefix, cycle)
