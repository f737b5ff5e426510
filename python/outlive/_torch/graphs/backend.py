"""`torch.compile(model, backend="outlive")`, which PyTorch finds by an entry point."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from ... import random
from ..._base.errors import InvalidArgumentError, UnsupportedError
from ..._device.array import Array
from ..._device.device import Device, default_device
from ..._device.dlpack import from_dlpack
from ..._tracing.derivatives import vjp
from ..._tracing.jit import Jitted
from .effects import EagerEffects
from .exporting import exported
from .program import Program
from .resident import residents

_OPTIONS = ("device", "numerics", "allow_tf32")
_MAX_SIZES = 64  # For each graph, the sets of sizes whose plans are kept.


def compile_graph(
    graph: Any, examples: Sequence[Any], options: dict[str, Any] | None = None
) -> Callable[..., Any]:
    """`options` may give `device`, `numerics` and `allow_tf32`, as `from_torch` takes them."""
    if unknown := sorted(set(options or {}) - set(_OPTIONS)):
        raise InvalidArgumentError(f"the backend takes the options {_OPTIONS}, not {unknown}")
    compiled: dict[Hashable, _Compiled] = {}  # The one that was used last comes last.
    lock = threading.Lock()

    # PyTorch gives a dynamic size as an argument, and sets no bound for it. So each gets a plan.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def run(*args: Any) -> Any:
        key = tuple((x.shape, x.stride()) if torch.is_tensor(x) else x for x in args)
        with lock:
            own = compiled.pop(key) if key in compiled else _Compiled(graph, args, **options or {})
            compiled[key] = own
            if len(compiled) > _MAX_SIZES:
                del compiled[next(iter(compiled))]
        return own(*filter(torch.is_tensor, args))

    return run  # type: ignore[no-any-return]


class _OfTensors(torch.nn.Module):  # type: ignore[misc]
    """A graph whose other arguments are fixed."""

    def __init__(self, graph: Any, args: Sequence[Any]) -> None:
        super().__init__()
        self.graph = graph
        self.fixed = {i: x for i, x in enumerate(args) if not torch.is_tensor(x)}

    def forward(self, tensors: list[Any]) -> Any:
        given, places = iter(tensors), range(len(tensors) + len(self.fixed))
        return self.graph(*(self.fixed[i] if i in self.fixed else next(given) for i in places))


class _Compiled:
    """A graph at one set of sizes. Its backward pass computes the forward pass again."""

    def __init__(
        self, graph: Any, args: Sequence[Any], device: Device | None = None, **options: Any
    ) -> None:
        tensors = list(filter(torch.is_tensor, args))
        self._program = Program(exported(_OfTensors(graph, args), (tensors,), None, None))
        self._eager = EagerEffects(_OfTensors(graph, args), tensors)
        place = next((x.device for x in tensors if x.is_cuda), torch.device("cpu"))
        self.device = device or default_device(str(place))
        taken = self._program.take_tensors()
        self._held = {name: self.device.upload(host, sealed=True) for name, host in taken.items()}
        self._forward = Jitted(self._results, device=self.device, **options)
        self._backward = Jitted(self._gradients, device=self.device, static_argnums=0, **options)

    def __call__(self, *tensors: Any) -> Any:
        written = self._program.written
        memories = [x.untyped_storage().data_ptr() for x in tensors] if written else []
        if any(memories.count(memories[i]) > 1 for i in written if tensors[i].numel()):
            raise UnsupportedError(
                "a compiled graph writes to a tensor that it also has as another"
            )
        outputs = _Node.apply(self, *tensors)
        count = len(outputs) - len(written)
        for place, value in zip(written, outputs[count:], strict=True):
            with torch.set_grad_enabled(self._eager.tracks_write_to(place)):
                tensors[place].copy_(value)
        return self._program.in_containers(self._eager.like_its_own(outputs[:count], tensors))

    def arrays(self, tensors: Sequence[Any]) -> list[Array]:
        return [
            residents.of(x, self.device)
            if isinstance(x, torch.nn.Parameter)
            else from_dlpack(x.detach(), device=self.device)
            for x in tensors
        ]

    def key(self) -> Array | None:
        """It is drawn from PyTorch's generator, so that `manual_seed` holds."""
        return (
            random.key(int(torch.randint(1 << 62, ())), device=self.device)
            if self._program.draws
            else None
        )

    def forward(self, key: Array | None, arrays: list[Array]) -> list[Any]:
        places = [
            *self._program.output_examples,
            *(self._program.signature.tensors[i] for i in self._program.written),
        ]
        return [
            torch.from_dlpack(y).to(like.device) if torch.is_tensor(like) else like
            for y, like in zip(self._forward(key, arrays), places, strict=True)
        ]

    def backward(
        self,
        wanted: tuple[int, ...],
        key: Array | None,
        arrays: list[Array],
        cotangents: Sequence[Any],
    ) -> dict[int, Any]:
        given = [None if g is None else from_dlpack(g, device=self.device) for g in cotangents]
        found = zip(wanted, self._backward(wanted, key, arrays, given), strict=True)
        return {
            i: torch.from_dlpack(x).to(self._program.signature.tensors[i].device) for i, x in found
        }

    def _results(self, key: Array | None, arrays: list[Array]) -> list[Any]:
        """The outputs, and then the new values of the inputs that the graph writes."""
        own = [x.copy() for x in arrays]
        outputs, _ = self._program.run(self._held, own, key)
        return [y if isinstance(y, Array) else None for y in outputs] + [
            own[i] for i in self._program.written
        ]

    def _gradients(
        self, wanted: tuple[int, ...], key: Array | None, arrays: list[Array], cotangents: list[Any]
    ) -> Any:
        used = [i for i, each in enumerate(cotangents) if each is not None]

        def function(*varied: Array) -> list[Array]:
            given = dict(enumerate(arrays)) | dict(zip(wanted, varied, strict=True))
            results = self._results(key, list(given.values()))
            return [results[i] for i in used]

        return vjp(function, *(arrays[i] for i in wanted))[1]([cotangents[i] for i in used])


class _Node(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, compiled: _Compiled, *tensors: Any) -> tuple[Any, ...]:
        context.compiled, context.given = compiled, (compiled.key(), compiled.arrays(tensors))
        context.set_materialize_grads(False)
        return tuple(compiled.forward(*context.given))

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise UnsupportedError(
                "a compiled graph has no second derivatives, so it cannot serve create_graph=True"
            )
        needed = context.needs_input_grad[1:]
        wanted = tuple(i for i, each in enumerate(needed) if each)
        found = context.compiled.backward(wanted, *context.given, cotangents)
        return None, *(found.get(i) for i in range(len(needed)))
