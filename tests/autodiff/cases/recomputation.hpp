#pragma once

// A plan may compute a node again in each pass and kernel that reads it. These checks fail unless
// it gets the same bits each time.

#include <gtest/gtest.h>

#include "autodiff/cases/plan_checks.hpp"

namespace outlive::test {

// For normal draws x of [rows, 20000], whose rows a GPU reads twice: `argmax(x * s + b)`, and
// `max(x * s)` with its gradient.
testing::AssertionResult finds_each_maximum(const Compile& compile, std::int64_t rows);

// `softmax(x * 3e10)` of the same.
testing::AssertionResult has_a_softmax_of_huge_values(const Compile& compile, std::int64_t rows);

// Random networks whose outputs go to consumers that notice a change in the last bit. Those of even
// seeds have only arithmetic that no numerics may change, and must give the interpreter's numbers.
// The others have every operation, and must give its answers to questions that do not depend on
// rounding, such as whether each row holds its own maximum. The variables of `for_each_seed` apply.
void expect_consistent_random_networks(const Compile& compile, std::uint64_t first,
                                       std::uint64_t count);

}  // namespace outlive::test
