#ifdef OUTLIVE_HAS_CUDA

#include <gmock/gmock.h>

#include "hopper/gemm.hpp"
#include "support/errors.hpp"
#include "support/own_kernels.hpp"
#include "toolchain/hopper_kernels.hpp"

namespace outlive::detail {
namespace {

TEST(HopperHeader, AllOfItCompilesForSm90a) {
  jit::Source source = test::hopper_source("move_box<5>");
  source.code += R"(
    __device__ auto bulk = &stream_rows<2, true>, by_thread = &stream_rows<4, false>;
    __device__ auto narrow = &product<__half, 64, true, false>,
                    middle = &product<__half, 128, true, true>,
                    wide = &product<__nv_bfloat16, 256, false, false>;)";
  const auto parameters = parameters_for({9, 0}, source);
  ASSERT_EQ(parameters.size(), 6);
  // Arguments start at byte 0x210 of constant memory, and a map is aligned within that.
  EXPECT_EQ((0x210 + parameters[1].offset) % 128, 0);
}

TEST(HopperHeader, TheGemmCompilesWithoutSpills) {
  const jit::Source source =
      hopper::Gemm::source({"-Xptxas=--warn-on-local-memory-usage", "-Xptxas=--warning-as-error"});
  EXPECT_EQ(parameters_for({9, 0}, source).size(), 6);
}

TEST(HopperHeader, LaterCardsHaveAllButTheProducts) {
  jit::Source source = test::hopper_source("move_box<5>");
  source.code += R"(
    __device__ auto bulk = &stream_rows<2, true>, by_thread = &stream_rows<4, false>;
    __global__ void __launch_bounds__(384, 1) trade(int* out) {
      threadIdx.x < 128 ? shrink_registers<40>() : grow_registers<232>();
      *out = 1;
    })";
  EXPECT_EQ(parameters_for({10, 0}, source).size(), 6);
  EXPECT_EQ(parameters_for({12, 0}, source).size(), 6);
  EXPECT_TRUE(test::throws([] { parameters_for({10, 0}, hopper::Gemm::source({})); },
                           ErrorKind::compile_error, {"mma needs a Hopper GPU"}));
}

TEST(HopperHeader, AnOlderCardIsRefused) {
  const jit::Source source{.code = "#include <outlive/hopper.cuh>\n__global__ void k() {}",
                           .name = "k"};
  EXPECT_TRUE(test::throws([&] { parameters_for({8, 6}, source); }, ErrorKind::compile_error,
                           {"compute capability 9.0; this one is older"}));
}

}  // namespace
}  // namespace outlive::detail

#endif
