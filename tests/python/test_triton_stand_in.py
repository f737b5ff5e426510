"""Whole launches of Triton kernels, over the stand-in for the driver, so with no GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import outlive as ol

STAND_IN = Path(ol.__file__).parents[2] / "lib/stand-in"


def test_launches_over_the_stand_in(tmp_path):
    """A process can load only one driver, so those tests run in another."""
    pytest.importorskip("triton")
    if not (STAND_IN / "libcuda.so.1").exists():
        pytest.skip("this build has no stand-in")
    (tmp_path / "record_launches").write_text("1")
    libraries = os.pathsep.join(filter(None, [str(STAND_IN), os.environ.get("LD_LIBRARY_PATH")]))
    environment = os.environ | {"STAND_IN_DRIVER": str(tmp_path), "LD_LIBRARY_PATH": libraries}
    environment.pop("CUDA_VISIBLE_DEVICES", None)
    tests = Path(__file__).with_name("triton_over_stand_in.py")
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", tests]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
