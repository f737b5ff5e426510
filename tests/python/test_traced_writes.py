"""What a traced function does to arrays, to containers and to devices."""

import collections
import dataclasses

import numpy as np
import pytest
from support import assert_same

import outlive as ol
from outlive import nn


def interpreted(function, *args):
    return ol.jit(function).interpret(*args)


@ol.jit
def descend(ps, gs):
    for p, g in zip(ps, gs, strict=True):
        p -= 0.5 * g  # noqa: PLW2901
    return ps


def test_each_call_writes_to_its_arguments(device):
    flat, g = device.upload([4.0, 8.0]), device.upload([2.0])
    ps = [flat[:1], flat[1:]]
    assert [each.tolist() for each in descend(ps, [g, g])] == [[3], [7]]
    with device.record() as graph:
        descend(ps, [g, g])
    graph.launch()
    graph.launch()
    assert flat.tolist() == [1, 5]
    hosts = [np.array([4.0]), np.array([8.0])]
    assert descend(hosts, [g, g])[0].tolist() == hosts[0].tolist() == [3]
    assert descend.interpret(hosts, [g, g])[0].tolist() == [2] and hosts[0].tolist() == [3]


def test_a_write_that_could_not_be_the_eager_one_changes_nothing(device):
    p, g = device.upload([4.0]), device.upload([2.0])
    fixed = np.array([4.0])
    fixed.flags.writeable = False
    for second, words in [
        (p, "also has as another argument.*copy"),
        (g[::-1], "also has as another argument.*copy"),
        (device.upload([1.0], sealed=True), "sealed array; write to a copy"),
        (fixed, "read-only NumPy array; write to a copy"),
    ]:
        with pytest.raises(ol.Error, match=words):
            descend([p, second], [g, g])
    with pytest.raises(ol.WouldDeadlockError, match="NumPy array"), device.job():
        descend([p, np.array([4.0])], [g, g])
    assert (p.tolist(), g.tolist()) == ([4], [2])

    def through_a_reshape(x):
        x.T.reshape(-1)[0] = 9
        return x

    square = np.ones((2, 2))
    assert_same(interpreted(through_a_reshape, square), square)
    with pytest.raises(TypeError, match="not contiguous.*copy"):
        interpreted(through_a_reshape, square.T)
    with pytest.raises(ValueError, match="broadcast array can only be read"):
        interpreted(lambda x: ol.broadcast_to(x, (3, 2, 2)).__iadd__(1), square)
    with pytest.raises(ValueError, match="does not fit in place.*x = x"):
        interpreted(lambda x: x.__itruediv__(2), np.ones(2, int))


def test_a_view_is_updated_in_place_under_a_derivative(device):
    def total(x):
        y = x * 1
        head = y[:2]
        head += 10
        y[::-2] *= x[:2]
        return y.sum()

    value, gradient = ol.value_and_grad(total)(device.upload([1.0, 2.0, 3.0]))
    assert (value.item(), gradient.tolist()) == (22 + 12 + 3, [2 + 3, 11 + 1, 1])


def test_a_derivative_writes_once_and_is_taken_where_it_began(device):
    x, w = device.upload([1.0, 2.0]), device.upload([3.0, 4.0])

    def squares(x):
        x *= w
        w[...] += 1
        return (x * x).sum()

    value, pull = ol.vjp(squares, x)
    assert (value.item(), pull(1.0)[0].tolist()) == (73, [18, 64])
    assert (x.tolist(), w.tolist()) == ([3, 8], [4, 5])
    assert interpreted(lambda x: ol.jvp(squares, [x], [x]), np.ones(2)) == (41, 82)
    with pytest.raises(TypeError, match="differentiate by a copy"):
        interpreted(lambda y: ol.grad(lambda x: (x + y.__iadd__(1)).sum())(y), np.ones(2))


def test_each_call_writes_to_what_it_reaches_and_not_to_what_it_makes(device):
    total = device.upload([0.0, 0.0])

    @ol.jit
    def accumulate(amount):
        scratch = device.alloc(2, float)
        scratch += amount * device.upload([1.0, 2.0])
        total[::-1] += scratch
        return scratch

    assert accumulate(1.0).tolist() == accumulate(1.0).tolist() == [1, 2]
    assert total.tolist() == [4, 2]
    with pytest.raises(ValueError, match="uploads only once.*asarray"):
        interpreted(lambda x: device.upload([1.0]).__iadd__(x), 1.0)


def test_what_python_reads_of_a_reached_array_is_checked_by_each_call(device):
    mask, traces = device.upload([True, False]), []

    @ol.jit(device=device)
    def chosen(x):
        traces.append(repr(mask))
        return x[mask]

    x = np.array([1.0, 2.0])
    assert chosen(x).tolist() == chosen(x).tolist() == [1] and len(traces) == 1
    mask[...] = [False, True]
    assert chosen(x).tolist() == [2] and "[False,  True]" in traces[1]
    with pytest.raises(TypeError, match="reads with Python"):
        interpreted(lambda: (mask.__setitem__(0, True), mask.numpy()))


def test_a_model_refuses_to_write_or_to_read_what_is_outside(device):
    scale = device.upload(2.0)
    for function, words in [
        (lambda x: x.__iadd__(1), "write to a copy"),
        (lambda x: scale.__iadd__(1), "write to a copy"),
        (lambda x: x * scale.item(), "read it beforehand"),
    ]:
        with pytest.raises(ol.Error, match=words):
            nn.Model(function, device=device)(np.ones(2))


@dataclasses.dataclass
class State:
    weights: dict
    history: list
    rate: float


def test_each_call_changes_the_containers_that_it_is_given(device):
    @ol.jit
    def step(state):
        state.history[:] = [state.weights.pop("w"), *state.history[:-1]]
        state.weights["w"] = state.history[0] - state.rate
        state.rate *= 0.5

    w, b = device.upload(np.float32([4])), device.upload(np.float32([1]))
    state = State({"b": b, "w": w}, [b, b], 1.0)
    weights = state.weights
    step(state)
    step(state)
    assert state.weights is weights and weights["b"] is b and state.history[1] is w
    assert_same(weights["w"], np.float32([2.5]))
    assert type(state.rate) is float and state.rate == 0.25
    with pytest.raises(ValueError, match="list that is twice among its arguments"):
        interpreted(lambda a, b: a.append(1), state.history, state.history)

    def loss(parameters):
        parameters["twice"] = 2 * parameters["w"]
        return parameters["twice"].sum()

    found = interpreted(lambda p: (ol.grad(loss)(p), p), {"w": 3.0})
    assert found == ({"w": 2}, {"w": 3, "twice": 6})


def test_a_dict_keeps_its_order_and_its_default(device):
    joined = ol.jit(lambda d: (ol.concatenate(list(d.values())), d), device=device)
    width, age = np.array([1]), np.array([2])
    row, back = joined({"width": width, "age": age})
    assert row.tolist() == [1, 2] and list(back) == ["width", "age"]
    assert joined({"age": age, "width": width})[0].tolist() == [2, 1]
    named = ol.jit(lambda **given: list(given.values()), static_argnames="z")
    assert named.interpret(z=1, b=2, a=3) == [1, 2, 3]
    assert interpreted(lambda d: d["other"], collections.defaultdict(lambda: 7, a=1)) == 7
    assert list(interpreted(ol.grad(lambda d: d["b"] * d["a"]), {"b": 1.0, "a": 2.0})) == ["b", "a"]


def test_dicts_in_two_orders_are_matched_by_key():
    first, second = {"b": 1, "a": [2]}, {"a": [20], "b": 10}
    assert list(ol.tree_map(max, first, second).items()) == [("b", 10), ("a", [20])]
    assert (ol.tree_leaves(first), ol.tree_leaves(second)) == ([2, 1], [20, 10])


def test_work_that_would_happen_only_while_tracing_is_refused(device):
    bump = device.compile("__global__ void bump(int* p) { if (p) *p += 1; }", "bump")
    x = device.upload(np.int32([1]))
    snapshot = device.snapshot(x)
    with device.record() as graph:
        bump(x)

    def in_a_job():
        with device.job():
            pass

    effects = [
        lambda: bump(x),
        lambda: bump(None),
        graph.launch,
        lambda: graph.launch_if(x),
        snapshot.restore,
        snapshot.update,
        lambda: device.snapshot(x),
        lambda: device.upload(x),
        x.download,
        x.synchronize,
        in_a_job,
    ]
    for effect in effects:
        with pytest.raises(ol.UnsupportedError, match="cannot be traced.*outside `jit`"):
            ol.jit(effect)()
    for effect in effects[:4]:
        with device.job(), pytest.raises(ol.UnsupportedError, match="cannot be traced"):
            ol.grad(lambda y, effect=effect: (effect(), y)[1])(1.0)
    assert x.tolist() == [1]


def test_a_function_runs_on_the_device_that_it_names(device, open_device):
    other = open_device(spares=0)
    assert ol.jit(lambda: ol.ones(2, device=other))().device is other


def test_an_exact_function_makes_the_plan_that_calls_it_exact(device):
    def tangents(x):
        return ol.tanh(x @ x)

    x = np.random.default_rng(0).normal(0, 0.1, (48, 48)).astype(np.float32)
    exact = ol.jit(tangents, numerics="exact", device=device)
    described = exact.plan(x).describe()
    assert "in exact numerics" in described
    caller = ol.jit(exact, allow_tf32=True)
    assert (
        caller.plan(x).describe() == nn.Model(exact, device=device).plan(x).describe() == described
    )
    assert_same(caller(x), exact.interpret(x))
    assert "in repeatable numerics" in ol.jit(ol.jit(tangents), device=device).plan(x).describe()


def test_an_element_is_a_copy_that_cannot_be_written(device):
    def swapped(a):
        first = a[0]
        a[0], a[1] = a[1], a[0]
        first += 5
        a[1, ...] += 10
        return a, first

    for a, first in [swapped(device.upload([1, 2])), interpreted(swapped, np.array([1, 2]))]:
        assert (a.tolist(), first.item()) == ([2, 11], 6)
    a = device.upload(np.int32([1, 2]))
    copy = device.compile("__global__ void copy(int* to, int* from) { *to = *from; }", "copy")
    with device.record() as graph:
        a[0] -= 1
    for mistake in [
        lambda: a[0].__setitem__(..., 1),
        lambda: copy(a[0], a),
        lambda: copy(ol.out(a[0]), a),
        lambda: graph.launch_while(a[0]),
    ]:
        with pytest.raises(ol.Error, match=r"a\[i, \.\.\.\]"):
            mistake()
    copy(a[0, ...], ol.in_(a[1]))
    assert a.tolist() == [2, 2]
