"""Opens devices, and knows which one is the default."""

from __future__ import annotations

import copy
import os
import re
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, Self

from lanewise.compile.backends import BACKENDS, BY_DEVICE, Backend
from lanewise.errors import DeviceError, UnusableGpuError
from lanewise.forks import hold_across_fork
from lanewise.host import forking
from lanewise.host.executor import Executor
from lanewise.machine import Target
from lanewise.runtime.base import Adapter, Runtime
from lanewise.runtime.float_modes import standard_floats

_PLAIN_OPTIONS = {"subgroup_size": None, "emulate": False}


class _Entered(threading.local):
    """The devices of this thread's `with` blocks, outermost first."""

    def __init__(self) -> None:
        self.stack: list[Device] = []


entered = _Entered()
_opened: dict[object, Device] = {}
_opening = threading.Lock()
hold_across_fork(_opening)


class Device:
    """Where kernels run and arrays live. `with dev:` makes it this thread's default."""

    def __init__(self, name: str, backend: Backend, runtime: Runtime, options: Mapping[str, object]) -> None:
        self._executor = Executor(name, backend, runtime, self)
        self._options = options

    @property
    def _runtime(self) -> Runtime:
        return self._executor.runtime

    @property
    def name(self) -> str:
        """As `lw.device` takes it."""
        return self._executor.name

    @property
    def subgroup_size(self) -> int:
        return self._executor.target.subgroup_size

    def supports(self, feature: str) -> bool:
        """Whether kernels may use a feature, such as `"f64"` or `"atomic64"`."""
        return self._executor.target.supports(feature)

    def synchronize(self) -> None:
        """Waits for every launch so far, shows what they printed, and raises their first fault."""
        self._executor.wait()

    def __enter__(self) -> Self:
        entered.stack.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        entered.stack.pop()

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"device({self.name!r}{options})"

    def __reduce__(self) -> tuple[object, ...]:
        return _reopen, (self.name, self._options)


def device(name: str | None = None, **options: Any) -> Device:
    """Opens a device, such as `"cpu"`, `"cuda"`, `"hip"` or `"check"`, with `":1"` to pick one of several.

    With no name it is this thread's default: that of the innermost `with`, else `"auto"`.
    `"auto"` is the environment's `LANEWISE_DEVICE`, else the best GPU, else `"cpu"`. `subgroup_size=` asks
    for that size, and `emulate=True` uses none of the driver's subgroup operations. An equal name with
    equal options gives the same object.
    """
    if name is None:
        if not options:
            return default_device()
        default = default_device() if entered.stack else None
        name, options = (default.name, {**default._options, **options}) if default else ("auto", options)
    if not isinstance(name, str):
        raise TypeError(f'a device is named by a string such as "cpu", not by {name!r}')
    backend, index = _resolve(name)
    backend.check_subgroup_size(size := options.get("subgroup_size"))
    options["subgroup_size"] = size and int(size)
    if backend.emitter_module and (unknown := options.keys() - _PLAIN_OPTIONS):
        raise TypeError(f"{backend.device} has no option {min(unknown)}: it takes subgroup_size and emulate")
    options = dict(sorted(item for item in options.items() if item not in _PLAIN_OPTIONS.items()))
    key = (backend.device, index, *options.items())
    with _opening:
        if key not in _opened:
            forking.permit(backend)
            name = backend.device if index == _preferred(backend) else f"{backend.device}:{index}"
            # A software driver starts the threads that will run kernels, and they inherit this one's mode.
            with standard_floats(), _importing_compiler(backend):
                runtime = backend.api.open_runtime(index, **options)
                verdict = None
                if runtime.driver_version is not None:
                    from lanewise.host import verdicts  # It is slow to import, and most devices need none.

                    verdict = verdicts.trust(runtime, backend.device, index, options)
            _opened[key] = Device(name, backend, runtime, options)
            _opened[key]._executor.verdict = verdict
        return _opened[key]


@contextmanager
def _importing_compiler(backend: Backend) -> Iterator[None]:
    """A GPU's driver takes a while to open, without the GIL. That time would be lost to the first launch."""
    if not backend.gpu:
        yield
        return
    importer = threading.Thread(target=lambda: (import_module("lanewise.compile.compiler"), backend.emitter))
    importer.start()
    try:
        yield
    finally:
        importer.join()


def devices() -> list[Device]:
    """Every device that opens on this machine."""
    return [found for _, found in survey() if isinstance(found, Device)]


def survey() -> Iterator[tuple[str, Device | DeviceError]]:
    """Each device by name, or why it cannot be had."""
    for backend in BACKENDS:
        try:
            names = [f"{backend.device}:{index}" for index in range(len(_adapters(backend)))]
        except DeviceError as error:
            yield backend.device, error
            continue
        for name in names:
            try:
                found = device(name)
                yield found.name, found
            except DeviceError as error:
                yield name, error


def default_device() -> Device:
    stack = entered.stack
    return stack[-1] if stack else _automatic(os.environ.get("LANEWISE_DEVICE"))


@cache
def _automatic(named_in_environment: str | None) -> Device:
    return device("auto")


def chosen_device() -> Device | None:
    """The default, if the program or its user has named one."""
    return default_device() if entered.stack or os.environ.get("LANEWISE_DEVICE") else None


def entered_device() -> Device | None:
    """That of this thread's innermost `with`."""
    stack = entered.stack
    return stack[-1] if stack else None


def as_device(given: Device | str | None) -> Device:
    if given is None:
        return default_device()
    return given if isinstance(given, Device) else device(given)


def executor_of(given: Device | str | None) -> Executor:
    """The inside of a device, for Lanewise's other packages. None is this thread's default."""
    return given._executor if isinstance(given, Device) else as_device(given)._executor


def with_target(like: Device, target: Target) -> Device:
    """Another face of an open device, whose kernels are compiled for `target`."""
    runtime = copy.copy(like._runtime)
    runtime.target = target
    return Device(like.name, like._executor.backend, runtime, like._options)


def has_gpu(backend: Backend) -> bool:
    try:
        return backend.gpu and any(map(_is_usable_gpu, _adapters(backend)))
    except DeviceError:
        return False


def _reopen(name: str, options: Mapping[str, object]) -> Device:
    return device(name, **options)


def _resolve(name: str) -> tuple[Backend, int]:
    origin = ""
    if name == "auto":
        name, origin = os.environ.get("LANEWISE_DEVICE") or "auto", " in LANEWISE_DEVICE"
    if name == "auto":
        name = _best()
    parts = re.fullmatch(r"(\w+)(?::([0-9]+))?", name)
    if not parts or parts[1] not in BY_DEVICE:
        raise DeviceError(f"unknown device {name!r}{origin}: the devices are {', '.join(BY_DEVICE)}")
    backend = BY_DEVICE[parts[1]]
    index, count = int(parts[2] or _preferred(backend)), len(_adapters(backend))
    if index >= count:
        raise DeviceError(
            f"there is no device {name!r}{origin}: {backend.device} has {count}, counted from 0"
        )
    if problem := _adapters(backend)[index].problem:
        raise DeviceError(problem)
    return backend, index


@cache
def _best() -> str:
    # On Linux, WebGPU reaches no GPU that Vulkan does not, and asking it takes half a second.
    candidates = [backend for backend in BACKENDS if (backend.device, sys.platform) != ("webgpu", "linux")]
    best, passed_over = "cpu", {}
    for name, found in (each for backend in candidates for each in _open_gpus(backend)):
        if isinstance(found, Device):
            best = found.name
            break
        passed_over[name] = found
    if passed_over:
        reasons = "".join(f"\n  {name}: {error}" for name, error in passed_over.items())
        message = f"chose the device {best}, and passed over a GPU.{reasons}\n"
        # No line of the program is at fault.
        warnings.warn_explicit(
            f"{message}Set LANEWISE_DEVICE to choose for yourself.", RuntimeWarning, "lanewise", 0
        )
    return best


def _open_gpus(backend: Backend) -> Iterator[tuple[str, Device | DeviceError]]:
    """Each GPU that an API can see, or why it cannot be had."""
    try:
        adapters = _adapters(backend) if backend.gpu else []
    except DeviceError as error:
        if isinstance(error, UnusableGpuError):
            yield backend.device, error
        return
    for name in (f"{backend.device}:{index}" for index, adapter in enumerate(adapters) if adapter.is_gpu):
        try:
            yield name, device(name)
        except DeviceError as error:
            yield name, error


@cache
def _adapters(backend: Backend) -> list[Adapter]:
    if not backend.emitter_module:
        return [Adapter("the interpreter", is_gpu=False)]
    with standard_floats():
        adapters = backend.api.adapters()
    forking.note_started(backend)
    if not adapters:
        raise DeviceError(f"the {backend.device} driver is installed, but finds no device")
    return adapters


def _is_usable_gpu(adapter: Adapter) -> bool:
    return adapter.is_gpu and not adapter.problem


def _preferred(backend: Backend) -> int:
    """A real GPU comes before a software driver."""
    gpus = list(map(_is_usable_gpu, _adapters(backend)))
    return gpus.index(True) if any(gpus) else 0
