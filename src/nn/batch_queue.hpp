#pragma once

#include <deque>

#include <outlive/nn/trainer.hpp>

namespace outlive::nn {

// The batches of a Trainer's steps since its last snapshot, and their place on the device.
class BatchQueue {
 public:
  BatchQueue(const Device& device, std::vector<Value> inputs);

  bool takes_batches() const { return !inputs_.empty(); }
  std::int64_t most_bytes() const;  // Of one batch.

  // Whether it has the batch of `step`, which it asks `source` for if it is the next. It throws
  // what that throws, and if the batch does not fit the inputs.
  bool has(std::int64_t step, const Trainer::Batches& source);

  // Views for the greatest batch.
  std::vector<View> views() const;

  // Adds the uploads of the step's batch to the job, and gives the views that they fill.
  std::vector<View> upload(Job& job, std::int64_t step) const;

  std::int64_t count_from(std::int64_t step) const;

  void forget_before(std::int64_t step);

  // The later batches move up by one step.
  void drop(std::int64_t step);

 private:
  std::vector<Value> inputs_;
  std::vector<View> bytes_;
  std::deque<std::vector<Tensor>> batches_;
  std::int64_t first_ = 0;  // The step of the first.
};

}  // namespace outlive::nn
