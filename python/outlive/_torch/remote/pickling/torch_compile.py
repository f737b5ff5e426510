"""Reducers for what `torch.compile` returns. The worker compiles again, with the same options."""

import functools
import sys
from typing import TYPE_CHECKING, Any

import torch._dynamo
from torch._dynamo.eval_frame import innermost_backend

from .steps import Call, after, blank, closure, in_two_steps

if TYPE_CHECKING:
    from . import Pickler

_CONFIGS = ("torch._dynamo.config", "torch._inductor.config")


def reduce_options(pickler: "Pickler", context: Any) -> Any:
    # The backend is `torch.compile`'s own wrapper, which holds the mode and the options.
    options = {
        "backend": innermost_backend(context.callback),
        "nopython": context.fullgraph,
        "dynamic": context._dynamic,
        "error_on_graph_break": context.error_on_graph_break,
        **vars(context._hooks),
    }
    # Later releases of PyTorch have these too.
    converter = context.callback._torchdynamo_orig_backend
    options["recompile_limit"] = getattr(converter, "_recompile_limit", None)
    options["dynamic_shapes"] = getattr(context, "_dynamic_shapes", None)
    if getattr(context, "_isolate_recompiles_id", -1) >= 0:
        options["isolate_recompiles"] = True
    given = {name: value for name, value in options.items() if value is not None}
    settings = pickler.once("compiler settings", _settings)
    return after(settings, (functools.partial(torch._dynamo.optimize, **given), ()))


def _settings() -> list[Call]:
    """Repeats assignments such as `torch._dynamo.config.recompile_limit = 64`."""
    return [
        Call(setattr, config, name, value)
        for config in filter(None, map(sys.modules.get, _CONFIGS))
        for name, value in config._get_dict(config._save_config_ignore, skip_default=True).items()
    ]


def reduce_function(wrapper: Any) -> Any:
    """Reduces what `torch.compile` or `torch.compiler.disable` has put around a function."""
    if getattr(wrapper, "_torchdynamo_disable_recursive", True):
        decorator = closure(wrapper)["self"]
    else:
        decorator = functools.partial(torch._dynamo.disable, recursive=False)
    attributes = {
        name: value
        for name, value in vars(wrapper).items()
        if not name.startswith("_torchdynamo") and name != "aot_compile"
    }
    return in_two_steps(
        _decorate, (decorator, wrapper._torchdynamo_orig_callable), _fill_function, attributes
    )


def _decorate(decorator: Any, function: Any) -> Any:
    return decorator(function)


def _fill_function(wrapper: Any, attributes: dict[str, Any]) -> None:
    vars(wrapper).update(attributes | vars(wrapper))


def reduce_module(pickler: "Pickler", module: Any) -> Any:
    # Its own `__reduce__` would lose the wrapper's hooks.
    state = {name: value for name, value in module.__getstate__().items() if name != "_forward"}
    return in_two_steps(blank, (type(module),), _fill_module, state)


def _fill_module(module: Any, state: dict[str, Any]) -> None:
    vars(module).update(state, _torchdynamo_wrapper_id=id(module))
    module._initialize()
