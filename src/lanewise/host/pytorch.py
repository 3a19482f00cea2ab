"""What PyTorch must be told when Lanewise uses a tensor's memory behind its back.

Autograd saves tensors for the backward pass and relies on a version counter to notice that one has been
overwritten since. It also takes a tensor with no history for a constant, so a kernel's output would silently
drop out of a gradient. `gradients.autograd` gives it a history. Where that cannot, an output gets one here
whose `backward` raises. On Lanewise's own arrays, such a history is an empty tensor.

Nothing here imports PyTorch: it is called only once the program has.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from types import FrameType
from typing import Any, NoReturn, cast

import numpy as np

from lanewise.dtypes import leaves
from lanewise.errors import GradientError
from lanewise.host.views import ForeignMemory, View, packed_strides, view_under

_NOT_JOINED = (
    "this gradient cannot pass through a graph, a struct of mixed types, or a tensor that was given under "
    "two dtypes or with its detach(): use plain tensors, or detach() what needs no gradient"
)
_NO_SECOND_DERIVATIVE = "Lanewise's kernels have no second derivatives"


class TensorMemory(ForeignMemory):
    """It holds the storage, which the tensor drops when its `data` is replaced, as by `module.half()`."""

    __slots__ = ("_gpu", "_size", "_start", "_storage")

    def __init__(self, tensor: Any, gpu: int | None) -> None:
        super().__init__(tensor)
        self._gpu = gpu
        try:
            self._storage = tensor.untyped_storage()
            self._start: int = self._storage.data_ptr()
        except RuntimeError as error:
            raise ValueError(f"the tensor has no memory of its own, as when it is traced: {error}") from None
        self._size: int = self._storage.nbytes()

    def holds(self, view: View) -> bool:
        """False for a tensor whose storage has been shrunk under it."""
        if view.shape == (self._size // view.element.size,) and view.address == self._start:
            return view.strides[0] <= 1
        low, high = view.bounds
        return low == high or self._start <= low <= high <= self._start + self._size

    @property
    def bounds(self) -> tuple[int, int]:
        return self._start, self._start + self._size

    def check(self) -> None:
        if self._storage.data_ptr() != self._start:
            raise ValueError(
                "PyTorch has moved or freed a tensor's memory, as resize_ and share_memory_ do, since "
                "Lanewise made a view of it: call lw.asarray, or record the graph, again"
            )

    def stream(self) -> int:
        return current_stream()(self._gpu)

    def entrust(self, stream: int) -> bool:
        if not self.is_the_tensors():
            return False
        record_stream(self.array, stream)
        return True

    def is_the_tensors(self) -> bool:
        return bool(self.array.untyped_storage().data_ptr() == self._start)


def memory_of(array: object) -> TensorMemory | None:
    """If it is a view of a tensor. On `check`, a launch takes that as it does a NumPy array."""
    if isinstance(host := getattr(array, "array", None), np.ndarray):
        array = view_under(host)
    return array.owner if isinstance(array, View) and type(array.owner) is TensorMemory else None


def needs_gradient(arrays: Iterable[object]) -> bool:
    """Whether autograd must hear of a write that uses them."""
    if "torch" not in sys.modules:
        return False
    if forward_mode()._current_level >= 0:
        _refuse_tangents(arrays := list(arrays))
    if is_tracing() and any(map(memory_of, arrays := list(arrays))):
        raise RuntimeError(
            "torch.jit.trace and make_fx record only PyTorch's operators, and would leave this out: "
            "do it inside a lanewise.torch.op"
        )
    return is_grad_enabled() and any(map(_is_in_graph, arrays))


def tracing_signs() -> tuple[Callable[[], bool], Callable[[], int]]:
    """Whether the JIT traces, and how many modes are on. Both are quick, and `is_tracing` needs one."""
    bindings = sys.modules["torch"]._C
    return bindings._is_tracing, bindings._len_torch_dispatch_stack


def is_tracing() -> bool:
    """Whether operators on real tensors are being recorded, to be run again without the program."""
    bindings = sys.modules["torch"]._C
    if bindings._is_tracing():
        # An `autograd.Function` is recorded whole. Only inside one, or in inference, is the forward mode off.
        return bool(bindings._is_fwd_grad_enabled() or bindings.is_inference_mode_enabled())
    return bool(
        bindings._len_torch_dispatch_stack()
        and bindings._get_dispatch_mode(bindings._TorchDispatchModeKey.PROXY)
    )


def forward_mode() -> Any:
    """PyTorch's module for it. Its `_current_level` is negative while no tensor can have a tangent."""
    return sys.modules["torch"].autograd.forward_ad


def _refuse_tangents(arrays: Iterable[object]) -> None:
    for memory in filter(None, map(memory_of, arrays)):
        if forward_mode().unpack_dual(memory.array).tangent is not None:
            raise GradientError("Lanewise has no forward mode", "use backward, or pass the tensor's detach()")


def _is_in_graph(array: object) -> bool:
    if type(array) is View and type(array.owner) is not TensorMemory:
        return array.owner.history is not None
    return bool((memory := memory_of(array)) and memory.array.requires_grad)


def without_second_derivative(gradients: Sequence[Any]) -> Sequence[Any]:
    """Under `create_graph`, makes them raise when they are differentiated, and not pass for constants."""
    if not is_grad_enabled():
        return gradients
    anchor = sys.modules["torch"].empty(0, device="cpu", requires_grad=True)
    refuse = _without_gradient(_NO_SECOND_DERIVATIVE).apply
    return [each if each is None else refuse(each.clone(), anchor) for each in gradients]


def note_write(used: Sequence[View], written: Sequence[View]) -> None:
    """Tells autograd that `written` is about to be computed from `used`."""
    if outputs := _tensors_of(written):
        bump_versions()(outputs)
    sources = [tensor for tensor in _tensors_of(used) if tensor.requires_grad]
    histories = {view.owner: view.owner.history for view in used if view.owner.history is not None}
    if not (sources or histories) or not is_grad_enabled():
        return
    refuse_gradient([*sources, *histories.values()], outputs)
    for view in written:
        if not isinstance(view.owner, ForeignMemory) and any(
            leaf.is_float for leaf, _ in leaves(view.element)
        ):
            # Its own history is dropped if there is any other, or that of a reused array would grow for ever.
            others = [history for owner, history in histories.items() if owner is not view.owner]
            if sources or others:
                view.owner.history = _stand_in(sources or others)


def _stand_in(sources: Sequence[Any]) -> Any:
    """An empty tensor that takes the place of one of Lanewise's arrays in autograd's graph."""
    if len(sources) == 1 and not sources[0].numel():
        return sources[0]
    return _without_gradient().apply(sys.modules["torch"].empty(0, device="cpu"), *sources)


def refuse_gradient(inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
    """Makes `backward` raise at the tensors `outputs`, if it would have to go on to one of `inputs`."""
    sources = [tensor for tensor in inputs if tensor.requires_grad]
    if not sources or not is_grad_enabled():
        return
    is_updated = [any(source is output for output in outputs) and _is_parameter(source) for source in sources]
    for output in outputs:
        # An update of parameters by themselves, as in an optimiser's step, is no part of any gradient.
        is_update = _is_parameter(output) and all(is_updated)
        if output.is_floating_point() and not output.is_inference() and not is_update:
            _without_gradient().apply(output, *(source for source in sources if source is not output))


@cache
def bump_versions() -> Callable[[Sequence[Any]], None]:
    """A function that advances the version counters of some tensors, as an in-place operation does."""
    torch = sys.modules["torch"]
    if torch.__version__ >= "2.5":
        # It is what the public function calls, in a third of the time.
        return cast(Callable[[Sequence[Any]], None], torch._C._increment_version)

    def bump(tensors: Sequence[Any]) -> None:
        for tensor in tensors:
            if not tensor.is_inference():
                torch.autograd.graph.increment_version(tensor)

    return bump


def is_grad_enabled() -> bool:
    return bool(sys.modules["torch"].is_grad_enabled())


@contextmanager
def autograd_restored() -> Iterator[None]:
    """Inside an operator, PyTorch switches off autograd and the tracking of views. This undoes that."""
    torch = sys.modules["torch"]
    excluded, keys = torch._C._dispatch_tls_local_exclude_set(), torch._C.DispatchKey
    for key in (keys.AutogradFunctionality, keys.AutogradOther, keys.ADInplaceOrView):
        excluded = excluded.remove(key)
    with (
        torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), excluded),
        torch.enable_grad(),
    ):
        yield


def untraced() -> AbstractContextManager[object]:
    """Inside it, new tensors have memory even while PyTorch traces."""
    modes = sys.modules["torch"].utils._python_dispatch
    return cast(AbstractContextManager[object], modes._disable_current_modes())


def check_handover(view: View, is_shared: bool, is_bare_request: bool) -> None:
    """Refuses what PyTorch must not be given through DLPack, though NumPy and CuPy may.

    A bare `a.__dlpack__()` may be on its way to anyone.
    """
    if is_shared and has_fatal_strides(view) and (is_bare_request or _is_asking()):
        raise BufferError("PyTorch has no negative strides: share a copy, such as lw.full(a.shape, a)")
    if view.owner.history is not None and is_grad_enabled() and _is_asking():
        raise BufferError(
            "a kernel computed this array from a tensor that requires a gradient, and DLPack would silently "
            "drop it: pass the kernel tensor.detach(), or hand the array over under torch.no_grad()"
        )


def is_from_dlpack(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "torch.utils.dlpack"


def _is_asking() -> bool:
    """Perhaps through an object of the user's that passes the request on."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_from_dlpack(frame):
        frame = frame.f_back
    return frame is not None


def has_fatal_strides(view: View) -> bool:
    """PyTorch aborts the process when it is handed a negative stride."""
    return "torch" in sys.modules and any(stride < 0 for stride in view.strides)


@cache
def current_stream() -> Callable[[Any], int]:
    """A function from a GPU's number to PyTorch's stream on it."""
    # The public `current_stream` takes longer than a launch. Triton and Inductor use this too.
    return cast(Callable[[Any], int], sys.modules["torch"]._C._cuda_getCurrentRawStream)


def allocator(like: Any) -> Callable[[], Any]:
    """A function that makes contiguous tensors of its shape, type and device."""
    torch, shape = sys.modules["torch"], tuple(like.shape)
    if like.is_cuda and torch.cuda.device_count() > 1:
        # `empty_like` takes half the time of `new_empty`, which has a shape to parse.
        return partial(torch.empty_like, like.detach().new_empty(()).expand(shape))
    # Inductor's own is quicker still, but knows only the current GPU.
    guards = torch._C._dynamo.guards
    allocate = guards._empty_strided_cuda if like.is_cuda else guards._empty_strided_cpu
    return partial(allocate, shape, packed_strides(shape), like.dtype)


def record_stream(tensor: Any, stream: int) -> None:
    """Has PyTorch keep the tensor's memory until the work now in `stream` ends."""
    tensor.record_stream(_stream(tensor.get_device(), stream))


def is_capturing() -> bool:
    """Whether this thread is inside `torch.cuda.graph`."""
    torch = sys.modules.get("torch")
    return bool(torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())


def _tensors_of(views: Sequence[View]) -> list[Any]:
    memories = [view.owner for view in views]
    return [memory.array for memory in memories if type(memory) is TensorMemory and memory.is_the_tensors()]


def _is_parameter(tensor: Any) -> bool:
    """Whether it is, or is a view of, a tensor that gradients are taken by."""
    base = tensor if tensor._base is None else tensor._base
    return bool(base.is_leaf and base.requires_grad)


@cache
def _without_gradient(reason: str = _NOT_JOINED) -> Any:
    function: Any = sys.modules["torch"].autograd.Function

    class LanewiseKernel(function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, output: Any, *sources: Any) -> Any:
            context.mark_dirty(output)
            return output

        @staticmethod
        def backward(context: Any, gradient: Any) -> NoReturn:
            raise GradientError(reason)

    return LanewiseKernel


@cache
def _stream(gpu: int, stream: int) -> object:
    cuda = sys.modules["torch"].cuda
    return cuda.ExternalStream(stream, gpu) if stream else cuda.default_stream(gpu)
