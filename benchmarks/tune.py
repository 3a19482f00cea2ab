"""Times the library's cases under other rows than those in `lanewise.algorithms.tuning`.

    python benchmarks/tune.py "cuda scan threads=128,256 words=28,44 home=shared" "vulkan sort words=12,20"

Each sweep is a device, a case of `workloads.py`, and the values to try for fields of `Tuning`. Several
processes compile at once, and then time one after another.
"""

import argparse
import functools
import itertools
import multiprocessing

from harness import duration, measure
from workloads import CASES, device_clock, digest

import lanewise as lw
from lanewise.algorithms import tuning


def trials(sweep):
    device, case, *fields = sweep.split()
    choices = {name: values.split(",") for name, _, values in (field.partition("=") for field in fields)}
    for values in itertools.product(*choices.values()):
        yield (
            device,
            case,
            {name: int(v) if v.isdigit() else v for name, v in zip(choices, values, strict=True)},
        )


def work(share, shrink, compiled, turn):
    clock = functools.cache(lambda device: device_clock(device, 1024 >> min(shrink, 10)))

    @functools.lru_cache(1)
    def inputs(device, name, power):
        with device:
            return CASES[name].inputs(1 << power)

    def run(trial, timed):
        device, case = lw.device(trial[0]), CASES[trial[1]]
        arrays = inputs(device, trial[1], case.power - shrink if timed else 16)
        with tuning.override(device, case.tuned_by, **trial[2]):
            result = case.run(*arrays)
            found = digest(result[-1] if isinstance(result, tuple) else result)
            del result
            if timed:
                seconds = measure(lambda: case.run(*arrays), clock(device), repeats=5, warmup=1)
                print(*trial, duration(seconds), f"digest {found:08x}", flush=True)
        clock(device)(lambda: None)

    usable = []
    for trial in share:
        try:
            run(trial, False)
            usable.append(trial)
        except Exception as error:  # The others would wait for this process for ever.
            print(*trial, repr(error)[:200], flush=True)
    compiled.wait()
    with turn:
        for trial in usable:
            run(trial, True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweeps", nargs="+")
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument("--shrink", type=int, default=0, help="halve every length so many times")
    options = parser.parse_args()
    everything, count = [trial for sweep in options.sweeps for trial in trials(sweep)], options.processes
    context = multiprocessing.get_context("spawn")
    compiled, turn = context.Barrier(count), context.Lock()
    shares = [
        everything[len(everything) * k // count : len(everything) * (k + 1) // count] for k in range(count)
    ]
    workers = [context.Process(target=work, args=(share, options.shrink, compiled, turn)) for share in shares]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main()
