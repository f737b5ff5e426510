"""A variant with its grid and arguments, which becomes one `jit::Launch`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ... import _core
from ..._base import dtypes
from ..commands import Commands
from ..future import Future
from ..kernel import Grid, three_extents
from .arguments import Pointer, pointers_in
from .compiler import Variant, specialise

if TYPE_CHECKING:
    from ..device import Device


@dataclass
class Launch:
    variant: Variant
    grid: tuple[int, ...]
    values: tuple[Any, ...]
    """One for each parameter of the function."""

    @staticmethod
    def of(
        device: Device,
        function: Any,
        grid: Grid,
        arguments: Sequence[object],
        keywords: Mapping[str, object],
    ) -> Launch:
        major, minor = device.info.compute_capability
        variant, values = specialise(function, 10 * major + minor, arguments, keywords)
        extents = three_extents("grid", grid(values) if callable(grid) else grid)
        return Launch(variant, extents, tuple(values.values()))

    def written(self) -> Iterator[Pointer]:
        """The arrays that it counts as writing."""
        stored = (slot.value_in(self.values) for slot in self.variant.slots if slot.stored)
        return (each for each in pointers_in(stored) if each.mark != "in" and not each.sealed)

    def issue(self, device: Device, trusted: bool) -> Future[None]:
        variant = self.variant
        # Triton's grid counts programs, and each program is a cluster.
        grid = (self.grid[0] * variant.cluster, *self.grid[1:])
        arguments = []
        for slot in variant.slots:
            arguments += slot.pack(slot.value_in(self.values))
        for each in variant.scratch_bytes:
            if (size := each * math.prod(grid)) > 0:
                scratch = Commands(device).empty((size,), dtypes.uint8)
                arguments.append(_core.Argument.output(scratch._view))
            else:
                arguments.append(_core.Argument.null())
        return device._launch_command(
            "jit::Launch",
            kernel=variant.on(device),
            grid=grid,
            block=(variant.threads, 1, 1),
            arguments=arguments,
            shared_bytes=variant.shared_bytes,
            cooperative=variant.cooperative,
            cluster=(variant.cluster, 1, 1),
            trusted=trusted,
        )
