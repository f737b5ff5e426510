#pragma once

#include <cuda.h>

#include <string>

#include "os/shared_library.hpp"

namespace outlive::detail::cuda {

// Throws `unavailable`, with the cure, if the driver is older than this build's CUDA.
void require_recent_driver(const SharedLibrary& driver);

// What usually lies behind this result of `cuInit`, and what to do about it.
std::string cure_for_start(const SharedLibrary& driver, CUresult result);

}  // namespace outlive::detail::cuda
