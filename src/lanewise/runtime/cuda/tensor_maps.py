"""Describes a launch's arrays to the copy engine of Hopper, in the form that `layout.TensorMap` asks for."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from functools import lru_cache

from lanewise.dtypes import round_up
from lanewise.layout import TENSOR_MAP_BYTES, WIDE_ACCESS, Layout, Source, TensorMap
from lanewise.runtime.cudalike.gpu import Gpu

DATA_TYPES = {1: 0, 2: 1, 4: 2}
"""Unsigned integers, by their bytes. The engine only moves them."""
SWIZZLES = {32: 1, 64: 2, 128: 3}
"""By the bytes in a line of a box."""
NOT_INTERLEAVED, FETCH_128_BYTES, FILL_WITH_ZEROS = 0, 2, 0
_CHUNKS = 2**31
"""The length of the third axis, which any position is within."""
_KEPT = 1024
"""A model launches one kernel on the same few arrays of each layer, over and over."""

Encoder = Callable[[TensorMap, int, int, int, int], bytes]
"""Takes a map with its address, length, lines and stride."""


def maps_after(layout: Layout, encode: Encoder) -> Callable[[bytes], bytes]:
    """Gives a function from a launch's block to the bytes that follow it."""
    sources = {x for each in layout.tensor_maps for x in each if isinstance(x, Source)}
    slots = [slot for slot in layout.slots if slot.source in sources]
    places = [slice(slot.offset, slot.offset + slot.type.size) for slot in slots]
    padding = bytes(round_up(layout.size, TENSOR_MAP_BYTES) - layout.size)

    def encoded(each: TensorMap, numbers: dict[Source, int]) -> bytes:
        address, length, lines, stride = (x if isinstance(x, int) else numbers[x] for x in each[:4])
        if min(length, lines, stride) <= 0 or stride * each.element_bytes % WIDE_ACCESS:
            return bytes(TENSOR_MAP_BYTES)
        # Hopper touches only what a copy names, so the start need not be memory.
        size = (lines * stride + length) * each.element_bytes // WIDE_ACCESS * WIDE_ACCESS
        return encode(each, address - size, length, lines, stride)

    @lru_cache(_KEPT)
    def maps(*fields: bytes) -> bytes:
        numbers = {
            slot.source: int.from_bytes(field, "little", signed=slot.type.kind == "i")
            for slot, field in zip(slots, fields, strict=True)
        }
        return padding + b"".join(encoded(each, numbers) for each in layout.tensor_maps)

    return lambda block: maps(*[block[place] for place in places])


def encode(gpu: Gpu, each: TensorMap, address: int, length: int, lines: int, stride: int) -> bytes:
    room = ctypes.create_string_buffer(2 * TENSOR_MAP_BYTES)
    aligned = round_up(ctypes.addressof(room), TENSOR_MAP_BYTES)
    gpu.call(
        "encode_tensor_map",
        aligned,
        DATA_TYPES[each.element_bytes],
        3,
        address,
        struct.pack("3Q", length, lines, _CHUNKS),
        struct.pack("2Q", stride * each.element_bytes, WIDE_ACCESS),
        struct.pack("3I", each.box_length, each.box_lines, 1),
        struct.pack("3I", 1, 1, 1),
        NOT_INTERLEAVED,
        SWIZZLES[each.box_length * each.element_bytes],
        FETCH_128_BYTES,
        FILL_WITH_ZEROS,
    )
    return ctypes.string_at(aligned, TENSOR_MAP_BYTES)
