"""Runs the front end, the passes and an emitter, in two halves.

`translate` gives the IR that every device shares, and `build` takes that to one target's binary. The disk
cache is consulted between the two. This module is slow to import, so `drafts` imports it only when it must.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType
from typing import NamedTuple

from lanewise.compile.backends import Backend
from lanewise.compile.cache import Artifact
from lanewise.compile.exclusion import compiling, on_lowered
from lanewise.errors import CompileError, Span, WorkgroupError
from lanewise.front import translate as front
from lanewise.front.library import Library
from lanewise.front.specialization import Specialization
from lanewise.ir.arguments import lay_out
from lanewise.ir.bindings import bind
from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Access, Instr, KernelIR, Memory, Sync, Value
from lanewise.ir.walk import instructions, memories
from lanewise.layout import Code, Layout
from lanewise.machine import FEATURES, Target
from lanewise.passes import pipeline
from lanewise.passes.exits import exits_to_branches
from lanewise.passes.simplify import simplifier
from lanewise.prelude import fallback
from lanewise.runtime.float_modes import standard_floats
from lanewise.traits import Restriction


class Lowered(NamedTuple):
    kernel: KernelIR
    layout: Layout
    code: Code


def translate(
    function: FunctionType,
    specialization: Specialization,
    target: Target,
    watch: pipeline.Watch | None = None,
) -> front.Translation:
    """The kernel as every device takes it, with no calls left."""
    size = math.prod(specialization.workgroup)
    limit = target.max_workgroup // target.subgroup_size * target.subgroup_size
    if size > limit:
        code = function.__code__
        error = WorkgroupError(
            f"a workgroup of {size:,} invocations is too large: this device allows {limit:,}",
            "pass a smaller workgroup= to lw.kernel",
            Span(code.co_filename, code.co_firstlineno, 0, None, code.co_name),
        )
        error.limit = limit
        raise error
    translation = front.translate(function, specialization, target)
    library = Library(translation.kernel, target)
    accumulate = library.accumulate if specialization.exact_sums else None
    kernel = pipeline.remove_calls(translation.kernel, target, library.minimum, watch, accumulate)
    if specialization.is_narrowed and _needs_its_workgroup(kernel):
        raise WorkgroupError("the kernel depends on the size of its workgroup")
    return translation._replace(kernel=kernel)


def _needs_its_workgroup(kernel: KernelIR) -> bool:
    scopes = (instr.scope for instr in instructions(kernel) if isinstance(instr, Access | Sync))
    return bool(user_shared_memory(kernel)) or "workgroup" in scopes


def prepare_to_interpret(kernel: KernelIR, target: Target) -> Layout:
    """What `lower` does besides running the passes."""
    pipeline.check_shared_memory(kernel, target)
    return lay_out(kernel, describe=True)


def build(kernel: KernelIR, backend: Backend, target: Target) -> Artifact:
    with compiling():
        lowered, by_address = lower(kernel, backend, target), follows_pointers(kernel)
    on_lowered.get()()
    # A GPU's compiler can work on several kernels at once. LLVM's target machines are shared.
    with standard_floats() if backend.gpu else compiling():
        binary = assemble(lowered.code, backend, target)
    return Artifact(binary, lowered.layout, lowered.kernel.messages, by_address)


def lower(kernel: KernelIR, backend: Backend, target: Target, watch: pipeline.Watch | None = None) -> Lowered:
    library = Library(kernel, target)

    def expand(builder: Builder, instr: Instr) -> Sequence[Value]:
        if func := fallback(instr, target, kernel.fast_math):
            return library.expand(builder, func, instr)
        raise _refusal(instr, target)

    emitter = backend.emitter
    repertoire = pipeline.Repertoire(
        lambda instr: emitter.supports(instr, target, kernel.fast_math), expand, emitter.MULTI_LEVEL_BREAK
    )
    kernel = pipeline.lower(kernel, target, repertoire, watch)
    layout = lay_out(kernel)
    if target.has(Restriction.BINDINGS):
        layout = replace(layout, bindings=bind(kernel, target))
    return Lowered(kernel, layout, emitter.emit(kernel, layout, target))


def assemble(code: Code, backend: Backend, target: Target) -> bytes:
    if code.binary is not None:
        return code.binary
    assert code.source is not None
    return backend.api.assemble(code.source, target) if backend.assembles else code.source.encode()


def has_checks(kernel: KernelIR) -> bool:
    """Whether any is left that range analysis cannot prove."""
    simplify = simplifier(True)
    simplified = simplify(simplify(exits_to_branches(kernel)))
    return any(instr.op == "check" for instr in instructions(simplified))


def follows_pointers(kernel: KernelIR) -> bool:
    return any(memory.by_address for memory in memories(kernel))


def user_shared_memory(kernel: KernelIR) -> list[Memory]:
    return [memory for memory in memories(kernel) if memory.space == "shared" and not memory.scratch]


def _refusal(instr: Instr, target: Target) -> CompileError:
    """Says which missing feature keeps the target from running an instruction."""
    types = [value.type for value in (*instr.results, *instr.args)]
    needs = {"f64" if type.is_float else "i64" for type in types if type.bits == 64}
    if isinstance(instr, Access | Sync) and instr.is_ordered and not instr.is_collective:
        if isinstance(instr, Access) and instr.type.bits == 64:
            needs.add("atomic64")
        if instr.order != "relaxed":
            needs.add("seq_cst" if instr.order == "seq_cst" else "acquire_release")
        if instr.scope == "system":
            needs.add("system_scope")
    for feature, meaning in FEATURES.items():
        if feature in needs and feature not in target.features:
            message = f'this device lacks the feature "{feature}" ({meaning})'
            return CompileError(message, f'test for it with lw.target.supports("{feature}")', instr.span)
    on = f" on {types[0]}" if types else ""
    return CompileError(f"the target {target.name} cannot do `{instr.op}`{on}", span=instr.span)
