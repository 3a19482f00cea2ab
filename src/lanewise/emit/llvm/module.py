"""The module round a kernel's body: the loops over workgroups and subgroups, and the fault record.

It exports what `runtime/cpu/launch.ll` needs:

    main            Runs workgroups `first_x` up to `end_x` of one row, and gives true if the launch must end.
                    Now and then it calls `poll(thread)`, which says the same.
    workspace_size  The bytes of `workspace`, aligned to a cache line, that each thread must bring:
                    shared memory, and then the subgroups' frames.
    communicates    Whether workgroups may read what earlier ones publish, and so do best in order.
    runs_alone      Whether the calling thread must run every workgroup itself.

With barriers the body is a state machine. Each subgroup in turn runs from the barrier `phase` to the next,
which is the same one for all. Number 0 is both the start and the end.
"""

from __future__ import annotations

from lanewise import report
from lanewise.dtypes import round_up
from lanewise.emit.llvm.contest import CONTEST, INTRINSICS, is_contested
from lanewise.emit.llvm.control import POLL_INTERVAL, Control
from lanewise.emit.llvm.function import CACHE_LINE, WEIGHTS
from lanewise.emit.llvm.heads import split_head
from lanewise.emit.llvm.instructions import Instructions
from lanewise.emit.llvm.lanes import Subgroup
from lanewise.emit.llvm.structure import Structure
from lanewise.ir.arguments import FIRST_MESSAGE, REPORT, ticket_of
from lanewise.ir.nodes import Access, KernelIR
from lanewise.ir.walk import instructions as all_instructions
from lanewise.layout import Code, Layout
from lanewise.machine import Target
from lanewise.traits import Ability

_FUNCTION = """\
define {linkage}zeroext i1 @{name}(ptr noalias readonly %arguments, ptr noalias align 64 %workspace,
    i32 %first_x, i32 %end_x, i32 %group_y, i32 %group_z, ptr %poll, ptr %thread)
    nounwind "no-builtins"{probes} {{
entry:
  %fuel = alloca i32
  %reached = alloca i32
{entry}
  store i32 {poll_interval}, ptr %fuel
  br label %workgroup
workgroup:
  %group_x = phi i32 [%first_x, %entry], [%following_x, %next_workgroup]
  %following_x = add i32 %group_x, 1
{prologue}
sweep:
  %phase = phi i32 [0, %workgroup], [%following_phase, %next_phase]
  br label %resume
resume:
  %subgroup = phi i32 [0, %sweep], [%following_subgroup, %next_subgroup]
  %first_index = mul nuw nsw i32 %subgroup, {width}
  %frame_number = zext i32 %subgroup to i64
  %frame_offset = mul i64 %frame_number, {frame_stride}
  %frames = getelementptr i8, ptr %workspace, i64 {shared_size}
  %frame = getelementptr i8, ptr %frames, i64 %frame_offset
  switch i32 %phase, label %start [{resumptions}]
start:
{body}
  store i32 0, ptr %reached
  br label %next_subgroup
next_subgroup:
  %following_subgroup = add nuw nsw i32 %subgroup, 1
  %swept = icmp eq i32 %following_subgroup, {subgroups}
  br i1 %swept, label %next_phase, label %resume
next_phase:
  %following_phase = load i32, ptr %reached
  %ended = icmp eq i32 %following_phase, 0
  br i1 %ended, label %next_workgroup, label %sweep
next_workgroup:
  %finished = icmp eq i32 %following_x, %end_x
  br i1 %finished, label %finish, label %workgroup
finish:
  ret i1 false
{fault}stop:
  ret i1 true
}}
"""
_CALL_HEAD = """\
  %stopped = call zeroext i1 @head(ptr %arguments, ptr %workspace, i32 %group_x, i32 %following_x,
                                   i32 %group_y, i32 %group_z, ptr %poll, ptr %thread) noinline
  br i1 %stopped, label %stop, label %sweep"""


def emit(kernel: KernelIR, layout: Layout, target: Target) -> Code:
    structure, lanes, head = Structure(kernel), kernel.subgroup_size, None
    if is_contested(kernel, structure):
        head, tail = split_head(kernel) or (None, kernel)
        # Both ways must give the same bits, so LLVM gets none of the liberties of `fast_math`.
        functions = [
            (Subgroup("vector", target, lanes, False), kernel, structure),
            (Subgroup("scalar", target, 1, False), tail, Structure(tail, is_scalar=True)),
        ]
        if head:
            functions.append((Subgroup("head", target, lanes, False), head, Structure(head)))
        parts, declarations = [CONTEST], dict(INTRINSICS)
    else:
        functions = [(Subgroup("main", target, lanes, kernel.fast_math), kernel, structure)]
        parts, declarations = [], {}
    workspace_size = 0
    for code, its_kernel, its_structure in functions:
        text, size = _function(code, its_kernel, layout, its_structure, bool(head) and code.name == "scalar")
        parts.append(text)
        declarations |= code.globals
        workspace_size = max(workspace_size, size)
    communicates = any(
        isinstance(instr, Access) and instr.op == "atomic_load" and instr.memory.space == "device"
        for instr in all_instructions(kernel)
    )
    exports = (
        f"@workspace_size = constant i64 {workspace_size}\n@communicates = constant i8 {communicates:d}\n"
    )
    exports += f"@runs_alone = constant i8 {kernel.runs_alone:d}\n"
    return Code("\n".join([exports, *parts, *declarations.values(), WEIGHTS, ""]), None)


def _function(
    code: Subgroup, kernel: KernelIR, layout: Layout, structure: Structure, has_head: bool
) -> tuple[str, int]:
    """Its text, and the bytes of workspace that it needs."""
    instructions = Instructions(code, kernel, layout, structure)
    control = Control(instructions, structure)
    control.statements([kernel.body])
    body, code.lines = code.lines, []
    if any(instr.op == "check" for instr in all_instructions(kernel)):
        _hand_in_fault(instructions, instructions.lanes(ticket_of(kernel)).text)
    subgroups = kernel.threads // code.width
    frame_size = round_up(code.frame_size, CACHE_LINE)
    frame_stride = frame_size if control.resumptions else 0
    text = _FUNCTION.format(
        name=code.name,
        linkage="" if code.name == "main" else "internal ",
        probes=' "probe-stack"="inline-asm"' if code.target.has(Ability.INLINE_STACK_PROBES) else "",
        prologue=_CALL_HEAD if has_head else "  br label %sweep",
        entry="\n".join(code.entry),
        poll_interval=POLL_INTERVAL,
        width=code.width,
        frame_stride=frame_stride,
        shared_size=instructions.shared_size,
        resumptions=" ".join(f"i32 {n}, label %{label}" for n, label in enumerate(control.resumptions, 1)),
        body="\n".join(body),
        subgroups=subgroups,
        fault="".join(f"{line}\n" for line in code.lines),
    )
    return text, instructions.shared_size + frame_stride * (subgroups - 1) + frame_size


def _hand_in_fault(instructions: Instructions, ticket: str) -> None:
    """A failed check comes here with its own message, lane and values in `record`. The first one wins."""
    code, words = instructions.code, report.FAULT_VALUES + report.MAX_FAULT_WORDS
    reports = instructions.argument("ptr", REPORT)
    code.entry.append(f"  %record = alloca [{words} x i32]")

    def word(base: str, number: int) -> str:
        return code.let("ptr", f"getelementptr i32, ptr {base}, i32 {number}")

    def recorded(number: int) -> str:
        return code.let("i32", f"load volatile i32, ptr {word('%record', number)}")

    code.place("fault")
    number = code.let("i32", f"and i32 {ticket}, {report.RECORDS - 1}")
    buffer = code.let("ptr", f"getelementptr [{report.RECORD_WORDS} x i32], ptr {reports}, i32 {number}")
    message = code.let(
        "i32", f"add i32 {instructions.lanes(FIRST_MESSAGE).text}, {recorded(report.FAULT_MESSAGE)}"
    )
    claim = f"cmpxchg ptr {word(buffer, report.FAULT_MESSAGE)}, i32 0, i32 {message} monotonic monotonic"
    code.go_on_if(code.let("i1", f"extractvalue {{i32, i1}} {code.let('{i32, i1}', claim)}, 1"), "stop")
    code.do(f"store i32 {ticket}, ptr {word(buffer, report.FAULT_TICKET)}")
    index = code.let("i32", f"add i32 %first_index, {recorded(report.FAULT_LOCAL_INDEX)}")
    code.do(f"store i32 {index}, ptr {word(buffer, report.FAULT_LOCAL_INDEX)}")
    for place, axis in enumerate("xyz", report.FAULT_GROUP):
        code.do(f"store i32 %group_{axis}, ptr {word(buffer, place)}")
    values = f"<{report.MAX_FAULT_WORDS} x i32>"
    copied = code.let(values, f"load volatile {values}, ptr {word('%record', report.FAULT_VALUES)}, align 4")
    code.do(f"store {values} {copied}, ptr {word(buffer, report.FAULT_VALUES)}, align 4")
    code.jump("stop")
