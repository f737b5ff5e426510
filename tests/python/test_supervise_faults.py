"""A supervised target through faults, and the processes behind it."""

import concurrent.futures
import contextlib
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from supervised_samples import IDS, Model, local_result, supervise
from support import eventually, kill_worker, output_of, start_script

import outlive as ol
from outlive._torch.remote import ForkServer


@pytest.fixture(scope="module")
def safe(backend):
    with supervise(Model(), backend, warm_up=(IDS,), max_restarts=100) as opened:
        yield opened


FAULTS = {
    "store_into_weights": ((), ol.FaultError),
    "store_to_null": ((), ol.FaultError),
    "crash": ((), ol.FaultError),
    "sleep": ((60,), ol.RunLimitError),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_fails_its_call_alone_and_costs_one_worker(safe, backend, name):
    arguments, error = FAULTS[name]
    wanted = local_result(Model(), backend, IDS)
    before, load = safe.device.health().generation, safe.device.load()
    earlier = safe.submit(IDS)
    bad = getattr(safe, name).with_options(run_limit=0.5 if arguments else None).submit(*arguments)
    later = [safe.submit(IDS) for _ in range(3)]
    with pytest.raises(error, match=rf"(?s)calls Model.{name}.*supervised_samples.py.* in {name}"):
        bad.result()
    assert all(torch.equal(each.result(), wanted) for each in [earlier, *later])
    assert safe.device.health().generation == before + 1
    assert safe.device.load().in_use == load.in_use


def test_a_token_out_of_range_fails_its_call_alone(safe, backend):
    before = safe.device.health().generation
    with pytest.raises(ol.FaultError if backend == "cuda" else IndexError):
        safe(torch.tensor([[50]]))
    assert torch.equal(safe(IDS), local_result(Model(), backend, IDS))
    assert safe.device.health().generation == before + (backend == "cuda")


def test_a_fault_that_the_target_swallows_still_fails_its_call(safe):
    def swallow(model):
        try:
            model.store_into_weights()
        except RuntimeError:
            return "fine"

    with pytest.raises(ol.FaultError, match="store into a parameter"):
        safe.run(swallow)


def test_the_next_worker_finds_the_memory_that_the_lost_one_held(backend):
    if backend == "cpu":
        pytest.skip("there the next worker always waits for the last one's end")

    def take(model, size):
        model.calls.new_empty(size, dtype=torch.uint8)
        time.sleep(0.3)

    with supervise(Model(), backend, spares=1) as safe:
        eventually(lambda: safe.device.health().warm_spares == 1)
        size = safe.run(lambda _: torch.cuda.mem_get_info()[0]) * 55 // 100
        safe.run(take, size)
        bad, good = safe.store_to_null.submit(), safe.run.submit(take, size)
        assert isinstance(bad.exception(), ol.FaultError) and good.exception() is None


def test_each_worker_has_its_own_buffers_and_has_warmed_up(safe):
    kill_worker(safe.device)
    assert safe.count() == 1
    safe(IDS)
    assert safe.count() == 2
    kill_worker(safe.device)
    assert safe.count() == 1


def test_a_call_whose_worker_is_killed_runs_again_with_the_same_draws(safe, tmp_path):
    def die_once(model, path):
        drawn = torch.rand_like(model.scale).tolist()
        if not path.exists():
            path.write_text(repr(drawn))
            os.kill(os.getpid(), signal.SIGKILL)
        return drawn

    assert repr(safe.run(die_once, tmp_path / "first")) == (tmp_path / "first").read_text()


def test_a_call_that_always_ends_its_worker_fails_alone(safe):
    bad, good = safe.run.submit(lambda _: os._exit(3)), safe.submit(IDS)
    assert isinstance(bad.exception(), ol.DeviceLostError) and good.exception() is None


def test_arrays_go_stale_unless_they_are_sealed(safe):
    ordinary, sealed = (safe.device.upload(IDS.numpy(), sealed=each) for each in (False, True))
    with pytest.raises(ol.FaultError):
        safe.run(lambda _, x: x.zero_().sum().item(), sealed)
    assert torch.equal(safe(sealed), safe(IDS))
    with pytest.raises(ol.StaleBufferError):
        safe(ordinary)


def test_restart_ends_a_call_that_hangs_and_tells_where(safe):
    safe.count()
    hanging = safe.sleep.submit(60)
    eventually(lambda: safe.device.health().oldest_job_label == "Model.sleep")
    safe.device.restart()
    with pytest.raises(ol.RunLimitError, match="in sleep"):
        hanging.result()


@pytest.mark.parametrize("way", ["raises", "faults"])
def test_behind_a_batcher_only_the_poisoned_request_fails(safe, backend, way):
    def serve(model, ids):
        if (ids == 49).any():
            model.store_into_weights() if way == "faults" else 1 / 0
        return model(ids)

    requests = [np.full(5, each) for each in (1, 2, 49, 3)]
    with ol.Batcher(
        safe.device, lambda ids: safe.run(serve, ids)[:, -1], requests[0], sizes=[1, 4], delay=60
    ) as batcher:
        futures = [batcher.submit(each) for each in requests]
        error = futures.pop(2).exception()
        assert isinstance(error, ol.FaultError if way == "faults" else ol.RemoteError)
        assert "in serve" in str(error)
        for future, token in zip(futures, (1, 2, 3), strict=True):
            wanted = local_result(Model(), backend, torch.full((1, 5), token))[0, -1]
            np.testing.assert_array_equal(future.result(), wanted)


def test_a_batcher_tries_the_target_on_its_examples(safe):
    def invert(_, x):
        assert x.all()
        return 1 / x

    with ol.Batcher(safe.device, lambda x: safe.run(invert, x), 2.0, sizes=[2]) as batcher:
        assert batcher.submit(4.0).result() == 0.25


def test_a_warm_up_may_outlast_the_run_limit_and_its_failure_is_raised(backend):
    with supervise(Model(), backend, spares=0, run_limit=0.2, warm_up=lambda m: m.sleep(0.4)):
        pass
    with pytest.raises(TypeError, match="forward"):
        supervise(Model(), backend, spares=0, warm_up={"wrong": IDS})
    with pytest.raises(ol.FaultError, match="warm-up of Model"):
        supervise(Model(), backend, spares=0, warm_up=Model.crash)
    with pytest.raises(ol.RunLimitError, match="in sleep"):
        supervise(Model(), "cpu", spares=0, start_timeout=2, warm_up=lambda m: m.sleep(60))


def test_a_spare_that_cannot_warm_up_never_serves(tmp_path):
    def warm_up(_):
        assert not (tmp_path / "broken").exists(), "no more warm-ups"

    with supervise(Model(), "cpu", spares=0, warm_up=warm_up, cool_down=0.05) as safe:
        (tmp_path / "broken").touch()
        kill_worker(safe.device)
        with pytest.raises(ol.DeviceFailedError, match="no more warm-ups"):
            safe(IDS)
        (tmp_path / "broken").unlink()
        eventually(lambda: safe.device.health().state == "ready")
        assert safe(IDS).shape == (2, 5, 50)


def count_children(parent):
    count = 0
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            count += f"PPid:\t{parent}\n" in status.read_text()
    return count


def test_many_faults_lose_nothing_and_leak_nothing():
    wanted = local_result(Model(), "cpu", IDS)

    def client(number):
        if number % 10 == 0:
            return isinstance(safe.store_into_weights.submit().exception(), ol.FaultError)
        return torch.equal(safe(IDS), wanted)

    def holdings():
        eventually(lambda: safe.device.health().warm_spares == 2)
        children = count_children(safe.run(lambda _: os.getppid()))
        safe.device.trim()
        return np.array([len(os.listdir("/proc/self/fd")), children, safe.device.load().in_use])

    with supervise(Model(), "cpu") as safe, concurrent.futures.ThreadPoolExecutor(4) as pool:
        before = holdings()
        assert all(pool.map(client, range(200)))
        assert safe.device.health().generation == 20
        eventually(lambda: all(holdings() <= before))


# These have no PyTorch, so their fork servers start at once.


def test_a_function_without_pytorch_gets_the_devices_own_arrays(backend):
    script = """
        import importlib.util
        on_gpu = sys.argv[1] == "cuda"
        if on_gpu and not importlib.util.find_spec("cupy"):
            sys.exit()
        xp = __import__("cupy") if on_gpu else np

        def scale(x, by):
            assert isinstance(x, xp.ndarray) and "torch" not in sys.modules
            x *= xp.asarray(by)
            return x + 1

        with ol.supervise(scale, sys.argv[1], spares=0) as safe:
            x = safe.device.upload([1.0, 2.0])
            assert safe(x, np.array([3.0, 4.0])).tolist() == [4, 9] and x.tolist() == [3, 8]
            with ol.Batcher(safe.device, lambda batch: safe(batch, 2.0), 0.0) as batcher:
                assert batcher.submit(4.0).result() == 9
        assert not {"torch", "triton"} & set(sys.modules)
    """
    output_of(start_script(script, backend))


def test_a_new_fork_server_takes_the_place_of_a_dead_one(backend):
    with ol.supervise(os.getppid, backend, spares=1) as safe:
        first = safe()
        os.kill(first, signal.SIGKILL)
        eventually(lambda: safe.device.health().generation > 0)
        assert safe() not in (first, 1)


def is_gone(pid):
    status = Path(f"/proc/{pid}/status")
    try:
        return "State:\tZ" in status.read_text()
    except OSError:
        return True


@pytest.mark.parametrize("ending", ["safe.close()", "", "os.kill(os.getpid(), 9)"])
def test_no_process_outlives_the_caller(ending):
    process = start_script(f"""
        import subprocess
        def family():
            return os.getpid(), os.getppid(), subprocess.Popen(["sleep", "60"]).pid
        safe = ol.supervise(family, "cpu")
        print(*safe(), flush=True)
        {ending}
    """)
    pids = process.communicate(timeout=60)[0].split()
    assert len(pids) == 3
    eventually(lambda: all(map(is_gone, pids)))


def test_workers_outlast_service_signals_and_their_children_do_not():
    def end_a_child():
        import subprocess

        child = subprocess.Popen(["sleep", "60"])
        child.terminate()
        return os.getpid(), os.getppid(), child.wait()

    with ol.supervise(end_a_child, "cpu", spares=0) as safe:
        *pids, status = safe()
        for pid in pids:
            os.kill(pid, signal.SIGTERM)
        time.sleep(0.05)
        assert status == -signal.SIGTERM and safe() == (*pids, status)


def test_a_child_that_the_target_forks_ends_as_it_would_anywhere():
    def fork_and_crash():
        if (child := os.fork()) == 0:
            os.abort()
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    with supervise(fork_and_crash, "cpu", spares=0) as safe:
        assert safe() == -signal.SIGABRT and safe.device.health().generation == 0


def test_workers_import_only_what_the_target_needs_and_draw_their_own_numbers():
    with ol.Supervised(eval, device="cpu", server=ForkServer(["numpy.random"])) as safe:
        assert not safe("'torch' in __import__('sys').modules")
        draw = "__import__('numpy').random.rand()"
        first = safe(draw)
        kill_worker(safe.device)
        assert safe(draw) != first


def test_a_module_may_supervise_its_own_function_as_it_is_imported(tmp_path):
    (tmp_path / "service.py").write_text(
        "import outlive as ol\n"
        "def helper(x): return x + 1\n"
        "def answer(x): return helper(x) * 2\n"
        "safe = ol.supervise(answer, 'cpu', spares=0)\n"
    )
    script = """
        sys.path.insert(0, sys.argv[1])
        import service
        assert service.safe(1) == 4
        assert ol.supervise(service.helper, "cpu", spares=0)(1) == 2
    """
    output_of(start_script(script, tmp_path))


def test_a_module_that_starts_cuda_as_it_is_imported_works(backend, tmp_path):
    if backend == "cpu":
        pytest.skip("it needs a driver")
    (tmp_path / "eager.py").write_text(
        "import ctypes\nassert ctypes.CDLL('libcuda.so.1').cuInit(0) == 0\ndef one(): return 1\n"
    )
    script = """
        sys.path.insert(0, sys.argv[1])
        import eager
        assert ol.supervise(eager.one, "cuda", spares=0)() == 1
    """
    output_of(start_script(script, tmp_path))


def test_the_caller_has_no_cuda_context(backend):
    if backend == "cpu":
        pytest.skip("it needs a driver")
    script = """
        import ctypes, torch
        with ol.supervise(torch.nn.Linear(2, 2), "cuda", spares=0) as safe:
            assert safe(torch.ones(2)).shape == (2,)
            flags, active = ctypes.c_uint(), ctypes.c_int()
            driver = ctypes.CDLL("libcuda.so.1")
            state = driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(active))
            assert (state, active.value) == (0, 0)
    """
    output_of(start_script(script))
