import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import ALL, TRACED, array_keys, assert_same, samples, values

import outlive as ol


def agree(device, sample, function):
    """`function(module, x)` gives the same with NumPy, at once, and in a trace."""
    expected = function(np, sample.host)
    assert_same(function(ol, sample.on(device)), expected)
    if sample.host.dtype in TRACED:
        assert_same(ol.jit(lambda x: function(ol, x)).interpret(sample.host), expected)


def basic_keys(sample):
    return hnp.basic_indices(sample.host.shape, allow_newaxis=True, max_dims=6)


filled = hnp.array_shapes(max_dims=3, max_side=4)


@given(data=st.data(), sample=samples(ALL))
@settings(max_examples=4 * settings().max_examples)
def test_slices(device, data, sample):
    key = data.draw(basic_keys(sample))
    agree(device, sample, lambda _, x: x[key])


@given(data=st.data(), sample=samples(ALL))
def test_assignment_to_slices(device, data, sample):
    key = data.draw(basic_keys(sample))
    shape = np.shape(sample.host[key])
    value = values(1, shape[data.draw(st.integers(0, len(shape))) :], sample.host.dtype)
    expected = sample.host.copy()
    expected[key] = value
    for given_value in (value, device.upload(value)):
        x = sample.on(device)
        x[key] = given_value
        assert_same(x, expected)


@given(data=st.data(), sample=samples(TRACED, filled))
@settings(max_examples=4 * settings().max_examples)
def test_traced_indexing_by_arrays(data, sample):
    key, host = data.draw(array_keys(sample.host.shape)), sample.host
    parts = key if isinstance(key, tuple) else (key,)
    traced = {i: x for i, x in enumerate(parts) if isinstance(x, np.ndarray) and x.dtype != bool}
    value = values(1, np.shape(host[key]), host.dtype)

    def index(x, arrays):
        own = tuple(arrays.get(i, each) for i, each in enumerate(parts))
        return x[own], x[key], x.at[own].set(value), (x * 1.0).at[own].add(1)

    put, added = host.copy(), host * 1.0
    put[key] = value
    np.add.at(added, key, 1)
    expected = host[key], host[key], put, added
    for ours, theirs in zip(ol.jit(index).interpret(host, traced), expected, strict=True):
        np.testing.assert_allclose(
            ours, theirs, rtol=0.01 * (theirs is added), atol=0.01 * (theirs is added), strict=True
        )


@pytest.mark.parametrize("dtype", [ol.float32, ol.complex64, ol.uint64])
def test_indexing_by_arrays(device, dtype):
    host = values(1, (4, 3), dtype, special=True)
    x, rows = device.upload(host), np.array([3, -1, 0])
    assert_same(x[device.upload(rows)], host[rows])
    assert_same(ol.take(x, rows, 0), host[rows])
    assert_same(x[x == x[0, 0]].shape, host[host == host[0, 0]].shape)
    x[rows, 1] = host[rows, 1] = values(2, 3, dtype)
    assert_same(x, host)


def test_an_index_out_of_range_fails_only_its_result(device):
    x = device.upload(np.float32([[1, 2], [3, 4]]))
    with pytest.raises(IndexError, match="index 2 is outside axis 1"):
        x[0, [2]]
    bad = x.ravel()[device.upload([7])]
    assert (x + x).tolist() == [[2, 4], [6, 8]]
    with pytest.raises(ol.InvalidDataError, match="7"):
        (bad + 1).numpy()
    with pytest.raises(ol.InvalidDataError):  # Although 0 * 2 + 2 is the place of an element.
        x[device.upload([0]), device.upload([2])].numpy()
    assert ol.take_along_axis(x, device.upload([[1], [0]]), 1).tolist() == [[2], [3]]


@given(data=st.data(), sample=samples(ALL))
def test_reshape_shares_memory_where_numpy_does(device, data, sample):
    extents = data.draw(st.permutations([*sample.host.shape, 1]))
    cut = data.draw(st.integers(0, len(extents)))
    shape = [int(np.prod(extents[:cut])), *extents[cut:]]
    agree(device, sample, lambda _, x: x.reshape(shape))
    x = sample.on(device)
    model = np.lib.stride_tricks.as_strided(np.zeros(1, f"S{x.dtype.itemsize}"), x.shape, x.strides)
    if x.size:
        try:
            model.reshape(shape, copy=False)
        except ValueError:
            return
        x.reshape(shape)[...] = 1
        assert_same(x, np.ones_like(sample.host))


@given(data=st.data(), sample=samples(ALL, hnp.array_shapes(max_dims=3, min_side=0, max_side=4)))
def test_rearrangements(device, data, sample):
    axis = data.draw(st.integers(-sample.host.ndim, sample.host.ndim - 1))
    shift = data.draw(st.integers(-5, 5))
    for function in [
        lambda xp, x: x.T,
        lambda xp, x: xp.moveaxis(x, axis, 0),
        lambda xp, x: xp.swapaxes(x, axis, -1),
        lambda xp, x: xp.expand_dims(x, (axis, x.ndim + 1) if axis >= 0 else axis),
        lambda xp, x: xp.squeeze(x),
        lambda xp, x: xp.broadcast_to(x, (2, *x.shape)),
        lambda xp, x: xp.flip(x, axis),
        lambda xp, x: xp.roll(x, shift, axis),
        lambda xp, x: xp.roll(x, shift),
        lambda xp, x: xp.concatenate(xp.split(x, [1, shift], axis)[::-1], axis),
        lambda xp, x: xp.stack([x, xp.ones_like(x)], axis),
        lambda xp, x: xp.pad(x, (1, abs(shift)), constant_values=1),
    ]:
        agree(device, sample, function)


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("arange", (5,)),
        ("arange", (7, -3, -4)),
        ("arange", (3, 1)),
        ("arange", (0.5, 2, 0.25)),
        ("eye", (2, 3, 1)),
        ("zeros", ((2, 0),)),
        ("ones", (3, np.int8)),
        ("full", ((2, 2), 1.5)),
        ("full", ((2, 2), [1, 2])),
    ],
)
def test_creation(device, name, arguments):
    made = getattr(ol, name)(*arguments, device=device)
    assert made.device is device
    assert_same(made, getattr(np, name)(*arguments))


def test_mistakes_are_named(device):
    x = device.alloc((2, 3))
    for kind, words, call in [
        (ValueError, r"\(2, 3\) cannot become \(4, -1\)", lambda: x.reshape(4, -1)),
        (ValueError, r"\(2, 3\) does not broadcast", lambda: ol.broadcast_to(x, (3, 3))),
        (ValueError, "cannot join", lambda: ol.concatenate([x, x.T])),
        (np.exceptions.AxisError, "axis 2", lambda: x.sum(2)),
        (IndexError, "3 axes", lambda: x[0, 0, 0]),
        (IndexError, "no integer", lambda: x[0.5]),
        (IndexError, "mask", lambda: x[np.ones(3, bool)]),
        (ValueError, "single number", lambda: bool(x)),
        (ValueError, "negative", lambda: device.alloc(-1)),
        (MemoryError, "out of device memory", lambda: device.alloc(2**48)),
    ]:
        with pytest.raises(kind, match=words):
            call()
