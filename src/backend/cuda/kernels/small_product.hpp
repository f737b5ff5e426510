#pragma once

// The one argument of the kernel in small_product.cuh. Built by the host compiler and by NVRTC.

namespace outlive::detail::cuda {

// c = alpha a b + beta c, with a [m, k] and b [k, n].
struct SmallProduct {
  static constexpr int max_extent = 128;
  static constexpr int tile = 16;  // A block has a thread for each element of a square of c.

  struct Matrix {
    float* data = nullptr;
    long long row_stride = 0;
    long long column_stride = 0;

#ifdef __CUDACC_RTC__
    __device__ float& operator()(int row, int column) const {
      return data[row * row_stride + column * column_stride];
    }
#endif
  };

  Matrix a, b, c;
  int m = 0, n = 0, k = 0;
  float alpha = 1;
  float beta = 0;
};

}  // namespace outlive::detail::cuda
