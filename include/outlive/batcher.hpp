#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <outlive/device.hpp>
#include <outlive/host_tensor.hpp>

namespace outlive {

struct BatcherOptions {
  /// One input or output of a single request.
  struct Port {
    DType dtype = DType::f32;
    Shape shape{};
  };

  std::vector<Port> inputs{};
  std::vector<Port> outputs{};

  /// A batch takes the least of these that holds it, and repeats its last request in the rest.
  std::vector<std::int64_t> sizes{1, 2, 4, 8, 16, 32};

  /// How long a request waits for others. While the device is busy, they gather for longer.
  std::chrono::nanoseconds delay = std::chrono::milliseconds(1);

  /// Requests that may wait for a batch.
  std::int64_t queue_limit = 1024;

  /// The `deadline` is each request's own, and counts from `Batcher::submit`. The rest is for each
  /// batch. The `run_limit` is 30 s unless it is given; `nanoseconds::max()` lifts it.
  SubmitOptions submit{};
};

/// Gathers single requests into batches. Each batch is one replayable job, so a lost worker costs
/// no request. Any thread may call; the destructor first serves what it has accepted.
class OUTLIVE_API Batcher {
 public:
  /// Records the work for one size, which is the first extent of each view; as `Plan::record` does.
  ///
  /// The graph may read its inputs, sealed buffers and its own results, and may draw from a random
  /// `state`. Such a state only seeds the Batcher, which gives each batch a key of its own.
  using Model = std::function<Graph(std::int64_t size, const std::vector<View>& inputs,
                                    const std::vector<View>& outputs)>;

  struct Statistics {
    std::uint64_t accepted = 0;
    std::uint64_t refused = 0;
    std::uint64_t batches = 0;
    std::uint64_t padding = 0;  ///< Rows that were no request's.
  };

  /// Calls `model` for each size before it returns. A model that reads anything that a fault would
  /// make stale is refused with `invalid_argument`.
  Batcher(const Device& device, const Model& model, BatcherOptions options);
  Batcher(Batcher&&) noexcept;
  Batcher& operator=(Batcher&&) noexcept;
  ~Batcher();

  /// Never waits: if the queue is full, the future has failed as `overloaded`. Where a batch
  /// faults, hangs, kills its worker or fails by its data, its requests run singly, and only the
  /// culprit fails. A request that is cancelled or passes its deadline while it is queued never
  /// runs.
  Future<std::vector<Tensor>> submit(std::vector<Tensor> inputs) const;

  /// Records another model, such as one with new weights, while the old one serves. Each batch has
  /// one model, and those formed after this returns have the new one.
  void replace(const Model& model) const;

  Statistics statistics() const;

  /// Those that it was given, with the sizes in order and the default run limit filled in.
  const BatcherOptions& options() const;

 private:
  class Desk;
  Desk& desk() const;

  std::unique_ptr<Desk> desk_;
};

}  // namespace outlive
