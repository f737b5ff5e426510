"""The training steps in PyTorch."""

import importlib
import time
from collections.abc import Callable

import torch
from problem import (
    ADAM_EPSILON,
    BETAS,
    NORM_EPSILON,
    STEPS_IN_CALL,
    WEIGHT_DECAY,
    Array,
    Problem,
    calls_for,
)
from torch.nn import functional

Weights = dict[str, Array]


def linear(w: Weights, name: str, x: Array) -> Array:
    return functional.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])


def norm(w: Weights, name: str, x: Array) -> Array:
    weight, bias = w[f"{name}.weight"], w[f"{name}.bias"]
    return functional.layer_norm(x, x.shape[-1:], weight, bias, NORM_EPSILON)


def attention(w: Weights, name: str, x: Array, heads: int) -> Array:
    batch, count, width = x.shape
    q, k, v = (
        part.view(batch, count, heads, width // heads).transpose(1, 2)
        for part in linear(w, f"{name}.qkv", x).split(width, dim=2)
    )
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    return linear(w, f"{name}.output", mixed.transpose(1, 2).reshape(batch, count, width))


def loss_of(w: Weights, tokens: Array, targets: Array, layers: int, heads: int) -> Array:
    x = functional.embedding(tokens, w["tokens.weight"])
    if layers == 0:
        logits = linear(w, "output", torch.tanh(linear(w, "hidden", x.flatten(1))))
        return functional.cross_entropy(logits, targets)
    x = x + w["positions.weight"]
    for layer in range(layers):
        name = f"block{layer}"
        x = x + attention(w, f"{name}.attention", norm(w, f"{name}.attention_norm", x), heads)
        up = linear(w, f"{name}.up", norm(w, f"{name}.mlp_norm", x))
        x = x + linear(w, f"{name}.down", functional.gelu(up, approximate="tanh"))
    logits = functional.linear(norm(w, "norm", x), w["tokens.weight"])
    return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def make_step(problem: Problem, device: str, compiled: bool) -> Callable[[], Array]:
    torch.set_float32_matmul_precision("highest")
    w = {
        name: torch.nn.Parameter(torch.tensor(array, device=device))
        for name, array in problem.weights.items()
    }
    tokens = torch.tensor(problem.tokens, dtype=torch.int64, device=device)
    targets = torch.tensor(problem.targets, dtype=torch.int64, device=device)
    if problem.layers == 0:
        optimizer = torch.optim.SGD(list(w.values()), lr=problem.rate, fused=True)
    else:
        optimizer = torch.optim.AdamW(
            list(w.values()),
            lr=problem.rate,
            betas=BETAS,
            eps=ADAM_EPSILON,
            weight_decay=WEIGHT_DECAY,
            fused=True,
            capturable=tokens.is_cuda,
        )
    forward = torch.compile(loss_of, fullgraph=True, dynamic=False) if compiled else loss_of

    def step() -> Array:
        optimizer.zero_grad(set_to_none=True)
        if problem.in_bf16:
            # A CUDA graph cannot hold autocast's cache of rounded weights.
            with torch.autocast(tokens.device.type, torch.bfloat16, cache_enabled=False):
                loss = forward(w, tokens, targets, problem.layers, problem.heads)
        else:
            loss = forward(w, tokens, targets, problem.layers, problem.heads)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


class OnCpu:
    def __init__(self, problem: Problem, compiled: bool, one_thread: bool = False) -> None:
        if one_thread:
            torch.set_num_threads(1)
        self.title = (
            f"PyTorch {torch.__version__}, {'compiled' if compiled else 'eager'}, "
            f"threads: {torch.get_num_threads()}"
        )
        self.step = make_step(problem, "cpu", compiled)
        self.losses = [float(self.step()) for _ in range(problem.checked_steps)]
        self.peak_bytes = 0

    def run(self, steps: int) -> None:
        for _ in range(steps):
            self.step()


class InCudaGraph:
    def __init__(self, problem: Problem, device: str, unrolled: bool) -> None:
        self.steps_in_call = STEPS_IN_CALL if unrolled else 1
        self.title = f"PyTorch {torch.__version__}, compiled, in a CUDA graph"
        if unrolled:
            self.title += f" of {STEPS_IN_CALL} steps"
        torch.cuda.set_device(device)
        # The graph holds only addresses, so the step, with its tensors, must live on.
        self.step = make_step(problem, device, compiled=True)
        torch.cuda.synchronize()
        # These steps compile, tune and make the optimizer's state, none of which can be captured.
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            self.losses = [float(self.step()) for _ in range(3)]
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()  # What tuning took does not count.
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=stream):
            self.latest = [self.step() for _ in range(self.steps_in_call)]
        while len(self.losses) < problem.checked_steps:
            self.run(self.steps_in_call)
            self.losses += [float(loss) for loss in self.latest]
        del self.losses[problem.checked_steps :]
        self.peak_bytes = int(torch.cuda.max_memory_allocated())

    def run(self, steps: int) -> None:
        for _ in range(calls_for(steps, self.steps_in_call)):
            self.graph.replay()
        torch.cuda.synchronize()


def first_step(problem: Problem, device: str) -> dict[str, object]:
    # Imports and the context are start-up, as opening a Device is on our side.
    importlib.import_module("torch._inductor.compile_fx")
    float(torch.zeros((), device=device))
    start = time.perf_counter()
    loss = float(make_step(problem, device, compiled=True)())
    seconds = time.perf_counter() - start
    title = f"PyTorch {torch.__version__}, torch.compile with empty caches"
    return {"title": title, "losses": [loss], "seconds": seconds}
