"""The functions that are composed from others, against NumPy: at once, traced and derived."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import ALL, NUMPYS, TRACED, assert_close, assert_same, samples, seeds, values

import outlive as ol

arrays = hnp.array_shapes(max_dims=3, min_side=0, max_side=4)
matrices = hnp.array_shapes(min_dims=2, max_dims=4, min_side=0, max_side=4)
small = st.integers(-5, 5)
counts = st.integers(0, 3)


def axis_of(data, host):
    return data.draw(st.integers(-host.ndim, host.ndim - 1))


def agree(device, function, *given, compare=assert_same, eagerly=True):
    """`function(module, *arrays)` gives the same with NumPy, at once, and in a trace."""
    hosts = [each.host for each in given]
    with np.errstate(all="ignore"):
        expected = function(np, *hosts)
    results = [function(ol, *(each.on(device) for each in given))] if eagerly else []
    if all(host.dtype in TRACED for host in hosts):
        results.append(ol.jit(lambda *own: function(ol, *own)).interpret(*hosts))
    for result in results:
        assert isinstance(result, tuple) == isinstance(expected, tuple)
        for ours, theirs in zip(ol.tree_leaves(result), ol.tree_leaves(expected), strict=True):
            compare(ours, theirs)


@given(data=st.data(), sample=samples(ALL, arrays, special=True), count=counts)
def test_rearrangements(device, data, sample, count):
    axis, order = axis_of(data, sample.host), data.draw(st.permutations(range(sample.host.ndim)))
    reps = data.draw(st.lists(counts, max_size=4))
    for function in [
        lambda xp, x: xp.permute_dims(x, order),
        lambda xp, x: xp.matrix_transpose(x[None]),
        lambda xp, x: xp.reshape(x, -1, copy=True),
        lambda xp, x: (xp.ravel(x), xp.flipud(x), xp.fliplr(x[..., None])),
        lambda xp, x: (xp.concat([x, x], axis=axis), xp.concat([x, x.T], axis=None)),
        lambda xp, x: xp.unstack(x, axis=axis),
        lambda xp, x: xp.broadcast_arrays(x[..., None], xp.stack([x, x], -1)),
        lambda xp, x: (xp.tile(x, reps), xp.tile(x, count)),
        lambda xp, x: (xp.repeat(x, count, axis=axis), x.repeat(count)),
        lambda xp, x: (xp.append(x, x), xp.append(x, x, axis)),
    ]:
        agree(device, function, sample)


@given(sample=samples(ALL))
def test_ranks_and_stacks(device, sample):
    for name in ("atleast_1d", "atleast_2d", "atleast_3d"):
        agree(device, lambda xp, x, name=name: getattr(xp, name)(x), sample)
        agree(device, lambda xp, x, name=name: getattr(xp, name)(x, x.T), sample)
    for name in ("hstack", "vstack", "dstack", "column_stack"):
        agree(device, lambda xp, x, name=name: getattr(xp, name)([x, xp.ones_like(x)]), sample)


def test_tiles_and_repeats_of_eight_axes(device):
    host = values(1, (2, 1, 2, 1, 1, 2, 1, 2), np.int32)
    assert_same(ol.tile(device.upload(host), [2] * 8), np.tile(host, [2] * 8))
    assert_same(ol.repeat(device.upload(host), 3, 2), np.repeat(host, 3, 2))


@given(data=st.data(), sample=samples(NUMPYS, matrices, special=True), k=small)
def test_diagonals_and_triangles(device, data, sample, k):
    first, second, *_ = data.draw(st.permutations(range(sample.host.ndim)))
    for function in [
        lambda xp, x: (xp.tril(x, k=k), xp.triu(x, k=k), xp.tril(x.ravel()[:3], k)),
        lambda xp, x: (xp.diagonal(x, k, first, second), x.diagonal()),
        lambda xp, x: (xp.diag(x.ravel()[:4], k), xp.diag(x.reshape(-1, 1), k)),
    ]:
        agree(device, function, sample)


def close(ours, theirs):
    assert_close(ours, theirs, ulps=16, scale=50)


SUMMED = [ol.float32, ol.float64, ol.float16, ol.complex64, ol.int32, ol.int8, ol.bool_]


@given(data=st.data(), sample=samples(SUMMED, matrices), k=small)
def test_products(device, data, sample, k):
    host = sample.host
    axis, other = axis_of(data, host), data.draw(samples([host.dtype], host.shape))
    summed = data.draw(st.permutations(range(host.ndim)))[: data.draw(counts)]
    turned = [host.ndim - 1 - each for each in summed]
    for function in [
        lambda xp, x, y: xp.tensordot(x, y.T, axes=(summed, turned)),
        lambda xp, x, y: xp.tensordot(x, xp.moveaxis(y, (-2, -1), (0, 1))),
        lambda xp, x, y: (xp.vecdot(x, y, axis=axis), xp.vecdot(x, y[None, :1])),
        lambda xp, x, y: (xp.inner(x, y), xp.kron(x, y.ravel()[:3]), xp.kron(x, y)),
        lambda xp, x, _: (xp.trace(x, k), x.trace(k, -1, 0)),
    ]:
        agree(device, function, sample, other, compare=close)


def test_vecdot_rounds_16_bits_once(device):
    x, y = device.upload([300, 300], ol.float16), device.upload([300, -299], ol.float16)
    assert ol.vecdot(x, y).item() == 300


@given(data=st.data(), sample=samples(NUMPYS, arrays, special=True), n=counts)
def test_differences_and_counts(device, data, sample, n):
    axis = axis_of(data, sample.host)
    one = np.ones((), sample.host.dtype)
    for function in [
        lambda xp, x: (xp.diff(x, n=n, axis=axis), xp.diff(x, 1, axis, prepend=one, append=x)),
        lambda xp, x: (xp.count_nonzero(x), xp.count_nonzero(x, axis=axis, keepdims=True)),
    ]:
        agree(device, function, sample)


MODES = ["edge", "reflect", "symmetric", "wrap"]


@given(data=st.data(), sample=samples(TRACED, hnp.array_shapes(max_dims=3, max_side=4)))
def test_traced_pads_and_repeats(data, sample):
    shape, axis = sample.host.shape, axis_of(data, sample.host)
    widths = data.draw(hnp.arrays(int, (len(shape), 2), elements=st.integers(0, 9)))
    repeats = data.draw(hnp.arrays(int, shape[axis], elements=counts))
    for function in [
        lambda xp, x: tuple(xp.pad(x, widths, mode) for mode in MODES),
        lambda xp, x: xp.pad(x, widths, constant_values=widths[::-1] % 3),
        lambda xp, x: xp.repeat(x, repeats, axis),
    ]:
        agree(None, function, sample, eagerly=False)


def test_pads_and_repeats(device):
    host = values(1, (3, 3), np.float32, special=True)
    x = device.upload(host)
    for mode in MODES:
        assert_same(ol.pad(x, [(0, 0), (1, 7)], mode), np.pad(host, [(0, 0), (1, 7)], mode))
    assert_same(ol.pad(x, 1, constant_values=(1, 2)), np.pad(host, 1, constant_values=(1, 2)))
    assert_same(ol.repeat(x, device.upload([2, 0, 6]), 1), np.repeat(host, [2, 0, 6], 1))


ends = st.integers(-50, 50) | st.floats(-1e6, 1e6, width=32)


@given(ends, ends, st.integers(0, 9), st.booleans(), st.sampled_from([None, ol.float32, ol.int32]))
def test_linspace(device, start, stop, num, endpoint, dtype):
    expected = np.linspace(start, stop, num, endpoint, dtype=dtype)
    assert_same(ol.linspace(start, stop, num, endpoint, dtype=dtype, device=device), expected)
    traced = ol.jit(lambda a, b: ol.linspace(a, b, num, endpoint, dtype=dtype))
    assert_same(traced.interpret(start, stop), expected)


@given(
    given=st.lists(
        samples(NUMPYS, hnp.array_shapes(max_dims=1, min_side=0)), min_size=1, max_size=3
    ),
    indexing=st.sampled_from(["xy", "ij"]),
    sparse=st.booleans(),
)
def test_meshgrid(device, given, indexing, sparse):
    agree(device, lambda xp, *x: xp.meshgrid(*x, indexing=indexing, sparse=sparse), *given)


@given(data=st.data(), sample=samples([ol.int32, ol.int64, ol.uint8], special=True), count=counts)
def test_one_hot(device, data, sample, count):
    axis = axis_of(data, sample.host[None])

    def function(xp, x):
        if xp is ol:
            return ol.one_hot(x, count, axis=axis)
        return np.moveaxis(np.float32(x[..., None] == np.arange(count)), -1, axis)

    agree(device, function, sample)


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("zeros", (2, None)),
        ("ones", (2, None)),
        ("eye", (3, None, -1, None)),
        ("identity", (2, np.int8)),
        ("tri", (3, 4, 1)),
        ("linspace", (1j, 2, 3)),
        ("linspace", (np.float32([0, 1]), 5, 5)),
        ("ones_like", ([1, 2],)),
        ("full_like", (np.float32([1]), 3)),
    ],
)
def test_creation(open_device, name, arguments):
    open_device(spares=0)
    second = open_device(spares=0)
    made = getattr(ol, name)(*arguments, device=second)
    assert made.device is second
    assert_same(made, getattr(np, name)(*arguments))


LINEAR = {
    "tile": lambda xp, x: xp.tile(x, (2, 1, 3)),
    "repeat": lambda xp, x: xp.repeat(xp.repeat(x, 2, 1), [2, 0, 1], 0),
    "triangles": lambda xp, x: xp.tril(x, 1) + 2 * xp.triu(x),
    "diagonals": lambda xp, x: xp.diag(xp.diag(x, 1), -1) + xp.trace(x),
    "stacks": lambda xp, x: xp.vstack([xp.hstack(xp.unstack(x)), xp.ravel(x.T)]),
    "diff": lambda xp, x: xp.diff(x, 2, prepend=x[:, :1]),
    "grids": lambda xp, x: xp.stack(xp.meshgrid(x[0], xp.linspace(x[1, 0], x[2, 0], 4))),
    "tensordot": lambda xp, x: xp.tensordot(x, values(2, (2, 4, 3), float), ([0, 1], [2, 1])),
    "vecdot": lambda xp, x: xp.kron(xp.vecdot(x, values(2, 4, float)), [1.0, 2]),
    **{mode: lambda xp, x, mode=mode: xp.pad(x, (2, 5), mode) for mode in MODES},
}


@pytest.mark.parametrize("name", LINEAR)
@given(seed=seeds)
def test_derivatives(name, seed):
    """A linear function's gradient is its value at each unit vector."""
    function, x = LINEAR[name], values(seed, (3, 4), float)
    weights = values(seed + 1, function(np, x).shape, float)
    expected = [(function(np, unit) * weights).sum() for unit in np.eye(12).reshape(12, 3, 4)]
    found = ol.jit(ol.grad(lambda x: (function(ol, x) * weights).sum())).interpret(x)
    assert_close(found.ravel(), expected, scale=100)


def test_copies_are_made_and_refused_as_asked(device):
    def function(x):
        for make, shares in [
            (lambda: ol.asarray(x, copy=False), True),
            (lambda: ol.astype(x, x.dtype, copy=False), True),
            (lambda: x.astype(x.dtype, copy=False), True),
            (lambda: ol.reshape(x, -1, copy=False), True),
            (lambda: x.to_device(device), True),
            (lambda: ol.asarray(x, copy=True), False),
            (lambda: ol.astype(x, x.dtype), False),
            (lambda: ol.astype(x, ol.float64, copy=False), False),
            (lambda: x.reshape(-1, copy=True), False),
            (lambda: ol.tile(x, 1), False),
            (lambda: ol.repeat(x, 1), False),
            (lambda: ol.pad(x, 0), False),
            (lambda: ol.diagonal(x), False),
            (lambda: ol.meshgrid(x)[0], False),
        ]:
            x[...] = 0
            make()[...] = 1
            yield x.max() == shares
        for refused in [
            lambda: ol.asarray([1], copy=False),
            lambda: ol.asarray(x, ol.float64, copy=False),
            lambda: ol.reshape(x.T, -1, copy=False),
        ]:
            with pytest.raises(ValueError, match="copy is False"):
                refused()

    assert all(function(device.alloc((2, 3))))
    assert all(ol.jit(lambda x: list(function(x))).interpret(np.zeros((2, 3), np.float32)))


def test_an_array_moves_to_another_device(device, fresh):
    x = device.upload([1.5, 2.5])
    for moved in (x.to_device(fresh), ol.astype(x, ol.float32, device=fresh)):
        assert moved.device is fresh and moved.tolist() == [1.5, 2.5]
    assert ol.empty_like(x, device=fresh).device is fresh and ol.empty_like(x).device is device
    assert_same(ol.empty((2, 1), device=device), np.zeros((2, 1)))
    with pytest.raises(ValueError, match="copy is False"):
        ol.asarray(x, device=fresh, copy=False)
    info = x.__array_namespace__().__array_namespace_info__()
    assert {device, fresh, info.default_device()} <= set(info.devices())
    with pytest.raises(ValueError, match="2024.12, not '2099.12'"):
        x.__array_namespace__(api_version="2099.12")


def test_questions_about_dtypes(device):
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "numeric"]
    for a, b in itertools.product(NUMPYS, repeat=2):
        assert ol.can_cast(a, b) == np.can_cast(a, b)
        assert (
            ol.result_type(device.alloc(1, a), b) == (device.alloc(0, a) * device.alloc(0, b)).dtype
        )
    for dtype in NUMPYS:
        for number in (True, 1, 1.0, 1j):
            assert ol.result_type(dtype, number) == np.result_type(dtype, number)
        for kind in [*kinds, ("complex floating", ol.int8)]:
            assert ol.isdtype(dtype, kind) == np.isdtype(dtype, kind)
        if dtype != ol.bool:
            name = "iinfo" if ol.isdtype(dtype, "integral") else "finfo"
            for field, value in getattr(ol, name)(dtype)._asdict().items():
                assert value == getattr(getattr(np, name)(dtype), field)
                assert field == "dtype" or type(value) in (int, float)
    assert ol.finfo(device.alloc(1, ol.bfloat16)).eps == 2**-7
    assert ol.isdtype(ol.bfloat16, "real floating") and not ol.can_cast(ol.bfloat16, ol.float16)
    assert not ol.can_cast(ol.float8_e5m2, ol.float8_e4m3fn)


def test_correction_is_ddof(device):
    x = device.upload([1.0, 3.0])
    assert (x.var(correction=1).item(), ol.std(x, correction=1.5).item()) == (2, 2)
