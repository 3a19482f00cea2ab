"""Random kernels whose lanes part and rejoin in every way that the language has.

Each invocation folds all that it observes into `h`, and stores that. Every value is a `u32`, every loop and
recursion is bounded, and no program has a race, so there is exactly one right answer.

Conditions are drawn from every level of uniformity. The variables `a` and `b` are uniform or not according to
where they were assigned, which is what a compiler most easily gets wrong.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

T = TypeVar("T")

TRADE = "trade_in_"
"""Begins the names of the functions that are free of races only as a whole."""

_WORKGROUPS = (8, 16, 24, 32, 32, 37, 64, 64, 70, 96, 128)
_DEEPEST = 4
_MAX_DEPTH = 3
"""Of recursion. A function's `d` is how many levels it may still go down."""

_IMPORTS = "import lanewise as lw\nfrom lanewise import Array, u32\n"
_TRADE = f"""\
@lw.func
def {TRADE}{{group}}(board, value):
    first = lw.{{group}}.broadcast_first({{index}})
    board[{{index}}] = value
    lw.{{group}}.barrier()
    value += board[first]
    lw.{{group}}.barrier()
    return value
"""


@dataclass(frozen=True)
class Program:
    """Launched as `main.over(invocations)(out, board, u)`, with two zeroed arrays of that length."""

    source: str
    invocations: int
    u: int


def generate(seed: int, statements: int = 14) -> Program:
    """The same program for the same arguments, whatever the device."""
    return _Generator(seed).program(statements)


@dataclass(frozen=True)
class _Place:
    """What may be said at some point of a function."""

    leaving: tuple[str, ...]
    """The lines that return."""
    callable: tuple[str, ...]
    recursive: tuple[str, ...] = ()
    """Those that may call this function in turn."""
    counters: tuple[str, ...] = ()
    in_loop: bool = False
    depth: int = 0


def _indent(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class _Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.groups = ["subgroup"] if self.chance(0.5) else ["subgroup", "subgroup", "workgroup"]
        self.trades: dict[str, None] = {}
        self.loops = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *options: T) -> T:
        return self.random.choice(options)

    def program(self, statements: int) -> Program:
        workgroup = self.pick(*_WORKGROUPS)
        ragged = self.chance(0.4)
        invocations = 4 * workgroup - (self.random.randrange(1, workgroup) if ragged else 0)

        names = ("f", "g")[: self.pick(0, 0, 1, 1, 2, 2)]
        recursion = self.pick("none", "none", "direct", "mutual") if names else "none"
        functions = {name: self.function(name, names, recursion) for name in names}
        store = "out[lw.global_id()] = h"
        place = _Place((store, "return"), names)
        if recursion == "none":
            body = self.block(place, statements - 3 * len(names))
        else:
            # One call is sure to be made, and each is a whole copy of the recursion.
            body = self.block(replace(place, callable=()), statements - 4 * len(names) - 2)
            body = self.insert(
                body, self.pick(self.call(place, names[-1]), self.guarded_call(place, names[-1]))
            )

        shared = bool(self.trades) and not ragged and self.chance(0.7)
        start = ["x = (u32(lw.global_id()) + u) * 2654435761", "x ^= x >> 15", "h, a, b = u32(1), u32(0), u"]
        main = [
            f"@lw.kernel(workgroup={workgroup}, checked={self.chance(0.5)})",
            "def main(out: Array[u32], board: Array[u32], u: u32):",
            *_indent([*[f"board = lw.shared(u32, {workgroup})"] * shared, *start, *body, store]),
        ]
        index = "lw.local_id()" if shared else "lw.global_id()"
        parts = [_TRADE.format(group=group, index=index) for group in self.trades]
        parts += ["\n".join([*lines, ""]) for lines in (*functions.values(), main)]
        return Program("\n\n".join([_IMPORTS, *parts]), invocations, self.random.getrandbits(32))

    def function(self, name: str, names: tuple[str, ...], recursion: str) -> list[str]:
        earlier = names[: names.index(name)]
        place = _Place(("return h, a",), earlier, depth=1)
        decorator = "@lw.func" if recursion == "none" else f"@lw.func(max_depth={_MAX_DEPTH})"
        if recursion == "none":
            body = self.block(place, 4)
        else:
            place = replace(place, callable=() if recursion == "mutual" else earlier, depth=2)
            place = replace(place, recursive=names if recursion == "mutual" else (name,))
            partner = place.recursive[place.recursive.index(name) - 1]
            body = self.insert(self.block(place, 3), self.call(place, partner))
            body = self.insert(body, self.observation(place))
        return [decorator, f"def {name}(h, a, b, x, u, board, d):", *_indent([*body, "return h, b"])]

    def insert(self, lines: list[str], statement: list[str]) -> list[str]:
        """Between two of the outermost statements."""
        starts = [n for n, line in enumerate(lines) if not line.startswith((" ", "elif", "else"))]
        at = self.pick(*starts, len(lines))
        return lines[:at] + statement + lines[at:]

    def call(self, place: _Place, name: str) -> list[str]:
        target, arguments = f"h, {self.pick('a', 'b')} =", "h, a, b, x >> 3, u, board"
        if name not in place.recursive:
            levels = self.pick(f"u32({_MAX_DEPTH - 1})", f"({self.bits(place)} & 1) + 1", "x & 2")
            return [f"{target} {name}({arguments}, {levels})"]
        condition = self.pick("d > 0", f"d > 0 and ({self.condition(place)})")
        return [f"if {condition}:", f"    {self.pick(target, target, 'return')} {name}({arguments}, d - 1)"]

    def guarded_call(self, place: _Place, name: str) -> list[str]:
        return [f"if {self.condition(place)}:", *_indent(self.call(place, name))]

    def block(self, place: _Place, budget: int) -> list[str]:
        lines: list[str] = []
        while budget > 0:
            size = (
                1 if place.depth >= _DEEPEST or self.chance(0.3) else self.random.randint(1, min(budget, 9))
            )
            budget -= size
            compound: Callable[[_Place, int], list[str]] = self.pick(self.branch, self.loop)
            lines += self.simple(place) if size == 1 else compound(place, size - 1)
        return lines or ["h += 1"]

    def simple(self, place: _Place) -> list[str]:
        roll = self.random.random()
        if roll < (0.3 if place.in_loop else 0.1):
            observed = self.observation(place) if self.chance(0.4) else []
            return [f"if {self.condition(place)}:", *_indent([*observed, *self.exit(place)])]
        if roll < 0.42:
            name = self.pick("a", "b")
            return [self.pick(f"{name} += 1", f"{name} = u32(3)", f"{name} = {self.term(place)}")]
        if roll < (0.7 if place.recursive else 0.55) and (names := place.callable + place.recursive):
            return self.call(place, self.pick(*names))
        return self.observation(place)

    def exit(self, place: _Place) -> list[str]:
        if place.in_loop and self.chance(0.8):
            return [self.pick("break", "continue")]
        return list(place.leaving)

    def branch(self, place: _Place, budget: int) -> list[str]:
        inside = replace(place, depth=place.depth + 1)
        form = self.pick("alone", "else", "else", "identical", "elif")
        share = budget if form == "alone" else (budget + 1) // 2
        then = self.block(inside, share)
        # Compilers like to merge identical arms, and with them the lanes that took each.
        otherwise = then if form == "identical" else self.block(inside, budget - share)
        if self.chance(0.25):
            then = then + self.exit(place)
        lines = [f"if {self.condition(place)}:", *_indent(then)]
        if form == "elif":
            lines += [f"elif {self.condition(place)}:", *_indent(self.observation(place))]
        return lines if form == "alone" else [*lines, "else:", *_indent(otherwise)]

    def loop(self, place: _Place, budget: int) -> list[str]:
        self.loops += 1
        k = f"k{self.loops}"
        inside = replace(place, counters=(*place.counters, k), in_loop=True, depth=place.depth + 1)
        # The bound of a `while` is evaluated again and again, and is at most 4 each time.
        bound = "3" if self.chance(0.2) else f"int({self.bits(place)} & 3){self.pick('', ' + 1')}"
        has_else = budget > 1 and self.chance(0.3)
        body = self.block(inside, budget - has_else)
        match self.pick("for", "for", "while", "while True"):
            case "for":
                lines = [f"for {k} in range({bound}):", *_indent(body)]
            case "while":
                lines = [f"{k} = 0", f"while {k} < {bound}:", *_indent([f"{k} += 1", *body])]
            case _:
                last = self.observation(inside) if has_else else []
                test = [f"if {k} > {bound}:", *_indent([*last, "break"])]
                at_end = "continue" not in "".join(body)
                return [
                    f"{k} = 0",
                    "while True:",
                    *_indent([f"{k} += 1", *(body + test if at_end else test + body)]),
                ]
        if has_else:
            lines += ["else:", *_indent(self.block(replace(place, depth=place.depth + 1), 1))]
        return lines

    def term(self, place: _Place) -> str:
        level = self.random.random()
        if level < 0.45:
            term = self.pick("x", "x", "x", "h", "u32(lw.subgroup.lane())")
        elif level < 0.75:
            term = self.pick("a", "b")
        else:
            term = self.pick("u", "u32(lw.subgroup.id())", "u32(lw.workgroup.id())")
        if place.counters and self.chance(0.5):
            counter = f"u32({self.pick(*place.counters)})"
            return self.pick(counter, f"({term} + {counter})", f"({term} >> {counter})")
        return term

    def bits(self, place: _Place) -> str:
        term = self.term(place)
        return f"{term} >> {self.random.randrange(1, 12)}" if term in ("x", "h", "u") else term

    def test(self, place: _Place) -> str:
        if self.chance(0.1):
            return f"lw.subgroup.lane() {self.pick('<', '>=', '==', '!=')} {self.pick(0, 1, 3, 5, 17)}"
        return f"{self.bits(place)} & {self.pick(1, 1, 3)} {self.pick('==', '!=')} {self.pick(0, 1)}"

    def vote(self, place: _Place) -> str:
        group = self.pick(*self.groups)
        if self.chance(0.2):
            return f"lw.{group}.elect()"
        # Rare enough that the answer depends on who takes part.
        rare = f"x >> {self.random.randrange(20)} & {self.pick(3, 7, 31)}"
        return self.pick(f"lw.{group}.any({rare} == 0)", f"lw.{group}.all({rare} != 0)")

    def condition(self, place: _Place) -> str:
        last = self.vote(place) if self.chance(0.15) else self.test(place)
        return f"{self.test(place)} {self.pick('and', 'or')} {last}" if self.chance(0.15) else last

    def observation(self, place: _Place) -> list[str]:
        value, target = self.collective(place), self.pick("h", "h", "a", "b")
        if self.chance(0.08):
            value = f"({value} if {self.test(place)} else {self.collective(place)})"
        return (
            [f"h = h * 31 + {value}"] if target == "h" else [f"{target} = {value}", f"h = h * 31 + {target}"]
        )

    def collective(self, place: _Place) -> str:
        """Scans are long once inlined, so they are drawn seldom."""
        group, roll = self.pick(*self.groups), self.random.random()
        if roll < 0.12:
            return f"lw.{group}.{self.pick('sum', 'min', 'max', 'inclusive_sum', 'exclusive_sum')}(x)"
        if roll < 0.22:
            self.trades[group] = None
            return f"{TRADE}{group}(board, h + x)"
        if roll < 0.35:
            return f"lw.{group}.broadcast_first({self.pick('x', self.term(place))})"
        if roll < 0.45 or group == "workgroup":
            return f"u32({self.vote(place)})"
        ballot = f"lw.subgroup.ballot({'True' if self.chance(0.7) else self.test(place)})"
        counted = f"u32({ballot}.{self.pick('count', 'count_below')}())"
        return self.pick(f"{ballot}.word(0)", counted)
