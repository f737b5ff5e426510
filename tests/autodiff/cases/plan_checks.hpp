#pragma once

// Plans against the interpreter, whatever makes and runs them.

#include <functional>

#include <outlive/plan.hpp>

namespace outlive::test {

using Compile = std::function<Plan(const Network&, const Entry&)>;

// Each operation and its gradients. The cases take turns in the dtypes, starting with `turn`, or
// have each under OUTLIVE_EVERY_DTYPE=1.
void expect_exact_operations(const Compile& compile, std::size_t turn);
void expect_close_operations(const Compile& compile, std::size_t turn);

// OUTLIVE_FIRST_SEED and OUTLIVE_SEEDS replace these; OUTLIVE_MOST_STEPS cuts each network short,
// to find the step that brings a failure.
void expect_exact_random_networks(const Compile& compile, std::uint64_t first, std::uint64_t count);

}  // namespace outlive::test
