"""Writes each instruction that is neither control flow nor a variable."""

from __future__ import annotations

from lanewise import report
from lanewise.dtypes import F16, F32, I32, U32, Scalar, round_up
from lanewise.emit.llvm import arithmetic, atomics, collectives
from lanewise.emit.llvm.affine import compute
from lanewise.emit.llvm.function import CACHE_LINE
from lanewise.emit.llvm.lanes import Lanes, Subgroup, element, literal
from lanewise.emit.llvm.memory import Transfer
from lanewise.emit.llvm.structure import Structure
from lanewise.emit.llvm.unanimity import unanimous
from lanewise.ir.nodes import Access, Const, Instr, KernelIR, Memory, Param, Report, Sync, Value
from lanewise.ir.ops import REDUCTIONS
from lanewise.layout import Layout, Source
from lanewise.machine import Target
from lanewise.traits import Ability

_IDS = {"local_index", "subgroup_id", "lane", "group_x", "group_y", "group_z"}
_OTHERS = {"read", "write", "load", "store", "fence", "barrier", "ballot", "shuffle", "check", *REDUCTIONS}
_STACK_BYTES = 16 << 10
"""Local arrays past this go into the frame, which is on the heap."""


def supports(instr: Instr, target: Target, fast_math: bool = False) -> bool:
    if isinstance(instr, Access) and instr.is_atomic:
        return instr.op in (atomics.FLOAT_OPS if instr.type.is_float else atomics.INTEGER_OPS)
    if isinstance(instr, Sync) and instr.op == "any":
        return instr.scope == "subgroup"
    if instr.op == "rsqrt":
        return fast_math
    if instr.op == "fma":
        return target.has(Ability.FUSED_FMA)  # LLVM would call the C library, a lane at a time.
    return instr.op in arithmetic.RULES or instr.op in _IDS or instr.op in _OTHERS


class Instructions:
    def __init__(self, code: Subgroup, kernel: KernelIR, layout: Layout, structure: Structure) -> None:
        self.code = code
        self.values: dict[Value, Lanes] = {}
        self.shared_size = 0
        self._structure = structure
        self._subgroup_size = kernel.subgroup_size
        self._has_one_thread = kernel.runs_alone
        self._alone = kernel.threads == kernel.subgroup_size
        # Subgroups that take turns cannot share the stack.
        self._stack_left = 0 if structure.suspending else _STACK_BYTES
        self._offsets = {slot.source: slot.offset for slot in layout.slots}
        self._addresses: dict[Memory, str] = {}
        self._frame_offsets: dict[Memory, int] = {}

    def lanes(self, value: Value) -> Lanes:
        if value not in self.values:
            if isinstance(value, Const):
                self.values[value] = self.code.constant(value.type, value.value)
            else:
                assert isinstance(value, Param)
                self.values[value] = Lanes(value.type, self.argument(element(value.type), value.source), 0)
        return self.values[value]

    def argument(self, kind: str, source: Source) -> str:
        name = self.code.fresh("%a")
        self.code.entry += (
            f"  {name}.slot = getelementptr i8, ptr %arguments, i64 {self._offsets[source]}",
            f"  {name} = load {kind}, ptr {name}.slot, align 1",
        )
        return name

    def write(self, instr: Instr) -> None:
        results = self._results(instr, [self.lanes(arg) for arg in instr.args])
        self.values.update(zip(instr.results, results, strict=False))

    def _results(self, instr: Instr, args: list[Lanes]) -> list[Lanes]:
        code = self.code
        match instr:
            case Instr(op) if op in arithmetic.RULES:
                return [compute(code, op, instr.result.type, *args, strict=instr.strict)]
            case Access("load" | "store", memory=memory):
                count = len(instr.results) or len(args) - 1
                transfer = Transfer(code, self._address(memory), args[0], instr.type, count, args[1:])
                return transfer.in_local_memory() if memory.space == "local" else transfer.in_device_memory()
            case Access(memory=memory):
                used = not self._structure.used.isdisjoint(instr.results)
                return atomics.atomic(code, instr, self._address(memory), args, used, self._has_one_thread)
            case Sync("any"):
                return [collectives.any_lane(code, *args)]
            case Sync("ballot"):
                return collectives.ballot(code, *args)
            case Sync("shuffle"):
                return [collectives.shuffle(code, *args)]
            case Sync(op) if op in REDUCTIONS:
                return [collectives.reduce(code, REDUCTIONS[op], *args)]
            case Sync("fence"):
                atomics.fence(code, instr)
            case Sync("barrier"):
                pass  # The lanes of one vector are always in step.
            case Report(message=message):
                self._check(message, args[0], args[1:])
            case _:
                return [self._id(instr.op)]
        return []

    def _id(self, op: str) -> Lanes:
        code = self.code
        if op.startswith("group_"):
            return Lanes(U32, f"%{op}", 0)
        if code.width == 1:
            index, size = Lanes(I32, "%first_index", 0), code.constant(I32, self._subgroup_size)
            return (
                index
                if op == "local_index"
                else compute(code, "rem" if op == "lane" else "quot", I32, index, size)
            )
        if op == "subgroup_id":
            return code.constant(I32, 0) if self._alone else Lanes(I32, "%subgroup", 0)
        if op == "lane" or self._alone:
            return code.lane()
        return Lanes(I32, "%first_index", 1, multiple=code.width, natural=True)

    def _address(self, memory: Memory) -> str | None:
        if memory.by_address:
            return None
        if memory not in self._addresses and memory not in self._frame_offsets:
            self._allocate(memory)
        return self._addresses.get(memory) or self.code.in_frame(self._frame_offsets[memory])

    def _allocate(self, memory: Memory) -> None:
        code = self.code
        if memory.source:
            self._addresses[memory] = self.argument("ptr", memory.source)
            return
        assert memory.type is not None
        kind = element(memory.type)
        if memory.space == "constant":
            name = self._addresses[memory] = code.fresh(f"@{code.name}.table")
            data = ", ".join(f"{kind} {literal(memory.type, value)}" for value in memory.data)
            code.globals[name] = f"{name} = private constant [{len(memory.data)} x {kind}] [{data}]"
        elif memory.space == "shared":
            name = self._addresses[memory] = code.fresh("%shared")
            code.entry.append(f"  {name} = getelementptr i8, ptr %workspace, i64 {self.shared_size}")
            self.shared_size += round_up(memory.size, CACHE_LINE)
        elif (size := memory.size * code.width) <= self._stack_left:
            self._stack_left -= size
            self._addresses[memory] = code.slot(f"[{memory.length} x {code.wide(memory.type)}]").name
        else:
            self._frame_offsets[memory] = code.reserve(size)

    def _check(self, message: int, condition: Lanes, values: list[Lanes]) -> None:
        """Fills in the record of the lowest lane that fails, for the block `fault` to hand in."""
        code, passed = self.code, self.code.label()
        if not condition.uniform and (everywhere := unanimous(code, condition)):
            code.branch(everywhere, passed, doubtful := code.label(), likely=True)
            code.place(doubtful)
        if condition.uniform:
            failing, fails = code.mask, code.let("i1", f"xor i1 {condition.text}, true")
        else:
            fails = code.any(failing := code.active(condition.text, holds=False))
        with code.when(fails, "fault", likely=False):
            lane = code.lowest(code.bits(failing))
            self._record(report.FAULT_MESSAGE, U32, str(message))
            self._record(report.FAULT_LOCAL_INDEX, I32, lane)
            word = report.FAULT_VALUES
            for value in values:
                value = Lanes(value.type, code.pick(value, lane), 0)
                if value.type.bits < 32:
                    value = compute(code, "convert", F32 if value.type is F16 else I32, value)
                self._record(word, value.type, value.text)
                word += value.type.size // 4
        code.fall_into(passed)

    def _record(self, word: int, type: Scalar, scalar: str) -> None:
        self.code.do(
            f"store {element(type)} {scalar}, ptr {self.code.offset(U32, '%record', str(word))}, align 4"
        )
