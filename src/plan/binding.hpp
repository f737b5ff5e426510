#pragma once

#include "plan/built_plan.hpp"

namespace outlive::detail {

// The commands of one run of a plan on these arrays, which it checks.
Job commands_of_run(const BuiltPlan& plan, const LoadedState& state,
                    const std::vector<View>& inputs, const std::vector<View>& outputs);

}  // namespace outlive::detail
