#pragma once

#include <outlive/device.hpp>

#include "codegen/strided/launcher.hpp"

namespace outlive::detail {

// Adds the launches of strided kernels to a job. The first launch of a kernel on a device waits for
// its compilation, and the device then keeps it. Threads may use their own launchers at once.
class OUTLIVE_API JobLauncher final : public codegen::Launcher {
 public:
  // Both must outlive it.
  JobLauncher(const Device& device, Job& job) : device_(device), job_(job) {}

  Backend backend() const override;
  bool uses_cuda_functions() const override { return cuda_functions_; }
  View allocate(DType dtype, const Shape& shape) override;
  void launch(const codegen::StridedKernel& kernel, const codegen::StridedLaunch& launch) override;

  // Fails the job as `invalid_data` unless the one i64 of `status`, a bad index, is 0.
  void check_indices(const View& status, std::string_view operation, std::int64_t extent);

  // All launches of one kernel must agree on this.
  void use_cuda_functions(bool wanted) { cuda_functions_ = wanted; }

 private:
  jit::Kernel compiled(const codegen::StridedKernel& kernel) const;

  const Device& device_;
  Job& job_;
  bool cuda_functions_ = false;
};

}  // namespace outlive::detail
