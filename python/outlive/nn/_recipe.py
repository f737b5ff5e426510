"""What a Model and a Trainer share: tracing a function that calls layers."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import _core
from .._base import dtypes
from .._base.dtypes import CODE, DType, HostArray
from .._base.errors import InvalidArgumentError
from .._device.array import Array
from .._spaces.trace import Trace
from .._tracing.plan import Arguments, Traced
from ._optimizers import Optimizer

_UNREPEATABLE = (
    "what is trained is traced once, and every step repeats that trace, but a second trace {}. "
    "So it must not call next(loader), draw from NumPy's generators or read a counter. Let it take "
    "each batch as its arguments, with trainer.run(steps, batches=loader); or pick batches with "
    "nn.draw_batch"
)


class _ChecksummedTrace(Trace):
    """Notes a checksum of each constant, since a listing shows only its first elements."""

    def __init__(self) -> None:
        super().__init__()
        self.checksums: list[int] = []

    def constant(self, host: HostArray) -> Array:
        self.checksums.append(zlib.crc32(dtypes.bytes_of(host).data))
        return super().constant(host)


@dataclass(frozen=True)
class Recipe:
    seed: int
    dtype: DType
    share: tuple[int, int] | None = None  # Of data-parallel training: the rank, and how many.
    bucket_bytes: int = 25 << 20  # The ranks average so many bytes of gradients at a time.

    def trace(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        mode: str,
        optimizer: Optimizer | None = None,
    ) -> Traced:
        """With an optimizer, the first thing that `function` returns is the loss.

        It is then traced twice, and refused unless both traces compute the same.
        """
        if optimizer is None:
            return self._record(Trace(), function, arguments, mode, None)
        first, second = _ChecksummedTrace(), _ChecksummedTrace()
        traced = self._record(first, function, arguments, mode, optimizer)
        try:
            again = self._record(second, function, arguments, mode, optimizer)
        except MemoryError:
            raise
        except Exception as error:
            raise InvalidArgumentError(_UNREPEATABLE.format(f"raised {error!r}")) from error
        if first.checksums != second.checksums or not _same_arrays(traced, again):
            raise InvalidArgumentError(_UNREPEATABLE.format("met other data"))
        if _listings(traced) != _listings(again):
            raise InvalidArgumentError(_UNREPEATABLE.format("had other numbers or operations"))
        return traced

    def _record(
        self,
        trace: Trace,
        function: Callable[..., Any],
        arguments: Arguments,
        mode: str,
        optimizer: Optimizer | None,
    ) -> Traced:
        trace.dtype = self.dtype
        trace.trip = trip = _core.Trip(trace.tape, self.seed, CODE[self.dtype], mode)

        if optimizer is not None and self.share is not None:
            trace.share = self.share

        def finish(outputs: list[_core.Value]) -> list[_core.Entry]:
            if mode == "evaluation" and trace.initial and trip.updates():
                raise InvalidArgumentError(
                    "an imported model that draws random numbers or changes its buffers cannot be "
                    "evaluated; call the module's eval(), import it again, and evaluate that"
                )
            if optimizer is None:
                return [_core.Entry(trace.inputs, outputs, trip.updates())]
            if not outputs or outputs[0].shape:
                raise InvalidArgumentError("what is trained must return its loss, as one number")
            if not trace.tape.trained():
                raise InvalidArgumentError("what is trained calls no layer that has parameters")
            frozen = [optimizer.frozen] if isinstance(optimizer.frozen, str) else optimizer.frozen
            rule, options = (
                optimizer._rule(trace),
                (optimizer.max_norm, optimizer.accumulate, frozen),
            )
            if self.share is None:
                updates = trip.updates() + rule.minimize(trace.tape, outputs[0], *options)
                return [_core.Entry(trace.inputs, outputs, updates)]
            own, mean, loss, updates = rule.minimize_in_halves(
                trace.tape, outputs[0], *options, self.bucket_bytes
            )
            return [
                _core.Entry(trace.inputs, own, trip.updates()),
                _core.Entry(mean + trace.inputs, loss, updates),  # The rate may reach an array too.
            ]

        return Traced(trace, function, arguments, finish)


def layout_of_buckets(traced: Traced) -> int:
    """Of a rank's step: a checksum of which gradients it averages together, and in which order."""
    names = _core.input_names(traced.later_entries[0])
    return zlib.crc32(" ".join(names[: len(names) - len(traced.trace.inputs)]).encode())


def _listings(traced: Traced) -> list[str]:
    return [_core.listing(traced.network, each) for each in (traced.entry, *traced.later_entries)]


def _same_arrays(first: Traced, second: Traced) -> bool:
    """Whether both reach the same arrays, or ones that they made with the same elements."""
    return len(first.captured) == len(second.captured) and all(
        a is b or a.numpy().tobytes() == b.numpy().tobytes()
        for a, b in zip(first.captured, second.captured, strict=True)
    )
