"""`from_torch`: what it takes, what it gives, and what it refuses."""

import collections

import numpy as np
import pytest
import torch

import outlive as ol

Outputs = collections.namedtuple("Outputs", ["scores", "extras"])


class Tiny(torch.nn.Module):
    """A block of a transformer, whose output is tied to its embedding."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.tokens = torch.nn.Embedding(11, 16)
        self.norm = torch.nn.LayerNorm(16)
        self.head = torch.nn.Linear(16, 11, bias=False)
        self.head.weight = self.tokens.weight
        self.register_buffer("shift", torch.randn(16))

    def forward(self, ids, *, scale):
        x = self.norm(self.tokens(ids) + self.shift)
        heads = x.view(*ids.shape, 2, 8).permute(0, 2, 1, 3)
        heads = torch.nn.functional.scaled_dot_product_attention(
            heads, heads, heads, is_causal=True
        )
        x = x + heads.permute(0, 2, 1, 3).reshape(x.shape)
        return Outputs(self.head(x) * scale, {"hidden": x, "nothing": None})


def ids_of(*shape):
    return torch.arange(np.prod(shape)).reshape(shape) * 7 % 11


def assert_close(ours, theirs):
    np.testing.assert_allclose(np.asarray(ours), theirs.detach().numpy(), rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def program():
    sizes = {0: torch.export.Dim("batch", max=4), 1: torch.export.Dim("tokens")}
    shapes = {"ids": sizes, "scale": None}
    return torch.export.export(Tiny(), (ids_of(2, 5),), {"scale": 0.5}, dynamic_shapes=shapes)


@pytest.fixture(scope="module")
def model(program, device):
    return ol.from_torch(program, device=device)


def test_it_gives_the_modules_results_in_its_containers_at_every_size(model):
    for shape in [(2, 5), (1, 1), (4, 16), (3, 17)]:
        ours, theirs = model(ids_of(*shape), scale=0.5), Tiny()(ids_of(*shape), scale=0.5)
        assert_close(ours.scores, theirs.scores)
        assert_close(ours.extras["hidden"], theirs.extras["hidden"])
        assert ours.extras["nothing"] is None
    assert model.plan(ids_of(1, 2), scale=0.5) is model.plan(ids_of(4, 16), scale=0.5)


def test_tied_weights_are_sealed_once_and_get_one_gradient(model):
    assert len(model.parameters) == 3
    assert all(each.sealed for each in (model.parameters | model.buffers).values())
    ids, module = ids_of(2, 5), Tiny()
    gradients = ol.grad(lambda p: ol.sin(model.function(p, ids, scale=0.5).scores).sum())(
        model.parameters
    )
    module(ids, scale=0.5).scores.sin().sum().backward()
    for name, gradient in gradients.items():
        assert_close(gradient, module.get_parameter(name).grad)


def test_changed_parameters_go_back_into_the_module(model):
    halved, module = ol.tree_map(lambda x: x / 2, model.parameters), Tiny()
    module.load_state_dict(model.state_dict(halved))
    ids = ids_of(2, 5)
    assert_close(model.function(halved, ids, scale=0.5).scores, module(ids, scale=0.5).scores)


class Attending(torch.nn.Module):
    """Three projections of one input. With `turned`, the queries are changed on their way."""

    def __init__(self, turned=False):
        super().__init__()
        torch.manual_seed(0)
        self.q, self.k, self.v = (torch.nn.Linear(16, n) for n in (16, 8, 8))
        self.positions = torch.nn.Embedding(5, 16)
        self.register_buffer("places", torch.arange(5), persistent=False)
        self.turned = turned

    def forward(self, x):
        x = x + self.positions(self.places)
        q, k, v = (f(x).view(2, 5, -1, 4).transpose(1, 2) for f in (self.q, self.k, self.v))
        q = -q if self.turned else q
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)


def test_projections_share_a_product_and_keep_their_bits(device):
    module, x = Attending(), torch.randn(2, 5, 16)
    model = ol.from_torch(module, (x,), device=device, numerics="exact")
    assert "[10, 16] by [16, 32]" in model.plan(x).describe()
    assert "check the indices" not in model.plan(x).describe()
    assert_close(model(x), module(x))
    apart = ol.jit(model.function).interpret(model.parameters, x.numpy())
    assert model(x).numpy().tobytes() == apart.tobytes()
    torch.testing.assert_close(model.state_dict(), dict(module.state_dict()), rtol=0, atol=0)

    turned = ol.from_torch(Attending(turned=True), (x,), device=device)
    assert_close(turned.interpret(x), Attending(turned=True)(x))


def test_a_call_takes_a_parameter_or_a_buffer_that_was_replaced(device):
    module, x = Attending(), torch.randn(2, 5, 16)
    model = ol.from_torch(module, (x,), device=device)
    model(x)
    model.parameters["k.weight"] = model.parameters["k.weight"] * 3
    module.k.weight.data *= 3
    assert_close(model.interpret(x), module(x))
    model.buffers["places"] = device.upload(np.arange(5)[::-1])
    module.places = module.places.flip(0)
    assert_close(model(x), module(x))


def test_a_file_in_exact_has_the_interpreters_bits(program, device, tmp_path):
    torch.export.save(torch.export.export(Tiny().norm, (torch.ones(3, 16),)), tmp_path / "norm.pt2")
    model = ol.from_torch(tmp_path / "norm.pt2", device=device, numerics="exact")
    x = torch.randn(3, 16)
    np.testing.assert_array_equal(model(x).numpy(), model.interpret(x))
    assert_close(model(x), Tiny().norm(x))


def test_mutated_buffers_and_inputs_are_updated(device):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            before = self.total.clone()
            self.total += x
            x *= 2
            return before

    model, x = ol.from_torch(Counter(), (torch.ones(3),), device=device), torch.ones(3)
    assert [model(x).tolist()[0] for _ in range(3)] == [0, 1, 3]
    assert x.tolist() == [8] * 3
    assert model.state_dict()["total"].tolist() == [7] * 3


def test_dropout_draws_anew_in_each_call_and_needs_a_key_in_a_trace(device):
    x = torch.ones(200)
    model = ol.from_torch(torch.nn.Dropout(0.25), (x,), device=device)
    first, second = model(x).numpy(), model(x).numpy()
    assert set(first) == {0, np.float32(4 / 3)}
    assert 120 < np.count_nonzero(first) < 180
    assert (first != second).any()
    with pytest.raises(ol.InvalidArgumentError, match="needs a key"):
        ol.jit(model)(x.numpy())


@pytest.mark.parametrize(
    ("ids", "keywords", "message"),
    [
        (
            ids_of(5, 5),
            {"scale": 0.5},
            "axis 0 of ids gives a dynamic size of 5, which must be from 1 to 4",
        ),
        (ids_of(2, 5).int(), {"scale": 0.5}, "ids must be of int64 with 2 axes"),
        (ids_of(2, 5), {"scale": 2.0}, "scale fixed at 0.5, not 2.0"),
        (ids_of(2, 5), {}, "exported for the arguments"),
    ],
)
def test_arguments_that_the_export_does_not_cover_are_refused(model, ids, keywords, message):
    with pytest.raises(ol.InvalidArgumentError, match=message):
        model(ids, **keywords)


def test_sizes_that_break_what_the_models_python_assumed_are_refused():
    class Even(torch.nn.Module):
        def forward(self, x):
            return x * 2 if x.shape[0] % 2 == 0 else x

    model = ol.from_torch(Even(), (torch.ones(4),), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    assert model.interpret(torch.ones(6)).tolist() == [2] * 6
    with pytest.raises(ol.InvalidArgumentError, match="must be at least 2"):
        model(torch.ones(1))
    with pytest.raises(ol.InvalidArgumentError, match=r"% 2\) == 0, which these arguments break"):
        model(torch.ones(5))


def test_all_that_is_missing_is_reported_at_once_with_its_lines():
    class Odd(torch.nn.Module):
        def forward(self, x):
            roots = torch.linalg.cholesky(x)
            return torch.special.bessel_j0(roots.tanh())

    with pytest.raises(ol.UnsupportedError) as raised:
        ol.from_torch(Odd(), (torch.eye(3),))
    for part in [
        "aten.linalg_cholesky",
        "roots = torch.linalg.cholesky(x)",
        "aten.special_bessel_j0",
        __file__,
        "outlive.supervise",
    ]:
        assert part in str(raised.value)


class Difference(torch.nn.Module):
    def __init__(self, third):
        super().__init__()
        self.register_buffer("third", third)

    def forward(self, named):
        return named["first"] - 2 * named["second"] - self.third


def test_one_example_may_stand_for_several_tensors_and_a_dict_has_no_order():
    x = torch.ones(2)
    twice, apart = {"first": x, "second": x}, {"second": x * 3, "first": x * 10}
    assert ol.from_torch(Difference(x), (twice,)).interpret(apart).tolist() == [3, 3]

    model = ol.from_torch(torch.export.export(Difference(x * 1), (twice,)))
    assert model.interpret(twice).tolist() == [-2, -2]
    with pytest.raises(ol.InvalidArgumentError, match="one tensor as both named_first and named_s"):
        model(apart)


def test_what_was_assumed_of_sizes_is_checked_for_starred_arguments_too():
    class Even(torch.nn.Module):
        def forward(self, x, *rest, z):
            return x * 2 if rest[0].shape[0] % 2 == 0 and z.shape[0] % 2 == 0 else x

    x, y, z = torch.ones(3), torch.ones(4), torch.ones(6)
    sizes = torch.export.ShapesCollection()
    sizes[y] = {0: torch.export.Dim.AUTO}
    model = ol.from_torch(Even(), (x, y), {"z": y}, dynamic_shapes=sizes)
    assert model.interpret(x, z, z=y).tolist() == [2] * 3
    for first, second in [(x, z), (y, x)]:
        with pytest.raises(ol.InvalidArgumentError, match="which these arguments break"):
            model(x, first, z=second)


def test_a_model_that_does_not_export_is_pointed_to_supervise():
    class Branching(torch.nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    with pytest.raises(ol.UnsupportedError, match=r"(?s)data-dependent.*outlive\.supervise"):
        ol.from_torch(Branching(), (torch.ones(2),))


def test_a_file_that_is_missing_or_damaged_is_named(tmp_path):
    path = tmp_path / "model.pt2"
    with pytest.raises(FileNotFoundError, match=r"model\.pt2"):
        ol.from_torch(path)
    path.write_text("no archive")
    with pytest.raises(ol.InvalidDataError, match=r"model\.pt2 is damaged"):
        ol.from_torch(path)
