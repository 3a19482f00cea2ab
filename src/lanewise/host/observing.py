"""Tells differentiation of all that writes to an array: for an open `lw.Tape`, and for PyTorch's autograd.

Whoever is about to write asks `is_observed`. If so, it describes the write and hands over the work, which
`lanewise.gradients` does itself, between saving what it must and recording the step. Nothing is observed
meanwhile, so a write that is made of several is recorded once.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar, NamedTuple

import numpy.typing as npt

from lanewise.host import pytorch
from lanewise.host.views import View
from lanewise.runtime.streams import Work

Pullback = Callable[..., Sequence[Any]]
"""From the gradient of each of an operation's outputs, that of each input. They are device arrays, with one
more axis for the parts of a complex number, or None for an array that has no floats."""


class Assignment(NamedTuple):
    """`source` is broadcast, and converted if need be. None stands for zeros."""

    target: View
    source: View | npt.NDArray[Any] | None


class Operation(NamedTuple):
    """A linear map from the floats of some arrays to those of others, which it overwrites."""

    inputs: Sequence[Any]
    outputs: Sequence[Any]
    pullback: Pullback


class Opaque(NamedTuple):
    """Work whose inside cannot be seen."""

    what: str
    hint: str
    used: Sequence[Any]
    written: Sequence[Any]
    is_open: bool = False
    """Whether it may read other arrays too."""


class _Thread(threading.local):
    tapes: tuple[Any, ...] = ()
    is_paused = False
    is_tracing = False
    """Whether PyTorch is finding the shapes of an op's results, so that nothing is to be launched."""


thread = _Thread()
open_tapes: list[Any] = []
"""Those of all threads. A tape hears of the other threads' writes too, to refuse a gradient through them."""


class Observer:
    record: ClassVar[Callable[[object, Work], None]]
    """`lanewise.gradients` puts it here."""


def is_observed(used: Iterable[object] = ()) -> bool:
    """`used` has the arrays that the write reads or changes."""
    return not thread.is_paused and bool(open_tapes or pytorch.needs_gradient(used))


def note_new(view: View) -> None:
    """Its values, if it has any, are about to be recorded."""
    for log in () if thread.is_paused else thread.tapes:
        log.note_new(view)


def note_download(view: View, copy: npt.NDArray[Any], is_number: bool = False) -> npt.NDArray[Any]:
    """Gives what the user is to have of the copy."""
    for log in () if thread.is_paused else thread.tapes:
        copy = log.note_download(view, copy, is_number)
    return copy


def note_shared(view: View) -> None:
    if thread.tapes and not thread.is_paused:
        with paused():
            for log in thread.tapes:
                log.note_shared(view)


@contextmanager
def paused() -> Iterator[None]:
    before, thread.is_paused = thread.is_paused, True
    try:
        yield
    finally:
        thread.is_paused = before


@contextmanager
def unobserved() -> Iterator[None]:
    """For work that is no part of any gradient, in PyTorch either."""
    torch = sys.modules.get("torch")
    with paused(), torch.no_grad() if torch else nullcontext():
        yield


@contextmanager
def tracing(is_tracing: bool) -> Iterator[None]:
    before, thread.is_tracing = thread.is_tracing, is_tracing
    try:
        yield
    finally:
        thread.is_tracing = before
