"""What a C-like language tells the printer."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter

import numpy as np

from lanewise.dtypes import Scalar
from lanewise.ir.nodes import (
    Const,
    If,
    Instr,
    KernelIR,
    Loop,
    Native,
    Param,
)
from lanewise.layout import NATIVE_FILE, Layout, Source

_UNNAMED = "\0"
_RESULT = f"{_UNNAMED}_result"


class Names:
    """Turns any text into an identifier that ends in `_` and a number, as no keyword or built-in does."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def fresh(self, hint: str) -> str:
        # Lower case, because macros such as M_PI_2 do end so.
        stem = "_".join(re.findall(r"[a-z][a-z0-9]*", hint.lower()))[:40].rstrip("_") or "t"
        self._uses[stem] += 1
        return f"{stem}_{self._uses[stem] - 1}"


def f32_literal(number: float) -> str:
    """The shortest that identifies it. NumPy's `str` obeys the program's print options, so it may round."""
    return f"{float(np.format_float_scientific(np.float32(number)))!r}f"


def _hint(source: Source) -> str:
    match source.role:
        case "array" | "value":
            return source.argument
        case "grid" | "groups" | "base":
            return f"{source.role} {'xyz'[source.part]}"
        case "shape" | "stride":
            return f"{source.argument} {source.role}{source.part}"
    return f"{source.argument} {source.role}"


class Dialect(ABC):
    """One language, for one kernel. The templates are C's, for dialects to override."""

    value = "{type} {name} = {value};"
    variable = "{type} {name} = {value};"
    several = "auto {name} = {value};"
    """Holds the `{count}` results of an instruction that has more than one, each named by `component`."""
    component = "{name}.at[{number}]"
    loop = "for (;;) {"
    exit = "return;"
    rolled = unrolled = ""
    """A line that asks the compiler not to unroll the loop that follows."""
    progress = ""
    """A statement that keeps the compiler from assuming that a loop ends."""
    goto = ""
    """Takes a `{label}`. Without it, a `Break` must leave the innermost loop or the kernel."""
    has_line_directives = True
    function = "{result} {name}({parameters}) {{"
    """Opens the function that holds a piece of native code."""
    procedure = "void {name}({parameters}) {{"
    function_parameter = "{type} {name}"
    array = " {type} {name}[{count}] = {{{values}}};"
    """Gathers the scalars of a vector that native code takes."""
    structure, field = "typedef struct {{ {fields}}} {name}; ", "{type} {name}; "

    def __init__(self, kernel: KernelIR) -> None:
        self.kernel = kernel
        self.names = Names()
        self.natives: dict[str, str] = {}
        """The names of the functions that hold native code, by their text with no name in it."""

    def fields(self, layout: Layout) -> dict[Source, str]:
        """A name for each slot of the argument block."""
        return {slot.source: self.names.fresh(_hint(slot.source)) for slot in layout.slots}

    def type(self, type: Scalar) -> str:
        return type.name

    @abstractmethod
    def literal(self, value: Const) -> str: ...

    @abstractmethod
    def parameter(self, value: Param) -> str: ...

    @abstractmethod
    def template(self, instr: Instr) -> str:
        """The expression for any instruction but `read`, `write` and `native`, as `table.py` describes."""

    def declaration(self, template: str, type: Scalar, name: str, value: str) -> str:
        return template.format(type=self.type(type), name=name, value=value)

    def condition(self, branch: If) -> str | None:
        """A template to put round what a branch tests."""
        return None

    def unrolling(self, loop: Loop) -> str:
        """A line to put before a loop, if any."""
        return {None: "", False: self.rolled, True: self.unrolled}[loop.label.unroll]

    def native(self, instr: Native) -> tuple[str, str]:
        """The template of a call to the user's code, and the type that would hold several results."""
        parameters, vectors = [], ""
        for name, values, is_vector in instr.operands_by_parameter(instr.args):
            type = self.type(values[0].type)
            scalars = [f"lanewise_{name}_{n}" for n in range(len(values))] if is_vector else [name]
            parameters += [self.function_parameter.format(type=type, name=scalar) for scalar in scalars]
            if is_vector:
                vectors += self.array.format(
                    type=type, name=name, count=len(scalars), values=", ".join(scalars)
                )
        types, code, declaration = [self.type(value.type) for value in instr.results], instr.code, ""
        if len(types) > 1:
            fields = "".join(self.field.format(type=type, name=f"r{n}") for n, type in enumerate(types))
            declaration = self.structure.format(name=_RESULT, fields=fields)
            types, code = [_RESULT], re.sub(r"\bResult\b", _RESULT, code)
        opening = (self.function if types else self.procedure).format(
            result="".join(types), name=_UNNAMED, parameters=", ".join(parameters)
        )
        origin = f'#line 1 "{NATIVE_FILE}"\n' if self.has_line_directives else ""
        text = f"{origin}{declaration}{opening}{vectors}\n{code}\n}}"
        if text not in self.natives:
            self.natives[text] = self.names.fresh("native")
        name, operands = self.natives[text], ", ".join(f"{{{n}}}" for n in range(len(instr.args)))
        return f"{name}({operands})", _RESULT.replace(_UNNAMED, name)

    def native_functions(self) -> list[str]:
        """After `print_body`, the definitions that must come before the entry point."""
        return [text.replace(_UNNAMED, name) for text, name in self.natives.items()]
