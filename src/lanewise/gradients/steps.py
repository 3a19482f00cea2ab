"""A *step* is one write to arrays, as differentiation sees it. It keeps none of them alive."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, Protocol

from lanewise.errors import PACKAGE, GradientError, Span
from lanewise.gradients import sums
from lanewise.gradients.excursions import Sources
from lanewise.gradients.extents import (
    Array,
    Extent,
    Shadow,
    as_array,
    extent_of,
    float_layout,
    hulls,
    overlapping,
)
from lanewise.gradients.relaunching import Relauncher
from lanewise.host import copying, observing
from lanewise.host.arrays import DeviceArray
from lanewise.host.devices import executor_of
from lanewise.host.executor import Executor
from lanewise.host.keeping import Kept
from lanewise.host.observing import Operation, Pullback
from lanewise.host.shapes import broadcast
from lanewise.host.staging import NumpyArgument
from lanewise.host.views import View, view_of
from lanewise.launch.arguments import Numbers

Varied = frozenset[tuple[str, bool]]
"""What depends on an input: the floats of an array, by its name and True, or else its integers."""


HOST = ("the host", True)

Need = Literal["read", "change", "overwrite"]
"""What a backward step does with a shadow. It asks to overwrite only one that holds no gradient yet."""


class ShadowOf(Protocol):
    def __call__(self, name: str, need: Need = "change", /) -> Shadow: ...


Values = Mapping[str, Kept]
"""What arrays held before a step, by the names of their groups."""
Reversal = Callable[[Values, Mapping[str, Numbers]], None]
"""Turns the gradients by a step's arrays after it into those by the arrays before it."""


class Step:
    """Launches that differ only in their numbers share one."""

    needed: Collection[str] = ()
    """The arrays whose values from before it its reversal may need."""
    needed_groups: Collection[str] = ()
    read: Collection[str] = ()
    """Those that `repeat` needs."""
    is_repeatable = False
    runs_kernel = follows_pointers = False
    relaunch: Relauncher | None = None
    """If there is one, the quickest way to do its work."""
    sources: Sources = MappingProxyType({})
    """What another library read, to compute what this writes. If any is varied, so is `HOST`."""
    is_first_write = False
    """Whether it gives a new array its first values. Only an assignment's step makes use of that."""

    def __init__(self, executor: Executor, arrays: Mapping[str, Array], written: Collection[str]) -> None:
        self.executor, self.written = executor, written
        self.extents: dict[str, Extent] = {name: extent_of(array) for name, array in arrays.items()}
        self.groups = overlapping(arrays, self.extents)
        self.hulls = hulls(self.groups, self.extents)

    def varies(self, before: Varied) -> Varied:
        """What is varied after it, besides what was before."""
        raise NotImplementedError

    def reversal(self, shadow: ShadowOf, varied: Varied, useful: frozenset[str]) -> Reversal | None:
        """None if there is nothing to do. It can be used again for as long as the shadows are the same.

        `varied` is what was so before the step. Only the arrays `useful` may have a gradient so far, and any
        other whose `shadow` is asked for may have one afterwards.
        """
        raise NotImplementedError

    def repeat(self, views: Mapping[str, View], numbers: Mapping[str, Numbers]) -> None:
        raise NotImplementedError


Recorded = tuple[Step, Mapping[str, Array]]


def users_line() -> Span | None:
    for frame, line in traceback.walk_stack(sys._getframe()):
        code = frame.f_code
        if not code.co_filename.startswith((PACKAGE, "<lanewise")):
            return Span(code.co_filename, line, 0, None, code.co_name)
    return None


class Refusal(Step):
    """Raises if a gradient would have to pass through it. If it `is_open`, it may have read any array."""

    def __init__(
        self,
        executor: Executor,
        arrays: Mapping[str, Array],
        written: Collection[str],
        error: GradientError,
        is_open: bool = False,
    ) -> None:
        super().__init__(executor, arrays, written)
        self._error, self._is_open = error, is_open

    def varies(self, before: Varied) -> Varied:
        floats = [name for name in self.written if float_layout(self.extents[name].element)]
        return frozenset((name, True) for name in floats if before or self._is_open)

    def reversal(self, shadow: ShadowOf, varied: Varied, useful: frozenset[str]) -> None:
        if (varied or self._is_open) and not useful.isdisjoint(self.written):
            raise GradientError(self._error.message, self._error.hint, self._error.span)


class Arrival(Refusal):
    """An array comes from another library, which made it from the `sources`."""

    def __init__(self, executor: Executor, array: Array, sources: Sources) -> None:
        message = (
            "a gradient cannot pass through NumPy or PyTorch, which made an array here from an earlier one"
        )
        hint = "compute it with a kernel, or read it through lw.stop_gradient to take it as a constant"
        super().__init__(executor, {"": array}, [""], GradientError(message, hint, users_line()))
        self.sources = sources

    def varies(self, before: Varied) -> Varied:
        return super().varies(before & {HOST})

    def reversal(self, shadow: ShadowOf, varied: Varied, useful: frozenset[str]) -> None:
        super().reversal(shadow, varied & {HOST}, useful)


class _Linear(Step):
    def __init__(self, arrays: Mapping[str, Array], written: Sequence[str], pullback: Pullback) -> None:
        super().__init__(_executor_of(arrays), arrays, written)
        self._inputs, self._pullback = [name for name in arrays if name not in written], pullback

    def varies(self, before: Varied) -> Varied:
        kinds = {kind for name, kind in before if name in self._inputs}
        outputs = ((name, bool(float_layout(self.extents[name].element))) for name in self.written)
        return frozenset(output for output in outputs if output[1] in kinds)

    def reversal(self, shadow: ShadowOf, varied: Varied, useful: frozenset[str]) -> Reversal | None:
        return None if useful.isdisjoint(self.written) else lambda *_: self._pull(shadow, varied)

    def _pull(self, shadow: ShadowOf, varied: Varied) -> None:
        wanted = [(name, True) in varied for name in self._inputs]
        taken: list[DeviceArray | None] = []
        for name in self.written:
            if not float_layout(self.extents[name].element):
                taken.append(None)
                continue
            (floats,) = shadow(name).floats()
            copy = DeviceArray(copying.packed_copy(floats))
            taken.append(copy[..., 0] if floats.shape[-1] == 1 else copy)
            sums.clear(floats)
        found = self._pullback(*taken) if any(wanted) else ()
        for name, is_wanted, gradient in zip(self._inputs, wanted, found, strict=False):
            if is_wanted and gradient is not None:
                (floats,) = shadow(name).floats()
                sums.add(floats, view_of(gradient[..., None] if floats.shape[-1] == 1 else gradient))


class _Assignment(Step):
    def __init__(self, arrays: Mapping[str, Array], target: View) -> None:
        super().__init__(target.executor, arrays, ("target",))
        self.read, source = [name for name in arrays if name == "source"], arrays.get("source", target)
        is_plain = isinstance(source, View) and source.executor is target.executor
        self.is_repeatable = is_plain and source.element.numpy == target.element.numpy

    def varies(self, before: Varied) -> Varied:
        has_floats = bool(float_layout(self.extents["target"].element))
        return frozenset(("target", kind) for name, kind in before if name == "source" and has_floats >= kind)

    def reversal(self, shadow: ShadowOf, varied: Varied, useful: frozenset[str]) -> Reversal | None:
        return (lambda *_: self._pull(shadow, varied)) if "target" in useful else None

    def _pull(self, shadow: ShadowOf, varied: Varied) -> None:
        parts = shadow("target").floats()
        sources = shadow("source").floats() if ("source", True) in varied else []
        if sources and self.groups["source"] == self.groups["target"]:
            taken, early = [copying.packed_copy(part) for part in parts], parts
        else:
            taken, early = parts, []
        for part in early:
            sums.clear(part)
        for source, part in zip(sources, taken, strict=False):
            sums.add(broadcast(source, part.shape), part)
        # An array that is made on the tape enters it with these values, so their gradient is its own.
        for part in [] if early or self.is_first_write else parts:
            sums.clear(part)

    def repeat(self, views: Mapping[str, View], numbers: Mapping[str, Numbers]) -> None:
        if "source" in views:
            copying.copy(views["target"], views["source"])
        else:
            copying.zero(views["target"])


def step_of_assignment(assignment: observing.Assignment) -> Recorded:
    target, given = assignment
    arrays: dict[str, Array] = {"target": target}
    if given is None:
        return _Assignment(arrays, target), arrays
    source = arrays["source"] = as_array(given, "source")
    kinds = {array.element.numpy.base.kind for array in arrays.values()}
    if not is_regular(source) or (float_layout(source.element) and "c" in kinds and len(kinds) > 1):
        return step_of_opaque(observing.Opaque("this conversion", "convert in a kernel", [given], [target]))
    return _Assignment(arrays, target), arrays


def step_of_operation(operation: Operation) -> Recorded:
    arrays, written = _named(operation.inputs, operation.outputs)
    if not all(map(is_regular, arrays.values())):
        what = "an array whose strides are no whole elements"
        return step_of_opaque(observing.Opaque(what, "pass a copy", operation.inputs, operation.outputs))
    return _Linear(arrays, written, operation.pullback), arrays


def step_of_opaque(opaque: observing.Opaque) -> Recorded:
    arrays, written = _named(opaque.used, opaque.written)
    error = GradientError(f"a gradient cannot pass through {opaque.what}", opaque.hint, users_line())
    return Refusal(_executor_of(arrays), arrays, written, error, opaque.is_open), arrays


def step_of_other_thread(used: Sequence[Any], written: Sequence[Any]) -> tuple[Refusal, Mapping[str, Array]]:
    hint = "a tape records only its own thread: launch it there"
    arrays, names = _named(used, written)
    error = GradientError("a gradient cannot pass through what another thread did", hint, users_line())
    return Refusal(_executor_of(arrays), arrays, names, error), arrays


def is_regular(array: Array) -> bool:
    """Whether a shadow can have its layout."""
    return not isinstance(array, NumpyArgument) or (array.regular and array.aligned)


def _named(used: Sequence[Any], written: Sequence[Any]) -> tuple[dict[str, Array], list[str]]:
    arrays = {f"array {n}": as_array(each, f"array {n}") for n, each in enumerate((*used, *written))}
    return arrays, list(arrays)[len(used) :]


def _executor_of(arrays: Mapping[str, Array]) -> Executor:
    views = [each for each in arrays.values() if isinstance(each, View)]
    return views[0].executor if views else executor_of(None)
