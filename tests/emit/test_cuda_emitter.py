"""The CUDA dialect on hand-built IR. NVRTC judges the text, so no GPU is needed."""

import itertools
import math
import struct

import numpy as np
import pytest

import lanewise as lw
from lanewise.dtypes import BF16, BOOL, F32, F64, I32, SCALARS, U8, U32, U64
from lanewise.emit.clike import cuda
from lanewise.emit.clike.dialect import Names
from lanewise.emit.clike.table import atom, fill
from lanewise.errors import CompileError, Span
from lanewise.ir.arguments import lay_out
from lanewise.ir.builder import Builder, constant
from lanewise.ir.nodes import Access, Block, Instr, KernelIR, Label, Memory, Native, Param, Sync, Value, Var
from lanewise.ir.ops import ELEMENTARY, OPS, Flag
from lanewise.layout import Source
from lanewise.runtime import cuda as runtime
from lanewise.runtime.cudalike import device as shared_runtime

SPAN = Span("test.py", 1, 0, None, "test")
TARGET = runtime.default_target()
ARCHES = ["sm_75", "sm_90"]
WIDE = [type for type in SCALARS.values() if type.bits >= 32]


class Draft(Builder):
    """A kernel whose operands come from one array and whose results go to another."""

    def __init__(self, span=SPAN):
        super().__init__(span)
        self.data = Memory("data", "device", source=Source("array", "data"))
        self.out = Memory("out", "device", source=Source("array", "out"))
        self.label = Label()
        self.places = (constant(I32, number) for number in itertools.count())

    def operand(self, type):
        if type is BOOL:
            return self.op("lt", self.operand(I32), 0)
        return self.load(self.data, next(self.places), type)[0]

    def keep(self, *values):
        for value in values:
            self.store(self.out, next(self.places), self.convert(value, U32) if value.type is BOOL else value)

    def source(self, name="test", **options):
        kernel = KernelIR(name, Block(self.label, self.statements, self.span), (64,), 32, **options)
        return cuda.emit(kernel, lay_out(kernel), TARGET).source

    def compile(self, arch="sm_75", **options):
        cubin = runtime.assemble(self.source(**options), runtime.default_target(arch))
        assert cubin.startswith(b"\x7fELF") and cuda.ENTRY.encode() in cubin
        return cubin


def is_conversion(op, source, result):
    """Whether the IR has this op between these types."""
    if result is BOOL or source is result:
        return False
    match op:
        case "saturate":
            return result.is_integer and result.bits >= 32
        case "bitcast":
            return source.size == result.size and source.is_float != result.is_float and source is not BOOL
        case "from_words":
            return result.bits == 64
    if {"f16", "bf16"} & {source.name, result.name}:
        return source.is_float and result.is_float and source.bits != result.bits
    if source is BOOL or (source.is_float and result.is_integer):
        return source.bits >= 32 <= result.bits or (source is BOOL and result.bits >= 32)
    return True


def pure_signatures():
    for op in OPS.values():
        if op.flags:
            continue
        types = [
            t
            for t in SCALARS.values()
            if t.kind in op.kinds and (t.bits >= 32 or t is BOOL or "n" in op.kinds)
        ]
        for type in types or [U32]:
            if op.name.endswith("_word") and type.bits != 64:
                continue
            if op.name == "pack" and type.bits != 16:
                continue
            operands = [SCALARS.get(name, type) for name in op.operands]
            if op.results == ("R",):
                yield from (
                    (op.name, operands, r) for r in SCALARS.values() if is_conversion(op.name, type, r)
                )
            else:
                yield op.name, operands, SCALARS.get(op.results[0], type)


@pytest.mark.parametrize(("arch", "special"), [("sm_75", False), ("sm_90", False), ("sm_75", True)])
def test_every_pure_op_compiles(arch, special):
    draft, lacking = Draft(), []
    for name, operands, result in pure_signatures():
        if arch == "sm_75" and BF16 in (*operands, result):
            continue
        strict = special and name in ("add", "sub", "mul", "neg")
        instr = Instr(name, tuple(map(draft.operand, operands)), (Value(result),), SPAN, strict=strict)
        if cuda.supports(instr, TARGET):
            draft.add(instr)
            draft.keep(instr.result)
        else:
            lacking.append((name, result))
    assert {name for name, _ in lacking} == {*ELEMENTARY, "rough_rsqrt", "reciprocal", "minimum", "maximum"}
    draft.compile(arch, fast_math=special)


@pytest.mark.parametrize("arch", ARCHES)
def test_every_atomic_compiles(arch):
    draft, lacking = Draft(), set()
    orders = ["relaxed", "acquire", "release", "acq_rel", "seq_cst"]
    scopes = ["subgroup", "workgroup", "device", "system"]
    atomics = [op for op in OPS.values() if Flag.ATOMIC in op.flags and op.name != "atomic_add_pair"]
    for type in WIDE:
        for memory, op in itertools.product([draft.out, Memory("cells", "shared", type, 4)], atomics):
            if type.kind not in (op.kinds or "iuf"):
                continue
            for order, scope in zip(orders, [*scopes, "device"], strict=True):
                args = (constant(I32, 1), *(constant(type, 3) for _ in op.operands[1:]))
                instr = Access(
                    op.name, args, tuple(Value(type) for _ in op.results), SPAN, memory, order, scope
                )
                if cuda.supports(instr, TARGET):
                    draft.add(instr)
                else:
                    lacking.add((op.name, type))
    for scope in scopes:
        draft.add(Sync("fence", (), (), SPAN, scope, "acq_rel"))
    assert lacking == set(itertools.product(["atomic_min", "atomic_max"], [F32, F64]))
    assert "atom.acq_rel.sys.global.cas.b64" in draft.source()
    assert "fence.sc.gpu" in draft.source()
    assert "ld.acquire.cta.shared.b32" in draft.source()
    draft.compile(arch)


def test_a_pair_of_sums_compiles():
    draft = Draft()
    draft.add(Access("atomic_add_pair", (constant(I32, 2), *[constant(F32, 3)] * 2), (), SPAN, draft.out))
    assert "add.v2.f32" in draft.source()
    draft.compile("sm_90")


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("shared_length", [8, 2048])
def test_memories_and_collectives_compile(arch, shared_length):
    draft = Draft()
    index = draft.op("local_index")
    for type in WIDE:
        special = (math.inf, math.nan) if type.is_float else (type.lowest, type.highest)
        table = Memory("table", "constant", type, 4, data=(1, 2, *special))
        for count in {1, 2, 16 // type.size}:
            values = draft.load(table, index, type, count)
            for memory in (Memory("local", "local", type, 8), draft.out):
                draft.store(memory, index, *values)
                values = draft.load(memory, draft.operand(I32), type, count)
            draft.keep(*values)
        shared = Memory("tile", "shared", type, shared_length * 4 // type.size)
        draft.store(shared, index, *values[:1] * 2)
        draft.barrier("workgroup", "acq_rel")
        draft.keep(*draft.load(shared, draft.operand(I32), type, 2))
    draft.barrier("subgroup", "acq_rel")
    draft.keep(*(draft.collective("any", scope, draft.operand(BOOL)) for scope in ("subgroup", "workgroup")))
    draft.keep(draft.collective("shuffle", "subgroup", *draft.ballot(draft.operand(BOOL), 32), index))
    draft.keep(Param(U64, draft.out.source), Param(F32, Source("value", "x")))
    draft.compile(arch)


@pytest.mark.parametrize(("length", "is_dynamic"), [(48 * 1024, False), (48 * 1024 + 1, True)])
def test_shared_memory_is_dynamic_past_48_kib(length, is_dynamic):
    draft, tile = Draft(), Memory("tile", "shared", U8, length)
    draft.store(tile, draft.operand(I32), draft.operand(U8))
    draft.keep(*draft.load(tile, draft.operand(I32), U8))
    assert ("extern __shared__" in draft.source()) == is_dynamic
    draft.compile()


def test_memory_by_address_compiles():
    draft, heap = Draft(), Memory("heap", "device")
    (address,) = draft.load(heap, draft.operand(U64), U64)
    draft.store(heap, draft.op("add", address, 16), *draft.load(heap, address, F32, 4))
    draft.keep(*draft.atomic("atomic_add", heap, address, I32, draft.operand(I32)))
    draft.compile()


def test_native_code_becomes_one_function():
    draft = Draft()
    code = 'u32 y; asm("{ brev.b32 %0, %1; }" : "=r"(y) : "r"(x + n)); return y;  // {0}'
    for _ in range(2):
        draft.add(
            call := Native(
                "native", (draft.operand(U32),) * 2, (Value(U32),), SPAN, code, ("x", "n"), (None, None)
            )
        )
        draft.keep(call.result)
    draft.add(Native("native", (), (), SPAN, "__nanosleep(1);", (), ()))
    assert draft.source().count(code) == 1
    draft.compile()


@pytest.mark.parametrize("code", ["return nonsense;", 'asm volatile("nonsense;"); return 0;'])
def test_errors_in_native_code_are_the_users(code):
    draft = Draft()
    draft.add(call := Native("native", (), (Value(U32),), SPAN, code, (), ()))
    draft.keep(call.result)
    with pytest.raises(CompileError, match=r"(?s)native code.*nonsense"):
        draft.compile()


def test_the_runtime_and_the_emitter_agree():
    assert runtime.device._STATIC_SHARED_BYTES == cuda.STATIC_SHARED_BYTES
    assert shared_runtime._ENTRY.decode() == cuda.ENTRY


def test_extreme_literals_compile():
    draft = Draft()
    for type in SCALARS.values():
        floats = (-0.0, 1e-45, 5e-324, 1e16, 3e38, -math.inf, math.nan)
        for number in floats if type.is_float else (type.lowest, type.highest):
            draft.keep(constant(type, number))
    assert "-0.0f" in draft.source() and "(-2147483647 - 1)" in draft.source()
    draft.compile()


def test_breaks_of_every_reach_compile():
    draft, total = Draft(), Var(I32, "total")
    with draft.block() as block, draft.loop() as outer, draft.loop() as inner:
        draft.write(total, draft.op("add", draft.read(total), draft.operand(I32)))
        for label in (inner, outer, block, draft.label):
            with draft.when(draft.op("lt", draft.read(total), draft.operand(I32))):
                draft.leave(label)
    draft.keep(draft.read(total))
    assert [draft.source().count(jump) for jump in ("break;", "goto ", "return;")] == [1, 2, 1]
    draft.compile()


AWKWARD = [
    "int",
    "args",
    "v0",
    "threadIdx",
    "M_PI",
    "größe",
    "変数",
    "",
    "9",
    'a"b\\',
    "x\n#error",
    "*/",
    "%n",
    "\udc80",
]


def test_awkward_names_stay_text():
    draft = Draft()
    for name in AWKWARD * 2:
        draft.span = Span(name, 0, 0, None, name)
        var, tile = Var(I32, name), Memory(name, "shared", I32, 4)
        draft.write(var, Param(I32, Source("value", name)))
        draft.store(tile, draft.operand(I32), draft.read(var))
        draft.keep(*draft.load(tile, draft.operand(I32), I32))
    assert draft.source(name="".join(AWKWARD)).isascii()
    draft.compile(name="".join(AWKWARD))


def test_names_are_unique():
    names = Names()
    hints = ["x", "x", "x_0", "x_1", "X", "x0", "_x", "x" * 50, "x" * 51]
    assert len({names.fresh(hint) for hint in hints}) == len(hints)


def test_templates_keep_the_order_of_operations():
    a, minus = atom("a"), atom("-1")
    total = fill("{0} + {1}", a, minus)
    assert fill("{0} * {1}", total, fill("f({0})", total)).bare == "(a + (-1)) * f(a + (-1))"
    assert fill("-{0}", fill("-{0}", a)).bare == "-(-a)"
    assert fill("!{0}", fill("u32({0}) < u32({1})", a, total)).bare == "!(u32(a) < u32(a + (-1)))"
    assert fill("u32({0} >> 32)", total).bare == "u32((a + (-1)) >> 32)"


def test_nvrtc_lets_arrays_of_different_types_overlap():
    def compiled(reload):
        draft, first = Draft(), constant(I32, 0)
        draft.store(draft.out, first, constant(I32, 1))
        draft.store(draft.data, first, constant(F32, 2))
        draft.store(
            draft.out, constant(I32, 1), draft.load(draft.out, first, I32)[0] if reload else constant(I32, 1)
        )
        return machine_code(draft.compile())

    assert compiled(reload=False) == compiled(reload=False) != compiled(reload=True)


def machine_code(cubin):
    """The entry point's section of an ELF file."""
    (table,), (count, names) = struct.unpack_from("<Q", cubin, 40), struct.unpack_from("<2H", cubin, 60)
    sections = [struct.unpack_from("<I20x2Q", cubin, table + 64 * number) for number in range(count)]
    for name, start, size in sections:
        if cubin.startswith(f".text.{cuda.ENTRY}\0".encode(), sections[names][1] + name):
            return cubin[start : start + size]
    raise AssertionError("no entry point")


def test_too_much_local_memory_is_refused():
    draft = Draft()
    draft.keep(*draft.load(Memory("stack", "local", F32, 1 << 18), draft.operand(I32), F32))
    with pytest.raises(CompileError, match="local arrays take 1,048,576 bytes"):
        draft.source()


@pytest.mark.parametrize("arch", ["sm_61", "gfx942", "sm_90 -G", "sm_99"])
def test_unknown_architectures_are_refused(arch):
    with pytest.raises(ValueError, match=arch):
        Draft().compile(arch)


def test_fast_math_takes_the_hardware_approximation():
    def invert(x):
        x[0] = lw.rsqrt(x[0])

    for fast_math in False, True:
        source = lw.kernel(invert, fast_math=fast_math).compile("cuda", np.ones(1, np.float32)).source
        assert ("rsqrt.approx.ftz" in source) == fast_math
