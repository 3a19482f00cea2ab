"""WGSL. The arch "core" is the standard language, "subgroups" adds that extension, and "wgpu" is what the
`wgpu` package takes, with its own 64-bit types.
"""

from __future__ import annotations

import math

import numpy as np

from lanewise.dtypes import BOOL, F32, F64, I32, U32, Scalar
from lanewise.emit.clike.dialect import Dialect, f32_literal
from lanewise.emit.clike.printer import print_body
from lanewise.emit.clike.wgsl_memory import Arrays, value_type
from lanewise.emit.clike.wgsl_ops import TABLE
from lanewise.emit.limits import check_size, has_types
from lanewise.ir.bindings import source_of
from lanewise.ir.nodes import (
    Access,
    Break,
    Const,
    If,
    Instr,
    KernelIR,
    Native,
    Param,
    Statement,
    Sync,
    VarAccess,
)
from lanewise.ir.uniformity import Uniformity, analyse
from lanewise.ir.walk import bodies, instructions, memories
from lanewise.layout import Code, Layout
from lanewise.machine import Target
from lanewise.traits import Ability, DriverBug

MULTI_LEVEL_BREAK = False

_MAX_PRIVATE_BYTES = 64 * 1024
"""In wgpu, of local arrays and again of captured ones."""
_PROMISED_PRIVATE_BYTES, _PROMISED_CONSTRUCTOR_WORDS = 8192, 2047
"""All that the standard promises: of both kinds together, and in one captured array."""

_SUBGROUP = {
    "any": "subgroupAny({0})",
    "ballot": "subgroupBallot({0}).x",
    "shuffle": "subgroupShuffle({0}, u32({1}))",
}
_IDS = {"local_index": "i32(thread)", "subgroup_id": "i32(subgroup)", "lane": "i32(lane)"}
_RECEIPTS = "@group(1) @binding(0) var<storage, read_write> receipts: array<atomic<u32>, 2>;"
_SIGN_RECEIPT = "  if all(group == vec3u()) { atomicAdd(&receipts[1], 1u); }"
_AGREED = """\
var<workgroup> vote: u32;
fn agreed(thread: u32, condition: bool) -> bool {
  if (thread == 0u) { vote = u32(condition); }
  return workgroupUniformLoad(&vote) != 0u;
}"""


def supports(instr: Instr, target: Target, fast_math: bool = False) -> bool:
    match instr:
        case _ if not has_types(instr, target):
            return False
        case VarAccess() | Native() | Access(op="load" | "store"):
            return True
        case Access(op=op, type=type):
            return (
                instr.is_atomic
                and (instr.order, instr.scope != "system") == ("relaxed", True)
                and (type.bits <= 32 or target.supports("atomic64"))
                and not (type.is_float and op in ("atomic_add", "atomic_min", "atomic_max"))
            )
        case Sync(op=op, scope="workgroup"):
            return op == "barrier"
        case Sync(op=op, scope=scope):
            return op in _SUBGROUP and scope == "subgroup" and target.subgroups != "emulated"
        case Instr(op="floor" | "ceil" | "trunc" | "rint") if target.has(DriverBug.SIXTEEN_LANES):
            return False
        case Instr(op="fma") if not target.has(Ability.FUSED_FMA):
            return False
        case Instr(op="mulhi") if not target.has(Ability.INT64):
            return False
    return instr.op in _IDS or TABLE.find(instr, fast_math) is not None


def emit(kernel: KernelIR, layout: Layout, target: Target) -> Code:
    if target.arch != "wgpu":
        _check_promised_sizes(kernel)
    check_size(kernel, "constant", _MAX_PRIVATE_BYTES, "WGSL")
    check_size(kernel, "local", _MAX_PRIVATE_BYTES, "WGSL")
    return Code(_Wgsl(kernel, layout, target).source(), None)


def _check_promised_sizes(kernel: KernelIR) -> None:
    check_size(kernel, "constant", 4 * _PROMISED_CONSTRUCTOR_WORDS, "standard WGSL")
    captured = sum(memory.size for memory in memories(kernel) if memory.space == "constant")
    who = f"standard WGSL, beside {captured:,} bytes of captured arrays," if captured else "standard WGSL"
    check_size(kernel, "local", _PROMISED_PRIVATE_BYTES - captured, who)


def _unproven_branches(kernel: KernelIR, layout: Layout) -> set[If]:
    """The uniform branches that decide who reaches a barrier, and whose condition a browser takes to vary."""
    steady = {source for binding in layout.bindings if not binding.writable for source in binding.sources}

    def is_doubted(instr: Instr) -> bool:
        if isinstance(instr, Access):
            return instr.memory.space != "device" or source_of(instr.memory) not in steady
        return isinstance(instr, Sync) or instr.op == "subgroup_id"

    if not any(instr.op == "barrier" for instr in instructions(kernel)):
        return set()
    ours = analyse(kernel)
    theirs = analyse(kernel, [result for i in instructions(kernel) if is_doubted(i) for result in i.results])
    found: set[If] = set()

    def matters(statement: Statement) -> bool:
        if isinstance(statement, Instr):
            return statement.op == "barrier"
        inner = [matters(each) for body in bodies(statement) for each in body]
        if isinstance(statement, If) and any(inner):
            is_uniform = ours.control(statement) == ours.of(statement.condition) == Uniformity.WORKGROUP
            if is_uniform and theirs.of(statement.condition) != Uniformity.WORKGROUP:
                found.add(statement)
        return any(inner) or isinstance(statement, Break)

    matters(kernel.body)
    return found


class _Wgsl(Dialect):
    value = several = "let {name} = {value};"
    variable = "var {name}: {type} = {value};"
    component = "{name}[{number}]"
    loop = "loop {"
    has_line_directives = False
    function = "fn {name}({parameters}) -> {result} {{"
    procedure = "fn {name}({parameters}) {{"
    function_parameter = "{name}: {type}"
    array = " var {name} = array<{type}, {count}>({values});"
    structure, field = "struct {name} {{ {fields}}} ", "{name}: {type}, "

    def __init__(self, kernel: KernelIR, layout: Layout, target: Target) -> None:
        super().__init__(kernel)
        self._layout, self._target = layout, target
        self._fields = self.fields(layout)
        self._arrays = Arrays(kernel, layout, target, self.names)
        self._unproven = set() if target.arch == "wgpu" else _unproven_branches(kernel, layout)

    def source(self) -> str:
        body, functions = print_body(self), list(self._arrays.functions.values())
        has_subgroups = self.kernel.hardware_subgroups
        inputs = {"group: vec3u": "workgroup_id"}
        if has_subgroups:
            inputs |= {"subgroup: u32": "subgroup_id", "lane: u32": "subgroup_invocation_id"}
            body.insert(0, f"  let thread = subgroup * {self.kernel.subgroup_size}u + lane;")
        else:
            inputs["thread: u32"] = "local_invocation_index"
        # Predication keeps subgroups together, in ways that a browser cannot prove.
        extension = ["enable subgroups;", "requires subgroup_id;", "diagnostic(off, subgroup_uniformity);"]
        fields = [f"  {self._fields[slot.source]}: {self.type(slot.type)}," for slot in self._layout.slots]
        proves_start = self._target.may_skip(self._layout.threads)
        lines = [
            f"// {self.kernel.name!a}, generated by Lanewise.",
            *extension * (has_subgroups and self._target.arch != "wgpu"),
            "struct Arguments {",
            *(fields or ["  none: u32,"]),
            "}",
            "@group(0) @binding(0) var<uniform> args: Arguments;",
            *self._arrays.declarations,
            *[_RECEIPTS] * proves_start,
            "",
            *TABLE.needed("\n".join(functions + body)).values(),
            *[_AGREED] * bool(self._unproven),
            *functions,
            *self.native_functions(),
            "",
            f"@compute @workgroup_size({self._layout.threads})",
            f"fn main({', '.join(f'@builtin({builtin}) {name}' for name, builtin in inputs.items())}) {{",
            *[_SIGN_RECEIPT] * proves_start,
            *body,
            "}",
        ]
        return "\n".join(lines) + "\n"

    def type(self, type: Scalar) -> str:
        return value_type(type)

    def literal(self, value: Const) -> str:
        type, number = value.type, value.value
        if type is BOOL:
            return "true" if number else "false"
        if type is U32:
            return f"{number}u"
        if type is I32:
            return f"i32({number})" if number == I32.lowest else f"{number}i"
        if type.is_float and math.isfinite(number) and abs(number) >= np.finfo(type.numpy).tiny:
            return f32_literal(number) if type is F32 else f"{number!r}lf"
        bits = int(type.numpy.type(number).view(type.unsigned.numpy))
        if type is F32:
            return f"f32_from_bits({bits:#x}u)" if bits else "0.0f"
        words = f"vec2u({U32.wrap(bits):#x}u, {bits >> 32:#x}u)"
        return f"f64_from_words({words})" if type is F64 else words

    def parameter(self, value: Param) -> str:
        return f"args.{self._fields[value.source]}"

    def condition(self, branch: If) -> str | None:
        return "agreed(thread, {0})" if branch in self._unproven else None

    def template(self, instr: Instr) -> str:
        match instr:
            case Access():
                return self._access(instr)
            case Sync(op="barrier", order=order):
                orders_buffers = order != "relaxed" and any(each.writable for each in self._layout.bindings)
                return "storageBarrier(); " * orders_buffers + "workgroupBarrier()"
            case Sync(op="ballot", results=(_, _)):
                return "subgroupBallot({0})"
            case Sync(op=op):
                return _SUBGROUP[op]
            case Instr(op=op) if op in _IDS:
                return _IDS[op]
            case Instr(op="shl" | "shr" as op, args=(_, Const(value=count))):
                # A constant count past the width is an error, even where it is never reached.
                template = f"{{0}} {'<<' if op == 'shl' else '>>'} {int(count) & 31}u"
            case _:
                template = TABLE.find(instr, self.kernel.fast_math) or ""
        assert template, f"the passes left {instr.op}, which WGSL lacks"
        if instr.args and all(isinstance(arg, Const) for arg in instr.args):
            return template.replace("{0}", f"runtime_{self.type(instr.args[0].type)}({{0}})")
        return template

    def _access(self, access: Access) -> str:
        memory, unit = access.memory, self._arrays.unit(access)
        if memory.by_address:
            at = f"{{0}}.x / {unit.size}u"
        else:
            each, index = access.type.size // unit.size, access.args[0]
            at = f"{U32.wrap(int(index.value) * each)}u" if isinstance(index, Const) else "u32({0})"
            at += f" * {each}u" * (each > 1 and not isinstance(index, Const))
            if memory.source:
                at = f"args.{self._fields[memory.source]}.x / {unit.size}u + {at}"
        operands = (f"{{{number}}}" for number in range(1, len(access.args)))
        return f"{self._arrays.function(access)}({', '.join([at, *operands])})"
