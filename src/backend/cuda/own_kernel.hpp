#pragma once

#include <outlive/jit.hpp>

#include "backend/cuda/libraries.hpp"

namespace outlive::detail::cuda {

// A kernel of Outlive's own. It takes one struct, and loops over its tasks by the size of the grid.
class OwnKernel {
 public:
  // Compiles it, or finds it in the disk cache.
  OwnKernel(const Boot& boot, const jit::Source& source);

  template <class Argument>
  void launch(CUstream stream, std::int64_t tasks, const Argument& argument) {
    launch_packed(stream, tasks, std::as_bytes(std::span(&argument, 1)));
  }

 private:
  void launch_packed(CUstream stream, std::int64_t tasks, std::span<const std::byte> argument);

  Kernel kernel_;
  std::int64_t max_blocks_;
};

}  // namespace outlive::detail::cuda
