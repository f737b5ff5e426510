#pragma once

/// \file
/// A Batcher gathers single requests into batches.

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

/// These options describe a Batcher's requests, and how it groups them.
struct BatcherOptions {
  /// A Port describes one input or output of a single request. The model's views have the batch as
  /// one more axis, in front.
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

  /// A request waits this long for others. At most two batches are in flight, so while the device
  /// is busy, requests gather for longer.
  std::chrono::nanoseconds delay = std::chrono::milliseconds(1);

  /// Requests that may wait for a batch.
  std::int64_t queue_limit = 1024;

  /// The `deadline` is each request's own, and counts from `Batcher::submit`. The rest is for each
  /// batch. The `run_limit` is 30 s unless it is given; `nanoseconds::max()` lifts it.
  SubmitOptions submit{};

  /// The lengths that requests are padded to, by the name of each dynamic extent. A request gets
  /// the least that holds it, and shares a batch only with those that get the same. The extent's
  /// `most` is always one of them. The default is the powers of two from 16 up.
  ///
  /// A bucket that fills a batch goes at once, unless a request has waited for its `delay`. The
  /// oldest request's bucket then goes first. `queue_limit` counts all buckets together. With
  /// several extents each combination of their lengths is a bucket, and there may be 512.
  ///
  /// The model is recorded for each size and bucket, and all graphs share the ports' memory. One
  /// plan with dynamic extents compiles once and has one arena, whereas a plan for each shape has
  /// its own.
  std::map<std::string, std::vector<std::int64_t>> buckets{};
};

/// Gathers single requests into batches. Each batch is one replayable job, so a lost worker costs
/// no request. Any thread may call; the destructor first serves what it has accepted.
///
/// If a neighbour faults or the worker is killed, the batch runs again. If a batch faults, passes
/// its run limit, keeps killing its worker, or fails by its data or in a function, its requests run
/// singly and only the culprit fails. All of that draws on the restart budget at most once.
///
/// Requests wait through a device's cool-down if it ends within their deadline, or within 30 s of
/// their submit where there is none. Otherwise they fail with `device_failed`. A request fails at
/// its deadline wherever it is. A batch whose requests are all cancelled or late is withdrawn,
/// unless the worker has it already.
///
/// Outside the exact numerics, the size of the batch may change an answer's rounding.
class OUTLIVE_API Batcher {
 public:
  /// Records the work for one size, which is the first extent of each view; as `Plan::record` does.
  /// The views are contiguous, and their dynamic axes have the lengths of one bucket.
  ///
  /// The graph may read its inputs, sealed buffers and its own results, and may draw from a random
  /// `state`. Such a state only seeds the Batcher, which gives each batch a key of its own.
  ///
  /// So a replayed batch draws the same numbers, and no two batches do, even if Batchers share a
  /// state.
  using Model = std::function<Graph(std::int64_t size, const std::vector<View>& inputs,
                                    const std::vector<View>& outputs)>;

  /// These count from the Batcher's start.
  struct Statistics {
    std::uint64_t accepted = 0;
    std::uint64_t refused = 0;
    std::uint64_t batches = 0;
    std::uint64_t padding = 0;  ///< Rows that were no request's.
  };

  /// Calls `model` for each size and bucket before it returns. A model that reads anything that a
  /// fault would make stale is refused with `invalid_argument`.
  Batcher(const Device& device, const Model& model, BatcherOptions options);

  /// Takes over the contents of another.
  Batcher(Batcher&&) noexcept;

  /// Drops its own contents, and takes over those of another.
  Batcher& operator=(Batcher&&) noexcept;

  /// Serves the requests that it has accepted, and then ends.
  ~Batcher();

  /// Submits one request, and returns a future of its outputs. It never waits, so if the queue is
  /// full, the future has already failed as `overloaded`. A request that is cancelled or passes its
  /// deadline in the queue never runs, and frees its place.
  ///
  /// It throws `invalid_argument` for inputs that do not fit the ports, as when they are too long
  /// or give one extent two lengths.
  Future<std::vector<Tensor>> submit(std::vector<Tensor> inputs) const;

  /// Records another model, such as one with new weights, while the old one serves. Each batch has
  /// one model, and those formed after this returns have the new one.
  ///
  /// Both sets of weights are in memory meanwhile.
  void replace(const Model& model) const;

  /// Returns its counts so far.
  Statistics statistics() const;

  /// Returns its options, with sizes and buckets in order and the defaults filled in.
  const BatcherOptions& options() const;

 private:
  class Desk;
  Desk& desk() const;

  std::unique_ptr<Desk> desk_;
};

}  // namespace outlive
