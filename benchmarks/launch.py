"""The host's time for a launch, against CuPy's, and for a first call with a cold cache, against Triton's.

Other devices are compared with cuda.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import traceback

import numpy as np
from harness import Table, race, wall_clock

import lanewise as lw
from lanewise import Array, f32

SIZE = 256
LAUNCHES = 500
"""In one timing: few enough that the driver's queue never fills."""

GOALS = {"vulkan": 1 / 3}

PEER = 'extern "C" __global__ void add(const float* a, float* b) { b[threadIdx.x] += a[threadIdx.x]; }'


def add(a: Array[f32], b: Array[f32]):
    i = lw.global_id()
    b[i] += a[i]


def launches(device, checked):
    """Gives work that queues launches, and a function that waits for them and gives the result."""
    kernel = lw.kernel(workgroup=SIZE, checked=checked)(add)
    a, b = lw.full(SIZE, 1, f32, device=device), lw.zeros(SIZE, f32, device=device)

    def work():
        for _ in range(LAUNCHES):
            kernel[1](a, b)

    return work, b.numpy


def cupy_launches():
    import cupy

    kernel = cupy.RawKernel(PEER, "add")
    a, b = cupy.asarray(np.ones(SIZE, np.float32)), cupy.asarray(np.zeros(SIZE, np.float32))

    def work():
        for _ in range(LAUNCHES):
            kernel((1,), (SIZE,), (a, b))

    return work, b.get


def host_clock(contestant):
    work, result = contestant
    before = result()
    seconds = wall_clock(work)
    np.testing.assert_array_equal(result(), before + LAUNCHES)
    return seconds / LAUNCHES


def first_call_of_lanewise(name):
    """Opening a GPU also imports the compiler, while it waits for the driver."""
    device = lw.device(name)
    a, b = (lw.asarray(np.ones(SIZE, np.float32), device=device) for _ in range(2))
    device.synchronize()
    seconds = wall_clock(lambda: (lw.kernel(add)[1](a, b), device.synchronize()))
    np.testing.assert_array_equal(b.numpy(), 2)
    return seconds


def first_call_of_triton():
    global tl  # Triton looks names up in the module.
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def add(a, b):
        i = tl.arange(0, 256)
        tl.store(b + i, tl.load(b + i) + tl.load(a + i))

    a, b = (torch.ones(SIZE).cuda() for _ in range(2))
    torch.cuda.synchronize()
    seconds = wall_clock(lambda: (add[(1,)](a, b), torch.cuda.synchronize()))
    np.testing.assert_array_equal(b.cpu().numpy(), 2)
    return seconds


def first_call(name):
    """In a new process, whose caches are all empty."""
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["LANEWISE_CACHE", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"], folder)
        command = [sys.executable, __file__, "--first-call", name]
        return float(subprocess.check_output(command, env=os.environ | caches, timeout=60).split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", nargs="+", default=["cuda"], help="default: cuda")
    parser.add_argument("--only", choices=["launch", "first"], help="default: both")
    parser.add_argument("--first-call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if name := options.first_call:
        print(first_call_of_triton() if name == "triton" else first_call_of_lanewise(name))
        return

    def launch_row(name, checked):
        title, ours = f"launch on {name}{', checked' if checked else ''}", launches(lw.device(name), checked)
        if name == "cuda":
            peer, theirs, goal = "CuPy RawKernel", cupy_launches(), 1 / 1.25
        else:
            peer, theirs, goal = "Lanewise on cuda", launches(lw.device("cuda"), checked), GOALS.get(name)
        seconds, peer_seconds = race(ours, theirs, clock=host_clock)
        table.add(title, seconds, peer, peer_seconds, goal)

    def first_call_row(name):
        seconds, peer_seconds = first_call(name), None
        try:
            peer_seconds = first_call("triton") if name == "cuda" else None
        finally:
            table.add(f"first call on {name}", seconds, peer_seconds and "Triton", peer_seconds, goal=10)

    table, failures = Table("Launches from Python", lw.device("cuda")), []
    rows = {"launch": [(launch_row, False), (launch_row, True)], "first": [(first_call_row,)]}
    for name in options.device:
        for row, *arguments in rows.get(options.only, rows["launch"] + rows["first"]):
            try:
                row(name, *arguments)
            except Exception:
                failures.append(traceback.format_exc(limit=-3))
    table.show()
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
