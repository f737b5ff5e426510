"""An error starts with the name of the call that the user wrote."""

import re

import numpy as np
import pytest
from support import kill_worker

import outlive as ol


def transposed(x, **options):
    return ol.dnn.transposed_convolution(x[None], x[:, None], **options)


def key_near(x):
    return x[:, 0].astype(ol.int64)


MISTAKES = [
    ("sum: axis 2", lambda x: x.sum(2)),
    ("sum: axis 2", lambda x: np.sum(x, 2)),
    ("std: (0, -2) names an axis twice", lambda x: x.std((0, -2))),
    ("mean: an axis is an integer", lambda x: ol.mean(x, 1.0)),
    ("var: ddof and correction", lambda x: ol.var(x, ddof=1, correction=1)),
    ("argmin: an axis of the shape (0, 3)", lambda x: x[:0].argmin(0)),
    ("norm: axis 4", lambda x: ol.linalg.norm(x, axis=4)),
    ("add: the shapes (2, 3) and (3, 2)", lambda x: x + x.T),
    ("greater: the shapes", lambda x: x > x.T),
    ("clip: the shapes", lambda x: ol.clip(x, x.T)),
    ("dot: the shapes", lambda x: ol.dot(x, x)),
    ("dot: the shapes", lambda x: ol.dot(x, x[None])),
    ("vdot: the shapes", lambda x: ol.vdot(x, x[0])),
    ("vecdot: the shapes", lambda x: ol.vecdot(x, x[:, :1])),
    ("inner: the axes", lambda x: ol.inner(x, x.T)),
    ("stack: it needs arrays of one shape", lambda x: ol.stack([x, x.T])),
    ("vstack: cannot join", lambda x: ol.vstack([x, x.T])),
    ("unstack: axis 2", lambda x: ol.unstack(x, axis=2)),
    ("moveaxis: the axes", lambda x: ol.moveaxis(x, (0, 1), 0)),
    ("roll: the shifts", lambda x: ol.roll(x, (1, 2, 3), (0, 1))),
    ("trace: axis 1", lambda x: ol.trace(x[0])),
    ("tile: the counts", lambda x: ol.tile(x, -1)),
    ("repeat: 2 counts", lambda x: x.repeat([1, 2], 1)),
    ("pad: the mode 'mean'", lambda x: ol.pad(x, 1, "mean")),
    ("pad: axis 0 has no elements", lambda x: ol.pad(x[:0], 1, "wrap")),
    ("pad: pad_width of the shape (3,)", lambda x: ol.pad(x, [1, 2, 3])),
    ("one_hot: the indices are integers", lambda x: ol.one_hot(x, 3)),
    ("eye: the shape (-1, -1)", lambda _: ol.eye(-1)),
    ("indexing: the index 5", lambda x: x[5]),
    ("take: the index 5", lambda x: ol.take(x, [5], 1)),
    ("assignment: the shape (2, 3)", lambda x: x.__setitem__(0, x)),
    ("convolution: an image", lambda x: ol.dnn.convolution(x, x)),
    ("fftfreq: the length", lambda _: ol.fft.fftfreq(0)),
    ("cross: axis 0", lambda x: ol.linalg.cross(x, x, axis=0)),
    ("outer: it needs two vectors", lambda x: ol.linalg.outer(x, x)),
    ("matrix_power: it needs square matrices", lambda x: ol.linalg.matrix_power(x, 2)),
    ("matrix_power: the power", lambda x: ol.linalg.matrix_power(x[:, :2], 0.5)),
    ("matrix_norm: 2 axes have no norm", lambda x: ol.linalg.matrix_norm(x, ord=3)),
    ("vector_norm: axis 2", lambda x: ol.linalg.vector_norm(x, axis=2)),
    ("transposed_convolution: the image (1, 2, 3) and", lambda x: transposed(x, groups=3)),
    ("transposed_convolution: the output_padding", lambda x: transposed(x, output_padding=1)),
    ("transposed_convolution: the image (1, 2, 3), the", lambda x: transposed(x, padding=3)),
    ("transposed_convolution: the bias", lambda x: transposed(x, bias=x[0])),
    ("resize: it needs either", lambda x: ol.dnn.resize(x[None], 2, scale=2)),
    ("resize: the scale 0.1", lambda x: ol.dnn.resize(x[None], scale=0.1)),
    ("resize: the mode 'bilinear' does not", lambda x: ol.dnn.resize(x[None], 2, mode="bilinear")),
    ("resize: align_corners", lambda x: ol.dnn.resize(x[None], 2, align_corners=True)),
    ("cross_entropy: the logits", lambda x: ol.nn.cross_entropy(x, [0], reduction="sum")),
    ("cross_entropy: 3 classes", lambda x: ol.nn.cross_entropy(x, [0, 0], weight=[1, 1])),
    ("cross_entropy: label_smoothing", lambda x: ol.nn.cross_entropy(x, 0, label_smoothing=2)),
    ("split: a key is int64[2]", ol.random.split),
    ("fold_in: the data is one integer", lambda x: ol.random.fold_in(key_near(x), 0.5)),
    ("categorical: logits for", lambda x: ol.random.categorical(key_near(x), x, shape=())),
    ("permutation: axis 2", lambda x: ol.random.permutation(key_near(x), x, 2)),
]


@pytest.mark.parametrize("start, mistake", MISTAKES, ids=[start for start, _ in MISTAKES])
def test_a_mistake(device, start, mistake):
    x = device.alloc((2, 3))
    for function in (mistake, ol.jit(mistake).interpret):
        with pytest.raises((ValueError, IndexError, TypeError), match=f"^{re.escape(start)}"):
            function(x)


def test_a_write_that_is_not_allowed(device):
    sealed = device.upload([1.0, 2.0], sealed=True)
    with pytest.raises(ValueError, match="^assignment: a sealed array"):
        sealed += 1
    with pytest.raises(ValueError, match="^assignment: a broadcast array"):
        ol.broadcast_to(sealed.copy(), (2, 2))[...] = 0


def test_reading_a_failed_array(device):
    bad = device.alloc(4)[device.upload([7])]
    with pytest.raises(ol.InvalidDataError, match="^tolist: an array .* indexing: the index 7"):
        (bad + 1).tolist()


def test_reading_a_stale_array(fresh):
    x = fresh.alloc(1)
    x.synchronize().result()
    kill_worker(fresh)
    for start, read in [
        ("numpy: ", x.numpy),
        ("item: ", x.item),
        ("float: ", lambda: float(x)),
        ("numpy.asarray: ", lambda: np.asarray(x)),
        ("from_dlpack: ", lambda: x.__dlpack__(copy=False)),
        ("", lambda: x.download().result()),
        ("", lambda: x.synchronize().result()),
    ]:
        with pytest.raises(
            ol.StaleBufferError, match=f"^{start}an array cannot be read: it is stale"
        ):
            read()
