"""vmap, the loops, cond and the derivative rules, against JAX."""

import itertools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import outlive as ol

jax.config.update("jax_enable_x64", True)

THEIRS = types.SimpleNamespace(
    np=jnp, scan=jax.lax.scan, cond=jax.lax.cond, while_loop=jax.lax.while_loop,
    **{n: getattr(jax, n) for n in
       ["vmap", "grad", "jvp", "jacrev", "jacfwd", "hessian", "custom_vjp", "remat"]},
)  # fmt: skip
OURS = types.SimpleNamespace(np=ol, **{n: getattr(ol, n) for n in vars(THEIRS) if n != "np"})

rng = np.random.default_rng(0)
X, W, V = rng.normal(size=(5, 3)), rng.normal(size=(3, 3)), rng.normal(size=3)
PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


@program
def vmap_axes(t, x, w, v):
    def one(row, parts, scale):
        return {"y": t.np.tanh(row @ parts["w"]) * parts["v"] * scale, "w": parts["w"].sum()}

    mapped = t.vmap(one, in_axes=(1, {"w": None, "v": 0}, None), out_axes={"y": -1, "w": None})
    return mapped(x.T, {"w": w, "v": x[::-1]}, 2.0)


@program
def vmap_nested(t, x, w, v):
    distance = t.vmap(t.vmap(lambda a, b: t.np.sum((a - b) ** 2), (None, 0)), (0, None))
    return distance(x, w), t.vmap(lambda: v, axis_size=2)(), t.vmap(lambda a, *, b: a * b)(x, b=x)


@program
def vmap_indexing(t, x, w, v):
    def one(row):
        at = t.np.argmax(row)
        return row.at[at].set(0.0) + w[at] + t.np.sort(row) + t.np.cumsum(row)

    return t.vmap(one)(x)


@program
def gradients_of_each_example(t, x, w, v):
    each = t.vmap(t.grad(lambda w, row: t.np.sum(t.np.sin(row @ w))), (None, 0))(w, x)
    return each, t.grad(lambda w: t.vmap(lambda row: t.np.max(w @ row))(x).sum())(w)


def recurrence(t, x, w, v, reverse=False):
    def turn(carry, row):
        state, total, count = carry
        state = t.np.tanh(state @ w + row["x"])
        return (state, total + state.sum(), count + 1), {"y": state * count, "none": None}

    return t.scan(turn, (v, 0.0, 0), {"x": x}, reverse=reverse)


@program
def scan_both_ways(t, x, w, v):
    counted = t.scan(lambda c, _: (c * v, c), v, None, length=3)
    empty = t.scan(lambda c, row: (c + row, row * 2), v, x[:0])
    return recurrence(t, x, w, v), recurrence(t, x, w, v, reverse=True), counted, empty


@program
def scan_derivatives(t, x, w, v):
    def loss(x, w, v):
        (state, total, _), outputs = recurrence(t, x, w, v)
        return (state * outputs["y"]).sum() + total

    return t.grad(loss, (0, 1, 2))(x, w, v), t.hessian(lambda v: loss(x, w, v))(v)


@program
def scan_in_vmap_and_in_scan(t, x, w, v):
    def outer(carry, row):
        last, _ = t.scan(lambda c, e: (t.np.sin(c) + e * carry.sum(), None), 0.0, row)
        return carry * 0.5 + last, last

    nested = t.grad(lambda x: t.scan(outer, v, x)[1].sum())(x)
    return nested, t.vmap(t.grad(lambda v: recurrence(t, x, w, v)[0][1]))(w)


@program
def cond_and_its_derivatives(t, x, w, v):
    def f(row):
        return t.cond(
            row[0] > 0, lambda a: t.np.sin(a @ w).sum(), lambda a: (a * v).sum() ** 2, row
        )

    with_number = t.cond(v[0] > 0, lambda: v[1] * 2, lambda: 0.0)
    return f(x[0]), f(-x[0]), t.grad(f)(x[0]), t.grad(f)(-x[0]), t.vmap(t.grad(f))(x), with_number


@program
def while_loops(t, x, w, v):
    def root(a):
        def newton(state):
            return (state[0] + a / state[0]) / 2, state[1] + 1

        return t.while_loop(lambda s: abs(s[0] ** 2 - a) > 1e-9, newton, (1.0, 0))

    squares = x[:, 0] ** 2 * 100
    return root(squares[0]), t.vmap(root)(squares), t.jacfwd(lambda a: root(a)[0])(squares[1])


@program
def jacobians(t, x, w, v):
    def f(parts, v):
        return {"a": t.np.tanh(x @ parts["w"]) @ v, "b": (v * parts["s"]).sum()}, v[0]

    parts = {"w": w, "s": v[0]}
    return [each(f, (0, 1), has_aux=True)(parts, v) for each in (t.jacrev, t.jacfwd)]


@program
def rules_of_your_own(t, x, w, v):
    def plain(limit, a, b):
        return t.np.sin(a) * b

    clipped = t.custom_vjp(plain, nondiff_argnums=(0,))
    clipped.defvjp(
        lambda limit, a, b: (clipped(limit, a, b), (clipped(limit, a, b), b)),
        lambda limit, kept, g: (g * t.np.clip(kept[0], -limit, limit) * kept[1], None),
    )
    first = t.grad(lambda a, b: clipped(0.5, a, b).sum(), (0, 1))
    second = t.grad(lambda a: first(a, v)[0].sum())
    return clipped(0.5, v, v), first(v, w[0]), second(w[1]), t.vmap(first)(x, x)


@program
def remat_changes_nothing(t, x, w, v):
    block = t.remat(lambda h, scale: {"h": t.np.tanh(h @ w) * scale})

    def loss(x, v):
        return block(block(x * v, 2.0)["h"], v)["h"].sum()

    return t.grad(loss, (0, 1))(x, v), t.jvp(loss, (x, v), (x, v)), t.hessian(loss, 1)(x, v)


def assert_like(ours, theirs):
    ours, theirs = ol.tree_leaves(ours), jax.tree.leaves(theirs)
    for a, b in zip(ours, theirs, strict=True):
        assert (a.dtype, a.shape) == (np.asarray(b).dtype, np.shape(b))
        np.testing.assert_allclose(np.asarray(a), b, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_agree_with_jax(device, name):
    with jax.default_device(jax.devices("cpu")[0]):
        theirs = jax.jit(lambda *given: PROGRAMS[name](THEIRS, *given))(X, W, V)
    ours = ol.jit(lambda *given: PROGRAMS[name](OURS, *given), numerics="exact", device=device)
    interpreted, computed = ours.interpret(X, W, V), ours(X, W, V)
    assert_like(interpreted, theirs)
    for a, b in zip(ol.tree_leaves(computed), ol.tree_leaves(interpreted), strict=True):
        assert a.numpy().tobytes() == b.tobytes()


def with_rule(f):
    ruled = ol.custom_vjp(f)
    ruled.defvjp(lambda v: (f(v), v), lambda v, g: (ol.grad(lambda u: (f(u) * g).sum())(v),))
    return ruled


# Each gives the same function again, which then reads its argument directly or as a capture.
WRAPPERS = {
    "cond": lambda f: lambda v: ol.cond(v[0] < 9, f, lambda u: u * 0, v),
    "cond_capturing": lambda f: lambda v: ol.cond(v[0] > 9, lambda: v * 0, lambda: f(v)),
    "scan": lambda f: lambda v: ol.scan(lambda c, _: (f(c), None), v, None, length=1)[0],
    "scan_capturing": lambda f: lambda v: ol.scan(lambda c, e: (c + e * f(v), 0), 0 * v, HALVES)[0],
    "vmap": lambda f: lambda v: ol.vmap(f)(ol.stack([v * 2, v]))[1],
    "vmap_capturing": lambda f: lambda v: ol.vmap(lambda e: e * f(v))(HALVES).sum(0),
    "remat": ol.remat,
    "remat_capturing": lambda f: lambda v: ol.remat(lambda e: e * f(v))(1.0),
    "custom_vjp": with_rule,
}
HALVES = np.array([0.5, 0.5])


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(WRAPPERS, repeat=2)))
def test_nested_transforms_keep_every_derivative(outer, inner):
    def derivatives(f, v):
        def total(u):
            return ol.sin(f(u)).sum()

        ones = ol.ones(3)  # A constant is a point to differentiate at, like any other value.
        slope = ol.grad(total)
        return f(v), slope(v), slope(ones), ol.jvp(f, (ones,), (v,)), ol.jvp(slope, (v,), (ones,))

    def plain(v):
        return ol.tanh(v @ W) * v

    wrapped = WRAPPERS[outer](WRAPPERS[inner](plain))
    ours, wanted = (ol.jit(derivatives, static_argnums=0).interpret(f, V) for f in (wrapped, plain))
    assert_like(ours, wanted)


def test_transforms_work_outside_jit(device):
    x = device.upload(np.float32([1, 2, 3]))
    assert ol.vmap(lambda a: a * x)(x).tolist() == [[1, 2, 3], [2, 4, 6], [3, 6, 9]]
    total, sums = ol.scan(lambda c, a: (c + a, c), 0.0, x)
    assert (total.dtype, total.item(), sums.tolist()) == (np.float32, 6, [0, 1, 3])
    assert ol.cond(x[0] > 0, lambda: x, lambda: -x).tolist() == [1, 2, 3]
    assert ol.while_loop(lambda a: a.sum() < 20, lambda a: a * 2, x).tolist() == [4, 8, 12]
    with pytest.raises(ol.NumericalError, match="after 5 turns"):
        ol.while_loop(lambda a: a.sum() > 0, lambda a: a + 1, x, max_turns=5).numpy()


def test_mistakes_are_named():
    def writes(x):
        kept = x * 1
        return ol.scan(lambda c, row: (c, kept.__setitem__(0, row)), 0.0, x)

    def closes_over(x):
        f = ol.custom_vjp(lambda a: a * x)
        f.defvjp(lambda a: (a * x, None), lambda _, g: (g,))
        return f(x).sum()

    sine = ol.custom_vjp(ol.sin)
    sine.defvjp(lambda a: (sine(a), sine(a + np.pi / 2)), lambda cosine, g: (g * cosine,))
    third = ol.grad(ol.grad(ol.grad(sine)))
    assert ol.jit(third).interpret(0.5) == pytest.approx(-np.cos(0.5))
    for function, words in [
        (writes, "given to scan cannot write"),
        (ol.grad(closes_over), "not among its arguments"),
        (lambda x: ol.grad(third)(x[0, 0]), "serves 3 orders"),
        (ol.grad(lambda x: ol.while_loop(lambda a: a < 1, ol.exp, x[0, 0])), "use scan"),
        (lambda x: ol.cond(x[0, 0] > 0, lambda: x, lambda: x[0]), "one branch gives"),
        (lambda x: ol.cond(x[0, 0] > 0, lambda: [x], lambda: {"x": x}), "containers"),
        (lambda x: ol.scan(lambda c, row: (c + row, c), x[0, 0], x), "it carries"),
        (lambda x: ol.vmap(ol.add)(x, x.T), "differ in length: 5 and 3"),
        (ol.vmap(ol.exp, in_axes=2), "has no axis 2"),
        (lambda x: ol.vmap(ol.add, in_axes=(0,))(x, x), "in_axes"),
        (ol.vmap(ol.exp, out_axes=None), "given to vmap"),
    ]:
        with pytest.raises(ol.Error, match=words):
            ol.jit(function).interpret(X)


SCALE = """
__global__ void scale(const float* x, float* y, float* count, float factor, int size) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= size) return;
  y[i] = factor * x[i];
  atomicAdd(count, 1.0f);
}"""


def test_a_kernel_is_an_operation(device):
    kernel = device.compile(SCALE, "scale")

    def scaled(x):
        outputs = ol.Output(x.shape, x.dtype), ol.Output((), x.dtype)
        return kernel.apply(x, *outputs, np.float32(3), x.size, grid=(x.size + 7) // 8, block=8)

    triple = ol.custom_vjp(lambda x: scaled(x)[0])
    triple.defvjp(lambda x: (triple(x), None), lambda _, g: (scaled(g)[0],))
    x = device.upload(np.arange(12, dtype=np.float32).reshape(3, 4)).T
    for y, count in (scaled(x), ol.jit(scaled, dynamic_shapes=[{0: ol.Dim("n", max=9)}])(x)):
        assert (y.tolist(), count.item()) == ((x.numpy() * 3).tolist(), 12)
    assert ol.grad(lambda x: (triple(x) ** 2).sum())(x).tolist() == (x.numpy() * 18).tolist()
    assert "stablehlo.custom_call" in ol.jit(scaled).stablehlo(x)
    with pytest.raises(ol.UnsupportedError, match="call it on the whole batch"):
        ol.vmap(scaled)(x)
