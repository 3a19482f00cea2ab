"""Writes the Python function that repeats a launch.

The function takes a grid and a tuple of arguments. It follows the plan's paths, and if each leaf and each
captured value is like those that the plan was made from, it launches and gives True. Otherwise it does
nothing and gives False. For `step[groups](dt, cloth)`, whose kernel reads `cloth.x`, it is roughly:

    def generated(grid, arguments):
        try:
            a0, a1, = arguments
            n0 = index(grid)
            if not (0 < n0 <= 8388607): return False
            if not (type(a0) is float): return False
            if not (type(a1) is Cloth): return False
            a2 = attrgetter("x")(a1)
            v2 = a2._view
            if not (v2.kind is KIND): return False
        except Exception:
            return False
        if watchers and is_watched(): return submit(Submission(...))
        ...
        program(n0, 1, 1, pack(v2.address, v2.shape[0], a0))
        return True
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np

from lanewise.dtypes import BOOL, I32, I64, INT, Scalar
from lanewise.front.captures import MISSING, Capture
from lanewise.host.devices import chosen_device, entered
from lanewise.host.staging import NumpyArgument
from lanewise.host.views import VIEW_ATTRIBUTE, ForeignMemory, OnDevice, View, view_of
from lanewise.lang.types import type_of
from lanewise.launch import foreign, sizing
from lanewise.launch.arguments import Constant, Held, Numbers, array_cells, constant_key, key_of, scalars
from lanewise.launch.definitions import reads_on_host
from lanewise.launch.direct import DirectCall
from lanewise.launch.grid import Grid, hardware, make_grid
from lanewise.launch.leaves import Leaf, make_leaf
from lanewise.launch.submission import Submission, submit
from lanewise.launch.variant import Variant
from lanewise.launch.writing import Writer, indexed
from lanewise.layout import SIZES

Launcher = Callable[[object, tuple[object, ...]], bool]

_INT_RANGES = (
    (I64.lowest, I32.lowest - 1),
    (I32.lowest, -1),
    (0, I32.highest),
    (I32.highest + 1, I64.highest),
)
"""Within each, an `int` gets the same code."""


class LaunchPlan(NamedTuple):
    """A launch that has been found sound, as the pattern for those like it."""

    variant: Variant
    grid: Grid
    given: object
    """The grid as the caller wrote it."""
    exact: bool
    leaves: Sequence[Leaf]
    parameters: int
    """How many of the leaves are the arguments themselves."""


def write_launcher(plan: LaunchPlan) -> Launcher:
    return _LauncherWriter(plan).finish()


class _LauncherWriter(Writer):
    def __init__(self, plan: LaunchPlan) -> None:
        super().__init__()
        self._plan, self._variant, self._executor = plan, plan.variant, plan.variant.executor
        self._extent: list[str] = []
        """The workgroups along x, y and z, if one call of the driver makes the launch."""
        self._operands: dict[str, str] = {}
        """For each leaf's name, the expression for its operand. Only a submission evaluates it."""
        self._views: dict[str, str] = {}
        """For each leaf's name, the variable that holds its view."""
        self._borrowed: dict[str, foreign.ForeignArray] = {}
        self._detours: list[str] = []
        """Conditions under which a launch that is otherwise direct is submitted."""
        self._preludes: list[str] = []
        """Lines that come before a direct call of the driver."""
        self._is_direct = not (plan.variant.launches or plan.variant.exact_sums)

    def finish(self) -> Launcher:
        plan = self._plan
        variables = {leaf.path: f"a{number}" for number, leaf in enumerate(plan.leaves)}
        self.lines.append(f"[{', '.join([*variables.values()][: plan.parameters])}] = arguments")
        grid = self._grid()
        for number, leaf in enumerate(plan.leaves):
            if number >= plan.parameters:
                parent = variables[leaf.path.parent] if leaf.path.parent else "arguments"
                self.lines.append(f"a{number} = {self.call(leaf.path.step, parent)}")
            self._leaf(leaf, f"a{number}", f"v{number}")
        for capture in self._variant.captures:
            self._capture(capture)
        self._default_device()

        operands = ", ".join(f"{self.bind(name)}: {operand}" for name, operand in self._operands.items())
        submission = self.call(Submission, self.bind(self._variant), grid, f"{{{operands}}}")
        submitting = f"{self.call(submit, submission)}; return True"
        body = ["try:", *(f"    {line}" for line in self.lines), "except Exception: return False"]
        direct = DirectCall(self, self._variant, self._views, self._borrowed)
        if self._is_direct and self._extent and direct.is_possible:
            detour = " or ".join([*self._detours, direct.detour()])
            body += [
                f"if {detour}: {submitting}",
                *self._preludes,
                *direct.lines(self._extent),
                "return True",
            ]
        else:
            body.append(submitting)
        launcher: Launcher = self.function("grid, arguments", body)
        return launcher

    def _grid(self) -> str:
        """Gives the expression for a submission's grid."""
        _, grid, given, exact, *_ = self._plan
        if isinstance(given, OnDevice):
            return self._device_grid(view_of(given))
        limits, workgroup = self._executor.target.max_groups, self.bind(grid.workgroup)
        if grid.wide or any(map(operator.gt, hardware(grid.groups), limits)):
            self.lines.append(f"g = {self.call(make_grid, 'grid', workgroup, str(exact))}")
            self.require(f"all(g.groups) and g.ragged is {grid.ragged} and g.wide is {grid.wide}")
            self.require(f"max(g.groups) > {min(limits)} or g.wide")
            return "g"
        is_tuple = isinstance(given, tuple | list)
        if is_tuple:
            self.require(f"isinstance(grid, (tuple, list)) and len(grid) == {len(grid.workgroup)}")
        given_axes = indexed("grid", len(grid.workgroup)) if is_tuple else ["grid"]
        fits, expression = self._one_piece([self.call(operator.index, each) for each in given_axes])
        self.require(fits)
        if exact:
            remainders = " or ".join(f"n{axis} % {size}" for axis, size in enumerate(grid.workgroup[::-1]))
            self.require(remainders if grid.ragged else f"not ({remainders})")
        return expression

    def _device_grid(self, size: View) -> str:
        self.lines.append(f"g = {self.call(view_of, 'grid')}")
        self.require(f"g.kind is {self.bind(size.kind)} and g.shape == {self.bind(size.shape)}")
        # Only a submission follows the streams of another library's size.
        if not isinstance(size.owner, ForeignMemory):
            if self._executor.runtime.shares_host_memory:
                self._read_size(size)
            elif self._is_direct and not reads_on_host(size):
                self._measure_size(size)
        return self.call(sizing.DeviceGrid, "g", str(self._plan.exact))

    def _read_size(self, size: View) -> None:
        """Every earlier launch has ended, so the host can simply look."""
        read = np.ctypeslib.as_ctypes_type(size.element.numpy).from_address
        offsets = [
            f" + g.strides[0] * {n * size.element.size}" * (n > 0) for n in range(math.prod(size.shape))
        ]
        fits, _ = self._one_piece([f"{self.call(read, f'g.address{offset}')}.value" for offset in offsets])
        self._detours.append(f"not ({fits})")
        self._views[SIZES] = "g"

    def _measure_size(self, size: View) -> None:
        """As `sizing.launch`. The kernel that measures gets a launcher of its own."""
        variant, exact = self._variant, self._plan.exact
        grid = sizing.DeviceGrid(size, exact)
        measure, leaves = sizing.compile_measure(variant, grid, sizing.empty_sizes(variant))
        launcher = write_launcher(LaunchPlan(measure, sizing.ONE_INVOCATION, 1, False, leaves, len(leaves)))
        self.lines.append(f"sizes = {self.call(sizing.empty_sizes, self.bind(variant))}")
        arguments = f"(grid, {self.call(OnDevice, 'sizes')}, {self.bind(variant.workgroup)}, {exact})"
        self._preludes.append(f"if not {self.call(launcher, '1', arguments)}: return False")
        self._views[SIZES] = "sizes"
        self.fill_view(SIZES, "sizes", 0)
        groups = [*map(str, hardware(sizing.fixed_grid(variant).groups))]
        self._fill_grid(groups, groups)

    def _one_piece(self, counts: Sequence[str]) -> tuple[str, str]:
        """Gives the condition under which one call of the driver will do, and the expression for the grid."""
        workgroup, exact = self._plan.grid.workgroup, self._plan.exact
        conditions, invocations, groups = [], [], []
        for axis, (count, size) in enumerate(zip(counts[::-1], workgroup[::-1], strict=True)):
            n, most = f"n{axis}", min(self._executor.target.max_groups[axis], I32.highest // size)
            self.lines.append(f"{n} = {count}")
            conditions.append(f"0 < {n} <= {most * size if exact else most}")
            invocations.append(n if exact else f"{n} * {size}")
            groups.append(f"({n} + {size - 1}) // {size}" if exact else n)
        if len(workgroup) == 3:
            conditions.append(f"n0 * n1 * n2 <= {I64.highest // (1 if exact else math.prod(workgroup))}")
        self._fill_grid(invocations, groups)
        tuples = [f"({', '.join(each[::-1])},)" for each in (invocations, groups)]
        return " and ".join(conditions), self.call(Grid, self.bind(workgroup), *tuples)

    def _fill_grid(self, invocations: Sequence[str], groups: Sequence[str]) -> None:
        """Both are in the hardware's order."""
        self._extent = [*groups, "1", "1"][:3]
        self.fill("grid", [*invocations, 1, 1])
        self.fill("groups", self._extent)
        self.fill("base", [0, 0, 0])

    def _leaf(self, leaf: Leaf, given: str, made: str) -> None:
        """`given` is the variable that holds its value, and `made` one for what is made of that."""
        name = leaf.path.name
        match leaf.operand:
            case View() | NumpyArgument():
                self._array(leaf, given, made)
            case Numbers(type) as numbers:
                parts = self._numbers(leaf, numbers, given, made)
                self.fill("value", parts, name)
                self._operands[name] = self.call(Numbers, self.bind(type), f"[{', '.join(parts)}]")
            case Constant(value, key):
                same = f"{self.call(constant_key, given)} == {self.bind(key)}"
                self.require(f"{given} is {self.bind(value)} or {same}" if _is_settled(value) else same)
            case Held(value):
                self.require(f"type({given}) is {self.bind(value.__class__)}")
                if self._variant.launches:
                    self._operands[name] = self.call(Held, given)

    def _array(self, leaf: Leaf, given: str, made: str) -> None:
        path, value, operand = leaf
        near, kernel = f"[{self.bind(self._executor)}]", self.bind(self._variant.name)
        classified = f"{self.call(make_leaf, self.bind(path), given, near, kernel)}.operand"
        is_written = path.name in self._variant.written
        if library := foreign.read_inline(self, leaf, given, self._executor, is_written):
            self._borrowed[path.name], self._operands[path.name] = (
                foreign.ForeignArray(given, library),
                classified,
            )
            return
        self._operands[path.name] = made
        if isinstance(value, OnDevice):
            self.lines.append(f"{made} = {given}.{VIEW_ATTRIBUTE}")
            if isinstance(operand, View) and view_of(value) is not operand:
                self.require(f"{made}.kind is {self.bind(view_of(value).kind)}")
                self.lines.append(f"{made} = {made}.as_element({self.bind(operand.element)})")
        else:
            self.require(f"type({given}) is {self.bind(type(value))}")
            self.lines.append(f"{made} = {classified}")
        if isinstance(operand, View):
            self.require(f"{made}.kind is {self.bind(operand.kind)}")
            self.fill_view(path.name, made, len(operand.shape))
            self._views[path.name] = made
            if borrowed := foreign.read_owner(self, made, operand):
                self._borrowed[path.name] = borrowed
            elif isinstance(operand.owner, ForeignMemory):
                self._is_direct = False
        else:
            self.require(f"type({made}) is {self.bind(NumpyArgument)}")
            self.require(f"{self.call(key_of, made)} == {self.bind(key_of(operand))}")
            self._is_direct = False

    def _numbers(self, leaf: Leaf, numbers: Numbers, given: str, made: str) -> list[str]:
        """Gives an expression for each scalar. Packing the block checks that a float fits."""
        type = numbers.type
        self.require(f"type({given}) is {self.bind(leaf.value.__class__)}")
        if isinstance(type, Scalar) and _packs_as_it_is(leaf.value, type):
            parts = [given]
            if type.is_integer and type is not INT:
                self.require(f"{type.lowest} <= {given} <= {type.highest}")
        else:
            if leaf.path.parameter.type is None:
                self.require(f"{self.call(type_of, given)} == {self.bind(type)}")
            self.lines.append(f"{made} = {self.call(scalars, given, self.bind(type))}")
            parts = indexed(made, len(numbers.scalars))
        if type is INT:
            low, high = next(span for span in _INT_RANGES if span[0] <= numbers.scalars[0] <= span[1])
            self.require(f"{low} <= {parts[0]} <= {high}")
        return parts

    def _capture(self, capture: Capture) -> None:
        holds = self.call(capture.holds)
        if capture.kind == "contents":
            self.require(holds)
            return
        holder, name = capture.holder, self.bind(capture.name)
        if type(holder) is ModuleType and capture.name in vars(holder):
            now = f"{self.bind(vars(holder))}[{name}]"
        elif capture.name in ("__code__", "cell_contents"):
            now = f"{self.bind(holder)}.{capture.name}"
        elif capture.kind == "attribute":
            now = f"getattr({self.bind(holder)}, {name}, {self.bind(MISSING)})"
        elif capture.value is MISSING:
            self.require(f"{name} not in {self.bind(holder)}")
            return
        else:
            now = f"{self.bind(holder)}[{name}]"
        self.require(f"{now} is {self.bind(capture.value)} or {holds}")

    def _default_device(self) -> None:
        """Only Lanewise's own arrays name a device with its options. Otherwise the default has a say."""
        plan = self._plan
        if any(isinstance(value, OnDevice) for value in (plan.given, *(leaf.value for leaf in plan.leaves))):
            return
        # The environment, which is slow to read, cannot take an array away from its GPU.
        is_on_gpu = self._executor.backend.gpu and (self._borrowed or self._views)
        devices = f"{self.bind(entered)}.stack"
        if entered.stack:
            self.require(f"{devices}[-1] is {self.bind(entered.stack[-1])}")
        elif is_on_gpu:
            self.require(f"not {devices}")
        else:
            self.require(f"{self.call(chosen_device)} is {self.bind(chosen_device())}")


def _packs_as_it_is(value: object, type: Scalar) -> bool:
    if type.is_float:
        return type.bits >= 32 and value.__class__ in (float, type.numpy.type)
    return isinstance(value, bool if type is BOOL else int | np.integer)


def _is_settled(value: object) -> bool:
    """Whether its key cannot change, other than through what the front end captures, and it may be kept."""
    if isinstance(value, tuple | frozenset):
        return all(map(_is_settled, value))
    is_mutable = isinstance(value, list | dict | set | bytearray | np.ndarray | np.void)
    return not is_mutable and not array_cells(value)
