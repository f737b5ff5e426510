"""Pickles a target, and the arguments of its calls, for a worker.

A worker is another process with our `sys.path`, which never runs our `__main__`. What it can import
goes by name, and the rest by value. It loads the result with a plain `pickle.Unpickler`.

To make another type travel, write a reducer that takes the pickler and the object, and add a row to
`_REDUCERS`. A reducer returns what `__reduce__` would, or `NotImplemented` for pickle's own way.
"""

import functools
import importlib
from collections.abc import Callable, Container, Hashable
from typing import IO, Any, TypeVar

import cloudpickle

from ...._base.errors import Error, InvalidArgumentError
from . import imports, paths
from .steps import Refusal

_T = TypeVar("_T")

# The reducer for each class and its subclasses, as "file.function". Classes are named by strings so
# that a library is imported only once one of its objects turns up.
_REDUCERS = {
    "builtins.type": "definitions.reduce_class",
    "builtins.function": "definitions.reduce_function",
    "builtins.builtin_function_or_method": "definitions.reduce_builtin",
    "builtins.module": "definitions.reduce_module",
    "builtins.code": "definitions.reduce_code",
    "_contextvars.ContextVar": "standard.reduce_context_variable",
    "_io.TextIOWrapper": "standard.reduce_text_file",
    "dataclasses._MISSING_TYPE": "standard.reduce_missing",
    "functools._lru_cache_wrapper": "standard.reduce_lru_cache",
    "functools.cached_property": "standard.reduce_cached_property",
    "typing.NewType": "standard.reduce_new_type",
    "typing.ParamSpec": "standard.reduce_type_variable",
    "typing.TypeAliasType": "standard.reduce_type_alias",
    "typing.TypeVarTuple": "standard.reduce_type_variable",
    "typing.TypeVar": "standard.reduce_type_variable",
    "weakref.ReferenceType": "standard.reduce_weak_reference",
    "builtins.weakref": "standard.reduce_weak_reference",  # Its name in Python 3.10.
    "torch.nn.modules.module.Module": "torch_modules.reduce_module",
    "torch._C.Generator": "torch_modules.reduce_generator",
    "torch._dynamo.eval_frame.OptimizedModule": "torch_compile.reduce_module",
    "torch._dynamo.eval_frame.OptimizeContext": "torch_compile.reduce_options",
    "torch.export.exported_program.ExportedProgram": "torch_graphs.reduce_program",
    "torch.fx.node.Node": "torch_graphs.reduce_node",
    "torch.fx.graph.Graph": "torch_graphs.reduce_graph",
    "torch.fx.graph_module.GraphModule": "torch_graphs.reduce_graph_module",
    "torch.utils._pytree.LeafSpec": "torch_graphs.reduce_leaf",
    "torch.jit._script.ScriptModule": "torch_script.reduce_module",
    "torch.jit.ScriptFunction": "torch_script.reduce_function",
    "torch.ScriptMethod": "torch_script.reduce_method",
    "torch._library.custom_ops.CustomOpDef": "torch_operators.reduce_custom_op",
    "torch._ops.HigherOrderOperator": "torch_operators.reduce_higher_order",
    "torch._ops.OpOverload": "torch_operators.reduce_overload",
    "torch._ops.OpOverloadPacket": "torch_operators.reduce_packet",
    "torch._ops._OpNamespace": "torch_operators.reduce_namespace",
    "transformers.pipelines.base.Pipeline": "torch_modules.reduce_pipeline",
    "triton.runtime.jit.JITFunction": "triton_kernels.reduce_jit",
    "triton.runtime.jit.ConstexprFunction": "triton_kernels.reduce_jit",
    "triton.runtime.interpreter.InterpretedFunction": "triton_kernels.reduce_jit",
    "triton.runtime.autotuner.Autotuner": "triton_kernels.reduce_wrapper",
    "triton.runtime.autotuner.Heuristics": "triton_kernels.reduce_wrapper",
    "cupy._core._kernel.ElementwiseKernel": "cupy_kernels.reduce_elementwise",
    "cupy._core._kernel.ufunc": "cupy_kernels.reduce_ufunc",
    "cupy._core._reduction.ReductionKernel": "cupy_kernels.reduce_reduction",
    "cupy._core.fusion.Fusion": "cupy_kernels.reduce_fusion",
    "cupyx.jit._interface._JitRawKernel": "cupy_kernels.reduce_jit",
}


@functools.lru_cache(maxsize=1024)
def _reducer_of(kind: type) -> Callable[["Pickler", Any], Any] | None:
    for base in kind.__mro__:
        if found := _REDUCERS.get(f"{base.__module__}.{base.__name__}"):
            file, function = found.split(".")
            return getattr(importlib.import_module(f"{__name__}.{file}"), function)  # type: ignore[no-any-return]
    return None


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """After `dump`, `modules` names the importable modules that loading will import, and `classes`
    holds the classes that went by value, by `(__module__, __qualname__)`.

    Set `known` to the classes that every worker has from an earlier pickle. Their methods, and the
    globals that those use, are then not sent again.
    """

    known: Container[type] = ()

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, protocol=5)
        self.modules: set[str] = set()
        self.classes: dict[tuple[str, str], type] = {}
        self._made: dict[Hashable, Any] = {}
        self._latest: object = None

    def dump(self, obj: object) -> None:
        imports.exclude_importing_modules()
        self._latest = obj
        try:
            super().dump(obj)
        except (Error, MemoryError):
            raise
        except Exception as error:
            raise InvalidArgumentError(_refusal(obj, self._latest, error)) from error
        finally:
            self._latest = None

    def reducer_override(self, obj: object) -> Any:
        self._latest = obj
        reducer = _reducer_of(type(obj))  # type: ignore[arg-type]
        return NotImplemented if reducer is None else reducer(self, obj)

    def once(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """The same object for the same key, which pickle therefore writes, and loads, once."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]  # type: ignore[no-any-return]


def _refusal(root: object, culprit: object, error: Exception) -> str:
    path = paths.find(root, culprit)
    what = f"the {type(culprit).__name__}" + (f" at {path}" if path else "")
    if isinstance(error, Refusal):
        return f"{what} cannot be sent to a worker: {error}"
    return (
        f"{what} cannot be sent to a worker ({error}). Let the worker make it: have a function "
        "or method of the target build it on first use, or keep it in a module that can be imported"
    )
