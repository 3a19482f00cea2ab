"""Records commands into batches, and decides when to submit them.

A submission costs several launches, so a burst of launches shares one. The first command after a pause goes
at once, a burst goes every `_INTERVAL`, and a thread sends what is left when the burst ends.
"""

from __future__ import annotations

import ctypes
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lanewise.errors import DeviceError
from lanewise.runtime.vulkan import vk
from lanewise.runtime.vulkan.hardware import Gpu
from lanewise.runtime.vulkan.loader import Commands, check

_INTERVAL = 250e-6
_MAX_IN_FLIGHT = 64
_WAIT_NANOSECONDS = 100_000_000
"""Waits are cut into pieces, so that Python can handle Ctrl-C between them."""
_SPIN_SECONDS = 2e-3
"""A wait polls at first, since waking a thread takes longer than a short kernel."""
_GIL_SECONDS = 250e-6
"""For the same reason it keeps the GIL for so long."""

_COMPUTE, _TRANSFER = vk.PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.PIPELINE_STAGE_TRANSFER_BIT
_SHADER_ACCESS = vk.ACCESS_SHADER_READ_BIT | vk.ACCESS_SHADER_WRITE_BIT
_TRANSFER_ACCESS = vk.ACCESS_TRANSFER_READ_BIT | vk.ACCESS_TRANSFER_WRITE_BIT
_AFTER_KERNEL = vk.MemoryBarrier(srcAccessMask=vk.ACCESS_SHADER_WRITE_BIT, dstAccessMask=_SHADER_ACCESS)
_BEFORE_TRANSFER = vk.MemoryBarrier(srcAccessMask=vk.ACCESS_SHADER_WRITE_BIT, dstAccessMask=_TRANSFER_ACCESS)
_AFTER_TRANSFER = vk.MemoryBarrier(
    srcAccessMask=vk.ACCESS_TRANSFER_WRITE_BIT,
    dstAccessMask=_SHADER_ACCESS | _TRANSFER_ACCESS | vk.ACCESS_HOST_READ_BIT,
)
_BEFORE_HOST = vk.MemoryBarrier(
    srcAccessMask=vk.ACCESS_SHADER_WRITE_BIT, dstAccessMask=_SHADER_ACCESS | vk.ACCESS_HOST_READ_BIT
)
_BEGIN = vk.CommandBufferBeginInfo(flags=vk.COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)


class _Batch:
    def __init__(self, api: Commands, family: int) -> None:
        self.pool = api.create("CreateCommandPool", vk.CommandPoolCreateInfo(queueFamilyIndex=family))
        self.commands = vk.CommandBuffer()
        info = vk.CommandBufferAllocateInfo(commandPool=self.pool, commandBufferCount=1)
        api.AllocateCommandBuffers(info, self.commands)
        self.fence = ctypes.c_uint64(api.create("CreateFence", vk.FenceCreateInfo()))
        submission = vk.SubmitInfo(commandBufferCount=1, pCommandBuffers=ctypes.pointer(self.commands))
        self.submission = ctypes.byref(submission)
        self.number = 0
        self.pipeline = 0
        """The one that is bound."""


class VulkanQueue:
    """Runs commands one after another. Methods that say so need `lock` held."""

    def __init__(self, api: Commands, gpu: Gpu) -> None:
        self._api = api
        self._gpu = gpu
        self._barrier = api.unchecked("CmdPipelineBarrier")
        self._end, self._submit, self._status = map(
            api.unchecked, ("EndCommandBuffer", "QueueSubmit", "GetFenceStatus")
        )
        self._device = vk.Device(api.handle)
        self._handle = vk.Queue()
        api.GetDeviceQueue(gpu.family, 0, self._handle)
        self.lock = threading.RLock()
        self.submitted = 0
        """Batches so far. The one being recorded is the next."""
        self.host_reads = False
        """Whether kernels may write to memory that the host has mapped."""
        self._recording: _Batch | None = None
        self._in_flight: deque[_Batch] = deque()
        self._ended: list[_Batch] = []
        self._spare: list[_Batch] = []
        """Reset, and ready to record."""
        self._due = 0.0
        self._stopwatches = 0
        self._failure: Exception | None = None
        """Of a submission that no caller saw, for the next wait to raise."""
        self._unsent = threading.Event()
        threading.Thread(target=self._send_leftovers, name="lanewise-vulkan", daemon=True).start()

    def launcher(self, pipeline: int, layout: int, size: int) -> Callable[[int, int, int, bytes], None]:
        """A function that queues a dispatch with `size` bytes of push constants."""
        bind, push, dispatch, barrier = map(
            self._api.unchecked, ("CmdBindPipeline", "CmdPushConstants", "CmdDispatch", "CmdPipelineBarrier")
        )
        pipeline_handle, layout_handle = ctypes.c_uint64(pipeline), ctypes.c_uint64(layout)
        lock, clock, after_kernel = self.lock, time.perf_counter, ctypes.byref(_AFTER_KERNEL)
        stage, has_leftovers = vk.SHADER_STAGE_COMPUTE_BIT, self._unsent.is_set

        def launch(x: int, y: int, z: int, arguments: bytes) -> None:
            with lock:
                batch = self._recording or self._begin()
                commands = batch.commands
                if batch.pipeline != pipeline:
                    bind(commands, vk.PIPELINE_BIND_POINT_COMPUTE, pipeline_handle)
                    batch.pipeline = pipeline
                push(commands, layout_handle, stage, 0, size, arguments)
                dispatch(commands, x, y, z)
                is_due = clock() > self._due and not self._stopwatches
                if not (is_due and self.host_reads):  # Then `submit` adds a wider one.
                    barrier(commands, _COMPUTE, _COMPUTE, 0, 1, after_kernel, 0, None, 0, None)
                if is_due:
                    self.submit()
                elif not has_leftovers():
                    self._unsent.set()

        return launch

    def transfer(self, command: Callable[..., None], *arguments: object) -> None:
        """Queues a command that copies or fills."""
        with self.lock:
            commands = self._held_back().commands
            barrier, readers = self._api.CmdPipelineBarrier, _COMPUTE | _TRANSFER | vk.PIPELINE_STAGE_HOST_BIT
            barrier(commands, _COMPUTE, _TRANSFER, 0, 1, _BEFORE_TRANSFER, 0, None, 0, None)
            command(commands, *arguments)
            barrier(commands, _TRANSFER, readers, 0, 1, _AFTER_TRANSFER, 0, None, 0, None)

    @contextmanager
    def diverted(self, commands: vk.CommandBuffer) -> Iterator[None]:
        """Commands go to another buffer meanwhile, and nothing is submitted."""
        with self.lock:
            batch = self._held_back()
            own, batch.commands, batch.pipeline = batch.commands, commands, 0
            self._stopwatches += 1
            try:
                yield
            finally:
                self._stopwatches -= 1
                batch.commands, batch.pipeline = own, 0

    def execute(self, commands: vk.CommandBuffer) -> None:
        """Queues a secondary buffer."""
        with self.lock:
            batch = self._held_back()
            self._api.CmdExecuteCommands(batch.commands, 1, commands)
            batch.pipeline = 0
            if time.perf_counter() > self._due:
                self._submit_if_allowed()

    def submit(self) -> None:
        """Needs the lock."""
        if (batch := self._recording) is None:
            return
        self._recording = None
        if self.host_reads:
            readers, before_host = _COMPUTE | vk.PIPELINE_STAGE_HOST_BIT, ctypes.byref(_BEFORE_HOST)
            self._barrier(batch.commands, _COMPUTE, readers, 0, 1, before_host, 0, None, 0, None)
        check("EndCommandBuffer", self._end(batch.commands))
        check("QueueSubmit", self._submit(self._handle, 1, batch.submission, batch.fence))
        self._in_flight.append(batch)
        batch.number = self.submitted = self.submitted + 1
        self._due = time.perf_counter() + _INTERVAL

    def wait(self, number: int) -> None:
        """Until that batch and all before it have ended. Needs the lock."""
        if failure := self._failure:
            self._failure = None
            raise failure
        if number > self.submitted:
            self.submit()
        if self._in_flight and not self._spare:
            # While the device is busy, and so at no cost to the next launch.
            self._spare.append(self._prepare())
        began = -math.inf if self._gpu.is_software else time.perf_counter()
        while self._in_flight and self._in_flight[0].number <= number:
            if (waited := time.perf_counter() - began) < _GIL_SECONDS:
                self._retire_oldest(None)
            else:
                self._retire_oldest(0 if waited < _SPIN_SECONDS else _WAIT_NANOSECONDS)

    def has_ended(self, number: int) -> bool:
        """As `wait`, but it does not block. Needs the lock."""
        if number > self.submitted:
            self.submit()
        while self._in_flight and self._in_flight[0].number <= number:
            if not self._retire_oldest(0):
                return False
        return True

    def synchronize(self) -> None:
        with self.lock:
            self.wait(self.submitted + 1)

    def time(self, work: Callable[[], object]) -> float:
        api, gpu = self._api, self._gpu
        if not gpu.timestamp_bits:
            self.synchronize()
            start = time.perf_counter()
            work()
            self.synchronize()
            return time.perf_counter() - start
        with self._stopwatch() as queries:
            work()
            self.stamp(queries, 1)
            self.synchronize()
            ticks = (ctypes.c_uint64 * 2)()
            flags = vk.QUERY_RESULT_64_BIT | vk.QUERY_RESULT_WAIT_BIT
            api.GetQueryPoolResults(queries, 0, 2, ctypes.sizeof(ticks), ticks, 8, flags)
        return float((ticks[1] - ticks[0]) % 2**gpu.timestamp_bits * gpu.limits.timestampPeriod * 1e-9)

    @contextmanager
    def _stopwatch(self) -> Iterator[int]:
        """Starts a pair of timestamps, and holds work back so that the device does not wait between them."""
        info = vk.QueryPoolCreateInfo(queryType=vk.QUERY_TYPE_TIMESTAMP, queryCount=2)
        queries = self._api.create("CreateQueryPool", info)
        with self.lock:
            self._stopwatches += 1
        try:
            self.stamp(queries, 0)
            yield queries
        finally:
            with self.lock:
                self._stopwatches -= 1
                self.synchronize()
            self._api.DestroyQueryPool(queries, None)

    def stamp(self, queries: int, index: int) -> None:
        with self.lock:
            commands = self._held_back().commands
            self._api.CmdResetQueryPool(commands, queries, index, 1)
            self._api.CmdWriteTimestamp(commands, vk.PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, index)

    def _held_back(self) -> _Batch:
        """The batch being recorded, for a command that does not submit it."""
        batch = self._recording or self._begin()
        if not self._unsent.is_set():
            self._unsent.set()
        return batch

    def _begin(self) -> _Batch:
        while not self._spare and not self._ended and self._in_flight:
            full = len(self._in_flight) >= _MAX_IN_FLIGHT
            if not self._retire_oldest(_WAIT_NANOSECONDS if full else 0) and not full:
                break
        self._recording = self._spare.pop() if self._spare else self._prepare()
        return self._recording

    def _prepare(self) -> _Batch:
        if self._ended:
            batch = self._ended.pop()
            self._api.ResetFences(1, batch.fence)
            self._api.ResetCommandPool(batch.pool, 0)
        else:
            batch = _Batch(self._api, self._gpu.family)
        self._api.BeginCommandBuffer(batch.commands, _BEGIN)
        batch.pipeline = 0
        return batch

    def _retire_oldest(self, nanoseconds: int | None) -> bool:
        """Waits so long for it to end. With None it only looks, and keeps the GIL."""
        fence = self._in_flight[0].fence
        if nanoseconds is not None:
            status = self._api.WaitForFences(1, fence, True, nanoseconds)
        else:
            status = check("GetFenceStatus", self._status(self._device, fence))
        if status != vk.SUCCESS:
            return False
        self._ended.append(self._in_flight.popleft())
        return True

    def _submit_if_allowed(self) -> None:
        if not self._stopwatches:
            self.submit()

    def _send_leftovers(self) -> None:
        while self._unsent.wait():
            time.sleep(4 * _INTERVAL)
            # A thread that holds the lock is busy with the queue, and would be slowed by handing it over.
            if time.perf_counter() > self._due and self.lock.acquire(blocking=False):
                try:
                    self._submit_if_allowed()
                except (DeviceError, MemoryError) as error:
                    self._failure = error
                finally:
                    if self._recording is None:
                        self._unsent.clear()
                    self.lock.release()
