#pragma once

// Ranges for NVIDIA's profilers, on either backend. A build without the CUDA toolkit has none.

#include <cstdint>
#include <string>

namespace outlive::detail::nvtx {

// Any thread may end what another began.
std::uint64_t begin(const std::string& name);
void end(std::uint64_t range);

// These nest within one thread, and a profiler gives them the kernels that it launches there.
void push(const std::string& name);
void pop();

}  // namespace outlive::detail::nvtx
