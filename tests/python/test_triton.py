"""Triton kernels on a GPU, against NumPy. Each test is of one feature."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import triton_kernels as kernels
from sample_kernels import delay
from support import assert_close, assert_same
from triton_kernels import blocks, own_triton_cache, tl, triton, tuned_increment  # noqa: F401

import outlive as ol

pytestmark = pytest.mark.parametrize("backend", ["cuda"], indirect=True)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def whole(*shape, seed=0, dtype=np.float16):
    """Small integers, whose sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


@pytest.fixture
def hopper(device):
    if device.info.compute_capability < (9, 0):
        pytest.skip("no clusters")
    return device


@pytest.mark.parametrize(("start", "count"), [(0, 4096), (1, 4096), (4, 1001), (3, 1), (0, 0)])
def test_vectors_add_from_any_offset(device, start, count):
    a, b = normal(5000), normal(5000, seed=1)
    x, y, total = device.upload(a), device.upload(b, sealed=True), device.alloc(5000)
    device.triton(kernels.add)[blocks](x[start:], y, total[start:], count, BLOCK=1024).result()
    expected = np.zeros_like(a)
    expected[start : start + count] = a[start : start + count] + b[:count]
    assert_same(total, expected)


@pytest.mark.parametrize("dtype", [ol.float16, ol.bfloat16, ol.float64, ol.int8, ol.int64])
def test_dtypes(device, dtype):
    a = whole(300, dtype=dtype)
    x, total = device.upload(a), device.alloc(300, dtype)
    device.triton(kernels.add)[blocks](x, x, total, 300)
    assert_same(total, a + a)


def test_numbers(device):
    ints, floats = device.alloc(6, np.int64), device.alloc(4, np.float64)
    device.triton(kernels.numbers)[1](ints, floats, *kernels.NUMBERS)
    assert ints.tolist() == [1, -128, -(2**40), 65535, -2, 1]
    assert floats.tolist() == [float(np.float32(0.1)), 1.5, 0.1, -2.5]


def test_tuples_and_none(device):
    x, result = device.upload(np.float32([2, 10, 100])), device.alloc(2)
    pair = (kernels.Line(x, 1, 7), (ol.in_(x[1:]), 0.5))
    device.triton(kernels.lines)[1](result, pair, None)
    device.triton(kernels.lines)[1](result[1:], pair, bias=x[2:])
    assert result.tolist() == [14, 114]


def softmax_of(a):
    terms = np.exp(a.astype(np.float64) - a.max(-1, keepdims=True))
    return (terms / terms.sum(-1, keepdims=True)).astype(np.float32)


def test_softmax_under_heuristics(device):
    a, y = normal(37, 1000), device.alloc((37, 781))
    device.triton(kernels.softmax)[(37,)](device.upload(a)[:, :781], y, 781, num_warps=8)
    assert_close(y, softmax_of(a[:, :781]), ulps=32)  # Triton's exp and division are approximate.


def check_matmul(device, **options):
    a, b, c = whole(256, 512), whole(512, 384, seed=1), device.alloc((256, 384))
    launch = device.triton(kernels.matmul)[2, 3]
    launch(device.upload(a), device.upload(b), ol.out(c), 384, 512, 128, 64, **options).result()
    assert_same(c, a.astype(np.float32) @ b.astype(np.float32))


def test_matmul_with_more_than_48_kib_of_shared_memory(device):
    check_matmul(device, num_stages=3, num_warps=8)


def test_clusters(hopper):
    check_matmul(hopper, num_ctas=2)


def test_atomics(device):
    values = np.random.default_rng(0).integers(0, 50, 100_000, np.int32)
    bins = device.alloc(50, np.int32)
    device.triton(kernels.histogram)[blocks](device.upload(values), bins, len(values), 512)
    assert bins.tolist() == np.bincount(values).tolist()


def test_a_cooperative_grid_must_fit(device):
    x = device.alloc(1, np.int32)
    launch = device.triton(kernels.put)
    launch[device.info.multiprocessors](x, 7, launch_cooperative_grid=True)
    assert x.item() == 7
    error = launch[1_000_000](x, 7, launch_cooperative_grid=True).exception()
    assert isinstance(error, ol.LibraryError) and "cooperatively" in str(error)


@pytest.mark.parametrize(
    ("dtype", "box"), [(np.float32, (16, 4)), (np.float16, (32, 32)), (np.float32, (16, 128))]
)
def test_tensor_maps_are_descriptors(device, dtype, box):
    a, y = whole(100, 256, dtype=dtype), device.alloc((100, 200), dtype)
    source, target = ol.TensorMap(device.upload(a)[:, 16:216], box), ol.TensorMap(y, box)
    grid = triton.cdiv(100, box[0]), triton.cdiv(200, box[1])
    device.triton(kernels.double_tiles)[grid](source, ol.out(target)).result()
    assert_same(y, 2 * a[:, 16:216])


def test_descriptors_made_in_the_kernel_get_scratch_memory(device):
    launch = device.triton(kernels.double_own_tiles)[4, 8]
    hosts = [normal(100, 240, seed=seed) for seed in range(3)]
    results = [device.alloc((100, 240)) for _ in hosts]
    for a, y in zip(hosts, results, strict=True):
        launch(device.upload(a), ol.out(y), 100, 240, 32)
    assert_same(ol.stack(results), 2 * np.stack(hosts))
    x = device.upload(hosts[0])
    with device.record() as graph:
        launch(x, x, 100, 240, 32)
    for _ in range(3):
        graph.launch()
    assert_same(x, 8 * hosts[0])


def test_autotuning_finds_the_fast_config_and_damages_nothing(device):
    slow, fast = ({"BLOCK": 128, "TURNS": turns} for turns in (2000, 0))
    unfit = triton.Config({"BLOCK": 16})
    kernel = tuned_increment(triton.Config(slow), unfit, triton.Config(fast), triton.Config(slow))
    a = whole(1001, dtype=np.int32)
    x = device.upload(a)
    for _ in range(2):
        device.triton(kernel)[blocks](x[1:], 1000)
    assert kernel.best_config.kwargs == fast
    assert_same(x, np.concatenate([a[:1], a[1:] + 2]))


def test_autotuning_skips_what_the_driver_refuses(device):
    configs = [triton.Config({"BLOCK": each}) for each in (32, 16384)]
    kernel, x = tuned_increment(*configs), device.alloc(1 << 19, np.int32)
    device.triton(kernel)[blocks](x, len(x), launch_cooperative_grid=True)
    assert kernel.best_config is configs[1] and (x.numpy() == 1).all()


def test_a_configs_hook_sets_the_box_of_a_descriptor(device):
    def set_boxes(named):
        named["source"].block_shape = named["target"].block_shape = [named["TILE"]] * 2

    @triton.autotune([triton.Config({"TILE": n}, pre_hook=set_boxes) for n in (16, 64)], key=[])
    @triton.jit
    def double(source, target, TILE: tl.constexpr):
        kernels.double_tiles(source, target)

    a = normal(128, 128)
    x = device.upload(a)
    tiles = ol.TensorMap(x, (1, 1))
    device.triton(double)[lambda named: [128 // named["TILE"]] * 2](tiles, tiles)
    assert_same(x, 2 * a)


def test_a_graph(device):
    x, other, ones = device.alloc(1024), device.alloc(1024), device.upload(np.ones(1024, "f"))
    with device.record() as graph:
        device.triton(kernels.add)[blocks](x, ones, x, 1024)
    for _ in range(3):
        graph.launch()
    graph.rebind([(x, other)]).launch()
    assert (x.tolist(), other.tolist()) == ([3] * 1024, [1] * 1024)


def test_a_batcher(device):
    def serve(x):
        y = device.alloc(x.shape)
        device.triton(kernels.softmax)[len(x)](x, ol.out(y), 100)
        return y

    rows = normal(11, 100)
    with ol.Batcher(device, serve, rows[0], sizes=[1, 4]) as batcher:
        answers = [batcher.submit(each) for each in rows]
        assert_close(np.stack([each.result() for each in answers]), softmax_of(rows), ulps=32)


def test_threads(device):
    kernel = tuned_increment(*(triton.Config({"BLOCK": each}) for each in (64, 256)))

    def count(turns):
        x = device.alloc(512, np.int32)
        for _ in range(turns):
            device.triton(kernel, trusted=True)[blocks](x, 512)
        return set(x.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(20, 24))) == [{20}, {21}, {22}, {23}]


def test_a_null_store_fails_alone_and_its_neighbour_is_replayed(fresh):
    a = normal(1024)
    bias, total = fresh.upload(a, sealed=True), fresh.alloc(1024)
    add, crash = fresh.triton(kernels.add)[blocks], fresh.triton(kernels.put_anywhere)[1]
    add(bias, bias, total, 1024).result()  # All are compiled and loaded before the race.
    crash(total).result()
    delay(fresh, 0).result()
    with fresh.job() as culprit:
        delay(fresh, 0.2)
        crash(None)
    with fresh.job() as bystander:
        delay(fresh, 0.5)
        add(fresh.upload(a), bias, ol.out(total), 1024)
        answer = total.download()
    assert isinstance(culprit.exception(), ol.FaultError) and bystander.replayable
    assert_same(answer.result(), a + a)
    assert fresh.health().generation > 0


def test_a_failed_assert_is_a_fault(fresh):
    @triton.jit
    def check(value):
        tl.device_assert(value > 5, "too small")

    assert fresh.triton(check)[1](3).exception() is None
    assert isinstance(fresh.triton(check)[1](3, debug=True).exception(), ol.FaultError)
    assert fresh.triton(check)[1](7, debug=True).exception() is None


def test_a_journal_replays_without_triton(open_device, tmp_path):
    a = normal(1024)
    with open_device(journal=tmp_path / "journal", spares=0) as gpu:
        x = gpu.upload(a)
        gpu.triton(kernels.add)[blocks](x, x, x, 1024)
        assert_same(x, a + a)
    replay = [sys.executable, "-m", "outlive", "replay", tmp_path / "journal"]
    done = subprocess.run(replay, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_manuals_code_runs_and_starts_no_cuda_here(backend, tmp_path):
    code = kernels.manuals_code()
    epilogue = """
import ctypes
flags, active = ctypes.c_uint(), ctypes.c_int()
ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(active))
assert not active.value
"""
    (tmp_path / "manual.py").write_text(code + epilogue)
    command = [sys.executable, tmp_path / "manual.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert code and done.returncode == 0, done.stderr
