"""A fault belongs to its launch and its thread."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import processes
import pytest
from rows import DATA, GOOD, ROWS, SUMS, bad, sum_rows

import lanewise as lw
from lanewise import Array, i32, report


@lw.kernel(checked=False)
def copy(target: Array[i32], source: Array[i32]):
    target[lw.global_id()] = source[lw.global_id()]


def launch(labels, out=None):
    out = lw.zeros(ROWS, i32) if out is None else out
    sum_rows[ROWS](lw.asarray(DATA), lw.asarray(labels), out)
    return out


def raises(label=99):
    return pytest.raises(IndexError, match=f"index {label} ")


@pytest.fixture
def threads(device):
    """Three functions, each of which runs a function in a thread of its own and gives the result."""

    def in_thread(pool):
        return lambda function, *arguments: pool.submit(function, *arguments).result()

    with contextlib.ExitStack() as stack:
        pools = [stack.enter_context(ThreadPoolExecutor(1, initializer=device.__enter__)) for _ in range(3)]
        yield [in_thread(pool) for pool in pools]


@pytest.mark.every_driver
def test_a_fault_spoils_no_later_launch(device):
    launch(bad())
    later = launch(GOOD)
    with raises():
        device.synchronize()
    assert later.numpy().tolist() == SUMS


@pytest.mark.parametrize("a_waits_first", [True, False])
def test_a_fault_reaches_its_own_thread_and_leaves_the_other_alone(threads, a_waits_first):
    a, b, _ = threads
    spoiled, sound = a(launch, bad()), b(launch, GOOD)
    for turn in (0, 1) if a_waits_first else (1, 0):
        if turn == 0:
            with raises():
                a(spoiled.numpy)
        else:
            assert b(sound.numpy).tolist() == SUMS
            b(sum_rows[ROWS], DATA, GOOD, out := np.zeros(ROWS, np.int32))
            assert out.tolist() == SUMS


def test_each_thread_hears_of_its_own_fault(threads):
    outputs = [thread(launch, bad(50 + n)) for n, thread in enumerate(threads)]
    for n in (2, 0, 1):
        with raises(50 + n):
            threads[n](outputs[n].numpy)
        threads[n](outputs[n].numpy)


def test_a_wait_for_the_device_raises_a_fault_that_nobody_has_and_its_thread_still_hears(device, threads):
    a, b, c = threads
    a(launch, bad())
    with raises():
        b(device.synchronize)
    b(device.synchronize), c(device.synchronize)
    with raises():
        a(device.synchronize)
    a(device.synchronize)


@pytest.mark.parametrize("a_has_heard", [True, False])
@pytest.mark.parametrize("way", ["view", "kernel", "assignment", "graph"])
def test_whoever_reads_what_came_of_a_fault_hears_of_it(device, threads, a_has_heard, way):
    a, b, c = threads
    earlier, spoiled = a(launch, GOOD), a(launch, bad())

    def pass_on():
        result = lw.zeros(ROWS, i32)
        if way == "view":
            result = spoiled[1:]
        elif way == "assignment":
            result[:] = spoiled
        else:
            with lw.Graph() if way == "graph" else contextlib.nullcontext() as graph:
                for _ in range(2):
                    copy.over(ROWS)(result, spoiled)
            if graph:
                graph.replay()
        return result

    if a_has_heard:
        with raises():
            a(device.synchronize)
    assert c(earlier.numpy).tolist() == SUMS
    with raises():
        c(b(pass_on).numpy)
    with contextlib.nullcontext() if a_has_heard else raises():
        a(device.synchronize)
    assert a(launch, GOOD, spoiled).numpy().tolist() == SUMS


@pytest.mark.needs("i64")
def test_a_fault_behind_a_pointer_reaches_other_threads(threads):
    @lw.kernel
    def write(target: lw.Ptr[i32], x: Array[i32]):
        target[0] = x[99]

    a, b, _ = threads
    target = lw.zeros(1, i32)
    a(write.over(1), target.address, lw.zeros(1, i32))
    for thread in b, a:
        with raises():
            thread(target.numpy)


def test_a_graphs_fault_is_its_replays(device, threads):
    a, b, _ = threads
    labels, first, second = lw.asarray(bad()), lw.zeros(ROWS, i32), lw.zeros(ROWS, i32)
    with lw.Graph() as inner:
        launch(labels, first)
        launch(GOOD, second)
    with lw.Graph() as graph:
        inner.replay()
    for _ in range(2):
        labels[:] = bad()
        a(graph.replay)
        labels[:] = GOOD
        a(graph.replay)
        assert b(lambda: launch(GOOD).numpy()).tolist() == SUMS
        with raises():
            a(first.numpy)
        assert a(first.numpy).tolist() == a(second.numpy).tolist() == SUMS


def test_an_earlier_fault_does_not_stop_a_kernels_children(device):
    @lw.kernel
    def parent(out: Array[i32], source: Array[i32]):
        copy.over(len(out))(out, source)

    launch(bad())
    parent.over(1)(out := lw.zeros(ROWS, i32), lw.asarray(GOOD))
    with raises():
        out.numpy()
    assert out.numpy().tolist() == GOOD.tolist()


@pytest.mark.heavy
def test_busy_threads_get_their_own_results_and_faults(device):
    def work(seed):
        rng = np.random.default_rng(seed)
        with device, lw.Stream() if seed % 2 else contextlib.nullcontext():
            for fails in rng.random(25) < 0.3:
                out = launch(bad(50 + seed) if fails else GOOD)
                with raises(50 + seed) if fails else contextlib.nullcontext():
                    assert out.numpy().tolist() == SUMS

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_more_threads_and_graphs_than_records():
    with lw.device("cpu", subgroup_size=4) as device:
        x, labels, out = lw.asarray(DATA), lw.asarray(GOOD), lw.zeros(ROWS, i32)
        for _ in range(report.RECORDS + 10):
            thread = threading.Thread(target=sum_rows[ROWS], args=(x, labels, out))
            thread.start(), thread.join()
        graphs = [lw.Graph() for _ in range(report.RECORDS + 10)]
        for graph in graphs:
            with graph:
                sum_rows[ROWS](x, labels, out)
        labels[:] = bad()
        for graph in graphs[0], graphs[-2], graphs[-1]:
            graph.replay()
            with raises():
                device.synchronize()
        assert launch(GOOD).numpy().tolist() == SUMS


@lw.kernel
def add_to_part(x: Array[i32], start: int):
    lw.atomic.add(x[start + lw.global_id()], 1)


@pytest.mark.heavy
@pytest.mark.parametrize("second_start", [0, 1024])
def test_threads_write_to_one_numpy_array(device, second_start):
    x, barrier = np.zeros(2048, np.int32), threading.Barrier(2)

    def work(start):
        with device:
            for _ in range(20):
                barrier.wait()
                add_to_part.over(1024)(x, start)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, (0, second_start)))
    assert x[::1024].tolist() == ([20, 20] if second_start else [40, 0]) and x.sum() == 40 * 1024


@pytest.mark.parametrize("step", [1, -1, 5])
def test_what_the_host_writes_during_a_launch_stays(device, monkeypatch, tmp_path, step):
    x = np.memmap(tmp_path / "shared", np.int32, "w+", shape=8 * abs(step))[::step]
    add_to_part.over(4)(x, 0)
    synchronize = device._runtime.synchronize
    monkeypatch.setattr(device._runtime, "synchronize", lambda: (x.__setitem__(7, 70), synchronize()))
    add_to_part.over(4)(x, 0)
    assert x.tolist() == [2, 2, 2, 2, 0, 0, 0, 70]


def test_the_default_device_follows_with(device):
    assert lw.device() is device
    with lw.device("cpu", subgroup_size=4) as other:
        assert lw.device() is other and lw.device(subgroup_size=8) is lw.device("cpu", subgroup_size=8)
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(lw.device).result() is lw.device("auto") is not other


FAULTY = """
import atexit, multiprocessing, sys, threading

atexit.register(print, "handlers ran")
unflushed = open(sys.argv[1], "w")
unflushed.write("kept")

@lw.kernel
def overreach(x: Array[i32]):
    x[5] = 1

def fault():
    overreach.over(1)(lw.zeros(1, i32))
"""


@pytest.mark.by_name
def test_a_fault_that_nothing_raised_fails_the_process_and_loses_nothing(device, tmp_path):
    script = processes.write(tmp_path / "script.py", FAULTY + "threading.Thread(target=fault).start()")
    process = processes.start(script, tmp_path / "file", LANEWISE_DEVICE=device.name)
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 120, errors
    assert errors.count("IndexError") == 1 and "Exception" not in errors
    assert output.strip() == "handlers ran" and (tmp_path / "file").read_text() == "kept"


@pytest.mark.by_name
@pytest.mark.parametrize("before", ["", "overreach.over(1)(lw.zeros(6, i32))"], ids=["first", "later"])
def test_a_fault_in_an_exit_handler_fails_the_process(device, tmp_path, before):
    script = processes.write(tmp_path / "script.py", f"{FAULTY}atexit.register(fault)\n{before}")
    process = processes.start(script, tmp_path / "file", LANEWISE_DEVICE=device.name)
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 120, errors
    assert errors.count("IndexError") == 1 and "Exception" not in errors


def test_a_workers_fault_is_the_workers_and_the_parents_is_not(tmp_path):
    ending = """
def wait():
    lw.device().synchronize()

if __name__ == "__main__":
    fault()
    for method in {"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}:
        for target, status in (fault, 120), (wait, 0):
            worker = multiprocessing.get_context(method).Process(target=target)
            worker.start(), worker.join()
            assert worker.exitcode == status, (method, target, worker.exitcode)
    try:
        wait()
    except IndexError:
        print("raised")
"""
    assert "raised" in processes.run(
        processes.write(tmp_path / "script.py", FAULTY + ending), tmp_path / "file"
    )
