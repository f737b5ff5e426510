#pragma once

#include <atomic>
#include <map>
#include <span>
#include <vector>

#include <outlive/batcher.hpp>

namespace outlive::detail {

// The device memory of a Batcher's ports, for its largest batch. All of its models share it.
struct BatchBuffers {
  BatchBuffers(const Device& device, const BatcherOptions& options);

  std::vector<View> inputs;
  std::vector<View> outputs;
};

// A Batcher's model, recorded for each size. Each job that it writes is replayable, so no fault and
// no failed batch can harm a later one. Any thread may call.
class BatchModel {
 public:
  struct Batch {
    Job job;
    std::vector<Future<std::vector<unsigned char>>> outputs;  // For each port, the requests' rows.
    std::int64_t padding = 0;
  };

  // Refuses a model that reads anything that a fault would make stale.
  BatchModel(const Device& device, const Batcher::Model& model, BatchBuffers buffers,
             std::span<const std::int64_t> sizes);

  // Takes the inputs of each request.
  Batch batch_of(std::span<const std::span<const Tensor>> requests);

 private:
  struct Recording {
    Graph graph;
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

  Recording prepared(const Device& device, Graph graph, std::int64_t size);
  std::size_t stream_for(const Device& device, const View& state);
  Job trial_of(const Recording& recording, std::int64_t size) const;
  void add_run(Batch& batch, const Recording& recording, std::int64_t count,
               std::uint64_t number) const;

  const BatchBuffers buffers_;
  std::vector<RandomStream> streams_;
  std::map<std::int64_t, Recording> recordings_;  // By size.
  std::atomic<std::uint64_t> batches_{0};
};

}  // namespace outlive::detail
