"""Commands for one device. The caller holds `WebGpuQueue.lock`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any

from lanewise.dtypes import round_up
from lanewise.runtime.waiting import wait_until
from lanewise.runtime.webgpu import driver
from lanewise.runtime.webgpu.receipts import Receipts

MAX_BLOCK = 16 * 1024
"""Bytes of arguments, which every device can bind as a uniform buffer."""
_RING_BYTES = 1 << 20
_BLOCK_ALIGNMENT = 256
_MAX_CACHED_GROUPS = 256
_MAX_IN_FLIGHT = 1024
"""Submissions. `wgpu` frees what they hold only when it is polled."""


class Pipeline:
    """A shader whose binding 0 is a block of arguments, and whose others are whole storage buffers."""

    def __init__(
        self, queue: WebGpuQueue, module: Any, block_size: int, writable: Sequence[bool], signers: int = 0
    ) -> None:
        """`signers` is how many of its invocations count themselves in the queue's receipts."""
        gpu, self.signers = queue.gpu, signers
        kinds = [{"type": "uniform", "has_dynamic_offset": True}]
        kinds += [{"type": "storage" if each else "read-only-storage"} for each in writable]
        entries = [{"binding": n, "visibility": "COMPUTE", "buffer": kind} for n, kind in enumerate(kinds)]
        self.block_size = round_up(block_size, 16)
        self.layout = gpu.create_bind_group_layout(entries=entries)
        layouts = [self.layout, queue.receipts.layout] if queue.receipts and signers else [self.layout]
        self.handle = gpu.create_compute_pipeline(
            layout=gpu.create_pipeline_layout(bind_group_layouts=layouts),
            compute={"module": module, "entry_point": "main"},
        )


class WebGpuQueue:
    def __init__(self, gpu: Any, wants_receipts: bool) -> None:
        self.gpu = gpu
        self.is_software = driver.is_software(gpu.adapter)
        self.receipts = Receipts(gpu) if wants_receipts else None
        self.lock = threading.RLock()
        self._ring = gpu.create_buffer(size=_RING_BYTES + MAX_BLOCK, usage="UNIFORM|COPY_DST")
        self._blocks = bytearray()
        """The arguments of the launches in `_encoder`."""
        self._encoder: Any = None
        self._batching = False
        self._in_flight = 0
        self._groups: dict[tuple[object, ...], Any] = {}

    @contextmanager
    def commands(self) -> Iterator[Any]:
        """An encoder, which is submitted afterwards unless `time` is gathering work."""
        self._encoder = self._encoder or self.gpu.create_command_encoder()
        try:
            yield self._encoder
        finally:
            if not self._batching or len(self._blocks) >= _RING_BYTES:
                self.flush()

    def flush(self) -> None:
        self._submit()
        if self._in_flight >= _MAX_IN_FLIGHT:
            self.drain()

    def _submit(self) -> None:
        if self.is_software and self._encoder and self._in_flight:
            self._wait_until_idle()  # Lavapipe would wait inside the submission, deaf to Ctrl-C.
        encoder, self._encoder = self._encoder, None
        blocks, self._blocks = self._blocks, bytearray()
        if blocks:
            self.gpu.queue.write_buffer(self._ring, 0, blocks)
        if encoder:
            self.gpu.queue.submit([encoder.finish()])
            self._in_flight += 1

    def wait(self) -> None:
        self._submit()
        if self.is_software:
            self._wait_until_idle()
        # On a lost device this raises, whereas a submission aborts the process.
        self.gpu.create_command_encoder().finish()
        # Writes to buffers go with the next submission.
        self.gpu.queue.submit([])
        self._wait_until_idle()

    def drain(self) -> None:
        """Waits for the commands so far."""
        if self.receipts:
            self._encoder = self._encoder or self.gpu.create_command_encoder()
            self.receipts.collect(self._encoder)
        self._submit()
        self._wait_until_idle()
        if self.receipts:
            self.receipts.check()

    def _wait_until_idle(self) -> None:
        wait_until(partial(driver.is_idle, self.gpu), spins=not self.is_software)
        self._in_flight = 0

    def dispatch(
        self, pipeline: Pipeline, buffers: Sequence[Any], block: bytes | bytearray, *groups: int
    ) -> None:
        group = self._bind(pipeline, buffers)
        with self.commands() as encoder:
            compute = encoder.begin_compute_pass()
            compute.set_pipeline(pipeline.handle)
            compute.set_bind_group(0, group, [len(self._blocks)])
            if self.receipts and pipeline.signers:
                compute.set_bind_group(1, self.receipts.group)
            compute.dispatch_workgroups(*groups)
            if self.receipts:
                self.receipts.expect(compute, pipeline.signers)
            compute.end()
            self._blocks += block + bytes(-len(block) % _BLOCK_ALIGNMENT)

    def destroy(self, buffers: Sequence[Any]) -> None:
        """`wgpu` keeps their memory until submitted work has ended."""
        self.flush()
        self._groups.clear()
        for buffer in buffers:
            buffer.destroy()

    def time(self, work: Callable[[], object]) -> float:
        """All of it is submitted at once, or the time would be that of Python's calls. It takes the lock
        itself, and lets go of it while `work` runs."""
        has_clock = "timestamp-query" in self.gpu.features
        stamps = self.gpu.create_query_set(type="timestamp", count=2) if has_clock else None

        def stamp(index: int) -> float:
            with self.lock:
                self._batching = index == 0
                if stamps:
                    with self.commands() as encoder:
                        writes = {"query_set": stamps, "end_of_pass_write_index": index}
                        encoder.begin_compute_pass(timestamp_writes=writes).end()
                if index or not stamps:
                    self.wait()
            return perf_counter()

        began = stamp(0)
        try:
            work()
        finally:
            ended = stamp(1)
        if not stamps:
            return ended - began
        ticks = self.gpu.create_buffer(size=16, usage="QUERY_RESOLVE|COPY_SRC")
        with self.lock, self.commands() as encoder:
            encoder.resolve_query_set(stamps, 0, 2, ticks, 0)
        start, end = self.gpu.queue.read_buffer(ticks).cast("Q")
        return float(end - start) * driver.tick_nanoseconds(self.gpu) / 1e9

    def _bind(self, pipeline: Pipeline, buffers: Sequence[Any]) -> Any:
        key = (pipeline, *buffers)
        if key not in self._groups:
            if len(self._groups) >= _MAX_CACHED_GROUPS:
                self._groups.clear()
            resources = [
                {"buffer": self._ring, "size": pipeline.block_size},
                *({"buffer": b} for b in buffers),
            ]
            entries = [{"binding": number, "resource": each} for number, each in enumerate(resources)]
            self._groups[key] = self.gpu.create_bind_group(layout=pipeline.layout, entries=entries)
        return self._groups[key]
