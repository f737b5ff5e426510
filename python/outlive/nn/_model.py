"""A function of layers, with its parameters on a device."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy.typing as npt

from .. import _core
from .._base import dtypes
from .._base.context import current
from .._base.dtypes import DType, DTypeLike, HostArray
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._device.device import Device, device_of
from .._device.future import Future
from .._device.job import Numerics, refuse_in_block
from .._tracing.plan import Arguments, Plan
from ._checkpoints import from_tensors
from ._optimizers import Optimizer
from ._recipe import Recipe
from ._starting import as_tensor, dtypes_of, starting_point


class Model:
    """Compiles `function` for each signature of its calls, all over one set of parameters.

    Those are made by the first call, from `seed` unless they are given. Without an `optimizer` they
    are sealed, so a call outlives faults, and it can be in a job or serve a Batcher. With one,
    `function` returns its loss first, and each call takes a step in place. Such steps are lost to a
    fault until `load` is called; a Trainer recovers by itself. When `decoding`, attention adds its
    tokens to its cache.

    Given parameters must be complete, though weights need no optimizer's state, random keys or
    caches. The parts that `fresh` names, such as "head" or "optimizer", start from `seed` instead.

    After a fault, a Model that is decoding needs `load` of its cache and its position.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Mapping[str, npt.ArrayLike] | None = None,
        *,
        fresh: str | Sequence[str] = (),
        optimizer: Optimizer | None = None,
        decoding: bool = False,
        device: Device | None = None,
        seed: int = 0,
        dtype: DTypeLike = dtypes.float32,
        numerics: Numerics = "repeatable",
        allow_tf32: bool = False,
    ) -> None:
        if decoding and optimizer is not None:
            raise InvalidArgumentError("a Model is either trained or decoding")
        self._function = function
        self._given = parameters
        self._fresh = fresh
        self._optimizer = optimizer
        self._mode = "decoding" if decoding else "evaluation" if optimizer is None else "training"
        self._device = device
        self._recipe = Recipe(seed, dtypes.checked(dtype))
        self._options = numerics, allow_tf32
        self._plans: dict[Hashable, Plan] = {}
        self._state: _core.State | None = None
        self._dtypes: dict[str, DType] = {}
        self._lock = threading.Lock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs the function and, if there is an optimizer, takes one step."""
        arguments = Arguments.of(args, kwargs)
        return self._prepare(arguments)._run(self._loaded()[1], arguments)

    def plan(self, *args: Any, **kwargs: Any) -> Plan:
        """Returns the plan that a call with these arguments runs."""
        return self._prepare(Arguments.of(args, kwargs))

    def parameters(self) -> dict[str, HostArray]:
        """Returns its parameters with all states, as a checkpoint holds them."""
        device, state = self._loaded()
        refuse_in_block(device, "reading parameters")
        return Future(device, state.download(), from_tensors).result()

    def load(self, parameters: Mapping[str, npt.ArrayLike]) -> Future[None]:
        """Overwrites those that are named, none of which may be sealed."""
        device, state = self._loaded()
        refuse_in_block(device, "loading parameters")
        tensors = {
            name: as_tensor(each, self._dtypes.get(name, self._recipe.dtype))
            for name, each in parameters.items()
        }
        return Future(device, state.upload(tensors))

    def _loaded(self) -> tuple[Device, _core.State]:
        if self._device is None or self._state is None:
            raise InvalidArgumentError("a Model has no parameters until it has been called")
        return self._device, self._state

    def _prepare(self, arguments: Arguments) -> Plan:
        if current.get() is not None:
            raise UnsupportedError("a Model cannot be traced; call its function")
        key = arguments.structure, arguments.types
        with self._lock:
            device = self._device = device_of(self._device, arguments.leaves)
            if key not in self._plans:
                traced = self._recipe.trace(self._function, arguments, self._mode, self._optimizer)
                first = self._state is None
                start = starting_point(traced, self._given, self._fresh) if first else None
                plan = Plan(traced, device_of(device, traced.captured), *self._options)
                if start is not None:
                    self._dtypes = dtypes_of(traced)
                    self._state = start.load(plan._plan, self._optimizer is None)
                    self._given = None
                self._plans[key] = plan
            return self._plans[key]
