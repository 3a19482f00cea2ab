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
from types import ModuleType

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_texts: dict[str, bytes] = {}
"""By the name of the file."""


def text_at_import(file: str) -> bytes | None:
    return _texts.get(file)


def _is_installed(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or "site-packages" in path or "dist-packages" in path


def _keep(path: object) -> None:
    if isinstance(path, str) and path.endswith(".py") and not _is_installed(path):
        with suppress(OSError), open(path, "rb") as file:
            _texts[path] = file.read()


class _Observer:
    """It is asked at each import and each reload, and leaves them all to the other finders."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> None:
        if name.partition(".")[0] != "lanewise" and not (path and all(map(_is_installed, path))):
            _keep(getattr(PathFinder.find_spec(name, path), "origin", None))


def observe() -> None:
    """From now on. The modules that are there already are taken as they are now."""
    for name, module in sys.modules.copy().items():
        if type(module) is ModuleType and name.partition(".")[0] != "lanewise":
            _keep(vars(module).get("__file__"))
    sys.meta_path.insert(0, _Observer)
