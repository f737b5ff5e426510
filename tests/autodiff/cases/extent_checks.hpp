#pragma once

// Plans whose sizes each run gives, and plans that write in place, whatever makes and runs them.

#include "autodiff/cases/plan_checks.hpp"

namespace outlive::test {

// One plan at several batch sizes and lengths, against a fixed network for each. With a tolerance
// of 0 it must give their bits.
void expect_a_model_at_every_size(const Compile& compile, double tolerance);
void expect_long_sums_at_every_size(const Compile& compile, double tolerance);

// Each case under `vmap`, with a dynamic batch. Of the cases it takes one in `every`.
void expect_exact_dynamic_batches(const Compile& compile, std::size_t first, std::size_t every);

// Tokens go into a cache one by one, and each attends to those so far.
void expect_decoding_through_a_cache(const Compile& compile, std::int64_t capacity,
                                     double tolerance);

// Seeded chains of stores, whose arrays are also read before, between and after them.
void expect_stores_like_the_interpreters(const Compile& compile, std::uint64_t seeds);

}  // namespace outlive::test
