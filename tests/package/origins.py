"""Starts each of NVIDIA's libraries on the GPU, and requires that all were mapped from wheels."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hiding import LIBRARY, is_in_wheel

import outlive as ol

STARTED = ["blas", "blaslt", "dnn", "fft", "solver", "sparse", "collective"]
EXPECTED = (
    "cudart nvrtc nvrtc-builtins nvJitLink cublas cublasLt cufft cusolver cusparse cudnn nccl"
)


def mapped_by(pid):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    paths = {Path(line[line.index("/") :]) for line in lines if "/" in line}
    return {path for path in paths if LIBRARY.match(path.name)}


def mapped_by_compilers():
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            parent = int((process / "stat").read_text().rpartition(")")[2].split()[1])
            if parent == os.getpid() and b"--nvrtc" in (process / "cmdline").read_bytes():
                found |= mapped_by(process.name)
        except OSError:
            pass  # It has ended.
    return found


def watch_a_compiler(device):
    """A compiler's process is short-lived, so this compiles until it has seen one whole."""
    with ThreadPoolExecutor(1) as pool:
        for attempt in range(50):
            code = f"#include <cuda_fp16.h>\n__global__ void k(__half* x) {{ *x = {attempt}; }}"
            compiled, found = pool.submit(device.compile, code, "k"), set()
            while not compiled.done():
                found |= mapped_by_compilers()
                time.sleep(0.002)
            compiled.result()
            if any("builtins" in path.name for path in found):
                return found
    sys.exit("No compiler's process was seen.")


def main():
    print("Outlive is", Path(ol.__file__).parent)
    with ol.Device("cuda", spares=0, libraries=STARTED) as device:
        processes = {
            "compiler": watch_a_compiler(device),
            "worker": mapped_by(device.health().worker_pid),
            "caller": mapped_by(os.getpid()),
        }
    problems = []
    for process, paths in processes.items():
        for path in sorted(paths):
            print(f"{process:9}{path}")
            if not is_in_wheel(path):
                problems.append(f"The {process} maps {path}, which is in no wheel.")
    names = {path.name.partition(".so")[0] for path in processes["worker"]}
    problems += [f"The worker lacks lib{n}." for n in EXPECTED.split() if f"lib{n}" not in names]
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main()
