import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import COMPLEX, FLOATS, TRACED, assert_close, assert_same, samples

import outlive as ol

DTYPES = [*FLOATS, *COMPLEX, ol.float16, ol.int32, ol.uint8, ol.bool_]


def agree(device, function, *operands):
    hosts = [each.host for each in operands]
    expected = function(np, *hosts)
    terms = function(np, *(abs(each.astype(complex)) for each in hosts))
    scale = np.max(terms, initial=0)
    assert_close(function(ol, *(each.on(device) for each in operands)), expected, 8, scale)
    if all(each.dtype in TRACED for each in hosts):
        assert_close(ol.jit(lambda *x: function(ol, *x)).interpret(*hosts), expected, 8, scale)


def dot(xp, x, y):
    """NumPy 2.6 deprecates this case of its `dot`, and names `tensordot` for it."""
    return np.tensordot(x, y, (-1, -2)) if xp is np and y.ndim > 2 else xp.dot(x, y)


@given(
    data=st.data(),
    shapes=hnp.mutually_broadcastable_shapes(
        signature=np.matmul.signature, min_side=0, max_side=4, max_dims=2
    ),
)
def test_matmul(device, data, shapes):
    a, b = (data.draw(samples(DTYPES, each)) for each in shapes.input_shapes)
    agree(device, lambda _, x, y: x @ y, a, b)
    agree(device, dot, a, b)


@given(data=st.data(), sizes=st.tuples(*[st.integers(0, 9)] * 3), dtype=st.sampled_from(DTYPES))
def test_products_of_matrices_and_vectors(device, data, sizes, dtype):
    a, b, c = (data.draw(samples([dtype], each)) for each in (sizes[:2], sizes[1:], sizes[:2]))
    agree(device, lambda _, x, y: x @ y, a, b)
    agree(device, lambda xp, x, y: xp.vdot(x, y), a, c)
    agree(device, lambda xp, x, y: xp.outer(x, y), a, b)


@pytest.mark.parametrize("dtype", [*FLOATS, ol.float16, ol.bfloat16])
def test_a_large_matrix_times_a_vector(device, dtype):
    """The terms are small integers, so every order gives the exact sum."""
    rng = np.random.default_rng(1)
    for shape in [(131, 8240), (2100, 33)]:
        w, left, right = (rng.integers(-3, 4, each) for each in (shape, *shape))
        given = [device.upload(each.astype(dtype)) for each in (w, left, right)]

        def products(w, left, right):
            return w @ right, left @ w, w.T @ left, right @ w.T, w[:, 1:] @ right[:0:-1]

        compiled = [ol.jit(products)] if dtype == ol.bfloat16 else []
        for function in (products, *compiled):
            for ours, theirs in zip(function(*given), products(w, left, right), strict=True):
                assert_same(ours, theirs.astype(dtype))


def test_every_half_is_itself_as_a_factor(device):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 1)
    assert_same(device.upload(halves) @ device.upload(np.float16([[1]])), halves)


@st.composite
def contractions(draw):
    extents = {label: draw(st.integers(0, 3)) for label in "ijkL"}
    terms = draw(st.lists(st.text("ijkL", max_size=3), min_size=1, max_size=3))
    batches = [draw(st.sampled_from([None, None, (), (2,), (3, 1)])) for _ in terms]
    output = draw(st.permutations(sorted(set("".join(terms)))))[: draw(st.integers(0, 4))]
    written = [term if b is None else f"...{term}" for term, b in zip(terms, batches, strict=True)]
    shapes = [(*(b or ()), *map(extents.get, term)) for term, b in zip(terms, batches, strict=True)]
    arrow = draw(st.sampled_from(["", " -> ..." + "".join(output)]))
    return ",".join(written) + arrow, shapes


@pytest.mark.parametrize("dtype", [ol.float32, ol.complex128, ol.int64])
@given(data=st.data(), contraction=contractions())
def test_einsum(device, dtype, data, contraction):
    subscripts, shapes = contraction
    operands = [data.draw(samples([dtype], each)) for each in shapes]
    if dtype == ol.int64 and any(
        len(set(x)) < len(x) for x in subscripts.replace(".", "").split("-")[0].split(",")
    ):
        hosts = [each.host for each in operands]  # A diagonal of integers would compile a plan.
        ours = ol.jit(lambda *x: ol.einsum(subscripts, *x)).interpret(*hosts)
        return assert_close(ours, np.einsum(subscripts, *hosts))
    agree(device, lambda xp, *x: xp.einsum(subscripts, *x), *operands)


def test_mistakes_are_named(device):
    x = device.alloc((2, 3))
    with pytest.raises(ValueError, match=r"matmul: the shapes \(2, 3\) and \(2, 3\)"):
        x @ x
    with pytest.raises(ValueError, match="j"):
        ol.einsum("ij,jk->ik", x, x)


@pytest.mark.parametrize("transform", [lambda function: function, ol.jit])
def test_partial_results_do_not_overflow_float16(device, transform):
    def product(subscripts, *numbers):
        operands = [device.upload(np.full((2, 2), each, np.float16)) for each in numbers]
        result = transform(lambda *x: ol.einsum(subscripts, *x))(*operands)
        assert result.dtype == ol.float16
        return np.asarray(result).tolist()

    assert product("ij,jk,kl->il", 512, 512, 2**-10) == [[1024, 1024]] * 2
    assert product("is,jt->ij", 2**15, 2**-7) == [[1024, 1024]] * 2


@pytest.mark.parametrize("dtype", COMPLEX)
def test_a_number_times_its_conjugate_is_real(device, dtype):
    real, imaginary = np.random.default_rng(1).normal(size=(2, 100))
    z = device.upload((real + 1j * imaginary).astype(dtype))
    assert not np.asarray(z * z.conj()).imag.any()


def test_a_plan_on_the_cpu_leaves_a_large_matrix_to_the_library():
    rng = np.random.default_rng(1)
    w, left, right = (rng.integers(-3, 4, each) for each in ((1030, 2050), 1030, 2050))

    def products(w, left, right):
        return w @ right + left, left @ w

    with ol.Device("cpu", spares=0) as cpu:
        given = [cpu.upload(each.astype(ol.bfloat16)) for each in (w, left, right)]
        function = ol.jit(products)
        assert function.plan(*given).describe().count("it is large") == 2
        for ours, theirs in zip(function(*given), products(*given), strict=True):
            assert_same(ours, theirs.numpy())
        assert_same(function(*given)[1], (left @ w).astype(ol.bfloat16))


@pytest.mark.parametrize(("dtype", "terms"), [(ol.bfloat16, 4416), (np.float64, 272)])
def test_few_rows_by_a_weight_have_the_bits_of_exact(device, dtype, terms):
    """The CPU multiplies up to four rows as the weight comes, but for a last tile that is odd."""
    random = np.random.default_rng(0)
    x, weight = (random.normal(size=(rows, terms)).astype(dtype) for rows in (5, 2 * 128 + 23))
    shapes = ({0: ol.Dim("rows", max=128)}, None)
    layer = ol.jit(lambda x, w: x @ w.T, numerics="exact", dynamic_shapes=shapes, device=device)
    expected = layer.interpret(x, weight)
    for count in (1, 4, 5):
        assert layer(x[:count], weight).numpy().tobytes() == expected[:count].tobytes()
