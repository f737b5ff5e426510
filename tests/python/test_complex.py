"""Complex functions at the values for which the C standard, and so NumPy, has rules."""

import itertools

import numpy as np
import pytest
from support import COMPLEX

import outlive as ol

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("dtype", COMPLEX),
]


def grid(dtype, *more):
    sizes = [0.0, 1, 2.5, np.inf, *more]
    parts = [*sizes, *(-each for each in sizes), np.nan]
    return np.array([complex(*each) for each in itertools.product(parts, parts)], dtype)


def assert_parts_close(ours, theirs, ulps):
    ours, limits = ours.numpy(), np.finfo(theirs.dtype)
    for part in (np.real, np.imag):
        np.testing.assert_allclose(
            part(ours), part(theirs), ulps * limits.eps, ulps * limits.smallest_subnormal
        )


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "abs"])
def test_functions(device, dtype, name):
    limits = np.finfo(dtype)
    edges = [limits.max, limits.smallest_subnormal, np.log(limits.max) + 0.5, 1e-10]
    host = grid(dtype, *map(float, edges))
    ours, theirs = getattr(ol, name)(device.upload(host)), getattr(np, name)(host)
    assert_parts_close(ours, theirs, 8)
    # The sign of a zero picks the side of a branch cut. C leaves it open if a part is not finite.
    ruled = np.isfinite(host.imag)
    for part in (np.real, np.imag):
        zeros = ruled & (part(theirs) == 0)
        assert (np.signbit(part(ours.numpy())) == np.signbit(part(theirs)))[zeros].all()


@pytest.mark.parametrize("name", ["multiply", "divide", "power"])
def test_operators(device, dtype, name):
    a, b = (x.ravel() for x in np.meshgrid(grid(dtype, 3), grid(dtype, 3)))
    ours, theirs = getattr(ol, name)(device.upload(a), b).numpy(), getattr(np, name)(a, b)
    finite = np.isfinite(theirs)
    np.testing.assert_allclose(ours[finite], theirs[finite], 64 * np.finfo(dtype).eps)
    for part in (np.real, np.imag):
        np.testing.assert_array_equal(part(ours)[~finite], part(theirs)[~finite])


def test_small_whole_powers_are_exact(device, dtype):
    x = device.upload(np.array([1j, 1 + 1j], dtype))
    assert (x**3).tolist() == [-1j, -2 + 2j] and (x**-4).tolist() == [1, -0.25]
