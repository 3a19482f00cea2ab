"""Builds the task graph of one result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import dask.array as da
import numpy as np
import numpy.typing as npt
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

import lanewise as lw
from lanewise.runtime.float_modes import standard_floats

Chunk = npt.NDArray[Any]
Key = tuple[str, int]
FAN_IN = 8


class TaskPlan:
    """Tasks over the chunks of `x`. `settings` must hold all else that the result depends on."""

    def __init__(self, name: str, x: da.Array, *settings: object) -> None:
        self._x, self._token = x, tokenize(name, x, *settings)
        self._name = f"lanewise-{name}-{self._token}"
        self._tasks: dict[Any, object] = {}
        self.chunks: list[Key] = [(x.name, index) for index in range(x.numblocks[0])]

    def add(self, function: Callable[..., object], *inputs: Key, **constants: object) -> Key:
        # Dask groups tasks by name to schedule them, and would search bare constants for keys.
        key = f"lanewise-{function.__name__.strip('_')}-{self._token}", len(self._tasks)
        self._tasks[key] = (functools.partial(_run, function, **constants), *inputs)
        return key

    def fold(self, function: Callable[..., object], parts: Sequence[Key], **constants: object) -> Key:
        """A tree that combines only neighbours, in their order."""
        while len(parts) > 1:
            groups = [parts[start : start + FAN_IN] for start in range(0, len(parts), FAN_IN)]
            parts = [self.add(function, *group, **constants) for group in groups]
        return parts[0]

    def finish(self, results: Sequence[Key], lengths: Sequence[float] | None, dtype: Any = None) -> da.Array:
        """The array whose chunks are `results`. With no `lengths`, it has no axis."""
        chunks = () if lengths is None else (tuple(lengths),)
        for index, result in enumerate(results):
            self._tasks[(self._name, index) if chunks else (self._name,)] = result
        graph = HighLevelGraph.from_collections(self._name, self._tasks, [cast(Any, self._x)])
        meta = np.empty((0,) * len(chunks), self._x.dtype if dtype is None else dtype)
        return da.Array(graph, self._name, chunks, meta=meta)


def _run(function: Callable[..., object], /, *inputs: object, **constants: object) -> object:
    """Tasks compare and convert floats with NumPy, which must agree with the kernels on every worker."""
    with standard_floats():
        return function(*inputs, **constants)


def check(algorithm: Callable[..., Any], x: object, name: str, *args: object, **keywords: object) -> Any:
    """Tries an algorithm on no elements, so that bad arguments raise now and not on some worker."""
    if not isinstance(x, da.Array):
        raise TypeError(f"`{name}` must be a Dask array, not a {type(x).__name__}: use lanewise.algorithms")
    if x.ndim != 1:
        raise ValueError(f"`{name}` must have one axis, and its shape is {x.shape}: reshape it")
    if (kind := type(x._meta)) not in (np.ndarray, np.memmap):
        raise TypeError(f"the chunks of `{name}` must be plain NumPy arrays, not {kind.__name__}")
    with lw.device("cpu"):  # The client may have no GPU, or no share in it.
        return algorithm(np.empty(0, x.dtype), *args, **keywords)
