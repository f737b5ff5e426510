#include "device/telemetry.hpp"

#include <cstdio>

#include "backend/nvtx.hpp"
#include "core/format.hpp"

namespace outlive::detail {

using Level = LogEntry::Level;

void Telemetry::Histogram::add(std::chrono::duration<double> time) {
  ++counts[std::ranges::lower_bound(bounds, time.count()) - bounds.begin()];
  sum += time.count();
}

Telemetry::Telemetry(Driver& driver, const DeviceOptions& options)
    : driver_(driver),
      wanted_(options.observation),
      label_(options.label),
      log_(std::make_shared<const std::function<void(const LogEntry&)>>(wanted_.log)),
      follows_jobs_(wanted_.latency || wanted_.trace > 0 || wanted_.nvtx) {}

void Telemetry::submitted(Work& work) const {
  work.traced = wanted_.trace > 0;
  if (wanted_.nvtx) work.range = nvtx::begin(work.title());
}

void Telemetry::withdrawn(Work& work) {
  if (work.range != 0) nvtx::end(std::exchange(work.range, 0));
}

void Telemetry::ended(Work& work) {
  withdrawn(work);
  const auto now = Clock::now();
  std::optional<Error> error;
  if (work.failure) error = work.failure->error;
  if (error && wanted_.log)
    log(Level::warning, text("a job failed ({}): {}", work.title(), error->what()));
  const std::scoped_lock lock(mutex_);
  if (error) ++counts_.failed_jobs[static_cast<std::size_t>(error->kind())];
  if (wanted_.latency) counts_.latency.add(now - work.submitted);
  if (work.traced)
    keep({work.title(), error, work.submitted, now, work.stamps, work.route.use.lane});
}

void Telemetry::changed(const Health& health) {
  std::unique_lock lock(mutex_);
  const bool lost = std::exchange(generation_, health.generation) != health.generation;
  if (lost) {
    ++counts_.lost_workers[static_cast<std::size_t>(health.last_error->kind())];
    keep({.title = text("worker {} lost", health.generation - 1),
          .error = health.last_error,
          .ended = health.last_error_time});
  }
  lock.unlock();
  const bool failed = health.state == DeviceState::failed;
  const bool stalled = health.state == DeviceState::stalled;
  std::string message = text("{} in generation {}", health.state, health.generation);
  if (lost || failed) message += text(": {}", health.last_error->what());
  if (stalled) {
    message += text(": the oldest job ({}) was submitted {:.0f} ms ago", health.oldest_job_label,
                    in_milliseconds(health.oldest_job_age));
  }
  log(failed ? Level::error : lost || stalled ? Level::warning : Level::info, std::move(message));
}

void Telemetry::ran_out(const std::string& message) {
  log(Level::warning, message);
  const std::scoped_lock lock(mutex_);
  ++counts_.out_of_memory;
}

void Telemetry::log(Level level, std::string message) const {
  if (!wanted_.log) return;
  driver_.post([callback = log_, entry = LogEntry{level, label_, std::move(message)}] {
    try {
      (*callback)(entry);
    } catch (...) {
      return;  // It must not end the completion thread.
    }
  });
}

void Telemetry::warn(const std::string& message) const {
  if (wanted_.log) return log(Level::warning, message);
  std::fputs(text("outlive: warning: {}\n", message).c_str(), stderr);
}

void Telemetry::keep(Event event) {
  events_.push_back(std::move(event));
  if (std::ssize(events_) > wanted_.trace) events_.pop_front();
}

Telemetry::Counts Telemetry::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

std::deque<Telemetry::Event> Telemetry::events() const {
  const std::scoped_lock lock(mutex_);
  return events_;
}

}  // namespace outlive::detail
