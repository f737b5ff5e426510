#pragma once

#include <deque>
#include <mutex>

#include "device/work.hpp"

namespace outlive::detail {

// What has happened on a device, for its metrics, its trace and its log. Any thread may call.
class Telemetry {
 public:
  struct Histogram {
    // In seconds: 1, 2.5 and 5 times each power of ten, from 10 us to 10 s.
    static constexpr std::array bounds{1e-5,   2.5e-5, 5e-5, 1e-4,   2.5e-4, 5e-4, 1e-3,
                                       2.5e-3, 5e-3,   1e-2, 2.5e-2, 5e-2,   0.1,  0.25,
                                       0.5,    1.0,    2.5,  5.0,    10.0};

    void add(std::chrono::duration<double> time);

    std::array<std::uint64_t, bounds.size() + 1> counts{};
    double sum = 0;
  };

  struct Counts {
    std::uint64_t out_of_memory = 0;
    std::array<std::uint64_t, error_kind_count> failed_jobs{};
    std::array<std::uint64_t, error_kind_count> lost_workers{};
    Histogram latency;
  };

  // The end of a job, or the loss of a worker.
  struct Event {
    std::string title{};
    std::optional<Error> error{};
    std::optional<Clock::time_point> submitted{};  // Only a job has it.
    Clock::time_point ended{};
    std::optional<std::array<std::uint64_t, 2>> stamps{};
    std::size_t lane = 0;
  };

  Telemetry(Driver& driver, const DeviceOptions& options);

  // If not, it need hear only of those that fail.
  bool follows_jobs() const { return follows_jobs_; }

  void submitted(Work& work) const;
  static void withdrawn(Work& work);
  void ended(Work& work);

  void changed(const Health& health);
  void ran_out(const std::string& message);
  void log(LogEntry::Level level, std::string message) const;

  // For what the user must hear of. Without a log it goes to standard error.
  void warn(const std::string& message) const;

  Counts counts() const;
  std::deque<Event> events() const;

 private:
  void keep(Event event);

  Driver& driver_;
  const Observation& wanted_;
  const std::string& label_;
  std::shared_ptr<const std::function<void(const LogEntry&)>> log_;  // An entry may outlive this.
  const bool follows_jobs_;
  mutable std::mutex mutex_;
  Counts counts_;
  std::deque<Event> events_;
  std::uint64_t generation_ = 0;
};

}  // namespace outlive::detail
