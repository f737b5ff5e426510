"""The warning of "auto", and the limits of a container."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import output_of, start_script

import outlive as ol

STAND_IN = Path(ol.__file__).parents[2] / "lib/stand-in"
MIB = 1 << 20


@pytest.fixture
def mismatched_driver(tmp_path, monkeypatch):
    if not STAND_IN.is_dir():
        pytest.skip("only a build tree with CUDA has the stand-in for the driver")
    (tmp_path / "cuInit").write_text("803")
    monkeypatch.setenv("STAND_IN_DRIVER", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_IN), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def test_auto_gives_one_python_warning_at_the_line_of_the_user(mismatched_driver):
    script = """
        import warnings
        warnings.simplefilter("error")
        ol.devices()
        ol.Device("cpu", spares=0).close()
        try:
            ol.Device()
        except RuntimeWarning:
            print("raised")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            print(ol.zeros(1).device.name, ol.Device("auto", spares=0).name)
        for each in caught:
            print(each.category.__name__, each.filename, each.message)
    """
    raised, names, warning = output_of(start_script(script)).splitlines()
    assert (raised, names) == ("raised", "cpu cpu")
    assert warning.startswith('RuntimeWarning <string> the device "auto" is the CPU')
    assert "does not match" in warning and "sudo reboot" in warning


def test_auto_is_silent_where_the_gpus_are_hidden(mismatched_driver, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert output_of(start_script("print(ol.Device(spares=0).name)")) == "cpu\n"


@pytest.fixture
def container(tmp_path):
    """A launcher whose process reads the limits 512 MiB and half a core.

    They are plain files in a mount namespace of its own, so no real cgroup is made or changed.
    """
    for name, content in {
        "memory.max": 512 * MIB,
        "memory.limit_in_bytes": 512 * MIB,
        "memory.current": 112 * MIB,
        "memory.usage_in_bytes": 112 * MIB,
        "cpu.max": "50000 100000",
        "cpu.cfs_quota_us": 50000,
        "cpu.cfs_period_us": 100000,
    }.items():
        (tmp_path / name).write_text(f"{content}\n")
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    places = [place for _, place, kind, *_ in mounts if kind in ("cgroup", "cgroup2")]
    script = "".join(f'mount --bind "$0" "{place}" && ' for place in places) + 'exec "$@"'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(tmp_path)]
    if (
        not places
        or subprocess.run([*launcher, "true"], capture_output=True, check=False).returncode
    ):
        pytest.skip("this machine has no cgroups, or allows no mount namespace")
    return launcher


def test_a_containers_memory_limit_is_heeded(container):
    script = """
        import json, subprocess
        cpu = ol.Device("cpu", spares=0)
        print(cpu.info.total_memory >> 20, cpu.load().free_memory >> 20)
        print(*(int(float(line.split()[1])) >> 20 for line in ol.metrics(cpu).splitlines()
                if line.startswith("outlive_memory_limit_bytes") and "managed" not in line))
        try:
            cpu.alloc(600 << 20, "uint8")
        except ol.OutOfMemoryError:
            print("refused")
        info = subprocess.check_output([sys.executable, "-m", "outlive", "info", "--json"])
        print(json.dumps(json.loads(info)["devices"][-1]))
    """
    *lines, cpu = output_of(start_script(script, launcher=container)).splitlines()
    assert lines == ["512 400", "384 384", "refused"]
    assert json.loads(cpu)["model"].startswith("1 x ")
    memory, time = json.loads(cpu)["notes"]
    assert "512" in memory and "1 core" in time


def test_a_quota_of_one_core_starts_no_more_threads_than_a_mask_of_one(container, monkeypatch):
    if len(os.sched_getaffinity(0)) == 1:
        pytest.skip("this process has only one core")
    for name in ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    script = """
        if sys.argv[1] == "mask":
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        cpu = ol.Device("cpu", spares=0, streams=1)
        x = cpu.upload(np.ones((512, 512), np.float32))
        assert np.asarray(ol.jit(lambda x: x + 1)(x) @ x)[0, 0] == 1024
        tasks = f"/proc/{cpu.health().worker_pid}/task"
        names = [open(f"{tasks}/{task}/comm").read().strip() for task in os.listdir(tasks)]
        print(names.count("outlive-helper"), len(names))
    """
    masked = output_of(start_script(script, "mask"))
    assert output_of(start_script(script, "quota", launcher=container)) == masked
    free = output_of(start_script(script, "free"))
    helpers, threads = map(int, free.split())
    assert helpers == int(ol.devices()[-1].model.split()[0]) - 1
    assert helpers == 0 or threads > int(masked.split()[1]) + helpers
