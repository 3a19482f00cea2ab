"""Expands tiles to ordinary code for each invocation, and to the few ops that drive matrix cores.

A tile's elements are dealt out among the workgroup. Each invocation keeps its share in a local array, and
most tile ops become a short loop over that, which a GPU's driver unrolls into registers.

tidying     drops unused tiles, fuses products into sums, and orders stores
agreement   makes sure that the whole workgroup runs each tile op with the same operands
layouts     says which invocation holds which element
planning    picks a layout for each tile, and a way to multiply for each product
code        the builder of the expansion, which also hands out local and shared memory
windows     moves tiles between arrays and invocations
buffers     moves tiles to and from shared memory, as matrix cores want them
exchanges   moves elements between invocations: changes of layout, and reductions
maps        runs a function on each element
products    one module for each way to multiply
tensor_maps has Hopper's copy engine fill buffers
loops       finds the loads that can run ahead of their iteration, and the sums that stay on the matrix cores
lookahead   runs those loads ahead
expansion   the walk that puts these together
"""

from __future__ import annotations

from lanewise.errors import CompileError
from lanewise.ir.nodes import KernelIR
from lanewise.ir.walk import functions, instructions, walk
from lanewise.machine import Target
from lanewise.passes.tiles.agreement import require_agreement
from lanewise.passes.tiles.code import NoRoom, TileBuilder
from lanewise.passes.tiles.expansion import expand
from lanewise.passes.tiles.planning import TilePlan
from lanewise.passes.tiles.tidying import is_tiled, tidy

DEFAULT_STAGES = 3


def expand_tiles(kernel: KernelIR, target: Target, plain: bool = False, portable: bool = False) -> KernelIR:
    """Calls must have been inlined. A `plain` expansion uses no matrix cores, and packs no elements.

    A `portable` one also deals the elements out alike on every device, so that a gradient is summed alike.
    """
    for function in functions([kernel.body]):
        if inside := next(filter(is_tiled, walk(function.body)), None):
            raise CompileError("a recursive function cannot use tiles", "use a loop", inside.span)
    if not any(map(is_tiled, instructions(kernel))):
        return kernel
    kernel = require_agreement(tidy(kernel))
    # Where shared memory is short, fewer loads run ahead. The plain expansion works in whatever is there.
    stages = 0 if plain or not target.supports("matrix_cores") else kernel.stages or DEFAULT_STAGES
    while True:
        code = TileBuilder(kernel, target, packs=not plain, is_portable=portable)
        try:
            return expand(kernel, code, TilePlan(kernel, code, uses_cores=stages > 0), stages)
        except NoRoom:
            if not stages:
                message = f"{kernel.name} leaves too little shared memory for its tiles"
                raise CompileError(message, "make its shared arrays smaller", code.span) from None
        stages -= 1
