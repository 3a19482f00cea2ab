"""The PTX of asynchronous copies and of the matrix cores, as functions that the kernel's body calls."""

from __future__ import annotations

from lanewise.dtypes import F32
from lanewise.ir.nodes import Const, Instr, MatrixAccess, MatrixForm

_STATEMENTS = {
    "copy_commit": "cp.async.commit_group;",
    "copy_wait": "cp.async.wait_group {0};",
    "copy_publish": "fence.proxy.async;",
    "warpgroup_arrive": "wgmma.fence.sync.aligned;",
    "warpgroup_commit": "wgmma.commit_group.sync.aligned;",
    "warpgroup_wait": "wgmma.wait_group.sync.aligned {0};",
    "warpgroup_publish": "fence.proxy.async.shared::cta;",
}
_INLINE = "__device__ __forceinline__"
_TYPES = {"f16": "f16", "bf16": "bf16", "i8": "s8", "u8": "u8"}
# With predicates and no branch, the driver can spread a tile's copies among the products.
_FUNCTIONS = {
    "copy_async": """(u32 to, u64 from, bool reads, bool runs) {
  asm volatile("{ .reg .pred zeros, runs; setp.eq.u32 zeros, %2, 0; setp.ne.u32 runs, %3, 0;"
    "@runs cp.async.cg.shared.global [%0], [%1], 16, zeros; }"
    :: "r"(to), "l"(from), "r"(u32(reads)), "r"(u32(runs)) : "memory");
}""",
    "copy_box": """(u32 to, u64 map, i32 element, i32 line, i32 chunk, u32 signal) {
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
    " [%0], [%1, {%2, %3, %4}], [%5];"
    :: "r"(to), "l"(map), "r"(element), "r"(line), "r"(chunk), "r"(signal) : "memory");
}""",
    "one_lane": """() {
  u32 is_chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(is_chosen));
  return is_chosen != 0;
}""",
    "signal_begin": """(u32 signal) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(signal) : "memory");
}""",
    "signal_expect": """(u32 signal, i32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(signal), "r"(bytes) : "memory");
}""",
    "signal_wait": """(u32 signal, u32 parity) {
  asm volatile("{ .reg .pred ended; again: mbarrier.try_wait.parity.shared.b64 ended, [%0], %1;"
    "@!ended bra again; }" :: "r"(signal), "r"(parity) : "memory");
}""",
    "signal_end": """(u32 signal) {
  asm volatile("mbarrier.inval.shared.b64 [%0];" :: "r"(signal) : "memory");
}""",
}
"""The parameters and the body of a function that has its op's name."""
_OTHERS = ("tensor_map", "shared_address", "matrix_load", "matrix_multiply", "warpgroup_multiply", "pin")
OPS = frozenset((*_STATEMENTS, *_FUNCTIONS, *_OTHERS))


def template(instr: Instr, element: str, helpers: dict[str, str]) -> str:
    """`element` is the template of the first element that an access names. Adds to `helpers`."""
    known = [arg.value if isinstance(arg, Const) else None for arg in instr.args]
    if text := _STATEMENTS.get(instr.op):
        return f'asm volatile("{text.format(*known)}" ::: "memory")'
    passed = [f"{{{number}}}" for number in range(len(instr.args))]
    match instr:
        case Instr("shared_address"):
            return f"u32(__cvta_generic_to_shared(&{element}))"
        case Instr(name) if name in _FUNCTIONS:
            definition = f"{_INLINE} auto {name}{_FUNCTIONS[name]}"
        case Instr("matrix_load"):
            (name, definition), passed = _load(is_transposed=bool(known[1])), passed[:1]
        case MatrixAccess("pin", memory=memory):
            (name, definition), passed = _pin(memory.type is F32, memory.length), [f"&{element}"]
        case MatrixAccess("matrix_multiply", form=MatrixForm() as form):
            (name, definition), passed = _multiply(form), [f"&{element}", *passed[1:]]
        case MatrixAccess(form=MatrixForm() as form):
            name, definition = _warpgroup_multiply(form, bool(known[1]), from_registers=len(passed) > 4)
            passed = [f"&{element}", *passed[2:]]
    helpers[name] = definition
    return f"{name}({', '.join(passed)})"


def _list(first: int, count: int) -> str:
    return "{" + ", ".join(f"%{number}" for number in range(first, first + count)) + "}"


def _load(is_transposed: bool) -> tuple[str, str]:
    name, how = ("load_transposed", ".trans") if is_transposed else ("load_matrices", "")
    outputs = ", ".join(f'"=r"(words.at[{number}])' for number in range(4))
    text = f'"ldmatrix.sync.aligned.m8n8.x4{how}.shared.b16 {_list(0, 4)}, [%4];" : {outputs} : "r"(from)'
    body = f'struct {{ u32 at[4]; }} words; asm volatile({text} : "memory"); return words;'
    return name, f"{_INLINE} auto {name}(u32 from) {{ {body} }}"


def _pin(is_float: bool, count: int) -> tuple[str, str]:
    type, constraint = ("f32", "f") if is_float else ("u32", "r")
    name, pinned = f"pin_{count}_{type}", ", ".join(f'"+{constraint}"(x[{n}])' for n in range(count))
    return name, f'{_INLINE} void {name}({type}* x) {{ asm volatile("" : {pinned} :: "memory"); }}'


def _multiply(form: MatrixForm) -> tuple[str, str]:
    a, b = (_TYPES[factor.name] for factor in form.factors)
    type, total, constraint = ("f32", "f32", "f") if form.factors[0].is_float else ("i32", "s32", "r")
    sums = ", ".join(f'"+{constraint}"(sums[{n}])' for n in range(4))

    def instruction(depth: int, first: list[str], second: list[str]) -> str:
        operands = (
            f"{_list(0, 4)}, {_list(4, len(first))}, {_list(4 + len(first), len(second))}, {_list(0, 4)}"
        )
        inputs = ", ".join(f'"r"({word})' for word in first + second)
        name = f"mma.sync.aligned.m16n8k{depth}.row.col.{total}.{a}.{b}.{total}"
        return f'asm volatile("{name} {operands};" : {sums} : {inputs});'

    first, second = ["a0", "a1", "a2", "a3"], ["b0", "b1"]
    # Turing has only half the depth.
    halves = [instruction(form.depth // 2, first[2 * n : 2 * n + 2], second[n : n + 1]) for n in (0, 1)]
    name, words = f"multiply_{a}_{b}", ", ".join(f"u32 {word}" for word in first + second)
    lines = [f"{_INLINE} void {name}({type}* sums, {words}) {{", "#if __CUDA_ARCH__ >= 800"]
    return name, "\n".join([*lines, instruction(form.depth, first, second), "#else", *halves, "#endif", "}"])


def _warpgroup_multiply(form: MatrixForm, adds: bool, from_registers: bool) -> tuple[str, str]:
    factor, count = _TYPES[form.factors[0].name], form.columns // 2
    flips = [str(int(flip)) for flip in form.transposed[from_registers:]]
    name = f"{'add' if adds else 'set'}_product_{factor}_{form.columns}_{''.join(flips)}"
    first = [("u32", "r", f"a{n}") for n in range(4)] if from_registers else [("u64", "l", "a")]
    factors = [("u64", "l", "b"), *first]
    operands = [_list(0, count), _list(count + 1, 4) if from_registers else f"%{count + 1}", f"%{count}"]
    text = (
        f"wgmma.mma_async.sync.aligned.m{form.rows}n{form.columns}k{form.depth}.f32.{factor}.{factor} "
        f"{', '.join([*operands, str(int(adds)), '1', '1', *flips])};"
    )
    sums = ", ".join(f'"{"+" if adds else "="}f"(sums[{n}])' for n in range(count))
    inputs = ", ".join(f'"{constraint}"({each})' for _, constraint, each in factors)
    parameters = ", ".join(f"{type} {each}" for type, _, each in factors)
    body = f'asm volatile("{text}" : {sums} : {inputs} : "memory");'
    return name, f"{_INLINE} void {name}(f32* sums, {parameters}) {{ {body} }}"
