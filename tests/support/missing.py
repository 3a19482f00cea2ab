"""What becomes of a test that needs something which this machine lacks: a driver, a tool or a package.

It is skipped, and the run ends with a list of what was missing. Where `CI` is set it fails, since there a
skip would hide a broken installation. A test says what it needs in one of three ways:

    @pytest.mark.installed("hip")    a part of .drivers, from scripts/install
    require(found, "spirv-val")      anything else
    import torch                     a package of OPTIONAL_PACKAGES, at any depth

PYTEST_DONT_REWRITE, since conftest.py imports this before it names it as a plugin.
"""

import os
from collections import Counter

import pytest
from paths import ROOT

OPTIONAL_PACKAGES = {
    *("dask", "distributed", "IPython", "jax", "jupyter_client", "ml_dtypes", "mypy"),
    *("PIL", "pyopencl", "scipy", "torch", "wgpu"),
}
_PREFIX = "not installed: "


def require(found, name):
    __tracebackhide__ = True
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(_PREFIX + name)


def pytest_configure(config):
    config.addinivalue_line("markers", "installed(*parts): it needs these parts of scripts/install")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("installed"):
        for part in marker.args:
            require((ROOT / ".drivers" / part / "complete").exists(), f"{part} (scripts/install {part})")


def _skip_if_package_is_missing(report, call, path):
    error = call.excinfo and call.excinfo.value
    error = error.__cause__ if isinstance(error, pytest.Collector.CollectError) else error
    package = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else None
    if package in OPTIONAL_PACKAGES and not os.environ.get("CI"):
        report.outcome, report.longrepr = "skipped", (str(path), 0, _PREFIX + package)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _skip_if_package_is_missing((yield), call, item.path)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return _skip_if_package_is_missing(report, report.call, collector.path)


def pytest_terminal_summary(terminalreporter):
    reasons = (report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    counts = Counter(reason.partition(_PREFIX)[2] for reason in reasons if _PREFIX in reason)
    for name, count in sorted(counts.items()):
        terminalreporter.line(f"left out for want of {name}: {count} of the tests or their files")
