"""Breadth-first search whose levels are launched from the device. The host launches one kernel.

Vertices join one queue as they are reached, so each level is a slice of it.

    python examples/bfs.py
"""

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from lanewise import Array, i32

UNREACHED = -1

Integers = NDArray[np.int32]

reached = lw.Global(i32, 1)
"""The length of the queue."""


@lw.kernel
def expand(
    offsets: Array[i32], targets: Array[i32], distances: Array[i32], queue: Array[i32], start: int, level: int
) -> None:
    vertex = queue[start + lw.global_id()]
    for target in targets[offsets[vertex] : offsets[vertex + 1]]:
        if lw.atomic.compare_exchange(distances[target], UNREACHED, level + 1) == UNREACHED:
            queue[lw.atomic.add(reached[0], 1)] = target


@lw.kernel(workgroup=1)
def search(
    offsets: Array[i32], targets: Array[i32], distances: Array[i32], queue: Array[i32], start: int, level: int
) -> None:
    if level == 0:
        distances[queue[0]], reached[0] = 0, 1
    end = reached[0]
    if start < end:
        # These run in this order, once this kernel has ended.
        expand.over(end - start)(offsets, targets, distances, queue, start, level)
        search[1](offsets, targets, distances, queue, end, level + 1)


def distances_from(source: int, offsets: Integers, targets: Integers) -> Integers:
    """In edges, or `UNREACHED`. Those from vertex v lead to `targets[offsets[v] : offsets[v + 1]]`."""
    vertices = len(offsets) - 1
    distances = np.full(vertices, UNREACHED, np.int32)
    search[1](offsets, targets, distances, lw.full(vertices, source, i32), 0, 0)
    return distances


def random_graph(vertices: int, degree: float, seed: int = 0) -> tuple[Integers, Integers]:
    rng = np.random.default_rng(seed)
    offsets = np.cumulative_sum(rng.poisson(degree, vertices), dtype=np.int32, include_initial=True)
    return offsets, rng.integers(0, vertices, offsets[-1], np.int32)


def main() -> None:
    distances = distances_from(0, *random_graph(1_000_000, 4))
    for distance, count in zip(*np.unique(distances, return_counts=True), strict=True):
        print(f"{count:>9,} vertices", "out of reach" if distance == UNREACHED else f"at distance {distance}")


if __name__ == "__main__":
    main()
