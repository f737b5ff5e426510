#pragma once

// Which NVRTC compiles kernels, and with which headers.

#include <string>
#include <vector>

#include "os/shared_library.hpp"

namespace outlive::detail {

// The headers that were installed along with a copy of NVRTC.
struct CudaHeaders {
  std::vector<std::string> folders;  // Empty if they are absent, or belong to another release.
  std::string flaw;                  // What is lacking, and the cure. Empty if they are complete.
};

struct CudaCompiler {
  SharedLibrary library;
  CudaHeaders headers;
};

// Loads the first copy of NVRTC whose headers are complete, or else the first copy. So a toolkit
// compiles in the place of PyTorch's wheels, which lack some, and one release never reads the
// headers of another. Our own kernels include none of them. Throws `unavailable`.
CudaCompiler load_cuda_compiler();

// Tells that compiler from others, for the key of a cache. It loads nothing.
std::string cuda_compiler_identity();

}  // namespace outlive::detail
