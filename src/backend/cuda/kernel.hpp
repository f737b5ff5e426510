#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "backend/cuda/driver.hpp"

namespace outlive::detail {
struct PackedLaunch;
}

namespace outlive::detail::cuda {

// A loaded cubin, or why it did not load.
class Kernel {
 public:
  explicit Kernel(const std::string& binary);

  void require_loaded() const {
    if (failure_) failure_->rethrow();
  }

  // `arguments` are laid out like the members of a struct.
  void launch(CUstream stream, std::array<std::uint32_t, 3> grid,
              std::array<std::uint32_t, 3> block, std::uint32_t shared_bytes,
              std::span<const std::byte> arguments);

  // Its tensor maps must have been encoded.
  void launch(CUstream stream, const PackedLaunch& launch);

 private:
  Owned<CUmodule, &DriverApi::cuModuleUnload> module_;
  CUfunction function_ = nullptr;
  std::vector<std::uint32_t> offsets_;  // Of its parameters.
  std::uint32_t shared_allowed_ = 0;
  bool prints_ = false;
  bool starts_early_ = false;
  std::optional<Error> failure_;
};

}  // namespace outlive::detail::cuda
