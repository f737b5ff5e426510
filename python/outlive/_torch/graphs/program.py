"""An exported program, as a function of traced arrays."""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from ... import random
from ..._base.dtypes import HostArray
from ..._base.errors import UnsupportedError
from ..._device.array import Array
from ..._spaces.trace import Trace
from .filters import find_filters
from .projections import find_projections
from .signature import Signature
from .tensors import dtype_of, on_host
from .translation import Translation

_HELD = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class Program:
    """The tensors that it holds go by their names in the module. Tied ones go by the first."""

    def __init__(self, exported: Any) -> None:
        self._module = exported.graph_module
        self._inputs = exported.graph_signature.input_specs
        self._outputs = exported.graph_signature.output_specs
        self._structure = exported.call_spec.out_spec
        for spec in self._inputs:
            if spec.kind not in (*_HELD, InputKind.USER_INPUT, InputKind.TOKEN):
                raise UnsupportedError(
                    f"from_torch cannot import a model with an input of the kind {spec.kind.name}; "
                    "outlive.supervise(model) runs any model unchanged"
                )
        nodes = self._module.graph.find_nodes(op="placeholder")
        own = [
            x
            for x, spec in zip(nodes, self._inputs, strict=True)
            if spec.kind == InputKind.USER_INPUT
        ]
        self._places = {node.name: i for i, node in enumerate(own)}

        self._held = {**exported.state_dict, **exported.constants}
        first: dict[Any, str] = {}
        self.names = {
            spec.target: first.setdefault(
                _identity(self._held[spec.target], spec.target), spec.target
            )
            for spec in self._inputs
            if spec.kind in _HELD
        }
        self.saved = [
            name for name in exported.state_dict if name in self.names
        ]  # In a state_dict.
        self.parameters = {
            self.names[x.target] for x in self._inputs if x.kind == InputKind.PARAMETER
        }
        self.frozen = {name for name in self.parameters if not self._held[name].requires_grad}
        changes = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)
        self.mutated = {self.names[x.target] for x in self._outputs if x.kind in changes}
        self.written = [
            self._places[x.target]
            for x in self._outputs
            if x.kind == OutputKind.USER_INPUT_MUTATION
        ]
        results = zip(self._module.graph.output_node().args[0], self._outputs, strict=True)
        self.output_examples = [
            y.meta["val"] if isinstance(y, torch.fx.Node) else y
            for y, spec in results
            if spec.kind == OutputKind.USER_OUTPUT
        ]
        uses = collections.Counter(self.names.values())
        movable = {
            node: spec.target
            for node, spec in zip(nodes, self._inputs, strict=True)
            if spec.kind == InputKind.PARAMETER
            and uses[spec.target] == 1
            and spec.target not in self.mutated
        }
        self.projections = find_projections(self._module.graph, movable)
        self.filters = find_filters(movable)
        self.draws = False  # Whether it needs a key for random numbers.
        try:
            self.signature = Signature(exported, own, from_one=True)
            self._check()
        except UnsupportedError:
            self.signature = Signature(exported, own, from_one=False)
            self._check()

    def take_tensors(self) -> dict[str, HostArray]:
        """The values that it was exported with. It keeps none of them."""
        held, self._held = self._held, {}
        return {name: on_host(held[name]) for name in dict.fromkeys(self.names.values())}

    def run(
        self,
        held: Mapping[str, Array],
        arrays: Sequence[Array],
        key: Array | None,
        stacks: Mapping[tuple[str, ...], Array] | None = None,
    ) -> tuple[list[Any], dict[str, Array]]:
        """Its outputs, and the next values of what it holds and mutates. It writes to `arrays`.

        With `stacks`, those stand for the weights of its `projections`, which `held` may lack.
        """
        given = self.signature.inputs(arrays)
        own = iter(given)
        inputs = [  # A token only orders effects.
            held.get(self.names[x.target])
            if x.kind in _HELD
            else None
            if x.kind == InputKind.TOKEN
            else next(own)
            for x in self._inputs
        ]
        joint = {
            node: functools.partial(each.results, stacks)
            for each in self.projections
            for node in each.nodes
            if stacks is not None
        }
        translation = Translation(self.signature.sizes(arrays), key, joint)
        results = translation.run(self._module, inputs)
        translation.finish()
        self.draws = translation.draws > 0

        # A result may be a view of what is about to be overwritten.
        if any(spec.kind != OutputKind.USER_OUTPUT for spec in self._outputs):
            results = [each.copy() if isinstance(each, Array) else each for each in results]
        outputs, updates = [], {}
        for spec, result in zip(self._outputs, results, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                outputs.append(result)
            elif spec.kind == OutputKind.USER_INPUT_MUTATION:
                given[self._places[spec.target]][...] = result
            elif spec.kind != OutputKind.TOKEN:
                updates[self.names[spec.target]] = result
        return outputs, updates

    def in_containers(self, outputs: Sequence[Any]) -> Any:
        return pytree.tree_unflatten(outputs, self._structure)

    def _check(self) -> None:
        """Traces it once, so that what is missing is reported now."""
        trace = Trace(effects=True)

        def record() -> None:
            held = {
                name: trace.input(dtype_of(self._held[name].dtype), tuple(self._held[name].shape))
                for name in self.names.values()
            }
            shapes = self.signature.shapes(self.signature.ranges())
            types = zip(self.signature.tensors, shapes, strict=True)
            self.run(
                held, [trace.input(dtype_of(x.dtype), shape) for x, shape in types], random.key(0)
            )

        trace.run(record)


def _identity(tensor: Any, name: str) -> Any:
    """The same for tensors that are tied."""
    if not isinstance(tensor, torch.Tensor) or tensor.is_meta:
        raise UnsupportedError(f"the model's {name} holds no data; load its weights first")
    if tensor.numel() == 0:
        return name
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
