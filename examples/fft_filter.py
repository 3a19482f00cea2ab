"""Blurs an image with a kernel between two FFTs: cuFFT's through CuPy on `cuda`, and NumPy's elsewhere."""

import importlib
import math
from typing import Any, Literal

import numpy as np

import lanewise as lw
from lanewise import Array, Vector, f32

Complex = Vector[f32, Literal[2]]


@lw.kernel(workgroup=(8, 32))
def damp(spectrum: Array[Complex], width: int, sigma: float) -> None:
    """Multiplies by the transform of a Gaussian."""
    i, j = lw.global_id(0), lw.global_id(1)
    height = len(spectrum)
    u, v = min(i, height - i) / height, j / width
    spectrum[i, j] *= math.exp(-2 * (math.pi * sigma) ** 2 * (u * u + v * v))


def blur(xp: Any, image: Any, sigma: float) -> Any:
    """`xp` is CuPy or NumPy. With CuPy, all three steps are queued on its current stream, with no copy."""
    spectrum = xp.ascontiguousarray(xp.fft.rfft2(image))
    pairs = spectrum.view(xp.float32).reshape(*spectrum.shape, 2)
    damp.over(spectrum.shape)(pairs, image.shape[1], sigma)
    return xp.fft.irfft2(spectrum, image.shape)


def main() -> None:
    xp = importlib.import_module("cupy") if lw.device().name == "cuda" else np
    point = xp.zeros((96, 128), xp.float32)
    point[48, 64] = 1
    sigma = 3.0
    peak = float(blur(xp, point, sigma).max())
    print(f"a blurred point peaks at {peak:.6f}, and a Gaussian at {1 / (2 * math.pi * sigma**2):.6f}")


if __name__ == "__main__":
    main()
