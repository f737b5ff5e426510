// What the compiler makes for a GPU, checked without one.

#include <gmock/gmock.h>

#include "autodiff/cases/plan_checks.hpp"
#include "compile/emulation.hpp"

namespace outlive::test {
namespace {

Compile emulating(Numerics numerics) {
  return [numerics](const Network& network, const Entry& entry) {
    return emulated(network, entry, numerics);
  };
}

TEST(EmulatedGpu, OperationsHaveTheInterpretersBitsInExact) {
  expect_exact_operations(emulating(Numerics::exact), 1);
}

TEST(EmulatedGpu, OperationsAreWithinRoundoffInFast) {
  expect_close_operations(emulating(Numerics::fast), 2);
}

TEST(EmulatedGpu, RandomNetworksHaveTheInterpretersBitsInExact) {
  expect_exact_random_networks(emulating(Numerics::exact), 10, 10);
}

}  // namespace
}  // namespace outlive::test
