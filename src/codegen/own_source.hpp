#pragma once

#include <string>

#include <outlive/jit.hpp>
#include <outlive/manifest.hpp>

namespace outlive::detail {

// The function `name` of `code`, with each file of `math/` and the `kernels/` folders that it
// includes. Every kernel of Outlive's own is made here. Callers may add to its options, which keep
// the compiler from fusing a product into a sum: it would do so in one place and not in another,
// and a value that is computed twice would then differ from itself.
jit::Source generated_source(Backend backend, std::string code, std::string name);

// The same for a file of `backend/cuda/kernels/`, such as "memory.cuh".
jit::Source own_source(const std::string& file, std::string name);

}  // namespace outlive::detail
