"""Arrays in every layout, comparisons, and other processes."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import outlive as ol

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("OUTLIVE_DATA", ROOT.parent / "shared" / "data"))

FLOATS = [ol.float32, ol.float64]
COMPLEX = [ol.complex64, ol.complex128]
INTEGERS = [ol.int8, ol.uint8, ol.int32, ol.uint32, ol.int64, ol.uint64]
REAL = [*FLOATS, ol.float16, *INTEGERS, ol.bool_]
NUMPYS = [*REAL, *COMPLEX]
TRACED = REAL
ALL = [*NUMPYS, ol.bfloat16, ol.float8_e4m3fn, ol.float8_e5m2]

shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)
seeds = st.integers(0, 2**32 - 1)


def require_backend(backend):
    if not any(each.backend == backend for each in ol.devices()):
        (pytest.fail if os.environ.get("OUTLIVE_REQUIRE_GPU") == "1" else pytest.skip)("no GPU")


def values(seed, shape, dtype, special=False):
    """Of moderate size or, if `special`, with the values at which arithmetic has rules."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        plain = rng.integers(max(limits.min, -9), 10, shape, dtype)
        edges = np.array([limits.min, limits.max, limits.max - 1], dtype)
    else:
        plain = rng.normal(0, 2, shape) + (1j * rng.normal(0, 2, shape) if dtype.kind == "c" else 0)
        edges = np.array([0, -0.0, 1, -1, 3] + [np.inf, -np.inf, np.nan] * (dtype.kind != "c"))
    chosen = np.where(special & (rng.random(shape) < 0.3), rng.choice(edges, shape), plain)
    return chosen.astype(dtype)


@dataclass
class Sample:
    """Host data, and a way to lie in memory: axes in any order, with gaps, and backwards."""

    host: np.ndarray
    order: list
    steps: list

    def on(self, device):
        stored = self.host.transpose(self.order)
        extents = [n * abs(step) for n, step in zip(stored.shape, self.steps, strict=True)]
        whole = np.ones(extents, stored.dtype)
        window = (*(slice(None, None, step) for step in self.steps), ...)
        whole[window] = stored
        return device.upload(whole)[window].transpose(np.argsort(self.order))


@st.composite
def laid_out(draw, host):
    steps = st.sampled_from([1, 1, 2, -1, -3])
    order = draw(st.permutations(range(host.ndim)))
    return Sample(host, order, [draw(steps) for _ in order])


@st.composite
def samples(draw, dtypes=NUMPYS, shape=shapes, special=False):
    extents = shape if isinstance(shape, tuple) else draw(shape)
    return draw(laid_out(values(draw(seeds), extents, draw(st.sampled_from(dtypes)), special)))


@st.composite
def array_keys(draw, shape):
    """Slices, integers, masks and arrays of indices, in any order."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    common = draw(st.sampled_from([(), (0,), (3,), (2, 2)]))
    key = []
    for extent in shape:
        kinds = [st.slices(extent), st.integers(-extent, extent - 1)]
        key.append(draw(st.one_of(*kinds, st.just(rng.integers(-extent, extent, common)))))
        key += [None] * (draw(st.integers(0, 5)) == 0)
    mask = rng.random(shape[: draw(st.integers(1, len(shape)))]) < 0.5
    return draw(
        st.sampled_from([tuple(key), tuple(key), (..., key[0] if len(shape) == 1 else [0]), mask])
    )


def epsilon(dtype):
    return 2.0**-7 if dtype == ol.bfloat16 else float(np.finfo(dtype).eps)


def assert_same(ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    wide = np.float32 if ours.dtype.kind == "V" or ours.dtype == ol.float8_e5m2 else ours.dtype
    np.testing.assert_array_equal(ours.astype(wide), theirs.astype(wide))


def assert_same_bits(ours, theirs):
    """It tells zeros apart by their signs, and NaNs by their bits."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    np.testing.assert_array_equal(*(each.view(f"u{each.itemsize}") for each in (ours, theirs)))


def assert_close(ours, theirs, ulps=4, scale=0.0):
    """Within `ulps` of each element plus `scale`, which is the size of the terms of a sum.

    A 16-bit result was computed in f32, so only f32's share of its `scale` counts.
    """
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if theirs.dtype.kind in "biu":
        return assert_same(ours, theirs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    bound = ulps * epsilon(ours.dtype)
    least = np.finfo(ol.float32 if ours.dtype == ol.bfloat16 else ours.dtype).smallest_normal
    wide = [
        each.astype(np.complex128 if each.dtype.kind == "c" else float) for each in (ours, theirs)
    ]
    working = min(bound, ulps * epsilon(ol.float32))
    np.testing.assert_allclose(
        *wide, rtol=bound, atol=working * float(scale) + bound * float(least)
    )


def eventually(condition):
    """The limit only keeps a failing test from hanging."""
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.002)


def kill_worker(device):
    eventually(lambda: device.health().worker_pid)
    before = device.health()
    assert before.worker_pid > 0
    os.kill(before.worker_pid, signal.SIGKILL)
    eventually(lambda: device.health().generation > before.generation)


def start_script(code, *arguments, launcher=()):
    prelude = "import os, sys, numpy as np, outlive as ol\n"
    prelude += f"sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    command = [*launcher, sys.executable, "-c", prelude + textwrap.dedent(code), *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def output_of(process, quiet=True):
    """Of a process that ends well and, if `quiet`, says nothing on its standard error."""
    try:
        out, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0 and not (quiet and errors), (
        f"status {process.returncode}: {errors}"
    )
    return out
