"""Gives the syntax tree of a Python function, and what the walk must know of it beforehand.

Python decides which names are local before it runs a function, and a branch or a loop must know which
variables it may assign before it is translated. A `FunctionSource` finds both once, for all calls.
"""

from __future__ import annotations

import ast
import functools
import inspect
from importlib.util import decode_source
from types import CodeType, FunctionType
from typing import NamedTuple
from weakref import WeakKeyDictionary

from lanewise import lang
from lanewise.errors import CompileError, Span
from lanewise.front.matching import FunctionNode, node_of
from lanewise.lang.imports import text_at_import
from lanewise.lang.source import Recorded, forget, possible_texts, read_again, record, remember

_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Assigned(NamedTuple):
    whole: frozenset[str]
    in_part: frozenset[str]
    """The `s` of `s.field = v` and `s[i] = v`."""


class FunctionSource:
    def __init__(self, node: FunctionNode, file: str) -> None:
        self.node = node
        self.file = file
        self.name = node.name if isinstance(node, ast.FunctionDef) else "<lambda>"
        self.body = node.body if isinstance(node.body, list) else [_returning(node.body)]
        self.signature = _signature(node.args)
        self._assigned: dict[ast.AST, Assigned] = {}
        self._inner: dict[FunctionNode, FunctionSource] = {}
        self.yielding: set[ast.AST] = set()
        """Each `yield` of this function's own, and all the syntax that holds one."""
        self.locals = frozenset(self.signature.parameters).union(*(self.assigned(s).whole for s in self.body))

    @functools.cached_property
    def written_in_place(self) -> list[ast.expr]:
        """The `s` of each `s += v`, `s[i] = v` and `s.field = v`."""
        nodes = list(ast.walk(self.node))
        parts = [
            n for n in nodes if isinstance(n, ast.Attribute | ast.Subscript) and type(n.ctx) is ast.Store
        ]
        return [
            _root(target) for target in (*parts, *(n.target for n in nodes if isinstance(n, ast.AugAssign)))
        ]

    def inner(self, node: FunctionNode) -> FunctionSource:
        if node not in self._inner:
            self._inner[node] = FunctionSource(node, self.file)
        return self._inner[node]

    def assigned(self, node: ast.AST) -> Assigned:
        """In this function's own scope."""
        if node in self._assigned:
            return self._assigned[node]
        whole: set[str] = set()
        in_part: set[str] = set()
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name):
                whole.add(name)
            case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)):
                whole.add(name)
            case ast.Yield() | ast.YieldFrom():
                self.yielding.add(node)
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                in_part.update([root.id] if isinstance(root := _root(node), ast.Name) else [])
        if not isinstance(node, FunctionNode | _COMPREHENSIONS):
            for child in ast.iter_child_nodes(node):
                below = self.assigned(child)
                whole |= below.whole
                in_part |= below.in_part
                if child in self.yielding:
                    self.yielding.add(node)
        found = self._assigned[node] = Assigned(frozenset(whole), frozenset(in_part))
        return found


_DEFINITIONS: WeakKeyDictionary[FunctionType, tuple[CodeType, FunctionSource]] = WeakKeyDictionary()


def definition_of(function: FunctionType) -> FunctionSource:
    code = function.__code__
    if function in _DEFINITIONS and _DEFINITIONS[function][0] is not code:
        del _DEFINITIONS[function]
        forget(function)
    if function not in _DEFINITIONS:
        _DEFINITIONS[function] = code, _recover(function) or FunctionSource(_find(function), code.co_filename)
    return _DEFINITIONS[function][1]


def start_of(function: FunctionType) -> Span:
    code = function.__code__
    return Span(code.co_filename, code.co_firstlineno, 0, None, code.co_name)


def _recover(function: FunctionType) -> FunctionSource | None:
    """For a function that was sent from another process with no text."""
    for file, text in possible_texts(function).items():
        if node := node_of(function, text):
            # It has also lost the globals that only its annotations name.
            names = {**vars(lang), "lw": lang, **text.enclosing}
            lost = {name: value for name, value in names.items() if name not in function.__globals__}
            remember(function, text._replace(enclosing=lost))
            return FunctionSource(node, file)
    return None


def _find(function: FunctionType) -> FunctionNode:
    code = function.__code__
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise CompileError(f"{code.co_name} is a coroutine", "use a plain function or a generator")
    if not record(function).lines:
        raise CompileError(
            f"Python keeps no source for {code.co_name}, which was defined in {code.co_filename}",
            "decorate it with @lw.func, so that it is pickled with its source"
            if possible_texts(function)
            else "define it in a file, or in an IPython or Jupyter cell without %%time",
        )
    node = node_of(function, record(function)) or node_of(function, read_again(function))
    if node and not _has_new_annotations(function, node):
        return node
    raise CompileError(
        f"{code.co_filename} has changed since {code.co_name} was defined",
        "reload its module and use the new function, or start the program again. If the file is the same, "
        "Python misread its floats: import it before setting the thread to flush or round them",
    )


def _has_new_annotations(function: FunctionType, node: FunctionNode) -> bool:
    """Whether its locals had others when its module was imported."""
    if not _local_annotations(node) or not (text := text_at_import(function)):
        return False
    imported = node_of(function, Recorded([decode_source(text)], True, {}))
    return imported is not None and _local_annotations(imported) != _local_annotations(node)


def _local_annotations(node: FunctionNode) -> list[str]:
    return [ast.dump(each.annotation) for each in ast.walk(node) if isinstance(each, ast.AnnAssign)]


def _root(node: ast.expr) -> ast.expr:
    return _root(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else node


def _returning(value: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Return(value), value)


def _signature(arguments: ast.arguments) -> inspect.Signature:
    """Its defaults are syntax trees."""
    new, positional = inspect.Parameter, arguments.posonlyargs + arguments.args
    defaults = [new.empty] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    parameters = [
        new(
            arg.arg, new.POSITIONAL_OR_KEYWORD if arg in arguments.args else new.POSITIONAL_ONLY, default=node
        )
        for arg, node in zip(positional, defaults, strict=True)
    ]
    parameters += [new(arguments.vararg.arg, new.VAR_POSITIONAL)] if arguments.vararg else []
    parameters += [
        new(arg.arg, new.KEYWORD_ONLY, default=node or new.empty)
        for arg, node in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ]
    parameters += [new(arguments.kwarg.arg, new.VAR_KEYWORD)] if arguments.kwarg else []
    return inspect.Signature(parameters)
