"""A PyTorch model that runs as a plan of ours."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ... import _core, random
from ..._base.context import current
from ..._base.dtypes import CODE
from ..._base.errors import InvalidArgumentError
from ..._device.array import Array
from ..._device.device import Device, device_of
from ..._device.job import Numerics
from ..._spaces.dispatch import space_of
from ..._spaces.trace import Trace
from ..._tracing.jit import Jitted
from ..._tracing.plan import Plan
from .weights import Weights, channels_first

if TYPE_CHECKING:
    from .program import Program


class Imported:
    """`from_torch` gives this model. It is called as the module was, with tensors or arrays.

    Its `parameters`, and the `buffers` that it does not change, are sealed and outlive faults.
    """

    def __init__(
        self,
        program: Program,
        device: Device,
        numerics: Numerics | None,
        allow_tf32: bool,
        seed: int,
    ) -> None:
        self.device = device
        # The exact numerics add a window's terms in PyTorch's order of the axes.
        reorders = device.info.backend == "cuda" and numerics not in ("exact", "exact_tensor_core")
        weights = Weights(program, device, channels_last=reorders)
        self.parameters, self.buffers = dict(weights.parameters), dict(weights.buffers)
        self._weights: Weights | None = weights  # Until the caller replaces one of them.
        self._program = program
        self._numerics = numerics
        self._allow_tf32 = allow_tf32
        self._seed = seed
        self._calls = itertools.count()
        self._jitted: dict[Any, Jitted[..., list[Any]]] = {}
        self._jitted_for(program.signature.ranges(), weights)  # It refuses a bad option now.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Gives Arrays in the module's own containers. Random numbers differ in each call."""
        if current.get() is not None:
            return self.function(self.parameters, *args, **kwargs)
        jitted, given = self._prepared(args, kwargs, next(self._calls))
        return self._program.in_containers(jitted(*given))

    def function(
        self, parameters: Mapping[str, Any], /, *args: Any, key: Array | None = None, **kwargs: Any
    ) -> Any:
        """Calls the model as a function of its parameters, for `grad`, `vmap` and `jit`.

        One that draws random numbers, as dropout does in training mode, needs a `key`.

        In a Trainer or a Model, its own `parameters` stand for theirs of the same names, which
        start from these values. Its buffers and its key are then their states. A copy of that dict
        stays fixed.
        """
        trace = current.get()
        if trace is not None and trace.trip is not None and parameters is self.parameters:
            return self._as_a_layer(trace, trace.trip, self._program.signature.arrays(args, kwargs))
        self._require_parameters(parameters)
        if self._program.draws and key is None:
            raise InvalidArgumentError(
                "this model draws random numbers, so in a trace and in `function` it needs a "
                "key=; for inference, call the module's eval() before from_torch"
            )
        arrays = self._program.signature.arrays(args, kwargs)
        outputs = self._jitted_of(arrays, None)({**parameters, **self.buffers}, key, *arrays)
        return self._program.in_containers(outputs)

    def _as_a_layer(self, trace: Trace, trip: _core.Trip, arrays: Sequence[Any]) -> Any:
        program, held = self._program, {}
        for name, own in (self.parameters | self.buffers).items():
            # A buffer that this import only reads may be one that an import for training moves.
            if name not in program.saved and name not in program.mutated:
                held[name] = trace.array(own)
                continue
            if trace.initial.setdefault(name, own) is not own:
                raise InvalidArgumentError(
                    f"two imported models have a {name!r}; for one that is not trained, call "
                    "model.function(dict(model.parameters), ...)"
                )
            trained = name in self.parameters and name not in program.frozen
            held[name] = trace.wrap(trip.variable(name, CODE[own.dtype], own.shape, trained))
        key = None
        if program.draws:
            after, key = random.split(trace.wrap(trip.key("key")))
            trip.write("key", trace.value(after))
        if self._numerics is not None:
            trace.numerics.add(self._numerics)
        outputs, updates = program.run(held, [trace.array(x) for x in arrays], key)
        for name, value in updates.items():
            trip.write(name, trace.value(value))
        return program.in_containers(outputs)

    def plan(self, *args: Any, **kwargs: Any) -> Plan:
        """Gives the plan that a call with these arguments runs."""
        jitted, given = self._prepared(args, kwargs, 0)
        return jitted.plan(*given)

    def interpret(self, *args: Any, **kwargs: Any) -> Any:
        """Computes what the first call gives in the exact numerics, as `Jitted.interpret` does."""
        jitted, given = self._prepared(args, kwargs, 0)
        return self._program.in_containers(jitted.interpret(*given))

    def state_dict(self, parameters: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Gives tensors for the module's `load_state_dict`, with `parameters` put in."""
        from .tensors import as_tensor

        held = {**self.parameters, **self.buffers, **(parameters or {})}
        self._require_parameters(held if parameters is None else parameters)
        names = self._program.names
        tensors = {own: as_tensor(held[own]) for own in {names[x] for x in self._program.saved}}
        return {name: tensors[names[name]] for name in self._program.saved}

    def _require_parameters(self, given: Mapping[str, Any]) -> None:
        for name, own in self.parameters.items():
            if name not in given:
                raise InvalidArgumentError(f"the parameters lack {name!r}")
            if (given[name].dtype, given[name].shape) != (own.dtype, own.shape):
                raise InvalidArgumentError(
                    f"the parameter {name!r} must be {own.dtype}{list(own.shape)}, not "
                    f"{given[name].dtype}{list(given[name].shape)}"
                )

    def _prepared(
        self, args: Sequence[Any], kwargs: dict[str, Any], call: int
    ) -> tuple[Jitted[..., list[Any]], tuple[Any, ...]]:
        arrays = self._program.signature.arrays(args, kwargs)
        key = None
        if self._program.draws:
            key = random.fold_in(random.key(self._seed, device=self.device), call)
        weights = self._weights
        if weights is not None and weights.are(self.parameters, self.buffers):
            return self._jitted_of(arrays, weights), (weights.mutated, key, *arrays)
        if weights is not None:  # It and its plans would keep the old arrays on the device.
            self._weights, self._jitted = None, {}
        return self._jitted_of(arrays, None), (self.parameters | self.buffers, key, *arrays)

    def _jitted_of(self, arrays: Sequence[Any], weights: Weights | None) -> Jitted[..., list[Any]]:
        signature = self._program.signature
        sizes = signature.sizes(arrays)
        return self._jitted_for(signature.ranges(None if current.get() else sizes), weights)

    def _jitted_for(self, ranges: Any, weights: Weights | None) -> Jitted[..., list[Any]]:
        """With `weights` it reaches the sealed ones itself, so a call spends no time on them."""
        if (jitted := self._jitted.get((ranges, weights))) is None:
            shapes = self._program.signature.shapes(ranges)
            jitted = self._jitted[ranges, weights] = Jitted(
                functools.partial(self._run, weights),
                self._numerics,
                self._allow_tf32,
                dynamic_shapes=(None, None, *(dict(enumerate(x)) for x in shapes))
                if ranges
                else None,
                device=self.device,
            )
        return jitted

    def _run(
        self, weights: Weights | None, given: dict[str, Any], key: Any, *arrays: Any
    ) -> list[Any]:
        space, stacks = space_of(), None
        if weights is not None:
            given = weights.fixed | given
            given |= {name: channels_first(space.array(x)) for name, x in weights.filters.items()}
            stacks = {names: space.array(each) for names, each in weights.stacks.items()}
        held = {name: space.array(each) for name, each in given.items()}
        outputs, updates = self._program.run(held, [space.array(x) for x in arrays], key, stacks)
        for name, value in updates.items():
            held[name][...] = value
        return outputs


def from_torch(
    model: Any | str | os.PathLike[str],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    device: Device | None = None,
    numerics: Numerics | None = None,
    allow_tf32: bool = False,
    seed: int = 0,
) -> Imported:
    """Imports a `torch.nn.Module` with example arguments, an `ExportedProgram`, or a .pt2 file.

    The weights are copied to the device once. `dynamic_shapes` is that of `torch.export`, with its
    Dims or ours, and one plan then serves all those sizes. If the model uses what cannot be
    imported, the `UnsupportedError` lists all of it. PyTorch unpickles a .pt2 file, so load only
    one that you trust.
    """
    from .exporting import exported
    from .program import Program

    program = Program(exported(model, args, kwargs, dynamic_shapes))
    return Imported(program, device_of(device), numerics, allow_tf32, seed)
