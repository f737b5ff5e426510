// A value that a plan computes twice has the same bits twice.

#include "autodiff/cases/recomputation.hpp"

#include "support/backends.hpp"

namespace outlive::test {
namespace {

class Recomputation : public OnEachBackend {
 protected:
  static Compile in(Numerics numerics) {
    return [numerics](const Network& network, const Entry& entry) {
      return compile(network, entry, shared(), {.numerics = numerics});
    };
  }
};
OUTLIVE_ON_EACH_BACKEND(Recomputation);

TEST_P(Recomputation, ArgmaxAndTheGradientOfMaxFindTheMaximumOfLongRows) {
  EXPECT_TRUE(finds_each_maximum(in(Numerics::repeatable), 64));
  EXPECT_TRUE(finds_each_maximum(in(Numerics::fast), 64));
}

TEST_P(Recomputation, ASoftmaxOfHugeValuesHasNoNan) {
  EXPECT_TRUE(has_a_softmax_of_huge_values(in(Numerics::repeatable), 64));
  EXPECT_TRUE(has_a_softmax_of_huge_values(in(Numerics::fast), 64));
}

TEST_P(Recomputation, ANanThatTheCompilerCanForeseeIsNotEqualToItself) {
  for (const Numerics numerics : {Numerics::exact, Numerics::repeatable}) {
    Tape tape;
    Entry entry;
    std::vector<Feed> feeds;
    for (const DType dtype : {DType::f32, DType::f64}) {
      const Value x = tape.input(std::string(to_string(dtype)), dtype, {3});
      entry.inputs.push_back(x);
      feeds.push_back({x, dtype == DType::f32 ? Tensor(std::vector<float>{1, 2, 3})
                                              : Tensor(std::vector<double>{1, 2, 3})});
      const Value nan = (x + x * std::numeric_limits<double>::quiet_NaN()) * 1.5;
      entry.outputs.insert(
          entry.outputs.end(),
          {argmax(nan, 0), sum(cast(equal(nan, nan), DType::i64)),
           sum(cast(nan <= nan, DType::i64))});  // NOLINT(misc-redundant-expression)
    }
    const Network network = std::move(tape).finish();
    const Plan plan = in(numerics)(network, entry);
    const std::vector<Tensor> outputs = plan.run(plan.load({}), feeds).get();
    for (const Tensor& output : outputs) EXPECT_EQ(output.item<std::int64_t>(), 0);
  }
}

TEST_P(Recomputation, RandomNetworksAgreeWithTheInterpreterInRepeatable) {
  expect_consistent_random_networks(in(Numerics::repeatable), 0, on_gpu() ? 10 : 2);
}

TEST_P(Recomputation, RandomNetworksAgreeWithTheInterpreterInFast) {
  expect_consistent_random_networks(in(Numerics::fast), 10, on_gpu() ? 10 : 2);
}

}  // namespace
}  // namespace outlive::test
