"""Gathers single requests into batches."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from .. import _core
from .._base import dtypes, trees
from .._base.dtypes import CODE, HostArray, Tensor
from .._base.errors import ClosedError, InvalidArgumentError
from .._device.array import Array
from .._device.device import Device
from .._device.future import Future
from .._device.job import Graph, Priority
from .._spaces.eager import Eager

__all__ = ["Batcher"]

_SEED_DRAWS = 2  # What the batcher draws from a generator, to seed its own sequence.


class Batcher:
    """Serves `function` of single requests, as one job for each batch of them.

    `examples` are one request's arguments, of which only dtypes and shapes matter. `function` gets
    them as arrays with a first axis for the batch, and returns such arrays, in any container. It is
    recorded once for each of `sizes`. It may read sealed arrays and draw from a Generator, so that
    batches outlive faults. One that reads any other array is refused. It may also be, or call, a
    supervised target of this device, which is then tried on batches of the examples.

    A request waits up to `delay` seconds for others, and past `queue_limit` it is refused. It fails
    `deadline` seconds after its submit. A batch may run for `run_limit` seconds: 30 unless that is
    given, and without end if it is `math.inf`. Any thread may call.
    """

    class Statistics(NamedTuple):
        accepted: int
        refused: int
        batches: int
        padding: int
        """Rows that were no request's."""

    def __init__(
        self,
        device: Device,
        function: Callable[..., Any],
        *examples: npt.ArrayLike,
        sizes: Sequence[int] = (1, 2, 4, 8, 16, 32),
        delay: float = 0.001,
        queue_limit: int = 1024,
        deadline: float | None = None,
        run_limit: float | None = None,
        priority: Priority = "normal",
    ) -> None:
        self.device = device
        inputs = [dtypes.on_host(each) for each in examples]
        self._dtypes = [each.dtype for each in inputs]
        size = max(min(sizes, default=1), 1)
        self._examples = inputs
        with device.record() as graph:  # Only to learn what it returns.
            batch = [device.alloc((size, *each.shape), each.dtype) for each in inputs]
            outputs, self._structure = trees.flatten(_call(function, batch, inputs, graph))
        if not all(isinstance(each, Array) and each.shape[:1] == (size,) for each in outputs):
            raise InvalidArgumentError("each result must be an array with the batch's first axis")
        self._outputs = [(each.dtype, each.shape[1:]) for each in outputs]
        self._desk: _core.Batcher | None = _core.batcher(
            device._session,
            self._model(function),
            [(CODE[each.dtype], each.shape) for each in inputs],
            [(CODE[dtype], shape) for dtype, shape in self._outputs],
            sizes,
            delay,
            queue_limit,
            _core.SubmitOptions(deadline, run_limit, priority, False, "repeatable"),
        )

    def submit(self, *arguments: npt.ArrayLike) -> Future[Any]:
        """NumPy's arrays. It never waits: past the limit, the future has OverloadedError."""
        if len(arguments) != len(self._dtypes):
            raise InvalidArgumentError(
                f"a request has {len(self._dtypes)} arguments, and this one has {len(arguments)}"
            )
        tensors = [_tensor(*each) for each in zip(arguments, self._dtypes, strict=True)]
        structure = self._structure
        return Future(
            self.device,
            self._open().submit(tensors),
            lambda results: trees.unflatten(structure, map(dtypes.from_tensor, results)),
        )

    def replace(self, function: Callable[..., Any]) -> None:
        """Records another function, such as one with new weights, while the old one serves."""
        self._open().replace(self._model(function))

    def statistics(self) -> Batcher.Statistics:
        return Batcher.Statistics(*self._open().statistics())

    def close(self) -> None:
        """First serves what it has accepted."""
        self._desk = None

    def __enter__(self) -> Batcher:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.close()

    def _open(self) -> _core.Batcher:
        if (desk := self._desk) is None:
            raise ClosedError("the batcher was closed")
        self.device._session.refuse_forked_child()
        return desk

    def _model(
        self, function: Callable[..., Any]
    ) -> Callable[[int, Sequence[_core.View], Sequence[_core.View]], _core.Graph]:
        device, structure, ports = self.device, self._structure, self._outputs
        examples = self._examples

        def record(
            size: int, inputs: Sequence[_core.View], outputs: Sequence[_core.View]
        ) -> _core.Graph:
            with device.record() as graph:
                space = Eager(device)
                returned = _call(function, list(map(space.wrap, inputs)), examples, graph)
                results = trees.leaves_like(structure, returned, "Batcher")
                for to, result, (dtype, shape) in zip(outputs, results, ports, strict=True):
                    if (result.dtype, result.shape) != (dtype, (size, *shape)):
                        raise InvalidArgumentError(
                            f"a batch of {size} gave {result._type()}, not {dtype}{[size, *shape]}"
                        )
                    space.write(space.wrap(to), result)
            for generator in graph._block.draws:  # At once, even if the caller has a job open.
                contextvars.Context().run(generator._reserve, _SEED_DRAWS)
            return graph._graph

        return record


def _call(
    function: Callable[..., Any], batch: list[Array], examples: list[HostArray], graph: Graph
) -> Any:
    graph._block.samples = {id(x): example for x, example in zip(batch, examples, strict=True)}
    return function(*batch)


def _tensor(given: npt.ArrayLike, dtype: dtypes.DType) -> Tensor:
    host = np.asarray(given)
    if dtypes.common([dtype], [dtypes.checked(host.dtype)]) != dtype:
        raise InvalidArgumentError(f"a request has {host.dtype} where the batcher takes {dtype}")
    if dtypes.KIND[dtype] in "iu" and not np.array_equal(host, host.astype(dtype)):
        raise InvalidArgumentError(f"a request has integers that do not fit in {dtype}")
    return dtypes.to_tensor(host.astype(dtype, copy=False))
