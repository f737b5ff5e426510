#pragma once

#include <map>

#include "backend/cuda/libraries.hpp"
#include "codegen/own_source.hpp"

namespace outlive::detail::cuda {

// A kernel of Outlive's own. It takes one struct.
class OwnKernel {
 public:
  static constexpr std::uint32_t threads = 256;

  struct Geometry {
    std::array<std::uint32_t, 3> grid{1, 1, 1};
    std::array<std::uint32_t, 3> block{threads, 1, 1};
    std::uint32_t shared_bytes = 0;
  };

  static constexpr Geometry one_thread() { return {.block = {1, 1, 1}}; }

  // Compiles it, or finds it in the disk cache.
  OwnKernel(const Boot& boot, const jit::Source& source);

  // For a kernel that loops over its tasks, a thread for each, by the size of the grid.
  template <class Argument>
  void launch(const Call& call, std::int64_t tasks, const Argument& argument) {
    if (tasks > 0) launch(call, for_tasks(tasks), argument);
  }

  template <class Argument>
  void launch(const Call& call, const Geometry& geometry, const Argument& argument) {
    launch_packed(call, geometry, std::as_bytes(std::span(&argument, 1)));
  }

  // For a kernel with several parameters, which are laid out like the members of a struct.
  void launch_packed(const Call& call, const Geometry& geometry,
                     std::span<const std::byte> argument);

 private:
  Geometry for_tasks(std::int64_t tasks) const;

  Kernel kernel_;
  std::int64_t multiprocessors_;
};

// The kernels of one file of `kernels/`, each built when first asked for, and then kept.
class OwnKernels {
 public:
  OwnKernels(const Boot& boot, std::string file) : boot_(boot), file_(std::move(file)) {}

  // `name` may have template arguments, as in "scale<float>".
  OwnKernel& get(const Call& call, const std::string& name);

 private:
  const Boot& boot_;
  std::string file_;
  std::map<std::string, OwnKernel> built_;
};

}  // namespace outlive::detail::cuda
