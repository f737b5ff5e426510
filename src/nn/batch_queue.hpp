#pragma once

#include <deque>
#include <exception>

#include <outlive/nn/trainer.hpp>

namespace outlive::nn {

// The batches of a Trainer's steps since its last snapshot, and their place on the device.
class BatchQueue {
 public:
  // The obstacle after the source's last batch.
  struct Ended : std::exception {};

  BatchQueue(const Device& device, std::vector<Value> inputs);

  bool takes_batches() const { return !inputs_.empty(); }
  std::int64_t most_bytes() const;  // Of one batch.

  // Whether it has the batch of `step`, which it asks `source` for if it is the next. If not, an
  // obstacle stands in that place: the source's end or its error, or a batch that does not fit the
  // inputs. The source is not asked again until the obstacle has been thrown.
  bool has(std::int64_t step, const Trainer::Batches& source);

  // Throws the obstacle that `has` met, and removes it.
  [[noreturn]] void throw_obstacle();

  // Forgets that the source has ended, since the next one may have more.
  void reopen() { ended_ = false; }

  // Views for the greatest batch.
  std::vector<View> views() const;

  // Adds the uploads of the step's batch to the job, and gives the views that they fill.
  std::vector<View> upload(Job& job, std::int64_t step) const;

  // How many the source has given for this step and later ones.
  std::int64_t count_from(std::int64_t step) const;

  void forget_before(std::int64_t step);

  // The later batches move up by one step.
  void drop(std::int64_t step);

 private:
  std::vector<Value> inputs_;
  std::vector<View> bytes_;
  std::deque<std::vector<Tensor>> batches_;
  std::int64_t first_ = 0;  // The step of the first.

  // The obstacles, of which at most one follows the last batch.
  bool ended_ = false;
  std::exception_ptr error_;
  std::optional<std::vector<Tensor>> misfit_;
};

}  // namespace outlive::nn
