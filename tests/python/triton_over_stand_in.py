"""What reaches the driver. test_triton_stand_in.py runs these, over a driver that only records."""

import gc
import os
import struct
import sys
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import triton_kernels as kernels
from triton_kernels import blocks, own_triton_cache, triton, tuned_increment  # noqa: F401

import outlive as ol
from outlive._device.triton import tuning

MACHINE = Path(os.environ["STAND_IN_DRIVER"])


class WithoutPyTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)


sys.meta_path.insert(0, WithoutPyTorch())


class Launched(NamedTuple):
    symbol: str
    grid: tuple
    block: tuple
    shared_bytes: int
    arguments: bytes

    def unpack(self, layout):
        """`layout` lists the parameters as the members of a C struct."""
        return struct.unpack(layout, self.arguments)


@pytest.fixture(scope="module")
def gpu():
    with ol.Device("cuda", spares=0) as opened:
        yield opened


@pytest.fixture
def launches(gpu):
    """Gives the launches since it was last called."""

    def take():
        gpu.synchronize().result()
        path = MACHINE / "launches"
        lines = [each.split(" ") for each in path.read_text().splitlines()] if path.exists() else []
        path.unlink(missing_ok=True)
        found = [(line[0], tuple(map(int, line[1:8])), bytes.fromhex(line[8])) for line in lines]
        return [
            Launched(name, sizes[:3], sizes[3:6], sizes[6], data) for name, sizes, data in found
        ]

    take()
    return take


def address_of(array):
    address = array.device.alloc(1, np.uint64)
    code = "__global__ void address_of(const void*, unsigned long long*) {}"
    array.device.compile(code, "address_of")(array, address)
    return address.item()


def test_the_grid_the_block_and_the_hidden_arguments(gpu, launches):
    x = gpu.alloc(1000)
    gpu.triton(kernels.add)[blocks](x, x[1:], total=x[4:], count=990, num_warps=2).result()
    [launch], start = launches(), address_of(x)
    assert launch[:3] == ("add", (8, 1, 1), (64, 1, 1))
    assert launch.unpack("PPPiPP") == (start, start + 4, start + 16, 990, 0, 0)


def test_numbers_lie_where_the_cubin_has_them(gpu, launches):
    ints, floats = gpu.alloc(6, np.int64), gpu.alloc(4, np.float64)
    launch = gpu.triton(kernels.numbers)[1, 2, 3]
    launch(ints, floats, *kernels.NUMBERS)
    [found] = launches()
    expected = (*kernels.NUMBERS[:6], float(np.float32(0.1)), 1.5, 0.1, 0xC020, 0, 0)
    assert found.grid == (1, 2, 3) and found.unpack("PP?bqHQifedHPP")[2:] == expected
    for tiny, words in [(128, "not 128"), (0.5, "not 0.5"), (ints, "not an array")]:
        with pytest.raises(ol.InvalidArgumentError, match=f"numbers: tiny takes i8, {words}"):
            launch(ints, floats, True, tiny, *kernels.NUMBERS[2:])


def test_tuples_are_flattened_and_constants_left_out(gpu, launches):
    x = gpu.alloc(8)
    gpu.triton(kernels.lines)[1](x, (kernels.Line(ol.in_(x[4:]), 1, 7), (x, 0.5)), None)
    gpu.triton(kernels.put_anywhere)[1](None)
    (lines, put), start = launches(), address_of(x)
    assert lines.unpack("PPiPfPP") == (start, start + 16, 7, start, 0.5, 0, 0)
    assert put.unpack("PPP") == (0, 0, 0)


def test_an_empty_grid_runs_nothing(gpu, launches):
    x = gpu.alloc(0)
    gpu.triton(kernels.add)[blocks](x, x, x, 0).result()
    gpu.triton(kernels.double_own_tiles)[0, 4](x, x, 0, 64, 16).result()
    assert not launches()


def test_shared_memory_is_asked_for_up_to_what_the_gpu_has(gpu, launches):
    a, c = gpu.alloc((256, 256), np.float16), gpu.alloc((256, 256))
    gpu.triton(kernels.matmul)[4, 4](a, a, c, 256, 256, 64, 128, num_stages=3)
    assert launches()[0].shared_bytes > 48 * 1024
    with pytest.raises(ol.CompileError, match="shared memory .* has 232448; reduce"):
        gpu.triton(kernels.matmul)[4, 4](a, a, c, 256, 256, 64, 128, num_stages=9)


def test_scratch_memory_keeps_a_job_replayable(gpu, launches):
    x, y = gpu.upload(np.ones((64, 64), np.float32), sealed=True), gpu.alloc((64, 64))
    with gpu.job() as job:
        gpu.triton(kernels.double_own_tiles)[4, 4](x, ol.out(y), 64, 64, 16)
    scratch, profile = launches()[0].unpack("PPiiPP")[4:]
    assert job.replayable and scratch != 0 and scratch % 128 == profile == 0


def test_descriptors_fit_the_cubin(gpu):
    """The stand-in encodes no tensor map, but only a launch that passes all checks gets to it."""
    x, y = gpu.alloc((64, 256)), gpu.alloc((64, 256))
    for box in [(16, 4), (16, 128)]:
        launch = gpu.triton(kernels.double_tiles)[1]
        error = launch(ol.TensorMap(x, box), ol.out(ol.TensorMap(y, box))).exception()
        assert "encode a tensor map" in str(error)


def test_before_hopper_a_descriptor_is_a_pointer(launches, gpu, monkeypatch):
    monkeypatch.setattr(
        gpu, "info", ol.DeviceInfo(**vars(gpu.info) | {"compute_capability": (8, 0)})
    )
    x = gpu.alloc((64, 256))
    tiles = ol.TensorMap(x[:, 16:48], (16, 16))
    gpu.triton(kernels.double_tiles)[1](tiles, tiles)
    found = launches()[0].unpack("Pqqqq?iiqq" * 2 + "PP")
    assert found[:10] == found[10:20] == (address_of(x) + 64, 64, 32, 256, 1, False, 64, 32, 256, 1)


def test_an_input_needs_no_mark(gpu):
    x, y = gpu.alloc(128), gpu.alloc(128)
    launch = gpu.triton(kernels.add)[1]

    def ordered(first, second):
        with gpu.record() as graph:
            launch(*first, 128)
            launch(*second, 128)
        return "->" in graph.dot()

    z = gpu.alloc(128)
    assert not ordered((x, x, y), (x, x, z))
    assert ordered((x, x, y), (y, x, z))
    assert not ordered((x, x, ol.in_(y)), (y, x, z))
    with pytest.raises(ol.InvalidArgumentError, match="add: x is never stored to"):
        launch(ol.out(x), x, y, 128)


def test_heuristics_and_a_batcher(gpu, launches):
    def serve(x):
        y = gpu.alloc(x.shape)
        gpu.triton(kernels.softmax)[len(x)](x, ol.out(y), x.shape[1])
        return y

    with ol.Batcher(gpu, serve, np.zeros(100, np.float32), sizes=[2]) as batcher:
        batcher.submit(np.ones(100, np.float32)).result()
    launch = launches()[-1]
    assert launch.grid == (2, 1, 1) and launch.unpack("PPiiPP")[2:4] == (100, 100)


def test_what_is_no_launch_is_refused(gpu):
    with pytest.raises(ol.InvalidArgumentError, match="under @triton.jit"):
        gpu.triton(kernels.put.fn)
    with pytest.raises(ol.UnsupportedError, match="needs a grid"):
        gpu.triton(kernels.put)(gpu.alloc(1), 2)
    with pytest.raises(ol.UnsupportedError, match="cannot be traced"):
        ol.jit(lambda x: gpu.triton(kernels.put)[1](x, 2))(gpu.alloc(1))
    with pytest.raises(ol.InvalidArgumentError, match="at most three"):
        gpu.triton(kernels.put)[1, 1, 1, 1](gpu.alloc(1), 2)
    with pytest.raises(ol.InvalidArgumentError, match="takes an array or None, not 4096"):
        gpu.triton(kernels.put_anywhere)[1](4096)


def test_a_kernel_is_loaded_once_and_keeps_no_device_open(monkeypatch):
    loads, compile = [], ol.Device.compile
    monkeypatch.setattr(ol.Device, "compile", lambda *a, **k: loads.append(1) or compile(*a, **k))
    other = ol.Device("cuda", spares=0)
    for value in (2, 3, 5):
        other.triton(kernels.put)[1](other.alloc(1), value).result()
    watched = weakref.ref(other)
    del other
    gc.collect()
    assert len(loads) == 1 and watched() is None


def configs(*sizes, **options):
    return [triton.Config({"BLOCK": each}, **options) for each in sizes]


def test_the_fastest_config_is_found_on_copies_and_kept(gpu, launches, monkeypatch):
    run = tuning._Trials.nanoseconds  # The stand-in has no clock.
    times = {32: 3e7, 64: 1e7, 128: 2e7}
    monkeypatch.setattr(
        tuning._Trials, "nanoseconds", lambda *a: run(*a) + times[a[1].kwargs["BLOCK"]]
    )
    kernel, x = tuned_increment(*configs(16, 32, 64, 128)), gpu.alloc(300, np.int32)
    gpu.triton(kernel)[blocks](x[1:], 256)
    *trials, real = [each for each in launches() if each.symbol == "increment"]
    target = address_of(x) + 4
    assert real.grid[0] == 4 and real.unpack("PiPP")[0] == target
    assert {each.grid[0] for each in trials} == {8, 4, 2}
    [copy] = {each.unpack("PiPP")[0] for each in trials}
    assert copy != target and copy % 16 == 4
    with gpu.job():
        gpu.triton(kernel)[blocks](x[1:], count=256)
    assert launches() == [real] and kernel.best_config.kwargs == {"BLOCK": 64}


def test_a_configs_hook_runs_on_the_callers_array_only_if_it_wins(gpu):
    clearing = configs(64, pre_hook=lambda named: named["x"].zero_())
    x = gpu.upload(np.int32([7] * 256))
    gpu.triton(tuned_increment(*configs(32), *clearing))[blocks](x, 256)  # The first wins a tie.
    assert x.numpy().tolist() == [7] * 256
    gpu.triton(tuned_increment(*clearing, *configs(32)))[blocks](x, 256)
    assert x.numpy().tolist() == [0] * 256


def test_a_key_is_not_tuned_on_what_tells_nothing(gpu, launches):
    kernel = tuned_increment(*configs(16, 32, 64, pre_hook=lambda named: named["x"].zero_()))
    with pytest.warns(RuntimeWarning, match="launch it once before") as caught, gpu.job():
        x = gpu.alloc(256, np.int32)
        gpu.triton(kernel)[blocks](x, 256)
        gpu.triton(kernel)[blocks](x, 256)
    assert [each.filename for each in caught] == [__file__]
    assert [each.grid[0] for each in launches()] == [8, 8]
    gpu.triton(kernel)[0](x, 256)
    assert not launches()
    gpu.triton(kernel)[blocks](x, 256)
    assert len(launches()) > 2


def test_without_memory_for_copies_the_first_config_serves(launches):
    with ol.Device("cuda", spares=0, memory_limit=64 << 20) as small:
        x = small.alloc(10 << 20, np.int32)
        with pytest.warns(RuntimeWarning, match="no memory for copies"):
            small.triton(tuned_increment(*configs(32, 64)))[blocks](x, 256).result()
    assert [each.grid[0] for each in launches()] == [8]


def test_configs_are_pruned_and_checked(gpu, launches):
    x = gpu.alloc(256, np.int32)
    pruning = {"early_config_prune": lambda given, named: given[named["count"] // 256 :]}
    gpu.triton(tuned_increment(*configs(32, 64), prune_configs_by=pruning))[blocks](x, 256)
    assert [each.grid[0] for each in launches()] == [4]
    with pytest.raises(ol.CompileError, match="too small a block"):
        gpu.triton(tuned_increment(*configs(8, 16)))[blocks](x, 256)
    with pytest.raises(ol.InvalidArgumentError, match="the autotuner sets BLOCK"):
        gpu.triton(tuned_increment(*configs(32, 64)))[blocks](x, 256, BLOCK=32)


@pytest.mark.parametrize("format", ["ptx", "cubin"])
def test_an_int_fits_any_integer_of_an_image(gpu, launches, format):
    code = 'extern "C" __global__ void k(char, unsigned short, int, unsigned long long) {}'
    kernel = gpu.compile(getattr(gpu.compile(code, "k"), format)(), "k", format=format)
    kernel(-128, 65535, np.int32(-5), 2**64 - 1)
    assert launches()[0].unpack("bHiQ") == (-128, 65535, -5, 2**64 - 1)
    for wrong in [(256, 0, 0, 0), (-129, 0, 0, 0), (0, 0, 2**32, 0), (0, 0, -(2**31) - 1, 0)]:
        with pytest.raises(ol.InvalidArgumentError, match=f"was given {sum(wrong)}"):
            kernel(*wrong)


def test_the_manuals_code_launches(launches, tmp_path):
    """Its asserts need a GPU, and test_triton.py runs them."""
    path = tmp_path / "manual.py"
    path.write_text(kernels.manuals_code())
    scope = {"__name__": "manual"}
    exec(compile(path.read_text(), path, "exec", optimize=1), scope)
    scope["gpu"].close()
    assert {each.symbol for each in launches()} >= {"add", "double"}


def test_the_caller_has_no_context_and_no_pytorch(gpu):
    contexts = (MACHINE / "contexts-0").read_text().split()
    assert contexts and str(os.getpid()) not in contexts and "torch" not in sys.modules
