"""The classic single-pass scan, whose look-back spins, under the checker.

Each tile waits for the tiles before it. That is safe on a GPU which keeps running every workgroup that it has
started ("obe"), and it hangs on one that promises nothing ("unfair"). `lanewise.algorithms.inclusive_scan`
does a late tile's work itself instead of waiting, so it is safe on both.

    python examples/spinning_scan.py
"""

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from lanewise import Array, i32

TILE = 256
NOTHING, TOTAL, PREFIX = range(3)
"""What a tile has published: its own total, or the sum of all up to its end."""


@lw.kernel(workgroup=TILE)
def spinning_scan(
    x: Array[i32], out: Array[i32], ticket: Array[i32], flags: Array[i32], sums: Array[i32]
) -> None:
    leads = lw.local_id() == 0
    # Tiles go to workgroups in the order they start, so that none waits for one that has not.
    tile = lw.workgroup.broadcast_first(lw.atomic.add(ticket[0], 1) if leads else i32(0))
    i = tile * TILE + lw.local_id()
    within = lw.workgroup.inclusive_sum(x[i] if i < len(x) else i32(0))
    total = lw.workgroup.broadcast(within, TILE - 1)

    before = i32(0)
    if leads:
        sums[tile, TOTAL] = total
        lw.atomic.store(flags[tile], TOTAL, order="release")
        for earlier in range(tile - 1, -1, -1):
            while (flag := lw.atomic.load(flags[earlier], order="acquire")) == NOTHING:
                pass
            before += sums[earlier, flag]
            if flag == PREFIX:
                break
        sums[tile, PREFIX] = before + total
        lw.atomic.store(flags[tile], PREFIX, order="release")
    before = lw.workgroup.broadcast_first(before)
    if i < len(x):
        out[i] = before + within


def scan(x: NDArray[np.int32]) -> NDArray[np.int32]:
    tiles, out = lw.cdiv(len(x), TILE), np.empty_like(x)
    spinning_scan[tiles](x, out, lw.zeros(1, i32), lw.zeros(tiles, i32), lw.empty((tiles, 3), i32))
    return out


def main() -> None:
    x = np.random.default_rng(0).integers(0, 100, 10 * TILE, dtype=np.int32)
    for progress in "obe", "unfair":
        try:
            with lw.device("check", progress=progress):
                assert np.array_equal(scan(x), np.cumsum(x))
            print(f"{progress}: clean\n")
        except lw.CheckError as finding:
            print(f"{progress}: {finding.kind}\n{finding}")


if __name__ == "__main__":
    main()
