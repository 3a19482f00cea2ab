"""Compiles the adjoints of a kernel: one for each choice of the arrays that a gradient passes through."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from lanewise.compile.drafts import Draft
from lanewise.compile.exclusion import compiling
from lanewise.errors import GradientError, Span
from lanewise.front.library import Library
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Access, KernelIR, Memory, Scope, Value
from lanewise.ir.printer import show
from lanewise.ir.walk import operands, walk
from lanewise.machine import Target
from lanewise.passes import pipeline
from lanewise.passes.gradients import Contents, Flow, differentiate, polished, prepare
from lanewise.passes.gradients.activity import reaches_the_heap
from lanewise.passes.gradients.exactness import shared_words, sum_exactly
from lanewise.passes.gradients.spreading import spread
from lanewise.prelude import derivatives
from lanewise.traits import Ability

Varied = frozenset[tuple[str, bool]]
"""What depends on an input: the floats of an array, by its name and True, or else its integers."""


class AdjointDraft(NamedTuple):
    draft: Draft
    shadowed: frozenset[str]
    refusal: GradientError | None
    measurer: Draft | None
    loop: Span | None
    shared_sums: int
    """The words of accumulators that each workgroup needs."""
    overwritten: frozenset[str]
    spread: frozenset[str]


class Differentiable:
    """A kernel, for launches whose arrays overlap in one way. `groups` names the first that each overlaps."""

    def __init__(
        self,
        draft: Draft,
        groups: Mapping[str, str],
        overlapping: Collection[str],
        cores: int,
        is_exact: bool,
    ) -> None:
        self._draft, self._groups = draft, groups
        with compiling():
            self._calculus = _Calculus(kernel := draft.with_calls(), draft.target, cores, is_exact)
            self._flow = flow = Flow(
                prepare(kernel, draft.target, self._calculus.minimum, is_exact), groups, overlapping
            )
            everything = [Contents(group) for group in groups.values()]
            self.needed = differentiate(flow, everything, groups.values(), self._calculus).reads
            """The arrays whose values before the launch some adjoint may need."""
        accesses = [x for x in flow.instructions if isinstance(x, Access) and x.memory.source]
        self.read = frozenset(x.memory.source.argument for x in accesses if x.results and x.memory.source)
        used = {value for statement in walk([flow.kernel.body]) for value in operands(statement)}
        self.is_repeatable = not any(
            x.op in ("print", "native") or reaches_the_heap(x) or (x.is_atomic and used & {*x.results})
            for x in flow.instructions
        )
        """Whether launching it again on the same values gives the same arrays, and does nothing else."""

    def varies(self, before: Varied) -> Varied:
        after = self._flow.varied(self._contents(before))
        kinds = ((name, is_float) for name in self._groups for is_float in (True, False))
        return frozenset(each for each in kinds if Contents(self._groups[each[0]], each[1]) in after)

    def adjoint(
        self, varied: Varied, useful: Collection[str], covered: Collection[str], crowded: Collection[str]
    ) -> AdjointDraft:
        with compiling():
            groups = [self._groups[name] for name in useful]
            found = differentiate(self._flow, self._contents(varied), groups, self._calculus, covered)
            measurer = self._drafted(found.measurer) if found.measurer else None
            kernel, copied = spread(polished(found), crowded)
            return AdjointDraft(
                self._drafted(self._calculus.summing(kernel, found.summed)),
                found.shadowed,
                found.refusal,
                measurer,
                found.loop,
                shared_words(found.summed),
                found.overwritten,
                copied,
            )

    def _contents(self, varied: Varied) -> list[Contents]:
        return [Contents(self._groups[name], is_float) for name, is_float in varied]

    def _drafted(self, kernel: KernelIR) -> Draft:
        kernel = pipeline.remove_calls(
            replace(kernel, name=f"{kernel.name}_adjoint"), self._draft.target, self._calculus.minimum
        )
        same = partial(replace, kernel)
        return Draft(
            self._draft.backend, self._draft.target, show(kernel, spans=True), same, same, kernel.messages
        )


class _Calculus:
    def __init__(self, kernel: KernelIR, target: Target, cores: int, is_exact: bool) -> None:
        self._library, self.is_exact = Library(kernel, target), is_exact
        self.pairs_sums = target.has(Ability.PAIRED_SUMS) and not is_exact
        # With exact sums, a processor must add up the same terms as any other device.
        self.cores = cores if target.name == "llvm" and not is_exact else None

    def summing(self, adjoint: KernelIR, shadows: Sequence[Memory]) -> KernelIR:
        return sum_exactly(adjoint, shadows, self._library) if shadows else adjoint

    def slopes(self, builder: Builder, op: str, operands: Sequence[Value], result: Value) -> list[Value]:
        return self._library.apply(builder, derivatives.SLOPES[op], [*operands, result], result.type)

    def unshuffle(self, builder: Builder, value: Value, lane: Value) -> Value:
        return self._library.apply(builder, derivatives.unshuffle, [value, lane], value.type)[0]

    def gather(self, builder: Builder, values: Sequence[Value]) -> list[Value]:
        # A processor pays more for a barrier than for the atomics that it saves.
        gather = derivatives.gather_subgroup if self.cores else derivatives.gather_workgroup
        return self._library.apply(builder, gather, values, values[0].type)

    def minimum(self, builder: Builder, scope: Scope, value: Value) -> Value:
        return self._library.minimum(builder, scope, value)
