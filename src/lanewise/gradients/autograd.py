"""Makes a step a node of PyTorch's graph, as an in-place operation on the tensors that it writes."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, cast
from weakref import WeakSet, WeakValueDictionary

from lanewise.dtypes import shadow_scale
from lanewise.gradients import sums
from lanewise.gradients.extents import Array, Shadow, may_overlap
from lanewise.gradients.log import keep
from lanewise.gradients.members import Member, members_of
from lanewise.gradients.steps import Need, Step, Values
from lanewise.host import copying, keeping, observing, pytorch
from lanewise.host.arrays import asarray
from lanewise.host.devices import Device
from lanewise.host.executor import Executor
from lanewise.host.keeping import Kept, bytes_at
from lanewise.host.views import View, view_of
from lanewise.launch.arguments import Numbers
from lanewise.layout import WIDE_ACCESS
from lanewise.runtime.streams import Work


def join(step: Step, arrays: Mapping[str, Array], numbers: Mapping[str, Numbers], work: Work) -> None:
    """Where the step cannot be a node, `work` itself gives its outputs a `backward` that raises."""
    if not (members := members_of(step, arrays)):
        work()
        return
    node = _Node(step, numbers, members.places)
    _function().apply(node, lambda: node.forward(arrays, work), members.written, *members.tensors)
    for allocation, history in members.histories.items():
        allocation.history = history if history.requires_grad else None


class _Saved:
    """What a step read from a tensor. Only a later step's write is seen in time to copy it."""

    def __init__(self, kept: Kept, tensor: Any) -> None:
        self.kept, self._tensor = kept, tensor.detach()
        self._seen_at = None if tensor.is_inference() else tensor._version

    @property
    def is_intact(self) -> bool:
        return self.kept.is_copy or self._seen_at is None or self._tensor._version == self._seen_at


_readers: WeakValueDictionary[int, WeakSet[_Saved]] = WeakValueDictionary()
"""By a storage's address, what has been saved from it. A node keeps those of its tensors alive."""


class _Node:
    def __init__(self, step: Step, numbers: Mapping[str, Numbers], members: Sequence[Member]) -> None:
        self._step, self._numbers, self._members = step, numbers, members
        self._saved: dict[str, Kept | _Saved] = {}
        self._readers: list[WeakSet[_Saved]] = []

    def forward(self, arrays: Mapping[str, Array], work: Work) -> None:
        step = self._step
        for group in step.needed_groups:
            self._saved[group] = self._save(arrays[group], *step.hulls[group])
        for name in step.written:
            memory = pytorch.memory_of(arrays[name])
            for saved in list(_readers.get(memory.bounds[0], ())) if memory else ():
                if saved.is_intact:
                    saved.kept.copy_now()
        keeping.add_keeper(self)
        work()

    def copy_all(self) -> None:
        for saved in self._saved.values():
            if isinstance(saved, Kept):
                saved.copy_now()
            elif saved.is_intact:
                saved.kept.copy_now()

    def backward(self, gradients: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
        """There are `gradients` for the written members, which come first."""
        step, given = self._step, [*gradients, *[None] * (len(wanted) - len(gradients))]
        places = {name: number for number, member in enumerate(self._members) for name in member.names}
        flats: dict[int, tuple[Any, View]] = {}

        def shadow(name: str, need: Need = "change") -> Shadow:
            extent = step.extents[name]
            if (number := places.get(name)) is None:  # Nobody wants this gradient.
                scale = shadow_scale(extent.element)
                room = step.executor.room_for(extent.low * scale, (extent.high - extent.low) * scale)
                copying.zero(room)
                return Shadow(extent, room, extent.low)
            member = self._members[number]
            if number not in flats:
                fills = need != "overwrite" or extent.fills(member.span * member.dtype.itemsize)
                flat = _seeded(member, given[number], need if fills and len(member.names) == 1 else "change")
                flats[number] = flat, _lent(flat, step.executor)
            return Shadow(extent, flats[number][1], member.address)

        varied = frozenset((name, True) for name, number in places.items() if wanted[number])
        useful = frozenset(name for name, number in places.items() if given[number] is not None)
        values = self._values()
        if reversal := step.reversal(shadow, varied, useful):
            reversal(values, self._numbers)
        for number, (flat, memory) in flats.items():
            if wanted[number] and not pytorch.memory_of(memory):
                copying.upload(_as_bytes(flat), copying.to_host(memory))
            given[number] = _gradient(self._members[number], flat) if wanted[number] else None
        return [gradient if is_wanted else None for gradient, is_wanted in zip(given, wanted, strict=True)]

    def _save(self, array: Array, low: int, high: int) -> Kept | _Saved:
        memory = pytorch.memory_of(array)
        if not (memory and isinstance(array, View)):
            return keep(self._step.executor, array, (low, high))
        # Not the tensor itself, whose graph may come to hold this node.
        view = view_of(asarray(memory.array.detach(), device=cast(Device, array.executor.device)))
        saved = _Saved(Kept(view, low, high), memory.array)
        self._readers.append(_readers.setdefault(memory.bounds[0], WeakSet()))
        self._readers[-1].add(saved)
        return saved

    def _values(self) -> Values:
        values = {}
        for name, saved in self._saved.items():
            if isinstance(saved, _Saved) and not saved.is_intact:
                raise RuntimeError(
                    f"the kernel's argument `{name}` is needed for gradient computation, and has been "
                    "modified by an inplace operation: change a copy, or change it with a kernel"
                )
            values[name] = saved.kept if isinstance(saved, _Saved) else saved
        return values


def _as_bytes(flat: Any) -> View:
    view = view_of(asarray(flat))
    return bytes_at(view, *view.bounds)


def _lent(flat: Any, executor: Executor) -> View:
    """Its bytes, or a copy of them for a device that cannot share a tensor's memory."""
    own = _as_bytes(flat)
    if own.executor.name == executor.name:
        return View(executor, own.owner, own.address, own.element, own.shape, own.strides)
    copying.upload(copy := executor.room_for(own.address, own.nbytes), copying.to_host(own))
    return copy


def _seeded(member: Member, gradient: Any, need: Need) -> Any:
    """Memory in which the member's strides find `gradient`, or else zeros. It is as aligned as the member."""
    torch, length, offset = sys.modules["torch"], member.span, member.address % WIDE_ACCESS
    dtype = torch.promote_types(member.dtype, torch.float32)
    if need == "read" and gradient is not None:
        lent = gradient.detach().resolve_conj().resolve_neg()
        if (lent.dtype, lent.stride(), lent.data_ptr() % WIDE_ACCESS) == (dtype, member.strides, offset):
            return lent.as_strided((length,), (1,))
    is_filled = need == "overwrite" or (gradient is not None and gradient.numel() == length)
    make = torch.empty if is_filled else torch.zeros
    padding = offset // dtype.itemsize
    flat = make(padding + length, dtype=dtype, device=member.device)[padding:]
    if gradient is not None:
        flat.as_strided(member.shape, member.strides).copy_(gradient)
    return flat


def _gradient(member: Member, flat: Any) -> Any:
    gradient = flat.as_strided(member.shape, member.strides)
    if may_overlap(member.shape, member.strides):
        # Indices that name one element share its gradient, as in `as_strided`, since autograd sums them.
        counts = flat.real.new_zeros(flat.shape).as_strided(member.shape, member.strides)
        sums.add(view_of(asarray(counts)), 1.0)
        gradient = gradient / counts
    return gradient.to(member.dtype)


@cache
def _function() -> Any:
    torch = sys.modules["torch"]

    class LanewiseKernel(torch.autograd.Function):  # type: ignore[misc,name-defined]
        @staticmethod
        def forward(context: Any, node: _Node, work: Work, written: int, *tensors: Any) -> Any:
            work()
            context.node = node
            context.set_materialize_grads(False)
            context.mark_dirty(*tensors[:written])
            return tensors[:written]

        @staticmethod
        def backward(context: Any, *gradients: Any) -> Any:
            with observing.unobserved():
                found = context.node.backward(gradients, context.needs_input_grad[3:])
            return None, None, None, *pytorch.without_second_derivative(found)

    return LanewiseKernel
