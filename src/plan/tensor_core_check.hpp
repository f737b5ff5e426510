#pragma once

#include <outlive/device.hpp>

namespace outlive::detail {

// Whether the GPU's tensor cores give the known answers of `exact_tensor_core`. The first call for
// a Device runs a small job, and throws if that fails. With OUTLIVE_FAIL_TENSOR_CORE_CHECK=1 it
// expects one wrong answer, so that the path of other cards can be tested on any.
bool tensor_cores_follow_the_rule(const Device& device);

}  // namespace outlive::detail
