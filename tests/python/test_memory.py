"""Managed arrays and tensor maps."""

import re

import numpy as np
import pytest
from support import ROOT, assert_same, values

import outlive as ol


def test_a_managed_array_computes_and_the_driver_hears_its_hints(open_device, backend):
    device = open_device(spares=0, managed_limit=8 << 20)
    x = device.managed((10, 100), np.int32)
    assert ol.residence(x).result()[:3] == ol.Residence()[:3]
    for place in ("host", "device"):
        advice = ol.Residence(place == "host", place, place == "device", place)
        ol.advise(x, read_mostly=advice[0], preferred=place, mapped_on_device=advice[2])
        ol.prefetch(x, place)
        assert ol.residence(x).result() == (advice if backend == "cuda" else ol.Residence())
    x += 2
    assert_same(x, np.full((10, 100), 2, np.int32))
    assert_same(ol.from_dlpack(Foreign(x), device=device), x)

    for call, message in [
        (lambda: ol.prefetch(x, "disk"), "must be one of 'device', 'host'"),
        (lambda: ol.advise(x, preferred="disk"), "preferred is 'disk'"),
        (lambda: ol.residence(x + 1), "not in managed memory"),
        (lambda: open_device(spares=0).managed(1), "managed_limit"),
    ]:
        with pytest.raises(ol.InvalidArgumentError, match=message):
            call()
    with pytest.raises(BufferError, match="managed"):
        x.__dlpack__(copy=False)


class Foreign:
    """An array that is known only by DLPack."""

    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


def test_a_kernel_copies_by_a_tensor_map(device):
    if device.info.compute_capability[0] != 9:
        pytest.skip("not a Hopper GPU")
    code = re.search(r"```cuda\n(.*?)```", (ROOT / "docs/reference/hopper.md").read_text(), re.S)[1]
    diagonal = device.compile(code, "diagonal", options=["-DOUTLIVE_WAIT_LIMIT_MS=2000"])
    host, found = values(1, (64, 64), np.float32), device.alloc(64)
    boxes = ol.TensorMap(device.upload(host), (32, 32), "bytes128")
    diagonal(ol.in_(boxes), found, grid=2, block=32)
    assert_same(found, host.diagonal())


def test_a_bad_tensor_map_is_refused(device):
    code = """struct alignas(128) Map { char bytes[128]; };
              __global__ void take(const __grid_constant__ Map map) {}"""
    take, x = device.compile(code, "take"), device.alloc((8, 64))
    for argument, message in [
        (ol.TensorMap(x[:, ::2], (1, 4)), "stride 1, not 2"),
        (ol.out(ol.TensorMap(x, (1, 4), "bytes128")), "128"),
        (ol.TensorMap(x, (1, 4), "wide"), "swizzle is 'wide'"),
        (ol.in_(np.zeros(1)), "cannot take a ndarray"),
    ]:
        with pytest.raises(ol.InvalidArgumentError, match=message):
            take(argument)
