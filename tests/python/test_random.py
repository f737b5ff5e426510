import numpy as np
import pytest
import scipy.stats as laws
from support import assert_same

import outlive as ol

COUNT = 20_000

CONTINUOUS = {
    "random": ((), laws.uniform()),
    "uniform": ((-1, 3), laws.uniform(-1, 4)),
    "standard_normal": ((), laws.norm()),
    "normal": ((1, 2), laws.norm(1, 2)),
    "lognormal": ((1, 0.5), laws.lognorm(0.5, scale=np.e)),
    "exponential": ((3,), laws.expon(scale=3)),
    "standard_cauchy": ((), laws.cauchy()),
    "gamma": ((2, 3), laws.gamma(2, scale=3)),
    "beta": ((2, 5), laws.beta(2, 5)),
}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_parameters_mean_what_they_do_in_numpy(device, name):
    parameters, law = CONTINUOUS[name]
    draws = getattr(ol.random.default_rng(1, device=device), name)(*parameters, size=COUNT)
    assert draws.dtype == np.float64
    assert laws.kstest(draws.numpy(), law.cdf).pvalue > 1e-3


def test_counts_and_choices(device):
    rng = ol.random.default_rng(2, device=device)
    assert rng.poisson(4, COUNT).mean().item() == pytest.approx(4, abs=0.06)
    assert set(rng.integers(3, size=99).tolist()) == {0, 1, 2}
    assert set(rng.integers(-1, 1, 99, np.int8, endpoint=True).tolist()) == {-1, 0, 1}
    chosen = rng.choice([10.0, 20, 30], (100, 200), p=[0.2, 0, 0.8]).numpy()
    assert (chosen == 30).mean() == pytest.approx(0.8, abs=0.012) and 20 not in chosen
    assert rng.random().shape == () and rng.random((2, 0)).shape == (2, 0)
    with pytest.raises(ValueError, match="deviation"):
        rng.normal(scale=-1)


def test_draws_depend_on_the_seed_and_the_position_alone(device):
    parts = ol.random.default_rng(7, device=device)
    with ol.Device("cpu", spares=0) as cpu:
        whole = ol.random.default_rng(7, device=cpu).normal(size=8).numpy()
    assert_same(ol.concatenate([parts.normal(size=3), parts.normal(size=5)]), whole)


def test_each_launch_of_a_graph_draws_anew(device):
    expected = ol.random.default_rng(3, device=device).random((3, 4)).numpy()
    rng = ol.random.default_rng(3, device=device)
    with device.record() as graph:
        draws = rng.random(4)
    for row in expected[:2]:
        graph.launch()
        assert_same(draws, row)
    assert_same(rng.random(4), expected[2])
    rng.seed(3)
    graph.launch()
    assert_same(draws, expected[0])


def test_graphs_within_graphs_and_loops_never_repeat_a_draw(device):
    rng = ol.random.default_rng(3, device=device)
    rows, turns, going = device.alloc((3, 2), float), device.alloc((), int), device.alloc((), bool)
    with device.record() as body:
        rows[...] = ol.concatenate([rows[1:], rng.random((1, 2))])
        turns += 1
        going[...] = turns < 3
    with device.record() as outer:
        body.launch()
        body.launch_if(going)
        body.rebind([]).launch()
    seen = []
    for launch in [outer.launch, lambda: body.launch_while(going, 5)] * 2:
        turns[...], going[...] = 0, True
        launch()
        seen += [*rows.ravel().tolist(), rng.random().item()]
    assert len(set(seen)) == 4 * 7


def test_keys_can_be_traced_and_generators_cannot(device):
    def twice(key):
        return ol.random.uniform(key, 3), ol.random.uniform(ol.random.next_key(key, 3), 3)

    key = ol.random.key(5, device=device)
    first, second = ol.jit(twice).interpret(key)
    assert_same(ol.random.uniform(key, 3), first)
    assert not set(first) & set(second)
    with pytest.raises(ol.UnsupportedError, match="cannot be traced"):
        ol.jit(lambda x: x + ol.random.default_rng(device=device).random())(key)
