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

TEST_P(Recomputation, RandomNetworksAgreeWithTheInterpreterInRepeatable) {
  expect_consistent_random_networks(in(Numerics::repeatable), 0, on_gpu() ? 10 : 2);
}

TEST_P(Recomputation, RandomNetworksAgreeWithTheInterpreterInFast) {
  expect_consistent_random_networks(in(Numerics::fast), 10, on_gpu() ? 10 : 2);
}

}  // namespace
}  // namespace outlive::test
