"""Makes a function that launches kernels into an operator, which `torch.compile` can put in a graph.

Outside `torch.compile` the function is simply called, and its launches join autograd. Inside, it is one
node. Its shapes are found by running it on tensors with no memory, while launches do nothing. Its gradient is
a second operator, which runs it again and asks autograd.
"""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lanewise.errors import GradientError
from lanewise.host import observing, pytorch

__all__ = ["op"]

P = ParamSpec("P")
R = TypeVar("R")

_SCHEMA_TYPES: dict[Any, str] = {
    torch.Tensor: "Tensor",
    bool: "bool",
    int: "SymInt",
    float: "float",
    str: "str",
    torch.dtype: "ScalarType",
    list[int]: "SymInt[]",
    list[float]: "float[]",
}


def op(name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorates a function that takes tensors and numbers, changes none, and gives one or more new tensors.

    `name` is `"library::operator"`, or just the latter. A parameter with no annotation is a tensor, and a
    function that gives several tensors says so: `-> tuple[Tensor, Tensor]`.
    """
    if not isinstance(name, str):
        raise TypeError('lanewise.torch.op takes a name first, as in @lanewise.torch.op("mine::softmax")')

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        operator = _Operator(name if "::" in name else f"lanewise::{name}", function)
        forward, names, defaults = operator.forward, operator.names, operator.defaults

        @functools.wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> R:
            is_traced = torch.compiler.is_compiling() or pytorch.is_tracing()
            if not is_traced and not any(getattr(x, "is_meta", False) for x in arguments):
                return function(*arguments, **keywords)
            rest = [
                keywords[each] if each in keywords else defaults[each] for each in names[len(arguments) :]
            ]
            return forward(*arguments, *rest, torch.is_grad_enabled())  # type: ignore[no-any-return]

        return call

    return decorate


class _Operator:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._function, self._name = function, name
        self._parameters = parameters = inspect.signature(function).parameters
        self.names = tuple(parameters)
        self.defaults = {
            key: each.default for key, each in parameters.items() if each.default is not each.empty
        }
        hints = typing.get_type_hints(function)
        types = [self._schema_type(each, hints.get(key)) for key, each in parameters.items()]
        declared = ", ".join(f"{type} a{number}" for number, type in enumerate(types))
        self._results = len(typing.get_args(hints.get("return"))) or None
        results = f"({', '.join(['Tensor'] * self._results)})" if self._results else "Tensor"

        # An operator always runs with gradients off, so its caller says whether they are wanted.
        schema = f"({declared}, bool in_grad_mode=False) -> {results}"
        self.forward = torch.library.custom_op(name, self._run, mutates_args=(), schema=schema)
        schema = f"(Tensor[] gradients, int[] wanted, {declared}) -> Tensor[]"
        self._backward = torch.library.custom_op(
            f"{name}_backward", self._pull, mutates_args=(), schema=schema
        )
        self.forward.register_fake(self._trace)
        self._backward.register_fake(
            lambda _, wanted, *given: [given[n].new_empty(given[n].shape) for n in wanted]
        )
        self.forward.register_autograd(self._gradients, setup_context=_save)

    def _schema_type(self, parameter: inspect.Parameter, hint: Any) -> str:
        hint = hint or (torch.Tensor if parameter.default is parameter.empty else type(parameter.default))
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(f"{self._name} cannot take *{parameter.name}: name each parameter")
        for type_, spelling in _SCHEMA_TYPES.items():
            if hint in (type_, type_ | None):
                return spelling + "?" * (hint is not type_)
        allowed = "a Tensor, bool, int, float, str, dtype, list[int] or list[float]"
        raise TypeError(f"`{parameter.name}` of {self._name} must be {allowed}, not {hint}")

    def _call(self, arguments: Sequence[Any]) -> Any:
        pairs = list(zip(self._parameters.values(), arguments, strict=True))
        keywords = {each.name: value for each, value in pairs if each.kind is each.KEYWORD_ONLY}
        found = self._function(*arguments[: len(arguments) - len(keywords)], **keywords)
        results = found if self._results and isinstance(found, tuple) else [found]
        if len(results) != (self._results or 1) or not all(isinstance(x, torch.Tensor) for x in results):
            raise TypeError(
                f"{self._name} must give a tensor, or as many as its `-> tuple[Tensor, ...]` says"
            )
        return found

    def _run(self, *given: Any) -> Any:
        arguments, in_grad_mode = _detached(given[: len(self.names)]), any(given[len(self.names) :])
        tensors = {
            n: x for n, x in enumerate(arguments) if isinstance(x, torch.Tensor) and not x.is_inference()
        }
        versions = {n: x._version for n, x in tensors.items()}
        with pytorch.autograd_restored() if in_grad_mode else torch.no_grad():
            found = self._call(arguments)
        for number in (n for n, x in tensors.items() if x._version != versions[n]):
            raise ValueError(f"{self._name} writes to its argument `{self.names[number]}`: write to a clone")
        if in_grad_mode and any(x.requires_grad for x in (found if self._results else [found])):
            message = f"{self._name} captures a tensor that requires grad, which a compiled op cannot give"
            raise GradientError(message, "pass it as an argument")
        return found

    def _trace(self, *given: Any) -> Any:
        with observing.tracing(True):
            return self._call(given[: len(self.names)])

    def _pull(self, gradients: list[Any], wanted: list[int], *arguments: Any) -> list[Any]:
        with pytorch.autograd_restored():
            given = _detached(arguments)
            inputs = [given[number].requires_grad_() for number in wanted]
            with _NoRandomNumbers(self._name):
                found = self._call(given)
            pairs = zip(found if self._results else [found], gradients, strict=True)
            pulled: Sequence[Any] = [None] * len(inputs)
            if weighted := [pair for pair in pairs if pair[0].requires_grad]:
                outputs, weights = zip(*weighted, strict=True)
                pulled = torch.autograd.grad(outputs, inputs, weights, allow_unused=True)
        # Each must be new, and laid out as the traced one is.
        return [
            x.new_zeros(x.shape) if d is None else d.clone(memory_format=torch.contiguous_format)
            for x, d in zip(inputs, pulled, strict=True)
        ]

    def _gradients(self, context: Any, *gradients: Any) -> tuple[Any, ...]:
        tensors = iter(context.saved_tensors)
        arguments = [next(tensors) if value is torch.Tensor else value for value in context.arguments]
        wanted = [number for number, is_wanted in enumerate(context.needs_input_grad) if is_wanted]
        pulled = self._backward(list(gradients), wanted, *arguments[: len(self.names)])
        return tuple(map(dict(zip(wanted, pulled, strict=True)).get, range(len(context.needs_input_grad))))


class _NoRandomNumbers(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """The backward pass runs the function again, and would draw other numbers than it did."""

    def __init__(self, name: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._name = name

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in operator.tags:
            message = f"{self._name} draws random numbers, which its compiled gradient cannot draw again"
            raise GradientError(message, "pass them, or a seed, as an argument")
        return operator(*args, **(kwargs or {}))


def _detached(arguments: Sequence[Any]) -> list[Any]:
    return [x.detach() if isinstance(x, torch.Tensor) else x for x in arguments]


def _save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    ctx.save_for_backward(*(x for x in inputs if isinstance(x, torch.Tensor)))
    ctx.arguments = [torch.Tensor if isinstance(x, torch.Tensor) else x for x in inputs]
