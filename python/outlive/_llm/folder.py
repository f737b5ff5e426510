"""Finds a model's folder, on the disk or from the hub, and reads its small files."""

from __future__ import annotations

import importlib.util
import json
import os
from pathlib import Path
from typing import Any

from .. import _core
from .._base.errors import InvalidDataError, UnavailableError

_DESCRIPTIONS = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
]
_WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "model-*.safetensors"]


def require(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise UnavailableError(f"this needs {module}: pip install 'outlive[serve]'")


def folder_of(model: str | os.PathLike[str], revision: str | None = None) -> Path:
    """The folder itself, or that of a name on the hub, which is first downloaded if need be."""
    path = Path(model).expanduser()
    if path.is_dir():
        if revision is not None:
            raise UnavailableError(f"{path} is a folder, and only a model on the hub has revisions")
        _core.architecture_of(os.fsencode(path))
        return path
    if path.exists() or not isinstance(model, str) or model.startswith((".", "/", "~")):
        raise UnavailableError(f"{path} is not a folder. A model is one that has a config.json")
    folder = _download(model, revision, _DESCRIPTIONS)
    _core.architecture_of(os.fsencode(folder))  # A refusal should not wait for the weights.
    return _download(model, revision, _DESCRIPTIONS + _WEIGHTS)


def _download(name: str, revision: str | None, files: list[str]) -> Path:
    require("huggingface_hub")
    from huggingface_hub import snapshot_download
    from tqdm.auto import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        """It shows only on a terminal, and only while it lasts."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*arguments, **options | {"disable": None, "leave": False})

    try:
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=files, tqdm_class=Bar)
        )
    except Exception as error:  # The library passes on those of whichever HTTP client it uses.
        raise UnavailableError(
            f"{name!r} is no folder here, and could not be fetched from the hub: {error}"
        ) from error


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidDataError(f"{path}: it is not UTF-8: {error}") from None


def read_object(path: Path) -> dict[str, Any]:
    """The JSON object in a file."""
    try:
        found = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InvalidDataError(f"{path}: it is not valid JSON: {error}") from None
    if not isinstance(found, dict):
        raise InvalidDataError(f"{path}: it is not a JSON object")
    return found
