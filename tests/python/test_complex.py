"""Complex functions at the values for which the C standard, and so NumPy, has rules."""

import itertools

import numpy as np
import pytest
from support import COMPLEX, assert_close, assert_same, values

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


CIRCULAR = ["sin", "cos", "tan", "asin", "acos", "atan"]
FUNCTIONS = [*CIRCULAR, *(f"{name}h" for name in CIRCULAR), "log2", "log10"]


def skip_second_kernel(backend, dtype, name):
    """Each takes the CPU backend a run of the C++ compiler. A circular function shares its code
    with the hyperbolic one, so between them both dtypes are checked.
    """
    if backend == "cpu" and (dtype == ol.complex64) != name.endswith(("h", "10")):
        pytest.skip("the CPU runs it with the other dtype")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_composite_functions(device, backend, dtype, name):
    skip_second_kernel(backend, dtype, name)
    limits = np.finfo(dtype)
    edges = [limits.max, limits.smallest_normal, np.log(limits.max) + 0.5, 1e-10, 1 + limits.eps]
    edges += [1 - limits.eps, 0.5 / limits.eps, 2 / limits.eps, np.pi / 2, 19, 21]
    host = np.append(grid(dtype, *map(float, edges)), values(0, 1000, dtype))
    ours = getattr(ol, name)(device.upload(host)).numpy()
    theirs = getattr(np, name)(host.astype(np.clongdouble)).astype(dtype)
    # C leaves some signs open where a part is not finite.
    is_open = np.isnan(host) | np.isnan(theirs)
    # On the unit circle, the real part of a logarithm is a difference.
    least = 1 if name.startswith("log") else limits.smallest_normal
    for part in (np.real, np.imag):
        own, other = (np.where(is_open, abs(part(z)), part(z)) for z in (ours, theirs))
        np.testing.assert_allclose(own, other, 8 * limits.eps, 8 * limits.eps * least)
        zeros = np.isfinite(host) & (other == 0)
        assert (np.signbit(own) == np.signbit(other))[zeros].all()


@pytest.mark.parametrize("name", ["expm1", "log1p"])
def test_functions_that_are_precise_next_to_zero(device, backend, dtype, name):
    skip_second_kernel(backend, dtype, name)
    small = values(0, 100, dtype) * dtype(1e-9)
    series = small + small * small / (2 if name == "expm1" else -2)
    assert_close(getattr(ol, name)(device.upload(small)), series)
    host = np.append(grid(dtype, 700), values(1, 1000, dtype))
    wide = host.astype(np.clongdouble)
    # Subtracting -1 keeps the sign of a zero imaginary part, which adding 1 would not.
    theirs = (np.exp(wide) - 1 if name == "expm1" else np.log(wide - -1)).astype(dtype)
    ours, eps = getattr(ol, name)(device.upload(host)).numpy(), np.finfo(dtype).eps
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(ours), part(theirs), 8 * eps, 2 * eps)


@pytest.mark.parametrize("name", ["sign", "reciprocal", "round", "isinf", "nan_to_num"])
def test_simple_functions(device, backend, dtype, name):
    skip_second_kernel(backend, dtype, name)
    host = grid(dtype, 0.5, 1e-30, 1e30)
    theirs = 1 / host if name == "reciprocal" else getattr(np, name)(host)
    ours = getattr(ol, name)(device.upload(host))
    assert_same(ours, theirs) if name == "isinf" else assert_parts_close(ours, theirs, 2)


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
