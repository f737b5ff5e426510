"""`torch.compile` with our backend, beside the same model run eagerly."""

import copy
import gc
import importlib.metadata
import re
import weakref
from pathlib import Path

import pytest
import torch

import outlive as ol
from outlive._torch.graphs import backend as our_backend
from outlive._torch.graphs.resident import residents

# PyTorch 2.11 warns of its own code when it imports its compiler.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script_method` is deprecated")


@pytest.fixture
def compiled(device):
    """A build tree is not installed, so this follows the entry point as PyTorch would."""
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    target = re.search(r'torch_dynamo_backends\]\noutlive = "(.*)"', project)[1]
    backend = importlib.metadata.EntryPoint("outlive", target, "torch_dynamo_backends").load()
    torch.compiler.reset()
    return lambda model, **options: torch.compile(
        model, backend=backend, options={"device": device, **options}
    )


def network(backend):
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8), torch.nn.Tanh(), torch.nn.Linear(8, 2)
    return torch.nn.Sequential(*layers).to(backend)


def test_training_follows_eager_pytorch_with_its_running_statistics(backend, compiled):
    eager = network(backend)
    own = copy.deepcopy(eager)
    for model in (eager, compiled(own)):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.randn(6, 4).to(backend)).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(own.state_dict(), eager.state_dict())


def test_only_weights_that_have_changed_are_uploaded_again(backend, compiled):
    module, x = network(backend).eval(), torch.ones(3, 4, device=backend)
    model = compiled(module)

    def uploads_of_a_call():
        before = residents.uploads
        with torch.no_grad():
            torch.testing.assert_close(model(x), module(x))
        return residents.uploads - before

    assert [uploads_of_a_call(), uploads_of_a_call()] == [6, 0]
    module[0].weight.data.mul_(2)  # PyTorch's own counter misses this.
    assert [uploads_of_a_call(), uploads_of_a_call()] == [1, 0]


def test_sizes_may_change_and_a_graph_may_break(backend, compiled):
    def function(x):
        y = x.exp().sum(1)
        return y[: int(y.argmax())] * x.shape[0]

    for rows in (3, 5):
        x = torch.arange(rows * 2.0, device=backend).reshape(rows, 2)
        torch.testing.assert_close(compiled(function)(x), function(x))


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # PyTorch warns itself at a break.
def test_views_and_writes_hold_across_a_break_of_the_graph(backend, compiled):
    def function(x):
        y = x * 2
        row = y[0]
        torch._dynamo.graph_break()
        row.mul_(x[1])
        torch._dynamo.graph_break()
        return y.sin().T

    found = []
    for each in (function, compiled(function)):
        x = torch.arange(6.0, device=backend).reshape(2, 3).requires_grad_()
        y = each(x)
        y.sum().backward()
        found.append((y, x.grad, y.stride()))
    torch.testing.assert_close(*found)


def test_the_backward_pass_drops_what_the_forward_pass_did(backend, compiled):
    x = torch.ones(64, device=backend, requires_grad=True)
    y = compiled(lambda x: torch.nn.functional.dropout(x, 0.5))(x)
    y.sum().backward()
    assert 0 < y.count_nonzero() < 64
    assert torch.equal(x.grad, y)


def test_a_lost_worker_between_calls_costs_nothing(backend, fresh, compiled):
    module, x = network(backend).eval(), torch.ones(3, 4, device=backend)
    model = compiled(module, device=fresh)
    for _ in range(3):
        with torch.no_grad():
            torch.testing.assert_close(model(x), module(x))
            fresh.restart()
            torch.testing.assert_close(model(x), module(x))
            module[0].bias += 1


def test_an_operator_that_we_lack_is_named(backend, compiled):
    with pytest.raises(ol.UnsupportedError, match="special_bessel_j0"):
        compiled(lambda x: torch.special.bessel_j0(x + 1))(torch.ones(2, device=backend))


def test_a_float_may_change_from_call_to_call(backend, compiled):
    model, x = compiled(lambda x, scale: x * scale), torch.ones(2, device=backend)
    assert [model(x, scale)[0].item() for scale in (1.5, 2.5, 3.5)] == [1.5, 2.5, 3.5]


def test_weights_may_be_made_in_inference_mode(backend, compiled):
    with torch.inference_mode():
        module, x = torch.nn.Linear(2, 2, device=backend), torch.ones(2, device=backend)
        model = compiled(module)
        for _ in range(2):
            torch.testing.assert_close(model(x), module(x))
            module.bias += 1


def test_a_gradient_that_is_to_be_differentiated_is_refused(backend, compiled):
    x = torch.ones(2, device=backend, requires_grad=True)
    with pytest.raises(ol.UnsupportedError, match="create_graph"):
        torch.autograd.grad(compiled(lambda x: x.sin())(x).sum(), x, create_graph=True)


def test_only_the_latest_sizes_keep_their_plans(backend, compiled, monkeypatch):
    alive = weakref.WeakSet()

    class Counted(our_backend._Compiled):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            alive.add(self)

    monkeypatch.setattr(our_backend, "_Compiled", Counted)
    monkeypatch.setattr(our_backend, "_MAX_SIZES", 1)
    model = compiled(lambda x: x + 1)
    for size in (2, 3):
        x = torch.ones(size, device=backend)
        torch._dynamo.mark_dynamic(x, 0)
        assert model(x).tolist() == [2] * size
    gc.collect()
    assert len(alive) == 1
