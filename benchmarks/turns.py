"""Compiling takes longer than timing, so several processes warm up at once and then time one by one."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor


def take_turns(job, items, processes):
    """Calls `job(item, False)` for all items, and then yields each with `job(item, True)`."""
    count, context = min(processes, len(items)), multiprocessing.get_context("spawn")
    shares = [items[len(items) * k // count : len(items) * (k + 1) // count] for k in range(count)]
    workers = [(ProcessPoolExecutor(1, context), share) for share in shares]
    for warming in [worker.submit(job, item, False) for worker, share in workers for item in share]:
        warming.result()
    for worker, share in workers:
        # It ends, and so frees its device memory, before the next begins.
        with worker:
            for item in share:
                yield item, worker.submit(job, item, True).result()
