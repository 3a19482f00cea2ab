"""Counts Lanewise's writes in the tensors that PyTorch has made from its arrays.

Each tensor has a version counter, by which `backward` can tell that a value which it saved is lost:

    loss = (w * torch.from_dlpack(a)).sum()
    step.over(n)(a)
    loss.backward()  # must raise, since the gradient by w was what `a` held before

No protocol says who is asking for an array, or what they make of it. But `torch.from_dlpack` is a Python
function, so its frame shows both. After any other request, as from `torch.as_tensor` on a GPU, the array's
next write looks for tensors among the objects made since. Each is noted on the memory as a `Loan`.
"""

from __future__ import annotations

import gc
import sys
from contextlib import suppress
from functools import partial
from itertools import chain, compress, repeat, tee
from types import FrameType
from typing import Any, NamedTuple
from weakref import ref

from lanewise.host import pytorch
from lanewise.host.batches import Backing
from lanewise.host.graph_breaks import breaks_graph
from lanewise.host.views import View

_SEARCH = "search"
"""Among the loans, the key of a `_Search` that is due."""


class Loan(NamedTuple):
    low: int
    high: int
    counters: list[Any]
    """Empty tensors with the same version counters. A tensor itself would keep the memory for ever."""


class _Search(NamedTuple):
    collections: list[int]
    """How many the garbage collector had made of each generation, at the first request."""
    lent: dict[int, tuple[int, int]]
    """The bounds of all that was asked for, by what a borrower's addresses have to be added to give ours."""


def count_write(view: View) -> None:
    """In the tensors that were made from any of its bytes."""
    if search := view.owner.loans.pop(_SEARCH, None):
        _find_tensors(view.owner, search)
    (low, high), loans = view.bounds, [*view.owner.loans.values()]
    touched = [loan for loan in loans if type(loan) is Loan and low < loan.high and loan.low < high]
    pytorch.bump_versions()([counter for loan in touched for counter in loan.counters])


def note_request(view: View, address: int, caller: FrameType | None = None) -> None:
    """`address` is where the borrower will see the view's first element."""
    # Only a profile function is shown what a frame returns, and a thread can have just one.
    if caller and pytorch.is_from_dlpack(caller) and not sys.getprofile():
        sys.setprofile(partial(_on_return, caller, view))
    elif "torch" in sys.modules:
        loans = view.owner.loans = view.owner.loans or {}
        search = loans.get(_SEARCH) or _Search(_collections(), {})
        ends = (*view.bounds, *search.lent.get(shift := view.address - address, ()))
        search.lent[shift] = min(ends), max(ends)
        loans[_SEARCH] = search


@breaks_graph
def _on_return(request: FrameType, view: View, frame: FrameType, event: str, tensor: Any) -> None:
    if frame is request and event == "return":
        sys.setprofile(None)
        if tensor is not None:
            _note_loan(view.owner, view.bounds, [tensor])


def _note_loan(owner: Backing, bounds: tuple[int, int], tensors: list[Any]) -> None:
    """They share one storage. The loan ends with that, which their views and autograd's graph hold too."""
    counters = []
    for tensor in tensors:
        if not tensor.is_inference():
            counters.append(tensor.detach())
            counters[-1].data = tensor.new_empty(0)
    loans = owner.loans = owner.loans or {}
    loans[ref(tensors[0].untyped_storage(), loans.pop)] = Loan(*bounds, counters)


def _find_tensors(owner: Backing, search: _Search) -> None:
    found: dict[Any, tuple[tuple[int, int], list[Any]]] = {}
    lent = search.lent.copy().items()
    for tensor in _tensors_since(search.collections):
        with suppress(RuntimeError):  # It has no memory of its own.
            address = (storage := tensor.untyped_storage()).data_ptr()
            for shift, (low, high) in lent:
                if low <= (first := address + shift) < high and ref(storage) not in owner.loans:
                    found.setdefault(storage, ((first, first + storage.nbytes()), []))[1].append(tensor)
                    break
    for bounds, tensors in found.values():
        with pytorch.untraced(), sys.modules["torch"].inference_mode(False), pytorch.autograd_restored():
            _note_loan(owner, bounds, tensors)


def _collections() -> list[int]:
    return [generation["collections"] for generation in gc.get_stats()]


def _tensors_since(collections: list[int]) -> list[Any]:
    """And some older ones. Each collection moves what it spares up a generation."""
    now, torch = _collections(), sys.modules["torch"]
    oldest = 2 if now[1:] != collections[1:] else 1 if now != collections else 0
    # No Python code runs while this holds all objects: another thread may be building one of them.
    objects, same = tee(chain.from_iterable(map(gc.get_objects, range(oldest + 1))))
    tensors = [*compress(objects, map(type.__subclasscheck__, repeat(torch.Tensor), map(type, same)))]
    del objects, same
    return [tensor for tensor in tensors if type(tensor) in (torch.Tensor, torch.nn.Parameter)]
