"""The states of a launch as a graph whose edges are turns.

Workgroups start and finish only once, so those that are sure to run are the same throughout a strongly
connected component. There is a hang exactly if some component has an edge of each of them, and at least one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator


class Graph:
    def __init__(self) -> None:
        self.nodes: dict[Hashable, int] = {}
        self.edges: list[dict[int, int]] = []
        """By node: where a turn of each workgroup leads."""
        self.sure: list[frozenset[int]] = []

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
                node = entry
                cycle: list[int] = []
                for group in sorted(sure) or [min(inner)]:
                    node, groups = self.route(node, inner[group].__contains__)
                    node, cycle = self.edges[node][group], [*cycle, *groups, group]
                return prefix, cycle + self.route(node, entry.__eq__)[1]
        return None
