"""Makes a function that launches kernels into one of JAX's, for `jax.jit`, `jax.grad` and `jax.vmap`.

JAX hands its buffers, and on a GPU its stream, to a callback, which calls the function on views of them. The
gradient is a second callback, which runs the function again on a tape.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.experimental.buffer_callback import buffer_callback

import lanewise as lw
from lanewise.host.devices import executor_of
from lanewise.host.views import ForeignMemory, View, view_of
from lanewise.runtime.float_modes import standard_floats

__all__ = ["op"]


def op(outputs: Any) -> Callable[[Callable[..., object]], Callable[..., Any]]:
    """Decorates a function that takes its inputs and then its outputs, and fills the latter; or that
    takes only its inputs, and returns new arrays.

    `outputs` has the `shape` and `dtype` of the output, or is a tuple of such, or is a function that takes
    the inputs and gives either. The outputs start as zeros. Arguments that are not arrays are constants.
    """

    def decorate(function: Callable[..., object]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            described = outputs(*arguments, **keywords) if callable(outputs) else outputs
            shapes, arrangement = jax.tree.flatten(described)
            if not shapes or not all(hasattr(each, "shape") and hasattr(each, "dtype") for each in shapes):
                raise TypeError(
                    f"an op's outputs are like jax.ShapeDtypeStruct(shape, dtype), not {described!r}"
                )
            leaves, tree = jax.tree.flatten((arguments, keywords))
            places = [n for n, leaf in enumerate(leaves) if isinstance(leaf, jax.Array | np.ndarray)]
            constants = [None if n in places else leaf for n, leaf in enumerate(leaves)]

            def run(inputs: Sequence[lw.DeviceArray], results: Sequence[lw.DeviceArray]) -> None:
                found = dict(zip(places, inputs, strict=True))
                given, named = jax.tree.unflatten(
                    tree, [found.get(n, leaf) for n, leaf in enumerate(constants)]
                )
                _fill(function, given, named, results)

            plain = [jax.ShapeDtypeStruct(x.shape, jax.dtypes.canonicalize_dtype(x.dtype)) for x in shapes]
            return jax.tree.unflatten(
                arrangement, _differentiable(run, plain)(*(jnp.asarray(leaves[n]) for n in places))
            )

        return call

    return decorate


def _fill(function: Callable[..., Any], given: Any, named: Any, outputs: Sequence[lw.DeviceArray]) -> None:
    parameters = inspect.signature(function).parameters.values()
    unfilled = [
        each for each in [*parameters][len(given) :] if each.default is each.empty and each.name not in named
    ]
    takes_outputs = unfilled or any(each.kind is each.VAR_POSITIONAL for each in parameters)
    returned = jax.tree.leaves(function(*given, *(outputs if takes_outputs else ()), **named))
    if not returned and takes_outputs:
        return
    if [each.shape for each in returned] != [each.shape for each in outputs]:
        shapes = ", ".join(str(each.shape) for each in outputs)
        raise ValueError(f"{function.__name__} must fill or return outputs of the shapes {shapes}")
    for output, each in zip(outputs, returned, strict=True):
        output[...] = each


def _differentiable(run: Callable[..., None], shapes: list[Any]) -> Callable[..., Any]:
    def fill(context: Any, results: Sequence[Any], *inputs: Any) -> None:
        with _borrowed(context, inputs, results) as (given, outputs):
            for output in outputs:
                output.fill(0)
            run(given, outputs)

    def pull(wanted: list[int], context: Any, results: Sequence[Any], inputs: Any, weights: Any) -> None:
        with _borrowed(context, [*inputs, *weights], results) as (given, gradients):
            sources = _apart(given[: len(inputs)])
            with lw.Tape() as tape:
                outputs = [lw.zeros(each.shape, each.dtype) for each in shapes]
                run(sources, outputs)
            floats = [each for each in outputs if _is_float(each)]
            found = tape.gradient(floats, [sources[n] for n in wanted], given[len(inputs) :])
            for gradient, each in zip(gradients, found, strict=True):
                gradient[...] = each

    @jax.custom_vjp
    def forward(*inputs: Any) -> Any:
        return buffer_callback(fill, shapes, vmap_method="sequential")(*inputs)

    def remembering(*inputs: Any) -> tuple[Any, Any]:
        values = [each.value for each in inputs]
        return forward(*values), (values, {n: None for n, each in enumerate(inputs) if each.perturbed})

    def backward(remembered: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        inputs, wanted = remembered[0], sorted(remembered[1])
        weights = [
            # For complex numbers, JAX's gradients are the conjugates of everyone else's.
            jnp.zeros(shape.shape, shape.dtype) if isinstance(each, SymbolicZero) else jnp.conj(each)
            for each, shape in zip(cotangents, shapes, strict=True)
            if _is_float(shape)
        ]
        callback = buffer_callback(
            functools.partial(pull, wanted), [inputs[n] for n in wanted], vmap_method="sequential"
        )
        found = dict(zip(wanted, map(jnp.conj, callback(inputs, weights)), strict=True))
        return tuple(map(found.get, range(len(inputs))))

    forward.defvjp(remembering, backward, symbolic_zeros=True)
    return forward


def _apart(inputs: Sequence[lw.DeviceArray]) -> list[lw.DeviceArray]:
    """JAX gives equal values one buffer. To a tape they would be one array, with one gradient for both."""
    addresses = [view_of(each).address for each in inputs]
    return [
        lw.full(each.shape, each) if addresses[n] in addresses[:n] else each for n, each in enumerate(inputs)
    ]


def _is_float(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


@contextmanager
def _borrowed(
    context: Any, inputs: Sequence[Any], outputs: Sequence[Any]
) -> Iterator[tuple[list[lw.DeviceArray], list[lw.DeviceArray]]]:
    """Views of JAX's buffers, with this thread's work in JAX's stream and on its device."""
    views = [view_of(lw.asarray(buffer)) for buffer in (*inputs, *outputs)]
    arrays = [
        lw.DeviceArray(
            View(
                x.executor, ForeignMemory(x.owner, n < len(inputs)), x.address, x.element, x.shape, x.strides
            )
        )
        for n, x in enumerate(views)
    ]
    executor = executor_of(arrays[0].device)
    streams, is_on_gpu = executor.runtime.streams, executor.backend.gpu
    previous = streams.visit(context.stream, True) if is_on_gpu else 0
    try:
        # JAX's threads flush subnormals, which would change the numbers that the function passes to kernels.
        with arrays[0].device, standard_floats():
            yield arrays[: len(inputs)], arrays[len(inputs) :]
    finally:
        if is_on_gpu:
            streams.leave_for(previous, True)
