#pragma once

#include <nanobind/stl/unique_ptr.h>

#include <mutex>

#include <outlive/device.hpp>

#include "device/remote.hpp"
#include "futures.hpp"
#include "plan/job_launcher.hpp"

namespace outlive::python {

// A Device, and what the module keeps for it.
struct Session {
  const Device& device() const { return *open; }

  std::shared_ptr<Device> open;
};

// Letting go may wait for the server's process to end.
struct ForkServerHandle {
  std::shared_ptr<std::shared_ptr<detail::ForkServer>> server;
};

std::vector<Device> devices_of(const std::vector<const Session*>& sessions);

template <class... Fields>
Record record_of(Fields&&... fields) {
  return nb::borrow<nb::dict>(
      nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(std::forward<Fields>(fields)...));
}

// Says whether the entry is there to be read. One that is None leaves `field` as it is.
template <class T>
bool read_field(const Record& given, const char* name, T& field) {
  const nb::object value = given[name];
  if (!value.is_none() && !nb::try_cast(value, field))
    throw nb::type_error((name + (" cannot be " + std::string(nb::repr(value).c_str()))).c_str());
  return !value.is_none();
}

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

// The same for `launch(JobLauncher&)`, which may wait for a compiler. The first of these two is for
// a caller that is Interruptible already.
void launch_unlocked(const Session& session, Draft* draft, const auto& launch) {
  const auto add = [&](Job& job) {
    detail::JobLauncher launcher(session.device(), job);
    launch(launcher);
  };
  if (draft != nullptr) {
    const std::scoped_lock lock(draft->mutex);
    return add(draft->job);
  }
  Job job;
  add(job);
  session.device().submit(std::move(job));
}

void launch(const Session& session, Draft* draft, const auto& add) {
  const Interruptible guard;
  launch_unlocked(session, draft, add);
}

// For a command to overwrite. What a graph writes can be read before any launch, so it is zeroed.
// The second is for a caller that is Interruptible already.
View allocate(const Session& session, const Draft* draft, DType dtype, const Shape& shape);
View allocate_unlocked(const Session& session, const Draft* draft, DType dtype, const Shape& shape);

}  // namespace outlive::python
