"""Atomics as inline PTX: without headers, CUDA C++ has no portable way to give an order and a scope."""

from __future__ import annotations

from dataclasses import replace

from lanewise.dtypes import F32, U32, Scalar
from lanewise.emit.clike.cuda_ops import REGISTERS
from lanewise.ir.nodes import Access, Order, Scope

SCOPES: dict[Scope, str] = {"subgroup": "cta", "workgroup": "cta", "device": "gpu", "system": "sys"}

_OPERATIONS = {
    "atomic_add": "add",
    "atomic_min": "min",
    "atomic_max": "max",
    "atomic_and": "and",
    "atomic_or": "or",
    "atomic_xor": "xor",
    "atomic_exchange": "exch",
    "atomic_cas": "cas",
}

# On global memory, `atom.add.f32` flushes subnormal operands and results to zero. Adding 2**-100 or more
# absorbs a subnormal and cannot give one, so only smaller addends need the loop.
_EXACT_ADD = """\
__device__ inline f32 {name}(f32* p, f32 a) {{
  if (!(fabsf(a) < 0x1p-100f)) return {add}(p, a);
  for (f32 old = {load}(p);;) {{
    f32 sum = __fadd_rn(old, a);
    if ({unchanged}) return old;
    f32 seen = {cas}(p, old, sum);
    if (__float_as_uint(seen) == __float_as_uint(old)) return old;
    old = seen;
  }}
}}"""
_ADD_PAIR = """\
__device__ inline void atomic_add_pair(f32* p, f32 a, f32 b) {{
  if (fabsf(a) >= 0x1p-100f && fabsf(b) >= 0x1p-100f) {{
    asm volatile("red.relaxed.gpu.global.add.v2.f32 [%0], {{%1, %2}};"
                 :: "l"(__cvta_generic_to_global(p)), "f"(a), "f"(b) : "memory");
    return;
  }}
  if (a != 0) {add}(p, a);
  if (b != 0) {add}(p + 1, b);
}}"""


def supports(access: Access) -> bool:
    return not (access.op in ("atomic_min", "atomic_max") and access.type.is_float)


def fence(order: Order, scope: Scope) -> str:
    return f'asm volatile("fence.{"sc" if order == "seq_cst" else "acq_rel"}.{SCOPES[scope]};" ::: "memory")'


def define(access: Access, helpers: dict[str, str]) -> str:
    """Adds a function for `access` to `helpers`, and gives its name. It takes a pointer and the operands."""
    if access.order == "seq_cst":
        return _define_sequentially_consistent(access, helpers)
    if access.op == "atomic_add_pair":
        helpers[access.op] = _ADD_PAIR.format(add=define(replace(access, op="atomic_add"), helpers))
        return access.op
    space = "shared" if access.memory.space == "shared" else "global"
    scope = "cta" if space == "shared" else SCOPES[access.scope]

    def function(op: str, order: Order) -> str:
        return _function(op, order, scope, space, access.type, helpers)

    plain = function(access.op, access.order)
    if (access.op, access.type, space) != ("atomic_add", F32, "global"):
        return plain
    name = f"exact_{plain}"
    helpers[name] = _EXACT_ADD.format(
        name=name,
        add=plain,
        load=function("atomic_load", "relaxed"),
        cas=function("atomic_cas", access.order),
        unchanged="__float_as_uint(sum) == __float_as_uint(old)" if access.order == "relaxed" else "false",
    )
    return name


def _define_sequentially_consistent(access: Access, helpers: dict[str, str]) -> str:
    """PTX has this order only on a fence. NVIDIA's ABI for atomics puts one before the instruction."""
    ordered, type = define(replace(access, order="acq_rel"), helpers), access.type
    name, values = f"sc_{SCOPES[access.scope]}_{ordered}", "ab"[: len(access.args) - 1]
    parameters = ", ".join([f"{type}* p", *(f"{type} {value}" for value in values)])
    body = f"{fence('seq_cst', access.scope)};\n  return {ordered}({', '.join(['p', *values])});"
    helpers[name] = (
        f"__device__ inline {type if access.results else 'void'} {name}({parameters}) {{\n  {body}\n}}"
    )
    return name


def _function(op: str, order: Order, scope: str, space: str, type: Scalar, helpers: dict[str, str]) -> str:
    if op in ("atomic_load", "atomic_store"):
        head, ordered = ("ld", "acquire") if op == "atomic_load" else ("st", "release")
        instruction = f"{head}.{order if order == 'relaxed' else ordered}.{scope}.{space}.b{type.bits}"
    else:
        operation = _OPERATIONS[op]
        signed = type.kind == "i"
        kind = {"add": "f" if type.is_float else "u", "min": "us"[signed], "max": "us"[signed]}.get(
            operation, "b"
        )
        spelt = f"noftz.{type}" if type.bits == 16 else f"{kind}{type.bits}"
        instruction = f"atom.{order}.{scope}.{space}.{operation}.{spelt}"

    held = type if type.bits >= 32 or type.is_float else U32
    register = REGISTERS[held.name]
    values = {"atomic_load": "", "atomic_cas": "ab"}.get(op, "a")
    address = (
        '"r"(u32(__cvta_generic_to_shared(p)))' if space == "shared" else '"l"(__cvta_generic_to_global(p))'
    )
    inputs = ", ".join([address, *(f'"{register}"({value})' for value in values)])
    parameters = ", ".join([f"{type}* p", *(f"{held} {value}" for value in values)])
    name = f"{instruction.rpartition('.')[0].replace('.', '_')}_{type}"
    # Even a relaxed atomic clobbers memory: it must keep its place among plain accesses to its own address.
    if op == "atomic_store":
        result, body = "void", f'asm volatile("{instruction} [%0], %1;" :: {inputs} : "memory");'
    else:
        text = ", ".join(["%0", "[%1]", "%2", "%3"][: 2 + len(values)])
        statement = f'asm volatile("{instruction} {text};" : "={register}"(old) : {inputs} : "memory");'
        result, body = type.name, f"{held} old;\n  {statement}\n  return old;"
    helpers[name] = f"__device__ inline {result} {name}({parameters}) {{\n  {body}\n}}"
    return name
