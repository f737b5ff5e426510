#ifdef OUTLIVE_HAS_CUDA

#include "support/own_kernels.hpp"

#include "backend/cuda/kernels/fft.hpp"
#include "backend/cuda/kernels/memory.hpp"
#include "backend/cuda/kernels/small_product.hpp"
#include "backend/cuda/kernels/status.hpp"
#include "backend/kernels/attention_repair.hpp"

namespace outlive::detail::cuda {
namespace {

TEST(OwnKernels, ThoseThatAreBuiltAtTheStartCompile) {
  expect_kernel_takes<Move>(own_source("memory.cuh", "move_elements"));
  expect_kernel_takes<FftFix>(own_source("fft.cuh", "fix_transform"));
  expect_kernel_takes<SmallProduct>(own_source("small_product.cuh", "small_product"));
  expect_kernel_takes<StatusScan>(own_source("status.cuh", "scan_status"));
  expect_kernel_takes<Steering>(own_source("graph.cuh", "steer"));
  expect_kernel_takes<Forwarding>(own_source("graph.cuh", "forward_finding"));
}

TEST(OwnKernels, AttentionsRepairCompiles) {
  const jit::Source source = own_source("attention_repair.cuh", "repair_attention<bf16, f32>");
  EXPECT_EQ(own_parameters_for({7, 5}, source).at(0).type.size, sizeof(neural::Repair));
}

}  // namespace
}  // namespace outlive::detail::cuda

#endif
