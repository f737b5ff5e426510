#include "service/batch_request.hpp"

#include "core/format.hpp"

namespace outlive::detail {

DeadlineTimer::DeadlineTimer(std::shared_ptr<Driver> driver, std::chrono::nanoseconds limit)
    : driver_(std::move(driver)), limit_(limit) {
  thread_.post([this] { run(); });
}

DeadlineTimer::~DeadlineTimer() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_one();
}

void DeadlineTimer::watch(const std::shared_ptr<BatchRequest>& request) {
  const std::scoped_lock lock(mutex_);
  // Otherwise the thread sleeps until an earlier deadline, and will find this one then.
  if (entries_.empty()) changed_.notify_one();
  while (!entries_.empty() && entries_.front().request.expired()) entries_.pop_front();
  entries_.push_back({after(limit_, request->arrival), request});
}

void DeadlineTimer::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const Clock::time_point next = entries_.empty() ? never : entries_.front().deadline;
    if (Clock::now() < next) {
      changed_.wait_until(lock, next);
      continue;
    }
    const std::weak_ptr<BatchRequest> due = std::move(entries_.front().request);
    entries_.pop_front();
    lock.unlock();
    if (const auto request = due.lock(); request && !request->resolved()) expire(*request);
    lock.lock();
  }
}

void DeadlineTimer::expire(const BatchRequest& request) const {
  const ResolvingFor resolving(*driver_);
  const bool sent = request.sent;
  request.promise.fail(
      {ErrorKind::deadline_exceeded,
       text("Batcher: the request's deadline of {:.4g} ms passed {}", in_milliseconds(limit_),
            sent ? "after its batch was submitted" : "while it was queued"),
       sent});
}

}  // namespace outlive::detail
