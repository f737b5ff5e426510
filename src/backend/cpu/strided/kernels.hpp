#pragma once

#include <future>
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
  using Launch = std::function<void(codegen::Launcher&)>;

  // A loop of more elements is compiled at once.
  static constexpr std::int64_t most_interpreted = 1 << 16;

  explicit StridedKernels(std::string cache_directory) : cache_(std::move(cache_directory)) {}
  StridedKernels(const StridedKernels&) = delete;
  StridedKernels& operator=(const StridedKernels&) = delete;
  ~StridedKernels() { closing_ = true; }

  // Runs one loop, by `launch` or else by `interpret`. Loops of one name share their history. If
  // the job is `limited`, a compile could take it past its run limit, so the loop is interpreted
  // meanwhile unless that would take longer still.
  void run(const std::string& name, std::int64_t elements, bool limited, const Launch& launch,
           const std::function<void()>& interpret);

  // Runs the kernels that `launch` asks for, once it has them all. So nothing has been written if a
  // compile throws, or if one is unfinished and this returns false rather than `wait`.
  bool run_compiled(const Launch& launch, bool wait);

 private:
  class Launches;

  using Compiled = std::shared_future<std::unique_ptr<Kernel>>;

  // Starts a compile on the first call for each name.
  Compiled compiled(const codegen::StridedKernel& kernel);

  DiskCache cache_;
  std::atomic<bool> closing_{false};
  std::mutex mutex_;
  std::map<std::string, Clock::duration> interpreted_;
  std::map<std::string, Compiled> kernels_;  // Last, since it waits for compiles that use the rest.
};

}  // namespace outlive::detail::cpu
