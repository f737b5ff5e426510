import collections
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from sample_kernels import store
from support import assert_close, assert_same, seeds, values

import outlive as ol


@pytest.fixture(autouse=True, scope="module")
def jax_on_the_cpu_in_float64():
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        yield


Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: object
    bias: object = None


def loss(xp, logsumexp, parameters, x, labels):
    hidden = xp.tanh(x @ parameters["w"] + parameters["b"][0])
    logits = xp.einsum("bi,ij->bj", xp.where(hidden > 0, hidden, hidden**3), parameters["w"].T)
    picked = logits[np.arange(len(x)), labels]
    extra = xp.prod(xp.sin(x[::-1, 1:]) + 2) + xp.std(hidden) + xp.max(abs(hidden), axis=0).sum()
    return xp.mean(logsumexp(logits, axis=-1) - picked) + extra / 100


def problem(seed):
    parameters = {"w": values(seed, (3, 4), float), "b": [values(seed + 1, 4, float)]}
    return parameters, values(seed + 2, (2, 3), float), np.array([2, 0])


def ours(*args):
    return loss(ol, ol.logsumexp, *args)


def theirs(*args):
    return loss(jnp, jax.nn.logsumexp, *args)


def derivatives(module, function, parameters, x, labels):
    def of_two(p, x):
        return function(p, x, labels)

    return (
        module.value_and_grad(function, (0, 1))(parameters, x, labels),
        module.jvp(of_two, (parameters, x), (parameters, x)),
        module.jvp(lambda x: module.grad(of_two, 1)(parameters, x), (x,), (x,)),
        module.vjp(lambda x: (x * of_two(parameters, x), {"x": x}), x)[1]((x, {"x": x})),
    )


by_jax = jax.jit(lambda *args: derivatives(jax, theirs, *args))
by_us = ol.jit(lambda *args: derivatives(ol, ours, *args), numerics="exact")


@given(seed=seeds)
def test_derivatives_are_those_of_jax(seed):
    found, expected = by_us.interpret(*problem(seed)), by_jax(*problem(seed))
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-9, strict=True)


def test_exact_plans_give_the_interpreters_bits(device):
    gradient = ol.jit(ol.grad(ours), numerics="exact")
    found = gradient(*ol.tree_map(device.upload, problem(1)))
    assert found["w"].device is device
    ol.tree_map(assert_same, found, gradient.interpret(*problem(1)))


def test_derivatives_need_no_jit(device):
    x = device.upload([1.0, 2.0])
    scale = 1

    def cubes(x):
        return scale * ol.sum(x * x * x)

    assert ol.grad(cubes)(x).tolist() == [3, 12]
    scale = 2
    assert ol.grad(cubes)(x).tolist() == [6, 24]
    assert [each.item() for each in ol.jvp(cubes, [x], [np.ones(2)])] == [18, 30]
    value, pull, aux = ol.vjp(lambda x: (cubes(x), x[0]), x, has_aux=True)
    x[...] = 0
    assert (value.item(), aux.item(), pull(0.5)[0].tolist()) == (18, 1, [3, 12])


def test_a_derivative_at_another_number_compiles_nothing(backend, tmp_path):
    with ol.Device(backend, cache_directory=tmp_path, spares=0) as device:
        x = device.upload([1.0, 2.0])
        slope = ol.grad(lambda a: ol.sum(a * a * x))
        assert slope(2.0).item() == 12
        compiled = set(tmp_path.rglob("*"))
        assert slope(3.5).item() == 21
        assert compiled and set(tmp_path.rglob("*")) == compiled


def interpreted(function, *args):
    return ol.jit(function).interpret(*args)


def test_a_derivative_leaves_out_other_uses_of_its_argument():
    assert interpreted(ol.grad(lambda x: x * ol.grad(lambda y: x + y)(x)), 3.0) == 1
    assert interpreted(lambda x: ol.grad(lambda a, b: a * b)(x, x), 3.0) == 3
    assert interpreted(ol.grad(ol.grad(ol.grad(lambda x: x**4))), 2.0) == 48
    assert interpreted(ol.grad(lambda x: x * ol.stop_gradient(x)), 3.0) == 3
    assert interpreted(ol.grad(lambda x: (x * x, {"a": x}), has_aux=True), 3.0) == (6, {"a": 3})
    assert interpreted(ol.grad(ol.prod), np.array([0.0, 2, 3])).tolist() == [6, 0, 0]


def test_pythons_numbers_stay_weak():
    x = np.ones(2, np.float32)
    assert_same(interpreted(lambda x, rate: x - rate * 2 * x, x, 0.25), x / 2)
    assert interpreted(lambda x, rate: x * rate, x, np.float64(2)).dtype == np.float64


def test_containers_come_back_as_they_went():
    tree = Pair([Layer(np.ones(2))], collections.OrderedDict(b=(np.int8(1), None), a={}))
    back = interpreted(lambda x: x, tree)
    assert type(back) is Pair and back.first[0].bias is None and list(back.second) == ["b", "a"]
    assert_same(back.first[0].weight, np.ones(2))
    with pytest.raises(ValueError, match="containers .* differ"):
        ol.tree_map(max, {"a": 1}, {"b": 1})


def test_a_function_is_traced_once_for_each_signature(device):
    traces = []

    @ol.jit(static_argnames="mode")
    def scaled(x, factor, mode="same"):
        traces.append(mode)
        return x * factor, x, x, 1.5

    x = device.upload(np.arange(4, dtype=np.float32))
    assert [each.tolist() for each in scaled(x[:2], 2.0)] == [[0, 2], [0, 1], [0, 1], 1.5]
    product, same, *_ = scaled(x[::-2], 3.0)
    same[...] = 7
    assert (product.tolist(), x.tolist(), traces) == ([9, 3], [0, 1, 2, 3], ["same"])
    scaled(x[:2], 2.0, "other")
    scaled(x[:2], 2.0, "other")
    assert traces == ["same", "other"]
    with pytest.raises(ValueError, match="'text' is neither"):
        scaled(x, "text")


def test_an_array_that_a_function_reaches_is_read_by_each_call(device):
    w = device.upload(np.float32([1, 2]))
    times = ol.jit(lambda x: w * x)
    assert times(2.0).tolist() == [2, 4]
    w += 1
    assert times(2.0).tolist() == [4, 6] and times(2.0).device is device


def test_a_plan_outlives_a_fault_and_can_be_in_a_job(fresh):
    w = fresh.upload(np.float32([1, 2]), sealed=True)
    times = ol.jit(lambda x: w * x)
    times(2.0)
    assert isinstance(store(fresh, None).exception(), ol.FaultError)
    with fresh.job() as job:
        answer = times(3.0).download()
    assert job.replayable and answer.result().tolist() == [3, 6]


def test_stablehlo_runs_under_xla():
    from jax.extend import backend

    x = values(1, (2, 3), np.float32)
    function = ol.jit(ol.grad(lambda x: ol.sum(ol.tanh(x) ** 2)))
    cpu = backend.get_backend("cpu")
    program = cpu.compile_and_load(function.stablehlo(x), cpu.local_devices()[:1])
    assert_close(program.execute([jnp.asarray(x)])[0], function.interpret(x), scale=4)


def test_mistakes_are_named():
    kept = []
    x = np.ones(2)
    for kind, words, function in [
        (TypeError, "cannot read it or branch on it", lambda x: x if x[0] > 0 else -x),
        (TypeError, "cannot read it", np.asarray),
        (TypeError, "cannot read it", lambda x: x[x > 0]),
        (TypeError, "complex128 cannot be traced", lambda x: x * 1j),
        (ValueError, r"one number, not of Traced\(float64\[2\]\)", ol.grad(lambda x: x)),
        (ValueError, r"floats, not int64", lambda x: ol.grad(ol.sum)(x.astype(int))),
        (ValueError, "argnums is 1", ol.grad(ol.sum, 1)),
        (ValueError, "kept past the end", lambda x: kept[0] + x),
    ]:
        interpreted(kept.append, x)
        with pytest.raises(kind, match=words):
            interpreted(function, x)
    with pytest.raises(ValueError, match="kept past the end"):
        kept[0] + 1
    with pytest.raises(ValueError, match="numerics is 'exakt'"):
        ol.jit(ol.sum, numerics="exakt")
