"""`supervise`, and the stand-in for the target that it returns."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Mapping
from typing import Any

from ... import _core
from ..._base.errors import InvalidArgumentError, UnsupportedError
from ..._device.device import Device
from ..._device.job import Priority, block_of, refuse_in_block
from .caller import Call, Caller, CallFuture
from .fork_server import ForkServer
from .requests import TargetRequest
from .wire import Purpose

# Importing PyTorch and compiling a model take far longer than starting an ordinary worker.
_START_TIMEOUT = 600

# Each would change only the worker that serves, so after a fault the results would change again.
_MODULE_SETTERS = {
    "apply", "bfloat16", "compile", "cpu", "cuda", "double", "eval", "float", "half",
    "load_state_dict", "requires_grad_", "to", "to_empty", "train", "type",
}  # fmt: skip

_DEFAULT_OPTIONS = _core.SubmitOptions(None, None, "normal", True, "repeatable")


class Method:
    """The target or one of its methods. Each attribute is the method of that name in turn."""

    def __init__(
        self,
        caller: Caller,
        name: str,
        path: tuple[str, ...] = (),
        options: _core.SubmitOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._caller = caller
        self._name = name
        self._path = path
        self._options = options

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Calls the target, and waits for the result.

        In a job or a recording, it gives Arrays in place of tensors.
        """
        if block := block_of(self._caller.device):
            return self._caller.record(Call(self._name, self._path, arguments, named), block)
        future = self.submit(*arguments, **named)
        try:
            return future.result()
        except KeyboardInterrupt:
            future.cancel()
            raise

    def submit(self, /, *arguments: Any, **named: Any) -> CallFuture:
        """Starts a call, and returns its future.

        The arguments are copied before this returns, apart from Arrays. The future's `elapsed()` is
        the time that the worker took, with its kernels.
        """
        refuse_in_block(self._caller.device, "submit()")
        return self._caller.submit(Call(self._name, self._path, arguments, named), self._options)

    def with_options(
        self,
        *,
        deadline: float | None = None,
        run_limit: float | None = None,
        priority: Priority = "normal",
    ) -> Method:
        """Returns the same method, whose calls have these options of `Device.job`."""
        options = _core.SubmitOptions(deadline, run_limit, priority, True, "repeatable")
        return Method(self._caller, self._name, self._path, options)

    def __getattr__(self, name: str) -> Method:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _MODULE_SETTERS and self._caller.is_module:
            raise AttributeError(
                f"{name}() would change the model in one worker and not in its spares; call it "
                "before `supervise`"
            )
        return Method(self._caller, f"{self._name}.{name}", (*self._path, name), self._options)

    def __bool__(self) -> bool:
        if self._path:
            raise TypeError(f"{self._name} can only be called; read your own model's attributes")
        return True

    def __reduce__(self) -> Any:
        raise InvalidArgumentError(f"the supervised {self._name} belongs to this process")

    def __repr__(self) -> str:
        return f"<outlive.{type(self).__name__} {self._name} on {self._caller.device.name}>"


class Supervised(Method):
    """This is what `supervise` gives. Call it, its methods or its submodules as the target's.

    Its `device` is the Device that runs it. It closes with its `with` block, at exit, or once
    nothing refers to it.
    """

    def __init__(
        self,
        target: Any,
        *,
        device: str = "auto",
        warm_up: Any = None,
        weights: str | os.PathLike[str] | None = None,
        server: ForkServer | None = None,
        **options: Any,
    ) -> None:
        _check(target, device, options)
        torch = sys.modules.get("torch")
        is_module = torch is not None and isinstance(target, torch.nn.Module)
        request = TargetRequest([] if weights is None else _fills(target, weights, is_module))
        request.dump(target)
        uses_torch = torch is not None and request.may_use("torch")
        server = server or ForkServer(request.modules | ({"torch"} if uses_torch else set()))

        options["libraries"] = [*options.get("libraries", ()), "custom"]
        options["start_timeout"] = options.get("start_timeout") or _START_TIMEOUT
        self.device = Device(device, **options, _fork_server=server._process)
        try:
            name = getattr(target, "__name__", type(target).__name__)
            super().__init__(Caller(self.device, is_module, uses_torch), str(name))
            request.seal(self.device)
            extra = pickle.dumps((request.shared(), self._caller.settings()))
            self._caller.set_up(f"the loading of {name}", request, Purpose.LOAD, extra)
            self.device.trim()  # The weights' way in took pinned memory.
            if warm_up is not None:
                self._caller.warm_up(_warm_up_call(f"the warm-up of {name}", warm_up))
        except BaseException:
            self.device.close()
            raise

    def close(self) -> None:
        """Lets submitted calls finish until `close_timeout`, and ends the workers."""
        self.device.close()

    def __enter__(self) -> Supervised:
        return self

    def __exit__(self, *outcome: object) -> None:
        self.close()


def supervise(
    target: Any,
    device: str = "auto",
    *,
    warm_up: Any = None,
    weights: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Supervised:
    """Runs a `torch.nn.Module`, or any callable, in the workers of a new Device.

    A fault then costs only the call that caused it. The workers get a copy of `target` as it is
    now, with its tensors on the device. Parameters are sealed, and all workers map them.

    `warm_up` is what each worker runs before it serves: a tuple of arguments, a dict of named ones,
    or a function that takes the target. `weights` is a safetensors file, index or folder, which
    fills a model that may be on `meta`. The other options are those of `Device`.

    `start_timeout`, which is 600 s by default, limits the imports, the loading and each warm-up, to
    which `run_limit` does not apply. A journal records calls, but cannot replay them. If no spare
    is ready after a fault, calls wait. After a fault that the GPU reported, the spare waits for the
    lost worker's end only if over half of the card's memory beside the weights is in use, since it
    may need that memory.

    **Code.** A fork server imports the target's modules once, and each worker is a fork of it, so a
    thread that an import starts is not in the workers. A package that starts CUDA as it is imported
    is imported by each worker instead, which is slower. A global of an imported module has the
    value that importing gives it, so a model there is built by each worker and not shared. Code
    from `__main__` or a notebook is sent by value, with the globals that it uses. So are the
    script's functions that replace those of a model's class or of its module. The workers get your
    settings of PyTorch: threads, the default dtype, TF32, determinism, and the choices of cuDNN and
    attention.

    **Targets.** Modules, functions, bound methods and other callables work, such as a transformers
    pipeline, with their hooks, parametrizations and `autograd.Function` classes. Tied weights stay
    tied, and a module's `device` attribute follows its tensors. `torch.compile` compiles again with
    the same backend, options and settings, so pass `warm_up` for the spares to have done it.
    Triton's and CuPy's kernels work, as do TorchScript, `torch.fx` and
    `torch.export(...).module()`. Constants of frozen TorchScript are copied for each worker.
    `custom_op` and `triton_op` are registered again. An extension's built file is loaded, so keep
    it while workers may start. Each worker starts from the state that a `torch.Generator` had.

    A lock, an open file, a generator or a socket in the target raises InvalidArgumentError, which
    says where it is. Have the target build it on first use. An operator of a
    `torch.library.Library` in `__main__` raises that too. Use `custom_op`, or move it into a
    module.

    **Arrays.** For an Array of its own device, the target gets a tensor over the same memory. A
    function that has imported CuPy gets CuPy's array. One with neither library gets NumPy's on the
    CPU, and a DLPack object on a GPU. The target may write an ordinary Array, and may keep it.
    `in_(a)` promises that it only reads, and `out(a)` that it overwrites all of `a`. An ordinary
    array goes stale in a fault, so seal what you pass again and again. CuPy's arrays come back as
    NumPy's. A call that is replayed draws the same random numbers.

    **Weights.** Of a folder, `weights` takes model.safetensors, its index, or the only safetensors
    file. The file may be larger than the host's memory. For a model of transformers 5, names are
    converted as by `from_pretrained`. A float is rounded to the model's dtype, and an integer may
    only be widened. A tied weight may be stored under either name, and two copies must be equal. A
    buffer on `meta` that is never saved, such as rotary frequencies, is computed by transformers'
    or timm's own method. Any other raises InvalidArgumentError, so give it its value first.

    A tensor that is missing or has another shape raises InvalidDataError, though a parameter to
    which you gave values, in a model on `meta`, may be missing. Another task's head in the file is
    ignored. A bias, a scale or a layer for which the model has no place raises InvalidDataError, as
    does a damaged file.
    """
    return Supervised(target, device=device, warm_up=warm_up, weights=weights, **options)


def _check(target: Any, device: object, options: Mapping[str, Any]) -> None:
    if target is None or isinstance(target, str | os.PathLike | Mapping):
        raise InvalidArgumentError(f"supervise takes a model or a function, not a {type(target)}")
    if isinstance(device, Device):
        raise InvalidArgumentError(
            f'supervise opens a Device of its own; give its name, as in "{device.name}"'
        )
    if options.get("isolation", "process") != "process":
        raise UnsupportedError("supervise needs workers that are processes of their own")


def _fills(
    target: Any, path: str | os.PathLike[str], is_module: bool
) -> list[tuple[Any, Callable[[], Any]]]:
    if not is_module:
        raise InvalidArgumentError(f"`weights` fills a torch.nn.Module, not a {type(target)}")
    from .weights import plan

    return plan(target, path)


def _warm_up_call(name: str, given: Any) -> Call:
    if isinstance(given, tuple | list):
        return Call(name, (), given, {})
    if isinstance(given, Mapping):
        return Call(name, (), (), dict(given))
    return Call(name, given, (), {}) if callable(given) else Call(name, (), (given,), {})
