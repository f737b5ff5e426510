#include "device/crew.hpp"

#include <algorithm>

#include "core/format.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

// A killed CUDA process is reaped within half a second. One that is not by this time is stuck.
constexpr Clock::duration reap_limit = 20s;
constexpr Clock::duration reap_limit_at_close = 3s;

}  // namespace

Crew::Crew(const Boot& boot, const DeviceOptions& options, Inventory& inventory)
    : boot_(boot),
      options_(options),
      inventory_(inventory),
      budget_(options.supervision.max_restarts, options.supervision.restart_window),
      backoff_(options.supervision.first_backoff, options.supervision.max_backoff) {}

bool Crew::promote() {
  // Memory that a lost worker may still store into cannot be used again.
  if (serving_ || failure_ || std::ranges::any_of(leaving_, &Leaving::may_store)) return false;
  const auto best = std::ranges::max_element(spares_, {}, [&](const auto& spare) {
    return std::pair(spare->greeted(), spare->warm(inventory_));
  });
  if (best == spares_.end() || !(*best)->greeted()) return false;
  serving_ = std::move(*best);
  spares_.erase(best);
  has_served_ = true;
  return true;
}

void Crew::dismiss(const Loss& loss, bool planned) {
  const auto now = Clock::now();
  const bool harmless = loss.stopped && loss.cause.kind() == ErrorKind::fault;
  serving_->kill();
  leaving_.push_back({std::move(serving_), now + reap_limit, !harmless});
  next_start_ = backoff_.fail(now);
  if (options_.isolation == Isolation::in_process) {
    failure_ = {ErrorKind::device_failed,
                text("the device has failed, since a worker in the caller's own process cannot be "
                     "replaced (process isolation would survive this): {}",
                     loss.cause.what())};
  } else if (!planned && !budget_.draw(now)) {
    failure_ = over_budget(loss.cause);
  }
}

void Crew::tend(Clock::time_point now) {
  reap(now);
  std::erase_if(spares_, [&](std::unique_ptr<WorkerLink>& spare) {
    auto loss = spare->listen();
    if (!loss && spare->start_limit() <= now) {
      loss =
          Loss{{ErrorKind::device_lost, text("worker {} did not start within {} ms", spare->pid(),
                                             options_.supervision.start_timeout.count())}};
    }
    if (!loss) return false;
    spare->kill();
    leaving_.push_back({std::move(spare), now + reap_limit, false});
    lose_spare(loss->cause, now);
    return true;
  });

  while (!failure_ && vacancies() > 0 && now >= next_start_) {
    try {
      spares_.push_back(std::make_unique<WorkerLink>(
          boot_, options_.isolation, after(options_.supervision.start_timeout, now)));
    } catch (const std::exception&) {
      lose_spare(Error::current(), now);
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

std::size_t Crew::vacancies() const {
  const int spares = options_.isolation == Isolation::process ? options_.spares : 0;
  return static_cast<std::size_t>(
      std::max<std::ptrdiff_t>(0, spares + (serving_ ? 0 : 1) - std::ssize(spares_)));
}

void Crew::lose_spare(const Error& cause, Clock::time_point now) {
  next_start_ = backoff_.fail(now);
  if (failure_) return;
  if (!has_served_) {
    failure_ = {ErrorKind::unavailable, text("a worker did not start: {}", cause.what())};
  } else if (!budget_.draw(now)) {
    // A worker that serves is not given up for want of a spare.
    if (!serving_) failure_ = over_budget(cause);
    next_start_ = budget_.refill_time();
  }
}

void Crew::reap(Clock::time_point now) {
  std::erase_if(leaving_, [&](Leaving& leaving) {
    if (leaving.link->gone()) return true;
    if (leaving.may_store && leaving.limit <= now && !failure_) {
      failure_ = {ErrorKind::device_failed,
                  text("the device has failed: worker {} was killed but has not ended, and may "
                       "still write to its memory",
                       leaving.link->pid())};
    }
    return false;
  });
}

Error Crew::over_budget(const Error& cause) const {
  return {ErrorKind::device_failed,
          text("the device has failed: it used up its {} restarts in {} ms; last, {}",
               options_.supervision.max_restarts, options_.supervision.restart_window.count(),
               cause.what())};
}

int Crew::warm_spares() const {
  return static_cast<int>(
      std::ranges::count_if(spares_, [&](const auto& spare) { return spare->warm(inventory_); }));
}

std::uint64_t Crew::settled() const {
  if (!leaving_.empty()) return 0;
  std::uint64_t version = serving_ ? serving_->readiness().version : inventory_.latest();
  for (const auto& spare : spares_) {
    if (spare->greeted()) version = std::min(version, spare->readiness().version);
  }
  return version;
}

void Crew::add_watched(std::vector<pollfd>& files) const {
  if (serving_) files.push_back(serving_->watched());
  for (const auto& spare : spares_) files.push_back(spare->watched());
}

Clock::time_point Crew::next_duty() const {
  Clock::time_point next = vacancies() > 0 ? next_start_ : never;
  for (const auto& spare : spares_) next = std::min(next, spare->next_duty());
  if (serving_) next = std::min(next, serving_->next_duty());
  return leaving_.empty() ? next : std::min(next, after(500us));
}

void Crew::disband() {
  if (serving_) spares_.push_back(std::move(serving_));
  for (Leaving& leaving : leaving_) spares_.push_back(std::move(leaving.link));
  leaving_.clear();
  for (const auto& link : spares_) link->kill();
  nap_until([&] { return std::ranges::all_of(spares_, &WorkerLink::gone); },
            after(reap_limit_at_close));
  spares_.clear();
}

}  // namespace outlive::detail
