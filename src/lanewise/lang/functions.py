"""The decorators for what kernels call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar, overload

from lanewise.lang.source import record

P = ParamSpec("P")
R = TypeVar("R")


class Func(Generic[P, R]):
    """A function for kernels to call. On the host it runs as plain Python."""

    def __init__(self, function: Callable[P, R], fuse: bool) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"lw.func takes a Python function, not {function!r}")
        record(function)
        functools.update_wrapper(self, function)
        self.function: Callable[P, R] = function
        self.fuse = fuse

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.function.__qualname__


@overload
def func(function: Callable[P, R], /) -> Func[P, R]: ...
@overload
def func(*, fuse: bool = True) -> Callable[[Callable[P, R]], Func[P, R]]: ...
def func(function: Any = None, /, *, fuse: bool = True) -> Any:
    """Marks a function for kernels to call. Parameters with no annotation are specialised per call.

    With `fuse=False`, every product and sum in it, and in what it calls, is rounded separately.
    """
    return functools.partial(Func, fuse=fuse) if function is None else Func(function, fuse)


def only_in_kernels() -> RuntimeError:
    """For the body of a function that the front end implements."""
    return RuntimeError(f"{inspect.stack(0)[1].function}() works only inside a kernel")
