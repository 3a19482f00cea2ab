"""How a function's own rule of differentiation stands in the IR, and its removal where no gradient is taken.

The front end translates the rule beside each call, in a branch that only the backward sweep takes:

    %y = call f %x
    %z = ruled %y %x            the gradient of %z goes to the rule, and not to %y
    if backward:
      %d = cotangent %z
      contribute %x (call rule %x %z %d)

`%z = replaced %x %y %w...` is `%x`, except in an adjoint in which some `%w` is active. There it has the value
of `%y`, and its gradient still goes to `%x`. `lang/ndarray/gradients.py` says what that is for.

In a rule, `unreplaced %d %e` is what `%d` would be with nothing replaced, or what `%e` would if that is
inexact.
`is_stored %z` is whether `%z` goes unchanged to an array that has a gradient.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.ir.builder import Builder
from lanewise.ir.nodes import If, Instr, KernelIR, Statement, Value
from lanewise.ir.rewrite import rewrite
from lanewise.ir.walk import instructions


def rule_conditions(kernel: KernelIR) -> set[Value]:
    """An `If` on one of these holds a rule."""
    return {instr.result for instr in instructions(kernel) if instr.op == "backward"}


def drop_rules(kernel: KernelIR, keeps_replacements: bool = False) -> KernelIR:
    marks = ("stop_gradient", "ruled") if keeps_replacements else ("stop_gradient", "ruled", "replaced")
    if not any(instr.op in ("backward", *marks) for instr in instructions(kernel)):
        return kernel
    conditions = rule_conditions(kernel)

    def rule(builder: Builder, statement: Statement) -> Sequence[Value] | None:
        match statement:
            case Instr("backward"):
                return statement.results
            case Instr(op, (value, *_)) if op in marks:
                return [value]
            case If(condition) if condition in conditions:
                return ()
        return None

    return rewrite(kernel, rule)
