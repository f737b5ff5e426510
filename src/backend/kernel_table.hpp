#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace outlive::detail {

// The kernels of one engine, by name. Any thread may call. The device forgets a kernel only when no
// job holds it, so a reference is good for as long as its job is unfinished.
template <class Kernel>
class KernelTable {
 public:
  void add(std::uint64_t name, std::unique_ptr<Kernel> kernel) {
    const std::scoped_lock lock(mutex_);
    kernels_.emplace(name, std::move(kernel));
  }

  void forget(std::uint64_t name) {
    std::unique_lock lock(mutex_);
    const auto unloading = kernels_.extract(name);
    lock.unlock();  // Unloading can wait for the device.
  }

  Kernel& at(std::uint64_t name) {
    const std::scoped_lock lock(mutex_);
    return *kernels_.at(name);
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::unique_ptr<Kernel>> kernels_;
};

}  // namespace outlive::detail
