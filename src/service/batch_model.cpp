#include "service/batch_model.hpp"

#include <outlive/random.hpp>

#include "core/format.hpp"
#include "device/internal_memory.hpp"
#include "device/runtime.hpp"
#include "plan/state.hpp"

namespace outlive::detail {
namespace {

std::vector<View> port_arrays(const Device& device, const std::vector<BatcherOptions::Port>& ports,
                              std::int64_t size) {
  std::vector<View> views;
  for (const auto& [dtype, shape] : ports) {
    Shape whole{size};
    for (const std::int64_t extent : shape) whole.push_back(extent);
    views.push_back(internal_array(device, dtype, whole));
  }
  return views;
}

std::vector<View> first_rows(std::vector<View> views, std::int64_t count) {
  for (View& view : views) view = view.slice(0, 0, count);
  return views;
}

// The random states that the job advances without having written them first.
std::vector<View> random_states_of(const Job& job) {
  const std::span operands = Internals::work(job)->program.operands();
  OwnResults own(operands);
  std::vector<View> states;
  for (const Operand& operand : operands) {
    if (row(operand.opcode).library == Library::random && operand.access == Access::update &&
        own.takes_from_outside(operand, operand.hull)) {
      states.push_back(operand.view);
    }
  }
  return states;
}

}  // namespace

BatchBuffers::BatchBuffers(const Device& device, const BatcherOptions& options)
    : inputs(port_arrays(device, options.inputs, options.sizes.back())),
      outputs(port_arrays(device, options.outputs, options.sizes.back())) {}

BatchModel::BatchModel(const Device& device, const Batcher::Model& model, BatchBuffers buffers,
                       std::span<const std::int64_t> sizes)
    : buffers_(std::move(buffers)) {
  if (!model) refuse("Batcher: the model is empty");
  for (const std::int64_t size : sizes) {
    Graph graph =
        model(size, first_rows(buffers_.inputs, size), first_rows(buffers_.outputs, size));
    recordings_.emplace(size, prepared(device, std::move(graph), size));
  }
}

BatchModel::Recording BatchModel::prepared(const Device& device, Graph graph, std::int64_t size) {
  Job alone;
  alone.add(graph);
  Internals::runtime(device).require_own("Batcher", Internals::work(alone)->program);

  Recording recording{std::move(graph)};
  for (const View& state : random_states_of(trial_of(recording, size))) {
    const std::size_t stream = stream_for(device, state);
    if (std::ranges::count(recording.streams, stream) > 0) continue;
    recording.streams.push_back(stream);
    recording.graph = recording.graph.rebind(state, streams_[stream].state);
  }
  recording.zeroes_outputs = !trial_of(recording, size).replayable();
  if (const Replayability replayable = trial_of(recording, size).replayable(); !replayable) {
    refuse(
        "Batcher: after one fault this model would fail every request, since {}. Upload its "
        "weights as sealed, keep no state between batches, and pass as `out` what a kernel only "
        "writes",
        replayable.why_not);
  }
  return recording;
}

std::size_t BatchModel::stream_for(const Device& device, const View& state) {
  const auto found = std::ranges::find_if(streams_, [&](const RandomStream& stream) {
    return Internals::allocation(stream.replaced) == Internals::allocation(state) &&
           Internals::offset(stream.replaced) == Internals::offset(state);
  });
  if (found != streams_.end()) return static_cast<std::size_t>(found - streams_.begin());

  // The seed is a draw from the state, so that all who share that state get independent numbers.
  const View own = internal_array(device, DType::u64, {2});
  Job job;
  job.add(random::Bits{.to = own, .state = state});
  const auto drawn = job.download<std::uint64_t>(own);
  device.submit(std::move(job));
  streams_.push_back({state, own, drawn.get().front()});
  return streams_.size() - 1;
}

// It reads and writes what a real batch does, and is never submitted.
Job BatchModel::trial_of(const Recording& recording, std::int64_t size) const {
  Batch batch;
  for (const View& view : first_rows(buffers_.inputs, size)) batch.job.add(Fill{bytes_of(view), 0});
  add_run(batch, recording, size, 0);
  return std::move(batch.job);
}

// Padding repeats a real request, since zeros could be a bad index or a singular matrix.
BatchModel::Batch BatchModel::batch_of(std::span<const std::span<const Tensor>> requests) {
  const std::int64_t count = std::ssize(requests);
  const auto& [size, recording] = *recordings_.lower_bound(count);
  Batch batch;
  batch.padding = size - count;
  batch.job.label(text("batch of {}", count));
  for (std::size_t port = 0; const View& view : first_rows(buffers_.inputs, size)) {
    std::vector<unsigned char> bytes;
    for (std::int64_t place = 0; place < size; ++place) {
      const auto own = bytes_of(requests[std::min(place, count - 1)][port]);
      bytes.insert(bytes.end(), own.begin(), own.end());
    }
    batch.job.upload(bytes_of(view), bytes);
    ++port;
  }
  add_run(batch, recording, count, batches_++);
  return batch;
}

// Adds all that follows the upload of the inputs.
void BatchModel::add_run(Batch& batch, const Recording& recording, std::int64_t count,
                         std::uint64_t number) const {
  for (const std::size_t index : recording.streams) {
    const RandomStream& stream = streams_[index];
    batch.job.upload(stream.state, std::array<std::uint64_t, 2>{stream.seed + number, 0});
  }
  if (recording.zeroes_outputs) {
    for (const View& view : buffers_.outputs) batch.job.add(Fill{bytes_of(view), 0});
  }
  batch.job.add(recording.graph);
  for (const View& view : first_rows(buffers_.outputs, count))
    batch.outputs.push_back(batch.job.download<unsigned char>(bytes_of(view)));
}

}  // namespace outlive::detail
