#pragma once

// Strided kernels get their extents and strides at run time, so one compilation serves every size
// and layout. Eager arrays launch them from the caller's process, and library actors from a worker.

#include <functional>
#include <span>
#include <string>

#include <outlive/jit.hpp>
#include <outlive/manifest.hpp>

namespace outlive::detail::codegen {

// A kernel whose parameters are one struct, and then pointers.
struct StridedKernel {
  // Equal names stand for equal kernels, so `source` is called once for each name and device.
  std::string name;
  std::function<jit::Source(Backend)> source;
};

struct StridedLaunch {
  struct Pointer {
    View view{};  // An empty one is a null pointer.
    bool read = true;
    bool written = false;  // If it is not read too, the kernel overwrites all of the view.
  };

  std::int64_t blocks = 0;
  std::int64_t threads = 1;
  std::span<const std::byte> task{};  // The struct. Its size is a multiple of 8.
  std::span<const Pointer> pointers{};
};

// Where the work of one operation goes: into a job, or onto a worker's stream. It runs in order.
class OUTLIVE_API Launcher {
 public:
  virtual ~Launcher() = default;

  virtual Backend backend() const = 0;

  // Whether a GPU's maps and reductions use CUDA's own exp, log, tanh and erf, as `repeatable`
  // does. They are faster than those of `exact`, and have other bits.
  virtual bool uses_cuda_functions() const { return false; }

  // Whether a GPU's loop over so many elements may wait for a kernel that is compiled for the form
  // of its layout. See tiles.hpp.
  virtual bool tiles(std::int64_t /*elements*/) const { return false; }

  // Row-major, aligned to 16 bytes and not zeroed. It lasts until the operation's work has run.
  virtual View allocate(DType dtype, const Shape& shape) = 0;

  virtual void launch(const StridedKernel& kernel, const StridedLaunch& launch) = 0;
};

}  // namespace outlive::detail::codegen
