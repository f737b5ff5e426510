#pragma once

// Plans for a GPU, where there is none.

#include "autodiff/cases/plan_checks.hpp"
#include "codegen/blueprint.hpp"
#include "codegen/strided/launcher.hpp"

namespace outlive::test {

// Only Hopper has `wgmma`, and that is not emulated.
struct Card {
  ComputeCapability capability{12, 0};
  bool follows_the_rule = false;  // Of `exact_tensor_core`.
  int multiprocessors = 132;
};

// For a card that has every library.
detail::codegen::Blueprint gpu_blueprint(const Network& network, const Entry& entry,
                                         Numerics numerics, const Card& card = {});

// The same steps and kernels, run by the CPU backend with threads.cuh and tensor_cores.cuh. What
// only NVRTC compiles, such as a GPU's approximate functions, is left out. If the kernels' options
// would let NVRTC fuse products into sums, the CPU's compiler does so too.
Plan emulated(const Network& network, const Entry& entry, detail::codegen::Blueprint blueprint);
Plan emulated(const Device& cpu, const Network& network, const Entry& entry,
              detail::codegen::Blueprint blueprint);

Compile emulating(Numerics numerics);

// Takes a GPU's strided kernels, and has a launcher of the CPU run them with threads.cuh.
class EmulatingLauncher final : public detail::codegen::Launcher {
 public:
  explicit EmulatingLauncher(Launcher& on_cpu) : on_cpu_(on_cpu) {}

  Backend backend() const override { return Backend::cuda; }
  View allocate(DType dtype, const Shape& shape) override { return on_cpu_.allocate(dtype, shape); }
  void launch(const detail::codegen::StridedKernel& kernel,
              const detail::codegen::StridedLaunch& launch) override;

 private:
  Launcher& on_cpu_;
};

}  // namespace outlive::test
