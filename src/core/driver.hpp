#pragma once

#include <functional>

#include <outlive/detail/future_state.hpp>
#include <outlive/health.hpp>

namespace outlive::detail {

// A device, as its futures, buffers and kernels see it. Any thread may call.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const DeviceInfo& info() const = 0;

  // Lends the calling thread to the device for a short spin, until `state` is ready or `limit`.
  virtual void assist(const StateBase& state, Clock::time_point limit) = 0;

  // Someone depends on progress that they will not poll for.
  virtual void attend() = 0;

  // Runs `continuation` on the completion thread or, once that has ended, on this one.
  virtual void post(std::function<void()> continuation) = 0;
};

// While one lives, futures that this thread resolves and that have no driver of their own (those
// made from a Task) continue on `driver`'s completion thread. Users' code never runs in its scope.
class ResolvingFor {
 public:
  explicit ResolvingFor(Driver& driver);
  ResolvingFor(const ResolvingFor&) = delete;
  ResolvingFor& operator=(const ResolvingFor&) = delete;
  ~ResolvingFor();

 private:
  Driver* outer_;
};

// Makes waits on the calling thread errors from now on.
void become_completion_thread();

}  // namespace outlive::detail
