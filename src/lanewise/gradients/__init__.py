"""Gradients of whole programs: `lw.Tape`, and launches as part of PyTorch's autograd.

`passes.gradients` differentiates one kernel. This package sees each write to an array as a *step*, keeps the
values that its gradient needs, and later takes the steps back in reverse order, over the arrays' shadows.

    tape         `lw.Tape`
    requests     the arguments and results of its `gradient`
    nests        finds the arrays in those, to any depth
    recording    makes a step of each write
    log          a tape's steps and saved values, with or without checkpoints
    backward     from the outputs' gradients, through a log, to those of the inputs
    autograd     makes one step a node of PyTorch's graph
    members      the tensors that such a node takes and changes
    steps        what a step is; copies, fills and whole operations
    launches     the step of a launch
    relaunching  calls the driver for one, and for its adjoint
    ranges       which steps use the same bytes
    extents      where an array lies, and where its shadow does
    sums         the kernels that add to shadows and clear them
    outside      notices that another library has changed an array
    excursions   the values that leave for another library, and may come back
    following    sees which arrays NumPy and PyTorch make from which

Only `tape` is imported with Lanewise, so that a program that takes no gradient does not wait for the rest.
"""

from __future__ import annotations

from lanewise.compile.exclusion import compiling
from lanewise.gradients.tape import Tape
from lanewise.host import observing
from lanewise.runtime.streams import Work

__all__ = ["Tape"]


def _record(event: object, work: Work) -> None:
    with compiling():
        from lanewise.gradients.recording import record

    observing.Observer.record = record
    record(event, work)


observing.Observer.record = _record
