"""Published architectures through `from_torch`, at small sizes with seeded weights."""

import numpy as np
import pytest
import torch
from architectures import SMALL, small, text

import outlive as ol

SIZES = {0: ol.Dim("batch", max=4), 1: ol.Dim("tokens", max=40)}


def require_agreement(ours, theirs):
    assert type(ours) is type(theirs)
    assert list(ours) == list(theirs)
    for name, tensor in theirs.items():
        np.testing.assert_allclose(np.asarray(ours[name]), tensor.detach(), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", SMALL)
def test_it_agrees_with_pytorch(backend, device, name):
    module, inputs = small(name)
    model = ol.from_torch(module, kwargs=inputs, device=device)
    # Compiling is most of the time, and the next tests do it on the CPU.
    require_agreement((model.interpret if backend == "cpu" else model)(**inputs), module(**inputs))


@pytest.mark.parametrize("numerics", ["exact", "exact_tensor_core"])
@pytest.mark.parametrize("name", SMALL)
def test_it_has_the_interpreters_bits(backend, device, name, numerics):
    if backend == "cpu" and (name, numerics) != ("resnet", "exact_tensor_core"):
        pytest.skip("the compiler's own tests cover the CPU")
    module, inputs = small(name)
    inputs = {key: x.bfloat16() if x.is_floating_point() else x for key, x in inputs.items()}
    model = ol.from_torch(module.bfloat16(), kwargs=inputs, device=device, numerics=numerics)
    for ours, defined in zip(
        model(**inputs).values(), model.interpret(**inputs).values(), strict=True
    ):
        assert ours.numpy().tobytes() == defined.tobytes()


@pytest.mark.parametrize(("name", "kernel"), [("bert", "over [2, "), ("llama", "over [1, ")])
def test_one_plan_serves_all_sizes_with_its_masks_and_groups_recognised(name, kernel):
    module, inputs = small(name)
    model = ol.from_torch(
        module,
        kwargs=inputs,
        dynamic_shapes=dict.fromkeys(inputs, SIZES),
        device=ol.Device("cpu", spares=0),
    )
    for sizes in [(1, 1), (3, 7), (4, 40)]:
        require_agreement(model(**text(*sizes)), module(**text(*sizes)))
    lines = [line for line in model.plan(**inputs).describe().splitlines() if "attention" in line]
    assert len(lines) == 2
    assert all(kernel in line and "a mask of keys" in line for line in lines)
    assert all((", causal" in line) == (name == "llama") for line in lines)


def test_the_gradients_of_a_language_models_own_loss_are_pytorchs():
    module, inputs = small("gpt2")
    inputs["labels"] = inputs["input_ids"].masked_fill(inputs["attention_mask"] == 0, -100)
    model = ol.from_torch(module, kwargs=inputs)
    gradients = ol.jit(ol.grad(lambda p: model.function(p, **inputs).loss)).interpret(
        model.parameters
    )
    module(**inputs).loss.backward()
    for name, gradient in gradients.items():
        torch.testing.assert_close(
            torch.from_numpy(gradient.copy()), module.get_parameter(name).grad
        )
