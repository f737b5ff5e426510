"""On a GPU, `from_torch` keeps 16-bit weights of convolutions with their channels last."""

import functools

import numpy as np
import pytest
import torch

import outlive as ol
from outlive._torch.graphs import imported, weights


@pytest.fixture
def network(device, monkeypatch):
    """The CPU is made to keep them so too. All its numbers are integers that no sum rounds."""
    monkeypatch.setattr(
        imported,
        "Weights",
        lambda *given, channels_last: weights.Weights(*given, channels_last=True),
    )
    torch.manual_seed(0)
    convolution = functools.partial(torch.nn.Conv2d, bias=False)
    module = torch.nn.Sequential(convolution(3, 4, 3, padding=1), convolution(4, 2, 2, stride=2))
    for each in module.parameters():
        each.data = torch.randint_like(each, -1, 2)
    x = torch.randint(-1, 2, (2, 3, 4, 6)).half()
    return module.half(), x, ol.from_torch(module, (x,), device=device)


def test_only_overlapping_windows_are_reordered_and_nothing_else_shows_it(network):
    module, x, model = network
    assert list(model._weights.filters) == ["0.weight"]
    np.testing.assert_array_equal(model(x).numpy(), module(x).detach())
    torch.testing.assert_close(model.state_dict(), dict(module.state_dict()), rtol=0, atol=0)

    gradients = ol.jit(ol.grad(lambda p: model.function(p, x).astype(ol.float32).sum()))(
        model.parameters
    )
    module(x).sum().backward()
    for name, gradient in gradients.items():
        np.testing.assert_array_equal(gradient.numpy(), module.get_parameter(name).grad)

    model.parameters["1.weight"] = -model.parameters["1.weight"]
    np.testing.assert_array_equal(model(x).numpy(), -module(x).detach())


def test_a_trainer_starts_from_them(network, device):
    module, x, model = network
    trainer = ol.nn.Trainer(
        lambda x: model(x).astype(ol.float32).sum(), ol.nn.Sgd(1.0), device=device
    )
    assert list(trainer.run(1, batches=[x])) == [module(x).sum().item()]
    module(x).sum().backward()
    for name, trained in model.state_dict(trainer.parameters()).items():
        before = module.get_parameter(name)
        np.testing.assert_array_equal(trained, (before - before.grad).detach())
