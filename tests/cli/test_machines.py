"""`outlive info`, and the warning of "auto", on machines that lack something or are broken."""

import ctypes
import json
import os
import re
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["OUTLIVE_BUILD"])
STAND_IN = BUILD / "lib/stand-in"
needs_cuda = unittest.skipUnless(STAND_IN.is_dir(), "this build has no CUDA backend")

# Like the real one, it lacks functions that CUDA 13 has brought.
DRIVER_570 = """
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int* version) { *version = 12080; return 0; }
int cuGetErrorName(int error, const char** name) { return 1; }
int cuGetErrorString(int error, const char** meaning) { return 1; }
"""
HANG = """
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
void hang(void) {
  FILE* file = fopen(getenv("HUNG"), "w");
  fprintf(file, "%d\\n", getpid());
  fclose(file);
  sleep(100);
}
"""
CRASH = """
#include <signal.h>
#include <stdio.h>
__attribute__((constructor)) void crash(void) { puts("last words"); fflush(0); raise(SIGKILL); }
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rsplit(")")[-1].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class OnAMachine(unittest.TestCase):
    """Each test has a folder, which holds the stand-in's settings and leads the loader's path."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        self.environment = {
            **os.environ,
            "STAND_IN_DRIVER": str(self.folder),
            "HUNG": str(self.folder / "hung"),
            "LD_LIBRARY_PATH": f"{self.folder}:{STAND_IN}:{os.environ.get('LD_LIBRARY_PATH', '')}",
            "CUDA_MPS_PIPE_DIRECTORY": str(self.folder),
        }
        for name in ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"):
            self.environment.pop(name, None)

    def set(self, **settings):
        for name, value in settings.items():
            (self.folder / name).write_text(f"{value}\n")

    def library(self, name, code):
        command = ["c++", "-shared", "-fPIC", "-xc", "-", "-o", self.folder / name]
        subprocess.run(command, input=code, text=True, check=True)

    def driver_570(self):
        self.library("libcuda.so.570.86.15", DRIVER_570)
        (self.folder / "libcuda.so.1").symlink_to("libcuda.so.570.86.15")

    def without_cuda(self):
        path = self.environment["LD_LIBRARY_PATH"]
        self.environment["LD_LIBRARY_PATH"] = f"{BUILD / 'lib/without-cuda'}:{path}"
        self.environment["OUTLIVE_WORKER"] = str(BUILD / "lib/outlive/outlive-worker")

    def outlive(self, *arguments, **variables):
        return subprocess.run(
            [BUILD / "bin/outlive", *arguments],
            env={**self.environment, **variables},
            capture_output=True,
            text=True,
            timeout=200,
            check=False,
        )


class Info(OnAMachine):
    def text(self, *flags, **variables):
        done = self.outlive("info", *flags, **variables)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def fields(self, *flags, **variables):
        """The devices and the components by name, and each library's entry of the manifest."""
        info = json.loads(self.text("--json", *flags, **variables))
        return (
            {each["name"]: each for each in info["devices"]},
            {each["name"]: each for each in info["components"]},
            {(each["backend"], each["library"]): each for each in info["manifest"]},
        )

    def test_each_component_has_a_version_and_a_file_or_else_a_cure(self):
        _, components, _ = self.fields()
        for name in ("worker", "C++ compiler", "OpenBLAS", "SQLite", "MPI"):
            self.assertEqual(components[name]["status"], "ready", components[name])
        for name, component in components.items():
            with self.subTest(name):
                if component["status"] == "ready":
                    self.assertRegex(component["version"], r"\d+\.\d+")
                    self.assertTrue(Path(component["path"]).exists())
                else:
                    self.assertTrue(component["problem"] and component["cure"])
        major, minor, patch = map(int, components["SQLite"]["version"].split("."))
        number = ctypes.CDLL(components["SQLite"]["path"]).sqlite3_libversion_number()
        self.assertEqual(1000 * (1000 * major + minor) + patch, number)
        self.assertIn("libmpi", components["MPI"]["path"])
        # NVIDIA's installers put the version into a file's name, which checks how we decode it.
        for name in ("cuBLAS", "cuFFT", "cuSOLVER", "cuDNN", "NCCL"):
            component = components.get(name, {})
            if named := re.search(r"\.so\.(\d+\.\d+\.\d+)", component.get("path") or ""):
                self.assertEqual(component["version"], named[1])

    @needs_cuda
    def test_the_driver_the_compute_mode_and_mps_are_shown(self):
        self.set(cards=2, COMPUTE_MODE=3)
        text = self.text()
        self.assertRegex(text, r"(?m)^cuda:0 +Stand-in 0 +8192 MiB +9\.0 +exclusive_process +off$")
        self.assertRegex(text, r"(?m)^NVIDIA driver +CUDA 13\.\d+ +/.*/stand-in/libcuda\.so\.1$")
        self.assertRegex(text, r"(?m)^NVML +13\.580\.1\.2 ")
        self.assertRegex(text, r"(?m)^cuda:1: .*no spares.*nvidia-smi -c DEFAULT")

        self.set(COMPUTE_MODE=2, MPS_ENABLED=1)
        gpu = self.fields()[0]["cuda:1"]
        self.assertEqual((gpu["compute_mode"], gpu["mps"]), ("prohibited", True))
        self.assertRegex(" ".join(gpu["notes"]), "cannot be opened.*nvidia-smi -c DEFAULT.*MPS")
        self.assertEqual(list(self.folder.glob("contexts-*")), [])

    @needs_cuda
    def test_each_card_that_cannot_be_opened_says_why(self):
        self.set(cards=2, COMPUTE_CAPABILITY_MAJOR=7)
        reason = r"has compute capability 7\.0, and CUDA 13 needs at least 7\.5"
        self.assertRegex(self.text(), rf"(?m)^cuda:1: it cannot be opened: cuda:1 {reason}")
        self.assertRegex(self.outlive("drill").stderr, reason)

    @needs_cuda
    def test_an_old_driver_is_named_with_its_cure(self):
        self.driver_570()
        text = self.text()
        self.assertRegex(text, r"(?m)^NVIDIA driver +570\.86\.15, CUDA 12\.8 ")
        self.assertRegex(text, r"(?m)^cuda: .*serves CUDA 12\.8.*install driver 580")
        self.assertNotRegex(text, r"(?m)^cuda:0 ")

    @needs_cuda
    def test_a_build_without_cuda_says_so_and_asks_for_no_cuda_library(self):
        self.without_cuda()
        devices, components, manifest = self.fields()
        self.assertEqual(list(devices), ["cpu"])
        self.assertEqual(components["NVIDIA driver"]["status"], "ready")
        self.assertNotIn("cuBLAS", components)
        self.assertEqual(manifest["cuda", "blas"]["status"], "not_compiled")

    def test_libraries_that_crash_or_are_damaged_cost_only_their_own_rows(self):
        self.library("libcuda.so.1", CRASH)
        self.library("libopenblas.so.0", CRASH)
        (self.folder / "libsqlite3.so.0").write_text("not a library")
        devices, components, manifest = self.fields()
        self.assertEqual(list(devices), ["cpu"])
        for name in ("NVIDIA driver", "OpenBLAS", "SQLite"):
            self.assertEqual(components[name]["status"], "broken")
            self.assertIn("install", components[name]["cure"])
        self.assertIn("killed by SIGKILL (last words)", components["OpenBLAS"]["problem"])
        self.assertIn("NVIDIA driver was killed", manifest["cuda", "memory"]["reason"])
        self.assertEqual(manifest["cpu", "blas"]["status"], "failed_to_start")
        self.assertEqual(manifest["cpu", "fft"]["status"], "ready")
        self.assertEqual(components["MPI"]["status"], "ready")

    @needs_cuda
    def test_a_driver_that_hangs_is_given_up(self):
        hangs = DRIVER_570.replace("12080", "13000").replace(
            "{ return 0; }", "{ hang(); return 0; }"
        )
        self.library("libcuda.so.1", HANG + hangs)
        text = self.text("--timeout", "3")
        self.assertRegex(text, r"(?m)^cuda: .*NVIDIA driver did not answer within.*nvidia-smi")
        self.assertRegex(text, r"(?m)^cpu +\d+ x ")
        self.assertTrue(has_ended(int((self.folder / "hung").read_text())))

    def test_ending_the_command_leaves_no_process_that_hangs(self):
        self.library(
            "libcuda.so.1", HANG.replace("void hang", "__attribute__((constructor)) void f")
        )
        hung = self.folder / "hung"
        with subprocess.Popen([BUILD / "bin/outlive", "info"], env=self.environment) as command:
            self.assertTrue(eventually(lambda: hung.exists() and hung.read_text()))
            command.terminate()
        self.assertTrue(eventually(lambda: has_ended(int(hung.read_text()))))

    def test_a_compiler_must_compile_and_not_only_start(self):
        # Without a worker no library is loaded, which makes these runs short.
        self.environment["OUTLIVE_WORKER"] = str(self.folder / "absent")
        compiler = self.folder / "compiler"
        for script, status, words in (
            (None, "missing", "No such file"),
            ('[ "$1" = --version ] || { echo "what is C++20?"; exit 1; }', "broken", "C++20?"),
            ("sleep 100", "broken", "did not answer"),
        ):
            if script:
                compiler.write_text(f"#!/bin/sh\n{script}\n")
                compiler.chmod(0o700)
            timeout = "0.2" if "answer" in words else "30"
            _, components, _ = self.fields("--timeout", timeout, OUTLIVE_CXX=str(compiler))
            self.assertEqual(components["C++ compiler"]["status"], status)
            self.assertIn(words, components["C++ compiler"]["problem"])
            self.assertIn("OUTLIVE_CXX", components["C++ compiler"]["cure"])

    def test_what_is_absent_gets_the_command_that_installs_it(self):
        self.environment.pop("OUTLIVE_CXX", None)
        text = self.text(PATH=str(self.folder))
        self.assertRegex(text, r"(?m)^C\+\+ compiler +missing +.*install .*(g|gcc-c)\+\+$")
        self.assertRegex(text, r"(?m)^cpu +jit +launch .* failed_to_start ")

    def test_a_missing_worker_is_named_in_plain_text(self):
        text = self.text(OUTLIVE_WORKER="/no/such\x1b[2J\nworker")
        self.assertRegex(text, r"(?m)^worker +broken +unset OUTLIVE_WORKER$")
        self.assertRegex(text, r"(?m)^cpu: .*/no/such \[2J worker")


@needs_cuda
class Auto(OnAMachine):
    def warning(self, *flags, **variables):
        """What a command says that is left to choose its device, and gets the CPU."""
        done = self.outlive("drill", "--requests=1", "--faults=0", "--json", *flags, **variables)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(json.loads(done.stdout)["device"], "cpu")
        return done.stderr

    def assert_warns(self, pattern, **variables):
        self.assertRegex(self.warning(**variables), rf"\Aoutlive: warning: .*{pattern}.*\n\Z")

    def test_an_old_driver(self):
        self.driver_570()
        self.assert_warns(r"570\.86\.15\) serves CUDA 12\.8.*needs CUDA 13; install driver 580")
        done = self.outlive("drill", "--device", "cuda")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, r"\Aoutlive: the NVIDIA driver.*install driver 580.*\n\Z")

    def test_a_driver_that_does_not_start(self):
        for error, pattern in (
            (803, r"stand-in/libcuda\.so\.1, does not match the kernel's module.*sudo reboot"),
            (804, "sudo reboot.*cuda-compat"),
            (802, "nvidia-fabricmanager"),
            (805, "nvidia-cuda-mps-control"),
            (999, "modprobe nvidia_uvm"),
            (100, "NO_DEVICE.*(modprobe nvidia|nvidia-smi -L)"),
            (304, "dmesg"),
        ):
            with self.subTest(error):
                self.set(cuInit=error)
                self.assert_warns(pattern)

    def test_a_build_without_cuda(self):
        self.without_cuda()
        self.assert_warns("made without the CUDA toolkit; build it again.*OUTLIVE_CUDA=ON")
        self.assertEqual(self.warning(CUDA_VISIBLE_DEVICES=""), "")

    def test_a_gpu_that_is_named_but_absent(self):
        self.assert_warns('CUDA_VISIBLE_DEVICES is "7"', CUDA_VISIBLE_DEVICES="7")

    def test_silence_where_the_user_chose_the_cpu(self):
        for _ in ("a driver that works", "one that does not"):
            for hidden in ("", "-1", "NoDevFiles"):
                self.assertEqual(self.warning(CUDA_VISIBLE_DEVICES=hidden), "")
            self.assertEqual(self.warning("--device=cpu"), "")
            self.set(cuInit=803)
        self.assertEqual(self.warning(NVIDIA_VISIBLE_DEVICES="none"), "")

    @unittest.skipIf(Path("/dev/nvidiactl").exists(), "this machine has an NVIDIA driver")
    def test_silence_without_a_driver(self):
        self.set(cuInit=34, cuDriverGetVersion=34)  # As the toolkit's stub answers.
        self.assertEqual(self.warning(), "")
        (self.folder / "libcuda.so.1").write_text("not a library")
        self.assertEqual(self.warning(), "")
        self.without_cuda()
        self.assertEqual(self.warning(), "")


if __name__ == "__main__":
    unittest.main()
