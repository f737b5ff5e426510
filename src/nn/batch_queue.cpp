#include "nn/batch_queue.hpp"

#include "autodiff/op.hpp"
#include "autodiff/schedule.hpp"
#include "device/internal_memory.hpp"
#include "nn/outcome.hpp"
#include "plan/state.hpp"

namespace outlive::nn {
namespace {

detail::Type greatest_type(const Value& input) {
  Shape shape;
  for (const Extent& extent : input.extents()) shape.push_back(extent.most());
  return {input.dtype(), shape};
}

void check_batch(const std::vector<Value>& inputs, const std::vector<Tensor>& batch,
                 std::int64_t step) {
  const std::string title = detail::text("Trainer: the batch of step {}", step);
  if (batch.size() != inputs.size())
    detail::refuse("{} has {} tensors, but the step takes {}", title, batch.size(), inputs.size());
  std::vector<Shape> shapes;
  shapes.reserve(batch.size());
  for (const Tensor& tensor : batch) shapes.push_back(tensor.shape());
  const detail::Sizes sizes = detail::sizes_from(title, inputs, shapes);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const detail::Type given{batch[i].dtype(), shapes[i]};
    if (const detail::Type wanted = detail::type_of(inputs[i]).in(sizes); given != wanted) {
      detail::refuse(
          "{} has {} where the step takes {}; drop a last batch that is short, or make that axis "
          "dynamic",
          title, given.title(), wanted.title());
    }
  }
}

}  // namespace

BatchQueue::BatchQueue(const Device& device, std::vector<Value> inputs)
    : inputs_(std::move(inputs)) {
  for (const Value& input : inputs_) {
    const auto [dtype, shape] = greatest_type(input);
    bytes_.push_back(detail::internal_array(
        device, DType::u8, {detail::count_of(shape) * detail::element_size(dtype)}));
  }
}

std::int64_t BatchQueue::most_bytes() const {
  std::int64_t all = 0;
  for (const View& view : bytes_) all += view.size();
  return all;
}

bool BatchQueue::has(std::int64_t step, const Trainer::Batches& source) {
  if (!takes_batches() || step < first_ + std::ssize(batches_)) return true;
  if (ended_ || error_ || misfit_) return false;
  std::optional<std::vector<Tensor>> batch;
  try {
    batch = source();
  } catch (...) {
    error_ = std::current_exception();
    return false;
  }
  if (!batch) {
    ended_ = true;
  } else if (failure_of([&] { check_batch(inputs_, *batch, step); })) {
    misfit_ = std::move(batch);
  } else {
    batches_.push_back(std::move(*batch));
  }
  return step < first_ + std::ssize(batches_);
}

void BatchQueue::throw_obstacle() {
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  // The message is made only now, since the batch moves to another step if one before it is
  // dropped.
  if (const auto batch = std::exchange(misfit_, std::nullopt))
    check_batch(inputs_, *batch, first_ + std::ssize(batches_));
  throw Ended();
}

std::vector<View> BatchQueue::views() const {
  std::vector<View> all;
  all.reserve(inputs_.size());
  for (const Value& input : inputs_)
    all.push_back(detail::array_in(bytes_[all.size()], 0, greatest_type(input)));
  return all;
}

std::vector<View> BatchQueue::upload(Job& job, std::int64_t step) const {
  if (!takes_batches()) return {};
  std::vector<View> all;
  for (const Tensor& tensor : batches_.at(step - first_)) {
    const View& bytes = bytes_[all.size()];
    job.upload(bytes.slice(0, 0, tensor.bytes().size()), detail::bytes_of(tensor));
    all.push_back(detail::array_in(bytes, 0, {tensor.dtype(), tensor.shape()}));
  }
  return all;
}

std::int64_t BatchQueue::count_from(std::int64_t step) const {
  return takes_batches() ? first_ + std::ssize(batches_) + (misfit_ ? 1 : 0) - step : 0;
}

void BatchQueue::forget_before(std::int64_t step) {
  if (takes_batches()) batches_.erase(batches_.begin(), batches_.begin() + (step - first_));
  first_ = step;
}

void BatchQueue::drop(std::int64_t step) {
  if (takes_batches()) batches_.erase(batches_.begin() + (step - first_));
}

}  // namespace outlive::nn
