"""What CUDA C++ and HIP share: types, literals, arrays, and the arguments as one struct."""

from __future__ import annotations

import math
from abc import abstractmethod

import numpy as np

from lanewise.dtypes import BOOL, F32, I32, I64, U32, U64, Scalar
from lanewise.emit.clike.dialect import Dialect, f32_literal
from lanewise.emit.clike.printer import print_body
from lanewise.emit.clike.table import FLOATS, INTEGERS, NARROW, NUMBERS, Table, operators
from lanewise.errors import CompileError
from lanewise.ir.nodes import Access, Const, Instr, KernelIR, Memory, Param, Sync
from lanewise.ir.walk import instructions
from lanewise.layout import TENSOR_MAP_BYTES, Layout, Source

ENTRY = "lanewise_main"

_TYPES = (
    {"i8": "signed char", "i16": "short", "i32": "int", "i64": "long long"},
    {"u8": "unsigned char", "u16": "unsigned short", "u32": "unsigned", "u64": "unsigned long long"},
    {"f16": "u16", "f32": "float", "f64": "double"},
)
_SUFFIXES = {I32: "", U32: "u", I64: "ll", U64: "ull"}


def binary_helper(table: Table, name: str, result: str, body: str) -> str:
    """Defines a function of `a` and `b`, of any one type `T`, and gives the template of a call."""
    table.helpers[name] = f"template <class T> __device__ inline {result} {name}(T a, T b) {{ {body} }}"
    return name + "({0}, {1})"


def standard_table() -> Table:
    """The rows that need nothing but C++."""
    table = operators()
    row = table.add
    for op, sign in (("add", "+"), ("sub", "-"), ("mul", "*")):
        # Signed overflow is undefined, which is what lets the compiler widen indices and count iterations.
        row(op, "i32 i64", f"{{T}}({{U}}({{0}}) {sign} {{U}}({{1}}))")
        row(op, "i32 i64", f"{{0}} {sign} {{1}}", variant="strict")
    row("neg", "i32 i64", "{T}(-{U}({0}))")
    row("neg", "i32 i64", "-{0}", variant="strict")
    row("div", FLOATS, "{0} / {1}")
    # A zero divisor would let the compiler drop the whole path, with the report of the fault in it.
    row("quot", INTEGERS, binary_helper(table, "quot", "T", "return a / (b ? b : 1);"))
    row("rem", INTEGERS, binary_helper(table, "rem", "T", "return a % (b ? b : 1);"))
    for op, body in (
        ("add_overflows", "T c = u64(a) + u64(b); return ((a ^ c) & (b ^ c)) < 0;"),
        ("sub_overflows", "T c = u64(a) - u64(b); return ((a ^ b) & (a ^ c)) < 0;"),
    ):
        row(op, "i32 i64", binary_helper(table, op, "bool", body))
    too_wide = "i64 c = i64(a) * b; return c != i32(c);"
    row("mul_overflows", "i32", binary_helper(table, "overflows32", "bool", too_wide))
    row("within", "i32 i64", "{U}({0}) < {U}({1})")
    row("select", f"bool f16 {NARROW} {NUMBERS}", "{0} ? {1} : {2}")
    row("convert", f"bool {NARROW} {NUMBERS}", "{R}({0})", to=f"{NARROW} {NUMBERS}")
    row("bitcast", "f16", "{R}({0})", to="i16 u16")
    row("bitcast", "i16 u16", "f16({0})", to="f16")
    row("low_word", "i64 u64", "u32({0})")
    row("high_word", "i64 u64", "u32({0} >> 32)")
    row("from_words", "i64 u64", "{R}(u64({1}) << 32 | {0})")
    return table


def check_arguments(kernel: KernelIR, layout: Layout, limit: int, who: str) -> None:
    if (size := layout.size_with_maps) > limit:
        message = f"the arguments take {size:,} bytes, and {who} allows {limit:,}"
        raise CompileError(message, "pass large values in an array", kernel.body.span)


class Cpp(Dialect):
    goto = "goto {label};"
    rolled, unrolled = "#pragma unroll 1", "#pragma unroll"
    progress = 'asm volatile("");'
    function = "__device__ inline {result} {name}({parameters}) {{"
    procedure = "__device__ inline void {name}({parameters}) {{"

    table: Table
    by_address: str
    """The element of a `{type}` at the address `{{0}}`."""
    aliasing = ""
    """An attribute that lets types overlap in memory."""

    def __init__(self, kernel: KernelIR, layout: Layout) -> None:
        super().__init__(kernel)
        self.layout = layout
        self.helpers: dict[str, str] = {}
        self._fields = self.fields(layout)
        self._pointees: dict[Source, Scalar] = {}
        self._arrays: dict[Memory, tuple[str, Scalar]] = {}
        """The name of each memory, and the element type with which it is declared."""
        for instr in instructions(kernel):
            if isinstance(instr, Access) and instr.memory not in self._arrays and not instr.memory.by_address:
                self._arrays[instr.memory] = self._name(instr.memory, instr.memory.type or instr.type)

    @abstractmethod
    def opening(self) -> list[str]:
        """The entry point's first lines."""

    @abstractmethod
    def atomic(self, access: Access) -> str:
        """The name of a function of a pointer and the operands."""

    @abstractmethod
    def synchronization(self, sync: Sync) -> str: ...

    def preamble(self) -> list[str]:
        return []

    def last_fields(self) -> list[str]:
        """What follows the block in the kernel's parameter."""
        return []

    def has_dynamic_shared_memory(self) -> bool:
        return False

    def source(self) -> str:
        body = print_body(self)
        fields = [
            f"  {self._pointees[slot.source]}* {name};"
            if slot.source in self._pointees
            else f"  {slot.type} {name};"
            for slot, name in zip(self.layout.slots, self._fields.values(), strict=True)
        ]
        lines = [
            f"// {self.kernel.name!a}, generated by Lanewise.",
            *self.preamble(),
            *(" ".join(f"typedef {c} {self.aliasing}{name};" for name, c in row.items()) for row in _TYPES),
            f"constexpr u32 subgroup_size = {self.kernel.subgroup_size};",
            *self.helpers.values(),
            *(self._constants(memory) for memory in self._arrays if memory.space == "constant"),
            *self.native_functions(),
            "",
            f"struct alignas({TENSOR_MAP_BYTES if self.layout.tensor_maps else 8}) Arguments {{",
            *fields,
            *self.last_fields(),
            "};",
            "",
            *self.opening(),
            *(f"  {declaration}" for declaration in self._declarations()),
            *body,
            "}",
        ]
        return "\n".join(lines) + "\n"

    def literal(self, value: Const) -> str:
        type, number = value.type, value.value
        if type is BOOL:
            return "true" if number else "false"
        if type.is_integer:
            if (suffix := _SUFFIXES.get(type)) is None:
                return f"{type}({number})"
            # The lowest value has no positive twin to negate.
            return f"({number + 1}{suffix} - 1)" if number == type.lowest < 0 else f"{number}{suffix}"
        if type.bits > 16 and math.isfinite(number):
            return f32_literal(number) if type is F32 else repr(float(number))
        bits = f"{type.numpy.type(number).view(type.unsigned.numpy):#x}{_SUFFIXES.get(type.unsigned, '')}"
        return f"{type}({bits})" if type.bits == 16 else f"__builtin_bit_cast({type}, {bits})"

    def parameter(self, value: Param) -> str:
        field = f"args.{self._fields[value.source]}"
        return f"u64({field})" if value.source in self._pointees else field

    def template(self, instr: Instr) -> str:
        match instr:
            case Access():
                template = self._access(instr)
            case Sync():
                template = self.synchronization(instr)
            case _:
                template = self.table.find(instr, self.kernel.fast_math) or ""
        assert template, f"the passes left {instr.op}, which the target lacks"
        self.helpers |= self.table.needed(template)
        return template

    def _access(self, access: Access) -> str:
        element = self.element(access)
        values = [f"{{{number}}}" for number in range(1, len(access.args))]
        if access.op == "shared_address":
            return f"u64(&{element})"
        if access.is_atomic:
            return f"{self.atomic(access)}({', '.join([f'&{element}', *values])})"
        count = len(access.results or values)
        if count == 1:
            return element if access.op == "load" else f"{element} = {{1}}"
        self.helpers["Pack"] = (
            f"template <class T, int N> struct {self.aliasing}__align__(N * sizeof(T)) Pack {{ T at[N]; }};"
        )
        pack = f"*(Pack<{access.type}, {count}>*)&{element}"
        return pack if access.op == "load" else pack + " = {{" + ", ".join(values) + "}}"

    def element(self, access: Access) -> str:
        """The template of the first element that an access names."""
        if access.memory.by_address:
            return self.by_address.format(type=access.type)
        array, declared = self._arrays[access.memory]
        type = access.memory.type or access.type
        return (array if declared is type else f"(({type}*){array})") + "[{0}]"

    def _name(self, memory: Memory, accessed_as: Scalar) -> tuple[str, Scalar]:
        if source := memory.source:
            return f"args.{self._fields[source]}", self._pointees.setdefault(source, accessed_as)
        assert memory.type is not None
        # Without headers, infinity and NaN are not constant expressions, so such a table holds bits.
        as_bits = not all(map(math.isfinite, memory.data))
        return self.names.fresh(memory.name), memory.type.unsigned if as_bits else memory.type

    def _constants(self, memory: Memory) -> str:
        """In global memory: `__constant__` holds only 64 KiB, and serves one index at a time."""
        name, type = self._arrays[memory]
        assert memory.type is not None
        numbers = np.array(memory.data, memory.type.numpy).view(type.numpy).tolist()
        elements = ", ".join(self.literal(Const(type, number)) for number in numbers)
        return f"__device__ __align__(16) const {type} {name}[] = {{{elements}}};"

    def _declarations(self) -> list[str]:
        is_dynamic = self.has_dynamic_shared_memory()
        # The most demanding first, so that none needs a gap before it.
        arrays = sorted(self._arrays.items(), key=lambda item: -item[0].alignment)
        lines = [f"extern __shared__ __align__({arrays[0][0].alignment}) u8 dynamic[];"] if is_dynamic else []
        offset = 0
        for memory, (name, type) in arrays:
            if memory.space == "shared" and is_dynamic:
                lines.append(f"{type}* const {name} = ({type}*)(dynamic + {offset});")
                offset += memory.size
            elif memory.space in ("shared", "local"):
                qualifier = "__shared__ " if memory.space == "shared" else ""
                lines.append(
                    f"{qualifier}__align__({memory.alignment}) {type} {name}[{max(memory.length, 1)}];"
                )
        return lines
