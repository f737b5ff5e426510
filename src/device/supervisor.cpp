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
constexpr Clock::duration stall_check_interval = 10ms;

// A restart blames a job only if it lasts this much longer, so that it spares a short one.
constexpr Clock::duration restart_grace = 100ms;

}  // namespace

Error closed_error() { return {ErrorKind::closed, "the device is closed"}; }

Supervisor::Supervisor(const Boot& boot, Parts parts)
    : parts_(std::move(parts)),
      spin_(std::min<Clock::duration>(boot.spin, max_spin)),
      workers_allocate_(parts_.fork_server != nullptr),
      workers_(boot, parts_.options, parts_.inventory, std::move(parts_.fork_server)) {}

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

void Supervisor::restart() {
  if (parts_.options.isolation == Isolation::in_process) {
    raise(ErrorKind::unsupported,
          "restart: a worker in the caller's own process cannot be replaced");
  }
  parts_.scheduler.throw_if_refusing();
  const auto running = [this] { return parts_.scheduler.oldest(Clock::now(), false).running; };
  const std::uint64_t generation = parts_.monitor.health().generation;
  const Ticket oldest = running();
  const bool ended =
      oldest == 0 || nap_interruptibly([&] { return running() != oldest; }, after(restart_grace));

  std::unique_lock lock(mutex_);
  restarts_.push_back({generation, ended ? 0 : oldest});
  const std::uint64_t number = ++restarts_asked_;
  lock.unlock();
  parts_.doorbell.ring();
  nap_interruptibly([&] { return restarts_done_ >= number; }, never);
}

Health Supervisor::health() const {
  const std::scoped_lock lock(cooling_);
  Health health = parts_.monitor.health();
  add_oldest_job(health, parts_.scheduler.oldest(Clock::now(), true));
  return health;
}

void Supervisor::add_oldest_job(Health& health, const Scheduler::Oldest& oldest) const {
  health.oldest_job_age = oldest.age;
  health.oldest_job_label = oldest.title;
  if (health.state != DeviceState::ready && health.state != DeviceState::stalled) return;
  const bool stalled = std::chrono::floor<std::chrono::milliseconds>(oldest.waited) >=
                       parts_.options.supervision.stall_after;
  health.state = stalled ? DeviceState::stalled : DeviceState::ready;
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
  workers_.disband();
  parts_.inventory.close();
  settled_ = UINT64_MAX;
  restarts_done_ = UINT64_MAX;
}

void Supervisor::step() {
  if (WorkerLink* worker = workers_.serving()) {
    if (const auto loss = worker->listen()) {
      lose_worker(*loss);
      // The failover, and those who wait on it, come before the chores.
      promote();
      publish();
    } else {
      follow(*worker);
    }
  }
  if (finished_) return;
  const auto now = Clock::now();
  workers_.tend(now);
  if (const auto loss = workers_.take_hardware_error()) {
    workers_.serving() != nullptr ? lose_worker(*loss) : parts_.scheduler.detach(*loss);
    if (finished_) return;
  }
  if (const auto end = follow_cool_down()) return finish(*end);
  promote();
  parts_.scheduler.collect();
  if (const auto overdue = parts_.scheduler.keep_time(now)) lose_worker(*overdue);
  hear_reports();
  if (const auto& failure = workers_.failure()) finish(*failure);

  if (const WorkerLink* worker = workers_.serving()) {
    watch_for_stall(now);
    last_served_ = now;
    free_memory_ = worker->free_memory();
    if (workers_allocate_ && parts_.scheduler.unfinished() > 0) measure_ = true;
    if (measure_ && now - last_measured_ >= measure_interval) {
      worker->measure();
      last_measured_ = now;
      measure_ = false;
    }
  }
  settled_ = workers_.settled();
}

// Tells the scheduler what the worker has. Cached slabs may have taken the room of one that it
// refused, so they go before any job makes it try again.
void Supervisor::follow(WorkerLink& worker) {
  if (const auto refused = worker.take_refused_slabs(); !refused.empty()) {
    for (const std::uint64_t slab : refused) parts_.inventory.note_refusal(slab);
    parts_.release_unused();
    awaited_version_ = parts_.inventory.latest();
  }
  if (worker.readiness().version >= awaited_version_) parts_.scheduler.update(worker.readiness());
}

// Watchers are told of the oldest job only where it has stalled the device.
void Supervisor::watch_for_stall(Clock::time_point now) {
  if (now - last_stall_check_ < stall_check_interval) return;
  last_stall_check_ = now;
  Health checked = {.state = health_.state};
  add_oldest_job(checked, parts_.scheduler.oldest(now, false));
  if (checked.state == health_.state) return;
  add_oldest_job(health_, checked.state == DeviceState::stalled ? parts_.scheduler.oldest(now, true)
                                                                : Scheduler::Oldest());
}

// Has the health and the scheduler follow the cool-down's beginning or end. Returns the device's
// end, if the decider wants that instead.
std::optional<Error> Supervisor::follow_cool_down() {
  const std::optional<WorkerPool::CoolDown>& cool_down = workers_.cool_down();
  if (health_.retry_time == (cool_down ? std::optional(cool_down->end) : std::nullopt))
    return std::nullopt;
  if (auto end = cool_down ? ending(decide(cool_down->error), cool_down->error) : std::nullopt)
    return end;
  const std::scoped_lock lock(cooling_);
  if (cool_down) {
    // A read waits for a worker, but not for ever.
    const bool hopeful =
        Clock::now() < after(parts_.options.supervision.start_timeout, last_served_);
    parts_.scheduler.set_cool_down({{cool_down->error, hopeful}});
    health_.state = DeviceState::failed;
    health_.retry_time = cool_down->end;
    health_.last_error = cool_down->error;
    health_.last_error_time = Clock::now();
  } else {
    parts_.scheduler.set_cool_down(std::nullopt);
    health_.state = workers_.serving() != nullptr ? DeviceState::ready : DeviceState::restarting;
    health_.retry_time.reset();
  }
  parts_.monitor.set(health_);
  parts_.scheduler.refuse_queued();
  return std::nullopt;
}

void Supervisor::carry_out(const Restart& restart) {
  if (workers_.cool_down()) {
    workers_.end_cool_down();
    follow_cool_down();
  } else if (restart.generation == health_.generation && workers_.serving() != nullptr) {
    const Error cause =
        restart.overdue != 0
            ? Error(ErrorKind::timeout, "the device was restarted while a job kept it waiting")
            : Error(ErrorKind::device_lost, "the device was restarted");
    lose_worker({.cause = cause, .overdue = restart.overdue}, Directive::restart);
  }
}

void Supervisor::hear_reports() {
  std::unique_lock lock(mutex_);
  const std::vector<Error> refusals = std::exchange(refusals_, {});
  const auto evictions = std::exchange(evictions_, {});
  const std::vector<Restart> restarts = std::exchange(restarts_, {});
  lock.unlock();
  for (const Restart& restart : restarts) {
    if (!finished_) carry_out(restart);
    ++restarts_done_;
  }
  if (const auto found = evictions.find(health_.generation);
      found != evictions.end() && !finished_ && workers_.serving() != nullptr) {
    lose_worker({found->second});
  }
  for (const Error& refusal : refusals) {
    const Directive directive = finished_ ? Directive::resume : decide(refusal);
    if (directive == Directive::resume || workers_.serving() == nullptr) continue;
    lose_worker(
        {{ErrorKind::device_lost, text("the decider ended the worker after: {}", refusal.what())}},
        directive);
  }
}

void Supervisor::lose_worker(Loss loss, std::optional<Directive> decided) {
  last_served_ = health_.last_error_time = Clock::now();
  parts_.scheduler.suspend();
  if (loss.overdue != 0) workers_.serving()->ask_for_stack();
  loss.stack = workers_.serving()->stack();
  // The worker holds at most what is neither free nor in a slab, and the next may want as much.
  loss.crowds_device =
      workers_allocate_ && 2 * workers_.serving()->free_memory() < parts_.memory_outside_slabs();
  health_.last_error = loss.cause;
  if (!health_.retry_time) health_.state = DeviceState::restarting;
  add_oldest_job(health_, {});
  health_.worker_pid = 0;
  ++health_.generation;
  // A kernel's fault, a passed limit and a wish of the caller's say nothing against the device.
  const bool unexplained = !decided && loss.cause.kind() == ErrorKind::device_lost;
  workers_.dismiss(loss, unexplained && parts_.scheduler.draw_on_budget());

  std::optional<Error> end = ending(decided ? *decided : decide(loss.cause), loss.cause);
  if (!end) end = workers_.failure();
  if (!end) end = follow_cool_down();
  // Health first, so that whoever a future wakes sees the state that goes with it.
  if (end) {
    announce_end(*end);
  } else {
    parts_.monitor.set(health_);
  }
  parts_.scheduler.detach(loss);
  parts_.scheduler.refuse_queued();
  if (end) finish(*end);
}

std::optional<Error> Supervisor::ending(Directive directive, const Error& cause) {
  switch (directive) {
    case Directive::resume:
    case Directive::restart: break;
    case Directive::stop:
      return Error(ErrorKind::closed,
                   text("the device was closed by its decider: {}", cause.what()));
    case Directive::escalate:
      return Error(ErrorKind::device_failed,
                   text("the device has failed, as its decider escalated: {}", cause.what()));
  }
  return std::nullopt;
}

void Supervisor::promote() {
  if (finished_ || !workers_.promote()) return;
  const WorkerLink& worker = *workers_.serving();
  free_memory_ = worker.free_memory();
  if (!health_.retry_time) health_.state = DeviceState::ready;
  health_.worker_pid = worker.pid();
  health_.warm_spares = workers_.warm_spares();
  parts_.monitor.set(health_);
  parts_.scheduler.attach(worker.channel(), worker.bases(), worker.readiness(), worker.answers());
  last_activity_ = Clock::now();
  if (auto started = std::exchange(started_, std::nullopt)) started->set_value();
}

void Supervisor::announce_end(const Error& error) {
  health_.state = error.kind() == ErrorKind::closed ? DeviceState::closed : DeviceState::failed;
  health_.worker_pid = 0;
  health_.warm_spares = 0;
  health_.retry_time.reset();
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
  health_.warm_spares = finished_ ? 0 : workers_.warm_spares();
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
  } else if (start - last_activity_ >= quiet_before_parking &&
             health_.state != DeviceState::stalled && parts_.scheduler.park()) {
    wake = measure_ && workers_.serving() != nullptr ? last_measured_ + measure_interval : never;
  }

  watched_.assign(1, parts_.doorbell.watched());
  workers_.add_watched(watched_);
  poll_until(watched_, std::min(wake, workers_.next_duty()));
  if (watched_.front().revents != 0) {
    parts_.doorbell.clear();
    last_activity_ = Clock::now();
  }
}

}  // namespace outlive::detail
