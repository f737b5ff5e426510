"""What Triton makes of our arguments. This compiles for GPUs, and needs none."""

import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import triton_kernels as kernels
from support import ALL, COMPLEX, output_of, start_script
from triton_kernels import own_triton_cache, tl, triton  # noqa: F401

import outlive as ol
from outlive._device.triton import arguments, compiler


@pytest.fixture(scope="module")
def cpu():
    with ol.Device("cpu", spares=0) as opened:
        yield opened


@pytest.fixture(scope="module")
def x(cpu):
    return cpu.alloc((64, 64))


def variant(kernel, *given, architecture=90, **keywords):
    return compiler.specialise(kernel, architecture, arguments.adapted(given), keywords)[0]


def stored(kernel, *given, **keywords):
    slots = variant(kernel, *given, **keywords).slots
    return [each.title.split()[-1] for each in slots if each.stored and each.type[0] in "*t"]


def test_the_cpu_refuses(cpu):
    with pytest.raises(ol.UnsupportedError, match="needs a GPU"):
        cpu.triton(kernels.add)


def test_a_variant_is_shared_by_what_triton_treats_alike(x):
    aligned = variant(kernels.put, x, 32)
    assert variant(kernels.put, x[1:][:, 4:], np.int64(48)) is aligned
    assert variant(kernels.put, ol.out(x[::-1]), value=-16) is aligned
    others = [variant(kernels.put, *each) for each in [(x[:, 1:], 32), (x, 33), (x, 1)]]
    assert len({aligned, *others}) == 4
    assert [each.type for each in others[2].slots] == ["*fp32"]


def test_alignment_is_that_of_the_memory_and_not_of_the_array(x):
    inner = ol.Array._of(x.device, x[0, 1:]._view)
    assert arguments.adapted(inner).data_ptr() % 16 == 4
    assert arguments.adapted(inner[3:]).data_ptr() % 16 == 0


def test_constexprs_that_python_calls_equal_stay_apart(x):
    @triton.jit
    def constant(target, VALUE: tl.constexpr):
        tl.store(target, VALUE)

    assert len({variant(constant, x, each) for each in (1, 1.0, True)}) == 3


def test_each_dtype_has_tritons_name(cpu):
    bind = compiler._Variants(kernels.put, 90).bind
    found = [
        bind(arguments.adapted(cpu.alloc(1, each)), 0)[1][0][0]
        for each in ALL
        if each not in COMPLEX
    ]
    names = "fp32 fp64 fp16 i8 u8 i32 u32 i64 u64 u1 bf16 fp8e4nv fp8e5"
    assert found == ["*" + each for each in names.split()]
    with pytest.raises(ol.UnsupportedError, match="no dtype complex64"):
        arguments.adapted(cpu.alloc(1, np.complex64))


@triton.jit
def swapped_in_a_loop(a, b, c, count):
    p, q, r = a, b, c
    for _ in range(count):
        tl.store(p, tl.load(r))
        p, q, r = q + 1, p, r + 1


@triton.jit
def chosen(a, b, c, d, e, flag):
    if flag:
        tl.store(a, 0.0)
        p, q = b, d
    else:
        p, q = c, e
    tl.store(p, tl.load(tl.where(flag, q, q + 2)))


@triton.jit
def after_a_while(a, b, c):
    p, q = a, c
    while tl.load(q) > 0:
        p, q = b, q + 1
    tl.store(p, 1.0)


@triton.jit
def through_integers(a, b, c, d):
    tl.store((a.to(tl.int64) + 4).to(tl.pointer_type(tl.float32)), tl.load(d))
    tl.store(b.to(tl.pointer_type(tl.int64)), c.to(tl.int64))


@triton.jit
def in_assembly(a, b):
    code: tl.constexpr = "st.global.f32 [$1], $2; mov.b32 $0, 0;"
    tl.inline_asm_elementwise(
        code, "=r,l,r", [a.to(tl.int64), tl.load(b).to(tl.int32)], tl.int32, False, 1
    )


@triton.jit(noinline=True)
def apart(target, value):
    tl.store(target, value)


@triton.jit
def in_a_call(a, b):
    apart(a, tl.load(b))


@triton.jit
def after_a_return(a, b, flag):
    if flag:
        return
    tl.store(a + tl.load(b).to(tl.int32), 1.0)


def test_the_ir_tells_what_may_be_stored_to(cpu, x):
    assert stored(kernels.add, x, x, x, 64) == ["total"]
    assert stored(kernels.histogram, *[cpu.alloc(4, np.int32)] * 2, 4, 32) == ["bins"]
    assert stored(swapped_in_a_loop, x, x, x, 5) == ["a", "b"]
    assert stored(chosen, x, x, x, x, x, True) == ["a", "b", "c"]
    assert stored(after_a_while, x, x, x) == ["a", "b"]
    assert stored(through_integers, x, x, x, x) == ["a", "b", "c"]
    assert stored(in_assembly, x, x) == stored(in_a_call, x, x) == ["a"]
    assert stored(after_a_return, x, x, False) == ["a"]


@pytest.mark.parametrize("architecture", [80, 90])
def test_descriptors_are_followed_with_and_without_tensor_maps(x, architecture):
    tiles = ol.TensorMap(x, (16, 32))
    assert stored(kernels.double_tiles, tiles, tiles, architecture=architecture) == ["target"]
    assert stored(kernels.double_own_tiles, x, x, 64, 64, 16, architecture=architecture) == ["y"]


def test_without_the_ir_all_counts_as_stored(x, monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_STORE_BINARY_ONLY", "1")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assert stored(triton.jit(kernels.add.fn), x, x, x, 64) == ["x", "y", "total"]


def test_a_kernel_is_told_of_its_own_target(x):
    @triton.jit
    def for_hopper(target):
        tl.static_assert(tl.target_info.cuda_capability_geq(9), "an older card")

    before = triton.runtime.driver._active
    variant(for_hopper, x)
    with pytest.raises(ol.CompileError, match="an older card"):
        variant(for_hopper, x, architecture=80)
    assert triton.runtime.driver._active is before


def test_gluon_compiles_too(x):
    from triton.experimental import gluon
    from triton.experimental.gluon import language as gl

    @gluon.jit
    def copy(source, target):
        gl.store(target, gl.load(source))

    assert stored(copy, x, x) == ["target"]


@triton.jit
def uneven(x):
    tl.store(x + tl.arange(0, 3), 0.0)


@triton.jit
def calls_uneven(x):
    uneven(x)


LIMIT = tl.constexpr(3)


@triton.jit
def reads_a_global(x):
    tl.store(x, LIMIT)


def test_errors_name_their_cause(x, monkeypatch):
    with pytest.raises(ol.CompileError, match=r"(?s)calls_uneven.*tl.arange\(0, 3\).*power of 2"):
        variant(calls_uneven, x)
    with pytest.raises(ol.CompileError, match="2048 threads.*reduce num_warps"):
        variant(kernels.put, x, 2, num_warps=64)
    for given, keywords, words in [
        ((x,), {}, "put: missing 1 required positional argument: 'value'"),
        ((x, 2), {"num_wraps": 4}, "num_wraps"),
        ((x, 2), {"num_warps": 3}, "power of 2"),
        ((x, 2**64), {}, "too large"),
        ((x, [1]), {}, "list"),
        ((np.ones(3), 2), {}, "ndarray; Device.upload"),
        ((x[0, 0], 2), {}, "copy of one element"),
        ((ol.out(2), 2), {}, "cannot take a int"),
        ((ol.TensorMap(x[:, 1:], (16, 16)), 2), {}, "16-byte aligned"),
        ((ol.TensorMap(x, 16), 2), {}, "an extent for each axis"),
        ((ol.TensorMap(x, (16, 16), "bytes64"), 2), {}, "chooses the swizzle"),
    ]:
        with pytest.raises(ol.InvalidArgumentError, match=words):
            variant(kernels.put, *given, **keywords)
    variant(reads_a_global, x)
    monkeypatch.setattr(sys.modules[__name__], "LIMIT", tl.constexpr(4))
    with pytest.raises(ol.InvalidArgumentError, match="global LIMIT has changed"):
        variant(reads_a_global, x)


def test_threads_share_one_variant_which_ends_with_its_kernel(x):
    kernel = triton.jit(kernels.put.fn)
    with ThreadPoolExecutor(4) as pool:
        found = {each for each in pool.map(lambda _, k=kernel: variant(k, x, 32), range(8))}
    assert len(found) == 1
    watched = weakref.ref(found.pop())
    del kernel
    triton.jit(kernels.put.fn)  # Triton 3.9 keeps the latest function of each name.
    gc.collect()
    assert watched() is None


def test_a_triton_that_cannot_be_driven_is_refused(x, monkeypatch):
    monkeypatch.setattr(compiler, "slots_of", lambda *_: [])
    with pytest.raises(ol.UnsupportedError, match="cannot drive Triton .* 4 parameters, not 2"):
        variant(triton.jit(kernels.put.fn), x, 32)
    monkeypatch.setattr(triton, "__version__", "3.5.1")
    with pytest.raises(ol.UnsupportedError, match="cannot drive Triton 3.5.1; install"):
        ol._device.triton._launching.__wrapped__()


def test_importing_outlive_does_not_import_triton():
    assert output_of(start_script("print('triton' in sys.modules)")) == "False\n"
