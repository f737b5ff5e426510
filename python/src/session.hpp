#pragma once

#include <nanobind/stl/unique_ptr.h>

#include <array>
#include <mutex>

#include <outlive/device.hpp>

#include "device/remote.hpp"
#include "futures.hpp"

namespace outlive::python {

// A Device, and what the module keeps for it.
struct Session {
  const Device& device() const { return *open; }

  std::shared_ptr<Device> open;
  std::array<jit::Kernel, static_cast<std::size_t>(DType::boolean) + 1> elementwise{};  // By dtype.
};

// Letting go may wait for the server's process to end.
struct ForkServerHandle {
  std::shared_ptr<std::shared_ptr<detail::ForkServer>> server;
};

std::vector<Device> devices_of(const std::vector<const Session*>& sessions);

// The fields of Python's `Load`.
Record load_record(const Load& load);

// A job that Python is filling. Threads may share one, since they may share a context.
struct Draft {
  template <class Guard = Unlocked>
  auto change(const auto& call) {
    const Guard guard;
    const std::scoped_lock lock(mutex);
    return call(job);
  }

  bool recording = false;        // It becomes a graph.
  std::recursive_mutex mutex{};  // A signal's handler may add to it during a wait for staging.
  Job job{};
};

// Has `add(Job&)` add to `draft` or, without one, to a job that is submitted at once.
void issue(const Session& session, Draft* draft, const auto& add) {
  if (draft != nullptr) return draft->change(add);
  Job job;
  add(job);
  const Interruptible guard;
  session.device().submit(std::move(job));
}

// For a command to overwrite. What a graph writes can be read before any launch, so it is zeroed.
View allocate(const Session& session, const Draft* draft, DType dtype, const Shape& shape);

}  // namespace outlive::python
