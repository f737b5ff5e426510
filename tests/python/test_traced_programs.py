"""A traced function gives what it gives eagerly, or is refused: over random programs.

A program is a function of its seed. It takes arrays, views and Python's numbers in containers, and
a static argument, and it reaches an array by itself. It makes views, writes in place, computes and
changes its containers, and then returns all that it has.
"""

import collections
import operator
import os
import random

import numpy as np
import pytest
from support import TRACED, assert_same, values

import outlive as ol

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

PROGRAMS = 12 * int(os.environ.get("OUTLIVE_EXAMPLES", "25"))

DTYPES = [ol.float32, ol.float64, *TRACED]
SHAPES = [(), (4,), (2, 3), (3, 2), (2, 1, 2)]
SMALL = [0, 1, 2, 3, True, 0.5, -0.0, 2.0, np.float32(1.5), np.int8(3)]
LARGE = [-1, -5, 127, 128, 256, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), 2**63, 2**70, 1e300]
STATICS = [(2,), (2.0,), (True,), (1,), (0.0,), (-0.0,), (np.float32(2),), (np.int8(2),)]
ARITHMETIC = [operator.add, operator.sub, operator.mul]
IN_PLACE = [operator.iadd, operator.isub, operator.imul]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def some_key(rng, shape, index):
    def part(extent):
        cut = slice(rng.choice([None, 1]), rng.choice([None, -1]), rng.choice([1, 1, 2]))
        places = [rng.randrange(-extent, extent), index] if extent else []
        return rng.choice([cut, slice(None, None, -1), slice(None), *places])

    key = tuple(part(extent) for extent in shape[: rng.randint(0, len(shape))])
    return key + rng.choice([(), (), (...,), (None,) * (len(shape) < 4)])


def program(seed, reached, given, static):
    rng = random.Random(seed)
    arrays = [*given["arrays"], *given["named"].values(), reached]
    numbers = [*given["numbers"], static[0]]

    def view(x):
        return rng.choice(
            [
                lambda: x[some_key(rng, x.shape, given["index"])],
                lambda: x[some_key(rng, x.shape, given["index"])],
                lambda: x.T,
                lambda: x.reshape(-1),
                lambda: x.reshape(x.shape[::-1]),
                lambda: ol.flip(x),
                lambda: ol.asarray(x),
                lambda: ol.stop_gradient(x),
                lambda: ol.einsum("...->...", x),
            ]
        )()

    def operand(x):
        """Something that suits `x`, and may share its memory."""
        alike = [each for each in arrays if each.shape in (x.shape, ())]
        return rng.choice([rng.choice(numbers), rng.choice([x, *alike]), rng.randint(1, 5)])

    def assign(x):
        key = some_key(rng, x.shape, given["index"])
        x[key] = operand(x[key])

    def update(x):
        key = some_key(rng, x.shape, given["index"])
        x[key] += operand(x[key])

    def swap(x):
        if x.shape and len(x):
            x[0], x[-1] = x[-1], x[0]

    def count(_):
        function = rng.choice(ARITHMETIC + IN_PLACE + COMPARISONS)
        numbers.append(function(rng.choice(numbers), rng.choice(numbers)))

    def store(x):
        rng.choice([given["arrays"].append, lambda y: given["named"].update(a=y, new=y)])(x + 1)

    steps = [
        *[view] * 4,
        *[lambda x: rng.choice(IN_PLACE)(x, operand(x))] * 4,
        lambda x: rng.choice(ARITHMETIC)(x, operand(x)),
        lambda x: ol.where(rng.choice(COMPARISONS)(x, operand(x)), x, 1),
        lambda x: ol.clip(x, rng.choice(numbers), rng.choice(numbers)),
        lambda x: x * ol.add(rng.choice(numbers), 1),
        lambda x: ol.concatenate([each.ravel() for each in given["named"].values()]),
        *[assign, update, swap, count, store],
    ]
    refused = []
    for step in range(12):
        try:
            made = rng.choice(steps)(rng.choice(arrays[-3:] if rng.random() < 0.5 else arrays))
            arrays += [] if made is None else [made]
        except (ValueError, TypeError) as error:  # What dtypes forbid, in a trace as without one.
            if "trace" in str(error):
                raise
            refused.append(step)
    return arrays, given, np.array(refused, int)


def world(seed, device):
    """The array that a program reaches, and its arguments."""
    rng = random.Random(~seed)

    def array():
        x = device.upload(values(rng.randrange(999), rng.choice(SHAPES), rng.choice(DTYPES)))
        return x.T if rng.random() < 0.1 else x

    reached = array()
    given = {
        "named": {name: array() for name in rng.sample("abc", 2)},
        "arrays": [array(), reached.T if rng.random() < 0.05 else array()],
        "numbers": [rng.choice(SMALL), rng.choice(LARGE if rng.random() < 0.4 else SMALL)],
        "index": rng.choice([0, -1]),
    }
    return reached, given, rng.choice(STATICS)


def assert_alike(ours, theirs):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert_same(ours, theirs)


def compare(seed, device, transform, with_effects=False):
    """Says how the two runs ended."""
    reached, given, static = world(seed, device)
    try:
        found = transform(lambda *args: program(seed, reached, *args))(given, static)
    except ol.UnsupportedError as error:
        assert "copy()" in str(error) or "static_argnums" in str(error)
        return "refused"
    except OverflowError:
        with pytest.raises(OverflowError):
            program(seed, *world(seed, device))
        return "overflows"
    eager = world(seed, device)
    assert_alike(found, program(seed, *eager))
    if with_effects:
        assert_alike((reached, given), eager[:2])
    return "equal"


def outcomes(seeds, *args, **options):
    found = collections.Counter()
    for seed in seeds:
        try:
            found[compare(seed, *args, **options)] += 1
        except Exception as error:
            raise AssertionError(f"the program of the seed {seed}") from error
    return found


def test_a_trace_gives_the_eager_results(device):
    found = outcomes(range(PROGRAMS), device, lambda f: ol.jit(f, static_argnums=1).interpret)
    assert found["equal"] > 0.7 * PROGRAMS and found["overflows"] and found["refused"]


def test_a_plan_has_the_eager_effects(device):
    def jitted(function):
        return ol.jit(function, static_argnums=1, numerics="exact")

    seeds = range(PROGRAMS // 100)  # Each compiles.
    assert outcomes(seeds, device, jitted, with_effects=True)["equal"] >= len(seeds) / 2


def test_a_derivative_gives_the_eager_results(device):
    def as_the_extra_of_a_gradient(function):
        def both(given, static):
            def of_one(x):
                return x.sum(), function(given | {"arrays": [x, *given["arrays"][1:]]}, static)

            return ol.value_and_grad(of_one, has_aux=True)(given["arrays"][0])[0][1]

        return ol.jit(both, static_argnums=1).interpret

    seeds = [
        seed
        for seed in range(PROGRAMS // 2)
        if world(seed, device)[1]["arrays"][0].dtype.kind == "f"
    ]
    assert outcomes(seeds, device, as_the_extra_of_a_gradient)["equal"] > 0.7 * len(seeds)
