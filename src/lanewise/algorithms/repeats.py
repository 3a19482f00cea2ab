"""Makes short calls on PyTorch's tensors cheaper when they are repeated.

PyTorch sums a short tensor in less than the time of one of our launches and one allocation. Checking the
arguments and choosing a kernel takes as long again, so what that came to is kept for the next such call. That
one's launches are watched, and later calls are left with a routine that only patches addresses into them.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any

import lanewise as lw
from lanewise.algorithms import tuning
from lanewise.algorithms.lookback import borrow_states, kept_states
from lanewise.algorithms.operands import DType, Operand, Shape, scratch
from lanewise.host import pytorch
from lanewise.host.devices import chosen_device, entered_device, executor_of
from lanewise.host.forking import dispatchers
from lanewise.host.views import view_of
from lanewise.host.watching import Transcript, watchers
from lanewise.launch.routines import Routine, write_routine
from lanewise.layout import WIDE_ACCESS

Run = Callable[[Any, Any], None]
"""Launches the kernels for an input and an output. It uploads nothing, and reads nothing back."""

_MAX_CALLS = 1024
_KEPT_BYTES = 1 << 22
_LONG_BYTES = 1 << 26
"""Beside the kernels for a longer input, the host's time is nothing."""


class _Call:
    """One function of the library, with its settings, on tensors of one shape, type and place."""

    def __init__(self, x: Operand, result: Operand, run: Run) -> None:
        torch, tensor = sys.modules["torch"], x.whole
        self._run, self._device, self._executor = run, x.device, executor_of(x.device)
        self._allocate = pytorch.allocator(result.whole)
        self._plain, self._strides, self._forward_mode = torch.Tensor, tensor.stride(), pytorch.forward_mode()
        self._is_jit_tracing, self._count_modes = pytorch.tracing_signs()
        self._their_stream = pytorch.current_stream() if tensor.is_cuda else None
        # With a lazy conjugate or sign, the address does not tell the values.
        is_direct = self._strides[-1] == 1 and not tensor.is_complex()
        self._wants_routine = is_direct and tensor.nbytes <= _LONG_BYTES
        self._routine: tuple[Routine, int] | None = None
        """With the bytes of look-back states that it takes."""
        dispatchers.add(self)

    def forget(self) -> None:
        self._routine = None

    def repeat(self, x: Any) -> Any:
        executor = self._executor
        result, streams = self._allocate(), executor.runtime.streams
        try:
            source, target = x.data_ptr(), result.data_ptr()
            is_alike = type(x) is type(result) is self._plain and x.stride() == self._strides
        except RuntimeError:  # It is sparse, or is being traced.
            source = target = is_alike = False
        if (
            not (is_alike and source and target)
            or (source | target) % WIDE_ACCESS
            or watchers
            or self._forward_mode._current_level >= 0
            or self._is_jit_tracing()
            or self._count_modes()
            or (self._their_stream and self._their_stream(executor.index))
            or (streams.concurrent and streams.current())
        ):
            self._run(x, result)
        elif self._routine:
            routine, state_bytes = self._routine
            if state_bytes:
                states, epoch = borrow_states(state_bytes, self._device)
                routine(source, target, view_of(states).address, epoch)
            else:
                routine(source, target)
            executor.after_untracked_launch()
        elif self._wants_routine:
            self._transcribe(x, result)
        else:
            self._run(x, result)
        return result

    def _transcribe(self, x: Any, result: Any) -> None:
        before = kept_states(self._device)
        with Transcript() as transcript:
            self._run(x, result)
        if (states := kept_states(self._device)) is not before:
            return  # They were cleared, which the usual call does not do.
        arrays, numbers = [view_of(lw.asarray(each.detach())) for each in (x, result)], []
        used = {view.owner for _, views in transcript.steps for view in views}
        if states is not None and view_of(states).owner in used:
            arrays, numbers = [*arrays, view_of(states)], ["epoch"]
        self._wants_routine = False
        if routine := write_routine(transcript, arrays, numbers):
            self._routine = routine, arrays[-1].nbytes if numbers else 0


@tuning.cached
def _calls() -> dict[Hashable, _Call]:
    return {}


def key_of(x: Any, *settings: Hashable) -> Hashable:
    """All that decides what a call does with a tensor. None for other arrays."""
    if (is_cuda := getattr(x, "is_cuda", None)) is None:
        return None
    # The environment, which is slow to read, cannot take a tensor away from its GPU.
    return x.shape, x.dtype, x.device, entered_device() if is_cuda else chosen_device(), settings


def again(key: Hashable, x: Any) -> Any:
    """The result, or None if no such call has been remembered."""
    call = _calls().get(key)
    return call and call.repeat(x)


def remember(key: Hashable, x: Operand, result: Operand, run: Run) -> None:
    if key is not None and x.array is x.whole and type(x.array) is not lw.DeviceArray:
        if len(_calls()) >= _MAX_CALLS:
            _calls().clear()
        _calls()[key] = _Call(x, result, run)


class _Kept(threading.local):
    key: object = None
    arrays: list[lw.DeviceArray]


_kept = _Kept()


def borrow_scratch(wanted: list[tuple[Shape, DType]], device: lw.Device) -> list[lw.DeviceArray]:
    """For the launches that this thread queues next. Short arrays serve the next such call too."""
    executor = executor_of(device)
    key = wanted, device, executor.runtime.streams.current()
    if key == _kept.key and not executor.thread.recording:
        return _kept.arrays
    arrays = [scratch(shape, dtype, device) for shape, dtype in wanted]
    if sum(array.nbytes for array in arrays) <= _KEPT_BYTES and not executor.thread.recording:
        _kept.key, _kept.arrays = key, arrays
    return arrays
