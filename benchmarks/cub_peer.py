"""CUB, built with nvcc at first use and called on Lanewise's `cuda` arrays."""

import ctypes
import functools
import hashlib
import subprocess
from pathlib import Path

import lanewise as lw

SOURCE = Path(__file__).with_suffix(".cu")
BUILD = SOURCE.parents[1] / "build"


def build(arch):
    path = BUILD / f"cub_peer-{arch}-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]}.so"
    if not path.exists():
        BUILD.mkdir(exist_ok=True)
        subprocess.run(
            ["nvcc", "-O3", f"-arch={arch}", "-shared", "-Xcompiler=-fPIC", SOURCE, "-o", path], check=True
        )
    return path


@functools.cache
def _library():
    return ctypes.CDLL(build(lw.device("cuda")._runtime.target.arch))


def prepare(name, inputs, outputs, waits=False):
    """A function that queues CUB's `name`, with its scratch allocated beforehand.

    If it `waits`, it also fetches the result's length.
    """
    function, size = getattr(_library(), name), ctypes.c_size_t()
    count = lw.empty(1, lw.i32, "cuda")
    arrays = (inputs[0], inputs[-1], outputs[0], outputs[-1], count)
    pointers = [ctypes.c_void_p(array.address) for array in arrays]

    def call(scratch):
        if status := function(ctypes.c_void_p(scratch), ctypes.byref(size), len(arrays[0]), *pointers):
            raise RuntimeError(f"CUB's {name} failed with CUDA error {status}")

    call(None)
    scratch = lw.empty(size.value, lw.u8, "cuda")
    return (lambda: (call(scratch.address), count.item())) if waits else lambda: call(scratch.address)
