"""Products and attention with `lw.tile`, against cuBLAS, Triton, FlashAttention 2 and NumPy's BLAS.

    python benchmarks/matrix_cores.py [--only products attention mma first vulkan cpu]

Lanewise and Triton get the same few shapes of tile, and each is credited with its best. Checks are on.
"""

import argparse
import dataclasses
import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np

import lanewise as lw
from lanewise import Array, Const
from lanewise.host.devices import executor_of, with_target
from lanewise.traits import Ability

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))

# Rows, columns, depth, invocations and stages.
PRODUCTS = [(128, 256, 64, 256, 3), (128, 256, 64, 256, 4), (256, 128, 64, 256, 4), (128, 128, 64, 128, 3)]
WARP_PRODUCTS = [(128, 256, 64, 256, 3), (128, 128, 64, 128, 3)]
VULKAN_PRODUCTS = [(128, 128, 32, 128, 3)]
CPU_PRODUCTS = [(128, 128, 128, 128, 3), (128, 256, 64, 256, 3)]
# By the width of a head: queries, keys, invocations and stages.
ATTENTION = {
    64: [(128, 64, 256, 3), (64, 64, 128, 3), (64, 64, 128, 2), (64, 128, 128, 2)],
    128: [(128, 128, 256, 3), (128, 64, 256, 2), (64, 64, 128, 3), (64, 64, 128, 2)],
}
BAND = 8
"""Workgroups go down this many rows of tiles before they move right, so that they share what is cached."""


def product(a: Array, b: Array, c: Array, BM: Const[int], BN: Const[int], BK: Const[int]) -> None:
    band, within = divmod(lw.workgroup.id(), BAND * lw.cdiv(c.shape[1], BN))
    height = min(lw.cdiv(c.shape[0], BM) - BAND * band, BAND)
    m, n = BM * (BAND * band + within % height), BN * (within // height)
    total = lw.tile.full((BM, BN), 0.0)
    for k in range(0, a.shape[1], BK):
        total += lw.tile.load(a, (m, k), (BM, BK)) @ lw.tile.load(b, (k, n), (BK, BN))
    lw.tile.store(c, (m, n), total)


class Race(NamedTuple):
    work: str
    operations: int
    entrants: dict
    """For "Lanewise" and each peer, the launches of its candidates."""
    clock: object


def our_products(shapes, a, b, c):
    def launch(rows, columns, depth, threads, stages):
        groups = lw.cdiv(c.shape[0], rows) * lw.cdiv(c.shape[1], columns)
        return partial(
            lw.kernel(product, workgroup=threads, stages=stages)[groups], a, b, c, rows, columns, depth
        )

    return [launch(*shape) for shape in shapes]


def triton_products(shapes, a, b, c):
    import triton_peer

    def launch(rows, columns, depth, threads, stages):
        kernel = triton_peer.product[(lw.cdiv(c.shape[0], rows) * lw.cdiv(c.shape[1], columns),)]
        sizes = *c.shape, len(b), *a.stride(), *b.stride(), rows, columns, depth
        return partial(kernel, a, b, c, *sizes, num_warps=threads // 32, num_stages=stages)

    return [launch(*shape) for shape in shapes]


def torch_clock(work, count=4):
    """Launches follow each other with no gap, as in a model. The pause keeps the GPU from throttling."""
    import torch

    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    time.sleep(0.004)
    work()
    start.record()
    for _ in range(count):
        work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / count


def checked(race, output, wanted, tolerance):
    """Compiles each of our candidates, and compares what it gives."""
    for launch in race.entrants["Lanewise"]:
        output[...] = 0
        launch()
        assert abs(output - wanted).max() <= tolerance * abs(wanted).max(), race.work
    for launches in race.entrants.values():
        for launch in launches:
            launch()
    return race


def torch_product(work, dtype, m, n, k, flip="", ours=PRODUCTS, triton=()):
    import torch

    def matrix(rows, columns, is_flipped=False):
        shape = (columns, rows) if is_flipped else (rows, columns)
        made = torch.randn(shape, device="cuda", dtype=getattr(torch, dtype))
        return made.T if is_flipped else made

    a, b, c = matrix(m, k, flip == "A"), matrix(k, n, flip == "B"), matrix(m, n)
    entrants = {"Lanewise": our_products(ours, a, b, c), "cuBLAS": [partial(torch.mm, a, b, out=c)]}
    entrants |= {"Triton": triton_products(triton, a, b, c)} if triton else {}
    return checked(Race(f"{work}, {dtype}", 2 * m * n * k, entrants, torch_clock), c, a @ b, 0.01)


def products(dtype):
    for side in (4096, 8192):
        yield torch_product(f"product of {side:,}^3", dtype, side, side, side, triton=PRODUCTS)
    for flip in "AB":
        yield torch_product(f"4,096^3 with {flip} transposed", dtype, 4096, 4096, 4096, flip)
    yield torch_product("4,000 x 4,104 x 4,072", dtype, 4000, 4104, 4072)


def mma(dtype):
    """As on a card that has no `wgmma`."""
    device = lw.device("cuda")
    target = executor_of(device).target
    traits = target.traits - {Ability.WARPGROUP_PRODUCTS, Ability.TENSOR_MAPS}
    older = with_target(device, dataclasses.replace(target, traits=traits))
    with older:
        race = torch_product("4,096^3 by mma.sync", dtype, 4096, 4096, 4096, ours=WARP_PRODUCTS)

    def clock(work):
        with older:
            return torch_clock(work)

    yield race._replace(clock=clock)


def attention(dtype, heads=64, length=4096):
    import torch
    import triton_peer
    from attention import attend
    from torch.nn.attention import SDPBackend, sdpa_kernel

    def flash(q, k, v, causal):
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            batched = (x.view(4, -1, *x.shape[1:]) for x in (q, k, v))
            return torch.nn.functional.scaled_dot_product_attention(*batched, is_causal=causal).view(q.shape)

    for width, causal in ((64, False), (64, True), (128, False), (128, True)):
        *given, out = torch.randn(4, heads, length, width, device="cuda", dtype=getattr(torch, dtype))
        entrants = {"Lanewise": [], "Triton": [], "FlashAttention 2": [partial(flash, *given, causal)]}
        for rows, keys, threads, stages in ATTENTION[width]:
            kernel = lw.kernel(attend, workgroup=threads, stages=stages, fast_math=True)[
                heads, length // rows
            ]
            entrants["Lanewise"].append(partial(kernel, *given, out, causal, width, rows, keys))
            arguments = *given, out, length, math.log2(math.e) / math.sqrt(width), causal, width, rows, keys
            kernel = triton_peer.attention[length // rows, heads]
            entrants["Triton"].append(partial(kernel, *arguments, num_warps=threads // 32, num_stages=stages))
        work = f"{'causal ' * causal}attention, d = {width}, {dtype}"
        race = Race(work, 4 * heads * length**2 * width // (1 + causal), entrants, torch_clock)
        yield checked(race, out, flash(*given, causal), 0.02)


def vulkan(dtype, side=4096):
    """The peer runs on the same GPU, through CUDA."""
    import torch

    device, element = lw.device("vulkan"), lw.f16 if dtype == "float16" else lw.bf16
    tensors = torch.randn(3, side, side, device="cuda", dtype=getattr(torch, dtype))
    a, b, c = (lw.asarray(x.float().cpu().numpy().astype(element), device=device) for x in tensors)
    peer = partial(torch.mm, tensors[0], tensors[1], out=tensors[2])
    ours, wanted = our_products(VULKAN_PRODUCTS, a, b, c), peer()[-8:].float().cpu().numpy()
    for launch in ours:
        launch()
        assert abs(c[-8:].numpy().astype(np.float32) - wanted).max() <= 0.01 * abs(wanted).max()

    def clock(work):
        return (
            torch_clock(work)
            if work is peer
            else executor_of(device).runtime.time(lambda: [work(), work()]) / 2
        )

    yield Race(f"4,096^3 on vulkan, {dtype}", 2 * side**3, {"Lanewise": ours, "cuBLAS": [peer]}, clock)


def cpu(side=1024):
    a, b, c = np.random.default_rng(0).standard_normal((3, side, side), np.float32)
    ours = our_products(CPU_PRODUCTS, *(lw.asarray(x, device="cpu") for x in (a, b, c)))
    entrants = {"Lanewise": ours, "NumPy": [partial(np.matmul, a, b, out=c)]}

    def clock(work):
        time.sleep(0.15)  # The other's threads spin for a while.
        return harness.measure(work, repeats=5)

    yield Race("1,024^3 on cpu, float32", 2 * side**3, entrants, clock)


def first():
    def clock(who):
        with tempfile.TemporaryDirectory() as empty:
            caches = dict.fromkeys(("LANEWISE_CACHE", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"), empty)
            command = [sys.executable, __file__, "--first-call-of", who()]
            return float(
                subprocess.run(command, env=os.environ | caches, stdout=subprocess.PIPE, check=True).stdout
            )

    yield Race(
        "first product, cold caches", 0, {who: [partial(str, who)] for who in ("Lanewise", "Triton")}, clock
    )


def first_call(who):
    """Imports are not counted, nor is starting CUDA."""
    import torch
    import triton_peer  # noqa: F401

    a, b, c = torch.randn(3, 4096, 4096, device="cuda", dtype=torch.float16)
    (launch,) = (our_products if who == "Lanewise" else triton_products)(PRODUCTS[:1], a, b, c)
    torch.cuda.synchronize()
    return harness.wall_clock(lambda: (launch(), torch.cuda.synchronize()))


BY_TYPE = {"products": products, "attention": attention, "mma": mma, "vulkan": vulkan}
OTHERS = {"cpu": cpu, "first": first}


def prepare(names, dtypes=("float16", "bfloat16")):
    typed = [race for name in names if name in BY_TYPE for dtype in dtypes for race in BY_TYPE[name](dtype)]
    return typed + [race for name in names if name in OTHERS for race in OTHERS[name]()]


def run(races):
    rows = [("Work", "Lanewise", "TFLOP/s", "Speed over each peer's")]
    for work, operations, entrants, clock in races:
        launches = [launch for candidates in entrants.values() for launch in candidates]
        times = iter(harness.race(*launches, clock=clock, repeats=5 if operations else 1, warmup=0))
        best = {who: min(next(times) for _ in candidates) for who, candidates in entrants.items()}
        ours = best.pop("Lanewise")
        ratios = ", ".join(f"{seconds / ours:.2f}x {who}" for who, seconds in best.items())
        rows.append(
            (work, harness.duration(ours), f"{operations / ours / 1e12:.3g}" if operations else "", ratios)
        )
    print(harness.markdown(rows), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=[*BY_TYPE, *OTHERS], default=[*BY_TYPE, *OTHERS])
    parser.add_argument("--first-call-of", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.first_call_of:
        print(first_call(arguments.first_call_of))
    else:
        run(prepare(arguments.only))


if __name__ == "__main__":
    main()
