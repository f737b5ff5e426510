"""Assignment by indices and by masks, `at`, and indexing by a mask on the device."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import ALL, TRACED, array_keys, assert_close, assert_same, samples, seeds, values

import outlive as ol

filled = hnp.array_shapes(max_dims=3, max_side=4)
UFUNCS = {"add": np.add, "multiply": np.multiply, "max": np.maximum, "min": np.minimum}


def on_device(device, key):
    parts = key if isinstance(key, tuple) else (key,)
    moved = tuple(device.upload(x) if isinstance(x, np.ndarray) and x.ndim else x for x in parts)
    return moved if isinstance(key, tuple) else moved[0]


@st.composite
def mask_keys(draw, shape):
    """One mask among slices, integers, new axes and perhaps an ellipsis."""
    start = draw(st.integers(0, len(shape) - 1))
    stop = draw(st.integers(start + 1, len(shape)))
    key = [draw(st.slices(n) | st.integers(-n, n - 1)) for n in shape]
    key[start:stop] = [values(draw(seeds), shape[start:stop], bool)]
    form = draw(st.integers(0, 3))
    key = [key, [..., *key[start:]], key[: start + 1], [None, *key, None]][form]
    return key[0] if len(key) == 1 else tuple(key)


@st.composite
def keys_and_values(draw, host):
    key = draw(array_keys(host.shape) | mask_keys(host.shape))
    shape = np.shape(host[key])
    return key, values(draw(seeds), shape[draw(st.integers(0, len(shape))) :], host.dtype)


@given(data=st.data(), sample=samples(ALL, filled))
@settings(max_examples=4 * settings().max_examples)
def test_assignment(device, data, sample):
    key, value = data.draw(keys_and_values(sample.host))
    expected = sample.host.copy()
    expected[key] = value
    for own_key in (key, on_device(device, key)):
        x = sample.on(device)
        changed = x.at[own_key].set(value)
        assert_same(x, sample.host)
        x[own_key] = value
        assert_same(x, expected)
        assert_same(changed, expected)


@given(
    data=st.data(),
    sample=samples([ol.float32, ol.int32, ol.bool_], filled, True),
    name=st.sampled_from(list(UFUNCS)),
)
@settings(max_examples=4 * settings().max_examples)
def test_at_combines_in_order(device, data, sample, name):
    key, value = data.draw(keys_and_values(sample.host))
    expected = sample.host.copy()
    with np.errstate(invalid="ignore"):
        UFUNCS[name].at(expected, key, np.broadcast_to(value, np.shape(expected[key])).copy())
    assert_same(getattr(sample.on(device).at[on_device(device, key)], name)(value), expected)
    traced = ol.jit(lambda x, v: getattr(x.at[key], name)(v)).interpret(sample.host, value)
    assert_close(traced, expected, 8, 10)


@given(data=st.data(), sample=samples(ALL, filled))
@settings(max_examples=2 * settings().max_examples)
def test_indexing_by_a_mask_on_the_device(device, data, sample):
    x, mask = sample.on(device), data.draw(samples([ol.bool_], sample.host.shape))
    assert_same(x[mask.on(device)], sample.host[mask.host])
    key = data.draw(mask_keys(sample.host.shape))
    assert_same(x[on_device(device, key)], sample.host[key])


@given(data=st.data(), sample=samples(TRACED, filled))
def test_a_traced_mask_can_be_assigned_a_number(data, sample):
    key, expected = data.draw(mask_keys(sample.host.shape)), sample.host.copy()
    parts = key if isinstance(key, tuple) else (key,)
    (mask,) = (each for each in parts if isinstance(each, np.ndarray))
    expected[key] = 1

    def assign(x, traced):
        y = x.copy()
        y[tuple(traced if each is mask else each for each in parts)] = 1
        return y

    assert_same(ol.jit(assign).interpret(sample.host, mask), expected)


def test_assigning_a_number_by_a_mask_does_not_wait(device):
    x = device.upload([[1.0, -2.0], [-3.0, 4.0]])
    with device.job():
        x[x < 0] = 0
        x[x[:, 0] > 0] = [7, 8]
    assert x.tolist() == [[7, 8], [0, 4]]
    with pytest.raises(ol.WouldDeadlockError, match="mask"), device.job():
        x[x > 0] = [1, 2, 3]


def test_updates_and_indices_may_lie_in_the_array(device):
    host = np.random.default_rng(1).permutation(3000)
    x = device.upload(host)
    x[x] = x[::-1]
    host[host.copy()] = host[::-1].copy()
    assert_same(x, host)


@pytest.mark.parametrize("dtype", [ol.complex64, ol.bfloat16, ol.float8_e5m2])
def test_sums_of_other_dtypes_round_once(device, dtype):
    unit = 1 + 2j if dtype == ol.complex64 else 1
    x = device.upload(np.zeros((3, 2), dtype)).T
    ours = x.at[:, [2] * 512 + [0]].add(np.asarray(unit, dtype))
    assert_same(ours, (np.array([[1, 0, 512]] * 2) * unit).astype(dtype))


@pytest.mark.parametrize("name", ["set", *UFUNCS])
def test_gradients_are_pytorchs(name):
    import torch

    host, weights, new = (values(i, shape, ol.float64) for i, shape in enumerate([5, 5, 4]))
    places = [3, 0, 1, 4] if name == "set" else [3, 0, 3, 1]
    new[1] = host[0]  # A tie.
    x, v = (torch.tensor(each, requires_grad=True) for each in (host, new))
    reduction = {"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}.get(name)
    at = torch.tensor(places)
    y = x.scatter_reduce(0, at, v, reduction) if reduction else x.scatter(0, at, v)
    y.backward(torch.tensor(weights))
    gradient = ol.grad(lambda x, v: (getattr(x.at[places], name)(v) * weights).sum(), (0, 1))
    for ours, theirs in zip(ol.jit(gradient).interpret(host, new), (x, v), strict=True):
        assert_close(ours, theirs.grad.numpy(), 16)


def test_a_bad_index_fails_only_its_result(device):
    x = device.upload(np.float32([[1, 2], [3, 4]]))
    for bad in (2, -3):
        with pytest.raises(ol.InvalidDataError, match=f"index {bad} is outside an axis of 2"):
            x.at[device.upload([0, bad])].add(1).numpy()
        with pytest.raises(ol.InvalidDataError):  # Although it is the flat place of an element.
            x.at[device.upload([0]), device.upload([bad])].set(1).numpy()
    assert x.tolist() == [[1, 2], [3, 4]]


def test_mistakes_are_named(device):
    x, sealed = device.alloc((2, 3)), device.upload([1.0, 2.0], sealed=True)
    for kind, words, call in [
        (ValueError, "sealed", lambda: sealed.__setitem__([0], 1)),
        (ValueError, "repeat|overlap", lambda: ol.broadcast_to(x, (2, 2, 3)).__setitem__([0], 1)),
        (ValueError, "does not broadcast", lambda: x.__setitem__([0, 1], [1, 2])),
        (ValueError, "does not broadcast", lambda: x.__setitem__(x == 0, [1, 2])),
        (IndexError, "mask", lambda: x.__setitem__(x[0] > 0, 1)),
        (IndexError, "mask", lambda: x[x[0] > 0]),
        (IndexError, "0 elements", lambda: x[:0].at[device.upload([0])].set(1)),
        (TypeError, "does not take complex", lambda: x.astype(complex).at[[0]].max(1)),
    ]:
        with pytest.raises(kind, match=words):
            call()
