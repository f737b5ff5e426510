"""Runs PyTorch's own samples of its operators through `from_torch`, in the interpreter."""

import contextlib
import dataclasses
import functools
import random
import warnings
from unittest import mock

import numpy as np
import torch
from torch.utils import _pytree as pytree

import outlive as ol
from outlive._torch.graphs import exporting, rules, tensors

with warnings.catch_warnings(action="ignore"):
    from torch.testing._internal.common_methods_invocations import op_db

# The entries of `op_db` that reach an operator whose name they do not have.
OTHER_ENTRIES = {
    "__getitem__", "_softmax_backward_data", "alias_copy", "cdist", "clamp", "copysign", "empty",
    "index_put", "item", "linalg.vector_norm", "log_softmax", "softmax", "split_with_sizes", "sum",
    "to",
    *(f"nn.functional.{name}" for name in (
        "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "avg_pool1d",
        "avg_pool2d", "avg_pool3d", "batch_norm", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
        "conv_transpose2d", "cross_entropy", "elu", "embedding", "gelu", "grid_sample",
        "group_norm", "hardtanh", "interpolate", "layer_norm", "leaky_relu", "linear", "max_pool1d",
        "max_pool2d", "max_pool3d", "pad", "pdist", "relu", "rms_norm", "silu",
        "scaled_dot_product_attention", "binary_cross_entropy", "celu", "softplus",
        "adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d", "hardsigmoid",
        "hardswish",
    )),
}  # fmt: skip

# Their values, or their positions among equal elements, are not defined.
SHAPES_ONLY = {
    "bernoulli", "empty", "empty_strided", "empty_permuted", "exponential", "normal", "randint",
    "randint_like", "randn", "randn_like", "rand_like", "uniform",
}  # fmt: skip


@functools.cache
def core_names():
    names = set()
    for name in torch._C._dispatch_get_all_op_names():
        space, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        operator = getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)
        if space == "aten" and torch.Tag.core in getattr(operator, "tags", ()):
            names.add(packet)
    return names


def claimed_names():
    return core_names() & {name.partition(".")[0] for name in (*rules.RULES, *rules.DECOMPOSED)}


def entries():
    served = {name.partition(".")[0] for name in (*rules.RULES, *rules.DECOMPOSED)}
    return [
        each
        for each in op_db
        if each.name in served | OTHER_ENTRIES and "jiterator" not in each.variant_test_name
    ]


@dataclasses.dataclass
class Call:
    """`function(*args, **kwargs)`, whose tensors become the inputs of a model."""

    title: str
    function: object
    args: tuple
    kwargs: dict = dataclasses.field(default_factory=dict)
    has_values: bool = True
    has_gradients: bool = True

    def __post_init__(self):
        self.leaves, self.structure = pytree.tree_flatten((self.args, self.kwargs))
        self.tensors = [x.detach().clone() for x in self.leaves if torch.is_tensor(x)]

    def __call__(self, given):
        given = iter(given)
        leaves = [next(given) if torch.is_tensor(x) else x for x in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        results = pytree.tree_leaves(self.function(*args, **kwargs))
        return [
            x if torch.is_tensor(x) else torch.scalar_tensor(x, dtype=torch.float64)
            for x in results
            if x is not None
        ]


def calls_of(entry, dtype, most=None):
    # PyTorch's own kernel rounds its coordinates to 16 bits, and its decomposition does not.
    is_coarse = "grid_sample" in entry.name and dtype.itemsize == 2
    # It rounds the sixth in this slope to f32.
    is_coarse |= "hardsigmoid" in entry.name and dtype == torch.float64
    if is_coarse or dtype not in entry.supported_dtypes("cpu"):
        return []
    with warnings.catch_warnings(action="ignore"):
        samples = list(enumerate(entry.sample_inputs("cpu", dtype, requires_grad=False)))
    if most is not None:
        samples = random.Random(entry.name).sample(samples, min(most, len(samples)))
    ties = entry.name in ("topk", "kthvalue") and dtype not in (torch.float32, torch.float64)
    return [
        Call(
            f"{entry.full_name} #{index} in {dtype}",
            (lambda *a, **k: entry.op(*a, **k)[0]) if ties else entry.op,
            (each.input, *each.args),
            each.kwargs,
            has_values=entry.name not in SHAPES_ONLY and not each.kwargs.get("dropout_p"),
            has_gradients=entry.supports_autograd
            and dtype in entry.supported_backward_dtypes("cpu")
            and not ties
            and not _overflows(entry, each),
        )
        for index, each in samples
    ]


def _overflows(entry, sample):
    """PyTorch's gradient of `hypot` multiplies before it divides."""
    return entry.name == "hypot" and bool((sample.input.abs() > 1e30).any())


class Together(torch.nn.Module):
    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def forward(self, inputs):
        return [call(own) for call, own in zip(self.calls, inputs, strict=True)]


@dataclasses.dataclass
class Report:
    passed: int = 0
    wrong: list = dataclasses.field(default_factory=list)
    refused: list = dataclasses.field(default_factory=list)  # By us, with an UnsupportedError.
    unexported: list = dataclasses.field(default_factory=list)  # By PyTorch.
    exercised: set = dataclasses.field(default_factory=set)

    def run(self, calls):
        """Exporting is slow, so all are tried as one model first, and then in halves."""
        if not calls:
            return
        try:
            with self._noting() as names, warnings.catch_warnings(action="ignore"):
                found = outcomes(calls)
        except Exception as error:
            if len(calls) > 1:
                self.run(calls[: len(calls) // 2])
                self.run(calls[len(calls) // 2 :])
                return
            kinds = {NotExportedError: self.unexported, ol.UnsupportedError: self.refused}
            kinds.get(type(error), self.wrong).append(f"{calls[0].title}: {error!r}")
            return
        self.exercised |= names
        self.passed += found.count(None)
        self.wrong += [
            f"{call.title}: {flaw}" for call, flaw in zip(calls, found, strict=True) if flaw
        ]

    @contextlib.contextmanager
    def _noting(self):
        names = set()

        def noted(name, function):
            def call(*args, **kwargs):
                names.add(name.partition(".")[0])
                return function(*args, **kwargs)

            return call

        table = exporting.decompositions()
        for name in rules.DECOMPOSED:
            operator = getattr(torch.ops.aten, name).default
            table[operator] = noted(name, table[operator])
        watched = {name: noted(name, function) for name, function in rules.RULES.items()}
        with (
            mock.patch.dict(rules.RULES, watched),
            mock.patch.object(exporting, "decompositions", table.copy),
        ):
            yield names


class NotExportedError(Exception):
    pass


def outcomes(calls):
    """For each call, how we differ from PyTorch, or None."""
    inputs = [call.tensors for call in calls]
    try:
        expected = [theirs(call) for call in calls]
        program = torch.export.export(Together(calls), (pytree.tree_map(torch.clone, inputs),))
    except Exception as error:
        raise NotExportedError(str(error)[:200]) from None
    model = ol.from_torch(program)

    def passes(arrays, cotangents):
        floats = [[x for x in own if ol.isdtype(x.dtype, "real floating")] for own in arrays]

        def forward(floats):
            given = [
                [(next(varied) if ol.isdtype(x.dtype, "real floating") else x).copy() for x in own]
                for own, varied in zip(arrays, map(iter, floats), strict=True)
            ]
            results = model.function({}, given, key=ol.random.key(0))
            pairs = zip(ol.tree_leaves(results), cotangents, strict=True)
            terms = [(y * g).astype(ol.float64).sum() for y, g in pairs if g is not None]
            return sum(terms, ol.zeros((), ol.float64)), results

        return ol.grad(forward, has_aux=True)(floats)

    cotangents = [g for _, own, _ in expected for g in own]
    on_host = functools.partial(pytree.tree_map_only, torch.Tensor, tensors.on_host)
    gradients, results = ol.jit(passes).interpret(on_host(inputs), on_host(cotangents))
    return [
        flaw_of("result", ours, wanted, call.has_values)
        or flaw_of("gradient", own, slopes, call.has_values)
        for call, ours, own, (wanted, _, slopes) in zip(
            calls, results, gradients, expected, strict=True
        )
    ]


def theirs(call):
    """PyTorch's results; a cotangent for each, or None; and a gradient for each float, or None."""
    inputs = [x.clone() for x in call.tensors]
    floats = [x for x in inputs if x.is_floating_point()]
    results = call([x.clone() for x in inputs])
    generator = torch.Generator().manual_seed(0)
    varied = [x for x in floats if call.has_gradients and differentiable(call, inputs, x)]
    again = call([x.clone() for x in inputs]) if varied else results
    cotangents = [
        torch.randn(y.shape, generator=generator).to(y.dtype) if y.requires_grad else None
        for y in again
    ]
    terms = [(y * g).sum() for y, g in zip(again, cotangents, strict=True) if g is not None]
    if terms:
        sum(terms).backward()
    return results, cotangents, [None if x.grad is None else x.grad.to_dense() for x in floats]


def differentiable(call, inputs, x):
    """It leaves x requiring its gradient, unless PyTorch has none, as for running statistics."""
    x.requires_grad_()
    try:
        call([each.clone() for each in inputs])
    except RuntimeError:
        x.requires_grad_(False)
    return x.requires_grad


def flaw_of(what, found, expected, has_values):
    for place, (ours, wanted) in enumerate(zip(found, expected, strict=True)):
        if wanted is None:
            continue
        host = tensors.on_host(wanted)
        if (ours.dtype, ours.shape) != (host.dtype, host.shape):
            return f"{what} {place} is {ours.dtype}{ours.shape}, not {host.dtype}{host.shape}"
        if has_values and not agree(ours, host, wanted):
            return f"{what} {place} is {ours.ravel()[:8]}, not {host.ravel()[:8]}"
    return None


def agree(ours, host, wanted):
    """Both sides round each step, and a sum that cancels keeps its greatest terms' errors."""
    if not wanted.is_floating_point():
        return np.array_equal(ours, host)
    ours, host = ours.astype(np.float64), host.astype(np.float64)
    steps = 4 if wanted.itemsize == 2 else 256
    greatest = abs(host[np.isfinite(host)]).max(initial=0)
    bound = steps * torch.finfo(wanted.dtype).eps
    return np.allclose(ours, host, rtol=bound, atol=bound * max(greatest, 1), equal_nan=True)


def at_edges(call, values):
    """The call with its floats drawn from a few values, so that ties and bounds are met."""
    generator = torch.Generator().manual_seed(0)

    def drawn(x):
        places = torch.randint(len(values), x.shape, generator=generator)
        return torch.tensor(values, dtype=x.dtype)[places] if x.is_floating_point() else x

    args, kwargs = pytree.tree_map_only(torch.Tensor, drawn, (call.args, call.kwargs))
    return dataclasses.replace(call, title=f"{call.title} at {values}", args=args, kwargs=kwargs)
