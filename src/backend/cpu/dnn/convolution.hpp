#pragma once

#include "backend/dnn/lowering.hpp"

namespace outlive::detail::cpu {

void convolve(Runner& runner, const neural::Convolving& command);

}  // namespace outlive::detail::cpu
