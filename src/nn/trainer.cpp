// The Trainer's loop: which steps to take, when to save a snapshot, and how to go on after an
// error.

#include <algorithm>
#include <deque>

#include <outlive/nn/trainer.hpp>

#include "core/interruption.hpp"
#include "nn/batch_queue.hpp"
#include "nn/peers.hpp"
#include "nn/snapshot_schedule.hpp"
#include "nn/step_jobs.hpp"
#include "nn/support.hpp"

namespace outlive::nn {
namespace {

// So many steps, or bursts of steps, are submitted before the first has ended.
constexpr std::size_t most_in_flight = 8;

Error explained(const std::string& context, const Error& error) {
  return {error.kind(), context + ": " + error.what(), error.may_have_run()};
}

TrainerOptions checked(TrainerOptions options) {
  require(options.snapshot_interval > 0 && options.snapshot_period.count() > 0 &&
              options.max_attempts > 0 && (!options.run_limit || options.run_limit->count() > 0),
          "Trainer: the snapshot interval and period, the attempts and a run limit must be "
          "positive");
  return options;
}

}  // namespace

class Trainer::Loop {
 public:
  // Alone, it has no World, and `update` is the whole step.
  Loop(const Rank& rank, const Parameters& parameters, TrainerOptions options)
      : options_(checked(std::move(options))),
        peers_(rank.world, rank.update.device()),
        jobs_(rank, options_.inputs),
        batches_(device(), jobs_.batch_inputs()) {
    require(peers_.all_have(jobs_.layout_of_buckets()),
            "Trainer: the ranks have different buckets of gradients. They need the same parameters "
            "and `bucket_bytes`, and their losses must first use the parameters in the same order");
    if (batches_.most_bytes() > 0) {
      options_.snapshot_interval = std::clamp<std::int64_t>(
          options_.max_kept_bytes / batches_.most_bytes(), 1, options_.snapshot_interval);
    }
    persist([&] {
      return on_all([&] {
        load(rank.update, parameters);
        jobs_.record(state_, options_.inputs, batches_.views(), options_.snapshot_interval);
      });
    });
    schedule_ = {options_, jobs_.burst_length() * std::int64_t{most_in_flight}};
    restarts_ = 0;
  }

  void run(std::int64_t count, const Observer& observer, const Batches& source) {
    require(batches_.takes_batches() == static_cast<bool>(source),
            source ? "Trainer::run: it was given batches, but the step has no inputs for them"
                   : "Trainer::run: the step has inputs that are not among the sealed `inputs`, so "
                     "it needs batches");
    require(count >= 0 && count <= INT64_MAX - steps_,
            "Trainer::run: cannot take " + std::to_string(count) + " steps");
    const std::int64_t end = steps_ + count;
    if (!busy_) batches_.reopen();
    try {
      persist([&] {
        Failure failure = catch_up();
        if (!failure) failure = take_inputs();
        return failure ? failure : run_to(end, {observer, source});
      });
    } catch (const BatchQueue::Ended&) {
      require(alone(),
              "Trainer::run: the batches of this rank ended at step " + std::to_string(steps_));
    }
  }

  void set_inputs(std::vector<View> inputs) {
    require(!busy_, "Trainer: its observer cannot use it, since the device is ahead of the step");
    jobs_.check_sealed(inputs);
    next_inputs_ = std::move(inputs);
  }

  template <class Submit>
  auto read(const Submit& submit) {
    typename decltype(submit(state_, SubmitOptions()))::value_type value;
    persist([&] {
      const Failure failure = catch_up();
      const SubmitOptions options{.exclusive = is_isolated(reached_)};
      return failure ? failure : on_all([&] { value = submit(state_, options).get(); });
    });
    return value;
  }

  std::int64_t steps() const { return steps_; }
  std::int64_t batches_ahead() const { return batches_.count_from(steps_); }
  std::int64_t restarts() const { return restarts_; }

 private:
  // What a call of `run` was given. A replay has neither.
  struct Caller {
    Observer observer{};
    Batches source{};
  };

  struct Sent {
    std::int64_t first;
    std::int64_t count;
    StepJobs::Submitted jobs;
  };

  bool alone() const { return peers_.alone(); }
  const Device& device() const { return peers_.device(); }

  // The step at which a worker was lost is tried again as an exclusive job, which no other job's
  // fault can reach. A rank's step is not, since it could then deadlock with another World.
  bool is_isolated(std::int64_t step) const { return alone() && step == lost_at_; }

  Outcome judge(const Error& error) const {
    return outcome_of(error, device().health(), generation_, /*isolates=*/alone());
  }

  void load(const Plan& plan, const Parameters& parameters) {
    generation_ = device().health().generation;
    state_ = alone() ? plan.load(parameters, sealed) : plan.load(parameters);
    snapshot_ = state_.snapshot();
    spare_ = alone() ? snapshot_ : state_.snapshot();
    snapshot_.updated().get();
    current_ = true;
  }

  // Changes to the inputs from `set_inputs`. The snapshot ensures that no earlier step is replayed
  // with them, and all ranks take it if any has new ones.
  Failure take_inputs() {
    if (peers_.least_of(next_inputs_ ? 0 : 1) == 1) return std::nullopt;
    if (Failure failure = reached_ > saved_ ? save() : std::nullopt) return failure;
    return on_all([&] {
      if (!next_inputs_) return;
      options_.inputs = *next_inputs_;
      jobs_.record(state_, options_.inputs, batches_.views(), options_.snapshot_interval);
      next_inputs_.reset();
    });
  }

  // Runs `phase` on all ranks. They agree on how it went, so all take the same way from here.
  Failure together(const std::function<Failure()>& phase) {
    Failure failure;
    try {
      failure = phase();
    } catch (...) {
      agree(Outcome::stopped);
      throw;
    }
    const Outcome own = failure ? judge(*failure) : Outcome::fine;
    const std::int64_t rank = agree(own);
    if (outcome_ == own) return failure;
    const std::string who = "Trainer: rank " + std::to_string(rank);
    if (outcome_ == Outcome::stopped) throw Error(ErrorKind::aborted, who + " has stopped");
    return Error(ErrorKind::aborted, who + " lost a worker");
  }

  // The same, for an action that throws its errors.
  Failure on_all(const std::function<void()>& action) {
    return together([&] { return failure_of(action); });
  }

  // Sets `outcome_` to the worst of all ranks, and returns whose it is.
  std::int64_t agree(Outcome own) {
    agreed_ = steps_;
    outcome_ = own;
    if (alone()) return 0;
    const Peers::Agreement all = peers_.agree(own, steps_);
    agreed_ = all.steps;
    outcome_ = all.outcome;
    if (outcome_ != Outcome::fine) current_ = false;
    if (outcome_ == Outcome::stopped) steps_ = agreed_;
    return all.rank;
  }

  // Repeats `attempt` for as long as it fails by a lost worker, unless one step keeps losing it.
  void persist(const std::function<Failure()>& attempt) {
    require(!busy_, "Trainer: its observer cannot use it, since the device is ahead of the step");
    busy_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> idle(&busy_, [](bool* busy) { *busy = false; });
    lost_at_.reset();
    for (int attempts = 0;; ++restarts_) {
      const Failure failure = attempt();
      if (!failure) return;
      if (outcome_ == Outcome::stopped) failure->rethrow();
      current_ = false;
      const std::int64_t step = peers_.least_of(reached_);
      schedule_.lost(step - saved_);
      if (std::exchange(lost_at_, step) != step) attempts = 0;
      if (outcome_ != Outcome::bystander && ++attempts == options_.max_attempts) {
        steps_ = agreed_;
        throw explained("Trainer: gave up at step " + std::to_string(step) + ", after " +
                            std::to_string(attempts) + " attempts that each lost a worker",
                        *failure);
      }
      await_devices();
    }
  }

  void await_devices() {
    together([&] {
      await_cool_down(device());
      return Failure();
    });
  }

  // Brings the state back to the last step that all have reported.
  Failure catch_up() {
    if (current_ && reached_ == agreed_) return std::nullopt;
    if (!alone()) peers_.rebuild(options_.max_attempts, [&] { await_devices(); });
    const std::int64_t end = agreed_;
    current_ = false;
    reached_ = saved_;
    schedule_.restored();
    generation_ = device().health().generation;
    if (Failure failure = on_all([&] { snapshot_.restore().get(); })) return failure;
    current_ = true;
    if (Failure failure = run_to(end, {})) return failure;
    return end > saved_ ? save() : std::nullopt;
  }

  // Takes the state on to step `end`, with snapshots on the way, and reports the new steps.
  Failure run_to(std::int64_t end, const Caller& caller) {
    Failure failure;
    while (!failure && reached_ < end) {
      const std::int64_t room = std::min(peers_.least_of(schedule_.room()), end - reached_);
      failure = room == 0 ? save() : together([&] { return take_steps(reached_ + room, caller); });
    }
    return failure;
  }

  // Only with nothing in flight, so that the snapshot is never ahead of what was reported. That
  // costs little, as an update waits for the device to drain anyway. A rank keeps the one before
  // until all have the new one.
  Failure save() {
    const detail::Uninterrupted whole;  // Or the snapshot would move on without `saved_`.
    if (Failure failure = on_all([&] { spare_.update().get(); })) return failure;
    std::swap(snapshot_, spare_);
    saved_ = reached_;
    batches_.forget_before(saved_);
    schedule_.saved();
    return std::nullopt;
  }

  Failure take_steps(std::int64_t end, const Caller& caller) {
    const auto began = detail::Clock::now();
    const std::int64_t first = reached_;
    current_ = false;
    std::deque<Sent> flight;
    for (std::int64_t next = first; reached_ < end;) {
      while (next < end && flight.size() < most_in_flight && batches_.has(next, caller.source))
        next += flight.emplace_back(send(next, end)).count;
      if (flight.empty()) break;
      const Sent oldest = std::move(flight.front());
      flight.pop_front();
      // Jobs that are left in flight need no wait: a restore takes effect after them.
      if (const Failure failure = worst_failure_in(oldest.jobs)) return blame(oldest, *failure);
      const std::vector<double> losses = oldest.jobs.losses.get();
      for (std::int64_t i = steps_ - oldest.first; i < oldest.count; ++i) {
        const Step step{.index = steps_++, .loss = losses[i]};
        if (caller.observer) caller.observer(step);
      }
      reached_ += oldest.count;
    }
    current_ = true;
    if (reached_ > first) schedule_.ran(reached_ - first, detail::Clock::now() - began);
    if (reached_ < end) batches_.throw_obstacle();
    return std::nullopt;
  }

  Sent send(std::int64_t first, std::int64_t end) {
    const bool singly = is_isolated(first) || (first >= steps_ && first < suspects_end_);
    const std::int64_t count =
        singly || end - first < jobs_.burst_length() ? 1 : jobs_.burst_length();
    SubmitOptions options{.exclusive = is_isolated(first)};
    if (options_.run_limit) {
      options.run_limit =
          std::min(*options_.run_limit, std::chrono::nanoseconds::max() / count) * count;
    }
    return {first, count,
            jobs_.submit(count, options, [&](Job& job) { return batches_.upload(job, first); })};
  }

  // Waits for the jobs. Where one has lost the worker, the others fail as mere bystanders.
  Failure worst_failure_in(const StepJobs::Submitted& jobs) const {
    Failure worst;
    const auto consider = [&](const auto& result) {
      if (!result && (!worst || judge(result.error()) > judge(*worst))) worst = result.error();
    };
    for (const Future<void>& job : jobs.earlier) consider(job.result());
    consider(jobs.losses.result());
    return worst;
  }

  // A burst fails as one. Its steps then run singly, so that those before a bad one are kept.
  Failure blame(const Sent& failed, const Error& error) {
    const bool narrows = failed.count > 1 && failed.first >= steps_;
    if (narrows) suspects_end_ = failed.first + failed.count;
    if (judge(error) != Outcome::stopped) return error;
    if (!narrows) {
      if (failed.first >= steps_) batches_.drop(failed.first);
      return explained("Trainer: step " + std::to_string(failed.first), error);
    }
    agreed_ = steps_;
    return catch_up();
  }

  TrainerOptions options_;
  Peers peers_;
  StepJobs jobs_;
  BatchQueue batches_;
  std::optional<std::vector<View>> next_inputs_;
  State state_;
  Snapshot snapshot_;
  Snapshot spare_;  // The next to be updated. Alone, it is the same.
  SnapshotSchedule schedule_{options_, 1};

  std::int64_t steps_ = 0;         // That were reported.
  std::int64_t agreed_ = 0;        // Of those, the ones that all ranks are known to have reported.
  std::int64_t saved_ = 0;         // Of those, the ones in the snapshot.
  std::int64_t reached_ = 0;       // The ones in the state, which are fewer during a replay.
  std::int64_t suspects_end_ = 0;  // Of the last burst that failed.
  std::int64_t restarts_ = 0;
  std::optional<std::int64_t> lost_at_;  // The step at which this call last lost a worker.
  std::uint64_t generation_ = 0;         // The device's, when the state was loaded or restored.
  Outcome outcome_ = Outcome::fine;      // Of the last phase, on all ranks together.
  bool busy_ = false;

  // Whether the state is that of `reached_`, unless a worker was lost since.
  bool current_ = false;
};

Trainer::Trainer(const Plan& step, const Parameters& parameters, const TrainerOptions& options)
    : loop_(std::make_unique<Loop>(Rank{{}, {}, step}, parameters, options)) {}

Trainer::Trainer(const Rank& rank, const Parameters& parameters, const TrainerOptions& options) {
  require(rank.world.valid(), "Trainer: the World is empty");
  loop_ = std::make_unique<Loop>(rank, parameters, options);
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

Trainer::Loop& Trainer::loop() const {
  require(loop_ != nullptr, "this Trainer has been moved from");
  return *loop_;
}

void Trainer::run(std::int64_t count, const Observer& observer) { loop().run(count, observer, {}); }

void Trainer::run(std::int64_t count, const Observer& observer, const Batches& batches) {
  loop().run(count, observer, batches);
}

void Trainer::set_inputs(std::vector<View> inputs) { loop().set_inputs(std::move(inputs)); }

std::vector<Tensor> Trainer::evaluate(const Plan& plan, const std::vector<Feed>& feeds) {
  require(plan.entry().updates.empty(),
          "Trainer::evaluate: the plan has updates, which a replay would not repeat");
  return loop().read([&](const State& state, const SubmitOptions& options) {
    return plan.run(state, feeds, options);
  });
}

Parameters Trainer::parameters() {
  return loop().read([](const State& state, const SubmitOptions&) { return state.download(); });
}

std::int64_t Trainer::steps() const { return loop().steps(); }
std::int64_t Trainer::batches_ahead() const { return loop().batches_ahead(); }
std::int64_t Trainer::restarts() const { return loop().restarts(); }

}  // namespace outlive::nn
