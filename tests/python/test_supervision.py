"""Stray stores, hangs, signals and cool-downs, as a Python program meets them."""

import re

import numpy as np
import pytest
from sample_kernels import KERNELS, delay
from support import eventually, kill_worker, output_of, start_script

import outlive as ol


def test_a_read_beside_a_stray_store_never_gives_the_stray_value(fresh):
    code = """
    __global__ void scribble(volatile float* own, long long duration, volatile float* null) {
      for (const long long start = microseconds(); microseconds() - start < duration;)
        for (int i = 0; i < 1024; ++i) own[i] = 666;
      *null = 1;
    }"""
    scribble = fresh.compile(KERNELS + code, "scribble")
    own = fresh.alloc(1)
    victim = fresh.upload(np.float32([1, 2]))
    fresh.synchronize().result()
    crash = scribble(own, 500_000, None)
    with pytest.raises(TimeoutError):
        crash.result(timeout=0.1)
    with pytest.raises((ol.DeviceLostError, ol.StaleBufferError)):
        np.asarray(victim)
    with pytest.raises(ol.FaultError):
        crash.result()


def test_later_workers_find_the_card_though_it_has_been_hidden(open_device, monkeypatch):
    device = open_device(spares=0)
    weights = device.upload([1, 2], sealed=True)
    device.synchronize().result()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    kill_worker(device)
    assert weights.tolist() == [1, 2]


def test_a_hang_is_reported_and_a_restart_ends_it(open_device):
    device = open_device(stall_after=0.2)
    weights = device.upload([1, 2], sealed=True)
    device.synchronize().result()
    with device.job(label="a slow one") as hang:
        delay(device, 4)
    eventually(lambda: device.health().state == "stalled")
    health = device.health()
    assert health.oldest_job_label == "a slow one"
    assert health.oldest_job_age >= 0.2
    metrics = ol.metrics(device)
    assert 'label="a slow one"' in metrics
    assert float(re.search(r"^\w+oldest_job_age_seconds.* (.+)", metrics, re.M)[1]) >= 0.2
    device.restart()
    with pytest.raises(ol.RunLimitError, match="restarted"):
        hang.result()
    assert (weights + 1).tolist() == [2, 3]


def test_a_device_has_a_run_limit_of_its_own(open_device):
    with pytest.raises(ol.RunLimitError, match="300 ms"):
        delay(open_device(run_limit=0.3), 4).result()


def test_sealed_arrays_and_snapshots_are_readable_while_the_device_cools_down(open_device):
    device = open_device(max_restarts=0, cool_down=3600)
    host = np.arange(6, dtype=np.float32).reshape(2, 3)
    weights = device.upload(host, sealed=True)
    flags = device.upload([True, False], sealed=True)
    state = device.upload(host)
    snapshot = device.snapshot(state)
    device.synchronize().result()
    kill_worker(device)

    assert device.health().state == "failed"
    assert 0 < device.health().retry_in <= 3600
    np.testing.assert_array_equal(np.asarray(weights.T[::-1]), host.T[::-1])
    assert flags.tolist() == [True, False]
    snapshot.restore()
    np.testing.assert_array_equal(np.asarray(state), host)
    with pytest.raises(ol.DeviceFailedError, match="0 restarts"):
        np.asarray(weights + 1)

    device.restart()
    assert device.health().retry_in is None
    np.testing.assert_array_equal(np.asarray(weights + 1), host + 1)


def test_a_handler_reads_its_arrays_after_sigterm_to_the_whole_service(backend):
    script = f"""
    import signal
    device = ol.Device({backend!r})
    x = device.upload([1, 2])
    device.synchronize().result()
    signal.signal(signal.SIGTERM, lambda *_: print((x + 1).tolist(), device.health().generation))
    for task in os.listdir("/proc/self/task"):
        for child in open(f"/proc/self/task/{{task}}/children").read().split():
            os.kill(int(child), signal.SIGTERM)
    os.kill(os.getpid(), signal.SIGTERM)
    """
    assert output_of(start_script(script)) == "[2, 3] 0\n"
