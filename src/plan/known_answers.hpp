#pragma once

#include <vector>

#include "backend/cuda/kernels/known_answer.hpp"

namespace outlive::detail {

// What an H200 gives for a run at each edge of the rule, on `mma.sync` and on `wgmma`.
std::vector<KnownAnswer> measured_answers();

// What the rule gives for a few hundred seeded runs.
std::vector<KnownAnswer> computed_answers();

// The sum of the run, by math/tensor_core.hpp.
float sum_by_rule(const KnownAnswer& run);

}  // namespace outlive::detail
