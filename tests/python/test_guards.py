"""A jitted function follows the Python state that it reads by itself."""

import dataclasses
import functools

import numpy as np
import pytest

import outlive as ol

RATE = 2.0


def times_rate(x):
    return x * RATE


@dataclasses.dataclass(slots=True)
class Settings:
    scale: float = 2.0
    unread: int = 0


class Scaler:
    def __init__(self):
        self.settings = Settings()

    @property
    def factor(self):
        return self.settings.scale

    def __call__(self, x):
        return x * self.factor

    @ol.jit(static_argnums=0)
    def jitted(self, x):
        return self(x)


def by_global(device):
    return times_rate, lambda: globals().update(RATE=3.0)


def by_derivative(device):
    return ol.grad(lambda x: ol.sum(times_rate(x))), lambda: globals().update(RATE=3.0)


def by_array_that_is_rebound(device):
    w = device.upload(np.float32([2]))

    def change():
        nonlocal w
        w = w + 1

    return lambda x: x * w, change


def by_numpy_array(device):
    table = np.float32([1, 1])
    return lambda x: x * table.sum(), lambda: table.__setitem__(0, 2)


def by_part_of_a_large_numpy_array(device):
    table = np.full(1 << 20, 2, np.float32)
    return lambda x: x * table[5:6], lambda: table.__setitem__(5, 3)


def by_container(device):
    nested = {"factors": [2.0]}
    return lambda x: x * nested["factors"][0], lambda: nested["factors"].insert(0, 3.0)


def by_attribute(device):
    scaler = Scaler()
    return functools.partial(ol.jit(scaler)), lambda: setattr(scaler.settings, "scale", 3.0)


@pytest.mark.parametrize(
    "case",
    [
        by_global,
        by_derivative,
        by_array_that_is_rebound,
        by_numpy_array,
        by_part_of_a_large_numpy_array,
        by_container,
        by_attribute,
    ],
)
def test_a_call_gives_what_the_function_would_give_now(device, case, monkeypatch):
    monkeypatch.setitem(globals(), "RATE", 2.0)
    function, change = case(device)
    jitted, x = ol.jit(function), device.upload(np.float32([1]))
    assert jitted(x).tolist() == [2]
    change()
    assert jitted(x).tolist() == function(x).tolist() == [3]


def test_the_attributes_of_a_static_argument_count(device):
    scaler, x = Scaler(), device.upload(np.float32([1]))
    assert scaler.jitted(x).tolist() == [2]
    scaler.settings.scale = 3.0
    assert scaler.jitted(x).tolist() == [3]


def test_what_changes_no_result_keeps_the_plan(device):
    scaler, traces, offset, table = Scaler(), [], float("0.5"), np.zeros(1, np.float32)

    @ol.jit
    def function(x):
        traces.append(x.shape)
        return scaler(x) + offset + table  # noqa: F821

    x = device.upload(np.float32([1, 2]))
    function(x)
    function(x[:1])
    scaler.settings.unread += 1
    offset = float("0.5")
    del table
    assert function(x).tolist() == [2.5, 4.5]
    assert traces == [(2,), (1,)]
