"""A baseline of the suites `compile` and `cpu`:  baseline.py TOOL DEVICE PROBLEM

TOOL is `pytorch`, `jax` or `first_step`, and then forms with a plus before each. `loop` and
`unrolled` take many steps in one call. On the CPU, PyTorch may be `eager` and have `one_thread`.

Standard input is a socket to the benchmark, and each answer is a line of JSON. The first tells of
the checked steps. Then each line that comes in is a number of steps, and its answer is their time.
"""

import json
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path


def answers(
    tool: str, device: str, path: Path, requests: Iterable[str]
) -> Iterator[dict[str, object]]:
    tool, *forms = tool.split("+")
    # The tools read these as they are imported, and one may be installed without the other.
    if tool == "jax":
        os.environ["JAX_PLATFORMS"] = device.partition(":")[0]
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if tool == "first_step":
        for variable in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"):
            os.environ[variable] = tempfile.mkdtemp(dir=path.parent)

    from problem import Trainer, read

    problem = read(path)
    trainer: Trainer
    if tool == "jax":
        import with_jax

        trainer = with_jax.Jitted(problem, device, forms)
    else:
        import with_pytorch

        if tool == "first_step":
            yield with_pytorch.first_step(problem, device)
            return
        if device == "cpu":
            trainer = with_pytorch.OnCpu(problem, "eager" not in forms, "one_thread" in forms)
        else:
            trainer = with_pytorch.InCudaGraph(problem, device, "unrolled" in forms)
    yield {"title": trainer.title, "losses": trainer.losses, "peak_bytes": trainer.peak_bytes}
    for request in requests:
        start = time.perf_counter()
        trainer.run(int(request))
        yield {"seconds": time.perf_counter() - start}


def main() -> None:
    tool, device, path = sys.argv[1:]
    # Compilers that this process starts must not hold the socket open, should it crash.
    requests, replies = open(os.dup(0)), open(os.dup(0), "w", buffering=1)  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        for answer in answers(tool, device, Path(path), requests):
            print(json.dumps(answer, allow_nan=False), file=replies)
    except Exception as error:
        traceback.print_exc()
        print(json.dumps({"error": f"{type(error).__name__}: {error}"[:500]}), file=replies)


if __name__ == "__main__":
    main()
