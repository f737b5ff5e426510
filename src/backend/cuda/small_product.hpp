#pragma once

#include <outlive/blas.hpp>

#include "backend/cuda/own_kernel.hpp"

namespace outlive::detail::cuda {

// For f32 products so small that cuBLAS takes the host longer to issue than the device to compute.
class SmallProducts {
 public:
  explicit SmallProducts(const Boot& boot);

  // Returns false, and does nothing, for any other product.
  bool run(const blas::Gemm& command, const Call& call);

 private:
  OwnKernel kernel_;
};

}  // namespace outlive::detail::cuda
