"""Against NumPy's arithmetic, at once and in a trace."""

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from support import FLOATS, assert_close, samples, values

import outlive as ol

dtypes = st.sampled_from(FLOATS).map(lambda dtype: [dtype])


def agree(device, function, operands, expected, scale):
    expected = expected.astype(operands[0].host.dtype)
    assert_close(function(*(each.on(device) for each in operands)), expected, 32, scale)
    assert_close(ol.jit(function).interpret(*(each.host for each in operands)), expected, 32, scale)


def windows(x, size, stride, padding, dilation, filler):
    padded = np.pad(x, [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2], constant_values=filler)
    reach = dilation * (size - 1) + 1
    every = sliding_window_view(padded, (reach, reach), (2, 3))
    return every[:, :, ::stride, ::stride, ::dilation, ::dilation]


@given(
    data=st.data(),
    dtype=dtypes,
    batch=st.integers(0, 2),
    sliding=st.tuples(st.integers(1, 2), st.integers(0, 1), st.integers(1, 2)),
)
def test_convolution_and_pooling(device, data, dtype, batch, sliding):
    x, w, b = (data.draw(samples(dtype, each)) for each in [(batch, 2, 6, 5), (3, 2, 2, 2), (3,)])
    options = dict(zip(["stride", "padding", "dilation"], sliding, strict=True))
    expected = np.einsum("ncyxij,ocij->noyx", windows(x.host, 2, *sliding, 0), w.host)
    expected += b.host[:, None, None]
    agree(device, lambda *given: ol.dnn.convolution(*given, **options), [x, w, b], expected, 8)
    expected = windows(x.host, 2, *sliding, -np.inf).max((4, 5))
    agree(device, lambda x: ol.dnn.max_pool(x, 2, **options), [x], expected, 0)
    expected = windows(x.host, 2, 2, sliding[1], 1, 0).mean((4, 5))
    agree(device, lambda x: ol.dnn.average_pool(x, (2, 2), padding=sliding[1]), [x], expected, 1)


def standard(x, axes):
    x = x.astype(float)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@given(data=st.data(), dtype=dtypes)
def test_norms(device, data, dtype):
    x, w, b = (data.draw(samples(dtype, each)) for each in [(3, 4, 6, 4), (4,), (4,)])
    dnn, host = ol.dnn, x.host
    scale, shift = w.host[:, None, None], b.host[:, None, None]
    grouped = standard(host.reshape(3, 2, -1), 2).reshape(host.shape)
    for function, expected in [
        (dnn.layer_norm, standard(host, 3) * w.host + b.host),
        (lambda x, w, b: dnn.layer_norm(x, last_axes=2), standard(host, (2, 3))),
        (
            lambda x, w, b: dnn.rms_norm(x, w),
            host / np.sqrt((host**2).mean(3, keepdims=True) + 1e-5) * w.host,
        ),
        (lambda x, w, b: dnn.group_norm(x, 2, w, b), grouped * scale + shift),
        (dnn.instance_norm, standard(host, (2, 3)) * scale + shift),
        (
            lambda x, w, b: dnn.batch_norm(x, weight=w, training=True),
            standard(host, (0, 2, 3)) * scale,
        ),
        (
            lambda x, w, b: dnn.batch_norm(x, b, w * w + 1),
            (host - shift) / np.sqrt(scale**2 + 1 + 1e-5),
        ),
    ]:
        agree(device, function, [x, w, b], expected, 8)


def test_training_moves_the_running_statistics(device):
    host = values(1, (8, 3), ol.float32)
    mean, variance = device.alloc(3), ol.ones(3, ol.float32, device=device)
    ol.dnn.batch_norm(device.upload(host), mean, variance, training=True, momentum=0.5)
    assert_close(mean, host.mean(0) / 2, scale=2)
    assert_close(variance, (1 + host.var(0, ddof=1)) / 2, 8)
    with pytest.raises(ol.UnsupportedError):
        ol.dnn.batch_norm(device.upload(host), np.zeros(3), np.ones(3), training=True)


@given(data=st.data(), dtype=dtypes, causal=st.booleans(), masked=st.booleans())
def test_attention(device, data, dtype, causal, masked):
    q, k, v = (data.draw(samples(dtype, (2, heads, 3, 8))) for heads in (4, 2, 2))
    mask = np.array([True, False, True]) if masked else None
    scores = q.host.astype(float) @ np.repeat(k.host, 2, 1).mT / 8**0.5
    seen = np.tri(3, k=0 if causal else 3, dtype=bool) & (mask if masked else True)
    expected = scipy.special.softmax(np.where(seen, scores, -np.inf), -1) @ np.repeat(v.host, 2, 1)
    agree(device, lambda *x: ol.dnn.attention(*x, mask=mask, causal=causal), [q, k, v], expected, 8)


@pytest.mark.parametrize("transform", [lambda function: function, ol.jit])
@pytest.mark.parametrize("mask", [np.array([1, 1, 0, 0]), np.ones(4, np.uint8), [1, 1, 0, 0]])
def test_attention_refuses_a_mask_of_integers(device, transform, mask):
    x = ol.ones((1, 1, 4, 2), ol.float32, device=device)
    with pytest.raises(ol.InvalidArgumentError, match=r"mask\[:, None, None, :\] != 0"):
        transform(lambda x: ol.dnn.attention(x, x, x, mask=mask))(x)


@pytest.mark.parametrize("transform", [lambda function: function, ol.jit])
@pytest.mark.parametrize(
    "hiding",
    [{"mask": np.array([[1, 1, 0, 0]])[:, None, None, :] != 0}, {"causal": True},
     {"mask": np.array([0, 0, -np.inf, -np.inf])}],
)  # fmt: skip
def test_a_hidden_nan_has_no_effect(device, transform, hiding):
    clean = values(1, (1, 2, 4, 8), ol.float32)
    spoilt = clean.copy()
    spoilt[:, :, 2], spoilt[:, :, 3] = np.nan, np.inf
    attend = transform(lambda q, x: ol.dnn.attention(q, x, x, **hiding)[:, :, :2])
    q = device.upload(clean)
    assert_close(attend(q, device.upload(spoilt)), np.asarray(attend(q, q)), 8)
