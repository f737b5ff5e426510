#include "device/worker_pool.hpp"

#include <algorithm>

#include "core/format.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

// A killed CUDA process is reaped within half a second. One that is not by this time is stuck.
constexpr Clock::duration reap_limit = 20s;
constexpr Clock::duration reap_limit_at_close = 3s;

}  // namespace

WorkerPool::WorkerPool(const Boot& boot, const DeviceOptions& options, Inventory& inventory,
                       std::shared_ptr<ForkServer> fork_server)
    : boot_(boot),
      options_(options),
      inventory_(inventory),
      launcher_(boot.identity, std::move(fork_server)),
      budget_(options.supervision.max_restarts, options.supervision.restart_window),
      backoff_(options.supervision.first_backoff, options.supervision.max_backoff),
      long_backoff_(options.supervision.cool_down,
                    std::max(options.supervision.cool_down, options.supervision.restart_window)) {}

bool WorkerPool::promote() {
  // Memory that a lost worker may still store into cannot be used again.
  if (serving_ || failure_ || std::ranges::any_of(leaving_, &Leaving::may_store)) return false;
  const auto best = std::ranges::max_element(spares_, {}, [&](const auto& spare) {
    return std::pair(spare->can_serve(inventory_), spare->warm(inventory_));
  });
  if (best == spares_.end() || !(*best)->can_serve(inventory_)) return false;
  serving_ = std::move(*best);
  spares_.erase(best);
  has_served_ = true;
  awaits_first_workers_ = false;
  return true;
}

void WorkerPool::dismiss(const Loss& loss, bool draws_on_budget) {
  const auto now = Clock::now();
  // On an exclusive or a crowded device the next worker has to wait for this one's end in any case.
  const bool harmless = loss.stopped && loss.cause.kind() == ErrorKind::fault &&
                        boot_.tenancy != Tenancy::exclusive && !loss.crowds_device;
  serving_->kill();
  leaving_.push_back({std::move(serving_), now + reap_limit, !harmless});
  // Under MPS a fault breaks every client's context, and so may killing a client that runs a
  // kernel.
  if (boot_.tenancy == Tenancy::mps || loss.hardware_error) dismiss_spares(now);
  mps_recovery_limit_ = after(options_.supervision.start_timeout, now);
  next_start_ = backoff_.fail(now);
  if (options_.isolation == Isolation::in_process) {
    failure_ = {ErrorKind::device_failed,
                text("the device has failed, since a worker in the caller's own process cannot be "
                     "replaced (process isolation would survive this): {}",
                     loss.cause.what())};
  } else if (draws_on_budget && !budget_.draw(now)) {
    begin_cool_down(over_budget(loss.cause), now);
  }
}

void WorkerPool::dismiss_spare(std::size_t index, Clock::time_point now) {
  spares_[index]->kill();
  leaving_.push_back({std::move(spares_[index]), now + reap_limit, false});
  spares_.erase(spares_.begin() + static_cast<std::ptrdiff_t>(index));
}

void WorkerPool::dismiss_spares(Clock::time_point now) {
  while (!spares_.empty()) dismiss_spare(0, now);
}

void WorkerPool::begin_cool_down(const std::string& reason, Clock::time_point now) {
  if (cool_down_) return;
  const Clock::time_point end = long_backoff_.fail(now);
  cool_down_ = {{ErrorKind::device_failed, text("the device refuses work for {:.0f} ms, since {}",
                                                in_milliseconds(end - now), reason)},
                end};
}

void WorkerPool::end_cool_down() {
  if (!cool_down_) return;
  next_start_ = std::min(next_start_, Clock::now());
  long_backoff_.cut_short(Clock::now());
  cool_down_.reset();
}

void WorkerPool::tend(Clock::time_point now) {
  if (cool_down_ && cool_down_->end <= now) cool_down_.reset();
  reap(now);
  for (std::size_t i = spares_.size(); i-- > 0;) {
    auto loss = spares_[i]->listen(now);
    if (!loss && spares_[i]->start_limit() <= now) {
      loss = Loss{
          {ErrorKind::device_lost, text("worker {} did not start within {} ms", spares_[i]->pid(),
                                        options_.supervision.start_timeout.count())}};
    }
    if (!loss) continue;
    if (loss->hardware_error && spares_[i]->greeted()) hardware_error_ = loss;
    dismiss_spare(i, now);
    lose_spare(*loss, now);
  }

  while (!failure_ && vacancies() > 0 && now >= next_start_) {
    try {
      spares_.push_back(std::make_unique<WorkerLink>(boot_, options_, launcher_));
    } catch (const std::exception&) {
      lose_spare({Error::current()}, now);
      break;
    }
  }

  std::uint64_t fed_to_all = inventory_.latest();
  const auto feed = [&](WorkerLink& link, bool spare) {
    link.feed(inventory_, spare);
    if (link.greeted()) fed_to_all = std::min(fed_to_all, link.fed());
  };
  if (serving_) feed(*serving_, false);
  for (const auto& spare : spares_) feed(*spare, true);
  inventory_.all_sent(fed_to_all);
}

std::size_t WorkerPool::vacancies() const {
  if (awaits_first_workers_ || (boot_.tenancy == Tenancy::exclusive && !leaving_.empty())) return 0;
  // While MPS recovers it refuses new clients, and one worker is enough to find out when that ends.
  const bool probing = boot_.tenancy == Tenancy::mps && has_served_ && !serving_;
  const int spares = options_.isolation == Isolation::process && !probing ? options_.spares : 0;
  return static_cast<std::size_t>(
      std::max<std::ptrdiff_t>(0, spares + (serving_ ? 0 : 1) - std::ssize(spares_)));
}

void WorkerPool::lose_spare(const Loss& loss, Clock::time_point now) {
  next_start_ = backoff_.fail(now);
  if (failure_) return;
  if (!has_served_) return lose_first_worker(loss);
  // What the other clients of MPS do says nothing against this device.
  if (boot_.tenancy == Tenancy::mps && (serving_ || now < mps_recovery_limit_)) {
    if (serving_ && loss.cause.kind() != ErrorKind::fault) next_start_ = long_backoff_.fail(now);
  } else if (!budget_.draw(now)) {
    // Work is not refused for want of a spare.
    if (!serving_ && spares_.empty()) begin_cool_down(over_budget(loss.cause), now);
    next_start_ = long_backoff_.fail(now);
  }
}

// The open fails only if none of the first workers starts, since there may be no room for them all.
void WorkerPool::lose_first_worker(const Loss& loss) {
  if (!start_error_ || !loss.device_hidden) start_error_ = loss.cause;
  awaits_first_workers_ = !spares_.empty();
  if (awaits_first_workers_) return;
  if (!loss.device_hidden || !launcher_.try_next_device_name()) {
    failure_ = {ErrorKind::unavailable, text("a worker did not start: {}", start_error_->what())};
  }
}

void WorkerPool::reap(Clock::time_point now) {
  std::erase_if(leaving_, [&](Leaving& leaving) {
    if (leaving.link->gone()) return true;
    if (leaving.may_store && leaving.limit <= now) {
      begin_cool_down(
          text("worker {} was killed but has not ended, and may still write to its memory",
               leaving.link->pid()),
          now);
    }
    return false;
  });
}

std::string WorkerPool::over_budget(const Error& cause) const {
  return text("it used up its {} restarts in {} ms; last, {}", options_.supervision.max_restarts,
              options_.supervision.restart_window.count(), cause.what());
}

int WorkerPool::warm_spares() const {
  return static_cast<int>(
      std::ranges::count_if(spares_, [&](const auto& spare) { return spare->warm(inventory_); }));
}

std::uint64_t WorkerPool::settled() const {
  if (!leaving_.empty()) return 0;
  std::uint64_t version = serving_ ? serving_->readiness().version : inventory_.latest();
  for (const auto& spare : spares_) {
    if (spare->greeted()) version = std::min(version, spare->readiness().version);
  }
  return version;
}

void WorkerPool::add_watched(std::vector<pollfd>& files) const {
  if (serving_) std::ranges::copy(serving_->watched(), std::back_inserter(files));
  for (const auto& spare : spares_) std::ranges::copy(spare->watched(), std::back_inserter(files));
}

Clock::time_point WorkerPool::next_duty() const {
  Clock::time_point next = vacancies() > 0 ? next_start_ : never;
  if (cool_down_) next = std::min(next, cool_down_->end);
  for (const auto& spare : spares_)
    next = std::min({next, spare->start_limit(), spare->next_duty()});
  if (serving_) next = std::min(next, serving_->next_duty());
  return leaving_.empty() ? next : std::min(next, after(500us));
}

void WorkerPool::disband() {
  if (serving_) spares_.push_back(std::move(serving_));
  for (Leaving& leaving : leaving_) spares_.push_back(std::move(leaving.link));
  leaving_.clear();
  for (const auto& link : spares_) link->kill();
  nap_until([&] { return std::ranges::all_of(spares_, &WorkerLink::gone); },
            after(reap_limit_at_close));
  spares_.clear();
  launcher_.let_go();
}

}  // namespace outlive::detail
