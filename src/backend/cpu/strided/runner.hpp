#pragma once

#include "backend/cpu/strided/kernels.hpp"
#include "backend/runner.hpp"

namespace outlive::detail::cpu {

// Runs each step at once, on all cores.
class CpuRunner : public Runner {
 public:
  // `limited` says whether the job has a run limit.
  CpuRunner(StridedKernels& kernels, bool limited) : kernels_(kernels), limited_(limited) {}

  std::shared_ptr<void> reserve(std::int64_t bytes) final;
  void convert(const View& from, const View& to) final;
  void fill(const View& to, std::int64_t value) final;
  void multiply(const blas::Gemm& product) final;

 private:
  void run(const codegen::Map& what, std::span<const codegen::LoopOperand> operands,
           std::span<const View> results) override;
  void run(const codegen::Reduction& what, const codegen::ReductionArrays& arrays) override;

  StridedKernels& kernels_;
  bool limited_;
};

}  // namespace outlive::detail::cpu
