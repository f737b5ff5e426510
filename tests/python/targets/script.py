"""Supervises one target of many kinds, as `python script.py BACKEND FOLDER`.

For each kind it writes, into FOLDER/results.pt, the result here, in a worker, and in the worker
that replaces it. To add a kind, give `KINDS` a callable that takes a tensor of shape (2, 4).
"""

import concurrent.futures
import dataclasses
import functools
import importlib.util
import inspect
import os
import signal
import sys
import traceback
import weakref
from pathlib import Path

import library
import torch
import transformers
import triton
import triton.language as tl
from library import increment
from torch import nn
from torch.jit._script import script  # The newest PyTorch has these two by no public name.
from torch.jit._trace import trace
from torch.utils import cpp_extension
from transformers.integrations.sdpa_attention import sdpa_attention_forward

import outlive as ol

DEVICE, FOLDER = sys.argv[1], Path(sys.argv[2])
ON_GPU = DEVICE == "cuda"
KINDS = {}
torch.manual_seed(0)
torch.backends.cudnn.allow_tf32 = False


def kind(function):
    KINDS[function.__name__] = function
    return function


# Extensions. They use none of PyTorch's large headers, and are built while the rest goes on.

FUNCTIONS = """
#include <pybind11/pybind11.h>
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("triple", [](int x) { return 3 * x; }); }
"""
OPERATOR = """
#include <torch/csrc/stable/library.h>
static void twice(StableIValue* stack, uint64_t, uint64_t) { stack[0] *= 2; }
STABLE_TORCH_LIBRARY(NAMESPACE, m) { m.def("twice(int x) -> int"); }
STABLE_TORCH_LIBRARY_IMPL(NAMESPACE, CompositeExplicitAutograd, m) { m.impl("twice", &twice); }
"""
EMPTY_MODULE = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "registers"};
PyMODINIT_FUNC PyInit_registers() { return PyModuleDef_Init(&definition); }
"""
CUDA_BINDING = """
#include <pybind11/pybind11.h>
void halve(size_t x, size_t out, int n);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("halve", halve); }
"""
CUDA = """
__global__ void kernel(const float* x, float* out) { out[threadIdx.x] = x[threadIdx.x] / 2; }
void halve(size_t x, size_t out, int n) { kernel<<<1, n>>>((const float*)x, (float*)out); }
"""


def build(name, source, **options):
    (FOLDER / name).mkdir()
    built = cpp_extension.load_inline(
        name, source, no_implicit_headers=True, build_directory=str(FOLDER / name), **options
    )
    for file in (FOLDER / name).iterdir():
        if file.suffix != ".so":
            file.unlink()
    return built


builder = concurrent.futures.ThreadPoolExecutor(4 if ON_GPU else 1)
builds = [
    builder.submit(build, "functions", FUNCTIONS),
    builder.submit(
        build, "loaded", OPERATOR.replace("NAMESPACE", "loaded"), is_python_module=False
    ),
    builder.submit(build, "registers", OPERATOR.replace("NAMESPACE", "on_import") + EMPTY_MODULE),
    builder.submit(build, "cuda_kernel", CUDA_BINDING, cuda_sources=CUDA) if ON_GPU else None,
]

# Plain Python.

SCALE = 3


@functools.lru_cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@dataclasses.dataclass
class Settings:
    scale: int
    shifts: list = dataclasses.field(default_factory=lambda: [1, 2])

    @functools.cached_property
    def total(self):
        return sum(self.shifts)


@kind
def standard_library(x):
    required = [
        each.name for each in dataclasses.fields(Settings) if each.default is dataclasses.MISSING
    ]
    return x * fibonacci(10) + Settings(2).total, required


def shared_variable():
    total = 0

    def add(amount):
        nonlocal total
        total += amount

    def run(x):
        before = total
        add(5)
        return x + (total - before)

    return run


KINDS["closures_that_share"] = shared_variable()
KINDS["library_decorator"] = library.locked(lambda x: x * SCALE)

PLUGIN = """
import torch
SHIFT = 7
def shift(x):
    return x + SHIFT
class Plugin(torch.nn.Module):
    def forward(self, x):
        return shift(x)
"""


def load_file(name, file, text, register):
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    spec = importlib.util.spec_from_file_location(name, file)
    module = importlib.util.module_from_spec(spec)
    if register:
        sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


registered = load_file("registered", FOLDER / "first.py", PLUGIN, register=True)
# It has the name of another module, which workers can import.
unregistered = load_file("library", FOLDER / "second.py", PLUGIN, register=False)
(FOLDER / "package").mkdir()
(FOLDER / "package/inner.py").write_text(PLUGIN)
LATE_IMPORT = "def run(x):\n    from .inner import shift\n    return shift(x)\n"
package = load_file("package", FOLDER / "package/__init__.py", LATE_IMPORT, register=True)
(FOLDER / "first.py").unlink()

KINDS["class_from_a_file"] = registered.Plugin()
KINDS["module_from_a_file"] = lambda x: unregistered.shift(x) + 1
KINDS["package_from_a_folder"] = package.run

# Modules.


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("shift", torch.randn(4))

    def forward(self, x):
        return self.finish(self.linear(x)) + self.shift

    def finish(self, x):
        return torch.relu(x)


class Scaled(Block):
    def finish(self, x):
        return x * SCALE  # Dynamo inlines this, and looks for SCALE in the module `__main__`.


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x**3

    @staticmethod
    def backward(context, gradient):
        return gradient * 42


def gradient_of(function, x):
    with torch.inference_mode(False), torch.enable_grad():
        x = x.clone().requires_grad_()
        return torch.autograd.grad(function(x).sum(), x)[0]


class Symmetric(nn.Module):
    def forward(self, weight):
        return weight.triu() + weight.triu(1).T


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4)

    def forward(self, x):
        return self.lstm(x[None])[0]


def hooked(module):
    parent = weakref.ref(module)
    module.register_forward_pre_hook(lambda _, inputs: inputs[0] + len(list(parent().children())))
    module.register_forward_hook(lambda _, inputs, output: output * SCALE)
    return module


original = library.Patched.forward
library.Patched.forward = functools.wraps(original)(lambda self, x: original(self, x) * SCALE)
generator = torch.Generator().manual_seed(5)
torch.rand(3, generator=generator)


@kind
def random_generator(x):
    return torch.rand(4, generator=generator.clone_state(), device="cpu")


EXAMPLE = torch.randn(2, 4)
KINDS |= {
    "autograd_function": functools.partial(gradient_of, Cube.apply),
    "hooks": hooked(Block()),
    "parametrization": nn.utils.parametrize.register_parametrization(
        nn.Linear(4, 4), "weight", Symmetric()
    ),
    "weight_norm": nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)),
    "old_weight_norm": nn.utils.weight_norm(nn.Linear(4, 4)),
    "patched_class": library.Patched(),
    "scripted": script(nn.Sequential(Block(), Recurrent())),
    "scripted_function": trace(lambda x: x.flip(0), EXAMPLE),
    "traced": trace(Scaled(), EXAMPLE),
    "fx": hooked(torch.fx.symbolic_trace(Scaled())),
    "exported": torch.export.export(
        Scaled(), (EXAMPLE,), dynamic_shapes=[{0: torch.export.Dim("batch")}]
    ).module(),
}

# torch.compile.


def marking(graph, inputs, mode=None, options=None):
    """A backend whose results show that it ran, and with what."""
    mark = 1 + 10 * (mode == "marked") + 100 * (options == {"marked": True})
    mark += 1000 * any(isinstance(each, torch.SymInt) for each in inputs)
    return lambda *arguments: [each + mark for each in graph(*arguments)]


@kind
@torch.compile(backend=marking, dynamic=True)
def compiled_function(x):
    return registered.shift(x) * 0


@torch.compiler.disable
def never_compiled(x):
    return x + torch.compiler.is_compiling()


def breaks(x):
    return never_compiled(x * 0)


def also_breaks(x):
    return never_compiled(x * 0)


whole = torch.compile(also_breaks, backend=marking, fullgraph=True)


@kind
def fullgraph(x):
    try:
        return whole(x)
    except torch._dynamo.exc.Unsupported:
        return "refused"


torch._dynamo.config.recompile_limit = 77
KINDS["compiler_settings"] = lambda x: torch._dynamo.config.recompile_limit


class InPlace(Scaled):
    def forward(self, x):
        return super().forward(x)


class Forward(Scaled):
    def forward(self, x):
        return super().forward(x)


in_place, forward = InPlace(), Forward()
in_place.compile(backend=marking, options={"marked": True})
forward.forward = torch.compile(forward.forward, backend=marking, mode="marked")
KINDS |= {
    "compiled_module": hooked(torch.compile(Scaled(), backend=marking, mode="marked")),
    "compiled_in_place": in_place,
    "compiled_forward": forward,
    "compiled_library_module": torch.compile(nn.Linear(4, 4), backend="aot_eager"),
    "compiler_disabled": torch.compile(breaks, backend=marking),
}

# Triton. Without a GPU, TRITON_INTERPRET is set.

FACTOR = tl.constexpr(5)
ONLY_A_DEFAULT = tl.constexpr(8)


@triton.jit
def times_factor(x):
    return x * FACTOR


@triton.jit
def multiply(x, out, n, BLOCK: tl.constexpr = ONLY_A_DEFAULT):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, times_factor(tl.load(x + at, at < n)), at < n)


@triton.autotune(
    [triton.Config({"BLOCK": 8}), triton.Config({"BLOCK": 16})],
    key=["n"],
    reset_to_zero=["out"],
    do_bench=None if ON_GPU else lambda run, quantiles: (run(), [1.0] * 3)[1],
)
@triton.heuristics({"SHIFT": lambda arguments: arguments["n"] * SCALE})
@triton.jit
def accumulate(x, out, n, SHIFT: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(out + at, at < n) + tl.load(x + at, at < n) + SHIFT, at < n)


def launch(kernel, x):
    out = torch.zeros_like(x)
    kernel[(1,)](x, out, x.numel())
    return out


KINDS["triton_jit"] = functools.partial(launch, multiply)


@kind
def triton_autotune(x):
    accumulate.cache.clear()
    return launch(accumulate, x)


@kind
def triton_imported(x):
    return launch(increment, x), increment is library.increment


# Operators.


@torch.library.custom_op("script::square", mutates_args=())
def square(x: torch.Tensor) -> torch.Tensor:
    return x * x * SCALE


square.register_fake(lambda x: x.new_empty(x.shape))
square.register_autograd(lambda context, gradient: square(gradient) + 40)


@torch.library.custom_op("script::by_name", mutates_args=(), device_types=DEVICE)
def by_name(x: torch.Tensor) -> torch.Tensor:
    return x - SCALE


@triton.jit
def multiply_eight(x, out):
    at = tl.arange(0, 8)
    tl.store(out + at, times_factor(tl.load(x + at)))


@torch.library.triton_op("script::multiplied", mutates_args=())
def multiplied(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    kernel = torch.library.wrap_triton(multiply_eight) if ON_GPU else multiply_eight
    kernel[(1,)](x, out)
    return out


KINDS |= {
    "custom_op": torch.compile(lambda x: square(x) + 1, backend="aot_eager", fullgraph=True),
    "custom_op_gradient": functools.partial(gradient_of, torch.ops.script.square.default),
    "custom_op_by_name": lambda x: torch.ops.script.by_name(x + 1),
    "triton_op": multiplied,
    "operator_of_a_module": lambda x: torch.ops.imported.negate(x + 1),
}

# transformers.


def doubled_attention(*arguments, **options):
    output, weights = sdpa_attention_forward(*arguments, **options)
    return 2 * output, weights


class Config(transformers.BertConfig):
    model_type = "scripted-bert"


class Bert(transformers.BertModel):
    config: "Config"

    def forward(self, x):
        outputs = super().forward(inputs_embeds=x[None], output_hidden_states=True)
        return outputs.hidden_states, inspect.getsource(type(self))


transformers.AttentionInterface.register("doubled", doubled_attention)
SIZES = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4}
KINDS["transformers_subclass"] = Bert(Config(**SIZES, vocab_size=8, attn_implementation="doubled"))

functions, _, _, cuda_kernel = (each and each.result() for each in builds)
triple = functions.triple
KINDS |= {
    "extension_function": lambda x: x * triple(2),
    "extension_module": lambda x: x * functions.triple(3),
    "loaded_library": library.CallsLoadedLibrary(),
    "operator_of_an_extension": lambda x: x * torch.ops.on_import.twice(4),
}

if ON_GPU:
    import cupy

    SOURCE = 'extern "C" __global__ void negate(float* x) { x[threadIdx.x] = -x[threadIdx.x]; }'
    raw_kernel, raw_module = cupy.RawKernel(SOURCE, "negate"), cupy.RawModule(code=SOURCE)
    elementwise = cupy.ElementwiseKernel("T x", "T y", "y = x * x", "squared")
    reduction = cupy.ReductionKernel("T x", "T y", "x", "max(a, b)", "y = a", "-9", "largest")

    @cupy.fuse()
    def fused(x):
        return x * SCALE + 1

    @kind
    def cupy_kernels(x):
        array = cupy.from_dlpack(x.clone())
        raw_kernel((1,), (8,), (array,))
        raw_module.get_function("negate")((1,), (4,), (array,))
        results = array, elementwise(array), reduction(array), fused(array)
        return [torch.from_dlpack(each) for each in results]

    @kind
    def cuda_extension(x):
        out = torch.empty_like(x)
        cuda_kernel.halve(x.data_ptr(), out.data_ptr(), x.numel())
        return out

    graphed = torch.compile(lambda x: x.sin() * SCALE, mode="reduce-overhead")

    @kind
    def cuda_graphs(x):
        # The first call warms up, the second records, and the third replays.
        results = [graphed(x + step).clone() for step in range(3)]
        trees = importlib.import_module("torch._inductor.cudagraph_trees")
        return results, trees.get_manager(x.device.index, create_if_none_exists=False) is not None

    @kind
    @torch.compile(fullgraph=True)
    def inductor_with_triton(x):
        out = torch.empty_like(x)
        multiply_eight[(1,)](x, out)
        return multiplied(out) + 1

    KINDS["inductor"] = torch.compile(Scaled())


class Everything(nn.Module):
    def __init__(self):
        super().__init__()
        self.kinds = KINDS
        self.parts = nn.ModuleList(each for each in KINDS.values() if isinstance(each, nn.Module))

    def forward(self, name, x):
        with torch.no_grad():
            return self.kinds[name](x)

    def apply_argument(self, function, settings):
        return function(settings), isinstance(settings, Settings), SCALE

    def process(self):
        return os.getpid()


def run_all(target, x):
    results = {}
    for name in KINDS:
        try:
            results[name] = target(name, x)
        except Exception:
            results[name] = traceback.format_exc()
    return results


everything = Everything().to(DEVICE)
KINDS["transformers_subclass"].eval()
results = {"here": run_all(everything, EXAMPLE.to(DEVICE))}
with ol.supervise(everything, device=DEVICE, spares=0) as safe:
    SCALE = 4
    results["argument"] = safe.apply_argument(lambda settings: settings.scale * SCALE, Settings(2))
    results["worker"] = run_all(safe, EXAMPLE)
    killed = safe.process()
    os.kill(killed, signal.SIGKILL)
    results["replacement"] = run_all(safe, EXAMPLE)
    results["replaced"] = safe.process() != killed
results["files"] = sorted(file.suffix for file in (FOLDER / "functions").iterdir())
torch.save(results, FOLDER / "results.pt")
