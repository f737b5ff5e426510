import ctypes
import gc
import importlib

import numpy as np
import pytest
from hypothesis import given
from sample_kernels import delay, store
from support import ALL, NUMPYS, assert_same, kill_worker, output_of, samples, start_script

import outlive as ol


class Framework:
    """The consumers are PyTorch and JAX, with NumPy on the CPU and CuPy on a GPU."""

    def __init__(self, name, backend):
        self.name, self.backend = name, backend
        self.module = importlib.import_module({"jax": "jax.numpy"}.get(name, name))

    def make(self, host):
        if self.name == "torch":
            return self.module.tensor(host, device=self.backend)
        if self.name == "jax":
            jax = importlib.import_module("jax")
            return jax.device_put(host, jax.devices(self.backend)[0])
        return self.module.array(host)


@pytest.fixture(params=["numpy", "jax", "torch", "cupy"])
def framework(request, backend):
    if request.param == {"cpu": "cupy", "cuda": "numpy"}[backend]:
        pytest.skip("not on this backend")
    made = Framework(request.param, backend)
    if request.param == "cupy":
        try:
            made.module.zeros(1) + 1
        except RuntimeError as error:
            if "CUDA headers" not in str(error):
                raise
            pytest.skip("CuPy needs a toolkit to compile its kernels")
    return made


@pytest.fixture(scope="module")
def cpu():
    with ol.Device("cpu", spares=0) as opened:
        yield opened


@given(sample=samples(NUMPYS))
def test_any_layout_goes_to_numpy_and_comes_from_it(device, cpu, sample):
    assert_same(np.from_dlpack(sample.on(device), device="cpu"), sample.host)
    strided = np.from_dlpack(sample.on(cpu), copy=False)
    assert_same(strided, sample.host)
    assert_same(ol.from_dlpack(strided, device=device), sample.host)


class Foreign:
    """An array of ours that is not recognised as one, with only the first version of DLPack."""

    def __init__(self, x, copy):
        self.__dlpack_device__ = x.__dlpack_device__
        self.__dlpack__ = lambda stream=None: x.__dlpack__(stream=stream, copy=copy)


@pytest.mark.parametrize("copy", [True, False])
@given(sample=samples(ALL))
def test_every_dtype_and_layout_makes_the_round_trip(device, copy, sample):
    assert_same(ol.from_dlpack(Foreign(sample.on(device), copy), device=device), sample.host)


def test_an_export_follows_the_work_so_far(device, framework):
    x = device.alloc(4)
    delay(device, touched=x)
    x[...] = 7
    assert float(framework.module.from_dlpack(x).sum()) == 28


def test_an_import_is_a_copy(device, framework):
    theirs = framework.make(np.arange(6, dtype=np.float32).reshape(2, 3)).T * 2
    ours = ol.from_dlpack(theirs, device=device)
    ours += 1
    assert ours.tolist() == [[1, 7], [3, 9], [5, 11]] and float(theirs.sum()) == 30
    assert ol.from_dlpack(theirs).device.info.backend == device.info.backend
    with pytest.raises(BufferError, match="has to copy"):
        ol.from_dlpack(theirs, copy=False)


def test_sealed_weights_are_shared_and_outlive_the_worker_and_the_device(fresh, framework):
    w = fresh.upload(np.float32([1, 2, 3]), sealed=True)
    w.synchronize().result()
    used = fresh.load().in_use
    theirs = framework.module.from_dlpack(w)
    del w
    assert fresh.load().in_use == used
    assert isinstance(store(fresh, None).exception(), ol.FaultError)
    assert float((theirs * 2).sum()) == 12
    fresh.close()
    assert float(theirs.sum()) == 6


def test_an_ordinary_array_is_copied_unless_sharing_is_asked_for(device, framework):
    x = device.upload(np.float32([1, 2]))
    copied = framework.module.from_dlpack(x)
    shared = framework.module.from_dlpack(Foreign(x, copy=False))
    x += 10
    x.synchronize().result()
    assert (float(copied.sum()), float(shared.sum())) == (3, 23)


def test_a_sealed_export_is_read_only_and_a_shared_one_is_not(cpu):
    w, x = cpu.upload([1.0], sealed=True), cpu.upload([1.0])
    assert not np.from_dlpack(w).flags.writeable
    np.from_dlpack(w, copy=True)[0] = np.from_dlpack(x)[0] = 5
    assert (w.item(), x.item()) == (1, 1)
    np.from_dlpack(x, copy=False)[0] = 5
    assert x.item() == 5


def flags_of(x, copy):
    """Those of its capsule: 1 if it is read-only, and 2 if it is a copy."""
    capsule = x.__dlpack__(max_version=(1, 0), copy=copy)
    signature = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p
    )
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")[3]


@pytest.mark.parametrize(
    "sealed, copy, flags", [(True, None, 1), (True, True, 2), (False, None, 2), (False, False, 0)]
)
def test_a_capsule_says_whether_it_is_read_only_or_copied(device, sealed, copy, flags):
    assert flags_of(device.upload([1.0], sealed=sealed), copy) == flags


@pytest.mark.parametrize(
    "key, copied",
    [(np.s_[::-1], True), (np.s_[:, ::-2], True), (np.s_[:, ::2], False)],
)
def test_a_sealed_view_with_a_negative_stride_leaves_as_a_copy(device, key, copied):
    host = np.arange(12.0).reshape(3, 4)
    view = device.upload(host, sealed=True)[key]
    for x, expected, flags in [(view, host[key], 1 + copied), (view[:1, :1], host[key][:1, :1], 1)]:
        assert min(ol._core.borrow(x.__dlpack__()).strides) >= 0
        assert flags_of(x, copy=None) == flags
        assert_same(ol.from_dlpack(Foreign(x, copy=None), device=device), expected)


def test_a_framework_takes_a_reversed_sealed_array(device, framework):
    reversed_ = device.upload(np.float32([1, 2, 3]), sealed=True)[::-1]
    assert framework.module.from_dlpack(reversed_).tolist() == [3, 2, 1]


def test_a_consumer_that_ignores_the_flag_cannot_write_sealed_memory():
    script = """
    import ctypes
    w = ol.Device("cpu", spares=0).upload([1.0], sealed=True)
    shared = np.from_dlpack(w)
    ends = os.pipe()
    os.write(ends[1], bytes(8))
    libc = ctypes.CDLL(None, use_errno=True)
    print(libc.read(ends[0], ctypes.c_void_p(shared.ctypes.data), 8), w.item())
    """
    assert output_of(start_script(script)) == "-1 1.0\n"


def test_an_export_lets_go_of_its_memory(device):
    gc.collect()
    device.synchronize().result()
    used = device.load().in_use
    capsule = device.alloc(1000).__dlpack__(copy=False)
    assert device.load().in_use > used
    del capsule
    assert device.load().in_use == used


def test_what_cannot_be_exported_is_refused(fresh):
    x = fresh.upload([1.0])
    with pytest.raises(ValueError, match="no stream 0"):
        x.__dlpack__(stream=0)
    with pytest.raises(BufferError, match=r"\(10, 0\)"):
        x.__dlpack__(dl_device=(10, 0))
    with pytest.raises(TypeError, match="16 bits"):
        ol.from_dlpack(np.int16([1]), device=fresh)
    x.synchronize().result()
    kill_worker(fresh)
    for copy in (None, False):
        with pytest.raises(ol.StaleBufferError):
            x.__dlpack__(copy=copy)
