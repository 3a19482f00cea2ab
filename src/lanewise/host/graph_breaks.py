"""Makes `torch.compile` end its graph at a call of Lanewise, and run the call as it is.

`torch.compiler.disable` does that, but needs PyTorch imported and puts a wrapper round every call. So a
function only gets the attribute by which the compiler knows a disabled one. The compiler asks for its truth,
and that is the moment to tell it to leave the code of those functions, and all that they call, alone.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_hidden: set[CodeType] = set()


class _Disabled:
    def __bool__(self) -> bool:
        hide_from_compiler()
        return True


def hide_from_compiler() -> None:
    """Once PyTorch is imported. A hook needs it done in advance, since the compiler sees no call of one."""
    frames = sys.modules["torch"]._C._dynamo.eval_frame
    for code in list(_hidden) if hasattr(frames, "set_code_exec_strategy") else ():
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))


def breaks_graph(function: F) -> F:
    _hidden.add(function.__code__)
    vars(function)["_torchdynamo_disable"] = _Disabled()
    if "torch._dynamo" in sys.modules:
        hide_from_compiler()
    return function
