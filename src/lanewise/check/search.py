"""Every sequentially consistent interleaving of a launch's workgroups at their atomics.

States form a graph whose edges are turns. Workgroups start and finish only once, so those that are sure to
run are the same throughout a strongly connected component, and there is a hang exactly if some component has
an edge of each of them, and at least one edge.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from lanewise.check.clocks import release_signature
from lanewise.check.lanes import Array
from lanewise.check.machine import Frame, Launch, Snapshot
from lanewise.check.progress import Progress, hang, sure_to_run, turns
from lanewise.check.shadow import Shadow
from lanewise.errors import CheckError

_NO_MOMENTS = np.zeros(0, np.int64)


class _State(NamedTuple):
    frames: dict[int, Frame]
    """Of the workgroups that have started."""
    digests: dict[int, bytes]
    snapshot: Snapshot


class _Visit(NamedTuple):
    node: int
    state: _State
    untried: Iterator[int]


class _Graph:
    def __init__(self) -> None:
        self.nodes: dict[Hashable, int] = {}
        self.edges: list[dict[int, int]] = []
        """By node: where a turn of each workgroup leads."""
        self.sure: list[set[int]] = []

    def components(self) -> Iterator[set[int]]:
        """Tarjan's algorithm, with a stack of its own."""
        rank, low, pending = {0: 0}, {0: 0}, [0]
        path = [(0, iter(self.edges[0].values()))]
        while path:
            node, successors = path[-1]
            for successor in successors:
                if successor not in rank:
                    rank[successor] = low[successor] = len(rank)
                    pending.append(successor)
                    path.append((successor, iter(self.edges[successor].values())))
                    break
                if successor in low:
                    low[node] = min(low[node], rank[successor])
            else:
                path.pop()
                if low[node] < rank[node]:
                    low[path[-1][0]] = min(low[path[-1][0]], low[node])
                    continue
                component = set()
                while node in low:
                    component.add(pending[-1])
                    del low[pending.pop()]
                yield component

    def route(self, start: int, arrived: Callable[[int], bool]) -> tuple[int, list[int]]:
        """The nearest node that will do, and the turns that lead there."""
        came_from: dict[int, tuple[int, int]] = {}
        queue = deque([start])
        while not arrived(goal := queue.popleft()):
            for group, successor in self.edges[goal].items():
                if successor not in came_from:
                    came_from[successor] = goal, group
                    queue.append(successor)
        node, groups = goal, []
        while node != start:
            node, group = came_from[node]
            groups.append(group)
        return goal, groups[::-1]

    def fair_cycle(self) -> tuple[list[int], list[int]] | None:
        """The turns that lead to a hang, and those that then repeat."""
        for component in self.components():
            inner: dict[int, set[int]] = {}
            for node in component:
                for group, successor in self.edges[node].items():
                    if successor in component:
                        inner.setdefault(group, set()).add(node)
            sure = self.sure[min(component)]
            if inner and sure <= inner.keys():
                entry, prefix = self.route(0, component.__contains__)
                node, cycle = entry, []
                for group in sorted(sure) or [min(inner)]:
                    node, groups = self.route(node, inner[group].__contains__)
                    node, cycle = self.edges[node][group], [*cycle, *groups, group]
                return prefix, cycle + self.route(node, entry.__eq__)[1]
        return None


def run(launch: Launch, progress: Progress, max_states: int) -> None:
    graph = _Graph()
    start = _State({}, {}, launch.save())
    path: list[_Visit] = []
    schedule: list[int] = []
    depth_of: dict[int, int] = {}
    seen: set[Hashable] = set()
    outcome: Snapshot | None = None

    def node_of(state: _State) -> tuple[int, list[int]]:
        unfinished = [
            g for g in range(launch.groups) if g not in state.frames or not state.frames[g].finished
        ]
        node = graph.nodes.setdefault((launch.digest(), frozenset(state.digests.items())), len(graph.nodes))
        if node == len(graph.edges):
            resident, highest = state.frames.keys() & unfinished, max(state.frames, default=-1)
            graph.edges.append({})
            graph.sure.append(
                sure_to_run(progress, iter(unfinished), resident, highest) if unfinished else set()
            )
        return node, unfinished

    node, unfinished = node_of(start)
    path.append(_Visit(node, start, iter(unfinished)))
    while path and len(seen) <= max_states:
        visit = path[-1]
        depth_of.setdefault(visit.node, len(path) - 1)
        del schedule[len(path) - 1 :]
        if (group := next(visit.untried, None)) is None:
            if depth_of[path.pop().node] == len(path):
                del depth_of[visit.node]
            continue
        schedule.append(group)
        state = _take_turn(launch, visit.state, schedule)
        node, unfinished = node_of(state)
        graph.edges[visit.node][group] = node
        if node in depth_of and graph.sure[node] <= set(schedule[depth_of[node] :]):
            break
        if (key := (node, _history(launch, state))) not in seen:
            # A state is explored again if it was reached with other accesses or orderings, which may race.
            seen.add(key)
            state = state._replace(snapshot=launch.save())
            path.append(_Visit(node, state, iter(unfinished)))
            if not unfinished:
                outcome = outcome or state.snapshot

    if found := graph.fair_cycle():
        raise _replay(launch, progress, start.snapshot, *found)
    if path:
        raise CheckError(
            "inconclusive",
            f"{launch.program.kernel.name} has more than max_states={max_states:,} states, and the rest were "
            "not explored: raise max_states, or launch fewer workgroups",
        )
    assert outcome is not None
    launch.restore(outcome)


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
