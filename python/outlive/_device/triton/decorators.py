"""Follows `@triton.heuristics` and `@triton.autotune` down to the `@triton.jit` function."""

from __future__ import annotations

import copy
import threading
import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from triton import knobs
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.jit import JITFunction

from ..._base.errors import InvalidArgumentError, OutOfMemoryError, UnsupportedError
from ..future import Future
from ..job import block_of
from ..kernel import Grid
from ..status import _levels_to_caller
from . import tuning
from .arguments import Pointer, adapted, pointers_in, with_pointers
from .launch import Launch

if TYPE_CHECKING:
    from ..device import Device


def name_of(kernel: Any) -> str:
    """Refuses whatever is no kernel."""
    while isinstance(kernel, Autotuner | Heuristics):
        kernel = kernel.fn
    if isinstance(kernel, JITFunction):
        return str(kernel.__name__)
    if type(kernel).__name__ == "InterpretedFunction":
        raise UnsupportedError("a kernel made under TRITON_INTERPRET cannot be compiled; unset it")
    raise InvalidArgumentError(f"Device.triton takes a function under @triton.jit, not {kernel!r}")


def run(
    device: Device,
    kernel: Any,
    grid: Grid,
    arguments: Sequence[object],
    keywords: Mapping[str, object],
    trusted: bool,
) -> Future[None]:
    named = {name: adapted(each) for name, each in keywords.items()}
    call = _Call(device, grid, tuple(map(adapted, arguments)), named)
    return call.resolve(kernel).issue(device, trusted)


@dataclass
class _Choices:
    """An autotuner's configs, by the model of GPU and the values of its key."""

    timed: dict[object, Any] = field(default_factory=dict)
    untimed: dict[object, Any] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)


_choices: weakref.WeakKeyDictionary[Any, _Choices] = weakref.WeakKeyDictionary()


@dataclass
class _Call:
    """A launch's adapted arguments, to which each decorator adds keywords."""

    device: Device
    grid: Grid
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def resolve(self, kernel: Any) -> Launch:
        if isinstance(kernel, Autotuner):
            config = kernel.configs[0] if len(kernel.configs) == 1 else self._choose(kernel)
            kernel.best_config = config
            return self._configure(kernel, config)
        if isinstance(kernel, Heuristics):
            call = replace(self, keywords=dict(self.keywords))
            for name, heuristic in kernel.values.items():
                call.keywords[name] = adapted(heuristic(call._named(kernel)))
            return call.resolve(kernel.fn)
        return Launch.of(self.device, kernel, self.grid, self.arguments, self.keywords)

    def _named(self, kernel: Any) -> dict[str, Any]:
        return dict(zip(kernel.arg_names, self.arguments, strict=False)) | self.keywords

    def _configure(self, tuner: Any, config: Any) -> Launch:
        chosen = config.all_kwargs()
        if both := sorted(chosen.keys() & self.keywords.keys()):
            raise InvalidArgumentError(
                f"launch of {name_of(tuner)}: the autotuner sets {', '.join(both)}, so the launch "
                "must not"
            )
        call = _Call(self.device, self.grid, self.arguments, self.keywords | chosen)
        if config.pre_hook is not None:
            config.pre_hook(call._named(tuner))
        return call.resolve(tuner.fn)

    def _choose(self, tuner: Any) -> Any:
        named = self._named(tuner)
        given = [named.get(name) for name in tuner.arg_names]
        values = [_key_of(named.get(name)) for name in tuner.keys]
        key = (self.device.info.model, *values, *(each.dtype for each in pointers_in(given)))
        choices = _choices.get(tuner) or _choices.setdefault(tuner, _Choices())
        if (config := choices.timed.get(key)) is not None:
            return config
        in_block = block_of(self.device) is not None
        with choices.lock:
            config = choices.timed.get(key) or (choices.untimed.get(key) if in_block else None)
            return config or self._tune(tuner, choices, key, in_block)

    def _tune(self, tuner: Any, choices: _Choices, key: object, in_block: bool) -> Any:
        pruner = copy.copy(tuner)  # Triton keeps a call's arguments in the tuner.
        pruner.nargs = dict(zip(tuner.arg_names, self.arguments, strict=False))
        configs = list(pruner.prune_configs(self.keywords))
        name = name_of(tuner)
        if not configs:
            raise InvalidArgumentError(f"launch of {name}: pruning has left no config")

        def configure(config: Any, change: tuning.Change) -> Launch:
            named = {word: with_pointers(each, change) for word, each in self.keywords.items()}
            call = replace(self, arguments=with_pointers(self.arguments, change), keywords=named)
            return call._configure(tuner, config)

        if len(configs) == 1:
            return choices.timed.setdefault(key, configs[0])
        fitting = tuning.fitting(self.device, configs, configure)
        if in_block:
            why = "in a job or a recording its inputs do not exist yet; launch it once before"
            return choices.untimed.setdefault(key, _untimed(name, next(fitting)[0], why))
        candidates = list(fitting)
        if all(0 in launch.grid for _, launch in candidates):
            return candidates[0][0]  # Such a launch says nothing of the next one with its key.
        try:
            best = tuning.fastest(self.device, candidates, configure)
        except OutOfMemoryError:
            why = "there is no memory for copies of the arrays that it writes"
            best = _untimed(name, candidates[0][0], why)
        if knobs.autotuning.print:
            print(f"Outlive's autotuning of {name} for {key} chose {best}")
        return choices.timed.setdefault(key, best)


def _key_of(value: Any) -> object:
    """An array in a key stands for its shape."""
    if isinstance(value, tuple):
        return tuple(map(_key_of, value))
    pointer: Pointer | None = next(pointers_in([value]), None)
    return value if pointer is None else pointer.shape


def _untimed(name: str, config: Any, why: str) -> Any:
    message = f"{name} takes its first config that fits, and is not autotuned: {why}"
    warnings.warn(message, RuntimeWarning, stacklevel=_levels_to_caller())
    return config
