"""Targets for the tests of `supervise`. One fork server imports this for all of them."""

import copy
import ctypes
import functools
import os
import time

import torch
from torch import nn

import outlive as ol
from outlive._torch.remote import ForkServer


@functools.cache
def server():
    return ForkServer(["torch", __name__])


def supervise(target, backend, **options):
    return ol.Supervised(target, device=backend, server=server(), **options)


def identity(*arguments, **named):
    return arguments, named


def _storage_at(address, device):
    return torch._C._construct_storage_from_data_pointer(address, device, 8)


class Model(nn.Module):
    """A small language model with a tied head, and a method for each way to fail."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(50, 16)
        self.mix = nn.Linear(16, 16)
        self.head = nn.Linear(16, 50, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))
        self.register_buffer("scale", torch.full((16,), 0.5), persistent=False)

    def forward(self, ids):
        self.calls += 1
        return self.head(torch.tanh(self.mix(self.embed(ids))) * self.scale)

    def run(self, function, *arguments):
        return function(self, *arguments)

    def count(self):
        return int(self.calls)

    def store_into_weights(self):
        self.mix.weight.add_(1)
        return self.mix.weight.sum().item()

    def store_to_null(self):
        if not self.calls.is_cuda:
            ctypes.memset(0, 0, 1)
        self.calls.new_empty(0).set_(_storage_at(8, self.calls.device)).fill_(1)
        torch.cuda.synchronize()

    def crash(self):
        os.abort()

    def sleep(self, seconds):
        time.sleep(seconds)


IDS = torch.tensor([[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]])


def local_result(model, backend, *arguments):
    """What a copy of the model gives in this process."""
    with torch.no_grad():
        return copy.deepcopy(model).to(backend)(*(each.to(backend) for each in arguments)).cpu()
