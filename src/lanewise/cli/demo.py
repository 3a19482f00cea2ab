"""Build the line index of a file on a device, and check it against NumPy.

The index is the byte offset at which each line starts. A line ends after a line feed, or with the file.
"""

from __future__ import annotations

import argparse
import io
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO

import numpy as np
import numpy.typing as npt

import lanewise as lw
from lanewise import Array, Vector, u32

CHUNK = 1 << 28
"""Bytes on the device at a time, so that a file may be larger than its memory, and offsets fit `u32`."""
BLOCK = 16
"""Bytes that one invocation looks at."""

Block = Vector[u32, 4]  # type: ignore[type-arg, valid-type]
Bytes = npt.NDArray[np.uint8]


@lw.func
def line_feeds(block: Vector) -> u32:
    """Bit k says whether byte k is a line feed."""
    found = u32(0)
    for k in lw.unroll(range(4)):
        x = block[k] ^ 0x0A0A0A0A
        zero_bytes = ~(((x & 0x7F7F7F7F) + 0x7F7F7F7F) | x) & 0x80808080
        # The product gathers the top bits of the four bytes into the top four bits.
        found |= (zero_bytes * 0x00204081 >> 28) << 4 * k
    return found


@lw.kernel
def count_lines(text: Array[Block], counts: Array[u32]) -> None:
    i = lw.global_id()
    counts[i] = lw.popcount(line_feeds(text[i]))


@lw.kernel
def place_lines(text: Array[Block], totals: Array[u32], starts: Array[u32]) -> None:
    i = lw.global_id()
    found = line_feeds(text[i])
    place = totals[i] - u32(lw.popcount(found))
    while found:
        starts[place] = i * BLOCK + lw.ctz(found) + 1
        place += 1
        found &= found - 1


def after_line_feeds(text: lw.DeviceArray) -> lw.DeviceArray:
    """The offset after each line feed of `text`, which is `u32[n, 4]`."""
    from lanewise.algorithms import inclusive_scan

    counts = lw.empty(len(text), u32)
    count_lines.over(len(text))(text, counts)
    totals = inclusive_scan(counts)
    starts = lw.empty(totals[-1].item(), u32)
    place_lines.over(len(text))(text, totals, starts)
    return starts


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="- is standard input (default: generated text)"
    )
    parser.add_argument("--device", default="auto", help="cpu, cuda, vulkan or check (default: the best)")
    parser.add_argument("--output", metavar="INDEX.npy", help="save the index as a NumPy file of int64")


def run(arguments: argparse.Namespace) -> int:
    device = lw.device(arguments.device)
    parts, size, seconds = [np.zeros(1, np.int64)], 0, 0.0
    with _open(arguments.file, device) as file, device:
        for chunk in _chunks(file):
            starts, took = _index(chunk)
            if not np.array_equal(starts, np.flatnonzero(chunk == ord("\n")) + 1):
                print(f"lanewise demo: on {device.name}, the index differs from NumPy's", file=sys.stderr)
                return 1
            parts.append(starts.astype(np.int64) + size)
            size, seconds = size + len(chunk), seconds + took
    index = np.concatenate(parts)
    index = index[:-1] if index[-1] == size else index
    if arguments.output:
        with open(arguments.output, "wb") as output:
            np.save(output, index)

    name = "generated text" if arguments.file is None else repr(arguments.file)
    first = ", ".join(map(str, index[:6])) + ", ..." * (len(index) > 6)
    print(f"input       {name}, {size:,} bytes")
    print(f"device      {device.name}: {device.runtime.description}")
    print(f"lines       {len(index):,}" + (f", starting at {first}" if size else ""))
    print("check       the same index as NumPy's")
    if size:
        rate = f"{size / seconds / 1e9:.3g} GB/s"
        print(f"throughput  {rate} ({seconds * 1e3:.3g} ms, without compiling or copying)")
    return 0


def _index(chunk: Bytes) -> tuple[npt.NDArray[np.uint32], float]:
    text = lw.zeros((lw.cdiv(len(chunk), BLOCK), BLOCK), np.uint8)
    text.reshape(-1)[: len(chunk)] = chunk
    text = text.view(u32)
    # The first run compiles, so the second is the one that is timed.
    starts = after_line_feeds(text).numpy()
    began = time.perf_counter()
    after_line_feeds(text)
    text.device.synchronize()
    return starts, time.perf_counter() - began


def _open(name: str | None, device: lw.Device) -> AbstractContextManager[BinaryIO]:
    if name is None:
        # The `check` device is an interpreter.
        return io.BytesIO(_generate(1 << (18 if device.name == "check" else 26)).data)
    return nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb")


def _chunks(file: BinaryIO) -> Iterator[Bytes]:
    while data := file.read(CHUNK):
        yield np.frombuffer(data, np.uint8)


def _generate(size: int) -> Bytes:
    """Letters and spaces, in lines of 64 bytes on average."""
    alphabet = np.frombuffer((b"etaoinshrdlucmfwyp   " * 3 + b"\n") * 4, np.uint8)
    return alphabet[np.frombuffer(np.random.default_rng(0).bytes(size), np.uint8)]
