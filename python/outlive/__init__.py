"""A GPU runtime whose callers outlive GPU faults, with an autodiff compiler on top.

Importing it touches no GPU and starts nothing.
"""

from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from numpy import (
    bool_,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int32,
    int64,
    uint8,
    uint32,
    uint64,
)

from ._array import Array  # It comes first, since it loads the modules that make arrays.

# isort: split
from . import _core, dnn, fft, linalg, nn, random, sparse
from . import _wheels as _wheels
from ._batcher import Batcher
from ._creation import arange, asarray, eye, full, full_like, ones, ones_like, zeros, zeros_like
from ._device import Device, Snapshot, Subscription, metrics, perfetto_trace
from ._dlpack import from_dlpack
from ._elementwise import (
    abs,
    add,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    clip,
    conj,
    cos,
    divide,
    equal,
    erf,
    exp,
    expm1,
    floor_divide,
    gelu,
    gelu_tanh,
    greater,
    greater_equal,
    imag,
    invert,
    isfinite,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    power,
    real,
    relu,
    remainder,
    sigmoid,
    silu,
    sin,
    softplus,
    sqrt,
    square,
    subtract,
    tanh,
    where,
)
from ._errors import (
    AbortedError,
    CancelledError,
    ClosedError,
    CompileError,
    DeadlineExceededError,
    DeviceFailedError,
    DeviceLostError,
    Error,
    FaultError,
    InvalidArgumentError,
    InvalidDataError,
    LibraryError,
    NumericalError,
    OutOfMemoryError,
    OverloadedError,
    RemoteError,
    RunLimitError,
    StaleBufferError,
    UnavailableError,
    UnsupportedError,
    WouldDeadlockError,
)
from ._future import Future
from ._indexing import take, take_along_axis
from ._job import Graph, Job
from ._judge import Judge, Verdict, judge
from ._kernel import Kernel, TensorMap, in_, out
from ._managed import Residence, advise, prefetch, residence
from ._pipeline import Pipeline
from ._placement import DevicePool
from ._plan import Plan
from ._products import dot, einsum, matmul, outer, vdot
from ._reductions import (
    all,
    any,
    argmax,
    argmin,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    prod,
    softmax,
    std,
    sum,
    var,
)
from ._remote import Supervised, supervise
from ._shapes import (
    broadcast_to,
    concatenate,
    expand_dims,
    flip,
    moveaxis,
    pad,
    reshape,
    roll,
    split,
    squeeze,
    stack,
    swapaxes,
    transpose,
)
from ._status import DeviceInfo, Health, Load, ManifestEntry, devices
from ._transforms import Jitted, grad, jit, jvp, stop_gradient, value_and_grad, vjp
from ._trees import tree_leaves, tree_map
from ._world import World, local_device

__version__: str = _core.version

__all__ = [
    "AbortedError", "Array", "Batcher", "CancelledError", "ClosedError", "CompileError",
    "DeadlineExceededError", "Device", "DeviceFailedError", "DeviceInfo", "DeviceLostError",
    "DevicePool", "Error", "FaultError", "Future", "Graph", "Health", "InvalidArgumentError",
    "InvalidDataError", "Jitted", "Job", "Kernel", "LibraryError", "Load", "ManifestEntry",
    "NumericalError", "OutOfMemoryError", "OverloadedError", "Pipeline", "Plan", "RemoteError",
    "Residence", "Supervised", "supervise", "Judge", "Verdict", "judge",
    "RunLimitError", "Snapshot", "StaleBufferError", "Subscription", "TensorMap",
    "UnavailableError", "UnsupportedError", "World", "WouldDeadlockError", "abs", "add", "advise",
    "all", "any", "arange", "argmax", "argmin", "asarray", "bfloat16", "bitwise_and", "bitwise_or",
    "bitwise_xor", "bool_", "broadcast_to", "clip", "complex128", "complex64", "concatenate",
    "conj", "cos", "devices", "divide", "dnn", "dot", "einsum", "equal", "erf", "exp",
    "expand_dims", "expm1", "eye", "fft", "flip", "float16", "float32", "float64", "float8_e4m3fn",
    "float8_e5m2", "floor_divide", "from_dlpack", "full", "full_like", "gelu", "gelu_tanh", "grad",
    "greater", "greater_equal", "imag", "in_", "int32", "int64", "int8", "invert", "isfinite",
    "isnan", "jit", "jvp", "less", "less_equal", "linalg", "local_device", "log",
    "log1p", "log_softmax",
    "logsumexp", "matmul", "max", "maximum", "mean", "metrics", "min", "minimum", "moveaxis",
    "multiply", "negative", "nn", "not_equal", "ones", "ones_like", "out", "outer", "pad",
    "perfetto_trace", "power", "prefetch", "prod", "random", "real", "relu", "remainder", "reshape",
    "residence", "roll", "sigmoid", "silu", "sin", "softmax", "softplus", "sparse", "split", "sqrt",
    "square", "squeeze", "stack", "std", "stop_gradient", "subtract", "sum", "swapaxes", "take",
    "take_along_axis", "tanh", "transpose", "tree_leaves", "tree_map", "uint32", "uint64", "uint8",
    "value_and_grad", "var", "vdot", "vjp", "where", "zeros", "zeros_like",
]  # fmt: skip

# Tracebacks and help() then show the names that users write.
for _each in map(globals().get, __all__):
    if getattr(_each, "__module__", "").startswith("outlive._"):
        _each.__module__ = __name__
