#pragma once

#include <atomic>
#include <map>
#include <span>
#include <vector>

#include <outlive/batcher.hpp>

#include "service/batch_shapes.hpp"

namespace outlive::detail {

// The device memory of a Batcher's ports, for its largest batch of its longest requests. All of its
// models share it.
struct BatchBuffers {
  BatchBuffers(const Device& device, const BatcherOptions& options);

  std::vector<View> inputs;
  std::vector<View> outputs;
};

// A Batcher's model, recorded for each size and bucket. Each job that it writes is replayable, so
// no fault and no failed batch can harm a later one. Any thread may call.
class BatchModel {
 public:
  struct Batch {
    Job job;
    std::vector<Future<std::vector<unsigned char>>> outputs;  // For each port, the requests' rows.
    std::int64_t padding = 0;
  };

  // Refuses a model that reads anything that a fault would make stale.
  BatchModel(const Device& device, const Batcher::Model& model, BatchBuffers buffers,
             BatcherOptions options);

  // Takes the inputs of each request.
  Batch batch_of(std::span<const std::span<const Tensor>> requests, const Bucket& bucket);

 private:
  struct Recording {
    Graph graph;
    std::vector<View> inputs;
    std::vector<View> outputs;
    bool zeroes_outputs = false;  // The graph is not declared to overwrite them.
    std::vector<std::size_t> streams{};
  };

  // Takes the place of a random state that the model reads. A fault would lose that state, so each
  // batch uploads a key of its own instead: `seed` plus the batch's number.
  struct RandomStream {
    View replaced;
    View state;
    std::uint64_t seed = 0;
  };

  Recording prepared(const Device& device, Recording recording);
  std::size_t stream_for(const Device& device, const View& state);
  Job trial_of(const Recording& recording) const;
  std::vector<unsigned char> rows_of(std::size_t port, const View& view,
                                     std::span<const std::span<const Tensor>> requests) const;
  void add_run(Batch& batch, const Recording& recording, std::int64_t count,
               std::uint64_t number) const;

  const BatchBuffers buffers_;
  const BatcherOptions options_;
  const bool repeats_last_request_;  // In the spare rows, which otherwise hold padding.
  std::vector<RandomStream> streams_;
  std::map<Bucket, std::map<std::int64_t, Recording>> recordings_;  // And by size.
  std::atomic<std::uint64_t> batches_{0};
};

}  // namespace outlive::detail
