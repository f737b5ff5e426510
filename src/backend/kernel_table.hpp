#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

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

  // Unloading waits for all that the device runs, so it is left to `unload_one`. Only a device that
  // is never idle has to wait here.
  void forget(std::uint64_t name) {
    std::unique_lock lock(mutex_);
    if (auto entry = kernels_.extract(name)) forgotten_.push_back(std::move(entry.mapped()));
    if (forgotten_.size() <= max_forgotten) return;
    const auto unloading = std::exchange(forgotten_, {});
    lock.unlock();
  }

  // Returns false if no forgotten kernel was left.
  bool unload_one() {
    std::unique_lock lock(mutex_);
    if (forgotten_.empty()) return false;
    const auto unloading = std::move(forgotten_.back());
    forgotten_.pop_back();
    lock.unlock();
    return true;
  }

  Kernel& at(std::uint64_t name) {
    const std::scoped_lock lock(mutex_);
    return *kernels_.at(name);
  }

 private:
  static constexpr std::size_t max_forgotten = 256;

  std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::unique_ptr<Kernel>> kernels_;
  std::vector<std::unique_ptr<Kernel>> forgotten_;
};

}  // namespace outlive::detail
