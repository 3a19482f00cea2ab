"""SPIR-V for Vulkan 1.2, written straight from the IR."""

from __future__ import annotations

from lanewise.dtypes import U64
from lanewise.emit.limits import has_types
from lanewise.emit.spirv import arithmetic, fragments, memory, native
from lanewise.emit.spirv.function import SpirvFunction
from lanewise.emit.spirv.inputs import IDS
from lanewise.emit.spirv.module import Module
from lanewise.emit.spirv.spv import Capability, ExecutionMode
from lanewise.ir.nodes import Access, Instr, KernelIR, Native, Param, Sync, VarAccess
from lanewise.layout import Code, Layout
from lanewise.machine import Target
from lanewise.traits import Ability, DriverBug, FloatControl

MULTI_LEVEL_BREAK = False

_FLOAT_CONTROLS = {
    FloatControl.SPECIALS: (Capability.SignedZeroInfNanPreserve, ExecutionMode.SignedZeroInfNanPreserve),
    FloatControl.SUBNORMALS: (Capability.DenormPreserve, ExecutionMode.DenormPreserve),
    FloatControl.ROUND_TO_EVEN: (Capability.RoundingModeRTE, ExecutionMode.RoundingModeRTE),
}


def supports(instr: Instr, target: Target, fast_math: bool = False) -> bool:
    drops_orders = target.has(DriverBug.RELAXES_ATOMICS)
    match instr:
        case Instr(op="low_word" | "high_word", args=(Param(type=type),)) if type is U64:
            return True
        case _ if not has_types(instr, target):
            return False
        case Native(args=args, results=results):
            return all(native.has_type(value.type, target) for value in (*args, *results))
        case VarAccess():
            return True
        case Instr(op) if op in fragments.OPS:
            return True
        case Access(order="seq_cst") | Sync(order="seq_cst"):
            return False  # The Vulkan memory model has no such order.
        case Access() | Sync(op="fence") if instr.order != "relaxed" and drops_orders:
            return False
        case Access():
            return memory.supports(instr, target)
        case Sync(op="barrier" | "fence"):
            return instr.scope in memory.SCOPES
        case Sync():
            return instr.op != "converged" and instr.scope == "subgroup"
    return instr.op in IDS or arithmetic.supports(instr, target, fast_math)


def emit(kernel: KernelIR, layout: Layout, target: Target) -> Code:
    module = Module(has_int64=native.has_type(U64, target))
    module.mode(ExecutionMode.LocalSize, layout.threads, 1, 1)
    is_promised = target.subgroups == "reconverging" and not target.has(Ability.RECONVERGENCE_ASSUMED)
    if kernel.hardware_subgroups and is_promised:
        module.require(extension="SPV_KHR_maximal_reconvergence")
        module.mode(ExecutionMode.MaximallyReconvergesKHR)
    elif kernel.hardware_subgroups and target.has(Ability.UNIFORM_SUBGROUPS):
        # Plain Vulkan promises to rejoin only where the whole workgroup parted.
        module.require(extension="SPV_KHR_subgroup_uniform_control_flow")
        module.mode(ExecutionMode.SubgroupUniformControlFlowKHR)
    # Keeping subnormals lengthens the hardware's approximations.
    may_flush = kernel.fast_math and target.has(Ability.SUBNORMALS_BY_WIDTH)
    controls = target.float_controls - ({(FloatControl.SUBNORMALS, 32)} if may_flush else set())
    if target.has(Ability.RECIPROCAL):
        # It rounds so unasked. If asked, it also makes a whole, exact division of each reciprocal.
        controls -= {(FloatControl.ROUND_TO_EVEN, 32)}
    for control, (capability, mode) in _FLOAT_CONTROLS.items():
        for bits in (16, 32, 64):
            if (control, bits) in controls:
                module.require(capability)
                module.mode(mode, bits)
    SpirvFunction(module, kernel, layout, target).write(kernel.body.body)
    return Code(None, module.finish(kernel.name))
