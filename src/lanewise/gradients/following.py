"""Tells open tapes which arrays NumPy and PyTorch make from which. `excursions` says why."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

from lanewise.gradients.excursions import Foreign
from lanewise.host import observing, views
from lanewise.host.graph_breaks import breaks_graph

_CONTAINERS = list, tuple, deque


class FollowedArray(np.ndarray[Any, Any]):
    """What `.numpy()` gives while a tape is open. So are the floats that NumPy then makes from it."""

    def __array_finalize__(self, parent: object) -> None:
        if isinstance(parent, FollowedArray) and _root(self) is not _root(parent):
            _note([parent], [self])

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        result = _call(getattr(ufunc, method), arguments, keywords)
        match keywords.get("out"):
            case [FollowedArray() as out]:  # So that `x += 1` leaves `x` the same object.
                return out
        return result

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if not {*types} <= {np.ndarray, FollowedArray}:
            return _call(function, arguments, keywords)

        # Calling `function` would come back here for ever, if some other container still held this array.
        def implementation(*plain: Any, **named: Any) -> Any:
            return _plain(self).__array_function__(function, types, plain, named)

        return _call(implementation, arguments, keywords, _reads_only_a_shape(function.__name__))

    def __setitem__(self, index: Any, value: Any) -> None:
        _plain(self)[index] = value
        _note([value], [self])

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).__reduce_ex__(protocol)


def of_numpy(array: npt.NDArray[Any]) -> Foreign:
    bounds = views.bounds(array.__array_interface__["data"][0], array.itemsize, array.shape, array.strides)
    return Foreign(_root(array), bounds, None)


def _call(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    skips_first: bool = False,
) -> Any:
    result = function(
        *_mapped(_plain, arguments), **{name: _mapped(_plain, x) for name, x in keywords.items()}
    )
    if not observing.thread.tapes:
        return result
    # A function with no result, such as `np.copyto`, changes its first argument.
    _note([arguments[skips_first:], [*keywords.values()]], arguments[:1] if result is None else [result])
    return _mapped(lambda x: x.view(FollowedArray) if type(x) is np.ndarray and _has_floats(x) else x, result)


def _note(used: Sequence[Any], made: Sequence[Any]) -> None:
    def floats(values: Sequence[Any]) -> list[Foreign]:
        return [of_numpy(x) for x in _items(values) if isinstance(x, np.ndarray) and _has_floats(x)]

    for log in () if observing.thread.is_paused else observing.thread.tapes:
        log.note_computed(floats(used), floats(made))


def _has_floats(array: npt.NDArray[Any]) -> bool:
    return array.dtype.kind in "fcV"


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, FollowedArray) else value


def _root(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _items(value: Any) -> Iterator[Any]:
    if isinstance(value, _CONTAINERS):
        for item in value:
            yield from _items(item)
    else:
        yield value


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, _CONTAINERS):
        return function(value)
    return getattr(type(value), "_make", type(value))(_mapped(function, item) for item in value)


def _reads_only_a_shape(name: str) -> bool:
    """Of its first argument."""
    return name.endswith("_like") or name.startswith("new_")


def follow_pytorch() -> Callable[[], object] | None:
    """In this thread, if PyTorch has been imported, until the result is called."""
    if not (torch := sys.modules.get("torch")):
        return None
    # Entering a mode would also set flags for all threads, which two tapes at once could leave set.
    torch._C._push_on_torch_dispatch_stack(_mode()())
    return lambda: torch._C._pop_torch_dispatch_stack(None)


@cache
def _mode() -> Any:
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    def floats(values: Sequence[Any]) -> list[Foreign]:
        tensors = (x for x in _items(values) if type(x) in (torch.Tensor, torch.nn.Parameter))
        dense = (x for x in tensors if x.layout is torch.strided and not (x.is_nested or x.is_meta))
        return [of_tensor(x) for x in dense if x.is_floating_point() or x.is_complex()]

    def of_tensor(tensor: Any) -> Foreign:
        size = tensor.element_size()
        bounds = views.bounds(tensor.data_ptr(), size, tensor.shape, tuple(size * n for n in tensor.stride()))
        return Foreign(tensor.untyped_storage(), bounds, tensor.device.index)

    class Following(TorchDispatchMode):  # type: ignore[no-untyped-call]
        supports_higher_order_operators = True

        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            """That would import it, which takes seconds."""
            return False

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            """Or `torch.compile` would give up, for good, on each function that is called meanwhile."""
            return True

        @breaks_graph
        def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = operator(*args, **(kwargs := kwargs or {}))
            if observing.thread.is_paused or _reads_only_a_shape(operator.__name__.partition(".")[0]):
                return result
            used, made = floats([args, [*kwargs.values()]]), floats([args[:1] if result is None else result])
            if getattr(operator, "is_view", False):  # In inference mode, `to` and `reshape` may still copy.
                made = [x for x in made if all(x.owner is not source.owner for source in used)]
            for log in observing.thread.tapes:
                log.note_computed(used, made)
            return result

    return Following
