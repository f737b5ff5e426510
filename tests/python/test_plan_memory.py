"""Plans for many shapes share the device's memory."""

import numpy as np
import pytest

import outlive as ol
from outlive import nn

SIDE = 2048  # A square of f32 takes 16 MiB.


def through_a_square(x):
    """The product is stored, since the next product reads it."""
    column = ol.ones((SIDE, 2)) * x.sum()
    return (column @ column.T @ ol.ones((SIDE, 2)))[0, 0]


@pytest.mark.parametrize("kind", ["jit", "model"])
def test_more_lengths_run_than_fit_side_by_side(open_device, kind):
    device = open_device(spares=0, memory_limit=64 << 20)
    wrap = ol.jit if kind == "jit" else nn.Model
    function = wrap(through_a_square, device=device)
    lengths = range(2, 8)
    assert function.plan(np.ones(2, np.float32)).peak_memory >= 16 << 20
    for _ in range(2):  # The second round compiles nothing, and so runs ahead of the device.
        results = [function(np.ones(n, np.float32)) for n in lengths]
        assert [each.item() for each in results] == [2 * n * n * SIDE for n in lengths]
    assert device.alloc(12 << 20)[-1].item() == 0


def test_constants_make_room_and_come_back(open_device):
    device = open_device(spares=0, memory_limit=64 << 20)
    table = np.arange(4 << 20, dtype=np.float32)
    functions = [ol.jit(lambda i: ol.take(table, i), device=device) for _ in range(6)]
    for _ in range(2):
        assert [each(n).item() for n, each in enumerate(functions)] == list(range(6))
