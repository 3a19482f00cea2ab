"""The one helper through which passes rebuild a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from lanewise.ir.builder import Builder
from lanewise.ir.nodes import Block, If, Instr, Kernel, Loop, Statement, Value

Rule = Callable[[Builder, Statement], Sequence[Value] | None]
"""Builds a statement's replacement and gives its new results, if it had any; or None to keep it."""


def rewrite(kernel: Kernel, rule: Rule) -> Kernel:
    """Applies `rule` to each statement, after its operands and the statements inside it."""
    builder = Builder(kernel.body.span)
    renamed: dict[Value, Value] = {}

    def rebuild(statements: list[Statement]) -> list[Statement]:
        with builder.into([]) as rebuilt:
            for statement in statements:
                match statement:
                    case Instr(args=args) if any(arg in renamed for arg in args):
                        statement = replace(statement, args=tuple(renamed.get(arg, arg) for arg in args))
                    case If(condition, then, otherwise, span):
                        statement = If(
                            renamed.get(condition, condition), rebuild(then), rebuild(otherwise), span
                        )
                    case Block() | Loop():
                        statement = replace(statement, body=rebuild(statement.body))
                builder.span = statement.span
                results = rule(builder, statement)
                if results is None:
                    builder.add(statement)
                elif isinstance(statement, Instr):
                    renamed.update(zip(statement.results, results, strict=True))
        return rebuilt

    return replace(kernel, body=replace(kernel.body, body=rebuild(kernel.body.body)))
