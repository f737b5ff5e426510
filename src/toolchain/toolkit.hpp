#pragma once

// Finding and loading NVIDIA's libraries. None of this needs CUDA's headers or a driver.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/shared_library.hpp"

namespace outlive::detail {

enum class Toolkit : std::uint8_t {
  cudart,
  nvrtc,
  nvjitlink,
  cublaslt,
  cublas,
  cufft,
  curand,
  cusparse,
  cusolver,
  cudnn,
  nccl,
  cutensor
};

struct ToolkitEntry {
  Toolkit library;
  std::string_view title;   // "cuBLAS"
  std::string_view file;    // "libcublas.so.13"
  std::string_view wheel;   // "nvidia-cublas", which pip installs to cure its absence.
  std::string_view folder;  // Where that wheel puts the file.
};

// All of the libraries, in the order of `Toolkit`.
std::span<const ToolkitEntry> toolkit_entries();
const ToolkitEntry& toolkit_entry(Toolkit library);

// The copies of a library on this machine, best first: those in wheels, on LD_LIBRARY_PATH, in
// $CUDA_HOME and $CUDA_PATH, in the build's toolkit, in /usr/local/cuda, and known to `ldconfig`.
std::vector<std::string> toolkit_copies(Toolkit library);

// Loads the first copy that loads, after the libraries that it uses. Its `path()` tells which that
// was. Throws `unavailable` with the cause and the cure. For the NVRTC that compiles kernels, see
// `load_cuda_compiler`.
SharedLibrary toolkit_library(Toolkit library);

// The same, among the given copies.
SharedLibrary toolkit_library(Toolkit library, std::vector<std::string> copies);

}  // namespace outlive::detail
