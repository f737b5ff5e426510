"""The tensors of an imported model, as they were uploaded."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base.dtypes import KIND, HostArray
from ..._device.array import Array
from ..._device.device import Device

if TYPE_CHECKING:
    from .program import Program

_MAX_CONSTANT_SIZE = 4096  # The compiler computes with constants of up to so many elements.


class Weights:
    """All but those that the model changes are sealed, so a plan may rely on what they hold.

    The weights of projections that one product serves are views of one stack. With
    `channels_last`, those of convolutions are views of arrays in that order.
    """

    def __init__(self, program: Program, device: Device, *, channels_last: bool) -> None:
        hosts = program.take_tensors()
        self.stacks: dict[tuple[str, ...], Array] = {}
        parts: dict[str, Array] = {}
        for names in (x for each in program.projections for x in (each.weights, each.biases) if x):
            stack = device.upload(np.concatenate([hosts[name] for name in names]), sealed=True)
            self.stacks[names], first = stack, 0
            for name in names:
                parts[name] = stack[first : first + len(hosts[name])]
                first += len(hosts[name])
        self.filters = {
            name: device.upload(hosts[name].transpose(0, 2, 3, 1).copy(), sealed=True)
            for name in (program.filters if channels_last else ())
        }
        parts |= {name: channels_first(each) for name, each in self.filters.items()}
        arrays = {
            name: parts[name]
            if name in parts
            else device.upload(host, sealed=name not in program.mutated)
            for name, host in hosts.items()
        }
        self.parameters = {name: x for name, x in arrays.items() if name in program.parameters}
        self.buffers = {name: x for name, x in arrays.items() if name not in program.parameters}
        self.mutated = {name: arrays[name] for name in program.mutated}

        # Tables of positions and the like are constants, whose range the compiler can see.
        self.fixed: dict[str, Any] = {
            name: hosts[name].copy() if _is_small_table(hosts[name]) else array
            for name, array in arrays.items()
            if name not in program.mutated and name not in parts
        }

    def are(self, parameters: Mapping[str, Array], buffers: Mapping[str, Array]) -> bool:
        """Whether those have its very arrays, under the same names."""
        return _are_same(parameters, self.parameters) and _are_same(buffers, self.buffers)


def channels_first(filters: Array) -> Array:
    return filters.transpose(0, 3, 1, 2)


def _is_small_table(host: HostArray) -> bool:
    return KIND[host.dtype] in "iu" and host.size <= _MAX_CONSTANT_SIZE


def _are_same(arrays: Mapping[str, Array], others: Mapping[str, Array]) -> bool:
    return list(arrays) == list(others) and all(map(operator.is_, arrays.values(), others.values()))
