#include <algorithm>
#include <bit>
#include <deque>

#include <outlive/collective.hpp>
#include <outlive/nn/trainer.hpp>

#include "core/interruption.hpp"
#include "device/internal_memory.hpp"
#include "nn/batch_queue.hpp"
#include "nn/outcome.hpp"
#include "nn/snapshot_schedule.hpp"
#include "nn/support.hpp"

namespace outlive::nn {
namespace {

// Short steps go in bursts: one graph of many, and one download of their losses. Longer bursts
// would only delay the reports.
constexpr std::int64_t most_steps_in_burst = 64;
constexpr std::int64_t most_commands_in_burst = 512;
constexpr std::size_t jobs_in_flight = 8;

// The device's errors travel as values here, so that none is taken for what an observer throws.
using Failure = std::optional<Error>;

template <class Action>
Failure failure_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

Error explained(const std::string& context, const Error& error) {
  return {error.kind(), context + ": " + error.what(), error.may_have_run()};
}

const std::vector<Value>& inputs_of(const Trainer::Rank& rank) {
  return (rank.world.valid() ? rank.gradients : rank.update).entry().inputs;
}

// They stand for the step's last `count` inputs.
void check_inputs(const Trainer::Rank& rank, const std::vector<View>& inputs, std::size_t count) {
  require(inputs.size() == count && count <= inputs_of(rank).size() &&
              std::ranges::all_of(inputs,
                                  [](const View& view) { return view.valid() && view.sealed(); }),
          "Trainer: `inputs` must be sealed views, one for each of the step's inputs that takes no "
          "batch, since a replay could not feed it others again");
  const auto wanted = std::span(inputs_of(rank)).last(count);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(
        inputs[i].dtype() == wanted[i].dtype() && (inputs[i].shape() == wanted[i].shape() ||
                                                   inputs[i].shape() == Shape{wanted[i].size()}),
        "Trainer: the input \"" + wanted[i].name() + "\" must be " +
            std::string(to_string(wanted[i].dtype())) + to_string(wanted[i].shape()));
  }
}

// It gives the inputs that take a batch.
std::vector<Value> check(const Trainer::Rank& rank, const TrainerOptions& options) {
  const Entry& entry = rank.update.entry();
  const Entry& first = rank.world.valid() ? rank.gradients.entry() : entry;
  require(!rank.world.valid() ||
              (first.outputs.size() == 1 &&
               (entry.inputs.size() == 1 || entry.inputs.size() == 1 + first.inputs.size())),
          "Trainer: the plan of gradients must have one output, and that of the update one input");
  check_inputs(rank, options.inputs, options.inputs.size());
  require(entry.outputs.size() == 1 && entry.outputs.front().size() == 1,
          "Trainer: a step must have one output of one element, its loss");
  require(!entry.updates.empty(), "Trainer: the step updates nothing");
  require(options.snapshot_interval > 0 && options.snapshot_period.count() > 0 &&
              options.max_attempts > 0 && (!options.run_limit || options.run_limit->count() > 0),
          "Trainer: the snapshot interval and period, the attempts and a run limit must be "
          "positive");
  return {first.inputs.begin(), first.inputs.end() - std::ssize(options.inputs)};
}

// Ends a run whose batches have.
struct NoMoreBatches : std::exception {};

}  // namespace

Value draw_indices(const Scope& scope, Pass& pass, Index count, const Shape& shape) {
  require(count > 0 && count <= std::int64_t{1} << 53,
          "draw_indices: the count must be from 1 to 2^53, not " + std::to_string(count));
  const Value key = scope.key("key");
  const Value now = pass.read(key);
  pass.write(key, next_key(now, DType::f64, shape));
  // One rounded product, which no numerics can change. That of the greatest draw, 1 - 2^-53, still
  // rounds to less than `count`.
  return cast(outlive::uniform(now, DType::f64, shape) * static_cast<double>(count), DType::i64);
}

class Trainer::Loop {
 public:
  // Alone, it has no World, and `update` is the whole step.
  Loop(Rank rank, const Parameters& parameters, TrainerOptions options)
      : rank_(std::move(rank)),
        options_(std::move(options)),
        batches_(rank_.update.device(), check(rank_, options_)) {
    if (batches_.most_bytes() > 0) {
      options_.snapshot_interval = std::clamp<std::int64_t>(
          options_.max_kept_bytes / batches_.most_bytes(), 1, options_.snapshot_interval);
    }
    persist([&] {
      return on_all([&] {
        load(parameters);
        record();
      });
    });
    schedule_ = {options_, burst_length_ * std::int64_t{jobs_in_flight}};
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
    try {
      persist([&] {
        Failure failure = catch_up();
        if (!failure) failure = take_inputs();
        return failure ? failure : run_to(end, {observer, source});
      });
    } catch (const NoMoreBatches&) {
      require(alone(),
              "Trainer::run: the batches of this rank ended at step " + std::to_string(steps_));
    }
  }

  void set_inputs(std::vector<View> inputs) {
    require(!busy_, "Trainer: its observer cannot use it, since the device is ahead of the step");
    check_inputs(rank_, inputs, options_.inputs.size());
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
    Future<std::vector<double>> losses;
  };

  bool alone() const { return !rank_.world.valid(); }
  const Device& device() const { return rank_.update.device(); }

  // The step at which a worker was lost is tried again as an exclusive job, which no other job's
  // fault can reach. A rank's step is not, since it could then deadlock with another World.
  bool is_isolated(std::int64_t step) const { return alone() && step == lost_at_; }

  Outcome judge(const Error& error) const {
    return outcome_of(error, device().health(), generation_, /*isolates=*/alone());
  }

  void load(const Parameters& parameters) {
    generation_ = device().health().generation;
    state_ = alone() ? rank_.update.load(parameters, sealed) : rank_.update.load(parameters);
    snapshot_ = state_.snapshot();
    spare_ = alone() ? snapshot_ : state_.snapshot();
    snapshot_.updated().get();
    current_ = true;
  }

  void add_step(Job& job, std::vector<View> given, const View& loss) const {
    given.insert(given.end(), options_.inputs.begin(), options_.inputs.end());
    if (alone()) return job.add(rank_.update.record(state_, given, {loss}));
    job.add(rank_.gradients.record(state_, given, {gradients_}));
    job.add(
        collective::AllReduce{rank_.world, gradients_, gradients_, collective::Reduction::average});
    std::vector<View> inputs{gradients_};
    if (rank_.update.entry().inputs.size() > 1)
      inputs.insert(inputs.end(), given.begin(), given.end());
    job.add(rank_.update.record(state_, inputs, {loss}));
  }

  Graph graph_of(std::int64_t count, const std::vector<View>& batch) const {
    const Shape shape = rank_.update.entry().outputs.front().shape();
    Job job;
    for (std::int64_t i = 0; i < count; ++i)
      add_step(job, batch, written_.slice(0, i, i + 1).view(shape));
    job.add(Cast{written_.slice(0, 0, count), losses_.slice(0, 0, count)});
    return device().record(job);
  }

  void fit_single_to(const std::vector<View>& batch) {
    std::vector<Shape> shapes;
    shapes.reserve(batch.size());
    for (const View& view : batch) shapes.push_back(view.shape());
    if (shapes != batch_shapes_) single_ = graph_of(1, batch);
    batch_shapes_ = std::move(shapes);
  }

  void record() {
    const Entry& entry = rank_.update.entry();
    const Value& loss = entry.outputs.front();
    written_ = detail::internal_array(device(), loss.dtype(), {most_steps_in_burst});
    losses_ = detail::internal_array(device(), DType::f64, {most_steps_in_burst});
    if (!alone())
      gradients_ =
          detail::internal_array(device(), entry.inputs[0].dtype(), entry.inputs[0].shape());
    burst_ = single_ = graph_of(1, batches_.views());
    batch_shapes_.clear();
    // No CUDA graph reaches past a collective, or takes a batch from the host.
    if (!alone() || batches_.takes_batches()) return;
    // A power of two, so that the usual intervals leave no steps over.
    const std::int64_t commands =
        rank_.update.record(state_, options_.inputs, {written_.slice(0, 0, 1).view(loss.shape())})
            .size();
    burst_length_ = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
        std::clamp(most_commands_in_burst / std::max<std::int64_t>(commands, 1), std::int64_t{1},
                   std::min(most_steps_in_burst, options_.snapshot_interval))));
    burst_ = graph_of(burst_length_, {});
  }

  // Changes to the inputs from `set_inputs`. The snapshot ensures that no earlier step is replayed
  // with them, and all ranks take it if any has new ones.
  Failure take_inputs() {
    if (least_of_all(next_inputs_ ? 0 : 1) == 1) return std::nullopt;
    if (Failure failure = reached_ > saved_ ? save() : std::nullopt) return failure;
    return on_all([&] {
      if (!next_inputs_) return;
      options_.inputs = *next_inputs_;
      record();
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
    const detail::Uninterrupted in_step_with_the_others;
    if (own != Outcome::fine) rank_.world.abort("the Trainer was interrupted");
    const std::vector all = rank_.world.gather(steps_ * 8 + static_cast<int>(own)).get();
    const auto outcome_in = [](std::int64_t number) { return static_cast<Outcome>(number % 8); };
    const auto worst = std::ranges::max_element(all, {}, outcome_in);
    agreed_ = std::ranges::min(all) / 8;
    outcome_ = outcome_in(*worst);
    if (outcome_ != Outcome::fine) current_ = false;
    if (outcome_ == Outcome::stopped) steps_ = agreed_;
    return worst - all.begin();
  }

  std::int64_t least_of_all(std::int64_t own) const {
    if (alone()) return own;
    const detail::Uninterrupted in_step_with_the_others;
    return std::ranges::min(rank_.world.gather(own).get());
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
      const std::int64_t step = least_of_all(reached_);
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

  // A rebuild fails on all ranks if the device of one cools down meanwhile. Connecting may itself
  // be what loses the workers, so each try counts as an attempt.
  void rebuild_world() {
    for (int attempts = 1;; ++attempts) {
      const Health before = device().health();
      const Failure failure = failure_of([&] {
        const detail::Uninterrupted in_step_with_the_others;
        rank_.world.rebuild().get();
      });
      if (!failure) return;
      const Health after = device().health();
      const bool undisturbed = !is_cooling_down(before) && !is_cooling_down(after) &&
                               before.generation == after.generation;
      if (least_of_all(undisturbed ? 1 : 0) == 1 || attempts == options_.max_attempts)
        failure->rethrow();
      await_devices();
    }
  }

  // Brings the state back to the last step that all have reported.
  Failure catch_up() {
    if (current_ && reached_ == agreed_) return std::nullopt;
    if (!alone()) rebuild_world();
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
      const std::int64_t room = std::min(least_of_all(schedule_.room()), end - reached_);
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
    std::exception_ptr lack;  // Of a batch. The steps before it are taken first.
    for (std::int64_t next = first; reached_ < end;) {
      for (; !lack && next < end && flight.size() < jobs_in_flight; next += flight.back().count) {
        if (lack = lack_of_batch(next, caller.source); lack) break;
        flight.push_back(send(next, end));
      }
      if (flight.empty()) break;
      const Sent oldest = std::move(flight.front());
      flight.pop_front();
      const Result<std::vector<double>> losses = oldest.losses.result();
      // Jobs that are left in flight need no wait: a restore takes effect after them.
      if (!losses) return blame(oldest, losses.error());
      for (std::int64_t i = steps_ - oldest.first; i < oldest.count; ++i) {
        const Step step{.index = steps_++, .loss = losses.value()[i]};
        if (caller.observer) caller.observer(step);
      }
      reached_ += oldest.count;
    }
    current_ = true;
    if (reached_ > first) schedule_.ran(reached_ - first, detail::Clock::now() - began);
    if (lack) std::rethrow_exception(lack);
    return std::nullopt;
  }

  std::exception_ptr lack_of_batch(std::int64_t step, const Batches& source) {
    try {
      return batches_.has(step, source) ? nullptr : std::make_exception_ptr(NoMoreBatches());
    } catch (...) {
      return std::current_exception();
    }
  }

  Sent send(std::int64_t first, std::int64_t end) {
    const bool singly = is_isolated(first) || (first >= steps_ && first < suspects_end_);
    const std::int64_t count = singly || end - first < burst_length_ ? 1 : burst_length_;
    SubmitOptions options{.exclusive = is_isolated(first)};
    if (options_.run_limit) {
      options.run_limit =
          std::min(*options_.run_limit, std::chrono::nanoseconds::max() / count) * count;
    }
    try {
      Job job;
      if (batches_.takes_batches()) fit_single_to(batches_.upload(job, first));
      job.add(count == 1 ? single_ : burst_);
      Sent sent{first, count, job.download<double>(losses_.slice(0, 0, count))};
      device().submit(std::move(job), options);
      return sent;
    } catch (const Error& error) {
      // A device that has ended refuses the download's memory. The jobs before come first.
      if (error.kind() != ErrorKind::device_failed) throw;
      const detail::Promise<std::vector<double>> refused;
      refused.fail(error);
      return {first, count, refused.future()};
    }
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

  Rank rank_;
  TrainerOptions options_;
  BatchQueue batches_;
  std::optional<std::vector<View>> next_inputs_;
  State state_;
  Snapshot snapshot_;
  Snapshot spare_;  // The next to be updated. Alone, it is the same.
  View gradients_;
  View written_;  // The losses of a burst, in their own dtype and as f64.
  View losses_;
  std::vector<Shape> batch_shapes_;  // That `single_` was recorded for.
  Graph single_;
  Graph burst_;
  std::int64_t burst_length_ = 1;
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
