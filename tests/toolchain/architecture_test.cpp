#include "toolchain/architecture.hpp"

#include <gmock/gmock.h>

#include "support/errors.hpp"
#ifdef OUTLIVE_HAS_CUDA
#include "support/own_kernels.hpp"
#endif

namespace outlive::detail {
namespace {

TEST(Architecture, ACardGetsItsOwnOrElseTheNearestOlderOne) {
  const std::array known{75, 80, 89, 90, 100, 103, 120};
  EXPECT_EQ(architecture_flag(89, known), "-arch=sm_89");
  EXPECT_EQ(architecture_flag(90, known), "-arch=sm_90a");
  EXPECT_EQ(architecture_flag(103, known), "-arch=sm_103a");
  EXPECT_EQ(architecture_flag(107, known), "-arch=sm_103");
  EXPECT_EQ(architecture_flag(130, known), "-arch=sm_120");
  EXPECT_TRUE(test::throws([&] { architecture_flag(70, known); }, ErrorKind::unsupported,
                           {"capability 7.0", "at least 7.5"}));
}

#ifdef OUTLIVE_HAS_CUDA
TEST(Architecture, NvrtcCompilesForEachCardAndForOneThatItDoesNotKnow) {
  const jit::Source source{.code = "__global__ void k(int* x) { *x = 1; }", .name = "k"};
  const auto ptx_for = [&](ComputeCapability card) {
    return std::string(Binary(built_for(card, source)).ptx);
  };
  EXPECT_THAT(ptx_for({8, 9}), testing::HasSubstr(".target sm_89\n"));
  EXPECT_THAT(ptx_for({10, 0}), testing::HasSubstr(".target sm_100a\n"));
  EXPECT_THAT(ptx_for({12, 0}), testing::HasSubstr(".target sm_120a\n"));
  const jit::Source future{.code = ptx_for({99, 0}), .name = "k", .format = jit::Format::ptx};
  EXPECT_THAT(future.code, testing::ContainsRegex("target sm_1[0-9]+\n"));
  EXPECT_EQ(parameters_for({99, 0}, future).size(), 1);
}
#endif

}  // namespace
}  // namespace outlive::detail
