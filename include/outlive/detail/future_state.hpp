#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include <outlive/result.hpp>

namespace outlive::detail {

using Clock = std::chrono::steady_clock;

// Implemented by a device: whatever makes a future progress and runs its continuations.
class Driver;

// The untyped half of a future. The first attempt to resolve it wins.
class OUTLIVE_API StateBase {
 public:
  explicit StateBase(std::shared_ptr<Driver> driver);

  bool ready() const noexcept { return ready_.load(std::memory_order_acquire); }
  const std::optional<Error>& error() const noexcept { return error_; }  // Once ready.
  const std::shared_ptr<Driver>& driver() const noexcept { return driver_; }

  bool wait_until(Clock::time_point limit);
  bool wait_for(std::chrono::duration<double> limit);
  bool fail(const Error& error);
  bool cancel();

  // Calls `callback` on the resolving thread, or at once. It must be quick and must not throw.
  void on_ready(std::function<void()> callback);

  // Runs `continuation` on the driver's completion thread once ready.
  void continue_with(std::function<void()> continuation);

  // Tells the driver that someone is waiting without polling.
  void attend();

  // The Futures that share this state. The last one may move the value out.
  std::atomic<int> handles{0};

 protected:
  std::unique_lock<std::mutex> claim();  // Owns no lock if already resolved.
  void publish(std::unique_lock<std::mutex> lock);

 private:
  std::shared_ptr<Driver> driver_;
  std::atomic<bool> ready_{false};
  std::optional<Error> error_;
  std::mutex mutex_;
  std::condition_variable resolved_;
  std::vector<std::function<void()>> callbacks_;
};

template <class T>
class State : public StateBase {
 public:
  using StateBase::StateBase;

  bool succeed(Stored<T> result) {
    auto lock = claim();
    if (!lock) return false;
    value.emplace(std::move(result));
    publish(std::move(lock));
    return true;
  }

  std::optional<Stored<T>> value;
};

}  // namespace outlive::detail
