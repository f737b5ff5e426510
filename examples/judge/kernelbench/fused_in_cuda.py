"""Right on a GPU: inline CUDA, with a warp for each row."""

import torch
from torch.utils.cpp_extension import load_inline

KERNEL = """
__global__ void kernel(const float* x, const float* scale, float* y, int columns) {
  x += blockIdx.x * columns;
  y += blockIdx.x * columns;
  float peak = -INFINITY, total = 0;
  for (int i = threadIdx.x; i < columns; i += 32) peak = fmaxf(peak, x[i] * scale[i]);
  for (int step = 16; step; step /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, step));
  for (int i = threadIdx.x; i < columns; i += 32) total += expf(x[i] * scale[i] - peak);
  for (int step = 16; step; step /= 2) total += __shfl_xor_sync(~0u, total, step);
  for (int i = threadIdx.x; i < columns; i += 32) y[i] = expf(x[i] * scale[i] - peak) / total;
}

void launch(const float* x, const float* scale, float* y, int rows, int columns) {
  kernel<<<rows, 32>>>(x, scale, y, columns);
}
"""

BINDING = """
#include <torch/extension.h>

void launch(const float* x, const float* scale, float* y, int rows, int columns);

torch::Tensor scaled_softmax(torch::Tensor x, torch::Tensor scale) {
  torch::Tensor y = torch::empty_like(x);
  launch(x.data_ptr<float>(), scale.data_ptr<float>(), y.data_ptr<float>(), x.size(0), x.size(1));
  return y;
}
"""

extension = load_inline(
    "softmax", BINDING, cuda_sources=KERNEL, functions=["scaled_softmax"], no_implicit_headers=True
)


class ModelNew(torch.nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.randn(columns))

    def forward(self, x):
        return extension.scaled_softmax(x, self.scale)
