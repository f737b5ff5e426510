// What the compiler makes for a GPU, checked without one.

#include <gmock/gmock.h>

#include <random>

#include "autodiff/cases/extent_checks.hpp"
#include "codegen/emulation.hpp"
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

// A few rows fill a card of two multiprocessors, so its blocks loop over long rows and stash them.
TEST(EmulatedGpu, RowsThatFillTheCardAreRight) {
  const Card card{.capability = {9, 0}, .multiprocessors = 2};
  std::vector<OpCase> cases = large_cases();
  std::erase_if(cases, [](const OpCase& each) {
    return !each.name.starts_with("cross_entropy") && !each.name.starts_with("norm [131,");
  });
  int stashing = 0;
  const auto counting = [&](Numerics numerics) -> Compile {
    return [&, numerics](const Network& network, const Entry& entry) {
      auto blueprint = gpu_blueprint(network, entry, numerics, card);
      stashing += std::ranges::any_of(blueprint.sources, [](const jit::Source& source) {
        return source.code.find("await_stashes") != std::string::npos;
      });
      return emulated(network, entry, std::move(blueprint));
    };
  };
  // These turns give the longest rows 16 bits, with which they fit into shared memory.
  expect_exact(counting(Numerics::exact), cases, 1);
  EXPECT_GT(std::exchange(stashing, 0), 0);
  expect_close(counting(Numerics::fast), cases, 3);
  EXPECT_GT(stashing, 0);
}

TEST(EmulatedGpu, ATransformerHasTheInterpretersBitsInExact) {
  expect_exact_transformer(emulating(Numerics::exact), DType::f32);
}

TEST(EmulatedGpu, OnePlanServesEverySize) {
  expect_a_model_at_every_size(emulating(Numerics::exact), 0);
  expect_long_sums_at_every_size(emulating(Numerics::fast), 1e-5);
}

TEST(EmulatedGpu, DecodingReadsACacheUpToItsLength) {
  expect_decoding_through_a_cache(emulating(Numerics::exact), 3000, 0);
  expect_decoding_through_a_cache(emulating(Numerics::fast), 3000, 1e-4);
}

TEST(EmulatedGpu, ALargeStoreTakesNeighboursTogether) {
  constexpr std::int64_t width = 40'000;
  Tape tape;
  const Value rows = tape.input("rows", DType::i32, {2});
  const Value all = cast(reshape(arange(tape, 6 * width), {6, width}), DType::f32);
  const Value stored = scatter(all, rows, -slice(all, 0, 0, 2));
  const Network network = std::move(tape).finish();
  auto blueprint = gpu_blueprint(network, {{rows}, {stored}}, Numerics::exact);
  EXPECT_THAT(blueprint.describe(), testing::HasSubstr("79 blocks of 256 threads"));
  const Plan plan = emulated(network, {{rows}, {stored}}, std::move(blueprint));
  const std::vector<Feed> feeds{{rows, Tensor(std::vector{4, 1})}};
  Parameters none;
  EXPECT_TRUE(plan.run(plan.load({}), feeds).get()[0].to<float>() ==
              network.interpret(plan.entry(), none, feeds)[0].to<float>());
}

TEST(GpuPlans, OnlyAPlanWithFewBranchesRunsInARowAndStartsEarly) {
  const auto starts_early = [](const detail::codegen::Blueprint& blueprint) {
    return blueprint.sources[0].name.find("::early_") != std::string::npos;
  };
  const Card hopper{.capability = {9, 0}};
  const Transformer model(DType::bf16, nn::AdamW{});
  const auto training = gpu_blueprint(model.network, model.step, Numerics::fast, hopper);
  EXPECT_FALSE(training.runs_in_a_row());
  EXPECT_FALSE(starts_early(training));

  const Entry loss{model.step.inputs, model.step.outputs};
  EXPECT_TRUE(starts_early(gpu_blueprint(model.network, loss, Numerics::fast, hopper)));
  const auto on_ampere = gpu_blueprint(model.network, loss, Numerics::fast, {.capability = {8, 0}});
  EXPECT_TRUE(on_ampere.runs_in_a_row());
  EXPECT_FALSE(starts_early(on_ampere));
}

TEST(EmulatedGpu, LibrariesServeMixedPrecision) {
  const Transformer model(DType::bf16, nn::Sgd{.rate = 1}, {1, 128, 4, 160});
  const Plan plan = emulating(Numerics::fast)(model.network, model.step);
  EXPECT_THAT(plan.describe(), testing::AllOf(testing::HasSubstr("gelu_tanh, by cuBLASLt"),
                                              testing::HasSubstr("attention_backward")));
  expect_close_transformer(plan, model);
}

// Sums of small integers are exact in any order, so the library must give the interpreter's values.
TEST(EmulatedGpu, ALibraryServesAConvolutionAndItsGradients) {
  std::mt19937 random(1);
  Tape tape;
  const auto integers = [&](const char* name, const Shape& shape) {
    std::vector<float> values(detail::count_of(shape));
    for (float& value : values) value = static_cast<float>(random() % 3) - 1;
    return tape.parameter(name, Tensor(values, shape).cast(DType::bf16));
  };
  const Value x = integers("x", {4, 32, 24, 24});
  const Value w = integers("w", {64, 16, 3, 3});
  const Value y = convolution(x, w, {.padding = {1, 2}, .stride = {1, 2}, .dilation = {2, 1}}, 2);
  std::vector<Value> outputs = grad(sum(y * integers("dy", y.shape())), {x, w});
  outputs.push_back(y);
  const Network network = std::move(tape).finish();

  const Plan plan = emulating(Numerics::fast)(network, {{}, outputs});
  EXPECT_THAT(plan.describe(), testing::ContainsRegex("(by cuDNN.*){3}"));
  const std::vector<Tensor> got = plan.run(plan.load(network.parameters()), {}).get();
  const std::vector<Tensor> wanted = network.interpret(outputs, network.parameters());
  for (std::size_t i = 0; i < outputs.size(); ++i)
    EXPECT_EQ(got[i].to<float>(), wanted[i].to<float>()) << i;
}

// A Trainer's all-reduce of a bucket overlaps only the steps that come after its last use.
TEST(GpuPlans, BucketsOfGradientsAreCompleteAllAlongTheBackwardPass) {
  Tape tape;
  const nn::Gpt model(nn::Scope(tape, 1), {.vocabulary = 512,
                                           .context = 256,
                                           .layers = 4,
                                           .width = 256,
                                           .heads = 4,
                                           .compute = DType::bf16});
  const Value tokens = tape.input("tokens", DType::i32, {8, 256});
  nn::Pass pass(nn::Pass::Mode::training);
  Entry gradients = nn::minimize_in_halves(tape, nn::cross_entropy(model(tokens, pass), tokens),
                                           nn::AdamW{}, {}, {.bucket_bytes = 3 << 20})
                        .gradients;
  gradients.inputs = {tokens};
  const Network network = std::move(tape).finish();
  const auto plan = gpu_blueprint(network, gradients, Numerics::repeatable, {.capability = {9, 0}});

  std::vector<std::int64_t> last_uses(gradients.outputs.size());
  for (std::int64_t i = 0; i < std::ssize(plan.steps); ++i) {
    for (const auto& part : plan.steps[i].parts) {
      for (const auto& pointer : part.pointers) {
        const auto [space, which] = plan.fused.homes.at(pointer.node);
        if (space == detail::codegen::Home::Space::output) last_uses[which] = i;
      }
    }
  }
  // A bucket holds about one block, whose backward pass has at least eight products.
  ASSERT_GE(last_uses.size(), 4);
  for (std::size_t bucket = 1; bucket < 4; ++bucket)
    EXPECT_GE(last_uses[bucket], last_uses[bucket - 1] + 8) << testing::PrintToString(last_uses);
}

#ifdef OUTLIVE_HAS_CUDA
TEST(GpuPlans, NvrtcCompilesEachKernel) {
  const Transformer model(DType::bf16, nn::AdamW{});
  const std::array<std::pair<Numerics, ComputeCapability>, 3> targets{
      {{Numerics::exact, {9, 0}}, {Numerics::repeatable, {12, 0}}, {Numerics::fast, {7, 5}}}};
  for (std::size_t turn = 0; turn < targets.size(); ++turn) {
    const auto [numerics, capability] = targets.at(turn);
    const auto blueprint = gpu_blueprint(model.network, model.step, numerics, {capability});
    for (const auto& step : blueprint.steps) {
      if (step.parts.empty() || step.source % targets.size() != turn) continue;
      std::size_t pointers = 0;
      for (const auto& part : step.parts) pointers += part.pointers.size();
      EXPECT_EQ(detail::own_parameters_for(capability, blueprint.sources[step.source]).size(),
                pointers);
    }
  }
}

// The assembler moves a load through the read-only cache ahead of the wait, if it can.
TEST(GpuPlans, AKernelThatStartsEarlyTouchesNoMemoryBeforeItsWait) {
  Tape tape;
  const Value x = tape.input("x", DType::bf16, {Extent::dynamic("rows", 4), 512});
  const Value weight = tape.input("weight", DType::bf16, {512, 512});
  const Value y = softmax(matmul(x, weight) + x, 1);
  const Network network = std::move(tape).finish();
  const auto blueprint =
      gpu_blueprint(network, {{x, weight}, {y}}, Numerics::repeatable, {.capability = {9, 0}});
  ASSERT_EQ(blueprint.sources.size(), 2);
  for (const jit::Source& source : blueprint.sources) {
    const std::string binary = detail::built_for({9, 0}, source);
    const std::string_view ptx = detail::Binary(binary).ptx;
    EXPECT_THAT(source.name, testing::HasSubstr("::early_"));
    EXPECT_LT(ptx.find("griddepcontrol.wait"), ptx.find("ld.global"));
    EXPECT_EQ(ptx.find("ld.global.nc"), std::string_view::npos);
  }
  EXPECT_THAT(blueprint.sources[0].code, testing::HasSubstr("prefetch<1, 1024, 524288>"));
}
#endif

}  // namespace
}  // namespace outlive::test
