#include "nn/step_jobs.hpp"

#include <algorithm>
#include <bit>

#include <outlive/collective.hpp>

#include "command/graph/cuts.hpp"
#include "device/internal_memory.hpp"
#include "nn/support.hpp"

namespace outlive::nn {
namespace {

// Short steps go in bursts: one graph of many, and one download of their losses. Longer bursts
// would only delay the reports.
constexpr std::int64_t most_steps_in_burst = 64;
constexpr std::int64_t most_commands_in_burst = 512;

std::vector<Shape> shapes_of(const std::vector<View>& views) {
  std::vector<Shape> shapes;
  shapes.reserve(views.size());
  for (const View& view : views) shapes.push_back(view.shape());
  return shapes;
}

std::vector<View> followed_by(std::vector<View> first, const std::vector<View>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <class... Commands>
Graph graph_from(const Device& device, const Commands&... commands) {
  Job job;
  (job.add(commands), ...);
  return device.record(job);
}

}  // namespace

StepJobs::StepJobs(Trainer::Rank rank, const std::vector<View>& sealed)
    : rank_(std::move(rank)), sealed_(sealed) {
  const Entry& update = rank_.update.entry();
  const std::size_t buckets = first_entry().outputs.size();
  require(
      alone() || (buckets > 0 && (update.inputs.size() == buckets ||
                                  update.inputs.size() == buckets + first_entry().inputs.size())),
      "Trainer: the plan of the update must have one input for each output of the plan of "
      "gradients");
  check_sealed(sealed);
  require(update.outputs.size() == 1 && update.outputs.front().size() == 1,
          "Trainer: a step must have one output of one element, its loss");
  require(!update.updates.empty(), "Trainer: the step updates nothing");
}

std::vector<Value> StepJobs::batch_inputs() const {
  const std::vector<Value>& inputs = first_entry().inputs;
  return {inputs.begin(), inputs.end() - std::ssize(sealed_)};
}

std::int64_t StepJobs::layout_of_buckets() const {
  std::string layout;
  for (std::size_t i = 0; !alone() && i < first_entry().outputs.size(); ++i) {
    const Value& bucket = rank_.update.entry().inputs[i];
    layout += bucket.name() + std::string(to_string(bucket.dtype())) + to_string(bucket.shape());
  }
  return static_cast<std::int64_t>(std::hash<std::string>()(layout));
}

void StepJobs::check_sealed(const std::vector<View>& views) const {
  require(views.size() == sealed_.size() && views.size() <= first_entry().inputs.size() &&
              std::ranges::all_of(views,
                                  [](const View& view) { return view.valid() && view.sealed(); }),
          "Trainer: `inputs` must be sealed views, one for each of the step's inputs that takes no "
          "batch, since a replay could not feed it others again");
  const auto wanted = std::span(first_entry().inputs).last(views.size());
  for (std::size_t i = 0; i < views.size(); ++i) {
    require(views[i].dtype() == wanted[i].dtype() && (views[i].shape() == wanted[i].shape() ||
                                                      views[i].shape() == Shape{wanted[i].size()}),
            "Trainer: the input \"" + wanted[i].name() + "\" must be " +
                std::string(to_string(wanted[i].dtype())) + to_string(wanted[i].shape()));
  }
}

void StepJobs::record(const State& state, const std::vector<View>& sealed,
                      const std::vector<View>& batch, std::int64_t most_steps) {
  state_ = state;
  sealed_ = sealed;
  const Entry& update = rank_.update.entry();
  written_ = detail::internal_array(device(), update.outputs[0].dtype(), {most_steps_in_burst});
  losses_ = detail::internal_array(device(), DType::f64, {most_steps_in_burst});
  buckets_.clear();
  for (std::size_t i = 0; !alone() && i < first_entry().outputs.size(); ++i) {
    buckets_.push_back(
        detail::internal_array(device(), update.inputs[i].dtype(), update.inputs[i].shape()));
  }
  record_single(batch);
  // No CUDA graph reaches past a collective, or takes a batch from the host.
  if (!alone() || !batch.empty()) return;
  // A power of two, so that the usual intervals leave no steps over.
  const std::int64_t commands = rank_.update.record(state_, sealed_, {loss_of(0)}).size();
  burst_length_ = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(
      std::clamp(most_commands_in_burst / std::max<std::int64_t>(commands, 1), std::int64_t{1},
                 std::min(most_steps_in_burst, most_steps))));
  burst_ = record_alone(burst_length_, sealed_);
}

View StepJobs::loss_of(std::int64_t step) const {
  return written_.slice(0, step, step + 1).view(rank_.update.entry().outputs[0].shape());
}

Graph StepJobs::record_alone(std::int64_t count, const std::vector<View>& inputs) const {
  Job job;
  for (std::int64_t i = 0; i < count; ++i)
    job.add(rank_.update.record(state_, inputs, {loss_of(i)}));
  job.add(Cast{written_.slice(0, 0, count), losses_.slice(0, 0, count)});
  return device().record(job);
}

// The all-reduces are in the order of the buckets, however each rank's backward pass is ordered.
std::vector<Graph> StepJobs::record_rank(const std::vector<View>& inputs) const {
  const bool takes_inputs = rank_.update.entry().inputs.size() > buckets_.size();
  const Graph gradients = rank_.gradients.record(state_, inputs, buckets_);
  const Graph update = rank_.update.record(
      state_, takes_inputs ? followed_by(buckets_, inputs) : buckets_, {loss_of(0)});
  const Cast widen{written_.slice(0, 0, 1), losses_.slice(0, 0, 1)};
  const auto average = [&](const View& bucket) {
    return collective::AllReduce{rank_.world, bucket, bucket, collective::Reduction::average};
  };
  // Nothing could run beside a single bucket, and one job saves two trips to the caller.
  if (buckets_.size() == 1)
    return {graph_from(device(), gradients, average(buckets_[0]), update, widen)};

  std::vector<Graph> graphs;
  const std::vector<Graph> parts = detail::cut_after_last_uses(gradients, buckets_);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].valid()) graphs.push_back(parts[i]);
    graphs.push_back(graph_from(device(), average(buckets_[i])));
  }
  graphs.push_back(graph_from(device(), update, widen));
  return graphs;
}

void StepJobs::record_single(const std::vector<View>& batch) {
  const std::vector<View> inputs = followed_by(batch, sealed_);
  single_ = alone() ? std::vector{record_alone(1, inputs)} : record_rank(inputs);
  batch_shapes_ = shapes_of(batch);
}

StepJobs::Submitted StepJobs::submit(std::int64_t count, const SubmitOptions& options,
                                     const Upload& upload) {
  Submitted submitted;
  try {
    Job job;
    if (const std::vector<View> batch = upload(job); shapes_of(batch) != batch_shapes_)
      record_single(batch);
    // A job whose future is held is reported as soon as it ends, which lets its all-reduce go.
    for (const Graph& graph : std::span(single_).first(single_.size() - 1)) {
      job.add(graph);
      submitted.earlier.push_back(device().submit(std::exchange(job, Job()), options));
    }
    job.add(count == 1 ? single_.back() : burst_);
    submitted.losses = job.download<double>(losses_.slice(0, 0, count));
    device().submit(std::move(job), options);
  } catch (const Error& error) {
    // A device that has ended refuses the download's memory. The jobs before come first.
    if (error.kind() != ErrorKind::device_failed) throw;
    const detail::Promise<std::vector<double>> refused;
    refused.fail(error);
    submitted.losses = refused.future();
  }
  return submitted;
}

}  // namespace outlive::nn
