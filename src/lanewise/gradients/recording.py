"""Makes a step of an observed write, and gives it to every open tape and to PyTorch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from lanewise.gradients import autograd, steps
from lanewise.gradients.extents import Array
from lanewise.gradients.launches import step_of_launch
from lanewise.gradients.log import Log
from lanewise.gradients.ranges import is_private
from lanewise.gradients.relaunching import Relauncher
from lanewise.host import observing, pytorch
from lanewise.host.executor import Allocation
from lanewise.host.views import OnDevice, View, view_of
from lanewise.host.watching import own_recordings
from lanewise.launch.arguments import Numbers
from lanewise.launch.submission import Submission
from lanewise.runtime.streams import Work


def record(event: object, work: Work) -> None:
    # This is `observing.paused` written out, since calling that would be a tenth of this function's time.
    thread = observing.thread
    was_paused, thread.is_paused = thread.is_paused, True
    try:
        _record(event, work, thread.tapes)
    finally:
        thread.is_paused = was_paused


def _record(event: object, work: Work, own: Sequence[Log]) -> None:
    if len(observing.open_tapes) > len(own):
        used, written = _arrays_of(event)
        _tell_other_threads([log for log in observing.open_tapes.copy() if log not in own], used, written)
        # Making a launch's step differentiates its kernel, which nobody here has asked for.
        if not own and isinstance(event, Submission) and not pytorch.needs_gradient(used):
            work()
            return
    step, arrays, numbers = step_of_launch(event) if type(event) is Submission else (*_step_of(event), {})
    if step.executor.thread.recording:
        # Nothing runs until the graph's replay, which is observed in its turn.
        work()
        return
    if type(event) is observing.Assignment and _replaces_all(event):
        event.target.owner.history = None
    if pytorch.needs_gradient(arrays.values()):
        work = partial(autograd.join, step, arrays, numbers, work)
    elif step.relaunch:
        work = partial(_relaunch, step.relaunch, arrays, numbers, work)
    for log in own:
        work = partial(log.add, step, arrays, numbers, work)
    work()


def _relaunch(
    relaunch: Relauncher, arrays: Mapping[str, Array], numbers: Mapping[str, Numbers], work: Work
) -> None:
    if not relaunch(arrays, numbers):
        work()


def _step_of(event: object) -> steps.Recorded:
    match event:
        case observing.Assignment():
            return steps.step_of_assignment(event)
        case observing.Operation():
            return steps.step_of_operation(event)
    assert isinstance(event, observing.Opaque)
    return steps.step_of_opaque(event)


def _arrays_of(event: object) -> tuple[Sequence[Any], Sequence[Any]]:
    """What it uses, and what it writes."""
    match event:
        case Submission(variant, _, operands):
            written = [x for name, x in operands.items() if variant.launches or name in variant.written]
            return [*operands.values()], written
        case observing.Assignment(target, source):
            return [source], [target]
        case observing.Operation(inputs, outputs):
            return inputs, outputs
    assert isinstance(event, observing.Opaque)
    return event.used, event.written


def _tell_other_threads(logs: Sequence[Any], used: Sequence[Any], written: Sequence[Any]) -> None:
    """Their tapes must not take what this thread computes for constants. `Outside` sees to shared arrays."""

    def private(arrays: Sequence[Any]) -> list[Any]:
        return list(filter(is_private, (view_of(x) if isinstance(x, OnDevice) else x for x in arrays)))

    if (targets := private(written)) and not own_recordings():
        step, arrays = steps.step_of_other_thread(private(used), targets)
        for log in logs:
            log.add_from_another_thread(step, arrays)


def _replaces_all(assignment: observing.Assignment) -> bool:
    """Then PyTorch's graph need not lead back through what the allocation held."""
    target, source = assignment
    is_whole = isinstance(target.owner, Allocation) and target.packed and target.nbytes == target.owner.size
    return is_whole and not (isinstance(source, View) and source.owner is target.owner)
