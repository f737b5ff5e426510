"""Reducers for PyTorch's ordinary modules and generators, and for transformers' pipelines."""

import sys
from collections.abc import Iterator
from types import FunctionType
from typing import TYPE_CHECKING, Any

import torch
from torch.nn.utils import parametrize

from . import imports, namespaces, torch_operators
from .steps import Call, after, blank, in_two_steps

if TYPE_CHECKING:
    from . import Pickler


def reduce_module(pickler: "Pickler", module: Any) -> Any:
    kind: Any = type(module)
    needs = pickler.once(("needs", kind), lambda: list(_needs_of_class(pickler, kind)))
    modeling = sys.modules.get("transformers.modeling_utils")
    if modeling and isinstance(module, modeling.PreTrainedModel):
        needs = [*needs, *_transformers_registrations(module)]

    if kind.__module__ == parametrize.__name__ and "parametrizations" in module._modules:
        # The class that was made for it refuses, because plain pickle could not send that class.
        reduced = blank, (kind,), kind.__bases__[0].__getstate__(module)
    else:
        reduced = module.__reduce_ex__(5)
    if isinstance(reduced, str):
        return reduced

    if len(reduced) > 2 and isinstance(reduced[2], dict) and "device" in reduced[2]:
        reduced = *reduced[:2], _moved(pickler, reduced[2]), *reduced[3:]
    # `Module.compile` keeps its result here, and `__getstate__` leaves it out.
    if (compiled := vars(module).get("_compiled_call_impl")) is not None:
        state = reduced[2] if len(reduced) > 2 else None
        reduced = in_two_steps(reduced[0], reduced[1], _fill_compiled, (state, compiled))
    return after(needs, reduced)


def reduce_pipeline(pickler: "Pickler", pipeline: object) -> Any:
    return blank, (type(pipeline),), _moved(pickler, vars(pipeline))


def worker_device(pickler: "Pickler") -> Call:
    """Loads as the device on which tensors arrive."""
    return pickler.once("device", lambda: Call(getattr, torch.zeros(1, device="cpu"), "device"))


def _moved(pickler: "Pickler", state: dict[str, Any]) -> dict[str, Any]:
    """An attribute `device` says where an object's tensors are, so it follows them."""
    device = state["device"]
    if isinstance(device, torch.device) and device.type in ("cpu", "cuda"):
        return state | {"device": worker_device(pickler)}
    if isinstance(device, str) and device.partition(":")[0] in ("cpu", "cuda"):
        return state | {"device": Call(getattr, worker_device(pickler), "type")}
    return state


def _fill_compiled(module: Any, state: tuple[Any, Any]) -> None:
    if state[0] is not None:
        module.__setstate__(state[0])
    vars(module)["_compiled_call_impl"] = state[1]


def _needs_of_class(pickler: "Pickler", kind: type) -> Iterator[object]:
    """What the caller's script did that importing the class would not do again."""
    yield from torch_operators.loaded_libraries(pickler)
    for base in kind.__mro__:
        if imports.has_name(base, base.__module__, base.__qualname__):
            for owner in (base, sys.modules[base.__module__]):
                yield from pickler.once(("patches", owner), lambda owner=owner: _patches(owner))  # type: ignore[misc]


def _patches(owner: object) -> list[Call]:
    """The functions of a library's class or module that the script has replaced with its own."""
    return [
        Call(setattr, owner, name, value)
        for name, value in vars(owner).items()
        if type(value) is FunctionType and namespaces.goes_by_value(value.__globals__)
    ]


def _transformers_registrations(model: Any) -> Iterator[Call]:
    if "transformers.utils.output_capturing" in sys.modules:
        yield Call(_register_outputs, type(model), model._can_record_outputs)
    attention = model.config._attn_implementation
    for module, table in (
        ("transformers.modeling_utils", "ALL_ATTENTION_FUNCTIONS"),
        ("transformers.masking_utils", "ALL_MASK_ATTENTION_FUNCTIONS"),
    ):
        functions = getattr(sys.modules.get(module), table, {})
        if attention in functions:
            yield Call(
                _register_attention, sys.modules[module], table, attention, functions[attention]
            )


def _register_outputs(kind: type, outputs: object) -> None:
    """Repeats a step of `PreTrainedModel.__init__`. Without it, `hidden_states` is always None."""
    registry = sys.modules["transformers.utils.output_capturing"]._CAN_RECORD_REGISTRY
    dict.__setitem__(registry, str(kind), outputs)


def _register_attention(module: object, table: str, name: str, function: object) -> None:
    getattr(module, table).register(name, function)


def reduce_generator(pickler: "Pickler", generator: Any) -> Any:
    # As a tensor, the state would arrive on the device.
    return _generator, (generator.device.type, generator.get_state().numpy().tobytes())


def _generator(device: str, state: bytes) -> Any:
    return torch.Generator(device).set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
