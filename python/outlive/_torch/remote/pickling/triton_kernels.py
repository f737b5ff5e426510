"""Reducers for Triton's kernels. What they have compiled stays behind, in Triton's disk cache."""

import ast
import inspect
import textwrap
from typing import TYPE_CHECKING, Any

from . import imports, namespaces
from .steps import blank, in_two_steps

if TYPE_CHECKING:
    from . import Pickler


def _by_name(kernel: Any) -> Any:
    """Finds a kernel in its module, where it may lie under `autotune` and `heuristics`."""
    function = kernel
    while not inspect.isfunction(function):
        function = function.fn
    for depth in range(4):
        qualname = function.__qualname__ + ".fn" * depth
        if imports.has_name(kernel, function.__module__, qualname):
            return imports.by_name(function.__module__, qualname)
    return None


def reduce_wrapper(pickler: "Pickler", wrapper: Any) -> Any:
    # The configurations that it has chosen come along, and the arguments of its last launch do not.
    left = ("nargs", "restore_copies", "do_bench")
    state = {name: value for name, value in vars(wrapper).items() if name not in left}
    return _by_name(wrapper) or (blank, (type(wrapper),), state)


def reduce_jit(pickler: "Pickler", kernel: Any) -> Any:
    if reduced := _by_name(kernel):
        return reduced
    if hasattr(kernel, "rewriter"):  # It runs in Triton's interpreter.
        options, source = kernel.kwargs, None
    else:
        names = list(inspect.signature(type(kernel).__init__).parameters)[2:]
        options = {name: getattr(kernel, "_repr" if name == "repr" else name) for name in names}
        source = kernel.src
    hooks = getattr(kernel, "pre_run_hooks", [])
    state = kernel.fn, options, source, hooks, _globals_in_source(kernel.fn, source)
    return in_two_steps(blank, (type(kernel),), _fill, state)


def _globals_in_source(function: Any, source: str | None) -> dict[str, Any]:
    """Triton reads the source, where annotations and defaults use names that the bytecode lacks."""
    variables, code = function.__globals__, function.__code__
    if namespaces.is_imported(variables):
        return {}
    definition: Any = ast.parse(source or textwrap.dedent(inspect.getsource(function))).body[0]
    definition.decorator_list = []
    names = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
    names -= {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    return {name: variables[name] for name in sorted(names) if name in variables}


def _fill(kernel: Any, state: tuple[Any, ...]) -> None:
    function, options, source, hooks, variables = state
    function.__globals__.update(variables)
    kernel.__init__(function, **options)
    if source is not None:
        kernel._unsafe_update_src(source)  # The caller's may have been edited, or its file since.
    for hook in hooks:
        kernel.add_pre_run_hook(hook)
