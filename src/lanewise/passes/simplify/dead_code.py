"""Drops what no effect depends on: values, variables, writes, memories that nothing reads, empty branches."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from lanewise.ir.nodes import Access, Block, If, Instr, Kernel, Loop, Statement, Var, VarAccess
from lanewise.ir.ops import OPS
from lanewise.ir.walk import bodies


def remove_dead_code(kernel: Kernel) -> Kernel:
    needs: defaultdict[object, list[object]] = defaultdict(list)
    pending: list[object] = []

    def survey(statements: list[Statement], parent: Statement) -> None:
        overwritten: set[Var] = set()
        for statement in reversed(statements):
            needs[statement].append(parent)
            if not isinstance(statement, Instr):
                overwritten = set()
                if isinstance(statement, If):
                    needs[statement].append(statement.condition)
                elif not isinstance(statement, Block):
                    pending.append(statement)
                for body in bodies(statement):
                    survey(body, statement)
                continue
            needs[statement] += statement.args
            for result in statement.results:
                needs[result].append(statement)
            match statement:
                case VarAccess(op="read", var=var):
                    needs[statement].append(var)
                    overwritten.discard(var)
                case VarAccess(var=var):
                    if var not in overwritten:
                        needs[var].append(statement)
                    overwritten.add(var)
                case Access(op="store" | "forget", memory=memory) if memory.space != "device":
                    needs[memory].append(statement)
                case Access(op=op, memory=memory):
                    needs[statement].append(memory)
                    if op != "load":
                        pending.append(statement)
                case Instr(op) if op == "barrier" or OPS[op].effect == "writes":
                    pending.append(statement)

    survey(kernel.body.body, kernel.body)
    live: set[object] = set()
    while pending:
        if (node := pending.pop()) not in live:
            live.add(node)
            pending += needs.get(node, ())

    def sweep(statements: list[Statement]) -> list[Statement]:
        kept: list[Statement] = []
        for statement in statements:
            if statement in live:
                if isinstance(statement, If):
                    statement = replace(
                        statement, then=sweep(statement.then), otherwise=sweep(statement.otherwise)
                    )
                elif isinstance(statement, Block | Loop):
                    statement = replace(statement, body=sweep(statement.body))
                kept.append(statement)
        return kept

    return replace(kernel, body=replace(kernel.body, body=sweep(kernel.body.body)))
