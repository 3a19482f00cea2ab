"""Reverse-mode differentiation: from a kernel to its *adjoint*, the kernel that carries gradients back.

Each array that a gradient passes through has a *shadow* with the same layout. The adjoint is launched on the
same grid. It finds in the shadows the gradient by the arrays' values after the kernel, and leaves there the
gradient by their values before it. For `y[i] = sin(x[i])` it is:

    d = shadow_y[i]; shadow_y[i] = 0
    shadow_x[i] += d * cos(x[i])

    preparing     gives the plainest form of the kernel, with floats typed throughout
    activity      finds what a gradient flows through, and refuses what has none
    loops         recognises counted loops, which run backwards with nothing saved
    sweeps        runs the kernel forwards to save values, and then backwards
    shadows       the backward step of each access to memory
    ownership     finds the shadows that need no atomics
    repeats       finds the elements whose gradient is better summed in a variable
    forwarding    merges an invocation's accesses to one element of a shadow
    gathering     turns a stencil's atomic sums into one store for each element
    spreading     shares out the sums into a small shadow among several copies of it
    stacks        keeps what a loop saves, for each iteration
    exactness     keeps the order of atomics out of the result, for a kernel with exact sums
    pruning       drops the part of the forward sweep that the backward one does not use
    rules         how a function's own rule stands in the IR
    replacements  what a gradient would be, had the close values of `eigh` and `svd` not been moved apart

The result is ordinary IR, which every target and the checker can run.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from lanewise.errors import GradientError, Span
from lanewise.ir.nodes import Access, KernelIR, Memory, Statement, Var
from lanewise.ir.walk import instructions
from lanewise.passes.exits import exits_to_branches
from lanewise.passes.gradients import stacks
from lanewise.passes.gradients.activity import Activity, Contents, Flow
from lanewise.passes.gradients.exactness import shared_words
from lanewise.passes.gradients.forwarding import forward_stores
from lanewise.passes.gradients.gathering import gather
from lanewise.passes.gradients.preparing import prepare
from lanewise.passes.gradients.pruning import prune, refusal_to_replay
from lanewise.passes.gradients.replacements import resolve_replacements
from lanewise.passes.gradients.rules import drop_rules
from lanewise.passes.gradients.sweeps import Calculus, Sweeps
from lanewise.passes.inlining import inline_calls
from lanewise.passes.simplify import simplifier

__all__ = ["Adjoint", "Calculus", "Contents", "Flow", "differentiate", "drop_rules", "polished", "prepare"]


class Adjoint(NamedTuple):
    kernel: KernelIR
    owned: set[Memory]
    """The shadows of which each invocation has its own elements."""
    reads: frozenset[str]
    """The arrays whose values before the launch it needs."""
    shadowed: frozenset[str]
    """The arrays whose shadows it uses."""
    summed: list[Memory]
    """The shadows that are to take exact sums."""
    refusal: GradientError | None
    """If there is one, the kernel is wrong and must not run."""
    measurer: KernelIR | None = None
    """If the kernel needs device memory for each workgroup, what finds how much."""
    loop: Span | None = None
    """The first loop that keeps its stack there."""
    overwritten: frozenset[str] = frozenset()
    """The arrays whose shadows need not be cleared for it, since it stores to every element."""


def differentiate(
    flow: Flow,
    varied: Collection[Contents],
    useful: Collection[str],
    calculus: Calculus,
    covered: Collection[str] = (),
) -> Adjoint:
    """`varied` depends on the inputs before the launch. The arrays `useful` may have a gradient after it.

    The arrays `covered` have the shape of the grid.
    """
    kernel, activity = flow.kernel, Activity(flow, varied, useful)
    sweeps = Sweeps(flow, activity, calculus, () if calculus.is_exact else covered)
    twins: dict[Var, Var] = {}

    def finished(statements: list[Statement], stack: Memory | None = None) -> KernelIR:
        whole = replace(kernel, body=replace(kernel.body, label=sweeps.end, body=statements))
        whole = prune(
            drop_rules(inline_calls(whole), keeps_replacements=True), flow, sweeps.shadows.is_shadow
        )
        return resolve_replacements(whole, bool(flow.overlapping), twins, stack)

    adjoint, measurer, loop = finished(sweeps.forward + sweeps.backward), None, None
    summed = sweeps.shadows.summed(adjoint) if calculus.is_exact else []
    if (frames := stacks.still_needed(sweeps.frames, adjoint, twins)) or shared_words(summed):
        words = None if shared_words(summed) else stacks.fixed_depth(frames)
        if words is None:
            measurer = finished(stacks.measuring(frames, sweeps.forward, kernel))
            loop = frames[0].span if frames else None
        statements, messages, stack = stacks.stacking(frames, sweeps.forward + sweeps.backward, kernel, words)
        kernel = replace(kernel, messages=messages)
        adjoint = finished(statements, stack)
    refusal = activity.refusal or sweeps.refusal or refusal_to_replay(adjoint, sweeps.shadows.is_shadow)
    reads = _arguments(adjoint, flow.groups)
    adjoint = replace(adjoint, runs_alone=sweeps.shadows.runs_alone)
    overwritten = frozenset[str]()
    if inboxes := sweeps.shadows.inboxes:
        if measurer or refusal or not (gathered := gather(adjoint, inboxes, covered)):
            return differentiate(flow, varied, useful, calculus)
        adjoint, overwritten = gathered, sweeps.shadows.overwritten()
    return Adjoint(
        adjoint,
        sweeps.shadows.owned(),
        reads,
        sweeps.shadows.arguments(),
        summed,
        refusal,
        measurer,
        loop,
        overwritten,
    )


def polished(adjoint: Adjoint) -> KernelIR:
    """Its kernel, made ready to run."""
    simplify = simplifier(trusting=False)
    kernel = simplify(exits_to_branches(adjoint.kernel))
    for _ in range(2 if adjoint.owned else 0):  # Forwarding shows the sums that change nothing.
        kernel = simplify(forward_stores(kernel, adjoint.owned))
    return kernel


def _arguments(kernel: KernelIR, groups: Mapping[str, str]) -> frozenset[str]:
    sources = (instr.memory.source for instr in instructions(kernel) if isinstance(instr, Access))
    return frozenset(source.argument for source in sources if source and source.argument in groups)
