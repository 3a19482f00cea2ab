"""Notices that NumPy, PyTorch or another library has changed an array between two steps of a tape.

The tape cannot know what such a change computed, so a gradient must not pass through it. A tensor has a
version counter. Any other array is compared with a copy, which makes it slower to record than Lanewise's own.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from lanewise.gradients.extents import Array, Extent, extent_of
from lanewise.host import copying, pytorch
from lanewise.host.staging import NumpyArgument
from lanewise.host.stretches import Stretches
from lanewise.host.views import is_read_only


@dataclass
class _Seen:
    array: Array
    state: bytes | int


class Outside:
    """It keeps the arrays alive, so that no other can come to lie at their addresses."""

    def __init__(self) -> None:
        self._seen: Stretches[dict[Extent, _Seen]] = Stretches()

    def __contains__(self, array: Array) -> bool:
        return extent_of(array) in self._seen.get(_bounds(array), ())

    def overlaps(self, bounds: tuple[int, int]) -> bool:
        return bool(self._seen.overlapping(bounds))

    def changed(self, array: Array | None = None) -> list[Array]:
        """Those that overlap `array`, or else all, that are no longer as they were last seen."""
        found = []
        for seen in self._near(array):
            if (now := _state(seen.array)) != seen.state:
                seen.state = now
                found.append(seen.array)
        return found

    def see(self, array: Array, is_written: bool) -> None:
        for seen in self._near(array) if is_written else ():
            seen.state = _state(seen.array)
        if (alike := self._seen.get(bounds := _bounds(array))) is None:
            self._seen.put(bounds, alike := {})
        if (extent := extent_of(array)) not in alike:
            alike[extent] = _Seen(array, _state(array))

    def _near(self, array: Array | None) -> list[_Seen]:
        places = self._seen if array is None else self._seen.overlapping(_bounds(array))
        return [seen for bounds in places for seen in self._seen[bounds].values()]


def may_be_new(array: Array) -> bool:
    """Whether an output may hold nothing yet. Only NumPy's arrays are cheap to look at."""
    held = array.array if isinstance(array, NumpyArgument) else getattr(array.owner, "array", None)
    return not (isinstance(held, np.ndarray) and _contents(held).strip(b"\0"))


def _bounds(array: Array) -> tuple[int, int]:
    """All views of a tensor share one version counter."""
    memory = pytorch.memory_of(array)
    return memory.bounds if memory else extent_of(array)[-2:]


def _state(array: Array) -> bytes | int:
    if (memory := pytorch.memory_of(array)) and not memory.array.is_inference():
        return int(memory.array._version)
    if isinstance(array, NumpyArgument):
        return _contents(array.array)
    return 0 if is_read_only(array) else _contents(copying.to_host(array))


def _contents(array: npt.NDArray[Any]) -> bytes:
    """Without the padding of structs, which a copy need not keep."""
    names = array.dtype.names
    return b"".join(_contents(array[name]) for name in names) if names else np.asarray(array).tobytes()
