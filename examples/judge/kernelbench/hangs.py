"""A timeout: it waits for ever, on a GPU behind a kernel that spins for some seconds."""

import time

import torch


class ModelNew(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()

    def forward(self, x):
        if x.is_cuda:
            torch.cuda._sleep(8_000_000_000)
        while True:
            time.sleep(1)
