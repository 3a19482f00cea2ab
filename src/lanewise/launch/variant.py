"""A kernel compiled for one device, for leaves of certain kinds, and for one set of captured values.

It knows which launches it suits, and how to make one the long way: it packs the operands into the argument
block, once for each piece of the grid, and hands those to the executor. A launcher is the short way.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, cast

from lanewise.compile.drafts import Draft
from lanewise.compile.exclusion import compiling
from lanewise.dtypes import F32, SCALARS
from lanewise.front.specialization import Specialization
from lanewise.host.executor import Executor, Loaded
from lanewise.host.reports import Reporting, Reports
from lanewise.host.views import ForeignMemory, View, is_read_only
from lanewise.launch.arguments import Constant, Held, Numbers, Operand, key_of, naming
from lanewise.launch.grid import Axes, Grid, hardware
from lanewise.launch.leaves import Leaf, Path, Widths, make_leaf, make_leaves, walk
from lanewise.launch.writing import MEMBERS, Writer, indexed
from lanewise.layout import Layout, Source, accumulators_of, shadow_of
from lanewise.machine import SharedBuffers
from lanewise.runtime.base import Program
from lanewise.runtime.streams import Work

if TYPE_CHECKING:
    from lanewise.check.runtime import CheckRuntime

_MAX_LOADED = 4096
"""Programs kept for kernels yet to be defined. One that a variant uses stays loaded in any case."""
_FLOATS = [type for type in SCALARS.values() if type.is_float]

Operands = Mapping[str, Operand]
"""By the names of their paths."""
_Packer = Callable[[Axes, Axes, Axes, Operands, int], bytes]


@dataclass(slots=True)
class KernelCall:
    """The work of one call of the driver."""

    reports: Reports
    reporting: Reporting
    ticket: int
    program: Program
    extent: Axes
    block: bytes
    layout: Layout

    def __call__(self) -> None:
        self.reports.run(self.reporting, self.ticket, self.program, *self.extent, self.block)


class Variant:
    """It keeps none of the arrays or objects of the launch that it was compiled for."""

    def __init__(
        self,
        name: str,
        draft: Draft,
        specialization: Specialization,
        executor: Executor,
        leaves: Sequence[Leaf],
        constants: Sequence[object],
        began: float,
    ) -> None:
        self.name, self.executor, self.workgroup = name, executor, specialization.workgroup
        self.widths = Widths(specialization.int_bits, specialization.float_bits)
        self.is_exact = specialization.exact_sums
        self.paths = [leaf.path for leaf in leaves]
        self._keys, self._constants = [key_of(leaf.operand) for leaf in leaves], constants
        pairs = zip(leaves, self._keys, strict=True)
        self._guards = {leaf.path: key for leaf, key in pairs if isinstance(leaf.operand, Held | Constant)}
        self.captures, self.launches = draft.captures, draft.launches
        self._adopt(draft, began)

    def _adopt(self, draft: Draft, began: float) -> None:
        self.draft = draft
        self.program, self.layout, self.reporting, self.follows_pointers = self._load(draft)
        self.compile_seconds = time.perf_counter() - began
        self.globals = {name: self.executor.persistent(array) for name, array in draft.globals.items()}
        self.written = {slot.source.argument for slot in self.layout.slots if slot.written}
        names = [*self.globals, *(path.name for path in self.paths)]
        names += map(shadow_of, names.copy())
        hidden = {accumulators_of(name, type): (name, type) for name in names for type in _FLOATS}
        self.exact_sums = {key: hidden[key] for key in sorted(self.written & hidden.keys())}
        """For each hidden argument of accumulators, the array that they are for, and its type of float."""
        self.written = self.written - hidden.keys() | {name for name, _ in self.exact_sums.values()}
        self._pack = self._write_packer()

    def derive(self, name: str, draft: Draft) -> Variant:
        """Other code for the same grids and operands, such as an adjoint. It can only be told to `launch`."""
        derived = copy.copy(self)
        derived.name = name
        derived._adopt(draft, time.perf_counter())
        return derived

    def match(self, arguments: tuple[object, ...]) -> list[Leaf] | None:
        """Their leaves, if they are of the kinds that it was compiled for."""
        values: dict[Path, object] = {}
        try:
            for path, value in walk(self.paths, arguments):
                # The later paths hold only for these classes and constants. Following them regardless
                # could change the user's object, as a missing key does a `defaultdict`.
                guard = self._guards.get(path)
                if guard and guard != key_of(make_leaf(path, value, [self.executor], self.name).operand):
                    return None
                values[path] = value
            leaves = make_leaves(values, self.name)
        except Exception:  # Compiling for these arguments says what is wrong with them, if anything is.
            return None
        return leaves if [key_of(leaf.operand) for leaf in leaves] == self._keys else None

    def fill_own_slots(self, writer: Writer, ticket: str) -> None:
        """Those that come from neither the grid nor the leaves."""
        reports = self.executor.reports
        writer.fill("report", [reports.address])
        writer.fill("alarm", [reports.alarm_address])
        writer.fill("first_message", [self.reporting.first_message])
        writer.fill("ticket", [ticket])
        writer.fill("stop", [ticket])
        writer.fill("zero", [0])
        for name, view in self.globals.items():
            writer.fill_array(name, str(view.address), (), ())

    def refuse_read_only(self, operands: Operands) -> None:
        for name in self.written:
            if isinstance(view := operands.get(name), View) and is_read_only(view):
                raise ValueError(f"the kernel writes to `{name}`, which is a read-only array")

    def launch(self, grid: Grid, operands: Operands) -> None:
        """Every array among `operands` is a `View`."""
        views = [operand for operand in operands.values() if isinstance(operand, View)]
        is_alone = not (self.follows_pointers or self.globals) and all(
            isinstance(view.owner, ForeignMemory) for view in views
        )
        for work in self.pieces(grid, operands, self.admit(operands)):
            self.executor.submit(work, views, self, is_alone)

    def admit(self, operands: Operands) -> int:
        """Gives the launch's ticket."""
        views = self.globals | {name: x for name, x in operands.items() if isinstance(x, View)}
        written = [views[name] for name in (*self.written, *self.exact_sums) if name in views]
        return self.executor.admit([*views.values()], written, self.reporting, self.follows_pointers)

    def pieces(self, grid: Grid, operands: Operands, ticket: int) -> Iterator[Work]:
        invocations, groups = hardware(grid.invocations), hardware(grid.groups)
        operands = {**self.globals, **operands} if self.globals else operands
        for base, extent in grid.pieces(self.executor.target.max_groups):
            try:
                block = self._pack(invocations, groups, base, operands, ticket)
            except OverflowError:
                raise self._overflow(operands) from None
            yield KernelCall(
                self.executor.reports, self.reporting, ticket, self.program, extent, block, self.layout
            )

    def _load(self, draft: Draft) -> Loaded:
        executor = self.executor
        if loaded := executor.loaded.get(key := (draft.key, draft.messages)):
            return loaded
        artifact = draft.build() if draft.backend.emitter_module else None
        with compiling():
            if artifact:
                binary, layout, messages, follows_pointers = artifact
                # The program may outlive the kernel, and is not to keep what that captured.
                rebuild = partial(_rebuild, replace(draft, captures=(), globals={}, launches=()))
                program = executor.runtime.load_variants(binary, layout, rebuild)
            else:
                from lanewise.compile import compiler

                kernel = draft.kernel()
                layout, messages = compiler.prepare_to_interpret(kernel, draft.target), kernel.messages
                follows_pointers = compiler.follows_pointers(kernel)
                program = cast("CheckRuntime", executor.runtime).interpret(kernel, layout)
            reporting = executor.reports.register(messages, self.name, self.workgroup, layout)
            loaded = executor.loaded[key] = Loaded(program, layout, reporting, follows_pointers)
            if len(executor.loaded) > _MAX_LOADED:
                del executor.loaded[next(iter(executor.loaded))]
        return loaded

    def _write_packer(self) -> _Packer:
        writer = Writer()
        for role in ("grid", "groups", "base"):
            writer.fill(role, indexed(role, 3))
        self.fill_own_slots(writer, "ticket")
        for role, name, part in (slot.source for slot in self.layout.slots):
            if member := MEMBERS.get(role):
                found = f"operands[{writer.bind(name)}].{member.format(part)}"
                writer.fill_one(Source(role, name, part), found)
        packer: _Packer = writer.function(
            "grid, groups, base, operands, ticket", [f"return {writer.block(self.layout)}"]
        )
        return packer

    def _overflow(self, operands: Operands) -> Exception:
        """Only the compiled kernel knows that a Python float is to be an `f32`."""
        for slot in self.layout.slots:
            _, name, part = slot.source
            if slot.type is F32 and not F32.holds(number := cast(Numbers, operands[name]).scalars[part]):
                return naming(name, self.name, OverflowError(f"{number} does not fit f32"))
        raise AssertionError(self.layout)


def _rebuild(draft: Draft, shared: SharedBuffers) -> tuple[bytes, Layout]:
    return draft.for_shared(shared).build()[:2]
