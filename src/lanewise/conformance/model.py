"""Promise 2, said as plainly as possible: Python's syntax tree, walked with the set of those who are there.

A statement takes the invocations that reach it and gives those that reach its end. Those who jump are put
aside, and come back where the promise says. A collective sees the set, cut into groups. Nothing here comes
from the compiler.

It knows as much Python as `programs` writes. A value is an array of `u32` or `bool` over the whole grid.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise.conformance.programs import Program

Who = NDArray[np.bool_]
Words = NDArray[np.uint32]

_MOST_ITERATIONS = 100

_OPERATORS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitAnd: operator.and_,
    ast.BitXor: operator.xor,
    ast.RShift: operator.rshift,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

_COLLECTIVES: dict[str, Callable[[Words], Any]] = {
    "any": np.any,
    "all": np.all,
    "sum": np.sum,
    "min": np.min,
    "max": np.max,
    "inclusive_sum": np.cumsum,
    "exclusive_sum": lambda values: np.cumsum(values) - values,
    "broadcast_first": lambda values: values[0],
    "elect": lambda values: np.arange(len(values)) == 0,
    "barrier": lambda values: 0,
}
"""From the participants' values, in order, to their results."""


class Meaningless(Exception):
    """The program reads an unassigned variable, goes too deep or does not end, as a shrunken one may."""


def expected(program: Program, subgroup_size: int) -> Words:
    """What `out` must hold."""
    module = ast.parse(program.source)
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    options = functions["main"].decorator_list[0]
    assert isinstance(options, ast.Call)
    model = _Model(functions, program.invocations, ast.literal_eval(options.keywords[0].value), subgroup_size)
    out, board = _Memory(model.words(0), model.words(0)), _Memory(model.words(0), model.words(0))
    model.call(functions["main"], [out, board, model.words(program.u)], ~model.nobody)
    return out.data


@dataclass
class _Memory:
    data: Words
    start: Words
    """Where each invocation's element 0 is."""


@dataclass
class _Call:
    chain: tuple[str, ...] = ()
    """The functions that are under way."""
    values: dict[str, Any] = field(default_factory=dict)
    assigned: dict[str, Who] = field(default_factory=dict)
    broke: list[Who] = field(default_factory=list)
    continued: list[Who] = field(default_factory=list)
    """One entry for each open loop."""


def _merge(who: Who, new: Any, old: Any) -> Any:
    if old is None or isinstance(new, _Memory):
        return new
    if isinstance(new, tuple):
        return tuple(_merge(who, *pair) for pair in zip(new, old, strict=True))
    return np.where(who, new, old)


class _Model:
    def __init__(
        self, functions: dict[str, ast.FunctionDef], count: int, workgroup: int, subgroup: int
    ) -> None:
        self.functions = functions
        self.nobody: Who = np.zeros(count, bool)
        self.frame = _Call()
        index = np.arange(count, dtype=np.uint32)
        local = index % workgroup
        self.lane = local % subgroup
        self.ids = {
            "lw.global_id": index,
            "lw.local_id": local,
            "lw.workgroup.id": index // workgroup,
            "lw.subgroup.id": local // subgroup,
            "lw.subgroup.lane": self.lane,
        }
        self.first_of = {"workgroup": index - local, "subgroup": index - self.lane}

    def words(self, value: int) -> Words:
        return np.full(len(self.nobody), value, np.uint32)

    def call(self, function: ast.FunctionDef, arguments: list[Any], who: Who) -> Any:
        """All who enter rejoin after it."""
        caller, self.frame = self.frame, _Call((*self.frame.chain, function.name))
        match function.decorator_list:
            case [ast.Call(keywords=[ast.keyword("max_depth", ast.Constant(int(limit)))])]:
                if self.frame.chain.count(function.name) > limit:
                    raise Meaningless
        for parameter, argument in zip(function.args.args, arguments, strict=True):
            self.bind(parameter.arg, argument, who)
        fell_off = self.block(function.body, who)
        if function.name != "main" and fell_off.any():
            raise Meaningless
        result, self.frame = self.frame.values.get("return"), caller
        return result

    def block(self, statements: list[ast.stmt], who: Who) -> Who:
        for statement in statements:
            if who.any():
                who = self.statement(statement, who)
        return who

    def statement(self, statement: ast.stmt, who: Who) -> Who:
        match statement:
            case ast.If(test, body, orelse):
                taken = self.value(test, who) != 0
                return self.block(body, who & taken) | self.block(orelse, who & ~taken)
            case ast.For() | ast.While():
                return self.loop(statement, who)
            case ast.Break():
                self.frame.broke[-1] = self.frame.broke[-1] | who
                return self.nobody
            case ast.Continue():
                self.frame.continued[-1] = self.frame.continued[-1] | who
                return self.nobody
            case ast.Return(value):
                self.bind("return", value and self.value(value, who), who)
                return self.nobody
            case ast.Assign([target], value):
                self.assign(target, self.value(value, who), who)
            case ast.AugAssign(target, op, value):
                self.assign(target, self.value(ast.BinOp(target, op, value), who), who)
            case ast.Expr(value):
                self.value(value, who)
            case _:
                assert isinstance(statement, ast.Pass), ast.unparse(statement)
        return who

    def loop(self, loop: ast.For | ast.While, who: Who) -> Who:
        frame, exhausted = self.frame, self.nobody
        if isinstance(loop, ast.For):
            assert isinstance(loop.iter, ast.Call)
            stop = self.value(loop.iter.args[0], who)
        frame.broke.append(self.nobody)
        for iteration in range(_MOST_ITERATIONS):
            if not who.any():
                # Those whose test failed rejoin for the `else`, and then everyone does.
                broke = frame.broke.pop()
                return self.block(loop.orelse, exhausted) | broke
            goes_on = iteration < stop if isinstance(loop, ast.For) else self.value(loop.test, who) != 0
            exhausted, who = exhausted | (who & ~goes_on), who & goes_on
            if isinstance(loop, ast.For):
                self.assign(loop.target, self.words(iteration), who)
            frame.continued.append(self.nobody)
            who = self.block(loop.body, who) | frame.continued.pop()
        raise Meaningless

    def bind(self, name: str, value: Any, who: Who) -> None:
        self.frame.values[name] = _merge(who, value, self.frame.values.get(name))
        self.frame.assigned[name] = self.frame.assigned.get(name, self.nobody) | who

    def assign(self, target: ast.expr, value: Any, who: Who) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value, who)
            case ast.Tuple(targets):
                for inner, part in zip(targets, value, strict=True):
                    self.assign(inner, part, who)
            case ast.Subscript():
                data, places = self.places(target, who)
                data[places[who]] = value[who]

    def places(self, element: ast.Subscript, who: Who) -> tuple[Words, Words]:
        memory = self.value(element.value, who)
        return memory.data, np.where(who, memory.start + self.value(element.slice, who), 0)

    def value(self, expression: ast.expr, who: Who) -> Any:
        """What it is for those outside `who` means nothing."""
        if not who.any():
            return self.words(0)
        match expression:
            case ast.Constant(int(number)):
                return self.words(number)
            case ast.Name(name):
                if (who & ~self.frame.assigned.get(name, self.nobody)).any():
                    raise Meaningless
                return self.frame.values[name]
            case ast.Tuple(parts):
                return tuple(self.value(part, who) for part in parts)
            case ast.Subscript():
                data, places = self.places(expression, who)
                return data[places]
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _OPERATORS[type(op)](self.value(left, who), self.value(right, who))
            case ast.BoolOp(logic, [left, right]):
                first = self.value(left, who)
                undecided = (first != 0) == isinstance(logic, ast.And)
                return np.where(undecided, self.value(right, who & undecided), first)
            case ast.IfExp(test, body, orelse):
                taken = self.value(test, who) != 0
                return np.where(taken, self.value(body, who & taken), self.value(orelse, who & ~taken))
            case ast.Call(ast.Attribute(ast.Call(args=[vote]), method)):
                return self.of_ballot(method, self.value(vote, who) != 0, who)
            case ast.Call(function, arguments):
                return self.apply(ast.unparse(function), arguments, who)
        raise NotImplementedError(ast.unparse(expression))

    def apply(self, name: str, operands: list[ast.expr], who: Who) -> Any:
        if name == "lw.shared":
            return _Memory(self.words(0), self.first_of["workgroup"])
        arguments = [self.value(operand, who) for operand in operands]
        if name in self.ids:
            return self.ids[name]
        if name in self.functions:
            return self.call(self.functions[name], arguments, who)
        if name in ("u32", "int"):
            return arguments[0].astype(np.uint32)
        _, group, operation = name.split(".")
        values = arguments[0] if arguments else self.words(0)
        return self.per_group(group, who, lambda members: _COLLECTIVES[operation](values[members]))

    def of_ballot(self, method: str, votes: Who, who: Who) -> Words:
        def answer(members: NDArray[np.intp]) -> Any:
            lanes = self.lane[members][votes[members]]
            if method == "count_below":
                return np.searchsorted(lanes, self.lane[members])
            return len(lanes) if method == "count" else sum(1 << int(lane) for lane in lanes if lane < 32)

        return self.per_group("subgroup", who, answer)

    def per_group(self, group: str, who: Who, operation: Callable[[NDArray[np.intp]], Any]) -> Words:
        results, present = np.zeros(len(who), np.uint64), np.flatnonzero(who)
        for members in np.split(present, np.flatnonzero(np.diff(self.first_of[group][present])) + 1):
            results[members] = operation(members)
        return results.astype(np.uint32)
