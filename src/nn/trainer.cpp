#include <algorithm>
#include <bit>
#include <deque>

#include <outlive/nn/trainer.hpp>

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

bool lost_worker(const Error& error) {
  return error.kind() == ErrorKind::fault || error.kind() == ErrorKind::timeout ||
         error.kind() == ErrorKind::device_lost || error.kind() == ErrorKind::stale_buffer;
}

Error explained(const std::string& context, const Error& error) {
  return {error.kind(), context + ": " + error.what(), error.may_have_run()};
}

void check(const Entry& entry, const Trainer::Options& options) {
  require(entry.inputs.empty(),
          "Trainer: a step can have no inputs, since a replay could not feed them again; draw its "
          "batch on the device");
  require(entry.outputs.size() == 1 && entry.outputs.front().size() == 1,
          "Trainer: a step must have one output of one element, its loss");
  require(!entry.updates.empty(), "Trainer: the step updates nothing");
  require(options.snapshot_interval > 0 && options.max_attempts > 0 &&
              (!options.run_limit || options.run_limit->count() > 0),
          "Trainer: the snapshot interval, the attempts and a run limit must be positive");
}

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
  Loop(Plan step, const Parameters& parameters, const Options& options)
      : plan_(std::move(step)), options_(options) {
    check(plan_.entry(), options_);
    persist([&] { return failure_of([&] { load(parameters); }); });
    record();
    restarts_ = 0;
  }

  void run(std::int64_t count, const Observer& observer) {
    require(count >= 0 && count <= INT64_MAX - steps_,
            "Trainer::run: cannot take " + std::to_string(count) + " steps");
    const std::int64_t end = steps_ + count;
    persist([&] {
      Failure failure = catch_up();
      while (!failure && steps_ < end) {
        const std::int64_t room = options_.snapshot_interval - (steps_ - saved_);
        failure =
            room == 0 ? save() : advance(steps_, steps_ + std::min(room, end - steps_), observer);
      }
      return failure;
    });
  }

  template <class Submit>
  auto read(const Submit& submit) {
    typename decltype(submit(state_))::value_type value;
    persist([&] {
      const Failure failure = catch_up();
      return failure ? failure : failure_of([&] { value = submit(state_).get(); });
    });
    return value;
  }

  std::int64_t steps() const { return steps_; }
  std::int64_t restarts() const { return restarts_; }

 private:
  struct Sent {
    std::int64_t first;
    std::int64_t count;
    Future<std::vector<double>> losses;
  };

  void load(const Parameters& parameters) {
    state_ = plan_.load(parameters, sealed);
    snapshot_ = state_.snapshot();
    snapshot_.updated().get();
    current_ = true;
  }

  void record() {
    const Device& device = plan_.device();
    const Value& loss = plan_.entry().outputs.front();
    const View written = device.alloc(loss.dtype(), {most_steps_in_burst});
    losses_ = device.alloc(DType::f64, {most_steps_in_burst});

    std::vector<Graph> steps;
    const auto graph_of = [&](std::int64_t count) {
      for (std::int64_t i = std::ssize(steps); i < count; ++i) {
        steps.push_back(plan_.record(state_, {}, {written.slice(0, i, i + 1).view(loss.shape())}));
      }
      Job job;
      for (const Graph& step : steps) job.add(step);
      job.add(Cast{written.slice(0, 0, count), losses_.slice(0, 0, count)});
      return device.record(job);
    };
    single_ = graph_of(1);
    // A power of two, so that the usual intervals leave no steps over.
    burst_length_ = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
        std::clamp(most_commands_in_burst / std::max<std::int64_t>(steps.front().size(), 1),
                   std::int64_t{1}, std::min(most_steps_in_burst, options_.snapshot_interval))));
    burst_ = graph_of(burst_length_);
  }

  // Repeats `attempt` for as long as it fails by a lost worker, and new steps end in between.
  void persist(const std::function<Failure()>& attempt) {
    require(!busy_, "Trainer: its observer cannot use it, since the device is ahead of the step");
    busy_ = true;
    const std::unique_ptr<bool, void (*)(bool*)> idle(&busy_, [](bool* busy) { *busy = false; });
    for (int attempts = 1;; ++attempts) {
      const std::int64_t before = steps_;
      const Failure failure = attempt();
      if (!failure) return;
      if (!lost_worker(*failure)) failure->rethrow();
      current_ = false;
      if (steps_ > before) attempts = 1;
      if (attempts == options_.max_attempts) {
        throw explained("Trainer: gave up at step " + std::to_string(steps_) + ", after " +
                            std::to_string(attempts) + " attempts that each lost a worker",
                        *failure);
      }
      ++restarts_;
    }
  }

  // Brings the state back to the last step that was reported.
  Failure catch_up() {
    if (current_) return std::nullopt;
    if (Failure failure = failure_of([&] { snapshot_.restore().get(); })) return failure;
    if (Failure failure = advance(saved_, steps_, {})) return failure;
    // Or faults that come more often than snapshots would undo the same steps for ever.
    return steps_ > saved_ ? save() : std::nullopt;
  }

  // Only with nothing in flight, so that the snapshot is never ahead of what was reported. That
  // costs little, as an update waits for the device to drain anyway.
  Failure save() {
    Failure failure = failure_of([&] { snapshot_.update().get(); });
    if (!failure) saved_ = steps_;
    return failure;
  }

  // Takes the state from step `next` to step `end`, and reports the steps that are new.
  Failure advance(std::int64_t next, std::int64_t end, const Observer& observer) {
    current_ = false;
    std::deque<Sent> flight;
    while (next < end || !flight.empty()) {
      for (; next < end && flight.size() < jobs_in_flight; next += flight.back().count) {
        flight.push_back(send(next, end));
      }
      const Sent oldest = std::move(flight.front());
      flight.pop_front();
      const Result<std::vector<double>> losses = oldest.losses.result();
      // Jobs that are left in flight need no wait: a restore takes effect after them.
      if (!losses) return blame(oldest, losses.error());
      for (std::int64_t i = steps_ - oldest.first; i < oldest.count; ++i) {
        const Step step{.index = steps_++, .loss = losses.value()[i]};
        if (observer) observer(step);
      }
    }
    current_ = true;
    return std::nullopt;
  }

  Sent send(std::int64_t first, std::int64_t end) const {
    const bool suspect = first >= steps_ && first < suspects_end_;
    const std::int64_t count = suspect || end - first < burst_length_ ? 1 : burst_length_;
    Job job;
    job.add(count == 1 ? single_ : burst_);
    Sent sent{first, count, job.download<double>(losses_.slice(0, 0, count))};
    SubmitOptions options;
    if (options_.run_limit) {
      options.run_limit =
          std::min(*options_.run_limit, std::chrono::nanoseconds::max() / count) * count;
    }
    plan_.device().submit(std::move(job), options);
    return sent;
  }

  // A burst fails as one. Its steps then run singly, so that those before a bad one are kept.
  Failure blame(const Sent& failed, const Error& error) {
    const bool narrows = failed.count > 1 && failed.first >= steps_;
    if (narrows) suspects_end_ = failed.first + failed.count;
    if (lost_worker(error)) return error;
    return narrows ? catch_up() : explained("Trainer: step " + std::to_string(failed.first), error);
  }

  Plan plan_;
  Options options_;
  State state_;
  Snapshot snapshot_;
  View losses_;
  Graph single_;
  Graph burst_;
  std::int64_t burst_length_ = 1;

  std::int64_t steps_ = 0;         // That were reported.
  std::int64_t saved_ = 0;         // Of those, the ones in the snapshot.
  std::int64_t suspects_end_ = 0;  // Of the last burst that failed.
  std::int64_t restarts_ = 0;
  bool current_ = false;  // Whether the state is that of `steps_`, unless a worker was lost since.
  bool busy_ = false;
};

Trainer::Trainer(const Plan& step, const Parameters& parameters, const Options& options)
    : loop_(std::make_unique<Loop>(step, parameters, options)) {}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

Trainer::Loop& Trainer::loop() const {
  require(loop_ != nullptr, "this Trainer has been moved from");
  return *loop_;
}

void Trainer::run(std::int64_t count, const Observer& observer) { loop().run(count, observer); }

std::vector<Tensor> Trainer::evaluate(const Plan& plan, const std::vector<Feed>& feeds) {
  require(plan.entry().updates.empty(),
          "Trainer::evaluate: the plan has updates, which a replay would not repeat");
  return loop().read([&](const State& state) { return plan.run(state, feeds); });
}

Parameters Trainer::parameters() {
  return loop().read([](const State& state) { return state.download(); });
}

std::int64_t Trainer::steps() const { return loop().steps(); }
std::int64_t Trainer::restarts() const { return loop().restarts(); }

}  // namespace outlive::nn
