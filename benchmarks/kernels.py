"""Everyday kernels, against the same algorithms written in CUDA C++ and run by CuPy.

With several devices, the others are compared with the first.
"""

import argparse
import math
import traceback
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from harness import Table, measure, race

import lanewise as lw
from lanewise import Array, Vector, f32

TILE = 32
BODIES = 256
SOFTENING = 0.01
NEIGHBOURS = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
GOALS = {"vulkan": 0.9, "opencl": 0.85, "webgpu": 0.85}
"""The least speed over that of cuda. For the last two it is asked of the kernels that memory limits."""
BATCH = 5
"""Launches in one timing, so that the device is seldom left waiting for the host."""

PEERS = f"constexpr int TILE = {TILE}, BODIES = {BODIES}; constexpr float SOFTENING = {SOFTENING}f;"
PEERS += """
extern "C" __global__ void saxpy(float a, const float* __restrict__ x, float* __restrict__ y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

extern "C" __global__ void stencil(const float* __restrict__ x, float* __restrict__ out, int n) {
  int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
  if (0 < i && i < n - 1 && 0 < j && j < n - 1) {
    int at = i * n + j;
    out[at] = 0.2f * (x[at] + x[at - n] + x[at + n] + x[at - 1] + x[at + 1]);
  }
}

extern "C" __global__ void __launch_bounds__(TILE * TILE)
matmul(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ out, int n) {
  __shared__ float left[TILE][TILE], right[TILE][TILE];
  int row = threadIdx.y, column = threadIdx.x, i = blockIdx.y * TILE + row, j = blockIdx.x * TILE + column;
  float total = 0;
  for (int start = 0; start < n; start += TILE) {
    left[row][column] = a[i * n + start + column];
    right[row][column] = b[(start + row) * n + j];
    __syncthreads();
    for (int k = 0; k < TILE; k++) total += left[row][k] * right[k][column];
    __syncthreads();
  }
  out[i * n + j] = total;
}

extern "C" __global__ void __launch_bounds__(BODIES)
nbody(const float4* __restrict__ bodies, float4* __restrict__ out, int n) {
  __shared__ float4 tile[BODIES];
  int i = blockIdx.x * BODIES + threadIdx.x;
  float4 me = bodies[i];
  float ax = 0, ay = 0, az = 0;
  for (int start = 0; start < n; start += BODIES) {
    tile[threadIdx.x] = bodies[start + threadIdx.x];
    __syncthreads();
    for (int k = 0; k < BODIES; k++) {
      float4 other = tile[k];
      float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
      float inverse = rsqrtf(SOFTENING + dx * dx + dy * dy + dz * dz);
      float pull = other.w * inverse * inverse * inverse;
      ax += dx * pull, ay += dy * pull, az += dz * pull;
    }
    __syncthreads();
  }
  out[i] = make_float4(ax, ay, az, 0);
}
"""


def saxpy(a: f32, x: Array[f32], y: Array[f32]):
    i = lw.global_id()
    y[i] = a * x[i] + y[i]


def stencil(x: Array[f32], out: Array[f32]):
    i, j = lw.global_id(0), lw.global_id(1)
    if 0 < i < x.shape[0] - 1 and 0 < j < x.shape[1] - 1:
        out[i, j] = 0.2 * (x[i, j] + x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1])


def matmul(a: Array[f32], b: Array[f32], out: Array[f32]):
    left, right = lw.shared(f32, (TILE, TILE)), lw.shared(f32, (TILE, TILE))
    row, column = lw.local_id(0), lw.local_id(1)
    i, j = lw.global_id(0), lw.global_id(1)
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        left[row, column] = a[i, start + column]
        right[row, column] = b[start + row, j]
        lw.workgroup.barrier()
        for k in range(TILE):
            total += left[row, k] * right[k, column]
        lw.workgroup.barrier()
    out[i, j] = total


Body = Vector[f32, 4]


def nbody(bodies: Array[Body], out: Array[Body]):
    tile = lw.shared(Body, BODIES)
    i = lw.global_id()
    me = bodies[i]
    ax, ay, az = 0.0, 0.0, 0.0
    for start in range(0, len(bodies), BODIES):
        tile[lw.local_id()] = bodies[start + lw.local_id()]
        lw.workgroup.barrier()
        for k in range(BODIES):
            other = tile[k]
            dx, dy, dz = other.x - me.x, other.y - me.y, other.z - me.z
            inverse = lw.rsqrt(SOFTENING + dx * dx + dy * dy + dz * dz)
            pull = other.w * inverse * inverse * inverse
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        lw.workgroup.barrier()
    out[i] = Vector(ax, ay, az, f32(0))


@dataclass
class Case:
    title: str
    function: Callable
    workgroup: tuple[int, ...]
    grid: tuple[int, ...]
    arguments: tuple
    """The last is the output."""
    sample: tuple | slice
    expected: np.ndarray
    """That sample of the output, computed in double."""
    also_checked: bool = False
    fast_math: bool = False

    def kernel(self, checked):
        return lw.kernel(workgroup=self.workgroup, checked=checked, fast_math=self.fast_math)(self.function)

    def place(self, asarray):
        return [asarray(value) if isinstance(value, np.ndarray) else value for value in self.arguments]

    def verify(self, output):
        error = np.linalg.norm(output[self.sample] - self.expected) / np.linalg.norm(self.expected)
        if not error < 1e-4:
            raise AssertionError(f"{self.title} is wrong: the relative error is {error:.2g}")


def cases(small):
    rng = np.random.default_rng(0)
    pool = rng.random(2**16 if small else 2**26, np.float32)

    n, sample = len(pool), np.s_[::-1021]
    x, y = pool, pool[::-1].copy()
    expected = 2.5 * x[sample].astype(float) + y[sample]
    arguments = np.float32(2.5), x, y
    yield Case(f"saxpy of {n:,}", saxpy, (256,), (n,), arguments, sample, expected, also_checked=True)

    n = math.isqrt(len(pool))
    x, rows = pool.reshape(n, n), np.linspace(1, n - 2, 50).astype(int)
    expected = 0.2 * sum(x[rows + i, 1 + j : n - 1 + j].astype(float) for i, j in NEIGHBOURS)
    arguments, sample = (x, np.zeros_like(x)), np.s_[rows, 1:-1]
    yield Case(
        f"stencil of {n} x {n}", stencil, (8, 32), (n, n), arguments, sample, expected, also_checked=True
    )

    n, sample = 128 if small else 2048, np.s_[::-61]
    a, b = pool[: 2 * n * n].reshape(2, n, n) - np.float32(0.5)
    expected = a[sample].astype(float) @ b
    yield Case(
        f"matmul of {n} x {n}", matmul, (TILE, TILE), (n, n), (a, b, np.zeros_like(a)), sample, expected
    )

    n = 1024 if small else 2**17
    bodies, sample = pool[: 4 * n].reshape(n, 4), np.s_[:: 1 - n // 16, :3]
    apart = bodies[:, :3].astype(float) - bodies[sample][:, None]
    expected = (apart * (bodies[:, 3] * (SOFTENING + (apart**2).sum(-1)) ** -1.5)[..., None]).sum(1)
    # CuPy compiles with subnormals flushed, which shortens `rsqrtf` just as `fast_math` does.
    arguments = bodies, np.zeros_like(bodies)
    yield Case(f"n-body of {n:,}", nbody, (BODIES,), (n,), arguments, sample, expected, fast_math=True)


def batch(launch, *arguments):
    def work():
        for _ in range(BATCH):
            launch(*arguments)

    return work


def ours(case, device, checked):
    arguments = case.place(lambda array: lw.asarray(array, device=device))
    launch = case.kernel(checked).over(case.grid)
    launch(*arguments)
    case.verify(arguments[-1].numpy())
    return batch(launch, *arguments)


def peer(case):
    import cupy

    arguments = case.place(cupy.asarray)
    groups = [n // size for n, size in zip(case.grid, case.workgroup, strict=True)]
    call = tuple(groups[::-1]), case.workgroup[::-1], (*arguments, np.int32(case.grid[0]))
    launch = cupy.RawKernel(PEERS, case.function.__name__)
    launch(*call)
    case.verify(arguments[-1].get())
    return batch(launch, *call)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", nargs="+", default=["cuda"], help="default: cuda")
    parser.add_argument("--small", action="store_true", help="tiny inputs, to try the script")
    options = parser.parse_args()
    failures = []

    def attempt(function, *arguments):
        """Gives None on a failure, so that it costs only its own row."""
        try:
            return function(*arguments)
        except Exception:
            failures.append(traceback.format_exc(limit=-3))
            return None

    def row(case, device, checked, rival, first_seconds):
        title, work = case.title + (", checked" if checked else ""), ours(case, device, checked)
        if device.name == "cuda" and rival:
            seconds, theirs = (
                total / BATCH for total in race(work, rival, clock=device.runtime.time, repeats=7)
            )
            tables[device].add(title, seconds, "CUDA C++", theirs, goal=0.9 if checked else 0.95)
        else:
            seconds = measure(work, clock=device.runtime.time, repeats=7) / BATCH
            goal = GOALS.get(device.name) if case.also_checked or device.name == "vulkan" else None
            tables[device].add(title, seconds, first_seconds and devices[0].name, first_seconds, goal)
        return seconds

    devices = [device for name in options.device if (device := attempt(lw.device, name))]
    tables = {device: Table("Everyday kernels", device) for device in devices}
    for case in cases(options.small):
        rival = attempt(peer, case) if any(device.name == "cuda" for device in devices) else None
        for checked in (False, True) if case.also_checked else (False,):
            seconds = []
            for device in devices:
                seconds.append(attempt(row, case, device, checked, rival, seconds[0] if seconds else None))
    for table in tables.values():
        table.show()
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
