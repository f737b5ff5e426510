#include "service/batch_model.hpp"

#include <outlive/random.hpp>

#include "core/format.hpp"
#include "device/internal_memory.hpp"
#include "device/runtime.hpp"
#include "plan/state.hpp"

namespace outlive::detail {
namespace {

using Ports = std::vector<BatcherOptions::Port>;

Shape batched(std::int64_t size, const Shape& shape) {
  Shape whole{size};
  for (const std::int64_t extent : shape) whole.push_back(extent);
  return whole;
}

std::vector<View> port_arrays(const Device& device, const Ports& ports, std::int64_t size) {
  std::vector<View> views;
  for (const auto& port : ports)
    views.push_back(internal_array(device, port.dtype, batched(size, port.shape.most())));
  return views;
}

// Contiguous arrays for one size and bucket, at the start of each port's buffer.
std::vector<View> arrays_in(std::vector<View> buffers, const Ports& ports, std::int64_t size,
                            const Bucket& bucket) {
  for (std::size_t i = 0; i < ports.size(); ++i)
    buffers[i] =
        array_in(buffers[i], 0, {ports[i].dtype, batched(size, shape_at(ports[i].shape, bucket))});
  return buffers;
}

bool is_padded(const BatcherOptions::Port& port) { return port.padding || !port.shape.fixed(); }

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
                       BatcherOptions options)
    : buffers_(std::move(buffers)),
      options_(std::move(options)),
      repeats_last_request_(std::ranges::none_of(options_.inputs, is_padded)) {
  if (!model) refuse("Batcher: the model is empty");
  for (const Bucket& bucket : all_buckets(options_)) {
    for (const std::int64_t size : options_.sizes) {
      const auto inputs = arrays_in(buffers_.inputs, options_.inputs, size, bucket);
      const auto outputs = arrays_in(buffers_.outputs, options_.outputs, size, bucket);
      recordings_[bucket].emplace(
          size, prepared(device, {model(size, inputs, outputs), inputs, outputs}));
    }
  }
}

BatchModel::Recording BatchModel::prepared(const Device& device, Recording recording) {
  Job alone;
  alone.add(recording.graph);
  Internals::runtime(device).require_own("Batcher", Internals::work(alone)->program);

  for (const View& state : random_states_of(trial_of(recording))) {
    const std::size_t stream = stream_for(device, state);
    if (std::ranges::count(recording.streams, stream) > 0) continue;
    recording.streams.push_back(stream);
    recording.graph = recording.graph.rebind(state, streams_[stream].state);
  }
  recording.zeroes_outputs = !trial_of(recording).replayable();
  if (const Replayability replayable = trial_of(recording).replayable(); !replayable) {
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
Job BatchModel::trial_of(const Recording& recording) const {
  Batch batch;
  for (const View& view : recording.inputs) batch.job.add(Fill{bytes_of(view), 0});
  add_run(batch, recording, recording.outputs.front().shape()[0], 0);
  return std::move(batch.job);
}

// The contents of `view`, which is input number `port`. Where the user has named no padding, spare
// rows repeat a real request, since zeros could be a bad index or a singular matrix.
std::vector<unsigned char> BatchModel::rows_of(
    std::size_t port, const View& view, std::span<const std::span<const Tensor>> requests) const {
  const Shape shape(std::span(view.shape()).subspan(1));
  const Tensor spare =
      repeats_last_request_
          ? requests.back()[port]
          : Tensor::filled(view.dtype(), shape, options_.inputs[port].padding.value_or(0));
  const std::span background = bytes_of(spare);
  std::vector<unsigned char> bytes;
  bytes.reserve(background.size() * view.shape()[0]);
  for (std::int64_t row = 0; row < view.shape()[0]; ++row) {
    const Tensor& own = row < std::ssize(requests) ? requests[row][port] : spare;
    const bool whole = own.shape() == shape;
    const std::span first = whole ? bytes_of(own) : background;
    bytes.insert(bytes.end(), first.begin(), first.end());
    if (!whole)
      copy_overlap(view.dtype(), bytes_of(own).data(), own.shape(),
                   bytes.data() + row * background.size(), shape);
  }
  return bytes;
}

BatchModel::Batch BatchModel::batch_of(std::span<const std::span<const Tensor>> requests,
                                       const Bucket& bucket) {
  const std::int64_t count = std::ssize(requests);
  const auto& [size, recording] = *recordings_.at(bucket).lower_bound(count);
  Batch batch;
  batch.padding = size - count;
  batch.job.label(text("batch of {}", count));
  for (std::size_t port = 0; const View& view : recording.inputs)
    batch.job.upload(bytes_of(view), rows_of(port++, view, requests));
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
  for (const View& view : recording.outputs)
    batch.outputs.push_back(batch.job.download<unsigned char>(bytes_of(view.slice(0, 0, count))));
}

}  // namespace outlive::detail
