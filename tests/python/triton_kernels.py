"""The Triton kernels of the tests."""

import collections
import os
import re
from pathlib import Path

import pytest

os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # Triton 3.9 warns if nothing is chosen.
triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

Line = collections.namedtuple("Line", ["data", "slope", "offset"])


@pytest.fixture(scope="module", autouse=True)
def own_triton_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))
        yield


def manuals_code():
    """It has to be run from a file, since Triton reads the source of a kernel."""
    page = (Path(__file__).parents[2] / "docs/reference/triton.md").read_text()
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S))


@triton.jit
def add(x, y, total, count, BLOCK: tl.constexpr = 128):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(total + i, tl.load(x + i, i < count) + tl.load(y + i, i < count), i < count)


@triton.jit
def put(target, value):
    tl.store(target, value)


@triton.jit
def put_anywhere(target: tl.pointer_type(tl.float32)):
    tl.store(target, 1.0)


@triton.jit(do_not_specialize=["one"])
def numbers(
    ints, floats, flag, tiny: tl.int8, wide, short: tl.uint16, huge, one, single,
    half: tl.float16, double: tl.float64, brain: tl.bfloat16,
):  # fmt: skip
    tl.store(ints, flag.to(tl.int64))
    tl.store(ints + 1, tiny.to(tl.int64))
    tl.store(ints + 2, wide)
    tl.store(ints + 3, short.to(tl.int64))
    tl.store(ints + 4, huge.to(tl.int64, bitcast=True))
    tl.store(ints + 5, one.to(tl.int64))
    tl.store(floats, single.to(tl.float64))
    tl.store(floats + 1, half.to(tl.float64))
    tl.store(floats + 2, double)
    tl.store(floats + 3, brain.to(tl.float32).to(tl.float64))


NUMBERS = (True, -128, -(2**40), 65535, 2**64 - 2, 1, 0.1, 1.5, 0.1, -2.5)


@triton.jit
def lines(result, pair, bias):
    first, second = pair[0], pair[1]
    value = tl.load(first.data) * first.slope + first.offset + tl.load(second[0]) * second[1]
    if bias is not None:
        value += tl.load(bias)
    tl.store(result, value)


@triton.heuristics({"BLOCK": lambda named: triton.next_power_of_2(named["x"].shape[1])})
@triton.heuristics({"stride": lambda named: named["x"].stride(0)})
@triton.jit
def softmax(x, y, columns, stride, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * stride + i, i < columns, -float("inf"))
    terms = tl.exp(values - tl.max(values))
    tl.store(y + row * columns + i, terms / tl.sum(terms), i < columns)


@triton.jit
def matmul(a, b, c, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    left = a + rows[:, None] * k + tl.arange(0, DEPTH)[None, :]
    right = b + tl.arange(0, DEPTH)[:, None] * n + columns[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(k // DEPTH):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += DEPTH
        right += DEPTH * n
    tl.store(c + rows[:, None] * n + columns[None, :], total)


@triton.jit
def histogram(values, bins, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(bins + tl.load(values + i, i < count, 0), 1, i < count)


@triton.jit
def double_tiles(source, target):
    at = [tl.program_id(0) * source.block_shape[0], tl.program_id(1) * source.block_shape[1]]
    target.store(at, 2 * source.load(at))


@triton.jit
def double_own_tiles(x, y, rows, columns, TILE: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [rows, columns], [columns, 1], [TILE, TILE])
    target = tl.make_tensor_descriptor(y, [rows, columns], [columns, 1], [TILE, TILE])
    double_tiles(source, target)


@triton.jit
def increment(x, count, BLOCK: tl.constexpr, TURNS: tl.constexpr = 0):
    """It wastes time for so many turns, and is wrong if it runs twice."""
    tl.static_assert(BLOCK >= 32, "too small a block")
    for _ in range(TURNS):
        tl.atomic_add(x, 0)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(x + i, 1, i < count)


def tuned_increment(*configs, **options):
    return triton.autotune(list(configs), key=["count"], **options)(increment)


def blocks(named):
    return (triton.cdiv(named["count"], named["BLOCK"]),)
