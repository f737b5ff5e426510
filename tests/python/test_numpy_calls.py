"""NumPy's own functions and ufuncs, when they are given arrays of ours."""

import numpy as np
import pytest
from support import assert_close, assert_same, values

import outlive as ol

HOST = np.abs(values(1, (3, 3), np.float32)) + np.eye(3, dtype=np.float32) * 9

OURS = {
    "exp": np.exp,
    "absolute": np.abs,
    "isclose": lambda x: np.isclose(x, HOST.T),
    "array + x": lambda x: HOST + x,
    "array @ x": lambda x: HOST @ x,
    "array < x": lambda x: x > HOST.T,
    "scalar / x": lambda x: np.float32(2) / x,
    "amax": lambda x: np.amax(x, 0, keepdims=True),
    "sum": lambda x: np.sum(x, axis=1, out=None),
    "clip": lambda x: np.clip(x, a_min=1, a_max=2),
    "where": lambda x: np.where(x > 2, x, 0),
    "concatenate": lambda x: np.concatenate([HOST, x]),
    "einsum": lambda x: np.einsum("ij,kj", x, x),
    "vecdot": lambda x: np.vecdot(x, x, axis=0),
    "zeros_like": np.zeros_like,
    "like": lambda x: np.ones(2, like=x),
    "linalg": lambda x: np.linalg.norm(x, axis=0),
}


@pytest.mark.parametrize("name", OURS)
def test_what_we_have_stays_on_the_device_and_is_traced(device, name):
    function, x = OURS[name], device.upload(HOST)
    with device.job():  # Here a download would raise.
        found = function(x)
    assert type(found) is ol.Array and found.device is device
    assert_close(found, function(HOST))
    assert_close(ol.jit(function).interpret(HOST), function(HOST))


def test_libraries_and_later_functions_are_found_by_name(device, monkeypatch):
    x = device.upload(HOST)
    assert {type(np.fft.rfft(x)), type(np.linalg.solve(x, HOST))} == {ol.Array}
    monkeypatch.setattr(ol, "median", lambda x: "ours", raising=False)
    monkeypatch.setattr(ol, "__all__", [*ol.__all__, "median"])
    assert np.median(x) == "ours"


@pytest.mark.parametrize(
    "function",
    [
        np.median,
        np.spacing,
        np.ptp,
        np.isposinf,
        np.add.reduce,
        lambda x: np.allclose(HOST, x),
        lambda x: np.array_equal(x, x.T),
        lambda x: np.block([[x, x]]),
        lambda x: np.modf(x)[1],
        lambda x: np.multiply.outer(x, x),
        lambda x: np.add(x, np.int16([1, 2, 3])),
        lambda x: np.add(x, 1, dtype=np.longdouble),
        lambda x: np.add(x, 1, out=np.zeros((3, 3)), where=x > 2),
        lambda x: np.pad(x, 1, "median"),
        lambda x: np.reshape(x, -1, order="F"),
        lambda x: np.einsum(x, [0, 0], [0]),
    ],
)
def test_all_else_is_computed_on_a_host_copy(device, function):
    found = function(device.upload(HOST))
    assert type(found) is type(function(HOST))
    assert_same(found, function(HOST))


def test_numpys_assertions(device):
    x = device.upload(HOST)
    for check in [
        np.testing.assert_allclose,
        np.testing.assert_array_equal,
        np.testing.assert_array_almost_equal,
        np.testing.assert_almost_equal,
        np.testing.assert_equal,
    ]:
        check(x, HOST)
        check(HOST, x)
        check(x[0, 0], x[0, 0])
        with pytest.raises(AssertionError):
            check(x + 1, HOST)


def test_questions_about_an_array_do_not_read_it(device):
    def ask(x):
        assert (np.shape(x), np.ndim(x), np.size(x)) == ((3, 3), 2, 9)
        assert np.result_type(x, 1.0) == np.float32 and np.isrealobj(x)
        return x

    with device.job():
        ask(device.upload(HOST))
    ol.jit(ask).interpret(HOST)


def test_results_are_written_where_they_are_asked_for(device):
    x, total = device.upload(HOST), HOST.copy()
    before = total
    total += x
    assert total is before
    assert_same(total, 2 * HOST)
    assert np.multiply(x, 3, out=x) is x
    assert_same(x, 3 * HOST)
    for lost_write in [
        lambda: np.add.at(x, [0], 1),
        lambda: np.spacing(HOST, out=x),
        lambda: np.copyto(x, HOST),
        lambda: np.add(x, 1, out=device.alloc((3, 3), ol.int32)),
    ]:
        with pytest.raises((TypeError, ValueError)):
            lost_write()


def test_where_nothing_can_be_read_an_augmented_assignment_rebinds(device):
    def accumulate(x):
        total = np.ones(3, np.float32)
        total += x
        return total

    assert_same(ol.jit(accumulate).interpret(HOST[0]), HOST[0] + 1)
    with device.job():
        found = accumulate(device.upload(HOST[0]))
    assert_same(found, HOST[0] + 1)
    with pytest.raises(ol.UnsupportedError, match="numpy.add cannot be traced"):
        ol.jit(lambda x: np.add(HOST, x, out=HOST.copy())).interpret(HOST)


def test_a_trace_names_what_it_cannot_take():
    for words, function in [
        ("numpy.median cannot be traced", lambda x, _: np.median(x)),
        ("numpy.add.reduce cannot be traced", lambda x, _: np.add.reduce(x)),
        ("numpy.exp cannot be traced.*'casting'", lambda x, _: np.exp(x, casting="no")),
        ("NumPy scalar", lambda x, width: x.astype(ol.float16) / np.sqrt(width)),
    ]:
        with pytest.raises(ol.UnsupportedError, match=words):
            ol.jit(function).interpret(HOST, 64)


def test_another_librarys_array_gets_its_turn(device):
    class Other:
        def __array_ufunc__(self, *arguments, **options):
            return "theirs"

        __array_function__ = __array_ufunc__

    x = device.upload(HOST)
    assert np.add(x, Other()) == np.concatenate([x, Other()]) == "theirs"
