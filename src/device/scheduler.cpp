#include "device/scheduler.hpp"

#include "command/graph/wire.hpp"
#include "core/format.hpp"
#include "device/answers.hpp"
#include "device/brief_lock.hpp"
#include "device/recovery.hpp"
#include "device/remote.hpp"

namespace outlive::detail {
namespace {

// It covers the neighbours' own restarts. One that is always busy must not stop this device for
// long.
constexpr std::chrono::seconds max_wait_for_turn{5};

Error as_of(const Work& work, const Error& error) {
  return {error.kind(), error.what(), work.attempts > 0};
}

Error late(const Work& work) {
  return {ErrorKind::deadline_exceeded,
          text("the job's deadline of {:.4g} ms passed {}",
               in_milliseconds(work.options.deadline.value_or(Clock::duration())),
               work.attempts > 0 ? "after it was sent to the worker" : "while it was queued"),
          work.attempts > 0};
}

// Reading a snapshot is a copy and a download. Python reads booleans through a cast.
bool only_reads_out(const Program& program) {
  bool only = !program.bytes().empty();
  for_each_command(program.bytes(), [&](Opcode opcode, const Reader& /*fields*/) {
    only = only && (opcode == Opcode::download || opcode == Opcode::copy ||
                    opcode == Opcode::cast || opcode == Opcode::touch);
  });
  return only;
}

}  // namespace

std::optional<Error> Scheduler::refusal_in_cool_down(const Work& work) const {
  // A sealed buffer that missed its contents could never get them again.
  if (!cool_down_ || work.program.filling() != nullptr ||
      (cool_down_->serves_reads && only_reads_out(work.program)))
    return std::nullopt;
  return as_of(work, cool_down_->error);
}

bool Scheduler::admit(WorkPointer& work) {
  const bool expired = work->deadline != never && work->deadline <= Clock::now();
  const auto lock = lock_briefly(mutex_);
  if (refusal_) {
    outcomes_.fail(*work, Failure(as_of(*work, *refusal_)));
    outcomes_.ended.push_back(std::move(work));
    has_outcomes_ = true;
    return true;
  }
  if (const auto refusal = refusal_in_cool_down(*work)) {
    outcomes_.fail(*work, Failure(*refusal));
  } else if (expired) {
    outcomes_.fail(*work, Failure(late(*work)));
  } else if (unfinished_ >= queue_limit_) {
    return false;
  } else if (work->deadline != never) {
    deadlines_.emplace(work->deadline, work.get());
  }
  count_writes(work->program);
  backlog_.push(std::move(work));
  advance();
  if (std::exchange(parked_, false)) supervisor_.ring();
  return true;
}

bool Scheduler::wait_for_room(Clock::time_point limit) {
  std::unique_lock lock(mutex_);
  return room_.wait_until(lock, limit, [&] { return refusal_ || unfinished_ < queue_limit_; });
}

void Scheduler::collect() {
  const auto lock = lock_briefly(mutex_);
  retire_finished();
  backlog_.rescan();
  advance();
}

// Jobs that share bytes retire in the order of submission, so judging each one here gives what
// running them one at a time would have given, though the device has run ahead.
void Scheduler::retire_finished() {
  if (!flight_) return;
  while (auto landed = flight_->next_finished()) {
    Work& work = *landed->work;
    if (answers_ && work.program.has_remote_call()) {
      landed->refusal =
          take_answer(*flight_->channel(), *answers_, work, std::move(landed->refusal));
      if (work.answer) tally_.bytes_downloaded += work.answer->contents.size();
    }
    if (const auto bad = validity_.check(work.program)) {
      outcomes_.fail(work, {as_of(work, bad->failure.error), bad->failure.for_readers});
    } else if (landed->refusal) {
      outcomes_.fail(work, Failure(*landed->refusal));
      outcomes_.refusals.push_back(*landed->refusal);
    }
    if (work.failure) {
      validity_.damage_outputs(work.program, work.failure->for_readers);
    } else {
      validity_.heal_outputs(work.program);
      count_served(work.program);
      if (work.elapsed) ++tally_.served[static_cast<std::size_t>(Opcode::time)];
      if (work.swapped[0]) work.swapped[0]->take_contents(*work.swapped[1]);
    }
    outcomes_.ended.push_back(std::move(landed->work));
  }
}

void Scheduler::count_served(const Program& program) {
  for_each_nested(program.bytes(),
                  [&](Opcode opcode) { ++tally_.served[static_cast<std::size_t>(opcode)]; });
  for (const Operand& operand : program.operands()) {
    if (!on_host(operand.allocation().placement)) continue;
    (reads(operand.access) ? tally_.bytes_uploaded : tally_.bytes_downloaded) +=
        static_cast<std::uint64_t>(operand.hull.end - operand.hull.begin);
  }
}

// Under MPS, second attempts take turns with those of other Devices. Otherwise the culprit's would
// end each of the others' too.
bool Scheduler::has_turn() {
  const Work* next = neighbours_ && flight_->size() == 0 ? backlog_.first() : nullptr;
  if (next == nullptr) return true;
  if (next->attempts > 0 && Clock::now() < turn_limit_) return neighbours_->take_turn();
  neighbours_->set_busy(true);
  return true;
}

// The last step of each change.
void Scheduler::advance() {
  if (!flight_) {
    backlog_.drain(nullptr, tally_.worker, outcomes_);
  } else if (!suspended_ && has_turn()) {
    backlog_.drain(&*flight_, tally_.worker, outcomes_);
    if (neighbours_ && flight_->size() == 0) neighbours_->set_busy(false);
  }
  const auto newly_ended =
      std::span(outcomes_.ended).subspan(std::exchange(ended_seen_, outcomes_.ended.size()));
  for (const WorkPointer& work : newly_ended) {
    if (work->deadline != never) deadlines_.erase({work->deadline, work.get()});
  }
  unfinished_.store(backlog_.size() + (flight_ ? flight_->size() : 0), std::memory_order_release);
  if (!newly_ended.empty()) room_.notify_all();
  if (!outcomes_.ended.empty() || !outcomes_.verdicts.empty())
    has_outcomes_.store(true, std::memory_order_release);
}

void Scheduler::take_outcomes(Outcomes& empty) {
  const auto lock = lock_briefly(mutex_);
  std::swap(outcomes_, empty);
  ended_seen_ = 0;
  has_outcomes_.store(false, std::memory_order_relaxed);
}

void Scheduler::refuse_more(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (!refusal_) refusal_ = error;
  refusing_ = true;
  room_.notify_all();
}

void Scheduler::end(const Error& error) {
  refuse_more(error);
  const std::scoped_lock lock(mutex_);
  retire_finished();
  if (flight_) backlog_.put_back(flight_->abandon());
  flight_.reset();
  answers_.reset();
  neighbours_.reset();
  ++worker_changes_;
  for (WorkPointer& work : backlog_.take_all()) {
    if (!work->failure) outcomes_.fail(*work, Failure(as_of(*work, error)));
    outcomes_.ended.push_back(std::move(work));
  }
  advance();
}

void Scheduler::throw_if_refusing() const {
  if (!refusing_) return;
  const std::scoped_lock lock(mutex_);
  if (refusal_) refusal_->rethrow();
}

void Scheduler::throw_if_cooling_down() const {
  if (!cooling_down_) return;
  const std::scoped_lock lock(mutex_);
  if (cool_down_) cool_down_->error.rethrow();
}

Scheduler::Oldest Scheduler::oldest(Clock::time_point now, bool with_title) {
  const std::scoped_lock lock(mutex_);
  const Work* running = flight_ ? flight_->oldest_running() : nullptr;
  const Work* work = backlog_.first();
  if (work == nullptr || (running != nullptr && running->submitted <= work->submitted))
    work = running;
  if (work == nullptr) return {};
  if (std::exchange(oldest_submitted_, work->submitted) != work->submitted) oldest_since_ = now;
  return {.age = std::max(now - work->submitted, Clock::duration()),
          .waited = now - oldest_since_,
          .title = with_title ? work->title() : "",
          .running = running != nullptr ? running->route.use.ticket : 0};
}

Scheduler::Tally Scheduler::tally() const {
  const std::scoped_lock lock(mutex_);
  Tally tally = tally_;
  tally.unfinished = static_cast<std::int64_t>(unfinished_);
  if (flight_) {
    tally.in_flight = static_cast<std::int64_t>(flight_->size());
    tally.graphs_captured = flight_->channel()->progress().graphs_captured;
    tally.graphs_launched = flight_->channel()->progress().graphs_launched;
  }
  return tally;
}

Bases Scheduler::bases() const {
  const std::scoped_lock lock(mutex_);
  if (!flight_) raise(ErrorKind::device_lost, "the device has no worker");
  return flight_->bases();
}

void Scheduler::attach(std::shared_ptr<const Channel> channel, Bases bases, const Readiness& worker,
                       std::shared_ptr<const Socket> answers) {
  const std::scoped_lock lock(mutex_);
  flight_.emplace(std::move(channel), bases, ordering_, latest_);
  answers_ = std::move(answers);
  tally_.worker = worker;
  suspended_ = false;
  oldest_submitted_ = never;
  turn_limit_ = after(max_wait_for_turn);
  ++worker_changes_;
  backlog_.rescan();
  advance();
}

void Scheduler::update(const Readiness& worker) {
  const std::scoped_lock lock(mutex_);
  tally_.worker = worker;
}

void Scheduler::suspend() {
  const std::scoped_lock lock(mutex_);
  suspended_ = true;
  neighbours_were_idle_ = neighbours_ && neighbours_->others_are_idle();
}

void Scheduler::detach(Loss loss) {
  const std::scoped_lock lock(mutex_);
  retire_finished();
  if (loss.hardware_error) validity_.lose_sealed_contents(loss.cause);
  if (!flight_) return;
  if (neighbours_were_idle_) loss.source = Loss::Source::own_or_stranger;
  const Ticket issued = flight_->issued();
  std::vector<WorkPointer> lost = flight_->abandon();
  flight_.reset();
  ++worker_changes_;
  triage(lost, loss, issued, validity_.lose_contents(loss.cause), outcomes_);
  backlog_.put_back(std::move(lost));
  advance();
}

bool Scheduler::draw_on_budget() {
  const std::scoped_lock lock(mutex_);
  return !flight_ || flight_->draw_on_budget();
}

void Scheduler::set_cool_down(std::optional<CoolDown> cool_down) {
  const std::scoped_lock lock(mutex_);
  cool_down_ = std::move(cool_down);
  cooling_down_ = cool_down_.has_value();
}

void Scheduler::refuse_queued() {
  const std::scoped_lock lock(mutex_);
  if (!cool_down_) return;
  backlog_.fail_each([this](const Work& work) { return refusal_in_cool_down(work); }, outcomes_);
  advance();
}

std::optional<Loss> Scheduler::keep_time(Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    Work& work = *deadlines_.extract(deadlines_.begin()).value().second;
    if (work.failure) continue;
    // A job that has been sent runs on, and what it writes stands.
    if (work.attempts > 0) {
      outcomes_.verdicts.push_back({work.done, late(work)});
    } else {
      outcomes_.fail(work, Failure(late(work)));
    }
  }
  advance();
  const Work* overdue = flight_ ? flight_->overdue(now) : nullptr;
  if (overdue == nullptr) return std::nullopt;
  const Error cause(ErrorKind::timeout,
                    text("a job passed its run limit of {:.4g} ms",
                         in_milliseconds(overdue->options.run_limit.value_or(Clock::duration()))));
  return Loss{.cause = cause, .overdue = overdue->route.use.ticket};
}

bool Scheduler::park() {
  const std::scoped_lock lock(mutex_);
  parked_ = unfinished_ == 0;
  return parked_;
}

bool Scheduler::Lookout::sees_news() {
  const bool changed = changes_ != scheduler_.worker_changes_.load(std::memory_order_relaxed);
  if (changed) {
    const std::scoped_lock lock(scheduler_.mutex_);
    changes_ = scheduler_.worker_changes_;
    channel_ = scheduler_.flight_ ? scheduler_.flight_->channel() : nullptr;
  }
  std::uint64_t marks = channel_ ? channel_->progress().answered.raw() : 0;
  for (std::size_t lane = 0; channel_ && lane < channel_->boot().lanes.count(); ++lane) {
    marks += channel_->progress().marked[lane].raw() + channel_->progress().observed[lane].raw();
  }
  return std::exchange(marks_, marks) != marks || changed;
}

}  // namespace outlive::detail
