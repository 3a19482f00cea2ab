"""CUDA C++ that needs no header, for sm_75 and later.

NVRTC does no type-based alias analysis, so arguments of different types may overlap; a test holds it to that.
"""

from __future__ import annotations

import math
import re

import numpy as np

from lanewise.dtypes import BOOL, F16, F32, F64, I32, I64, U32, U64, Scalar
from lanewise.emit.clike import cuda_atomics
from lanewise.emit.clike.cuda_ops import HELPERS, TABLE
from lanewise.emit.clike.printer import Dialect, print_body
from lanewise.errors import CompileError
from lanewise.ir.nodes import Access, Const, Instr, Kernel, Memory, Native, Param, Sync, VarAccess
from lanewise.ir.walk import instructions, memories
from lanewise.layout import Code, Layout, Source
from lanewise.machine import Target

MULTI_LEVEL_BREAK = True

ENTRY = "lanewise_main"
STATIC_SHARED_BYTES = 48 * 1024
"""A kernel with more declares all its shared memory `extern`, and the launch gives the size."""
_MAX_ARGUMENT_BYTES = 32764
_MAX_LOCAL_BYTES = 500 * 1024
"""A thread has 512 KiB, and spilled registers need some."""

_TYPES = """\
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef u16 f16; typedef float f32; typedef double f64;"""
_PACK = "template <class T, int N> struct alignas(N * sizeof(T)) Pack { T at[N]; };"
# A plain cast would give a generic pointer, and each access would test which memory it points to.
_GLOBAL = "template <class T> __device__ inline T& global(u64 a) { return *(T*)__cvta_global_to_generic(a); }"
_SUFFIXES = {I32: "", U32: "u", I64: "ll", U64: "ull"}

# The passes have made sure that the whole group is there.
_COLLECTIVES = {
    ("barrier", "workgroup"): "__syncthreads()",
    ("any", "workgroup"): "__syncthreads_or({0})",
    ("barrier", "subgroup"): "__syncwarp()",
    ("any", "subgroup"): "__any_sync(0xffffffffu, {0})",
    ("ballot", "subgroup"): "__ballot_sync(0xffffffffu, {0})",
    ("shuffle", "subgroup"): "__shfl_sync(0xffffffffu, {0}, {1})",
}
# Only `lanewise conform` calls CUDA reconverging, to see what the driver does by itself.
_BARE_COLLECTIVES = {key: text.replace("0xffffffffu", "__activemask()") for key, text in _COLLECTIVES.items()}
_BARE_COLLECTIVES["barrier", "subgroup"] = "__syncwarp(__activemask())"


def supports(instr: Instr, target: Target) -> bool:
    match instr:
        case VarAccess() | Access(op="load" | "store") | Sync(op="fence") | Native():
            return True
        case Access():
            return instr.op.startswith("atomic_") and cuda_atomics.supports(instr)
        case Sync(op=op, scope=scope):
            return (op, scope) in _COLLECTIVES and (scope == "workgroup" or target.subgroups != "emulated")
    return TABLE.find(instr) is not None


def emit(kernel: Kernel, layout: Layout, target: Target) -> Code:
    _check_limits(kernel, layout)
    return Code(_Cuda(kernel, layout, target).source(), None)


def _check_limits(kernel: Kernel, layout: Layout) -> None:
    if layout.size > _MAX_ARGUMENT_BYTES:
        message = f"the arguments take {layout.size:,} bytes, and CUDA allows {_MAX_ARGUMENT_BYTES:,}"
        raise CompileError(message, "pass large values in an array", kernel.body.span)
    local = [memory for memory in memories(kernel) if memory.space == "local"]
    if (size := sum(memory.size for memory in local)) > _MAX_LOCAL_BYTES:
        message = f"local arrays take {size:,} bytes, and CUDA allows {_MAX_LOCAL_BYTES:,}"
        span = max(local, key=lambda memory: memory.size).span or kernel.body.span
        raise CompileError(message, "pass a device array instead", span)


def _hint(source: Source) -> str:
    match source.role:
        case "array" | "value":
            return source.argument
        case "grid" | "groups" | "base":
            return f"{source.role} {'xyz'[source.part]}"
        case "shape" | "stride":
            return f"{source.argument} {source.role}{source.part}"
    return source.role


class _Cuda(Dialect):
    goto = "goto {label};"
    progress = 'asm volatile("");'
    function = "__device__ inline {result} {name}({parameters}) {{"
    procedure = "__device__ inline void {name}({parameters}) {{"

    def __init__(self, kernel: Kernel, layout: Layout, target: Target) -> None:
        super().__init__(kernel)
        self._collectives = _BARE_COLLECTIVES if target.subgroups == "reconverging" else _COLLECTIVES
        self._layout = layout
        self._fields = {slot.source: self.names.fresh(_hint(slot.source)) for slot in layout.slots}
        self._pointees: dict[Source, Scalar] = {}
        self._arrays: dict[Memory, tuple[str, Scalar]] = {}
        """The name of each memory, and the element type with which it is declared."""
        self._helpers: dict[str, str] = {}
        for instr in instructions(kernel):
            if isinstance(instr, Access) and instr.memory not in self._arrays and not instr.memory.by_address:
                self._arrays[instr.memory] = self._name(instr.memory, instr.type)

    def source(self) -> str:
        body = print_body(self)
        fields = [
            f"  {self._pointees[slot.source]}* {name};"
            if slot.source in self._pointees
            else f"  {slot.type} {name};"
            for slot, name in zip(self._layout.slots, self._fields.values(), strict=True)
        ]
        threads = self._layout.threads
        lines = [
            f"// {self.kernel.name!a}, generated by Lanewise.",
            _TYPES,
            f"constexpr u32 subgroup_size = {self.kernel.subgroup_size};",
            *self._helpers.values(),
            *(self._table(memory) for memory in self._arrays if memory.space == "constant"),
            *self.native_functions(),
            "",
            "struct alignas(8) Arguments {",
            *fields,
            "};",
            "",
            f'extern "C" __global__ void __launch_bounds__({threads}) {ENTRY}(const Arguments args) {{',
            *(f"  {declaration}" for declaration in self._declarations()),
            f"  __builtin_assume(threadIdx.x < {threads});",
            *body,
            "}",
        ]
        return "\n".join(lines) + "\n"

    def literal(self, value: Const) -> str:
        type, number = value.type, value.value
        if type is BOOL:
            return "true" if number else "false"
        if type.is_integer:
            if type not in _SUFFIXES:
                return f"{type}({number})"
            # The lowest value has no positive twin to negate.
            return (
                f"({number + 1}{_SUFFIXES[type]} - 1)"
                if number == type.lowest < 0
                else f"{number}{_SUFFIXES[type]}"
            )
        if type is not F16 and math.isfinite(number):
            return f"{np.float32(number)!s}f" if type is F32 else repr(float(number))
        bits = type.numpy.type(number).view(type.unsigned.numpy)
        return {F16: "f16({:#x})", F32: "__uint_as_float({:#x})", F64: "__longlong_as_double({:#x})"}[
            type
        ].format(bits)

    def parameter(self, value: Param) -> str:
        field = f"args.{self._fields[value.source]}"
        return f"u64({field})" if value.source in self._pointees else field

    def template(self, instr: Instr) -> str:
        match instr:
            case Access():
                return self._access(instr)
            case Sync(op="fence", scope=scope):
                return f'asm volatile("fence.acq_rel.{cuda_atomics.SCOPES[scope]};" ::: "memory")'
            case Sync(op=op, scope=scope):
                return self._collectives[op, scope]
        template = TABLE.find(instr, self.kernel.fast_math)
        assert template is not None, f"the passes left {instr.op}, which CUDA lacks"
        self._helpers |= {name: HELPERS[name] for name in re.findall(r"\w+", template) if name in HELPERS}
        return template

    def _access(self, access: Access) -> str:
        element = self._element(access)
        values = [f"{{{number}}}" for number in range(1, len(access.args))]
        if access.op.startswith("atomic_"):
            return f"{cuda_atomics.define(access, self._helpers)}({', '.join([f'&{element}', *values])})"
        count = len(access.results or values)
        if count == 1:
            return element if access.op == "load" else f"{element} = {{1}}"
        self._helpers["Pack"] = _PACK
        pack = f"*(Pack<{access.type}, {count}>*)&{element}"
        return pack if access.op == "load" else pack + " = {{" + ", ".join(values) + "}}"

    def _element(self, access: Access) -> str:
        if access.memory.by_address:
            self._helpers["global"] = _GLOBAL
            return f"global<{access.type}>({{0}})"
        array, declared = self._arrays[access.memory]
        return (array if declared is access.type else f"(({access.type}*){array})") + "[{0}]"

    def _name(self, memory: Memory, accessed_as: Scalar) -> tuple[str, Scalar]:
        if memory.source is not None:
            return f"args.{self._fields[memory.source]}", self._pointees.setdefault(
                memory.source, accessed_as
            )
        assert memory.type is not None
        # Without headers, infinity and NaN are not constant expressions, so such a table holds bits.
        as_bits = not all(map(math.isfinite, memory.data))
        return self.names.fresh(memory.name), memory.type.unsigned if as_bits else memory.type

    def _table(self, memory: Memory) -> str:
        """In global memory: `__constant__` holds only 64 KiB, and serves one index at a time."""
        name, type = self._arrays[memory]
        assert memory.type is not None
        numbers = np.array(memory.data, memory.type.numpy).view(type.numpy).tolist()
        elements = ", ".join(self.literal(Const(type, number)) for number in numbers)
        return f"__device__ __align__(16) const {type} {name}[] = {{{elements}}};"

    def _declarations(self) -> list[str]:
        is_dynamic = self._layout.shared_bytes > STATIC_SHARED_BYTES
        lines = ["extern __shared__ __align__(16) u8 dynamic[];"] if is_dynamic else []
        offset = 0
        for memory, (name, type) in self._arrays.items():
            if memory.space == "shared" and is_dynamic:
                lines.append(f"{type}* const {name} = ({type}*)(dynamic + {offset});")
                offset += memory.size
            elif memory.space in ("shared", "local"):
                qualifier = "__shared__ " if memory.space == "shared" else ""
                lines.append(f"{qualifier}__align__(16) {type} {name}[{max(memory.length, 1)}];")
        return lines
