"""A module that workers can import, so that what it defines goes by name."""

import threading

import torch
import triton
import triton.language as tl

LOCK = threading.Lock()

operators = torch.library.Library("imported", "DEF")
operators.define("negate(Tensor x) -> Tensor")
operators.impl("negate", torch.neg, "CompositeExplicitAutograd")


@triton.heuristics({"BLOCK": lambda arguments: triton.next_power_of_2(arguments["n"])})
@triton.jit
def increment(x, out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + 1, at < n)


def locked(function):
    def wrapper(x):
        with LOCK:
            return function(x)

    return wrapper


class Patched(torch.nn.Module):
    def forward(self, x):
        return x + 1


class CallsLoadedLibrary(torch.nn.Module):
    def forward(self, x):
        return x * torch.ops.loaded.twice(3)
