"""The baseline of the fault rows: a new process, up to its first product on the GPU."""

import os

import torch

x = torch.rand(16, 1024, device="cuda")
w = torch.rand(1024, 1024, device="cuda")
print((x @ w).cpu()[0, 0].item(), flush=True)
os._exit(0)
