#pragma once

#include <map>
#include <mutex>

#include "backend/cpu/libraries.hpp"
#include "codegen/strided/launcher.hpp"
#include "core/time.hpp"
#include "toolchain/disk_cache.hpp"

namespace outlive::detail::cpu {

// The strided kernels of one worker. A loop is interpreted until compiling it pays, which changes
// no bit of its results. Any thread may call.
class StridedKernels {
 public:
  // A loop of more elements is compiled at once.
  static constexpr std::int64_t most_interpreted = 1 << 16;

  explicit StridedKernels(std::string cache_directory) : cache_(std::move(cache_directory)) {}

  // Runs one loop, by `launch` or else by `interpret`. Loops of one name share their history.
  void run(const std::string& name, std::int64_t elements,
           const std::function<void(codegen::Launcher&)>& launch,
           const std::function<void()>& interpret);

  // Compiles the kernels that `launch` asks for, and only then runs them. So if a compile throws,
  // nothing has been written.
  void run_compiled(const std::function<void(codegen::Launcher&)>& launch);

 private:
  class Launches;

  struct History {
    Clock::duration interpreted{};
    bool compiles = true;  // It is false once a compile has failed, as it does with no compiler.
  };

  Kernel& compiled(const codegen::StridedKernel& kernel);

  DiskCache cache_;
  std::mutex mutex_;
  std::map<std::string, Kernel> kernels_;
  std::map<std::string, History> histories_;
};

}  // namespace outlive::detail::cpu
