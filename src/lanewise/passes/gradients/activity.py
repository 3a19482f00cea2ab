"""Finds what a gradient flows through, and refuses it where there is no right one.

A value is *varied* if it depends on an input, and *useful* if an output depends on it. Only what is both is
*active*, and gets a backward step. Both are floods over one graph, whose nodes are values, variables and the
contents of memories.

An integer is varied if it holds bits of a varied float. Those have no gradient, but they are followed so
that turning them back into a float is refused, and does not pass for a constant.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from lanewise.dtypes import BOOL, U64, leaves
from lanewise.errors import GradientError
from lanewise.ir.nodes import Access, If, Instr, KernelIR, Loop, Memory, Native, Statement, Value, VarAccess
from lanewise.ir.walk import bodies
from lanewise.passes.gradients.rules import rule_conditions

Region = str | Memory
"""Memory that no other overlaps: a group of arguments by its first name, or any other `Memory`."""

_STEPPED = ("floor", "ceil", "trunc", "rint", "saturate", "stop_gradient")
_REINTERPRETING = ("bitcast", "low_word", "high_word", "from_words")
_MOVING = ("read", "select", "convert", "neg", "replaced")
_BITS = "a gradient cannot pass through the bits of a float"
_STOP = "pass the value through lw.stop_gradient, or give the function a rule with @f.gradient"


class Contents(NamedTuple):
    """The floats of a region, or else its integers."""

    region: Region
    is_float: bool = True


class Flow:
    """What depends on what in a prepared kernel. `groups` gives each array the first one that it overlaps."""

    def __init__(self, kernel: KernelIR, groups: Mapping[str, str], overlapping: Collection[str]) -> None:
        self.kernel, self.groups = kernel, groups
        self.overlapping = overlapping
        """The groups in which one element may lie under two indices, of one array or of two."""
        self.rules = rule_conditions(kernel)
        self.instructions = list(self._outside_rules(kernel.body.body))
        self.rewritten = self._find_rewritten()
        """The regions where a load may see what this launch has written."""
        self.sources: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self.users: defaultdict[Hashable, list[Hashable]] = defaultdict(list)
        self.unknown: list[Hashable] = []
        """Floats that came through a pointer, and so may be from any array."""
        for instr in self.instructions:
            for source, user in self._edges(instr):
                self.sources[user].append(source)
                self.users[source].append(user)
            if reaches_the_heap(instr):
                self.unknown += [result for result in instr.results if result.type.is_float]

    def region(self, memory: Memory) -> Region:
        return self.groups[memory.source.argument] if memory.source else memory

    def contents(self, access: Access) -> Contents:
        return Contents(self.region(access.memory), access.type.is_float or _moves_bits(access))

    def is_unchanging(self, access: Access) -> bool:
        """Whether it is a load that would give the same at any time during the launch."""
        is_fixed = (
            access.memory.space in ("device", "constant") and self.region(access.memory) not in self.rewritten
        )
        return access.op == "load" and is_fixed

    def varied(self, before: Iterable[Contents]) -> set[Hashable]:
        return flood([*before, *self.unknown], self.users)

    def _outside_rules(self, statements: list[Statement]) -> Iterator[Instr]:
        for statement in statements:
            if isinstance(statement, Instr):
                yield statement
            elif not (isinstance(statement, If) and statement.condition in self.rules):
                for body in bodies(statement):
                    yield from self._outside_rules(body)

    def _find_rewritten(self) -> set[Region]:
        """One invocation sees another's write only past a barrier, so the order of the source decides."""
        written, rewritten = set[Region](), set[Region]()

        def visit(statements: list[Statement], in_loop: bool) -> None:
            for statement in statements:
                if isinstance(statement, Access):
                    region = self.region(statement.memory)
                    if statement.writes_memory:
                        written.add(region)
                    elif region in written:
                        rewritten.add(region)
                is_outermost = isinstance(statement, Loop) and not in_loop
                for body in bodies(statement) * (2 if is_outermost else 1):
                    visit(body, in_loop or is_outermost)

        visit(self.kernel.body.body, False)
        return rewritten

    def _edges(self, instr: Instr) -> Iterator[tuple[Hashable, Hashable]]:
        match instr:
            case VarAccess("read"):
                yield instr.var, instr.result
            case VarAccess():
                yield instr.args[0], instr.var
            case Access() if instr.op != "forget":
                contents = self.contents(instr)
                yield from ((contents, result) for result in instr.results)
                yield from ((value, contents) for value in instr.args[1:] if instr.writes_memory)
            case _:
                yield from ((value, result) for value in carriers(instr) for result in instr.results)


def carriers(instr: Instr) -> list[Value]:
    """The operands that pass on to the result their dependence on an input."""
    if not instr.results or instr.results[0].type is BOOL or instr.op in _STEPPED:
        return []
    if instr.op in ("shuffle", "ldexp", "copysign", "nextafter", "replaced"):
        return [instr.args[0]]
    if instr.op == "convert" and instr.args[0].type.is_float and not instr.result.type.is_float:
        return []
    return [value for value in instr.args if type(value) is Value and value.type is not BOOL]


def _moves_bits(access: Access) -> bool:
    """Whether it takes an array of floats for one of words."""
    element = access.memory.element if access.memory.source else None
    return element is not None and access.type.is_integer and all(x.is_float for x, _ in leaves(element))


def reaches_the_heap(instr: Instr) -> bool:
    if isinstance(instr, Native):
        return any(value.type is U64 for value in instr.args)
    return isinstance(instr, Access) and instr.memory.by_address


def flood(start: Iterable[Hashable], edges: Mapping[Hashable, list[Hashable]]) -> set[Hashable]:
    found, pending = set[Hashable](), list(start)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += edges.get(node, ())
    return found


class Activity:
    def __init__(self, flow: Flow, varied: Collection[Contents], useful: Collection[str]) -> None:
        self._flow, self._before, self._useful = flow, varied, useful
        self._varied = flow.varied(varied)
        ruled = {instr.result: [*instr.args[1:]] for instr in flow.instructions if instr.op == "ruled"}
        sources: dict[Hashable, list[Hashable]] = {**flow.sources, **ruled}  # type: ignore[dict-item]
        self._active = flood(map(Contents, useful), sources) & self._varied
        self.refusal = next(filter(None, map(self._refuse, flow.instructions)), None)

    def __contains__(self, node: Hashable) -> bool:
        return node in self._active

    def was_varied(self, region: Region) -> bool:
        return Contents(region) in self._before

    def is_fresh(self, region: Region) -> bool:
        """Of a group of arguments: whether its shadow is all zeros when the adjoint starts."""
        return isinstance(region, str) and region not in self._useful

    def is_stored(self, value: Value) -> bool:
        """Whether it goes, with no arithmetic, to a device array that has a gradient."""
        return value in self._stored

    @cached_property
    def _stored(self) -> set[Hashable]:
        instrs = self._flow.instructions
        stores = (x for x in instrs if isinstance(x, Access) and x.memory.source and x.writes_memory)
        moved: set[Hashable] = {x.results[0] for x in instrs if x.op in _MOVING} | {
            x.var for x in instrs if isinstance(x, VarAccess)
        }
        sources: dict[Hashable, list[Hashable]] = {
            node: found for node, found in self._flow.sources.items() if node in moved
        }
        return flood((value for x in stores if self.has_step(x) for value in x.args[1:]), sources)

    def has_step(self, instr: Instr) -> bool:
        """Whether the backward sweep has anything to do for it."""
        if isinstance(instr, VarAccess) and instr.args:
            return instr.var.type.is_float and instr.var in self
        if isinstance(instr, Access) and instr.writes_memory:
            return instr.op != "forget" and instr.type.is_float and self._flow.contents(instr) in self
        return any(result.type.is_float and result in self for result in instr.results)

    def _refuse(self, instr: Instr) -> GradientError | None:
        if reaches_the_heap(instr):
            # Nothing says which array a pointer leads to, so any store may be into an active one.
            stores_floats = isinstance(instr, Access) and instr.writes_memory and instr.type.is_float
            if stores_floats or (isinstance(instr, Native) and not instr.results) or self.has_step(instr):
                return GradientError("a gradient cannot pass through a pointer", "index an array", instr.span)
        if instr.is_atomic and any(result.type.is_float and result in self for result in instr.results):
            hint = "read the element in a later launch, or after a barrier"
            return GradientError("the result of an atomic has no gradient", hint, instr.span)
        if isinstance(instr, Access) and instr.writes_memory and instr.args and _moves_bits(instr):
            is_active = self._flow.contents(instr) in self
            return GradientError(_BITS, _STOP, instr.span) if is_active else None
        if not self.has_step(instr):
            return None
        match instr:
            case Access() if instr.is_atomic and instr.op != "atomic_add":
                message = "of the atomics on floats, only add and sub have a gradient"
                return GradientError(message, "pass the value through lw.stop_gradient", instr.span)
            case Native():
                return GradientError("native code has no gradient", _STOP, instr.span)
            case Instr("ruled") if self._bypasses_rule(instr):
                message = "this function reads an array that needs a gradient, which its rule cannot give"
                return GradientError(message, "pass it the array's elements", instr.span)
            case Instr(op, (value, *_)) if op in (*_REINTERPRETING, "convert") and not value.type.is_float:
                return GradientError(_BITS, _STOP, instr.span)
        return None

    def _bypasses_rule(self, ruled: Instr) -> bool:
        """Whether the function's result depends on an input in some way other than through its arguments."""
        seen, pending = set[Hashable](ruled.args[1:]), list[Hashable](ruled.args[:1])
        while pending:
            node = pending.pop()
            if node in seen or node not in self._varied:
                continue
            seen.add(node)
            if node in self._before or node in self._flow.unknown:
                return True
            # Scratch memory holds only what this very call has put there.
            if not (isinstance(node, Contents) and isinstance(node.region, Memory) and node.region.scratch):
                pending += self._flow.sources.get(node, ())
        return False
