"""The code that a kernel runs is the code that Python would run."""

import functools
import importlib
import itertools
import linecache
import os
import runpy
import sys

import numpy as np
import pytest

import lanewise as lw

HELPERS = """\
import math

def helper(x):
    if x > 100:
        x = 100
    return math.floor(x) + 1

def make():
    return lambda x: x + 1
"""


def apply(function, value=5):
    @lw.kernel
    def kernel(x):
        x[0] = function(x[0])

    kernel.over(1)(x := np.array([value], np.int32))
    return x[0]


class Module:
    """A file that is imported and can then be edited."""

    numbers = itertools.count()

    def __init__(self, folder):
        self.name = f"edited_{next(self.numbers)}"
        self.path = folder / f"{self.name}.py"
        self.write(HELPERS)
        self.module = importlib.import_module(self.name)

    def write(self, text):
        self.path.write_bytes(text.encode())
        # Python tells versions of a file apart by their time, to the second.
        os.utime(self.path, (0, 10 * next(self.numbers)))
        importlib.invalidate_caches()


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    file = Module(tmp_path)
    yield file
    del sys.modules[file.name]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ 1", "+ 2"),
        ("+ 1", "- 1"),
        ("+ 1", "+ 1.0"),
        ("x > 100", "x < 100"),
        ("floor", "trunc"),
        ("    return math", "        return math"),
        ("(x):", "(x, y=1):"),
        ("    return math.floor(x) + 1\n", ""),
        ("helper(x)", "helper(x"),
    ],
)
def test_a_helper_edited_after_its_import_is_refused(file, old, new):
    file.write(HELPERS.replace(old, new, 1))
    with pytest.raises(lw.CompileError, match="has changed since helper was defined"):
        apply(file.module.helper)


def test_a_lambda_made_after_an_edit_is_refused(file):
    file.write(HELPERS.replace("x + 1", "x + 2"))
    with pytest.raises(lw.CompileError, match="has changed"):
        apply(file.module.make())


@pytest.mark.parametrize("start", ["# new\n\n", "\ufeff", "def helper(x): return 0\n"])
@pytest.mark.parametrize("end_of_line", ["\n", "\r\n"])
def test_an_edit_elsewhere_in_the_file_does_no_harm(file, start, end_of_line):
    file.write((start + HELPERS + "other = 1\n").replace("\n", end_of_line))
    assert (apply(file.module.helper), apply(file.module.make())) == (6, 6)


def test_the_imported_text_is_kept_once_a_kernel_has_used_the_file(file):
    assert apply(file.module.make()) == 6
    file.write(HELPERS.replace("+ 1", "+ 2"))
    linecache.checkcache()
    assert apply(file.module.helper) == 6


@pytest.mark.parametrize(
    ("old", "new", "expected"), [("+ 1", "+ 2", 7), ("        x = 100", "        x: bool = 100", 6)]
)
def test_a_reloaded_helper_runs_its_new_text(file, old, new, expected):
    module = file.module

    @lw.kernel
    def kernel(x):
        x[0] = module.helper(x[0])

    for want in (6, expected):
        kernel.over(1)(x := np.array([5], np.int32))
        assert x[0] == want
        file.write(HELPERS.replace(old, new))
        importlib.reload(module)


def test_an_edit_of_a_locals_annotation_alone_is_refused(file):
    text = "import lanewise as lw\n\ndef helper(x):\n    y: lw.u8 = x\n    return y\n"
    file.write(text)
    importlib.reload(file.module)
    file.write(text.replace("u8", "i8"))
    with pytest.raises(lw.CompileError, match="has changed since helper was defined"):
        apply(file.module.helper, 200)
    assert apply(importlib.reload(file.module).helper, 200) == -56
    importlib.reload(file.module)
    file.write("# Elsewhere\n" + text.replace("u8", "i8"))
    assert apply(file.module.helper, 200) == -56


def test_a_script_that_is_run_again_may_have_new_annotations(file):
    text = (
        "import lanewise as lw\n\ndef helper(x):\n    y: lw.u8 = x\n    return y\n\nz = apply(helper, 200)\n"
    )
    file.write(text.partition("z =")[0])
    importlib.reload(file.module)
    file.write(text.replace("u8", "i8"))
    assert runpy.run_path(str(file.path), {"apply": apply}, "__main__")["z"] == -56


def test_a_function_compiled_apart_from_its_file_is_accepted(file):
    # As an editor does, when it runs one cell of a file.
    cell = HELPERS.replace("import math", "")
    exec(compile(cell, str(file.path), "exec"), vars(file.module))
    assert apply(file.module.helper) == 6


def test_a_wrapper_has_its_own_defaults_and_annotations(device):
    def inner(x, k=1) -> lw.u8:
        return x + k

    @functools.wraps(inner)
    def other_default(x, k=10):
        return inner(x, k)

    @functools.wraps(inner)
    def larger(*arguments, **keywords):
        return inner(*arguments, **keywords) + 1000

    @functools.wraps(lw.func(inner))
    def narrower(x) -> lw.i8:
        return inner(x) + 200

    assert [apply(f, 4) for f in (other_default, larger, lw.func(larger), narrower)] == [14, 1005, 1005, -51]


def test_a_kernel_given_new_code_runs_it(device):
    def first(x):
        x[0] = 1

    def second(x):
        x[0] = 2

    kernel, x = lw.kernel(first), lw.zeros(1, np.int32)
    for _ in range(3):
        kernel.over(1)(x)
    first.__code__ = second.__code__
    kernel.over(1)(x)
    assert x.item() == 2
