"""When memory runs out, the user interrupts or the device is lost, the result is an exception."""

import sys

import processes
import pytest

pytestmark = [pytest.mark.by_name, pytest.mark.every_driver]


def run(device, tmp_path, text):
    return processes.run(processes.write(tmp_path / "script.py", text), LANEWISE_DEVICE=device.name)


def is_software(device):
    return any(name in device._runtime.description for name in ("llvmpipe", "Portable Computing"))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_limit_on_the_address_space_is_a_memory_error(device, tmp_path):
    if not is_software(device):
        pytest.skip("only a software driver's memory is the process's own")
    text = """
    import resource

    small = lw.full(4, 7, i32)
    small.numpy()
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (60 << 20),) * 2)
    for memory in ["device", "pinned"][: 1 if small.device.name == "webgpu" else 2]:
        try:
            lw.empty(100 << 20, lw.u8, memory=memory)
            print("allocated")
        except MemoryError:
            pass
    print(small.numpy())
    """
    assert run(device, tmp_path, text) == "[7 7 7 7]"


def test_ctrl_c_ends_every_kind_of_wait(device, tmp_path):
    if not is_software(device):
        pytest.skip("a kernel that runs for minutes could freeze a display")
    text = """
    import os, signal, threading

    @lw.kernel(workgroup=32)
    def churn(x: Array[u32], steps: int):
        state = x[0]
        for _ in range(steps):
            state = state * state + 12345
        x[1] = state

    signal.signal(signal.SIGINT, signal.default_int_handler)
    x = lw.zeros(2, u32)
    churn[1](x, 1)
    x.numpy()
    churn[1 << 12](x, 60_000)
    for wait in x.device.synchronize, x.numpy, lambda: churn[1](np.zeros(2, np.uint32), 1):
        try:
            threading.Timer(0.03, signal.raise_signal, [signal.SIGINT]).start()
            wait()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
    os._exit(0)
    """
    assert run(device, tmp_path, text).split() == ["interrupted"] * 3


def test_a_lost_webgpu_device_raises(device, tmp_path):
    if device.name != "webgpu":
        pytest.skip("not WebGPU")
    text = """
    @lw.kernel
    def touch(x: Array[i32]):
        x[0] = 1

    x = lw.zeros(4, i32)
    touch.over(1)(x)
    x.device._runtime._gpu.destroy()
    uses = [x.device.synchronize, x.numpy, lw.Event, lambda: touch.over(1)(x), lambda: lw.empty(1 << 20, i32)]
    for use in [*uses, lambda: x.__setitem__(0, 1), lambda: x.__setitem__(0, 0)]:
        try:
            use()
            print("nothing was raised")
        except lw.DeviceError as error:
            assert "lost" in str(error)
    """
    assert run(device, tmp_path, text) == ""


def test_a_webgpu_device_that_is_lost_during_a_wait_raises(device, tmp_path):
    if device.name != "webgpu":
        pytest.skip("not WebGPU")
    text = """
    from lanewise.runtime.webgpu import driver

    is_idle = driver.is_idle
    driver.is_idle = lambda gpu: gpu.destroy() or is_idle(gpu)
    try:
        for _ in range(2):
            lw.device().synchronize()
    except lw.DeviceError as error:
        print("lost" in str(error))
    """
    assert run(device, tmp_path, text).split() == ["True"]


def test_faults_are_still_raised_after_ctrl_c_in_the_first_launch(device, tmp_path):
    text = """
    @lw.kernel
    def poke(x: Array[i32], at: i32):
        x[at] = 1

    def interrupt(*arguments):
        del x.device._runtime.download
        raise KeyboardInterrupt

    x = lw.zeros(4, i32)
    x.device._runtime.download = interrupt
    for _ in range(2):
        try:
            poke.over(1)(x, 4)
            x.numpy()
        except (KeyboardInterrupt, IndexError) as error:
            print(type(error).__name__)
    """
    assert run(device, tmp_path, text).split() == ["KeyboardInterrupt", "IndexError"]
