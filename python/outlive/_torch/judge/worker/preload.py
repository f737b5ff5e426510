"""The fork server imports this, to do once what each worker would need seconds for.

Nothing here may start CUDA or leave a thread, since neither crosses a fork.
"""

import contextlib
import importlib
import importlib.util
import os
import threading


def _hash_triton() -> None:
    """The keys of Triton's cache hold a hash of its library, and the version of ptxas."""
    with contextlib.suppress(Exception):
        from triton.backends.nvidia import compiler
        from triton.runtime import cache

        cache.triton_key()
        compiler.get_ptxas_version(90)


def _build_triton_driver() -> None:
    """Triton compiles its driver from C. If that fails, each candidate is told why."""
    with contextlib.suppress(Exception):
        from triton.backends.nvidia import driver

        driver.CudaUtils()


def _preload() -> None:
    tasks = []
    if importlib.util.find_spec("triton") is not None:
        triton = importlib.import_module("triton")
        if os.environ.get("TRITON_INTERPRET") != "1":
            for name in ("triton.compiler.code_generator", "triton.experimental.gluon"):
                with contextlib.suppress(ImportError):  # Its first compilation would import them.
                    importlib.import_module(name)
            tasks = [threading.Thread(target=each) for each in (_hash_triton, _build_triton_driver)]
    for task in tasks:
        task.start()
    for name in (".reference", ".runner"):
        importlib.import_module(name, __package__)
    for task in tasks:
        task.join()
    if tasks:
        with contextlib.suppress(Exception):
            from triton.backends.nvidia import driver

            triton.runtime.driver.set_active(driver.CudaDriver())


_preload()
