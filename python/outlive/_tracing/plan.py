"""A function's trace for one signature, and the plan that it compiles to."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._base import dtypes, trees
from .._base.dtypes import DType, HostArray, Shape
from .._base.errors import InvalidArgumentError
from .._base.extents import Dim
from .._device.array import Array, Form
from .._device.device import Device
from .._device.future import interruptibly
from .._device.job import Numerics
from .._spaces.eager import Eager
from .._spaces.numbers import traceable
from .._spaces.trace import Trace
from .._spaces.tracer import form_of

__all__ = ["Plan"]


class Arguments(NamedTuple):
    leaves: list[Array | HostArray]
    structure: trees.Node | None
    types: tuple[tuple[DType, Shape, Form], ...]

    @staticmethod
    def of(args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
        given, structure = trees.flatten((tuple(args), kwargs))
        leaves = [each if isinstance(each, Array) else _on_host(each) for each in given]
        types = tuple(
            (x.dtype, x.shape, form_of(each)) for x, each in zip(leaves, given, strict=True)
        )
        return Arguments(leaves, structure, types)


def _on_host(leaf: Any) -> HostArray:
    if type(leaf) not in dtypes.WEAK and not hasattr(leaf, "__array__"):
        raise InvalidArgumentError(
            f"a traced function takes and returns arrays and numbers, and {leaf!r} is neither; "
            "other arguments can be named in static_argnums or static_argnames"
        )
    return dtypes.on_host(traceable(leaf))


class Traced:
    """`finish` hears of the outputs while the tape is still open, and gives the entries."""

    structure: trees.Node | None  # Of what the function returns.

    def __init__(
        self,
        trace: Trace,
        function: Callable[..., Any],
        arguments: Arguments,
        finish: Callable[[list[_core.Value]], list[_core.Entry]] | None = None,
    ) -> None:
        def record() -> list[_core.Entry]:
            inputs = [trace.input(*each) for each in arguments.types]
            args, kwargs = trees.unflatten(arguments.structure, inputs)
            leaves, self.structure = trees.flatten(function(*args, **kwargs))
            own = (trace.array(x if isinstance(x, Array | Dim) else _on_host(x)) for x in leaves)
            outputs = [trace.value(x) for x in own]
            return finish(outputs) if finish else [_core.Entry(trace.inputs, outputs, [])]

        self.trace = trace
        self.entry, *self.later_entries = trace.run(record)
        self.captured = [array for array, _ in trace.captured.values()]
        self.trained = trace.tape.trained()
        self.network = trace.tape.finish()

    def tensors(
        self, arguments: Arguments, copies: Sequence[HostArray] = ()
    ) -> list[dtypes.Tensor]:
        """All inputs. `copies`, if there are any, stand for the arrays that it reaches."""
        self.trace.numbers.check(arguments.leaves)
        inputs = *arguments.leaves, *(copies or self.captured)
        return [dtypes.to_tensor(np.asarray(x)) for x in inputs]

    def results(self, tensors: Sequence[dtypes.Tensor]) -> Any:
        return trees.unflatten(self.structure, map(dtypes.from_tensor, tensors))


class Plan:
    """A Plan is a function that is compiled for one device and signature. It outlives faults."""

    def __init__(
        self, traced: Traced, device: Device, numerics: Numerics, allow_tf32: bool
    ) -> None:
        def compiled(entry: _core.Entry) -> _core.Plan:
            return _core.plan(device._session, traced.network, entry, numerics, allow_tf32)

        numerics, allow_tf32 = traced.trace.options(numerics, allow_tf32)
        self.device = device
        self._traced = traced
        self._sealed_views: list[_core.View] | None = None
        self._plan, *self._later_plans = interruptibly(
            lambda: [compiled(each) for each in (traced.entry, *traced.later_entries)]
        )

    def describe(self) -> str:
        """Lists each launch, with what it fuses, who serves it and why, and then the memory."""
        return self._plan.describe()

    def source(self) -> str:
        """Returns the source of the generated kernels."""
        return self._plan.source()

    @property
    def peak_memory(self) -> int:
        """Returns the bytes of its working memory and constants."""
        return self._plan.peak_memory()

    def __repr__(self) -> str:
        return self.describe()

    def _repr_html_(self) -> str:
        return (
            f"<b>Plan</b> on {html.escape(self.device.name)}"
            f"<pre>{html.escape(self.describe())}</pre>"
            f"<details><summary>Source</summary><pre>{html.escape(self.source())}</pre></details>"
        )

    def _captured_views(self, space: Eager) -> list[_core.View]:
        """Nothing can make a sealed array unusable, so a model's weights are checked only once."""
        if self._sealed_views is not None:
            return self._sealed_views
        views = [space.array(x)._usable() for x in self._traced.captured]
        if all(x.sealed for x in self._traced.captured):
            self._sealed_views = views
        return views

    def _run(
        self, state: _core.State, arguments: Arguments, updated: Mapping[int, int] | None = None
    ) -> Any:
        """`updated` has the place among the results of each input that the plan updates."""
        self._traced.trace.numbers.check(arguments.leaves)
        space = Eager(self.device)
        inputs = [space.array(x) for x in arguments.leaves]
        given = [x._usable() for x in inputs] + self._captured_views(space)
        views = self._plan.issue(space.session, space.draft, state, given)
        inputs += self._traced.captured
        outputs = [space.wrap(each) for each in views]
        for place, i in sorted((updated or {}).items()):
            outputs.insert(place, inputs[i]._window(inputs[i].shape, inputs[i]._view.strides))
        return trees.unflatten(self._traced.structure, outputs)
