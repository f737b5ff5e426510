#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <outlive/nn/scope.hpp>
#include <outlive/plan.hpp>
#include <outlive/world.hpp>

namespace outlive::nn {

/// Records a draw of i64 from 0 up to, but not, `count`, with replacement, for `gather` to take a
/// batch with. It moves on the state "key" of `scope`, and gives the same on every device under any
/// numerics. Each index has its chance to within a few parts in 2^53 / count.
OUTLIVE_API Value draw_indices(const Scope& scope, Pass& pass, Index count, const Shape& shape);

/// How often a Trainer takes snapshots, and when it gives up.
struct TrainerOptions {
  /// The most steps that a fault can undo. Each snapshot has the device to itself for a moment.
  /// After a fault they come more often, also during the replay, and then thin out again.
  std::int64_t snapshot_interval = 1024;

  /// A call throws once one step has lost this many workers in a row. A worker that is known to
  /// have been lost to another job does not count.
  int max_attempts = 5;

  /// For each step, as in `SubmitOptions`.
  std::optional<std::chrono::nanoseconds> run_limit{};

  /// A snapshot is also taken once the steps since the last one have run for about this long.
  std::chrono::nanoseconds snapshot_period = std::chrono::seconds(10);

  /// Sealed views for the last inputs of the step, which each step reads. See
  /// `Trainer::set_inputs`. The inputs before these take a batch from the host.
  std::vector<View> inputs{};

  /// A replay needs the batches since the last snapshot, so it keeps them on the host. It takes
  /// snapshots often enough that they fit in so many bytes, or else one after each step.
  std::int64_t max_kept_bytes = std::int64_t{1} << 30;
};

/// Runs a compiled step again and again, many ahead of the host, on parameters that it keeps on the
/// device. When a worker is lost it restores its last snapshot and replays, so in `exact` and
/// `repeatable` it ends on the bits of an undisturbed run. It waits while its device cools down.
///
/// After any call, also one that throws, it holds the parameters of `steps()` steps. One thread at
/// a time; other threads may use the device meanwhile.
class OUTLIVE_API Trainer {
 public:
  /// What the observer hears of one step.
  struct Step {
    std::int64_t index = 0;  ///< Among this Trainer's steps, from 0.
    double loss = 0;
  };

  /// Is called once for each step that has ended.
  using Observer = std::function<void(const Step&)>;

  /// Gives the next batch, with a tensor for each input that takes one, or nothing at the end.
  using Batches = std::function<std::optional<std::vector<Tensor>>()>;

  /// The entry of `step` has updates, and one output of one element: the loss.
  Trainer(const Plan& step, const Parameters& parameters, const TrainerOptions& options = {});

  /// One rank of data-parallel training: the two plans of `minimize_in_halves`, on the World's
  /// device. The update may take the step's inputs too, after the gradients.
  struct Rank {
    World world;
    Plan gradients;
    Plan update;
  };

  /// All ranks start from the same parameters and options, and make the same calls, each from a
  /// thread or process of its own. After a lost worker all go back to one snapshot. If a call
  /// throws on one it throws on all, and they keep the steps that all had reported.
  Trainer(const Rank& rank, const Parameters& parameters, const TrainerOptions& options = {});

  /// Takes over the other's parameters and steps. The other can then only be assigned or destroyed.
  Trainer(Trainer&&) noexcept;

  /// Drops this Trainer's parameters, and takes over the other's.
  Trainer& operator=(Trainer&&) noexcept;

  /// Frees the parameters and the snapshots on the device.
  ~Trainer();

  /// Takes `count` more steps, and returns when they have ended. `observer` hears of each exactly
  /// once, in order, on the calling thread. The device is ahead of it, so it may not run or read
  /// this Trainer's parameters; if it throws, its step is the last.
  void run(std::int64_t count, const Observer& observer = {});

  /// The same with a batch for each step. It asks for each batch once, a few steps ahead. Those
  /// that are left when a call throws are the first of the next, but for one that made its step
  /// fail. An error that `batches` throws, or a batch that does not fit, waits in its place among
  /// them. If `batches` ends the run does, after the steps before; with several ranks it then
  /// throws.
  void run(std::int64_t count, const Observer& observer, const Batches& batches);

  /// Replaces the inputs, from the next `run` on. That takes a snapshot first, so a replay gives
  /// each step the inputs that it had. A rank may call this without the others.
  void set_inputs(std::vector<View> inputs);

  /// Gives the outputs of another plan of the same network and device, which has no updates. It
  /// recovers from faults as `run` does.
  std::vector<Tensor> evaluate(const Plan& plan, const std::vector<Feed>& feeds = {});

  /// Downloads the parameters and all states, as for a checkpoint. It recovers from faults too.
  Parameters parameters();

  /// Returns how many steps this Trainer has taken.
  std::int64_t steps() const;

  /// Returns how many of the batches that it was given are left for the next `run`.
  std::int64_t batches_ahead() const;

  /// Returns how often a lost worker has sent it back to a snapshot.
  std::int64_t restarts() const;

 private:
  class Loop;
  Loop& loop() const;

  std::unique_ptr<Loop> loop_;
};

}  // namespace outlive::nn
