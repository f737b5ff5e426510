#pragma once

#include <string>
#include <vector>

#include <outlive/jit.hpp>

namespace outlive::detail {

// The function `name` of `code`, with each file of `math/` and the `kernels/` folders that it
// includes.
jit::Source generated_source(std::string code, std::string name);

// The same for a file of `backend/cuda/kernels/`, such as "memory.cuh".
jit::Source own_source(const std::string& file, std::string name);

// What lets the CPU's compiler vectorise generated loops, and changes no bit of their results.
std::vector<std::string> options_for_cpu_loops();

}  // namespace outlive::detail
