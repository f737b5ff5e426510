#pragma once

#include <atomic>
#include <mutex>

#include "actor/actor.hpp"
#include "device/memory.hpp"
#include "device/scheduler.hpp"
#include "device/telemetry.hpp"

namespace outlive::detail {
namespace journal {
class Writer;
}

// Records a device's work. A submit only copies the job's commands; a thread of the journal's own
// reads its uploads and calls the sink. Any thread may call.
class Journal {
 public:
  Journal(const Memory& memory, const Telemetry& telemetry, const DeviceOptions& options);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  void begin(std::shared_ptr<Driver> device);
  void stop(Clock::time_point limit);

  // As the scheduler's, and in its order.
  bool admit(WorkPointer& work, Scheduler& scheduler);
  void ended(const Work& work);

  bool has_room() const;
  void catch_up() const;
  void flush() const;  // The same, but it throws the sink's error.

 private:
  void post(std::function<void()> write, std::function<void()> release = {});

  const Telemetry& telemetry_;
  const DeviceOptions& options_;
  std::unique_ptr<journal::Writer> writer_;
  std::weak_ptr<Driver> device_;
  std::mutex order_;
  std::int64_t jobs_ = 0;
  std::atomic<std::uint64_t> posted_{0};
  std::atomic<std::uint64_t> written_{0};
  std::atomic<std::uint64_t> flushed_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> failed_{false};
  std::optional<Error> failure_;
  Actor thread_{"outlive-journal", Actor::unbounded};
};

}  // namespace outlive::detail
