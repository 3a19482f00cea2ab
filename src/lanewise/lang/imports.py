"""Keeps the text of the user's own modules as it was when they were imported.

A function's code shows every later edit of its text but one: Python keeps no trace of a local variable's
annotation, to which a kernel gives a meaning.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from types import FunctionType, ModuleType

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_texts: dict[tuple[str, str], tuple[bytes, object]] = {}
"""By the names of the module and the file. With the module's loader, if it has been made already."""


def text_at_import(function: FunctionType) -> bytes | None:
    """None if the file was run in another way, as by `%run` or `runpy`, perhaps after an edit."""
    names, name = function.__globals__, function.__globals__.get("__name__", "")
    text, loader = _texts.get((name, function.__code__.co_filename), (None, None))
    is_imported = getattr(sys.modules.get(name), "__dict__", None) is names and names.get("__loader__")
    return text if is_imported and (loader is None or loader is names["__loader__"]) else None


def _is_installed(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or "site-packages" in path or "dist-packages" in path


def _keep(name: str, path: object, loader: object = None) -> None:
    if isinstance(path, str) and path.endswith(".py") and not _is_installed(path):
        with suppress(OSError), open(path, "rb") as file:
            _texts[name, path] = file.read(), loader


class _Observer:
    """It is asked at each import and each reload, and leaves them all to the other finders."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> None:
        if name.partition(".")[0] != "lanewise" and not (path and all(map(_is_installed, path))):
            _keep(name, getattr(PathFinder.find_spec(name, path), "origin", None))


def observe() -> None:
    """From now on. The modules that are there already are taken as they are now."""
    for name, module in sys.modules.copy().items():
        if type(module) is ModuleType and name.partition(".")[0] != "lanewise":
            _keep(name, vars(module).get("__file__"), vars(module).get("__loader__"))
    sys.meta_path.insert(0, _Observer)
