"""Where cmake/Cuda.cmake takes headers from, on imitations of machines and of NVIDIA's wheels."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

MODULE = Path(__file__).resolve().parents[2] / "cmake/Cuda.cmake"
PINNED = set(re.findall(r"\b((?:nvidia|cutensor)_\w+)-([\d.]+)", MODULE.read_text()))
TOOLKIT = re.search(r"set\(cuda_headers (.*?)\)", MODULE.read_text(), re.S)[1].split()
NAMES = ["CUDA", "CUDNN", "CUDNN_FRONTEND", "NCCL"]

PROJECT = f"""
cmake_minimum_required(VERSION 3.25)
project(outlive NONE)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_FIND_LIBRARY_SUFFIXES .so)
list(APPEND CMAKE_MODULE_PATH ${{PROJECT_SOURCE_DIR}})
set(OUTLIVE_CUDA ON)
set(OUTLIVE_NVIDIA_WHEELS AUTO CACHE STRING "")
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)  # These two hide what this machine has.
set(CMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH OFF)
include("{MODULE}")
if(OUTLIVE_HAS_CUDA)
  foreach(name {" ".join(NAMES)})
    message(STATUS "${{name}} is in ${{OUTLIVE_${{name}}_INCLUDE}}")
  endforeach()
endif()
"""


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    for name, version in PINNED:
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            about = f"{name}-{version}.dist-info"
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            wheel.writestr(f"{about}/METADATA", metadata)
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
            wheel.writestr(f"nvidia/cu13/include/{name}.h", "")
            wheel.writestr(f"nvidia/cu13/lib/{name}.so", "")
    return folder


class Machine:
    def __init__(self, root, index):
        self.root, self.index, self.wheels = root, index, root / "build/wheels"
        self.options = ["-DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON"]
        write(root / "CMakeLists.txt", PROJECT)
        # Finding a toolkit asks for this, which would take a compiler and seconds.
        write(root / "FindThreads.cmake", "add_library(Threads::Threads INTERFACE IMPORTED)")

    def add_driver(self):
        write(self.root / "driver/libcuda.so.1")

    def add_toolkit(self, release="13.0", headers=TOOLKIT):
        toolkit = self.root / "toolkit"
        nvcc = f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.1'\n"
        write(toolkit / "bin/nvcc", nvcc).chmod(0o755)
        for file in ["lib64/libcudart.so", *(f"include/{h}" for h in ["cuda_runtime.h", *headers])]:
            write(toolkit / file)
        self.options = [f"-DCUDAToolkit_ROOT={toolkit}"]
        return toolkit / "include"

    def configure(self, *options):
        """Returns the folder of each library's headers."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith("CUDA")}
        environment = kept | {
            "LD_LIBRARY_PATH": str(self.root / "driver"),
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.index),
        }
        command = ["cmake", "-GNinja", "-S.", "-Bbuild/release"]
        command += [f"-DPython_EXECUTABLE={sys.executable}", *self.options, *options]
        done = subprocess.run(
            command, cwd=self.root, env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(" ".join(done.stderr.split()))
        return {n: Path(at) for n, at in re.findall(r"-- (\w+) is in (.+)", done.stdout)}

    def unpacked(self):
        return {each.name.partition("-")[0] for each in self.wheels.glob("*.dist-info")}


@pytest.fixture
def machine(tmp_path, index):
    return Machine(tmp_path / "a checkout", index)


def test_a_stock_toolkit_gets_cudnn_and_nccl_from_wheels(machine):
    toolkit = machine.add_toolkit()
    write(toolkit / "cudnn.h")  # It is too old to serve.
    write(toolkit / "cudnn_version.h", "#define CUDNN_MAJOR 8\n")
    assert machine.configure() == {
        "CUDA": toolkit,
        "CUDNN": machine.wheels / "nvidia/cudnn/include",
        "CUDNN_FRONTEND": machine.wheels / "include",
        "NCCL": machine.wheels / "nvidia/nccl/include",
    }
    assert machine.unpacked() == {"nvidia_cudnn_cu13", "nvidia_cudnn_frontend", "nvidia_nccl_cu13"}


def test_what_the_machine_has_is_not_fetched(machine):
    toolkit = machine.add_toolkit()
    write(toolkit / "cudnn.h")
    write(toolkit / "cudnn_version.h", "#define CUDNN_MAJOR 9\n")
    write(toolkit / "nccl.h", "#define NCCL_MAJOR 2\n")
    found = machine.configure()
    assert found["CUDNN"] == found["NCCL"] == toolkit
    assert machine.unpacked() == {"nvidia_cudnn_frontend"}


@pytest.mark.parametrize("toolkit", [None, {"release": "12.8"}, {"headers": ["cuda.h"]}])
def test_a_driver_without_a_whole_toolkit_gets_headers_and_libraries(machine, toolkit):
    machine.add_driver()
    if toolkit:
        machine.add_toolkit(**toolkit)
    found = machine.configure()
    assert list(found) == NAMES and found["CUDA"] == machine.wheels / "nvidia/cu13/include"
    assert (found["CUDA"] / "nvidia_cublas.h").exists()
    assert (machine.wheels / "nvidia/cu13/lib/nvidia_cublas.so").exists()

    machine.index = machine.root  # A second run needs no wheel.
    assert machine.configure() == found


def test_without_a_driver_only_pip_gets_them_and_keeps_no_library(machine):
    assert machine.configure() == {} and not machine.unpacked()
    found = machine.configure("-DSKBUILD=2")
    assert list(found) == NAMES and (found["CUDA"] / "nvidia_cublas.h").exists()
    assert not list(machine.root.rglob("nvidia_*.so"))


def test_a_failed_download_names_the_way_round_it(machine):
    machine.add_driver()
    machine.index = machine.root
    with pytest.raises(RuntimeError, match="could not download.*-DOUTLIVE_NVIDIA_WHEELS=NEVER"):
        machine.configure()
    assert machine.configure("-DOUTLIVE_NVIDIA_WHEELS=NEVER") == {}
