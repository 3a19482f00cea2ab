"""The peak memory of a Dask worker under each algorithm, and again with ten times the chunks.

Each figure comes from new worker processes. The input is made as it is needed, and the result is dropped.
"""

import argparse
import logging
import os
import resource
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from harness import markdown

import lanewise.dask as lwd

ALGORITHMS = {
    "inclusive_scan": lwd.inclusive_scan,
    "reduce": lwd.reduce,
    "select": lambda x: lwd.select(x, lambda value: value % 2 == 0),
    "histogram": lambda x: lwd.histogram(x, 256, (0, 2**32)),
    "sort": lwd.sort,
}
MIB = 2**20


def run(algorithm, chunks, length):
    x = da.random.default_rng(0).integers(0, 2**32, chunks * length, np.uint32, chunks=length)
    algorithm(x).sum().compute()


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(algorithm, chunks, options):
    """The most memory that any worker has had, and the seconds."""
    with (
        LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            memory_limit=options.limit * MIB,
            env={"LANEWISE_DEVICE": options.device},
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        workers, began = client.run(os.getpid), time.perf_counter()
        run(algorithm, chunks, options.chunk * MIB // 4)
        seconds = time.perf_counter() - began
        assert client.run(os.getpid) == workers, "a worker ran out of memory and was restarted"
        return max(client.run(peak).values()), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="*", default=ALGORITHMS, help=", ".join(ALGORITHMS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--chunks", type=int, default=32, help="in the smaller run")
    parser.add_argument("--chunk", type=int, default=8, help="MiB")
    parser.add_argument("--limit", type=int, default=512, help="MiB for each worker")
    options = parser.parse_args()
    counts = options.chunks, 10 * options.chunks
    rows = [("Algorithm", *(f"{n} chunks, {n * options.chunk:,} MiB" for n in counts), "Growth", "Seconds")]
    for name in options.algorithms:
        measure(ALGORITHMS[name], 4, options)  # Fills the disk cache, so that neither run compiles.
        (few, short), (many, long) = (measure(ALGORITHMS[name], count, options) for count in counts)
        peaks = (f"{size / MIB:.0f} MiB" for size in (few, many))
        rows.append((f"`{name}`", *peaks, f"{many / few:.2f}x", f"{short:.0f}, {long:.0f}"))
    print(f"{options.workers} workers of {options.limit} MiB on {options.device}\n\n{markdown(rows)}")


if __name__ == "__main__":
    main()
