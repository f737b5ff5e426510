#pragma once

#include <functional>

#include <outlive/nn/trainer.hpp>

namespace outlive::nn {

// Turns a Trainer's steps into jobs.
//
// A step is one job, and many short steps are one burst. But a rank's step with several buckets of
// gradients is several jobs: each part of the backward pass that ends a bucket, each bucket's
// all-reduce, and the update. An all-reduce shares no memory with the later parts, so the device
// runs it beside them.
class StepJobs {
 public:
  struct Submitted {
    std::vector<Future<void>> earlier;   // The jobs before the last.
    Future<std::vector<double>> losses;  // Of the last job.
  };

  // Adds the uploads of a step's batch to a job, and gives the views that they fill.
  using Upload = std::function<std::vector<View>(Job&)>;

  // It refuses plans that are no step, and `sealed` unless they suit the step's last inputs.
  StepJobs(Trainer::Rank rank, const std::vector<View>& sealed);

  // The inputs before those.
  std::vector<Value> batch_inputs() const;

  // A hash of the buckets' names and types, which differs between ranks whose buckets do.
  std::int64_t layout_of_buckets() const;

  // Refuses views that cannot take the place of the sealed ones.
  void check_sealed(const std::vector<View>& views) const;

  // Records the steps for this memory, with bursts of at most `most_steps`.
  void record(const State& state, const std::vector<View>& sealed, const std::vector<View>& batch,
              std::int64_t most_steps);

  std::int64_t burst_length() const { return burst_length_; }

  // `count` is 1 or the length of a burst. Each job gets the options.
  Submitted submit(std::int64_t count, const SubmitOptions& options, const Upload& upload);

 private:
  bool alone() const { return !rank_.world.valid(); }
  const Device& device() const { return rank_.update.device(); }
  const Entry& first_entry() const { return (alone() ? rank_.update : rank_.gradients).entry(); }

  View loss_of(std::int64_t step) const;
  Graph record_alone(std::int64_t count, const std::vector<View>& inputs) const;
  std::vector<Graph> record_rank(const std::vector<View>& inputs) const;
  void record_single(const std::vector<View>& batch);

  Trainer::Rank rank_;
  State state_;
  std::vector<View> sealed_;

  // Each has a buffer of its own, since a collective waits for all writes to the buffers it reads.
  std::vector<View> buckets_;

  View written_;  // The losses of a burst, in their own dtype and as f64.
  View losses_;
  std::vector<Shape> batch_shapes_;  // That `single_` was recorded for.
  std::vector<Graph> single_;        // One for each job of a step.
  Graph burst_;
  std::int64_t burst_length_ = 1;
};

}  // namespace outlive::nn
