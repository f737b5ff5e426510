"""Gathers single requests into batches."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy.typing as npt

from .. import _core
from .._base import dtypes, trees
from .._base.errors import ClosedError, InvalidArgumentError
from .._base.extents import Dim
from .._device.array import Array
from .._device.device import Device
from .._device.future import Future
from .._device.job import Graph, Priority
from .._spaces.eager import Eager
from . import ports
from .ports import Lengths, Port

__all__ = ["Batcher"]

_SEED_DRAWS = 2  # What the batcher draws from a generator, to seed its own sequence.


class Batcher:
    """Serves `function` of single requests, as one job for each batch of them.

    `examples` are one request's arguments, of which only dtypes and shapes matter. `function` gets
    them as arrays with a first axis for the batch, and returns such arrays, in any container. It is
    recorded once for each of `sizes`. It may read sealed arrays and draw from a Generator, so that
    batches outlive faults. One that reads any other array is refused. It may also be, or call, a
    supervised target of this device, which is then tried on batches of the examples.

    Requests may differ in length along each axis that has a `Dim` in `dynamic_shapes`, which is as
    in `jit` but counts the axes of one request. A request is padded to the least of `buckets` that
    holds it, and shares a batch only with those of the same bucket. `padding` is a number, or one
    for each argument, and 0 by default. An axis of a result whose length is a Dim's, plus or minus
    a number, is cut back to the request's own. For any other that varies, `result_shapes` must name
    them all, in the containers of the results, as in `{0: tokens // 2}`.

    A request waits up to `delay` seconds for others, and past `queue_limit` it is refused. It fails
    `deadline` seconds after its submit. A batch may run for `run_limit` seconds: 30 unless that is
    given, and without end if it is `math.inf`. Any thread may call.

    `buckets` is a list, or a dict with a list for each Dim. By default it is 16, 32, 64 and so on,
    and a Dim's `max` is always one of them. The spare rows of a batch hold the padding too. The
    batcher finds which axes of the results vary by recording two lengths of each Dim, and a
    `result_shapes` of `{}` says that none does. A supervised target is tried on the examples, cut
    or padded to each bucket.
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
        dynamic_shapes: Sequence[Any] | dict[str, Any] | None = None,
        padding: complex | Sequence[complex | None] | None = None,
        buckets: Sequence[int] | Mapping[Dim, Sequence[int]] | None = None,
        result_shapes: Any = None,
        sizes: Sequence[int] = (1, 2, 4, 8, 16, 32),
        delay: float = 0.001,
        queue_limit: int = 1024,
        deadline: float | None = None,
        run_limit: float | None = None,
        priority: Priority = "normal",
    ) -> None:
        self.device = device
        self._examples = [dtypes.on_host(each) for each in examples]
        self._inputs = ports.input_ports(function, self._examples, dynamic_shapes, padding)
        dims = ports.dims_of(self._inputs)
        padded = ports.buckets_of(buckets, dims)
        size = max(min(sizes, default=1), 1)
        returned, outputs = self._trial(function, size, {str(dim): dim.max for dim in dims})
        self._structure = trees.flatten(returned)[1]
        if result_shapes is not None:
            outputs = ports.named_ports(outputs, returned, result_shapes)
        else:
            outputs = ports.inferred_ports(
                outputs, dims, padded, lambda lengths: self._trial(function, size, lengths)[1]
            )
        self._desk: _core.Batcher | None = _core.batcher(
            device._session,
            self._model(function),
            [each.in_core() for each in self._inputs],
            [each.in_core() for each in outputs],
            sizes,
            delay,
            queue_limit,
            _core.SubmitOptions(deadline, run_limit, priority, False, "repeatable"),
            padded,
        )

    def submit(self, *arguments: npt.ArrayLike) -> Future[Any]:
        """Submits one request, and returns a future of its results as NumPy's arrays.

        It never waits. Past `queue_limit` the future has OverloadedError, and a request that is too
        long raises InvalidArgumentError at once.
        """
        if len(arguments) != len(self._inputs):
            raise InvalidArgumentError(
                f"a request has {len(self._inputs)} arguments, and this one has {len(arguments)}"
            )
        tensors = [
            dtypes.to_tensor(ports.converted(given, port.dtype, "a request"))
            for given, port in zip(arguments, self._inputs, strict=True)
        ]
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
        """Returns its counts of requests, batches and rows of padding so far."""
        return Batcher.Statistics(*self._open().statistics())

    def close(self) -> None:
        """Serves the requests that it has accepted, and then ends."""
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

    def _trial(
        self, function: Callable[..., Any], size: int, lengths: Lengths
    ) -> tuple[Any, list[Port]]:
        """Records it only to learn what it returns."""
        with self.device.record() as graph:
            batch = [self.device.alloc((size, *x.shape_at(lengths)), x.dtype) for x in self._inputs]
            returned = self._call(function, batch, graph)
        results = trees.tree_leaves(returned)
        if not all(isinstance(each, Array) and each.shape[:1] == (size,) for each in results):
            raise InvalidArgumentError("each result must be an array with the batch's first axis")
        return returned, [Port(each.dtype, each.shape[1:]) for each in results]

    def _call(self, function: Callable[..., Any], batch: list[Array], graph: Graph) -> Any:
        graph._block.samples = {
            id(x): port.fitted(example, x.shape[1:])
            for x, port, example in zip(batch, self._inputs, self._examples, strict=True)
        }
        return function(*batch)

    def _model(
        self, function: Callable[..., Any]
    ) -> Callable[[int, Sequence[_core.View], Sequence[_core.View]], _core.Graph]:
        device = self.device
        advice = (
            f"; if that is for its length, {ports.NAME_THE_AXES}"
            if ports.dims_of(self._inputs)
            else ""
        )

        def record(
            size: int, inputs: Sequence[_core.View], outputs: Sequence[_core.View]
        ) -> _core.Graph:
            with device.record() as graph:
                space = Eager(device)
                returned = self._call(function, list(map(space.wrap, inputs)), graph)
                results = trees.leaves_like(self._structure, returned, "Batcher")
                for to, result in zip(map(space.wrap, outputs), results, strict=True):
                    if (result.dtype, result.shape) != (to.dtype, to.shape):
                        raise InvalidArgumentError(
                            f"a batch of {size} gave {result._type()}, not {to._type()}{advice}"
                        )
                    space.write(to, result)
            for generator in graph._block.draws:  # At once, even if the caller has a job open.
                contextvars.Context().run(generator._reserve, _SEED_DRAWS)
            return graph._graph

        return record
