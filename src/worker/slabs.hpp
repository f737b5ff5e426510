#pragma once

#include <mutex>
#include <unordered_map>

#include "backend/engine.hpp"

namespace outlive::detail {

// The slabs that a worker has mapped, by name. Any thread may call.
class Slabs {
 public:
  explicit Slabs(Engine& engine) : engine_(engine) {}
  Slabs(const Slabs&) = delete;
  Slabs& operator=(const Slabs&) = delete;

  ~Slabs() {
    for (const auto& [name, slab] : slabs_) {
      try {
        engine_.unmap(slab);
      } catch (const Error&) {
        return;  // A faulted context unmaps nothing.
      }
    }
  }

  void map(std::uint64_t name, const Slab& slab, const File& memory) {
    engine_.map(slab, memory);
    const std::scoped_lock lock(mutex_);
    slabs_.emplace(name, slab);
  }

  void forget(std::uint64_t name) {
    std::unique_lock lock(mutex_);
    const auto entry = slabs_.extract(name);
    lock.unlock();
    if (entry) engine_.unmap(entry.mapped());
  }

  void protect(std::uint64_t name, Protection protection) {
    const std::scoped_lock lock(mutex_);
    engine_.protect(slabs_.at(name), protection);
  }

 private:
  Engine& engine_;
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, Slab> slabs_;
};

}  // namespace outlive::detail
