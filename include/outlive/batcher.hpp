#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <outlive/device.hpp>
#include <outlive/extent.hpp>
#include <outlive/host_tensor.hpp>

namespace outlive {

struct BatcherOptions {
  /// One input or output of a single request.
  struct Port {
    DType dtype = DType::f32;

    /// An axis that differs between requests is an `Extent::dynamic`. That of an output may be
    /// arithmetic on those of the inputs, and each answer is cut back to the request's own lengths.
    Extents shape{};

    /// For an input: what follows a request's own elements along each dynamic axis, and what the
    /// spare rows of a batch hold. It is 0 unless it is given. Where no input has a dynamic axis or
    /// a padding, the spare rows repeat the batch's last request instead.
    std::optional<Scalar> padding{};
  };

  std::vector<Port> inputs{};
  std::vector<Port> outputs{};

  /// A batch takes the least of these that holds it.
  std::vector<std::int64_t> sizes{1, 2, 4, 8, 16, 32};

  /// How long a request waits for others. While the device is busy, they gather for longer.
  std::chrono::nanoseconds delay = std::chrono::milliseconds(1);

  /// Requests that may wait for a batch.
  std::int64_t queue_limit = 1024;

  /// The `deadline` is each request's own, and counts from `Batcher::submit`. The rest is for each
  /// batch. The `run_limit` is 30 s unless it is given; `nanoseconds::max()` lifts it.
  SubmitOptions submit{};

  /// The lengths that requests are padded to, by the name of each dynamic extent. A request gets
  /// the least that holds it, and shares a batch only with those that get the same. The extent's
  /// `most` is always one of them. The default is the powers of two from 16 up.
  std::map<std::string, std::vector<std::int64_t>> buckets{};
};

/// Gathers single requests into batches. Each batch is one replayable job, so a lost worker costs
/// no request. Any thread may call; the destructor first serves what it has accepted.
class OUTLIVE_API Batcher {
 public:
  /// Records the work for one size, which is the first extent of each view; as `Plan::record` does.
  /// The views are contiguous, and their dynamic axes have the lengths of one bucket.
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

  /// Calls `model` for each size and bucket before it returns. A model that reads anything that a
  /// fault would make stale is refused with `invalid_argument`.
  Batcher(const Device& device, const Model& model, BatcherOptions options);
  Batcher(Batcher&&) noexcept;
  Batcher& operator=(Batcher&&) noexcept;
  ~Batcher();

  /// Never waits: if the queue is full, the future has failed as `overloaded`. Where a batch
  /// faults, hangs, kills its worker or fails by its data, its requests run singly, and only the
  /// culprit fails. A request that is cancelled or passes its deadline while it is queued never
  /// runs. It throws `invalid_argument` for inputs that do not fit the ports, as when too long.
  Future<std::vector<Tensor>> submit(std::vector<Tensor> inputs) const;

  /// Records another model, such as one with new weights, while the old one serves. Each batch has
  /// one model, and those formed after this returns have the new one.
  void replace(const Model& model) const;

  Statistics statistics() const;

  /// Those that it was given, with sizes and buckets in order, and the defaults filled in.
  const BatcherOptions& options() const;

 private:
  class Desk;
  Desk& desk() const;

  std::unique_ptr<Desk> desk_;
};

}  // namespace outlive
