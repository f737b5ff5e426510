"""The tensors in a model's safetensors files, unread, under the names that the model gives them."""

import copy
import fnmatch
import functools
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ... import _core
from ..._base import dtypes
from ..._base.errors import InvalidDataError

# In the order of preference. The reader refuses the last three kinds, and says how to convert them.
_FILE_PATTERNS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "*.safetensors.index.json",
    "*.safetensors",
    "*.bin",
    "*.pt",
    "*.pth",
)


class Source(NamedTuple):
    """A tensor that can be read. Its `name` is the one in the file."""

    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    read: Callable[[], torch.Tensor]

    def on_meta(self) -> torch.Tensor:
        return torch.empty(self.shape, dtype=self.dtype, device="meta")


def find(path: Path) -> Path:
    """The file or the index that `path` names, if it is a folder, and otherwise `path` itself."""
    if not path.is_dir():
        return path
    for pattern in _FILE_PATTERNS:
        # macOS puts a hidden file of attributes beside each file that it copies.
        found = sorted(name for name in fnmatch.filter(os.listdir(path), pattern) if name[0] != ".")
        if len(found) > 1 and "safetensors" in pattern:
            raise InvalidDataError(
                f"{path}: it holds {', '.join(found)}; name one of them, or the index of all"
            )
        if found:
            return path / found[0]
    raise InvalidDataError(f"{path}: it holds no safetensors file; name the folder that does")


def sources(
    file: Path, model: torch.nn.Module, saved: Mapping[str, torch.Tensor]
) -> dict[str, Source]:
    """What `file` holds, by the names of `model`, whose own tensors are `saved`."""
    found = {}
    for name, stored in _core.list_checkpoint(os.fsencode(file)).items():
        dtype = getattr(torch, dtypes.OF_CODE[stored.dtype].name)
        read = functools.partial(_read, stored, dtype)
        found[plain(name)] = Source(name, dtype, stored.shape, read)
    return _converted(file, model, saved, found) if is_from_transformers(model) else found


def plain(name: str) -> str:
    """The name without the steps that `torch.compile` adds to it."""
    return name.replace("_orig_mod.", "")


def is_from_transformers(module: torch.nn.Module) -> bool:
    """Whether it is a model of transformers 5 or later. An older one counts as a plain module."""
    library = sys.modules.get("transformers.modeling_utils")
    return (
        library is not None
        and hasattr(library, "WeightConverter")
        and isinstance(module, library.PreTrainedModel)
    )


def matches(model: torch.nn.Module, attribute: str, name: str) -> bool:
    """Whether `name` matches one of the patterns that transformers lists in `attribute`."""
    return any(re.search(pattern, name) for pattern in getattr(model, attribute, None) or ())


def _read(stored: _core.StoredTensor, dtype: torch.dtype) -> torch.Tensor:
    data = stored.read()
    if data.size == 0:
        return torch.empty(stored.shape, dtype=dtype, device="cpu")
    return torch.from_numpy(data).view(dtype).view(stored.shape)


def _converted(
    file: Path, model: torch.nn.Module, saved: Mapping[str, torch.Tensor], found: dict[str, Source]
) -> dict[str, Source]:
    """Applies transformers' own rules, as `from_pretrained` does.

    They add or drop the base model's prefix, replace old names, and join or split tensors.
    """
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightConverter, dot_natural_key, rename_source_key

    rules = get_model_conversion_mapping(model)
    converters = [rule for rule in rules if isinstance(rule, WeightConverter)]
    renamings = [rule for rule in rules if not isinstance(rule, WeightConverter)]
    converter_of = {pattern: each for each in converters for pattern in each.source_patterns}
    prefix = model.base_model_prefix

    renamed = {}
    groups: dict[str, list[tuple[str, Source]]] = {}
    # Experts are stacked in this order, in which 2 comes before 10.
    for key in sorted(found, key=dot_natural_key):
        name, pattern = rename_source_key(key, renamings, converters, prefix, saved)
        if name not in saved and key in saved:
            name, pattern = key, None
        if name not in saved:
            renamed[_rooted(model, name)] = found[key]
        elif pattern is None:
            renamed[name] = found[key]
        else:
            groups.setdefault(name, []).append((pattern, found[key]))

    for name, group in groups.items():
        convert = functools.partial(_convert, converter_of[group[0][0]], model, name, group)
        origin = group[0][1].name
        try:
            results = convert(on_meta=True)
        except (RuntimeError, ValueError) as error:
            raise InvalidDataError(
                f"{file}: {origin!r} and the tensors that go with it do not make {name!r}: {error}"
            ) from error
        for target, result in results.items():
            read = functools.partial(_one_result, convert, target)
            renamed[target] = Source(origin, result.dtype, tuple(result.shape), read)
    return renamed


def _rooted(model: torch.nn.Module, name: str) -> str:
    """Adds or drops the base model's prefix, which transformers does only for names it knows."""
    prefix, first = model.base_model_prefix, name.partition(".")[0]
    if model.base_model is model:
        return name.removeprefix(f"{prefix}.")
    return name if hasattr(model, first) else f"{prefix}.{name}"


def _convert(
    rule: Any, model: torch.nn.Module, name: str, group: list[tuple[str, Source]], on_meta: bool
) -> dict[str, torch.Tensor]:
    converter = copy.deepcopy(rule)  # It collects the tensors that it is given.
    for pattern, source in group:
        converter.add_tensor(name, source.name, pattern, source.on_meta if on_meta else source.read)
    results = converter.convert(name, model=model, config=model.config)
    return {target: x[0] if isinstance(x, list) else x for target, x in results.items()}


def _one_result(convert: Callable[..., dict[str, torch.Tensor]], target: str) -> torch.Tensor:
    return convert(on_meta=False)[target]
