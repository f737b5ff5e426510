"""Fills a PyTorch model from safetensors files, one tensor at a time."""

import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import torch

from ..._base.errors import InvalidDataError
from . import checkpoint, unsaved
from .checkpoint import Source

Loader = Callable[[], torch.Tensor]


def plan(model: torch.nn.Module, path: str | os.PathLike[str]) -> list[tuple[torch.Tensor, Loader]]:
    """Pairs each parameter and buffer that is to be filled with a function that gives its value.

    `path` is a safetensors file, an index of shards, or a folder that holds one of them. A tied
    tensor is listed once. A value is contiguous, on the CPU, and of the tensor's dtype and shape.
    This changes nothing in `model`, and makes every check first, except that a tensor is held
    against its checksum when it is read.
    """
    model = getattr(model, "_orig_mod", model)  # What `torch.compile` has wrapped.
    file = checkpoint.find(Path(path))
    tensors = [*model.parameters(), *model.buffers()]
    names = _saved_names(model, tensors)
    saved = {name: tensor for tensor, each in names.items() for name in each}
    sources = checkpoint.sources(file, model, saved)
    unused = sorted(sources.keys() - saved.keys())

    found: dict[torch.Tensor, list[Source]] = {}
    missing = []
    # Among parameters on meta, one that has values was given them on purpose.
    given = {x for x in model.parameters() if not x.is_meta}
    if not any(x.is_meta for x in model.parameters()):
        given.clear()
    for tensor, own_names in names.items():
        held = [sources[name] for name in own_names if name in sources]
        held = held or [sources[name] for name in _tied_to(model, own_names) if name in sources]
        if held:
            found[tensor] = held
        elif tensor not in given and not unsaved.is_optional(model, own_names[0]):
            missing.append(own_names[0])
    if missing:
        others = [sources[name].name for name in unused]
        raise InvalidDataError(
            f"{file}: it lacks {len(missing)} of the model's tensors: {_some(missing)}. "
            + (f"It has {len(others)} that the model has not: {_some(others)}. " if others else "")
            + "Give the file that was saved from this kind of model, or build the model on meta "
            "and give the missing parameters their values"
        )
    for tensor, held in found.items():
        _check(file, names[tensor][0], tensor, held)
    if dropped := [sources[name].name for name in unused if _would_matter(model, name)]:
        raise InvalidDataError(
            f"{file}: the model has no place for {_some(dropped)}, and would give other results "
            "than the one that was saved. Build it with the same layers, biases and quantization"
        )

    computed = unsaved.values(model, [x for x in tensors if x.is_meta and x not in found])
    return [
        *((x, functools.partial(_load, held[0], x.dtype)) for x, held in found.items()),
        *((x, value.clone) for x, value in computed.items()),
    ]


def _saved_names(
    model: torch.nn.Module, tensors: list[torch.Tensor]
) -> dict[torch.Tensor, list[str]]:
    """The names under which each tensor is saved. One that is tied has several."""
    own = set(map(id, tensors))
    names: dict[torch.Tensor, list[str]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        if id(tensor) in own:
            names.setdefault(tensor, []).append(checkpoint.plain(name))
    return names


def _tied_to(model: torch.nn.Module, names: list[str]) -> list[str]:
    """The names that transformers ties to `names`. Moving a model to `meta` can undo the tie."""
    ties = getattr(model, "all_tied_weights_keys", {})
    origins = {ties.get(name, name) for name in names}
    return [*origins, *(name for name, origin in ties.items() if origin in origins)]


def _check(file: Path, name: str, tensor: torch.Tensor, held: list[Source]) -> None:
    for source in held:
        if source.shape != tensor.shape:
            raise InvalidDataError(
                f"{file}: the tensor {source.name!r} has the shape {list(source.shape)}, but the "
                f"model's {name!r} has {list(tensor.shape)}. Build the model with the file's sizes"
            )
        if not _converts(source.dtype, tensor.dtype):
            raise InvalidDataError(
                f"{file}: the tensor {source.name!r} is {source.dtype}, which cannot stand for the "
                f"model's {tensor.dtype}. If the file is quantized, the model must be so too"
            )
    for other in held[1:]:
        bits = (_load(each, tensor.dtype).view(-1).view(torch.uint8) for each in (held[0], other))
        if not torch.equal(*bits):
            raise InvalidDataError(
                f"{file}: the tensors {held[0].name!r} and {other.name!r} differ, but the model "
                "ties them. Build it without the tie"
            )


def _converts(stored: torch.dtype, wanted: torch.dtype) -> bool:
    """Floats may be rounded to other floats. Integers may only be widened."""
    if stored.is_floating_point or wanted.is_floating_point:
        return bool(stored.is_floating_point == wanted.is_floating_point)
    return bool(
        stored == wanted
        or (stored.is_complex == wanted.is_complex and stored.itemsize < wanted.itemsize)
        and (wanted.is_signed or not stored.is_signed)
    )


def _would_matter(model: torch.nn.Module, name: str) -> bool:
    """Whether a tensor that the model does not use is a part of a layer, or of a list of layers.

    Such are a bias, a scale of quantization, and a layer too many. Other unused tensors are
    harmless: a head for another task, an optimizer's state, or a buffer that used to be saved.
    """
    if checkpoint.matches(model, "_keys_to_ignore_on_load_unexpected", name):
        return False
    *path, last = name.split(".")
    module = model
    for part in path:
        child = module._modules.get(part)
        if child is None:
            return part.isdigit() and isinstance(module, torch.nn.ModuleList | torch.nn.Sequential)
        module = getattr(child, "_orig_mod", child)
    return "weight" in module._parameters and last not in module._non_persistent_buffers_set


def _load(source: Source, dtype: torch.dtype) -> torch.Tensor:
    value = source.read().to(dtype).contiguous()
    # A part of a fused tensor would keep the whole alive.
    return value if value.untyped_storage().nbytes() == value.nbytes else value.clone()


def _some(names: Iterable[str], most: int = 5) -> str:
    listed = list(map(repr, names))
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
