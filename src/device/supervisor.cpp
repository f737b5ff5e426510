#include "device/supervisor.hpp"

#include "actor/actor.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

// Waking this thread would cost each submit a system call, so it parks only after a quiet spell.
constexpr Clock::duration quiet_before_parking = 20ms;

// How long one call for attention keeps it spinning.
constexpr Clock::duration max_spin = 200us;

constexpr Clock::duration measure_interval = 100ms;

}  // namespace

Error closed_error() { return {ErrorKind::closed, "the device is closed"}; }

Supervisor::Supervisor(const Boot& boot, Parts parts)
    : parts_(std::move(parts)),
      spin_(std::min<Clock::duration>(boot.spin, max_spin)),
      crew_(boot, parts_.options, parts_.inventory) {}

void Supervisor::start() {
  std::future<void> started = started_.value().get_future();
  thread_ = std::thread([this] { run(); });
  wait_interruptibly([&](auto end) { return started.wait_until(end) == std::future_status::ready; },
                     never);
  started.get();
}

void Supervisor::stop() {
  stopping_ = true;
  parts_.doorbell.ring();
  if (thread_.joinable()) thread_.join();
}

void Supervisor::attend() {
  if (!attention_.exchange(true) && !spinning_) parts_.doorbell.ring();
}

void Supervisor::report(const Error& refusal) {
  if (!parts_.options.supervision.decider) return;
  const std::scoped_lock lock(mutex_);
  refusals_.push_back(refusal);
  parts_.doorbell.ring();
}

void Supervisor::evict(std::uint64_t generation, const Error& cause) {
  const std::scoped_lock lock(mutex_);
  evictions_.emplace(generation, cause);
  parts_.doorbell.ring();
}

std::int64_t Supervisor::free_memory() {
  if (!measure_.exchange(true)) parts_.doorbell.ring();
  return free_memory_;
}

void Supervisor::await_release(std::uint64_t version) const {
  nap_until([&] { return settled_ >= version; }, after(2s));
}

void Supervisor::run() {
  name_this_thread("outlive-watch");
  while (!finished_) {
    try {
      stopping_ ? finish(closed_error()) : step();
    } catch (const std::exception& error) {
      finish({ErrorKind::device_failed, text("the device has failed: {}", error.what())});
    }
    publish();
    if (!finished_) rest();
  }
  crew_.disband();
  parts_.inventory.close();
  settled_ = UINT64_MAX;
}

void Supervisor::step() {
  if (WorkerLink* worker = crew_.serving()) {
    if (const auto loss = worker->listen()) {
      lose_worker(*loss);
      // The failover, and those who wait on it, come before the chores.
      promote();
      publish();
    } else {
      parts_.scheduler.update(worker->readiness());
    }
  }
  if (finished_) return;
  const auto now = Clock::now();
  crew_.tend(now);
  promote();
  parts_.scheduler.collect();
  if (const auto overdue = parts_.scheduler.keep_time(now)) lose_worker(*overdue);
  hear_reports();
  if (const auto& failure = crew_.failure()) finish(*failure);

  if (const WorkerLink* worker = crew_.serving()) {
    free_memory_ = worker->free_memory();
    if (measure_ && now - last_measured_ >= measure_interval) {
      worker->measure();
      last_measured_ = now;
      measure_ = false;
    }
  }
  settled_ = crew_.settled();
}

void Supervisor::hear_reports() {
  std::unique_lock lock(mutex_);
  const std::vector<Error> refusals = std::exchange(refusals_, {});
  const auto evictions = std::exchange(evictions_, {});
  lock.unlock();
  if (const auto found = evictions.find(health_.generation);
      found != evictions.end() && !finished_ && crew_.serving() != nullptr) {
    lose_worker({found->second});
  }
  for (const Error& refusal : refusals) {
    const Directive directive = finished_ ? Directive::resume : decide(refusal);
    if (directive == Directive::resume || crew_.serving() == nullptr) continue;
    lose_worker(
        {{ErrorKind::device_lost, text("the decider ended the worker after: {}", refusal.what())}},
        directive);
  }
}

void Supervisor::lose_worker(const Loss& loss, std::optional<Directive> decided) {
  health_.last_error_time = Clock::now();
  parts_.scheduler.suspend();
  health_.last_error = loss.cause;
  health_.state = DeviceState::restarting;
  health_.worker_pid = 0;
  ++health_.generation;
  // A kernel's fault, a passed limit and a decider's wish say nothing against the device.
  crew_.dismiss(loss, /*planned=*/decided || loss.cause.kind() != ErrorKind::device_lost);

  std::optional<Error> end = crew_.failure();
  switch (decided ? *decided : decide(loss.cause)) {
    case Directive::resume:
    case Directive::restart: break;
    case Directive::stop:
      end = {ErrorKind::closed,
             text("the device was closed by its decider: {}", loss.cause.what())};
      break;
    case Directive::escalate:
      end = {ErrorKind::device_failed,
             text("the device has failed, as its decider escalated: {}", loss.cause.what())};
      break;
  }
  // Health first, so that whoever a future wakes sees the state that goes with it.
  if (end) {
    announce_end(*end);
  } else {
    parts_.monitor.set(health_);
  }
  parts_.scheduler.detach(loss);
  if (end) finish(*end);
}

void Supervisor::promote() {
  if (finished_ || !crew_.promote()) return;
  const WorkerLink& worker = *crew_.serving();
  free_memory_ = worker.free_memory();
  health_.state = DeviceState::ready;
  health_.worker_pid = worker.pid();
  health_.warm_spares = crew_.warm_spares();
  parts_.monitor.set(health_);
  parts_.scheduler.attach(worker.channel(), worker.bases(), worker.readiness());
  last_activity_ = Clock::now();
  if (auto started = std::exchange(started_, std::nullopt)) started->set_value();
}

void Supervisor::announce_end(const Error& error) {
  health_.state = error.kind() == ErrorKind::closed ? DeviceState::closed : DeviceState::failed;
  health_.worker_pid = 0;
  health_.warm_spares = 0;
  if (!stopping_) {
    health_.last_error = error;
    health_.last_error_time = Clock::now();
  }
  parts_.scheduler.refuse_more(error);
  parts_.monitor.set(health_);
}

void Supervisor::finish(const Error& error) {
  if (std::exchange(finished_, true)) return;
  announce_end(error);
  parts_.scheduler.end(error);
  if (auto started = std::exchange(started_, std::nullopt)) {
    started->set_exception(std::make_exception_ptr(error));
  }
}

Directive Supervisor::decide(const Error& error) const {
  const auto& decider = parts_.options.supervision.decider;
  try {
    return decider ? decider(error) : Directive::resume;
  } catch (...) {
    return Directive::escalate;
  }
}

void Supervisor::publish() {
  health_.warm_spares = finished_ ? 0 : crew_.warm_spares();
  parts_.monitor.set(health_);
  if (parts_.settle()) last_activity_ = Clock::now();
}

// A device cannot wake a thread without the driver, so unfinished jobs are looked at between naps.
void Supervisor::rest() {
  const auto start = Clock::now();
  if (attention_.exchange(false)) {
    last_activity_ = start;
    spin_until_ = start + spin_;
  }
  Clock::time_point wake = start + nap_after(start - last_activity_);
  if (start < spin_until_) {
    spinning_ = true;
    Scheduler::Lookout lookout(parts_.scheduler);
    for (auto now = start; now < spin_until_; now = Clock::now()) {
      if (lookout.sees_news()) {
        parts_.scheduler.collect();
        parts_.settle();
      }
      spin_once(now - start);
    }
    spinning_ = false;
    wake = start;
  } else if (start - last_activity_ >= quiet_before_parking && parts_.scheduler.park()) {
    wake = measure_ && crew_.serving() != nullptr ? last_measured_ + measure_interval : never;
  }

  watched_.assign(1, parts_.doorbell.watched());
  crew_.add_watched(watched_);
  poll_until(watched_, std::min(wake, crew_.next_duty()));
  if (watched_.front().revents != 0) {
    parts_.doorbell.clear();
    last_activity_ = Clock::now();
  }
}

}  // namespace outlive::detail
