// A GPU's kernels in `exact_tensor_core`, with tensor cores and without, checked without a GPU.

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "codegen/emulation.hpp"

namespace outlive::test {
namespace {

class EmulatedTensorCores : public testing::TestWithParam<bool> {
 protected:
  Value spread(DType dtype, const Shape& shape) {
    std::vector<float> values(detail::count_of(shape));
    for (float& value : values)
      value =
          std::ldexp(std::normal_distribution<float>()(random_), -static_cast<int>(random_() % 8));
    return tape_.parameter(std::to_string(random_()), Tensor(values, shape).cast(dtype));
  }

  // The first and the last term cancel, so that 16 bits of the sum show how the others were cut.
  Value cancelling(const Value& a, const Value& b) {
    const Value large = spread(a.dtype(), {a.shape()[0], 1}) * 4096;
    const Value row = spread(b.dtype(), {1, b.shape()[1]}) * 4096;
    return matmul(concatenate({large, a, large}, 1), concatenate({row, b, -row}, 0));
  }

  void expect_the_interpreters_bits(const std::vector<Value>& outputs,
                                    const char* kernel = "mma::multiply<") {
    const Network network = std::move(tape_).finish();
    const Entry entry{{}, outputs};
    const Plan plan = emulated(network, entry,
                               gpu_blueprint(network, entry, Numerics::exact_tensor_core,
                                             {.follows_the_rule = GetParam()}));
    EXPECT_EQ(plan.source().find(kernel) != std::string::npos, GetParam());
    const std::vector<Tensor> got = plan.run(plan.load(network.parameters()), {}).get();
    const std::vector<Tensor> wanted =
        network.interpret(outputs, network.parameters(), {}, Numerics::exact_tensor_core);
    for (std::size_t i = 0; i < outputs.size(); ++i) EXPECT_EQ(got[i], wanted[i]) << i;
  }

 private:
  Tape tape_;
  std::mt19937 random_{1};
};
INSTANTIATE_TEST_SUITE_P(, EmulatedTensorCores, testing::Bool(), [](const auto& each) {
  return each.param ? "trusted" : "replaced_by_ordinary_arithmetic";
});

TEST_P(EmulatedTensorCores, ProductsHaveTheInterpretersBits) {
  const auto bf16 = [&](const Shape& shape) { return spread(DType::bf16, shape); };
  const auto f16 = [&](const Shape& shape) { return spread(DType::f16, shape); };
  expect_the_interpreters_bits({
      matmul(bf16({1, 2560}), transpose(bf16({24, 2560}))),
      tanh(matmul(transpose(f16({72, 40})), f16({72, 36})) + f16({36})),
      cancelling(bf16({37, 49}), bf16({49, 19})),
      cancelling(f16({3, 4200}), f16({4200, 5})),
  });
}

TEST_P(EmulatedTensorCores, AConvolutionAndItsGradientsHaveTheInterpretersBits) {
  const Value x = spread(DType::bf16, {2, 6, 9, 8});
  const Value w = spread(DType::bf16, {10, 3, 3, 3});
  const Value y = convolution(x, w, {.padding = {1, 2}, .stride = {1, 2}}, 2);
  std::vector<Value> outputs = grad(sum(y * spread(DType::bf16, y.shape())), {x, w});
  outputs.push_back(y);
  expect_the_interpreters_bits(outputs);
}

// The first is split by spans, and the last value of each is a NaN that one query sees.
TEST_P(EmulatedTensorCores, AttentionHasTheInterpretersBits) {
  const auto attended = [&](DType dtype, std::int64_t queries, std::int64_t keys) {
    const Value zeros = spread(dtype, {1, 1, 1, 24}) * 0;
    return attention(spread(dtype, {1, 3, queries, 8}) * 8, spread(dtype, {1, 1, keys, 8}) * 8,
                     concatenate({spread(dtype, {1, 1, keys - 1, 24}), zeros / zeros}, 2),
                     {.causal = true, .corner = Corner::bottom_right, .window = 200});
  };
  expect_the_interpreters_bits({attended(DType::bf16, 2, 1100), attended(DType::f16, 25, 140)},
                               "MmaForward<");
}

}  // namespace
}  // namespace outlive::test
