// What the compiler makes for a GPU, checked without one.

#include <gmock/gmock.h>

#include "autodiff/cases/plan_checks.hpp"
#include "compile/emulation.hpp"
#ifdef OUTLIVE_HAS_CUDA
#include "support/own_kernels.hpp"
#endif

namespace outlive::test {
namespace {

TEST(EmulatedGpu, OperationsHaveTheInterpretersBitsInExact) {
  expect_exact(emulating(Numerics::exact), op_cases(), 1);
}

TEST(EmulatedGpu, OperationsAreWithinRoundoffInFast) {
  expect_close(emulating(Numerics::fast), op_cases(), 2);
}

TEST(EmulatedGpu, RandomNetworksHaveTheInterpretersBitsInExact) {
  expect_exact_random_networks(emulating(Numerics::exact), 10, 10);
}

TEST(EmulatedGpu, LargeShapesHaveTheInterpretersBitsInExact) {
  expect_exact(emulating(Numerics::exact), large_cases(), 2);
}

TEST(EmulatedGpu, LargeShapesAreWithinRoundoffInFast) {
  expect_close(emulating(Numerics::fast), large_cases(), 3);
}

TEST(EmulatedGpu, ATransformerHasTheInterpretersBitsInExact) {
  expect_exact_transformer(emulating(Numerics::exact), DType::f32);
}

TEST(EmulatedGpu, LibrariesServeMixedPrecision) {
  const Transformer model(DType::bf16, nn::Sgd{.rate = 1}, {1, 128, 4, 160});
  const Plan plan = emulating(Numerics::fast)(model.network, model.step);
  EXPECT_THAT(plan.describe(), testing::AllOf(testing::HasSubstr("gelu_tanh, by cuBLASLt"),
                                              testing::HasSubstr("attention_backward")));
  expect_close_transformer(plan, model);
}

#ifdef OUTLIVE_HAS_CUDA
TEST(GpuPlans, NvrtcCompilesEachKernel) {
  const Transformer model(DType::bf16, nn::AdamW{});
  const std::array<std::pair<Numerics, ComputeCapability>, 3> targets{
      {{Numerics::exact, {9, 0}}, {Numerics::repeatable, {12, 0}}, {Numerics::fast, {7, 5}}}};
  for (std::size_t turn = 0; turn < targets.size(); ++turn) {
    const auto [numerics, capability] = targets.at(turn);
    const auto blueprint = gpu_blueprint(model.network, model.step, numerics);
    for (const auto& step : blueprint.steps) {
      if (step.call || step.source % targets.size() != turn) continue;
      std::size_t pointers = 0;
      for (const auto& part : step.parts) pointers += part.pointers.size();
      EXPECT_EQ(detail::own_parameters_for(capability, blueprint.sources[step.source]).size(),
                pointers);
    }
  }
}
#endif

}  // namespace
}  // namespace outlive::test
