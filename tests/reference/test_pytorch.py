"""Values, gradients and training steps, against PyTorch's."""

import math
import operator
import unittest

import numpy as np
import torch
from samples import FOLDER, arrays, assert_close
from torch import nn
from torch.nn import functional as f

# With oneDNN, PyTorch 2 gives NaN for gelu(inf) in f32, where its own kernels give inf.
torch.backends.mkldnn.enabled = False


def attention(q, k, v, bias, scale):
    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    return (q @ k.transpose(-1, -2) * scale + bias).softmax(-1) @ v


def one_by_one(x, indices, updates):
    x = x.clone()
    for index, update in zip(indices, updates, strict=True):
        x[index] = update
    return x


def recurrence(state, sequence, weight, order):
    outputs = {}
    for turn, i in enumerate(order):
        state = torch.tanh(state @ weight + sequence[i])
        outputs[i] = state * turn
    return torch.stack([outputs[i] for i in sorted(order)]) + state


def hiding(seen, dtype):
    return torch.zeros(seen.shape, dtype=dtype).masked_fill(~seen, -math.inf)


def causal(q, k, v):
    seen = torch.ones(q.shape[2], k.shape[2]).tril() > 0
    return attention(q, k, v, hiding(seen, q.dtype), q.shape[-1] ** -0.5)


def blind(q, k, v, mask):
    sees = (mask > 0).any(1, keepdim=True)
    return attention(q, k, v, hiding((mask > 0) | ~sees, q.dtype), q.shape[-1] ** -0.5) * sees


OPS = {
    **{
        n: getattr(torch, n)
        for n in ["abs", "exp", "expm1", "log", "log1p", "sqrt", "tanh", "sin", "cos", "erf"]
    },
    **{n: getattr(torch, n) for n in ["sigmoid", "add", "subtract", "multiply", "divide"]},
    **{n: getattr(torch, n) for n in ["maximum", "minimum", "not_equal", "less", "less_equal"]},
    **{n: getattr(torch, n) for n in ["greater", "greater_equal"]},
    **{n: getattr(f, n) for n in ["relu", "gelu", "silu", "softplus"]},
    **{"matmul" + n: torch.matmul for n in ("", "_batches", "_rows", "_left_vector", "_vectors")},
    "negate": operator.neg,
    "equal": torch.eq,
    "power": torch.pow,
    "gelu_tanh": lambda x: f.gelu(x, approximate="tanh"),
    "where": lambda a, b: torch.where(((a > 0) & (b < 1)) | ~(b > -1), a, 2 * b),
    "integers": lambda x: x * (((x * 4).int() * 3 - 2).clamp(min=-9).abs() - (x > 0).int()),
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(1),
    "cross_entropy": lambda x, t: f.cross_entropy(x.flatten(0, 1), t.flatten()),
    "squared_error": f.mse_loss,
    "reshape": lambda x: x.reshape(3, -1, 2),
    "permute": lambda x: x.permute(2, 0, 1),
    "broadcast": lambda x: x.expand(2, 3, 4),
    "slice": lambda x: x[:, 1:7:4],
    "pad": lambda x: f.pad(f.pad(x, (0, 0, 1, 2)), (2, 0), value=1.5),
    "concatenate": lambda *x: torch.cat(x, -1),
    "stack": lambda *x: torch.stack(x, 1),
    "unfold": lambda x: x.unfold(0, 3, 2).transpose(1, 2),
    "fold": lambda x: f.fold(x.transpose(1, 2), (1, 8), (1, 3), stride=2).reshape(2, 8),
    "gather": lambda x, i: x[:, i],
    "gather_batch": lambda x, i: x.gather(2, i[:, None, :, None].expand(2, 3, 3, 2)),
    "floor": lambda x: torch.floor(x * 3) + x,
    "ceil": lambda x: torch.ceil(x * 3) + x,
    "round": lambda x: torch.round(x) * x,
    "floor_divide": lambda a, b: (a.detach() // b.detach()) + a + 0 * b,
    "remainder": torch.remainder,
    "atan2": torch.atan2,
    "bits": lambda x, a, b: (
        x * (((a << (b & 3)) ^ ((a >> (b & 7)) | ~b)) % 7 + a // b % 5 + b ** (a & 1))
    ),
    "bitcast": lambda x: x * torch.signbit(x),
    "flip": lambda x: x.flip(1),
    "cumulative_sum": lambda x: x.cumsum(1),
    "cumulative_prod": lambda x: x.cumprod(-1),
    "sort": lambda x: x.sort(dim=0, stable=True).values,
    "sort_rows": lambda x: x.sort(dim=1, descending=True, stable=True).values,
    "top_k": lambda x: x.topk(2).values * x.topk(2).indices,
    "scatter_multiply": lambda x, i, u: x.scatter_reduce(1, i.expand(2, 4), u, "prod"),
    "scatter_max": lambda x, i, u: x.scatter_reduce(1, i.expand(2, 4), u, "amax"),
    "scatter_min": lambda x, i, u: x.scatter_reduce(1, i.expand(2, 4), u, "amin"),
    "scatter_few": lambda x, i, u: one_by_one(x * 2, i, u),
    "scatter_many": one_by_one,
    "cond_true": lambda a, b, _: torch.sin(a) * b,
    "cond_false": lambda a, b, _: b * b + 0 * a,
    "scan": lambda h, x, w: recurrence(h, x, w, [0, 1, 2, 3]),
    "scan_reverse": lambda h, x, w: recurrence(h, x, w, [3, 2, 1, 0]),
    "remat": lambda x, w: torch.tanh(x.sin() @ w) * x.sin(),
    "custom_vjp": torch.sin,
    "scatter_add": lambda x, i, u: x.index_add(1, i, u),
    "scatter": lambda x, i, u: x.scatter(1, i[..., None].expand(2, 2, 2), u),
    "dynamic_slice": lambda x, i: x[:, i : i + 3],
    "dynamic_update": lambda x, i, u: torch.cat([x[:i], u, x[i + 2 :]]),
    "empty": lambda a, b: b @ a + a.sum(0) + b.prod(1),
    "convolution_1d": lambda x, w: f.conv1d(x, w, stride=4, padding=3),
    "convolution_2d": lambda x, w: f.conv2d(x, w, None, (2, 3), (1, 0), (2, 1), 2),
    "convolution_3d": lambda x, w: f.conv3d(x, w, groups=2),
    "max_pool": lambda x: f.max_pool2d(x, (2, 3), (1, 2), 1, (2, 1)),
    "max_pool_rows": lambda x: f.max_pool2d(x, (1, 3)),
    "average_pool": lambda x: f.avg_pool2d(x, 3, 2, 1),
    "attention": causal,
    "attention_bias": lambda q, k, v, bias: attention(q, k, v, bias, 0.3),
    "attention_blind": blind,
}
for name in ("sum", "mean", "prod", "max", "min", "logsumexp", "argmax"):
    reduce = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
    OPS[name] = lambda x, r=reduce: r(x, -1)
    OPS[name + "_outer"] = lambda x, r=reduce: r(x.transpose(0, 1).flatten(1), 1)[None, :, None]
    OPS[name + "_all"] = lambda x, r=reduce: r(x.flatten(), 0)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 4, 3, padding=1, groups=2, bias=False)
        self.batch = nn.BatchNorm2d(4)
        self.embed = nn.Embedding(7, 16)
        self.layer = nn.LayerNorm(16)
        widths = {"query": 16, "key": 8, "value": 8, "output": 16}
        self.attend = nn.ModuleDict({n: nn.Linear(16, w, bias=False) for n, w in widths.items()})
        self.rms = nn.ParameterDict({"weight": nn.Parameter(torch.ones(16))})
        self.head = nn.Linear(16, 20)

    def forward(self, images, tokens):
        seen = f.avg_pool2d(f.max_pool2d(self.batch(self.conv(images)).relu(), 2), 2, 1)
        x = self.layer(self.embed(tokens) + seen.reshape(3, 1, 16))
        q, k, v = (
            self.attend[n](x).reshape(3, 4, -1, 4).transpose(1, 2)
            for n in ("query", "key", "value")
        )
        turns = torch.exp(
            1j * torch.outer(*(torch.tensor(a).double() for a in ([0, 1, 2, 3], [10, 1]))) / 10
        )
        q, k = (torch.complex(each[..., :2], each[..., 2:]) * turns for each in (q, k))
        q, k = (torch.cat([each.real, each.imag], -1) for each in (q, k))
        x = self.attend["output"](causal(q, k, v).transpose(1, 2).flatten(2))
        x = x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * self.rms["weight"]
        return f.cross_entropy(self.head(x).flatten(0, 1), tokens.flatten())


class Muon(torch.optim.Optimizer):
    """By singular values: the iteration is one polynomial of each."""

    def __init__(self, parameters):
        super().__init__([p for p in parameters if p.dim() > 1], {"lr": 0})

    @torch.no_grad()
    def step(self):
        rate = self.param_groups[0]["lr"]
        for p in self.param_groups[0]["params"]:
            average = self.state[p].setdefault("average", torch.zeros_like(p)).lerp_(p.grad, 0.05)
            u, s, vh = torch.linalg.svd(p.grad.lerp(average, 0.95).flatten(1), full_matrices=False)
            s /= s.norm()
            for _ in range(5):
                s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
            tall = max(1, len(p) / p[0].numel()) ** 0.5
            p.mul_(1 - rate * 0.1).sub_(rate * tall * (u * s @ vh).reshape(p.shape))


TRAINING = {
    "sgd": (lambda p: torch.optim.SGD(p, 1, 0.9, 0, 0.01, True), [0.1, 0.1, 0.1, 0.01, 0.01]),
    "adam": (lambda p: torch.optim.Adam(p, weight_decay=0.1), [0.01] * 5),
    "adamw": (
        lambda p: torch.optim.AdamW(p, betas=(0.9, 0.95)),
        [0.005, 0.01, 0.01, 0.0055, 0.001],
    ),
    "muon": (Muon, [0.02] * 5),
}


class PyTorch(unittest.TestCase):
    def test_each_op_has_its_values_and_gradients(self):
        met = set()
        for case in sorted((FOLDER / "ops").glob("*.f??")):
            name = case.stem.removesuffix("@edges")
            met.add(name)
            *inputs, cotangent = map(torch.from_numpy, arrays(case, "argument"))
            reals = [x.requires_grad_() for x in inputs if x.is_floating_point()]
            output = OPS[name](*inputs).to(cotangent.dtype)
            if output.requires_grad:
                output.backward(cotangent)
            theirs = [output, *(torch.zeros_like(x) if x.grad is None else x.grad for x in reals)]
            for i, (ours, other) in enumerate(zip(arrays(case, "result"), theirs, strict=True)):
                with self.subTest(case.name, result=i):
                    assert_close(
                        ours, other.detach().numpy(), 1e-12 if case.suffix == ".f64" else 2e-5
                    )
        self.assertEqual(met, set(OPS))

    def test_layers_train_alike_under_each_optimizer(self):
        for name, (make, rates) in TRAINING.items():
            case = FOLDER / "training" / name
            model = Model().double()
            tensors = {n: t for n, t in model.state_dict().items() if "num_batches" not in n}
            for key, tensor in tensors.items():
                tensor.copy_(torch.from_numpy(np.load(case / f"before.{key}.npy")))
            batch = [torch.from_numpy(np.load(case / f"{n}.npy")) for n in ("images", "tokens")]
            optimizer = make(model.parameters())
            for rate in rates:
                model.zero_grad()
                model(*batch).backward()
                if name != "muon":
                    self.assertGreater(nn.utils.clip_grad_norm_(model.parameters(), 0.5), 0.5)
                optimizer.param_groups[0]["lr"] = rate
                optimizer.step()
            for key, tensor in tensors.items():
                with self.subTest(name, tensor=key):
                    assert_close(np.load(case / f"after.{key}.npy"), tensor.numpy(), 1e-9)


if __name__ == "__main__":
    unittest.main()
