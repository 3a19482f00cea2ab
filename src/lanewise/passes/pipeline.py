"""The list of passes, in order, for all targets.

It has two parts. `remove_calls` leaves one tree of statements over scalars, and but for tiles is the same for
every device: the checker runs its result. `lower` then fits that to a target, after which a kernel has
- only instructions that the repertoire supports, and loads with no operand but their index;
- collectives that the whole group reaches together, but for subgroup ones on a reconverging target;
- without `multi_level_break`, no `Block` but its body, and only `Break`s out of that or the innermost loop.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from lanewise.dtypes import BF16, F16
from lanewise.errors import CompileError
from lanewise.ir.nodes import KernelIR, Scope
from lanewise.ir.verifier import InvalidIR, verify
from lanewise.ir.walk import memories
from lanewise.machine import Target
from lanewise.passes.advice import apply_advice
from lanewise.passes.divergence import secure_reductions, vary_increments
from lanewise.passes.emulation import emulate_collectives, widen_barriers
from lanewise.passes.exact_sums import Accumulate, accumulate_exactly
from lanewise.passes.exits import exits_to_branches, single_level_exits
from lanewise.passes.fallbacks import Repertoire, expand_unsupported, strip_hints
from lanewise.passes.faults import allow_overflow, goes_on_after_faults, lower_reports
from lanewise.passes.full_subgroups import split_off_full_subgroups
from lanewise.passes.gradients.rules import drop_rules
from lanewise.passes.hidden_addresses import hide_addresses
from lanewise.passes.inlining import inline_calls
from lanewise.passes.local_arrays import promote_local_arrays
from lanewise.passes.loop_limit import detect_cut_loops
from lanewise.passes.narrow import widen_narrow_types
from lanewise.passes.negations import hide_negations
from lanewise.passes.negative_indices import wrap_by_minimum
from lanewise.passes.nesting import (
    add_spare_exits,
    check_nesting,
    disguise_loop_ends,
    enclose_returns,
    flatten_deep_branches,
)
from lanewise.passes.numbering import drop_hardware_subgroups, offset_groups
from lanewise.passes.persistence import take_turns
from lanewise.passes.predication import fold_converged, predicate, predicates_subgroups
from lanewise.passes.quick_loops import add_quick_loops
from lanewise.passes.recursion import Minimum, lower_recursion
from lanewise.passes.scoping import clear_variables
from lanewise.passes.shielding import shield_floats
from lanewise.passes.short_circuits import thread_short_circuits
from lanewise.passes.short_floats import add_by_swapping, replace_bf16
from lanewise.passes.shuffles import shuffle_words
from lanewise.passes.simplify import simplifier
from lanewise.passes.simplify.dead_code import remove_dead_code
from lanewise.passes.tiles import expand_tiles
from lanewise.passes.unrolling import unroll_short_loops
from lanewise.passes.word_pairs import split_wide_integers
from lanewise.passes.zeros import hide_compared_zeros
from lanewise.traits import Ability, DriverBug, Restriction

__all__ = ["Repertoire", "Watch", "check_shared_memory", "lower", "remove_calls"]

Pass = Callable[[KernelIR], KernelIR]
"""Gives back the very same kernel if it finds nothing to do."""
Watch = Callable[[str, KernelIR], None]
"""Is shown each step's name and result."""

_SHORT_ADDS = {F16: Ability.ATOMIC_ADD_F16, BF16: Ability.ATOMIC_ADD_BF16}


def _call_steps(
    target: Target, minimum: Minimum, accumulate: Accumulate | None
) -> Iterator[tuple[str, Pass]]:
    yield "front end", lambda k: k
    yield "inline", inline_calls
    yield "tiles", lambda k: expand_tiles(k, target)
    yield "recursion", lambda k: lower_recursion(k, minimum)
    yield "rules", drop_rules
    if accumulate:
        yield "exact sums", lambda k: inline_calls(accumulate_exactly(k, accumulate))


def _target_steps(kernel: KernelIR, target: Target, repertoire: Repertoire) -> Iterator[tuple[str, Pass]]:
    goes_on = goes_on_after_faults(kernel, repertoire.supports)
    simplify, emulated = simplifier(trusting=not goes_on), target.subgroups == "emulated"

    is_predicated = predicates_subgroups(kernel, target)
    is_nvidia_vulkan = (target.name, target.vendor) == ("spirv", "nvidia")

    def simplified(step: Pass) -> Pass:
        return lambda k: k if (changed := step(k)) is k else simplify(changed)

    def predicated(group: Scope, *scopes: Scope) -> Pass:
        return lambda k: (
            k if (changed := predicate(k, group, scopes)) is k else simplify(exits_to_branches(changed))
        )

    yield "advice", lambda k: apply_advice(k, repertoire.supports)
    yield "shuffles", shuffle_words
    if not emulated:
        yield "barriers", lambda k: widen_barriers(k, repertoire.supports)
    if goes_on:
        yield "overflow", allow_overflow
        yield "variables", clear_variables
    # Branches first, so that an inlined function with several returns can become a condition to learn from.
    yield "branches", exits_to_branches
    if kernel.checked:
        yield "quick loops", lambda k: add_quick_loops(k, with_collectives=target.subgroups == "plain")
    yield "simplify", simplify
    yield "local arrays", promote_local_arrays
    if kernel.checked:
        yield "short circuits", thread_short_circuits
    if target.name != "llvm" and not emulated:
        yield "full subgroups", lambda k: split_off_full_subgroups(k, is_predicated)
    yield "converged", fold_converged
    yield "simplify again", simplify
    if target.name != "llvm":
        yield "negative indices", wrap_by_minimum
    # Before predication, since the exits and votes that it adds are control flow like any other.
    has_alarm = target.has(Ability.ALARM)
    yield "faults", lambda k: lower_reports(k, repertoire.supports, goes_on, has_alarm, is_nvidia_vulkan)
    yield "hints", simplified(strip_hints)
    if emulated or target.has(DriverBug.LOCKSTEP_SUBGROUPS):
        yield "predicate", predicated("workgroup", "workgroup", "subgroup")
    else:
        # The wider group first: its guards are divergent branches, which may hold subgroup collectives.
        yield "predicate workgroups", predicated("workgroup", "workgroup")
    if is_predicated:
        yield "predicate subgroups", predicated("subgroup", "subgroup")
    if is_nvidia_vulkan:
        yield "unroll", unroll_short_loops
    if target.has(DriverBug.MISGUARDS_REDUCTIONS):
        yield "reductions", secure_reductions
    yield "emulate", simplified(lambda k: emulate_collectives(k, repertoire.supports, emulated))
    if target.name != "llvm" or emulated:
        yield "numbering", lambda k: drop_hardware_subgroups(k, emulated)
    yield "turns", take_turns
    added = [type for type, ability in _SHORT_ADDS.items() if target.has(ability)]
    has_addresses = not target.has(Restriction.WORDS_ONLY)
    yield "short atomics", lambda k: add_by_swapping(k, has_addresses, added)
    if not target.has(Ability.BF16):
        yield "bf16", replace_bf16
    # Late, so that only what is left gets expanded. Expansions hold no collective, and may diverge freely.
    yield "fallbacks", lambda k: expand_unsupported(k, repertoire, simplify)
    if target.has(Restriction.WORDS_ONLY):
        yield "narrow", widen_narrow_types
    if target.has(Restriction.WORD_PAIRS):
        yield "word pairs", split_wide_integers
        yield "fallbacks for words", lambda k: expand_unsupported(k, repertoire, remove_dead_code)
    if target.has(DriverBug.DROPS_NEGATIONS):
        yield "negations", hide_negations
    if is_nvidia_vulkan:
        yield "increments", vary_increments
    if target.has(DriverBug.ORDERS_ZEROS) and not kernel.fast_math:
        yield "zeros", hide_compared_zeros
    if target.has(Restriction.LOOSE_FLOATS):
        yield "shield", shield_floats
    if target.has(DriverBug.TRACES_ADDRESSES):
        yield "hidden addresses", hide_addresses
    if target.has(DriverBug.LOOP_LIMIT):
        yield "loop limit", detect_cut_loops
    if target.has(DriverBug.HANGS_ON_COUNTED_LOOPS):
        yield "spare exits", lambda k: add_spare_exits(k, counted_too=True)
    elif target.has(Restriction.LOOPS_MUST_END) or target.has(DriverBug.FORGETS_EARLY_LEAVERS):
        yield "spare exits", add_spare_exits
    yield "grid", lambda k: offset_groups(k, target)
    if target.has(DriverBug.NESTING_LIMIT):
        yield "returns", enclose_returns
    yield "last branches", lambda k: remove_dead_code(exits_to_branches(k))
    if not repertoire.multi_level_break:
        yield "flatten", flatten_deep_branches
        yield "exits", single_level_exits
    if target.has(DriverBug.NESTING_LIMIT):
        yield "nesting", check_nesting
    if target.has(DriverBug.NESTS_EXITS):
        yield "loop ends", disguise_loop_ends


def _run(kernel: KernelIR, steps: Iterator[tuple[str, Pass]], watch: Watch | None) -> KernelIR:
    """`LANEWISE_VERIFY=1` verifies the result of each step."""
    verifying, verified = os.environ.get("LANEWISE_VERIFY") == "1", None
    for name, step in steps:
        kernel = step(kernel)
        if verifying and kernel is not verified:
            try:
                verify(verified := kernel)
            except InvalidIR as error:
                error.add_note(f"in {kernel.name}, after the step {name!r}")
                raise
        if watch:
            watch(name, kernel)
    return kernel


def remove_calls(
    kernel: KernelIR,
    target: Target,
    minimum: Minimum,
    watch: Watch | None = None,
    accumulate: Accumulate | None = None,
) -> KernelIR:
    """`accumulate` is for a kernel with `exact_sums`."""
    return _run(kernel, _call_steps(target, minimum, accumulate), watch)


def lower(kernel: KernelIR, target: Target, repertoire: Repertoire, watch: Watch | None = None) -> KernelIR:
    lowered = _run(kernel, _target_steps(kernel, target, repertoire), watch)
    check_shared_memory(lowered, target)
    return lowered


def check_shared_memory(kernel: KernelIR, target: Target) -> None:
    shared = [memory for memory in memories(kernel) if memory.space == "shared"]
    total, scratch = (
        sum(memory.size for memory in shared),
        sum(memory.size for memory in shared if memory.scratch),
    )
    if total > target.max_shared_bytes:
        largest = max(shared, key=lambda memory: (not memory.scratch, memory.size))
        raise CompileError(
            f"{kernel.name} needs {total:,} bytes of shared memory, "
            f"and the device has {target.max_shared_bytes:,}: "
            f"{total - scratch:,} are for its arrays, and {scratch:,} are scratch for collectives",
            "use a smaller workgroup" if largest.scratch else "make this array smaller",
            largest.span or kernel.body.span,
        )
