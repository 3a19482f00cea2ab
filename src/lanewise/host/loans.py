"""Counts Lanewise's writes in the tensors that PyTorch has made from its arrays.

Each tensor has a version counter, by which `backward` can tell that a value which it saved is lost:

    loss = (w * torch.from_dlpack(a)).sum()
    step.over(n)(a)
    loss.backward()  # must raise, since the gradient by w was what `a` held before

No protocol says who is asking for an array, or what they make of it. But `torch.from_dlpack` is a Python
function, so its frame shows both. After any other request, as from `torch.as_tensor` on a GPU, the array's
next write looks for tensors among the garbage collector's youngest objects. So does each collection until
then, since it moves them in among all the program's others. Each tensor is noted on the memory as a `Loan`.
"""

from __future__ import annotations

import gc
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, compress, repeat, tee
from operator import itemgetter
from types import FrameType
from typing import Any, NamedTuple
from weakref import ref

from lanewise.compile.exclusion import without_collections
from lanewise.host import pytorch
from lanewise.host.batches import Backing
from lanewise.host.graph_breaks import breaks_graph, hide_from_compiler
from lanewise.host.views import View

_SEARCH = "search"
"""Among the loans, the key of a `_Search` that is due."""
_MAX_YOUNG = 10_000


class Loan(NamedTuple):
    low: int
    high: int
    counters: list[Any]
    """Empty tensors with the same version counters. A tensor itself would keep the memory for ever."""


_Borrower = tuple[int, Any]
"""A tensor, after the address of its storage."""


class _Search:
    def __init__(self) -> None:
        self.lent: dict[int, tuple[int, int]] = {}
        """The bounds of what was asked for, by what must be added to a borrower's addresses to give ours."""
        self.aged: list[ref[Any]] = []
        """The tensors that collections have found."""

    def pick(self, borrowers: list[_Borrower]) -> Iterator[_Borrower]:
        """Those that lie in what was lent, with our addresses for theirs."""
        for shift, bounds in self.lent.copy().items():
            first, end = (bisect_left(borrowers, each - shift, key=itemgetter(0)) for each in bounds)
            yield from ((address + shift, tensor) for address, tensor in borrowers[first:end])


_due: set[ref[_Search]] = set()
_ageing: list[Any] = []
"""During a collection, the tensors that were young."""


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
        search = loans.get(_SEARCH) or _begin_search()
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


def _begin_search() -> _Search:
    if _on_collection not in gc.callbacks:
        hide_from_compiler()
        gc.callbacks.append(_on_collection)
    _due.add(ref(search := _Search(), _due.discard))
    return search


@breaks_graph
def _on_collection(
    phase: str, info: dict[str, int], is_ending: Callable[[], bool] = sys.is_finalizing
) -> None:
    if phase == "start" and _due and not is_ending():
        # Last thing before the collection, so that no other thread can make one more.
        _ageing[:] = _young_tensors()
    # A program that collects everything expects its tensors to be freed.
    if _ageing and (phase == "stop" or info["generation"] == 2):
        borrowers = _borrowers(_ageing)
        for due in _due.copy() if borrowers else ():
            if search := due():
                search.aged += [ref(tensor) for _, tensor in search.pick(borrowers)]
        _ageing.clear()


def _find_tensors(owner: Backing, search: _Search) -> None:
    with without_collections():
        tensors = [*_young_tensors(), *_ageing]
    tensors += [aged() for aged in search.aged]
    found: dict[Any, tuple[tuple[int, int], list[Any]]] = {}
    for low, tensor in search.pick(_borrowers(tensors)):
        if ref(storage := tensor.untyped_storage()) not in owner.loans:
            found.setdefault(storage, ((low, low + storage.nbytes()), []))[1].append(tensor)
    for bounds, sharers in found.values():
        with pytorch.untraced(), sys.modules["torch"].inference_mode(False), pytorch.autograd_restored():
            _note_loan(owner, bounds, sharers)
    if gc.get_count()[0] > _MAX_YOUNG:  # The collector is off, so every search would see them all again.
        gc.collect(0)


def _young_tensors() -> Iterator[Any]:
    """No Python code may run while this is read, not even a collection's.

    It holds all objects, and another thread may be building one that it takes to be its own.
    """
    objects, same = tee(chain.from_iterable(map(gc.get_objects, [0])))
    return compress(
        objects, map(type.__subclasscheck__, repeat(sys.modules["torch"].Tensor), map(type, same))
    )


def _borrowers(tensors: list[Any]) -> list[_Borrower]:
    """The plain ones whose memory PyTorch did not allocate, by address."""
    torch, found = sys.modules["torch"], []
    with torch._C.DisableTorchFunction():
        for tensor in (each for each in tensors if type(each) in (torch.Tensor, torch.nn.Parameter)):
            with suppress(RuntimeError):  # It has no memory of its own.
                if not (storage := tensor.untyped_storage()).resizable():
                    found.append((storage.data_ptr(), tensor))
    return sorted(found, key=itemgetter(0))
