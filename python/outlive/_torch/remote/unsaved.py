"""Computes the tensors that a model on `meta` needs and no file holds, such as rotary frequencies.

transformers and timm each have a method that gives such tensors their values. It is run on a copy
of the model, in which each weight is a view of a single number.
"""

import copy
from collections.abc import Callable

import torch

from ..._base.errors import InvalidArgumentError
from . import checkpoint

_BATCH_COUNT = "num_batches_tracked"


def is_optional(model: torch.nn.Module, name: str) -> bool:
    """Whether PyTorch or transformers loads a file that lacks this tensor without complaint."""
    return name.rpartition(".")[2] == _BATCH_COUNT or checkpoint.matches(
        model, "_keys_to_ignore_on_load_missing", name
    )


def values(model: torch.nn.Module, wanted: list[torch.Tensor]) -> dict[torch.Tensor, torch.Tensor]:
    """The values that an ordinary construction gives to `wanted`, which are tensors of `model`."""
    names = {x: name for name, x in (*model.named_parameters(), *model.named_buffers())}
    for prefix, module in model.named_modules():
        for attribute, x in vars(module).items():
            if isinstance(x, torch.Tensor) and x.is_meta and x not in names:
                raise _refusal(f"{prefix}.{attribute}".lstrip("."))
    if not wanted:
        return {}

    # An element that is left unwritten, drawn at random or made from the weights differs between
    # the two runs.
    needed = {names[x]: x for x in wanted}
    with torch.random.fork_rng(devices=[]), torch.device("cpu"), torch.no_grad():
        first, second = (_initialized(model, needed, filler) for filler in (0, 1))
    for name, x in needed.items():
        if first[name].shape != x.shape or not torch.equal(first[name], second[name]):
            raise _refusal(name)
    return {x: first[name].detach().to(x.dtype).contiguous() for name, x in needed.items()}


def _initialized(
    model: torch.nn.Module, needed: dict[str, torch.Tensor], filler: int
) -> dict[str, torch.Tensor]:
    """Initializes `needed` in a copy of `model` whose tensors all hold `filler`."""
    writable = set(needed.values())
    stand_ins = {}
    for x in (*model.parameters(), *model.buffers()):
        stand_in = torch.full((), filler, dtype=x.dtype).expand(x.shape)
        is_parameter = isinstance(x, torch.nn.Parameter)
        # timm writes all of a module's buffers again, also those that are not on meta.
        if x in writable or not (x.is_meta or is_parameter):
            stand_in = stand_in.clone()
        if is_parameter:
            stand_in = torch.nn.Parameter(stand_in, requires_grad=False)
        stand_in._is_hf_initialized = x not in writable  # transformers leaves those alone.
        stand_ins[id(x)] = stand_in
    twin = copy.deepcopy(model, stand_ins)
    _initialize(twin, "", list(needed), None)
    return dict((*twin.named_parameters(), *twin.named_buffers()))


def _initialize(
    module: torch.nn.Module,
    prefix: str,
    names: list[str],
    init_weights: Callable[[torch.nn.Module], None] | None,
) -> None:
    """Initializes the modules on the way to the tensors that are named, from the inside out."""
    names = [name for name in names if name.startswith(prefix)]
    if not names:
        return
    if checkpoint.is_from_transformers(module):
        init_weights = module._init_weights
    for name, child in module.named_children():
        _initialize(child, f"{prefix}{name}.", names, init_weights)
    try:
        if prefix + _BATCH_COUNT in names:
            module.num_batches_tracked.zero_()
        if hasattr(module, "init_non_persistent_buffers"):
            module.init_non_persistent_buffers()
        if init_weights:
            init_weights(module)
    except RuntimeError as error:  # As when it writes to the weights, which have no memory.
        raise _refusal(names[0]) from error


def _refusal(name: str) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"the model's {name!r} is on meta, but no file holds it and the model has no way to "
        "compute it again. Give it its value before the model is supervised, or build the model "
        "with only its parameters on meta"
    )
