import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import COMPLEX, FLOATS, assert_close, assert_same, samples

import outlive as ol

norms = st.sampled_from([None, "backward", "ortho", "forward"])
shapes = hnp.array_shapes(max_dims=4, min_side=0, max_side=6)


def agree(device, name, sample, **options):
    try:
        expected = getattr(np.fft, name)(sample.host, **options)
    except ValueError:
        with pytest.raises(ValueError, match="lengths"):
            getattr(ol.fft, name)(sample.on(device), **options)
        return
    x = sample.on(device)
    assert_close(getattr(ol.fft, name)(x, **options), expected, 16, abs(expected).max(initial=0))
    assert_same(x, sample.host)


def inputs(name):
    # Of an empty spectrum, NumPy's inverse is whatever its memory held.
    extents = shapes.filter(all) if name.startswith(("ir", "h")) else shapes
    return samples([*FLOATS, ol.int32, *(() if name.startswith(("r", "ih")) else COMPLEX)], extents)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@given(data=st.data(), n=st.none() | st.integers(1, 9), norm=norms)
def test_one_axis(device, name, data, n, norm):
    sample = data.draw(inputs(name))
    agree(
        device, name, sample, n=n, axis=data.draw(st.integers(-1, sample.host.ndim - 1)), norm=norm
    )


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
@given(data=st.data(), norm=norms)
def test_several_axes(device, name, data, norm):
    sample = data.draw(inputs(name))
    axes = data.draw(hnp.valid_tuple_axes(sample.host.ndim, min_size=1))
    lengths = data.draw(st.none() | st.tuples(*[st.integers(1, 7)] * len(axes)))
    agree(device, name, sample, s=lengths, axes=axes, norm=norm)
    agree(device, name, sample)
    if sample.host.ndim > 1:
        agree(device, name.replace("n", "2"), sample)


@given(sample=samples(FLOATS, shapes))
def test_shifts(device, sample):
    assert_same(ol.fft.fftshift(sample.on(device)), np.fft.fftshift(sample.host))
    assert_same(ol.fft.ifftshift(sample.on(device), -1), np.fft.ifftshift(sample.host, -1))


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
@pytest.mark.parametrize("n", [1, 2, 7, 8])
def test_frequencies(device, name, n):
    ours, expected = getattr(ol.fft, name), getattr(np.fft, name)(n, 0.3)
    assert_close(ours(n, 0.3, device=device), expected)
    assert_close(ours(n, d=0.3, dtype=ol.float32, device=device), expected.astype(np.float32))
    assert_close(ol.jit(lambda d: ours(n, d)).interpret(0.3), expected)


def test_mistakes_are_named(device):
    x = device.alloc(4, ol.complex64)
    with pytest.raises(ValueError, match="'sideways', and must be one of 'backward'"):
        ol.fft.fft(x, norm="sideways")
    with pytest.raises(TypeError, match="complex64"):
        ol.fft.rfft(x)
    with pytest.raises(TypeError, match="^ihfft does not take complex64"):
        ol.fft.ihfft(x)
    with pytest.raises(TypeError, match="^fft cannot be traced"):
        ol.jit(ol.fft.fft)(x.real)
