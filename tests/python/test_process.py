"""Outlive among threads, coroutines, signals, forks and the interpreter's exit."""

import asyncio
import gc
import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading

import pytest
from sample_kernels import delay, store
from support import ROOT, eventually, output_of, start_script

import outlive as ol


def is_running(process):
    try:
        with open(f"/proc/{process}/stat") as status:
            return status.read().rsplit(")")[-1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_importing_starts_nothing_and_loads_no_driver():
    script = """
    import threading
    print(threading.active_count(), open(f"/proc/self/task/{os.getpid()}/children").read().split())
    print("libcuda" in open("/proc/self/maps").read(), {"scipy", "asyncio"} & set(sys.modules))
    """
    assert output_of(start_script(script)) == "1 []\nFalse set()\n"


def test_other_threads_run_during_a_wait(device):
    slow = delay(device, 3)
    waiting = threading.Event()
    # Were the lock held, nothing could cancel it, and the wait would end well.
    other = threading.Thread(target=lambda: waiting.wait() and slow.cancel())
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        waiting.set()
        assert isinstance(slow.exception(), ol.CancelledError)
    finally:
        sys.setswitchinterval(interval)
    other.join()


def test_await_lets_the_loop_run(open_device):
    fresh = open_device(close_timeout=0)

    async def main():
        x = fresh.upload([1.0])
        delay(fresh, 0.1, x)
        reading = asyncio.ensure_future(x + 1)
        await asyncio.sleep(0)
        with fresh.job() as job:
            answer = (fresh.upload([3.0]) * 2).download()
        assert [(await reading).tolist(), await job, (await answer).tolist()] == [[2], None, [6]]
        with pytest.raises(ol.FaultError):
            await store(fresh, None)
        slow = delay(fresh, 4)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.shield(slow), 0.001)
        assert slow.cancel()  # Nothing had resolved it.

    asyncio.run(main())


def test_a_callback_that_raises_is_logged_and_stops_no_other(device, caplog):
    heard = threading.Event()
    done = device.alloc(1).download()
    done.add_done_callback(lambda _: 1 / 0)
    done.result()
    done.add_done_callback(lambda future: future.result() == 0 and heard.set())
    assert heard.wait(60)
    eventually(lambda: "ZeroDivisionError" in caplog.text)


WAITS = {
    "result": "x[0].numpy()",
    "queue": "[delay(gpu, 0, x) for _ in range(99)]",
    "queue for a barrier": "[gpu.synchronize() for _ in range(99)]",
    "download in parts": "x.numpy()",
    "upload in parts": "x[...] = np.ones(x.shape, x.dtype)",
    "queue for a pattern": "[delay(gpu, 0, x) for _ in range(8 - gpu.load().queue_depth)];"
    " ol.sparse.csr(gpu, (1, 1))",
    "transfer": "[other.upload(x[: 4 << 20]) for _ in range(99)]",
    "memory": "del x; gpu.alloc(200 << 20, np.uint8)",
    "another process": "import socket; ends = socket.socketpair(); gpu.receive(ends[0])",
    "staging in a job": "with gpu.job(): x[:40 << 20].download()",
}


def interrupt(process):
    process.stdout.readline()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.3)
    process.send_signal(signal.SIGINT)


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(backend, wait):
    process = start_script(
        f"""
        from sample_kernels import delay
        limits = dict(queue_limit=8, memory_limit=256 << 20, pinned_limit=64 << 20)
        gpu = ol.Device(sys.argv[1], spares=0, close_timeout=0, **limits)
        other = ol.Device("cpu", spares=0, close_timeout=0)
        x = gpu.alloc(80 << 20, np.uint8)
        x[0].numpy()
        first = delay(gpu, 4, x)
        x[: 30 << 20].download()  # It holds nearly half of the pinned memory.
        try:
            print(flush=True)
            {WAITS[wait]}
        except KeyboardInterrupt:
            print("interrupted", first.done(), gpu.health().state)
        """,
        backend,
    )
    interrupt(process)
    assert output_of(process) == "interrupted False ready\n"


def test_a_download_that_was_given_up_keeps_nothing_and_can_be_repeated(backend):
    script = """
    from sample_kernels import delay
    from support import eventually
    gpu = ol.Device(sys.argv[1], spares=0, pinned_limit=16 << 20)
    host = np.arange(8 << 20, dtype=np.int32)
    x = gpu.upload(host)
    delay(gpu, 3, x)
    try:
        print(flush=True)
        x.numpy()
    except KeyboardInterrupt:
        print(np.array_equal(x.numpy(), host))
    del x
    eventually(lambda: gpu.load().in_use == 0)
    """
    process = start_script(script, backend)
    interrupt(process)
    assert output_of(process) == "True\n"


def test_ctrl_c_in_close_ends_the_work_and_the_worker(backend):
    script = """
    from sample_kernels import delay
    gpu = ol.Device(sys.argv[1], spares=0, close_timeout=60)
    delay(gpu, 0).result()
    worker, work = gpu.health().worker_pid, delay(gpu, 4)
    try:
        print(flush=True)
        gpu.close()
    except KeyboardInterrupt:
        print(type(work.exception()).__name__, os.path.exists(f"/proc/{worker}"))
    """
    process = start_script(script, backend)
    interrupt(process)
    assert output_of(process) == "ClosedError False\n"


def test_ctrl_c_ends_the_wait_for_a_first_worker(tmp_path, monkeypatch):
    started, worker = tmp_path / "started", tmp_path / "worker"
    worker.write_text(f"#!/bin/sh\ntouch '{started}'\nexec sleep 150\n")
    worker.chmod(0o755)
    monkeypatch.setenv("OUTLIVE_WORKER", str(worker))
    script = """
    try:
        ol.Device("cpu", spares=0)
    except KeyboardInterrupt as interrupt:
        del os.environ["OUTLIVE_WORKER"]
        print(interrupt.__context__, ol.Device("cpu", spares=0).upload(3).item())
    """
    process = start_script(script)
    eventually(started.exists)
    process.send_signal(signal.SIGINT)
    assert output_of(process) == "None 3\n"


def test_ctrl_c_ends_the_wait_for_a_plan(tmp_path, monkeypatch):
    started, release, compiler = (tmp_path / name for name in ("started", "release", "c++"))
    compiler.write_text(
        f"""#!/bin/sh
        case "$*" in *-shared*)
            touch '{started}'
            timeout 150 sh -c "until [ -e '{release}' ]; do sleep 0.05; done"
        esac
        exec c++ "$@"
        """
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("OUTLIVE_CXX", str(compiler))
    script = """
    import signal, threading
    from support import eventually
    def interrupt():  # A signal that another thread takes does not wake the one that waits.
        eventually(lambda: os.path.exists(sys.argv[3]))
        signal.raise_signal(signal.SIGINT)
    cpu = ol.Device("cpu", spares=0, cache_directory=sys.argv[1])
    double = ol.jit(lambda x: 2 * x, device=cpu)
    threading.Thread(target=interrupt).start()
    try:
        double(1.0)
    except KeyboardInterrupt:
        open(sys.argv[2], "w").close()
        print("interrupted", double(2.0).item())
    """
    process = start_script(script, str(tmp_path / "cache"), str(release), str(started))
    assert output_of(process) == "interrupted 4.0\n"


def test_a_forked_child_is_refused_and_harms_nothing(backend):
    script = """
    import asyncio, warnings
    from sample_kernels import delay
    warnings.simplefilter("ignore", DeprecationWarning)
    gpu = ol.Device(sys.argv[1], spares=0)
    x = gpu.upload([1.0, 2.0], sealed=True)
    batcher = ol.Batcher(gpu, lambda y: y * x, [0.0, 0.0], sizes=[1])
    watching = gpu.watch(print)
    slow = delay(gpu, 0.5)
    if os.fork() == 0:
        for use in [x.numpy, lambda: x + 1, gpu.health, lambda: batcher.submit([1, 1])]:
            try:
                use()
            except ol.ClosedError as error:
                print("forked" in str(error))
        with ol.Device("cpu", spares=0) as own:
            print(ol.asarray([3]).device is own, asyncio.run(asyncio.wait_for(own.upload([3]), 60)))
        sys.exit()
    print(os.wait()[1], batcher.submit([2, 2]).result(), slow.result(), gpu.health().generation)
    watching.close()
    """
    assert output_of(start_script(script, backend)) == "True\n" * 4 + "True [3]\n0 [2. 4.] None 0\n"


def test_leaving_with_work_in_flight_is_clean(backend):
    script = """
    import threading
    from sample_kernels import delay
    gpu = ol.Device(sys.argv[1], close_timeout=0.05)
    x = gpu.alloc(2)
    batcher = ol.Batcher(gpu, lambda y: y + 1, [0.0], sizes=[1])
    gpu.watch(lambda health: None)

    def keep_on(work):
        while True:
            try:
                work()
            except ol.ClosedError:
                pass

    for work in [x.numpy, lambda: x + 1, lambda: batcher.submit([1]).result()]:
        threading.Thread(target=keep_on, args=(work,), daemon=True).start()
    delay(gpu, 4, x).add_done_callback(lambda future: None)
    print(gpu.health().worker_pid)
    """
    worker = int(output_of(start_script(script, backend)))
    eventually(lambda: not is_running(worker))


@pytest.mark.parametrize(
    "work",
    [
        "trainer().run(9, lambda *_: stay())",
        "trainer().run(10**9, lambda *_: inside.set())",
        "trainer(lambda step: stay())",
        "ol.Batcher(gpu, lambda y: stay() if len(y) == 2 else y, [0.0], sizes=[1, 2])",
    ],
)
def test_leaving_with_a_daemon_thread_in_a_callback_is_clean(backend, work):
    script = f"""
    import threading, time
    from outlive import nn
    gpu = ol.Device(sys.argv[1], spares=0)
    inside = threading.Event()

    def stay():
        inside.set()
        while True:
            time.sleep(0.001)

    def trainer(rate=0.1):
        return nn.Trainer(lambda: nn.Linear("l", 1, 1)(ol.ones(1)).sum(), nn.Sgd(rate), device=gpu)

    def work():
        try:
            {work}
        except ol.ClosedError:
            pass

    class Slow:  # Keeps the interpreter ending until the thread has asked for the lock.
        def __del__(self, sleep=time.sleep):
            sleep(0.2)

    sys.slow = Slow()
    threading.Thread(target=work, daemon=True).start()
    print(inside.wait(100))
    """
    assert output_of(start_script(script, backend)) == "True\n"


def test_a_device_lives_as_long_as_its_arrays(backend):
    x = ol.Device(backend, spares=0).upload([1])
    worker = x.device.health().worker_pid
    with x.device.job():
        answer = (x + 1).download()
    del x
    assert answer.result().tolist() == [2] and is_running(worker)
    del answer
    gc.collect()
    eventually(lambda: not is_running(worker))


def test_a_device_reports_on_itself(open_device, caplog, tmp_path):
    journal = tmp_path / "work.db"
    device = open_device(spares=0, label='a "b"', trace=8, log=True, journal=journal)
    with caplog.at_level(logging.INFO, "outlive"):
        with device.job(label="singular"):
            ol.linalg.inv(device.alloc((2, 2)))
        eventually(lambda: "singular" in caplog.text)
    device.upload([1.0]).numpy()
    assert device.load().bytes_downloaded == 8 and device.info in ol.devices()
    assert any(each.served and ol.float64 in each.dtypes for each in device.manifest())
    assert r'"a \"b\""' in ol.metrics(device)
    assert "singular" in [
        each["name"] for each in json.loads(ol.perfetto_trace(device))["traceEvents"]
    ]
    device.close()
    command = [sys.executable, "-m", "outlive", "replay", os.fspath(journal)]
    assert "singular" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="tpu"):
        ol.Device("tpu")
    with pytest.raises(TypeError, match="spares cannot be 'two'"):
        ol.Device("cpu", spares="two")
    with pytest.raises(ValueError, match="'cublas', and must be one of 'memory'"):
        ol.Device("cpu", libraries=["cublas"])


def test_each_kind_of_error_has_a_class():
    header = (ROOT / "include/outlive/error.hpp").read_text()
    kinds = re.findall(r"^  (\w+), +///<", header, re.MULTILINE)
    classes = [each for each in vars(ol).values() if isinstance(each, type)]
    errors = [each for each in classes if issubclass(each, ol.Error) and each is not ol.Error]
    assert sorted(each.kind for each in errors) == sorted(kinds)
