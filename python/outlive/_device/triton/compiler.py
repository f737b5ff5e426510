"""Specialises a `@triton.jit` function with Triton's own code, and compiles it for a given GPU."""

from __future__ import annotations

import contextlib
import re
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import triton
from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime import driver
from triton.runtime.errors import OutOfResources, PTXASError
from triton.runtime.jit import create_function_from_signature

from ... import _core
from ..._base.errors import CompileError, InvalidArgumentError
from .layout import Slot, slots_of
from .stores import may_store
from .versions import cannot_drive

if TYPE_CHECKING:
    from ..device import Device

# The most shared memory of one block, in KiB, by compute capability. On a GPU that is not listed,
# it is the driver that refuses a launch.
_SHARED_KIB = {75: 64, 80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99}
_TENSOR_MEMORY_COLUMNS = {100: 512, 103: 512, 110: 512}
_ALIGNMENT = 256  # Of every allocation.

# Triton's front end changes global state, such as the warning filters, while it compiles.
_compiling = threading.RLock()


class UnfitError(CompileError):
    """The kernel cannot have these sizes on this GPU. An autotuner goes on to the next config."""


@dataclass(eq=False)
class Variant:
    """One specialisation of a kernel, compiled for one architecture."""

    symbol: str
    cubin: bytes
    slots: list[Slot]
    threads: int
    shared_bytes: int
    cluster: int
    cooperative: bool
    scratch_bytes: tuple[int, int]
    """For each block, behind each of the two hidden parameters that come last."""
    _loaded: weakref.WeakKeyDictionary[Device, _core.Kernel] = field(
        default_factory=weakref.WeakKeyDictionary
    )
    _loading: threading.Lock = field(default_factory=threading.Lock)

    def on(self, device: Device) -> _core.Kernel:
        if (kernel := self._loaded.get(device)) is None:
            with self._loading:
                if (kernel := self._loaded.get(device)) is None:
                    kernel = device.compile(self.cubin, self.symbol, format="cubin")._compiled
                    self._loaded[device] = kernel
        return kernel


class _Variants:
    """Those of one function for one architecture. They must not keep the function alive."""

    def __init__(self, function: Any, architecture: int) -> None:
        self.target = GPUTarget("cuda", architecture, 32)
        self.backend = make_backend(self.target)
        self.bind = create_function_from_signature(
            function.signature, function.params, self.backend
        )
        self.compiled: dict[object, Variant] = {}


_variants: weakref.WeakKeyDictionary[Any, dict[int, _Variants]] = weakref.WeakKeyDictionary()


def specialise(
    function: Any, architecture: int, arguments: Sequence[object], keywords: Mapping[str, object]
) -> tuple[Variant, dict[str, Any]]:
    """The variant for these adapted arguments, and the value of each parameter.

    `architecture` is the compute capability as one number, such as 90.
    """
    name = function.__name__
    try:
        known = _variants.get(function) or _variants.setdefault(function, {})
    except Exception as error:  # To hash a function, Triton follows all the names in it.
        raise _failure(name, error) from error
    variants = known.get(architecture) or known.setdefault(
        architecture, _Variants(function, architecture)
    )
    keywords = {**keywords, "debug": keywords.get("debug", function.debug) or knobs.runtime.debug}
    for hook in function.pre_run_hooks:
        hook(*arguments, **keywords)
    try:
        values, specialisation, options = variants.bind(*arguments, **keywords)
        # The text tells 1 from True and 1.0, and the values tell two functions of one name apart.
        key = (*specialisation, repr(specialisation), repr(options))
        variant = variants.compiled.get(key)
    except (TypeError, OverflowError) as error:
        why = str(error).removeprefix("dynamic_func() ")
        raise InvalidArgumentError(f"launch of {name}: {why}") from None
    if variant is None:
        with _compiling:
            if (variant := variants.compiled.get(key)) is None:
                variant = _compile(function, variants, keywords, values, specialisation, options)
                variants.compiled[key] = variant
    for (used, _), (value, scope) in function.used_global_vals.items():
        if scope.get(used) != value:
            raise InvalidArgumentError(
                f"launch of {name}: the global {used} has changed from {value} to "
                f"{scope.get(used)} since Triton read it; make it a parameter"
            )
    return variant, values


def _compile(function: Any, variants: _Variants, *bound: Any) -> Variant:
    name, target = function.__name__, variants.target
    try:
        options, signature, constants, attributes = function._pack_args(variants.backend, *bound)
    except (AssertionError, KeyError, ValueError) as error:
        raise InvalidArgumentError(f"launch of {name}: {error.args[0]}") from None
    except (AttributeError, TypeError) as error:
        raise cannot_drive(str(error)) from error
    source = ASTSource
    if function.is_gluon():
        from triton.experimental.gluon._runtime import GluonASTSource as source  # type: ignore
    try:
        with _active_target(target):
            compiled = triton.compile(
                source(function, signature, constants, attributes), target, vars(options)
            )
    except Exception as error:
        raise _failure(name, error) from error
    try:
        return _variant_of(compiled, signature, variants.backend)
    except (AttributeError, KeyError) as error:
        raise cannot_drive(f"a compiled kernel lacks {error}") from error


def _variant_of(compiled: Any, signature: Mapping[str, Any], backend: Any) -> Variant:
    facts, name = compiled.metadata, compiled.src.name
    _require_fit(name, facts)
    slots = slots_of(name, signature, facts.tensordesc_meta)
    width = sum(each.width for each in slots)
    entry = re.search(r"^\S* ?\.entry [^(]*\(([^)]*)\)", compiled.asm.get("ptx", ""), re.M)
    if entry and (count := entry[1].count(".param")) != width + 2:
        raise cannot_drive(f"it gave {name} {count} parameters, not {width + 2}")
    if max(facts.global_scratch_align, facts.profile_scratch_align) > _ALIGNMENT:
        raise cannot_drive(f"it aligns the scratch memory of {name} to over {_ALIGNMENT} bytes")

    # The IR tells nothing if a later stage was replaced, and Triton can be told not to keep it.
    files = {key.rpartition(".")[2]: path for key, path in compiled.metadata_group.items()}
    path = files.get("ttir") or files.get("ttgir")
    if path and not facts.ir_override and not knobs.compilation.override:
        stored, at = may_store(path, backend), 0
        for slot in slots if len(stored) == width else ():
            slot.stored = stored[at]
            at += slot.width
    return Variant(
        symbol=facts.name,
        cubin=compiled.asm["cubin"],
        slots=slots,
        threads=32 * facts.num_warps,
        shared_bytes=facts.shared,
        cluster=facts.num_ctas,
        cooperative=bool(facts.launch_cooperative_grid),
        scratch_bytes=(facts.global_scratch_size, facts.profile_scratch_size),
    )


def _require_fit(name: str, facts: Any) -> None:
    architecture = facts.target.arch
    for needed, most, what, cure in (
        (32 * facts.num_warps, 1024, "threads", "num_warps"),
        (
            facts.shared,
            1024 * _SHARED_KIB.get(architecture, 0),
            "bytes of shared memory",
            "the block sizes or num_stages",
        ),
        (
            facts.tmem_size or 0,
            _TENSOR_MEMORY_COLUMNS.get(architecture, 0),
            "columns of tensor memory",
            "the block sizes",
        ),
    ):
        if 0 < most < needed:
            raise UnfitError(
                f"{name} needs {needed} {what} for each block, and this GPU has {most}; "
                f"reduce {cure}"
            )


def _failure(name: str, error: BaseException) -> CompileError:
    unfit = isinstance(error, CompileTimeAssertionFailure | OutOfResources | PTXASError)
    log = [str(error)]
    while error.__cause__ is not None:  # An error in a function that the kernel calls.
        error = error.__cause__
        log.append(str(error))
    text = f"Triton cannot compile {name}: " + "\n".join(log)
    return UnfitError(text) if unfit else CompileError(text)


class _TargetOnly:
    """Triton's active driver while one thread compiles. Other threads reach the real one."""

    def __init__(self, target: Any, real: Any) -> None:
        self._target = target
        self._real = real
        self._thread: int | None = threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        if threading.get_ident() != self._thread:
            return getattr(self._real or driver.default, name)
        if name != "get_current_target":
            raise RuntimeError(f"it asks for its own driver's {name}, which Outlive does not start")
        return lambda: self._target


@contextlib.contextmanager
def _active_target(target: Any) -> Iterator[None]:
    """Makes `tl.target_info` tell of `target`.

    It asks the active driver, whatever the compiler was given. That would start CUDA in this
    process, and could answer for another GPU or for none.
    """
    real = driver._active
    substitute = _TargetOnly(target, real)
    driver.set_active(substitute)
    try:
        yield
    finally:
        substitute._thread = None
        if driver._active is substitute:
            driver.set_active(real)
