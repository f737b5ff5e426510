"""Reducers for functions, classes and modules."""

import builtins
import dis
import functools
import importlib
import marshal
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import cloudpickle
from cloudpickle.cloudpickle import _dynamic_class_reduce, _get_or_create_tracker_id

from . import imports, namespaces
from .imports import Route
from .steps import Call, closure, in_two_steps

if TYPE_CHECKING:
    from . import Pickler


def _by_name(pickler: "Pickler", module: str, qualname: str) -> Any:
    if imports.route(module) is Route.FILE:
        return imports.by_name(module, qualname)
    pickler.modules.add(module)
    return NotImplemented


def reduce_module(pickler: "Pickler", module: ModuleType) -> Any:
    name = module.__name__
    route = imports.route(name) if sys.modules.get(name) is module else None
    if route is Route.NAME:
        pickler.modules.add(name)
        return importlib.import_module, (name,)
    if route is Route.FILE:
        return imports.from_file(name)
    if imports.is_extension(module):
        return imports.extension(name, str(module.__file__))
    variables = {key: value for key, value in vars(module).items() if not key.startswith("__")}
    return in_two_steps(_same, (namespaces.stand_in(pickler, vars(module)),), _update, variables)


def _same(module: ModuleType) -> ModuleType:
    return module


def _update(module: ModuleType, variables: dict[str, Any]) -> None:
    vars(module).update(variables)


def reduce_builtin(pickler: "Pickler", function: BuiltinFunctionType) -> Any:
    module, name = function.__module__, function.__name__
    if not isinstance(module, str):
        return NotImplemented  # It is a method.
    if imports.has_name(function, module, name):
        if isinstance(function.__self__, ModuleType):
            return _by_name(pickler, module, name)
        return imports.by_name(module, name)  # Pickle takes pybind11's functions for methods.
    file = imports.library_of(function)
    if file.rpartition("/")[2].partition(".")[0] != module:
        return NotImplemented
    loader, arguments = imports.extension(module, file)
    return getattr, (Call(loader, *arguments), name)


def reduce_code(pickler: "Pickler", code: CodeType) -> Any:
    # Unlike cloudpickle's own reducer, this keeps the name of the file.
    return marshal.loads, (marshal.dumps(code),)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(maxsize=4096)
def _names(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that the code uses, and every word that it could use as an attribute."""
    variables: dict[str, None] = {}
    words: set[str] = set()
    for each in _nested(code):
        words.update(each.co_names, (word for word in each.co_consts if isinstance(word, str)))
        for instruction in dis.get_instructions(each):
            if instruction.opname.endswith("_GLOBAL") or instruction.opname == "LOAD_NAME":
                variables[instruction.argval] = None
    return tuple(variables), frozenset(words)


def used_globals(function: FunctionType) -> dict[str, Any]:
    variables = function.__globals__
    return {name: variables[name] for name in _names(function.__code__)[0] if name in variables}


def _submodules(values: Iterable[object], words: frozenset[str]) -> Iterator[ModuleType]:
    """The modules that code reaches as `package.module`, which importing the package may omit."""
    for value in values:
        if isinstance(value, ModuleType) and "__path__" in vars(value):
            names = (f"{value.__name__}.{word}" for word in sorted(words))
            found = [sys.modules[name] for name in names if sys.modules.get(name) is not None]
            yield from found
            yield from _submodules(found, words - {value.__name__.rpartition(".")[2]})


def reduce_function(pickler: "Pickler", function: FunctionType) -> Any:
    variables, code = function.__globals__, function.__code__
    # A function of `__main__` can hold a library's name by replacing the library's function.
    named = imports.has_name(function, function.__module__, function.__qualname__)
    if named and not namespaces.goes_by_value(variables):
        return _by_name(pickler, function.__module__, function.__qualname__)
    if vars(function).get("_torchdynamo_wrapper_id") == id(function):
        from . import torch_compile

        return torch_compile.reduce_function(function)

    free = closure(function)
    needs: list[object] = []
    if namespaces.keeps_its_globals(function, free):
        module: object = sys.modules[variables["__name__"]]
        used, lines = {}, None
    else:
        module, used = namespaces.stand_in(pickler, variables), used_globals(function)
        lines = namespaces.source(pickler, code.co_filename, variables)
        words = _names(code)[1]
        needs += _submodules([*used.values(), *free.values()], words)
        if "ops" in words and "torch" in sys.modules:
            from . import torch_operators

            needs += torch_operators.named_in(pickler, words)

    # Closures that share a variable here share it in the worker too.
    cells = tuple(
        pickler.once(("cell", id(cell)), lambda cell=cell: (Call(_empty_cell), cell))[0]  # type: ignore[misc]
        for cell in function.__closure__ or ()
    )
    labels = ("__name__", "__qualname__", "__module__", "__doc__")
    slots = ("__defaults__", "__kwdefaults__", "__annotations__")
    return in_two_steps(
        _create_function,
        (code, module, cells, {name: getattr(function, name) for name in labels}, lines),
        _fill_function,
        (used, free, {name: getattr(function, name) for name in slots}, vars(function), needs),
    )


def _empty_cell() -> CellType:
    return CellType()


def _create_function(
    code: CodeType,
    module: ModuleType,
    cells: tuple[CellType, ...],
    labels: dict[str, Any],
    lines: None,
) -> FunctionType:
    vars(module).setdefault("__builtins__", vars(builtins))
    function = FunctionType(code, vars(module), closure=cells)
    for name, value in labels.items():
        setattr(function, name, value)
    return function


def _fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    used, free, slots, attributes, _ = state
    function.__globals__.update(used)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if name in free:
            cell.cell_contents = free[name]
    for name, value in slots.items():
        setattr(function, name, value)
    vars(function).update(attributes)


def reduce_class(pickler: "Pickler", kind: type) -> Any:
    name = kind.__module__
    if imports.has_name(kind, name, kind.__qualname__):
        return _by_name(pickler, name, kind.__qualname__)
    if kind in pickler.known:
        pickler.classes[name, kind.__qualname__] = kind
        return _received_class, (_get_or_create_tracker_id(kind),)
    reduced = cloudpickle.Pickler.reducer_override(pickler, kind)
    if reduced is NotImplemented:
        reduced = _dynamic_class_reduce(kind)  # cloudpickle trusts whatever is in `sys.modules`.
    if len(reduced) == 2:
        return reduced  # It is one of the interpreter's own types, such as `NoneType`.
    pickler.classes[name, kind.__qualname__] = kind

    create, arguments, state, _, _, fill = reduced
    module, variables = None, {}
    if name in sys.modules and imports.route(name) is Route.VALUE:
        module = namespaces.stand_in(pickler, vars(sys.modules[name]))
        variables = _seen_from_module(kind, vars(sys.modules[name]))
    token = _get_or_create_tracker_id(kind)
    return in_two_steps(
        _create_class,
        (module, token, create, arguments, kind.__qualname__),
        _fill_class,
        (token, fill, state, module, variables),
    )


def _seen_from_module(kind: type, variables: dict[str, Any]) -> dict[str, Any]:
    """The class itself, and what `typing.get_type_hints` needs for its annotations in strings."""
    annotations = vars(kind).get("__annotations__", {}).values()
    words = [
        word for each in annotations if isinstance(each, str) for word in re.split(r"\W", each)
    ]
    found = {word: variables[word] for word in words if word in variables}
    return found | ({kind.__name__: kind} if variables.get(kind.__name__) is kind else {})


# The classes that came by value. One that comes again, with a call's arguments, stays as it is.
_received: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


def _received_class(token: str) -> type:
    return _received[token]


def _create_class(
    module: object, token: str, create: Callable[..., type], arguments: Any, qualname: str
) -> type:
    """The module comes first, because a base's `__init_subclass__` may look for it."""
    if (kind := _received.get(token)) is None:
        kind = create(*arguments)
        kind.__qualname__ = qualname
    return kind


def _fill_class(kind: type, state: tuple[Any, ...]) -> None:
    token, fill, attributes, module, variables = state
    if token not in _received:
        _received[token] = kind
        fill(kind, attributes)
        if module is not None:
            vars(module).update(variables)
