import threading

import numpy as np
import pytest
from sample_kernels import delay, store
from support import eventually, kill_worker

import outlive as ol


def test_a_fault_costs_one_request(fresh):
    w = fresh.upload(np.eye(2) * 2, sealed=True)
    ordinary = fresh.upload([1.0, 2.0])
    states = []
    store(fresh, fresh.alloc(1))
    fresh.synchronize().result()
    with fresh.watch(lambda health: states.append(health.state)):
        delay(fresh)
        crash = store(fresh, None)
        answers = []
        for value in range(10):
            with fresh.job() as job:
                answers.append((fresh.upload([[value, 1.0]]) @ w).download())
            assert job.replayable
        with pytest.raises(ol.FaultError) as caught:
            crash.result()
        assert (caught.value.kind, caught.value.may_have_run) == ("fault", True)
        assert [each.result().tolist() for each in answers] == [[[2 * n, 2]] for n in range(10)]
        eventually(lambda: states[:2] == ["restarting", "ready"])
    assert fresh.health().generation > 0 and isinstance(fresh.health().last_error, ol.Error)
    with pytest.raises(ol.StaleBufferError):
        ordinary.numpy()
    assert "StaleBufferError" in repr(ordinary)
    ordinary[...] = 5
    assert ordinary.tolist() == [5, 5]


def test_a_snapshot_brings_arrays_back(fresh):
    x, y = fresh.upload([1.0, 2.0]), fresh.upload([3])
    snapshot = fresh.snapshot(x, {"y": y})
    x += 1
    snapshot.update().result()
    x += 1
    kill_worker(fresh)
    assert isinstance(x.synchronize().exception(), ol.Error)
    snapshot.restore()
    assert (x.tolist(), y.tolist()) == ([2, 3], [3])


def test_time_limits(fresh):
    x = fresh.alloc(1)
    delay(fresh, 0).result()
    with fresh.job(run_limit=0.1) as slow:
        delay(fresh, 3, x)
    with fresh.job(deadline=0.001) as late:
        x[...] = 1
    assert isinstance(late.exception(), ol.DeadlineExceededError)
    assert isinstance(slow.exception(), ol.RunLimitError)


def test_a_wait_can_time_out_and_a_job_be_cancelled(open_device):
    device = open_device(spares=0, close_timeout=0)
    slow = delay(device, 3)
    with pytest.raises(TimeoutError):
        slow.result(timeout=0.01)
    assert not slow.done() and slow.cancel() and not slow.cancel()
    assert isinstance(slow.exception(), ol.CancelledError)


def test_a_full_queue_holds_callers_back(open_device):
    device = open_device(spares=0, queue_limit=2, close_timeout=0)
    x = device.alloc((), np.int32)
    delay(device, touched=x)
    for _ in range(50):
        x += 1
    assert x.item() == 50
    delay(device, 3, x), delay(device, 3, x)
    with device.job(deadline=0.01) as late:
        x += 1
    assert isinstance(late.exception(), ol.DeadlineExceededError)


def test_a_job_says_why_it_cannot_be_replayed(device):
    x = device.upload([1.0])
    with device.job(label="tail") as job:
        x + 1
        assert not job.replayable and not job.done()
    assert job.why_not_replayable and job.result() is None


def test_a_job_cannot_wait_for_itself(device):
    x = device.upload([1.0])
    with device.job() as job:
        x += 1
        y = x * 2
        answer = y.download()
        for wait in [x.numpy, y.item, answer.result, answer.exception, job.result, y.synchronize]:
            with pytest.raises(ol.WouldDeadlockError):
                wait()
        with pytest.raises(ol.InvalidArgumentError, match="inside another"), device.job():
            pass
        assert "WouldDeadlockError" in repr(y)
        outcomes = []
        other = threading.Thread(target=lambda: outcomes.extend([x.item(), repr(y)]))
        other.start()
        other.join()
    assert outcomes[0] == 1 and "WouldDeadlockError" in outcomes[1]
    assert (answer.result().tolist(), y.item()) == ([4], 4)


def test_a_job_whose_block_raises_does_nothing(device):
    x = device.upload([1.0])
    with pytest.raises(KeyError), device.job() as job:
        x += 1
        tail = (x * 2)[:]
        answer = tail.download()
        raise KeyError
    assert x.item() == 1 and job.done()
    for use in [tail.numpy, lambda: tail + 1, lambda: tail[None] @ tail[None], answer.result]:
        with pytest.raises(ol.CancelledError, match="never submitted"):
            use()


def test_threads_have_jobs_of_their_own(device):
    w = device.upload(np.eye(3), sealed=True)
    answers = {}

    def serve(number):
        for turn in range(30):
            with device.job():
                answers[number, turn] = (
                    device.upload(np.full((1, 3), turn)) @ w + number
                ).download()

    threads = [threading.Thread(target=serve, args=(n,)) for n in range(4)]
    [each.start() for each in threads], [each.join() for each in threads]
    assert len(answers) == 120
    assert all((each.result() == sum(key)).all() for key, each in answers.items())


def test_a_graph_runs_only_when_launched(device):
    x, other = device.upload([1.0, 2.0]), device.upload([5.0, 6.0])
    with device.record() as graph:
        y = 2 * x
    assert y.tolist() == [0, 0] and len(graph) == 1 and "digraph" in graph.dot()
    graph.launch().result()
    assert y.tolist() == [2, 4]
    with device.job() as job:
        assert graph.rebind([(x, other)]).launch() is job
    assert y.tolist() == [10, 12]


def test_the_device_decides_loops_and_branches(device):
    x, more = device.upload(1), device.upload(True)
    with device.record() as double:
        x *= 2
        more[...] = x < 100
    with device.record() as negate:
        x *= -1
    double.launch_while(more)
    double.launch_if(more, otherwise=negate)
    assert x.item() == -128
    more[...] = True
    assert isinstance(double.launch_while(more, max_turns=3).exception(), ol.NumericalError)


def test_kernels_take_arrays_numbers_and_records(device):
    code = """
    struct Line { float slope; int offset; };
    template <class T>
    __global__ void apply(T* x, T* y, Line line, double extra, int count) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < count) y[i] = line.slope * x[i] + line.offset + extra + BONUS;
    }"""
    kernel = device.compile(code, "apply<float>", options=["-DBONUS=100"])
    line = np.array((2, 10), [("slope", np.float32), ("offset", np.int32)])[()]
    y = device.alloc(3)
    with device.job() as job:
        x = device.upload(np.float32([1, 2, 3]))
        kernel(ol.in_(x), ol.out(y), line, 0.5, np.int64(3), grid=2, block=(2, 1))
    assert job.replayable and y.tolist() == [112.5, 114.5, 116.5]
    with pytest.raises(ValueError, match="takes f64, but was given f32"):
        kernel(x, y, line, np.float32(1), 3)
    with pytest.raises(ValueError, match="uploaded first"):
        kernel(np.ones(3), y, line, 0.5, 3)
    with pytest.raises(ol.CompileError, match="BONUS"):
        device.compile(code, "apply<float>")


def test_arrays_move_between_devices(device):
    with ol.Device("cpu", spares=0) as cpu:
        moved = cpu.upload(device.upload([[1, 2], [3, 4]]).T, np.float32, sealed=True)
        assert (moved.device, moved.sealed, moved.tolist()) == (cpu, True, [[1, 3], [2, 4]])
    with pytest.raises(ol.ClosedError):
        moved.numpy()


def test_kernels_share_no_static_variable_of_a_template(device):
    source = """
        template <class T>
        __device__ T pick(int i) { static T table[2] = {%d, 0}; return table[i]; }
        __global__ void k(int* y, int i) { *y = pick<int>(i); }"""
    kernels, y = [device.compile(source % n, "k") for n in (1, 2)], device.alloc(1, ol.int32)
    for n, kernel in enumerate(kernels, 1):
        kernel(y, 0, grid=1, block=1)
        assert y.item() == n
