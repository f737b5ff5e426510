"""What can go wrong in a worker. Each function is given the model, and runs beside it."""

import ctypes
import time

import torch


def _first_weight(model):
    return next(model.parameters()).detach().view(-1)[:1]


def index_out_of_range(model):
    """On a GPU this fails an assert in the kernel."""
    weight = _first_weight(model)
    return weight[torch.tensor([7], device=weight.device)]


def store_to_null(model):
    device = _first_weight(model).device
    # PyTorch refuses the address 0 itself, so this takes another one in the null page.
    storage = torch._C._construct_storage_from_data_pointer(16, device, 4)
    torch.empty(0, device=device).set_(storage, 0, (1,), (1,)).fill_(1)


def store_to_weights(model):
    _first_weight(model).fill_(9)


def crash(model):
    ctypes.string_at(16)


def hang(model):
    time.sleep(60)


def run_out_of_memory(model):
    torch.empty(1 << 50, dtype=torch.uint8, device=_first_weight(model).device)
