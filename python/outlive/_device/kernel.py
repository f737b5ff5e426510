"""A user's kernels, and their arguments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from .. import _core
from .._base import dtypes
from .._base.context import current, refuse_in_trace
from .._base.dtypes import DTypeLike, ShapeLike
from .._base.errors import InvalidArgumentError, UnsupportedError
from .._base.extents import is_extent
from .array import Array, Element
from .future import Future

if TYPE_CHECKING:
    from .device import Device

__all__ = ["Kernel", "Output", "TensorMap", "in_", "out"]

# The grid of a Triton kernel, which may be a function of its arguments.
Grid: TypeAlias = ShapeLike | Callable[[dict[str, Any]], ShapeLike]


@dataclass(frozen=True)
class TensorMap:
    """It is the argument for a `hopper::TensorMap`, by which a kernel copies boxes of `array`.

    The kernel's parameter must be `const __grid_constant__`.

    `box` is what one copy moves along each axis. Each launch checks both.
    """

    array: Array
    box: ShapeLike
    swizzle: Literal["none", "bytes32", "bytes64", "bytes128"] = "none"


@dataclass(frozen=True)
class Output:
    """Among the arguments of `Kernel.apply`, it stands for a new array of zeros to be written."""

    shape: ShapeLike
    dtype: DTypeLike


@dataclass(frozen=True)
class Use:
    array: Array | TensorMap
    overwritten: bool


def in_(array: Array | TensorMap) -> Use:
    """Promises that the kernel only reads `array`, though its parameter is not const."""
    return Use(array, overwritten=False)


def out(array: Array | TensorMap) -> Use:
    """Promises that the kernel overwrites all of `array`.

    The array may then be stale, and the job can be replayed.
    """
    return Use(array, overwritten=True)


class Kernel:
    """A Kernel is what `Device.compile` gives. Calling it launches it, and it outlives faults."""

    def __init__(
        self, device: Device, name: str, source: _core.Source, compiled: _core.Kernel
    ) -> None:
        self.device = device
        self.name = name
        self._source = source
        self._compiled = compiled

    def __call__(
        self,
        *arguments: Array | TensorMap | Use | complex | np.generic | bytes | None,
        grid: ShapeLike = 1,
        block: ShapeLike = 1,
        shared_bytes: int = 0,
        cooperative: bool = False,
        cluster: ShapeLike = 1,
        trusted: bool = False,
    ) -> Future[None]:
        """Launches it, once each argument has been checked against its parameter.

        An array is a pointer to its first element, and None a null one. An int suits any integer
        that holds it. A float is a double, so a `float` takes a `numpy.float32`. A struct takes
        bytes, or a NumPy record.

        `trusted` promises that it stores only into its arguments. Otherwise, work that runs beside
        it succeeds only once it has ended well.

        It returns a future. Since `a[i]` is a copy, point into an array with `a[i:]`. Such a copy
        is taken only as `in_(a[i])`.
        """
        refuse_in_trace(f"a launch of the kernel {self.name}")
        return self.device._launch_command(
            "jit::Launch",
            kernel=self._compiled,
            grid=three_extents("grid", grid),
            block=three_extents("block", block),
            arguments=[_argument(each) for each in arguments],
            shared_bytes=shared_bytes,
            cooperative=cooperative,
            cluster=three_extents("cluster", cluster),
            trusted=trusted,
        )

    def apply(
        self,
        *arguments: Array | Output | complex | np.generic,
        grid: ShapeLike = 1,
        block: ShapeLike = 1,
        shared_bytes: int = 0,
        trusted: bool = False,
    ) -> Any:
        """Launches it as an operation that `jit` can trace. Gives its Output, or a tuple.

        It gets each array in row-major order, and may only read those that are no Output. It has a
        derivative only inside `custom_vjp`.
        """
        if not any(isinstance(each, Output) for each in arguments):
            raise InvalidArgumentError(f"{self.name}.apply needs an Output among its arguments")
        if (trace := current.get()) is not None:
            trace.device = trace.device or self.device
            given = [_traced_argument(trace, each) for each in arguments]
            extents = three_extents("grid", grid), three_extents("block", block)
            results = trace.call_kernel(self._source, *extents, given, shared_bytes, trusted)
        else:
            results, passed = [], list[Any](arguments)
            for i, each in enumerate(arguments):
                if isinstance(each, Output):
                    passed[i] = self.device.alloc(each.shape, each.dtype)
                    results.append(passed[i])
                elif isinstance(each, Array):
                    passed[i] = in_(each if each._view.contiguous else each.copy())
            self(*passed, grid=grid, block=block, shared_bytes=shared_bytes, trusted=trusted)
        return results[0] if len(results) == 1 else tuple(results)

    def ptx(self) -> str:
        """Returns the PTX that it was compiled to. A kernel of the CPU has none."""
        return self._compiled.ptx().decode()

    def cubin(self) -> bytes:
        """Returns the machine code that it was compiled to. A kernel of the CPU has none."""
        return self._compiled.cubin()

    def __repr__(self) -> str:
        return f"<outlive.Kernel {self.name} on {self.device.name}>"


def three_extents(name: str, given: ShapeLike) -> tuple[int, ...]:
    extents = dtypes.shape_of(given)
    if len(extents) > 3:
        raise InvalidArgumentError(f"a {name} has at most three extents, not {extents}")
    return (*extents, 1, 1, 1)[:3]


def check_use(given: object) -> None:
    """Refuses a mark on what is no array, and a copy that a kernel might write."""
    if isinstance(given.array if isinstance(given, Use) and given.overwritten else given, Element):
        raise InvalidArgumentError(
            "`a[i]` is a copy of one element: pass `a[i, ...]` or `a[i:]` to point into `a`, or "
            "`in_(a[i])` if the kernel only reads that element"
        )
    if isinstance(given, Use) and not isinstance(given.array, Array | TensorMap):
        raise InvalidArgumentError(f"in_ and out cannot take a {type(given.array).__name__}")


def _traced_argument(trace: Any, given: Any) -> Any:
    if isinstance(given, Output):
        return _core.Output(dtypes.CODE[dtypes.checked(given.dtype)], dtypes.shape_of(given.shape))
    if isinstance(given, Array) and given._form in ("array", "element"):
        return trace.value(given)
    if isinstance(given, float | complex | bool | np.inexact | np.bool_):
        return dtypes.scalar(dtypes.on_host(given))
    if is_extent(given):
        return given
    raise UnsupportedError(
        f"in a trace a kernel takes arrays, Outputs and numbers that are fixed or shapes, not "
        f"{given!r}; name a number in static_argnums, or pass it as an array"
    )


def _argument(given: object) -> _core.Argument:
    check_use(given)
    mark = _core.Argument.operand
    if isinstance(given, Use):
        mark = _core.Argument.output if given.overwritten else _core.Argument.input
        given = given.array
    if isinstance(given, Array):
        return mark(given._usable())
    if isinstance(given, TensorMap):
        box = dtypes.shape_of(given.box)
        return mark(_core.TensorMap(given.array._usable(), box, given.swizzle))
    if given is None:
        return _core.Argument.null()
    if isinstance(given, bytes | np.void):
        data = given if isinstance(given, bytes) else given.tobytes()
        return _core.Argument.by_value(np.frombuffer(data, np.uint8))
    if isinstance(given, np.integer):
        given = int(given)
    if isinstance(given, int) and not -(2**63) <= given < 2**64:
        raise InvalidArgumentError(f"{given} needs more than 64 bits; an __int128 takes bytes")
    if isinstance(given, int | float | complex | np.generic):
        return _core.Argument.number(dtypes.scalar(dtypes.on_host(given)))
    raise InvalidArgumentError(
        f"a kernel cannot take a {type(given).__name__}; host data has to be uploaded first"
    )
