"""Clang as the CPU's compiler. OUTLIVE_TEST_CLANG names another than `clang++`."""

import os
import shutil

import pytest
from support import output_of, start_script

import outlive as ol

CLANG = os.environ.get("OUTLIVE_TEST_CLANG", "clang++")

# scripts/setup installs it. A machine that only runs a build's tests on its GPU may lack it.
pytestmark = pytest.mark.skipif(
    os.environ.get("OUTLIVE_REQUIRE_GPU") == "1" and not shutil.which(CLANG), reason="no Clang"
)

EACH_KIND_OF_KERNEL = """
    import hashlib
    cpu = ol.Device("cpu", spares=0)
    host = np.random.default_rng(1).normal(size=(70, 300)).astype(np.float32)
    x = cpu.upload(host)
    assert ((x + 1).numpy() == host + 1).all()

    @ol.jit(numerics="exact")
    def plan(x):
        y = ol.tanh(x @ x.T / 100) * 1.1 + ol.exp(x[:, :70])
        return y, y.sum(axis=0), x.sum(axis=1)

    for each in (ol.exp(x), *plan(x)):
        print(hashlib.sha256(each.numpy().tobytes()).hexdigest())
"""


def test_clang_gives_the_bits_of_the_usual_compiler():
    with_clang = start_script(EACH_KIND_OF_KERNEL, launcher=["env", f"OUTLIVE_CXX={CLANG}"])
    assert output_of(with_clang) == output_of(start_script(EACH_KIND_OF_KERNEL))


def test_the_cache_tells_apart_two_compilers_of_one_name(tmp_path, monkeypatch):
    script = r"""
    code = '''__global__ void which(int* answer) {
    #ifdef __clang__
      atomicAdd(answer, 1);
    #endif
    }'''
    cpu = ol.Device("cpu", spares=0, cache_directory=sys.argv[1])
    answer = cpu.upload(np.int32([0]))
    cpu.compile(code, "which")(answer, block=3)
    print(answer.item())
    """
    compiler = tmp_path / "c++"
    monkeypatch.setenv("OUTLIVE_CXX", str(compiler))
    for real, answer in [("g++", "0\n"), (CLANG, "3\n")]:
        compiler.write_text(f'#!/bin/sh\nexec {real} "$@"\n')
        compiler.chmod(0o755)
        assert output_of(start_script(script, str(tmp_path / "cache"))) == answer


def test_a_null_store_faults_under_clang_too(monkeypatch):
    monkeypatch.setenv("OUTLIVE_CXX", CLANG)
    with ol.Device("cpu", spares=0) as cpu:
        kernel = cpu.compile("__global__ void bad() { *(int*)nullptr = 1; }", "bad")
        with pytest.raises(ol.FaultError):
            kernel().result()
