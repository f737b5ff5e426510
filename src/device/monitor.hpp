#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include <outlive/health.hpp>

#include "core/driver.hpp"

namespace outlive::detail {

// A device's health, and those who watch it. Any thread may read; one at a time may change it.
class Monitor {
 public:
  // `first` hears of each change before any watcher, on the thread that makes it.
  Monitor(Driver& driver, std::function<void(const Health&)> first)
      : driver_(driver), first_(std::move(first)) {}

  Health health() const;

  // Watchers hear of it if the state, the generation or the retry time changed.
  void set(const Health& health);

  // The watcher is called until the token is destroyed.
  std::shared_ptr<void> watch(std::function<void(const Health&)> callback);

 private:
  struct Watcher;

  Driver& driver_;
  std::function<void(const Health&)> first_;
  mutable std::mutex mutex_;
  Health health_;
  std::vector<std::weak_ptr<Watcher>> watchers_;
};

}  // namespace outlive::detail
