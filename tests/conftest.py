"""Runs every test that takes `device` on each device under test.

LANEWISE_TEST_DEVICES is a comma list of `name[+emulate][+size=N][+plain][+standard]`. By default it is
`cpu` and every API that has a real GPU. `+plain` makes Lanewise predicate subgroup operations on a driver
that would reconverge by itself. `+standard` leaves `webgpu` only what a browser has. The name `hlsl` is a
device of the tests' own, which runs exported HLSL.

LANEWISE_TEST_CUDA=N also compiles one in N of the kernels that `cpu` runs for "cuda", so that generated
CUDA meets NVRTC on a machine with no GPU. LANEWISE_TEST_HIP=N does the same with hiprtc, for gfx942 and for
gfx1100.
"""

import dataclasses
import functools
import os
import shutil
import tempfile
import zlib

import pytest
from missing import require

import lanewise as lw
from lanewise.compile.backends import BACKENDS, BY_DEVICE, BY_TARGET
from lanewise.host.devices import has_gpu, with_target
from lanewise.machine import FEATURES
from lanewise.runtime.cuda import nvrtc
from lanewise.traits import Ability

pytest_plugins = ["missing"]


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*features): skip on a device that lacks one of the features")
    config.addinivalue_line("markers", "heavy: too much work for the `check` device, which is an interpreter")
    config.addinivalue_line("markers", "long_to_compile: other drivers run it only with LANEWISE_TEST_ALL")
    config.addinivalue_line("markers", "every_driver: run even where only a share of the suite is")
    config.addinivalue_line("markers", "by_name: it opens the device again by its name")
    os.environ.setdefault("LANEWISE_VERIFY", "1")
    os.environ.pop("LANEWISE_DEVICE", None)
    cache = os.environ["LANEWISE_CACHE"] = tempfile.mkdtemp(prefix="lanewise-cache-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
    # For the tests that start Python.
    source = os.path.dirname(os.path.dirname(lw.__file__))
    folders = [source, *map(str, config.getini("pythonpath")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


@functools.cache
def device_names():
    if named := os.environ.get("LANEWISE_TEST_DEVICES"):
        return [name.strip() for name in named.split(",")]
    return ["cpu", *(backend.device for backend in BACKENDS if has_gpu(backend))]


@functools.cache
def open_device(spec):
    if spec == "hlsl":
        from hlsl_device import open_hlsl

        return open_hlsl()
    name, *modifiers = spec.split("+")
    options = {}
    for modifier in modifiers:
        if modifier == "emulate":
            options["emulate"] = True
        elif modifier.startswith("size="):
            options["subgroup_size"] = int(modifier.removeprefix("size="))
        elif modifier not in ("plain", "standard"):
            raise ValueError(f"LANEWISE_TEST_DEVICES: unknown +{modifier} in {spec}")
    device = lw.device(name, **options)
    target = device._runtime.target
    if "plain" in modifiers and target.subgroups == "reconverging":
        device = with_target(device, dataclasses.replace(target, subgroups="plain"))
    if "standard" in modifiers:
        traits = target.traits - {Ability.INT64, Ability.COMPONENT_STORES, Ability.FUSED_FMA}
        device = with_target(device, dataclasses.replace(target, features=frozenset(["i64"]), traits=traits))
    return device


def pytest_report_header():
    return f"devices: {', '.join(device_names())}"


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", device_names(), indirect=True)


@pytest.fixture
def device(request):
    """The default device while the test runs."""
    device = open_device(request.param)
    if device.name == "check" and request.node.get_closest_marker("heavy"):
        pytest.skip("too much work for the interpreter")
    is_quick = device.name.partition(":")[0] in ("cpu", "check", "cuda") or os.environ.get(
        "LANEWISE_TEST_ALL"
    )
    if request.node.get_closest_marker("long_to_compile") and not is_quick:
        pytest.skip("long to compile: set LANEWISE_TEST_ALL=1")
    if request.node.get_closest_marker("by_name") and device.name.partition(":")[0] not in BY_DEVICE:
        pytest.skip("the device exists only in the tests")
    for marker in request.node.iter_markers("needs"):
        for feature in marker.args:
            if not device.supports(feature):
                pytest.skip(f"{request.param} lacks {feature}")
    with device:
        yield device
    # A fault that the test never waited for is this test's, not the next one's.
    device.synchronize()


@pytest.fixture
def vulkan(device):
    if device._runtime.target.name != "spirv":
        pytest.skip("not Vulkan")
    return device


@pytest.fixture
def torch(device):
    """With the device's tensors as the default ones."""
    if device.name not in ("cpu", "check", "cuda", "hip"):
        pytest.skip("PyTorch has no tensors there")
    import torch

    on_host = device.name in ("cpu", "check")
    if not on_host and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU")
    torch.set_default_device(None if on_host else "cuda")
    yield torch
    torch.set_default_device(None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A kernel that is refused for a feature which the device does lack counts as a skip."""
    try:
        return (yield)
    except lw.CompileError as error:
        device = getattr(item, "funcargs", {}).get("device")
        for feature in FEATURES:
            if device and not device.supports(feature) and f'feature "{feature}"' in error.message:
                pytest.skip(f"{device.name} lacks {feature}")
        raise


@pytest.fixture(scope="session", autouse=True)
def leave_out_cuda_without_nvrtc():
    """It does not exist for macOS."""
    with pytest.MonkeyPatch.context() as patch:
        if not nvrtc.installed():
            patch.setattr(nvrtc, "compile_cubin", lambda *_: require(False, "NVRTC"))
        yield


@pytest.fixture(scope="session", autouse=True)
def also_compile_for_absent_gpus():
    shares = [
        (BY_TARGET[name], arch, int(one_in))
        for name, arch in (("cuda", None), ("hip", "gfx942"), ("hip", "gfx1100"))
        if (one_in := os.environ.get(f"LANEWISE_TEST_{name.upper()}", "0")) != "0"
    ]
    if not shares:
        yield
        return
    from lanewise.compile import compiler
    from lanewise.compile.drafts import draft
    from lanewise.compile.exclusion import compiling
    from lanewise.launch import definitions

    def build(function, specialization, backend, target):
        try:
            kernel = compiler.translate(function, specialization, target).kernel
            compiler.prepare_to_interpret(kernel, target)
            code = compiler.lower(kernel, backend, target).code
        except lw.CompileError as error:
            if "cannot do" in error.message:
                raise
            return  # It was written for the subgroup size or the limits of the CPU.
        compiler.assemble(code, backend, target)

    def draft_all(function, specialization, own_backend, target):
        found = draft(function, specialization, own_backend, target)
        for backend, arch, one_in in shares if own_backend.device == "cpu" else ():
            identity = f"{function.__qualname__}:{function.__code__.co_firstlineno}:{arch}"
            if zlib.crc32(identity.encode()) % one_in == 0:
                with compiling():
                    build(function, specialization, backend, backend.api.default_target(arch, None))
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(definitions, "draft", draft_all)
        yield
