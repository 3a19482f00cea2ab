"""The step of a launch, whose backward step is a launch of the kernel's adjoint."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

from lanewise.compile.adjoints import AdjointDraft, Differentiable
from lanewise.dtypes import F32, F64, I32, U8, U32
from lanewise.errors import GradientError
from lanewise.gradients import sums
from lanewise.gradients.extents import Array, Extent, float_layout
from lanewise.gradients.relaunching import Relauncher, relauncher
from lanewise.gradients.steps import (
    Need,
    Refusal,
    Reversal,
    ShadowOf,
    Step,
    Values,
    Varied,
    is_regular,
    users_line,
)
from lanewise.host import copying, keeping
from lanewise.host.executor import Allocation
from lanewise.host.staging import NumpyArgument
from lanewise.host.views import View, is_packed
from lanewise.launch import exact_sums, sizing
from lanewise.launch.arguments import Numbers
from lanewise.launch.grid import Grid
from lanewise.launch.submission import Submission
from lanewise.launch.variant import Operands, Variant
from lanewise.layout import SHARED_SUMS, STACK, STACK_PLAN, shadow_of
from lanewise.passes.gradients.spreading import COPIES, PITCH

_STACK_WORDS = 1 << 25
"""A stack is cut down to this by running fewer workgroups at a time."""
_MOST_STACK_WORDS = 1 << 29
"""For one workgroup."""
_CROWD = 1 << 22
"""So many atomic sums take longer than it does to add up the copies of a shadow."""
_GRID = "the grid"


class _Adjoint(NamedTuple):
    variant: Variant | None
    """None if there is nothing to do."""
    measurer: Variant | None
    needs: Mapping[str, Need]
    """By the names of the arrays whose shadows it uses."""
    draft: AdjointDraft


class _Adjoints:
    """Those of one variant, for launches whose arrays overlap in one way."""

    def __init__(self, variant: Variant, groups: Mapping[str, str], overlapping: frozenset[str]) -> None:
        self.kernel = Differentiable(
            variant.draft, groups, overlapping, variant.executor.runtime.processors, variant.is_exact
        )
        self.varies = cache(self.kernel.varies)
        self._compiled: dict[tuple[object, ...], _Adjoint] = {}

    def find(self, variant: Variant, varied: Varied, useful: frozenset[str], plan: _Plan) -> _Adjoint:
        if (adjoint := self._compiled.get(key := (varied, useful, plan.covered, plan.crowded))) is None:
            adjoint = self._compiled[key] = _compile(variant, self.kernel.adjoint(*key))
        return adjoint


def _compile(kernel: Variant, found: AdjointDraft) -> _Adjoint:
    if found.refusal:
        raise found.refusal
    if not found.shadowed:
        return _Adjoint(None, None, {}, found)
    variant = kernel.derive(title := f"gradient of {kernel.name}", found.draft)
    needs: dict[str, Need] = {
        name: "overwrite"
        if name in found.overwritten
        else "change"
        if shadow_of(name) in variant.written
        else "read"
        for name in found.shadowed
    }
    return _Adjoint(variant, kernel.derive(title, found.measurer) if found.measurer else None, needs, found)


class _Plan:
    """What is the same for the launches of one variant on one grid, whose arrays differ only in place."""

    def __init__(self, step: Step, variant: Variant, grid: Grid | None) -> None:
        overlapping = frozenset(
            group
            for name, group in step.groups.items()
            if name != group or step.extents[name].overlaps_itself
        )
        known, key = _adjoints.setdefault(variant, {}), (*step.groups.values(), overlapping)
        self.adjoints = known.get(key) or known.setdefault(key, _Adjoints(variant, step.groups, overlapping))
        kernel, size = self.adjoints.kernel, {_GRID} & step.extents.keys()
        self.needed, self.read = kernel.needed | size, kernel.read | size
        self.needed_groups = {step.groups[name] for name in self.needed}
        shape = grid and grid.invocations
        self.covered = frozenset(name for name, extent in step.extents.items() if extent.shape == shape)
        is_large = grid and step.executor.backend.gpu and _work(grid, step.extents.values()) >= _CROWD
        names = step.extents if is_large and not variant.is_exact else ()
        self.crowded = frozenset(
            x for x in names if step.groups[x] not in overlapping and _is_small(step.extents[x])
        )
        """The arrays whose shadows are worth spreading."""
        self.relauncher = cache(lambda variant: grid and relauncher(variant, grid))


_adjoints: WeakKeyDictionary[Variant, dict[object, _Adjoints]] = WeakKeyDictionary()
_plans: WeakValueDictionary[object, _Plan] = WeakValueDictionary()
_recent: WeakValueDictionary[object, Step] = WeakValueDictionary()


def step_of_launch(submission: Submission) -> tuple[Step, Mapping[str, Array], Mapping[str, Numbers]]:
    variant, grid, operands = submission
    arrays: dict[str, Array] = {**variant.globals}
    numbers: dict[str, Numbers] = {}
    # A simulation repeats a few launches over and over, and they share their steps.
    places: list[object] = [variant, grid]
    for name, x in operands.items():
        if type(x) is View:
            arrays[name] = x
            places += type(x.owner) is Allocation and ref(x.owner), x.address, x.shape, x.strides
        elif type(x) is Numbers:
            numbers[name] = x
        elif type(x) is NumpyArgument:
            arrays[name] = x
            places += x.place
    if step := _recent.get(key := tuple(places)):
        return step, arrays, numbers
    if not (step := _refusal(variant, arrays)):
        if isinstance(grid, Grid):
            step = _recent[key] = _Launch(variant, grid, arrays)
        else:
            arrays[_GRID] = grid.size
            step = _Launch(variant, grid.exact, arrays)
    return step, arrays, numbers


def _refusal(variant: Variant, arrays: Mapping[str, Array]) -> Refusal | None:
    if variant.launches:
        span = next(each.span for each in variant.draft.messages if each.launch is not None)
        error = GradientError(
            "a gradient cannot pass through a launch from a kernel", "launch from the host", span
        )
        return Refusal(variant.executor, arrays, list(arrays), error, is_open=True)
    for name, array in arrays.items():
        if not is_regular(array):
            message = f"`{name}` has no gradient, since its strides are no whole number of its elements"
            error = GradientError(message, "pass a copy", users_line())
            return Refusal(variant.executor, arrays, variant.written & arrays.keys(), error)
    return None


class _Moving:
    """Stands for an array in a relaunch, wherever its values have been kept."""

    __slots__ = ("address", "group", "offset", "owner", "shape", "strides")
    address: int
    owner: object

    def __init__(self, extent: Extent, group: str, low: int) -> None:
        self.shape, self.strides = extent.shape, extent.strides
        self.group, self.offset = group, extent.address - low


class _Launch(Step):
    runs_kernel = True

    def __init__(self, variant: Variant, grid: Grid | bool, arrays: Mapping[str, Array]) -> None:
        """For a grid in a device array, `grid` says only whether that counts invocations."""
        super().__init__(variant.executor, arrays, variant.written & arrays.keys())
        self._variant, self._grid = variant, grid
        key = variant, grid, *self.groups.values(), *[(x.shape, x.strides) for x in arrays.values()]
        if not (plan := _plans.get(key)):
            plan = _plans[key] = _Plan(self, variant, grid if isinstance(grid, Grid) else None)
        self._plan = plan
        self.needed, self.needed_groups, self.read = plan.needed, plan.needed_groups, plan.read
        self.is_repeatable = plan.adjoints.kernel.is_repeatable
        self.follows_pointers = variant.follows_pointers
        self._is_own = _are_own(arrays.values())
        self.relaunch = plan.relauncher(variant) if self._is_own else None

    def varies(self, before: Varied) -> Varied:
        return self._plan.adjoints.varies(before)

    def reversal(self, shadow: ShadowOf, varied: Varied, useful: frozenset[str]) -> Reversal | None:
        if not self.follows_pointers and useful.isdisjoint(self.written):
            return None
        adjoint = self._plan.adjoints.find(self._variant, varied, useful, self._plan)
        if not (variant := adjoint.variant):
            return None
        shadows = {shadow_of(name): shadow(name, need).view for name, need in adjoint.needs.items()}
        if adjoint.draft.spread:
            return partial(self._reverse_spread, adjoint, shadows)
        reverse = partial(self._reverse, adjoint, shadows)
        is_plain = self._is_own and not adjoint.measurer and variant.written.isdisjoint(self.groups)
        relaunch = is_plain and _are_own(shadows.values()) and self._plan.relauncher(variant)
        return self._quickened(reverse, relaunch, shadows) if relaunch else reverse

    def repeat(self, views: Mapping[str, View], numbers: Mapping[str, Numbers]) -> None:
        if not (self.relaunch and self.relaunch(views, numbers)):
            self._launch(self._variant, views, numbers)

    def _quickened(self, reverse: Reversal, relaunch: Relauncher, shadows: Mapping[str, View]) -> Reversal:
        """Only the addresses of the kept values, and the numbers, differ from one time to the next."""
        operands, moving = {**self.extents, **shadows}, []
        for name in self.needed:
            group = self.groups[name]
            operands[name] = array = _Moving(self.extents[name], group, self.hulls[group][0])
            moving.append(array)

        def reverse_quickly(values: Values, numbers: Mapping[str, Numbers]) -> None:
            for array in moving:
                kept = values[array.group]
                array.owner, array.address = kept.owner, kept.address + array.offset
            if not relaunch(operands, numbers):
                reverse(values, numbers)

        return reverse_quickly

    def _reverse(
        self, adjoint: _Adjoint, shadows: Mapping[str, View], values: Values, numbers: Mapping[str, Numbers]
    ) -> None:
        variant, measurer, _, draft = adjoint
        assert variant
        more: dict[str, Any] = {**numbers, **shadows}
        if not measurer:
            self._launch(variant, self._spared(variant, values), more)
            return
        copying.zero(sizes := self.executor.empty(I32, (3,)))
        self._launch(measurer, self._spared(measurer, values), {**numbers, STACK: sizes})
        depth, width, groups = copying.to_host(sizes).tolist()
        if depth * width > _MOST_STACK_WORDS:
            message = f"this loop would save over {4 * _MOST_STACK_WORDS:,} bytes for one workgroup"
            raise GradientError(
                message, "use a smaller workgroup, or spread it over several launches", draft.loop
            )
        shared_sums = draft.shared_sums
        at_once = min(max(_STACK_WORDS // max(depth * width + shared_sums, 1), 1), max(groups, 1))
        more[STACK] = self.executor.empty(U32, (depth * width * at_once,))
        if shared_sums:
            more[SHARED_SUMS] = self.executor.empty(I32, (shared_sums * at_once,))
        plans = [Numbers(I32, [depth, width, first, at_once]) for first in range(0, groups, at_once)]
        self._launch(variant, self._spared(variant, values), more, plans)

    def _reverse_spread(
        self, adjoint: _Adjoint, shadows: Mapping[str, View], values: Values, numbers: Mapping[str, Numbers]
    ) -> None:
        copies = {name: self.executor.empty(U8, (COPIES * PITCH,)) for name in adjoint.draft.spread}
        for memory in copies.values():
            copying.zero(memory)
        firsts = {
            shadow_of(name): self.extents[name].moved(x, self.extents[name].low) for name, x in copies.items()
        }
        self._reverse(adjoint, {**shadows, **firsts}, values, numbers)
        for name, memory in copies.items():
            shadow, type = shadows[shadow_of(name)], float_layout(self.extents[name].element)
            assert type
            count, pitch = shadow.nbytes // type.size, PITCH // type.size
            total = View(self.executor, shadow.owner, shadow.address, type, (count,), (1,))
            rows = View(self.executor, memory.owner, memory.address, type, (COPIES, count), (pitch, 1))
            sums.add_rows(total, rows)

    def _spared(self, variant: Variant, values: Values) -> Mapping[str, View]:
        """With a copy in place of what the forward sweep writes, so that what was saved stays as it is."""
        views = {group: kept.view for group, kept in values.items()}
        for group in {self.groups[name] for name in variant.written if name in self.groups}:
            views[group] = keeping.copied(views[group])
        groups = ((name, group) for name, group in self.groups.items() if group in views)
        return {name: self.extents[name].moved(views[group], self.hulls[group][0]) for name, group in groups}

    def _launch(
        self,
        variant: Variant,
        views: Mapping[str, View],
        more: Mapping[str, Any],
        plans: Sequence[Numbers | None] = (None,),
    ) -> None:
        """Once for each plan of the stack. Exact sums are rounded only after the last."""
        if isinstance(self._grid, Grid):
            launch = partial(variant.launch, self._grid)
        else:
            launch = partial(sizing.launch, variant, sizing.DeviceGrid(views[_GRID], self._grid))

        def start(operands: Operands) -> None:
            for plan in plans:
                if SHARED_SUMS in more:
                    copying.zero(more[SHARED_SUMS])
                launch({**operands, STACK_PLAN: plan} if plan else operands)

        # An extent gives the shape and strides of an array whose elements the kernel does not touch.
        operands: dict[str, Any] = {**self.extents, **views, **more}
        exact_sums.launch(variant, start, operands, may_overlap=True)


def _work(grid: Grid, extents: Iterable[Extent]) -> int:
    """A guess at how often a statement runs. An invocation may loop over its share of the largest array."""
    invocations, largest = math.prod(grid.invocations), max((math.prod(x.shape) for x in extents), default=0)
    return max(invocations, min(largest, 16 * invocations))


def _is_small(extent: Extent) -> bool:
    """And plain enough for its shadow to be a row of floats."""
    is_plain = float_layout(extent.element) in (F32, F64) and is_packed(extent.shape, extent.strides)
    return is_plain and extent.high - extent.low <= PITCH


def _are_own(arrays: Iterable[Array]) -> bool:
    """Another library's memory may have a stream and a version to see to."""
    return {type(x) is View and type(x.owner) for x in arrays} <= {Allocation}
