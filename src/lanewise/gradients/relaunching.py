"""Calls the driver for a launch that is being recorded, or for its adjoint, as quickly as a launcher would.

A simulation has thousands of small steps, and `Variant.launch` takes longer than the device does for one.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from lanewise.forks import after_fork
from lanewise.host import keeping
from lanewise.host.observing import open_tapes
from lanewise.host.watching import watchers
from lanewise.launch.arguments import Numbers
from lanewise.launch.direct import DirectCall
from lanewise.launch.grid import Grid, hardware
from lanewise.launch.variant import Variant
from lanewise.launch.writing import MEMBERS, Writer, indexed
from lanewise.layout import Source

Relauncher = Callable[[Mapping[str, Any], Mapping[str, Numbers]], bool]
"""Takes the arrays, which must lie in Lanewise's own allocations, and the numbers. If it gives False, it has
done nothing, and the launch must go the long way."""

_written: WeakKeyDictionary[Variant, Callable[..., bool]] = WeakKeyDictionary()
after_fork(_written.clear)


def relauncher(variant: Variant, grid: Grid) -> Relauncher | None:
    """None if the launch takes more than one call of the driver."""
    groups = hardware(grid.groups)
    is_in_pieces = any(map(operator.gt, groups, variant.executor.target.max_groups))
    if is_in_pieces or variant.exact_sums or variant.follows_pointers:
        return None
    function = _written.get(variant) or _written.setdefault(variant, _write(variant))
    return partial(function, hardware(grid.invocations), groups)


def _write(variant: Variant) -> Callable[..., bool]:
    writer, arrays, views = Writer(), dict[str, str](), {}
    writer.fill("grid", indexed("grid", 3))
    writer.fill("groups", extent := indexed("groups", 3))
    writer.fill("base", [0, 0, 0])
    for role, name, part in (slot.source for slot in variant.layout.slots):
        if member := MEMBERS.get(role):
            if role == "value":
                operand = f"numbers[{writer.bind(name)}]"
            else:
                operand = arrays.setdefault(name, f"v{len(arrays)}")
            writer.fill_one(Source(role, name, part), f"{operand}.{member.format(part)}")
            if member == "address":
                views[name] = operand
    thread = writer.bind(variant.executor.thread)
    writer.require(f"{writer.bind(variant.executor)}.thread is {thread}")  # A fork replaces it.
    writer.require(
        f"len({writer.bind(watchers)}) <= len({writer.bind(open_tapes)}) and not {thread}.recording"
    )
    lines = writer.lines
    lines += [f"{array} = arrays[{writer.bind(name)}]" for name, array in arrays.items()]
    lines += [
        f"if {view}.owner.kept: {writer.call(keeping.before_write, f'{view}.owner', f'{view}.bounds')}"
        for name, view in views.items()
        if name in variant.written
    ]
    lines += DirectCall(writer, variant, views, {}).lines(extent)
    function: Callable[..., bool] = writer.function("grid, groups, arrays, numbers", [*lines, "return True"])
    return function
