#pragma once

#include <string>

#include <outlive/jit.hpp>

namespace outlive::detail {

// The function `name` of `code`, with each file of `math/` and the `kernels/` folders that it
// includes.
jit::Source generated_source(std::string code, std::string name);

// The same for a file of `backend/cuda/kernels/`, such as "memory.cuh".
jit::Source own_source(const std::string& file, std::string name);

}  // namespace outlive::detail
