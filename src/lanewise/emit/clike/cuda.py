"""CUDA C++ that needs no header, for sm_70 and later.

NVRTC does no type-based alias analysis, so arguments of different types may overlap; a test holds it to that.
"""

from __future__ import annotations

import itertools

from lanewise.dtypes import BF16
from lanewise.emit.clike import cuda_atomics, cuda_matrices
from lanewise.emit.clike.cpp import ENTRY, Cpp, check_arguments
from lanewise.emit.clike.cuda_ops import TABLE
from lanewise.emit.limits import check_size
from lanewise.ir.arguments import tensor_map_of
from lanewise.ir.nodes import Access, Instr, KernelIR, Loop, Native, Sync, VarAccess
from lanewise.ir.ops import REDUCTIONS
from lanewise.ir.walk import instructions, walk
from lanewise.layout import TENSOR_MAP_BYTES, Code, Layout
from lanewise.machine import Target

MULTI_LEVEL_BREAK = True

STATIC_SHARED_BYTES = 48 * 1024
"""A kernel with more declares all its shared memory `extern`, and the launch gives the size."""
_MAX_ARGUMENT_BYTES = 32764
_MAX_LOCAL_BYTES = 500 * 1024
"""A thread has 512 KiB, and spilled registers need some."""
_MAX_UNROLLED_BODY = 48

# The passes have made sure that the whole group is there.
_COLLECTIVES = {
    ("barrier", "workgroup"): "__syncthreads()",
    ("any", "workgroup"): "__syncthreads_or({0})",
    ("barrier", "subgroup"): "__syncwarp()",
    ("any", "subgroup"): "__any_sync(0xffffffffu, {0})",
    ("ballot", "subgroup"): "__ballot_sync(0xffffffffu, {0})",
    ("shuffle", "subgroup"): "__shfl_sync(0xffffffffu, {0}, {1})",
    ("match", "subgroup"): "__match_any_sync(0xffffffffu, {0})",
    **{(op, "subgroup"): f"__{op}_sync(0xffffffffu, {{0}})" for op in REDUCTIONS},
}
# Only `lanewise conform` calls CUDA reconverging, to see what the driver does by itself.
_BARE_COLLECTIVES = {key: text.replace("0xffffffffu", "__activemask()") for key, text in _COLLECTIVES.items()}
_BARE_COLLECTIVES["barrier", "subgroup"] = "__syncwarp(__activemask())"


def supports(instr: Instr, target: Target, fast_math: bool = False) -> bool:
    match instr:
        case VarAccess() | Access(op="load" | "store") | Sync(op="fence") | Native() | Instr("prefetch"):
            return True
        case Instr(op) if op in cuda_matrices.OPS:
            return True
        case Access():
            return instr.is_atomic and cuda_atomics.supports(instr)
        case Sync(op=op, scope=scope):
            return (op, scope) in _COLLECTIVES and (scope == "workgroup" or target.subgroups != "emulated")
    return TABLE.find(instr, fast_math) is not None


def emit(kernel: KernelIR, layout: Layout, target: Target) -> Code:
    check_arguments(kernel, layout, _MAX_ARGUMENT_BYTES, "CUDA")
    check_size(kernel, "local", _MAX_LOCAL_BYTES, "CUDA")
    return Code(_Cuda(kernel, layout, target).source(), None)


def _walks_a_tile(loop: Loop) -> bool:
    body = list(itertools.islice(walk(loop.body), _MAX_UNROLLED_BODY + 1))
    effects = [each for each in body if isinstance(each, Access | Sync | Native | Loop)]
    reads = [e for e in effects if isinstance(e, Access) and e.op == "load" and e.memory.space == "shared"]
    return loop.trips == "constant" and len(body) <= _MAX_UNROLLED_BODY and 0 < len(reads) == len(effects)


class _Cuda(Cpp):
    table = TABLE
    # A plain cast would give a generic pointer, and each access would test which memory it points to.
    by_address = "*({type}*)__cvta_global_to_generic({{0}})"

    def __init__(self, kernel: KernelIR, layout: Layout, target: Target) -> None:
        super().__init__(kernel, layout)
        self._collectives = _BARE_COLLECTIVES if target.subgroups == "reconverging" else _COLLECTIVES
        self._maps = self.names.fresh("tensor_maps")

    def preamble(self) -> list[str]:
        uses_bf16 = any(
            x.type is BF16 for instr in instructions(self.kernel) for x in instr.args + instr.results
        )
        return ["typedef unsigned short bf16;"] if uses_bf16 else []

    def last_fields(self) -> list[str]:
        count = len(self.layout.tensor_maps)
        return (
            [f"  alignas({TENSOR_MAP_BYTES}) u8 {self._maps}[{count}][{TENSOR_MAP_BYTES}];"] if count else []
        )

    def opening(self) -> list[str]:
        threads = self.layout.threads
        bounds = f"{threads}, {self.kernel.occupancy}" if self.kernel.occupancy else threads
        # The copy engine takes a map's address, which would otherwise be that of a copy in local memory.
        parameter = f"const {'__grid_constant__ ' * bool(self.layout.tensor_maps)}Arguments args"
        return [
            f'extern "C" __global__ void __launch_bounds__({bounds}) {ENTRY}({parameter}) {{',
            f"  __builtin_assume(threadIdx.x < {threads});",
        ]

    def unrolling(self, loop: Loop) -> str:
        """NVRTC stops at 8, too few to hide the wait for shared memory when a short loop walks a tile."""
        if loop.label.unroll is None and _walks_a_tile(loop):
            return "#pragma unroll 32"
        return super().unrolling(loop)

    def template(self, instr: Instr) -> str:
        if instr.op == "prefetch":
            return 'asm volatile("prefetch.global.L2 [%0];" :: "l"({0}))'
        if instr.op == "tensor_map":
            return f"u64(args.{self._maps}[{self.layout.tensor_maps.index(tensor_map_of(instr))}])"
        is_for_native_code = instr.op == "shared_address" and instr.result.type.bits == 64
        if instr.op in cuda_matrices.OPS and not is_for_native_code:
            element = self.element(instr) if isinstance(instr, Access) else ""
            return cuda_matrices.template(instr, element, self.helpers)
        return super().template(instr)

    def atomic(self, access: Access) -> str:
        return cuda_atomics.define(access, self.helpers)

    def synchronization(self, sync: Sync) -> str:
        if sync.op == "fence":
            return cuda_atomics.fence(sync.order, sync.scope)
        return self._collectives[sync.op, sync.scope]

    def has_dynamic_shared_memory(self) -> bool:
        return self.layout.shared_bytes > STATIC_SHARED_BYTES
