"""The training steps in JAX."""

from functools import partial

import jax
import jax.numpy as jnp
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

Weights = dict[str, Array]
State = tuple[Weights, Weights, Weights, Array]  # With AdamW's two moments and count of steps.


def linear(w: Weights, name: str, x: Array) -> Array:
    return x @ w[f"{name}.weight"].astype(x.dtype).T + w[f"{name}.bias"].astype(x.dtype)


def norm(w: Weights, name: str, x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + NORM_EPSILON)
    return centred * scale * w[f"{name}.weight"] + w[f"{name}.bias"]


def attention(w: Weights, name: str, x: Array, heads: int) -> Array:
    batch, count, width = x.shape
    q, k, v = (
        part.reshape(batch, count, heads, width // heads)
        for part in jnp.split(linear(w, f"{name}.qkv", x), 3, axis=2)
    )
    # cuDNN's takes only 16 bits.
    fused = x.dtype == jnp.bfloat16 and jax.default_backend() == "gpu"
    mixed = jax.nn.dot_product_attention(
        q, k, v, is_causal=True, implementation="cudnn" if fused else "xla"
    )
    return linear(w, f"{name}.output", mixed.reshape(batch, count, width))


def logits_of(problem: Problem, w: Weights, tokens: Array) -> Array:
    x = w["tokens.weight"][tokens]
    if problem.layers == 0:
        return linear(w, "output", jnp.tanh(linear(w, "hidden", x.reshape(len(tokens), -1))))
    compute = jnp.bfloat16 if problem.in_bf16 else jnp.float32
    x = x + w["positions.weight"]
    for layer in range(problem.layers):
        name = f"block{layer}"
        normed = norm(w, f"{name}.attention_norm", x).astype(compute)
        x = x + attention(w, f"{name}.attention", normed, problem.heads)
        up = linear(w, f"{name}.up", norm(w, f"{name}.mlp_norm", x).astype(compute))
        x = x + linear(w, f"{name}.down", jax.nn.gelu(up, approximate=True))
    return norm(w, "norm", x).astype(compute) @ w["tokens.weight"].astype(compute).T


def loss_of(problem: Problem, w: Weights, tokens: Array, targets: Array) -> Array:
    logits = logits_of(problem, w, tokens).astype(jnp.float32)
    # A mask fuses with the softmax, where the gradient of a gather would be a scatter into zeros.
    chosen = jnp.where(targets[..., None] == jnp.arange(logits.shape[-1]), logits, 0).sum(-1)
    return (jax.nn.logsumexp(logits, -1) - chosen).mean()


def step(problem: Problem, state: State, tokens: Array, targets: Array) -> tuple[State, Array]:
    w, means, squares, count = state
    loss, g = jax.value_and_grad(partial(loss_of, problem))(w, tokens, targets)
    rate = problem.rate
    if problem.layers == 0:
        return ({name: w[name] - rate * g[name] for name in w}, {}, {}, None), loss
    first, second = BETAS
    count = count + 1
    means = {name: first * means[name] + (1 - first) * g[name] for name in w}
    squares = {name: second * squares[name] + (1 - second) * g[name] ** 2 for name in w}
    size = rate / (1 - first**count)
    root = jnp.sqrt(1 - second**count)
    w = {
        name: w[name] * (1 - rate * WEIGHT_DECAY)
        - size * means[name] / (jnp.sqrt(squares[name]) / root + ADAM_EPSILON)
        for name in w
    }
    return (w, means, squares, count), loss


def many_steps(
    problem: Problem, unroll: bool, state: State, tokens: Array, targets: Array
) -> tuple[State, Array]:
    def turn(state: State, _: None) -> tuple[State, Array]:
        return step(problem, state, tokens, targets)

    state, losses = jax.lax.scan(turn, state, length=STEPS_IN_CALL, unroll=unroll)
    return state, losses


class Jitted:
    def __init__(self, problem: Problem, device: str, forms: list[str]) -> None:
        self.title = f"JAX {jax.__version__}, jit"
        if not problem.in_bf16:
            jax.config.update("jax_default_matmul_precision", "highest")
        jax.config.update("jax_default_device", jax.devices()[int(device.partition(":")[2] or 0)])
        w = {name: jnp.array(array) for name, array in problem.weights.items()}
        self.state: State = (w, {}, {}, None)
        if problem.layers > 0:
            means, squares = ({name: jnp.zeros_like(w[name]) for name in w} for _ in range(2))
            self.state = (w, means, squares, jnp.zeros((), jnp.float32))
        self.batch = (jnp.array(problem.tokens), jnp.array(problem.targets))
        self.steps_in_call = STEPS_IN_CALL if forms else 1
        function = partial(step, problem)
        if forms:
            self.title += f", {STEPS_IN_CALL} steps in a call ({forms[0]})"
            function = partial(many_steps, problem, "unrolled" in forms)
        self.step = jax.jit(function, donate_argnums=0).lower(self.state, *self.batch).compile()
        self.losses: list[float] = []
        while len(self.losses) < problem.checked_steps:
            self.run(self.steps_in_call)
            self.losses += self.loss.ravel().tolist()
        del self.losses[problem.checked_steps :]
        # The allocator's own peak would count what tuning took.
        memory = self.step.memory_analysis()
        self.peak_bytes = (
            int(memory.argument_size_in_bytes + memory.temp_size_in_bytes) if memory else 0
        )

    def run(self, steps: int) -> None:
        for _ in range(calls_for(steps, self.steps_in_call)):
            self.state, self.loss = self.step(self.state, *self.batch)
        jax.block_until_ready((self.state, self.loss))
