"""`lw.kernel`, and the launches of what it makes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    NoReturn,
    ParamSpec,
    Self,
    SupportsIndex,
    TypeVar,
    overload,
)

from lanewise.compile.exclusion import compiling
from lanewise.compile.options import DEFAULT_WORKGROUP, Options
from lanewise.host.graph_breaks import breaks_graph
from lanewise.host.views import OnDevice
from lanewise.lang.functions import func
from lanewise.lang.outside import Launchable
from lanewise.lang.shipping import Shipped
from lanewise.lang.source import record
from lanewise.launch.grid import axes

if TYPE_CHECKING:
    from lanewise.compile.export import Compiled
    from lanewise.launch.definitions import Definition

P = ParamSpec("P")
Q = ParamSpec("Q")
T = TypeVar("T")
GridSize = SupportsIndex | tuple[SupportsIndex, ...] | OnDevice


class Kernel(Shipped, Launchable, Generic[P]):
    """A function for a device. Launch it as `k[groups](*args)` or `k.over(n)(*args)`."""

    __name__: str

    def __init__(self, function: Callable[P, None], options: Options) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"lw.kernel takes a Python function and keyword options, not {function!r}")
        record(function)
        functools.update_wrapper(self, function, updated=())  # type: ignore[arg-type]
        self._function, self._options = function, options
        self._defined: Definition | None = None

    # The launch path is imported by the first launch, so that defining kernels costs next to nothing. Nor can
    # annotations be read before then, since they may name what comes later.

    def _definition(self) -> Definition:
        if self._defined is None or self._defined.code is not self._function.__code__:
            from lanewise.launch.definitions import Definition

            self._defined = Definition(self._function, self._options)
        return self._defined

    @functools.cached_property
    def _by_groups(self) -> Callable[..., None]:
        return self._dispatcher(exact=False)

    @functools.cached_property
    def _by_invocations(self) -> Callable[..., None]:
        return self._dispatcher(exact=True)

    def _dispatcher(self, exact: bool) -> Callable[..., None]:
        from lanewise.launch.dispatch import Dispatcher

        return Dispatcher(self._definition, exact).launch

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: Kernel[Concatenate[T, Q]], instance: T, owner: type | None = None, /
    ) -> KernelMethod[Q]: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> object:
        return self if instance is None else KernelMethod(self, instance)

    @breaks_graph
    def __getitem__(self, groups: GridSize) -> Callable[P, None]:
        """A launch of that many workgroups. Of up to three axes, the last runs fastest."""
        return MethodType(self._by_groups, groups) if groups is not None else _no_grid()

    @breaks_graph
    def over(self, n: GridSize) -> Callable[P, None]:
        """A launch of exactly `n` invocations. Of up to three axes, the last runs fastest."""
        return MethodType(self._by_invocations, n) if n is not None else _no_grid()

    def compile(
        self,
        target: str,
        *example_args: object,
        arch: str | None = None,
        subgroup_size: int | None = None,
        features: Iterable[str] | None = None,
    ) -> Compiled:
        """The code for arguments like these, with no device.

        The targets are `"cuda"`, `"spirv"`, `"opencl"`, `"wgsl"`, `"hip"`, `"hlsl"` and `"llvm"`.
        """
        with compiling():
            from lanewise.launch.examples import compile_for

        definition = self._definition()
        return compile_for(
            definition, definition.bind(example_args, {}), target, arch, subgroup_size, features
        )

    if not TYPE_CHECKING:  # So that an editor flags the call too.

        def __call__(self, *args, **kwargs):
            name = self.__name__
            raise TypeError(f"a kernel needs a grid: launch it as {name}.over(n)(...) or {name}[groups](...)")

    # Or Python would iterate over it for ever, through `__getitem__`.
    __iter__ = None

    def __repr__(self) -> str:
        return f"<kernel {self.__module__}.{self.__qualname__}>"

    def __getstate__(self) -> tuple[FunctionType, Options]:
        return self._function, self._options

    def __setstate__(self, state: tuple[FunctionType, Options]) -> None:
        Kernel.__init__(self, *state)


def _no_grid() -> NoReturn:
    """`MethodType` binds a grid more quickly than `partial` does, but it cannot bind None."""
    raise TypeError("a grid is an int or a tuple of up to three, not None")


def definition_of(kernel: Kernel[...]) -> Definition:
    """The inside of a kernel, for Lanewise's other packages."""
    return kernel._definition()


def parts_of(kernel: Kernel[...]) -> tuple[FunctionType, Options]:
    """What it was made from. Unlike its definition, these can be had before its annotations mean anything."""
    return kernel._function, kernel._options


class KernelMethod(Generic[P]):
    """A kernel that is a method, with its object: `cloth.step.over(n)(dt)` passes `cloth` as `self`."""

    __slots__ = ("__func__", "__self__")

    def __init__(self, kernel: Kernel[...], instance: object) -> None:
        self.__func__, self.__self__ = kernel, instance

    @property
    def __name__(self) -> str:
        return self.__func__.__name__

    @breaks_graph
    def __getitem__(self, groups: GridSize) -> Callable[P, None]:
        """As `Kernel[groups]`."""
        return functools.partial(self.__func__._by_groups, groups, self.__self__)

    @breaks_graph
    def over(self, n: GridSize) -> Callable[P, None]:
        """As `Kernel.over`."""
        return functools.partial(self.__func__._by_invocations, n, self.__self__)

    def compile(
        self,
        target: str,
        *example_args: object,
        arch: str | None = None,
        subgroup_size: int | None = None,
        features: Iterable[str] | None = None,
    ) -> Compiled:
        """As `Kernel.compile`."""
        options: dict[str, Any] = {"arch": arch, "subgroup_size": subgroup_size, "features": features}
        return self.__func__.compile(target, self.__self__, *example_args, **options)

    if not TYPE_CHECKING:

        def __call__(self, *args, **kwargs):
            self.__func__()

    __iter__ = None

    def __repr__(self) -> str:
        return f"<kernel {self.__func__.__qualname__} of {self.__self__!r}>"

    def __reduce__(self) -> tuple[object, ...]:
        return KernelMethod, (self.__func__, self.__self__)


@overload
def kernel(
    function: Callable[P, None],
    /,
    *,
    workgroup: int | tuple[int, ...] = DEFAULT_WORKGROUP,
    checked: bool = True,
    fast_math: bool = False,
    fuse: bool = True,
    exact_sums: bool = False,
    int_bits: int | None = None,
    occupancy: int | None = None,
    stages: int | None = None,
) -> Kernel[P]: ...
@overload
def kernel(
    *,
    workgroup: int | tuple[int, ...] = DEFAULT_WORKGROUP,
    checked: bool = True,
    fast_math: bool = False,
    fuse: bool = True,
    exact_sums: bool = False,
    int_bits: int | None = None,
    occupancy: int | None = None,
    stages: int | None = None,
) -> Callable[[Callable[P, None]], Kernel[P]]: ...
def kernel(
    function: Callable[P, None] | None = None,
    /,
    *,
    workgroup: int | tuple[int, ...] = DEFAULT_WORKGROUP,
    checked: bool = True,
    fast_math: bool = False,
    fuse: bool = True,
    exact_sums: bool = False,
    int_bits: int | None = None,
    occupancy: int | None = None,
    stages: int | None = None,
) -> Kernel[P] | Callable[[Callable[P, None]], Kernel[P]]:
    """Makes a function a kernel. It is compiled when it is first launched.

    workgroup  Invocations that can share memory: a tuple with the grid's axes, or an int for the last.
    checked    Whether mistakes such as a bad index raise. A correct kernel gives the same either way.
    fast_math  Lets a device use its own approximations, so that results differ between devices.
    fuse       Whether `a * b + c` rounds once. Without it, arithmetic rounds as NumPy's does.
    exact_sums Whether atomic sums of floats in device memory are exact, and rounded when the launch ends.
    int_bits   The width of `int`: 32 or 64. By default, 64 only where a launch needs it.
    occupancy  A hint: use few enough registers that this many workgroups fit on one multiprocessor.
    stages     A hint: how many iterations' tiles a loop may have loaded, or be loading, at once.
    """
    sizes = axes(workgroup, "a workgroup")
    if not all(sizes):
        raise ValueError(f"a workgroup cannot be empty: {workgroup!r}")
    if int_bits not in (None, 32, 64):
        raise ValueError(f"int_bits is 32, 64 or None, not {int_bits!r}")
    if occupancy is not None and (not isinstance(occupancy, int) or not 0 < occupancy <= 64):
        raise ValueError(f"occupancy is a number of workgroups from 1 to 64, or None, not {occupancy!r}")
    if stages is not None and (not isinstance(stages, int) or not 0 < stages <= 16):
        raise ValueError(f"stages is a number of iterations from 1 to 16, or None, not {stages!r}")
    shape = sizes if isinstance(workgroup, tuple | list) else sizes[0]
    options = Options(
        shape,
        bool(checked),
        bool(fast_math),
        int_bits and int(int_bits),
        occupancy and int(occupancy),
        fuse=bool(fuse),
        exact_sums=bool(exact_sums),
        stages=stages,
    )
    if function is None:
        return lambda function: Kernel(function, options)
    return Kernel(function, options)


@func
def cdiv(a: Any, b: Any) -> Any:
    """`a / b` rounded up, for integers, on the host or in a kernel."""
    return a // b + (a % b != 0)
