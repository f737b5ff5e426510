"""A GPU runtime whose callers outlive GPU faults, with an autodiff compiler on top.

Importing it touches no GPU and starts nothing.
"""

import types as _types
import typing as _typing

# A module lists in its `__all__` the names that users get from it.
from . import _core
from . import dnn as dnn
from . import fft as fft
from . import linalg as linalg
from . import nn as nn
from . import random as random
from . import sparse as sparse
from ._arrays import methods as _methods
from ._arrays.constants import *
from ._arrays.creation import *
from ._arrays.cumulative import *
from ._arrays.datatypes import *
from ._arrays.diagonals import *
from ._arrays.dynamic import *
from ._arrays.elementwise.activations import *
from ._arrays.elementwise.arithmetic import *
from ._arrays.elementwise.comparisons import *
from ._arrays.elementwise.exponentials import *
from ._arrays.elementwise.floats import *
from ._arrays.elementwise.logic import *
from ._arrays.elementwise.rounding import *
from ._arrays.elementwise.trigonometry import *
from ._arrays.grids import *
from ._arrays.histograms import *
from ._arrays.indexing import *
from ._arrays.padding import *
from ._arrays.products import *
from ._arrays.reductions import *
from ._arrays.searching import *
from ._arrays.shapes import *
from ._arrays.sorting import *
from ._arrays.stacking import *
from ._arrays.standard import *
from ._arrays.statistics import *
from ._base import calls as _calls
from ._base import wheels as _wheels
from ._base.errors import *
from ._base.extents import *
from ._base.trees import *
from ._device.array import *
from ._device.device import *
from ._device.dlpack import *
from ._device.future import *
from ._device.job import *
from ._device.kernel import *
from ._device.managed import *
from ._device.status import *
from ._distributed.world import *
from ._llm import *
from ._serving.batcher import *
from ._serving.pipeline import *
from ._serving.placement import *
from ._torch.graphs import *
from ._torch.judge import *
from ._torch.remote import Supervised as Supervised
from ._torch.remote import supervise as supervise
from ._tracing.control import *
from ._tracing.derivatives import *
from ._tracing.jit import *
from ._tracing.mapping import *
from ._tracing.plan import *
from ._tracing.rules import *

__version__: str = _core.version

if not _typing.TYPE_CHECKING:  # A type checker cannot evaluate this, and follows the imports.
    __all__ = sorted(name for name in globals() if not name.startswith("_"))

    # Tracebacks and help() then show the names that users write.
    for _each in map(globals().get, __all__):
        if getattr(_each, "__module__", "").startswith("outlive._"):
            _each.__module__ = __name__
            if isinstance(_each, _types.FunctionType):
                _calls.rename(_each, _each.__name__)
