#include "backend/runner.hpp"

#include <algorithm>

#include "backend/strides.hpp"

namespace outlive::detail {
namespace {

// Gives the loop and all its arrays their axes in `order`.
void permute_axes(ReductionLoop& loop, const Shape& order) {
  const auto permuted = [&](const Shape& values) {
    Shape result;
    for (const std::int64_t axis : order) result.push_back(values[axis]);
    return result;
  };
  const auto permute_all = [&](LoopOperands& operands, std::vector<View>& results,
                               const Shape& shape) {
    for (codegen::LoopOperand& operand : operands) {
      if (auto* view = std::get_if<View>(&operand)) *view = view->broadcast(shape).permute(order);
      if (auto* counter = std::get_if<codegen::Counter>(&operand))
        counter->strides = permuted(counter->strides);
      if (auto* table = std::get_if<codegen::Table>(&operand); table != nullptr && table->axis)
        table->axis =
            std::ranges::find(order, static_cast<std::int64_t>(*table->axis)) - order.begin();
    }
    for (View& result : results) {
      if (result.size() > 0) result = result.permute(order);
    }
  };
  permute_all(loop.operands, loop.applied, loop.shape);
  permute_all(loop.finish_operands, loop.results, reduced_shape(loop.shape, loop.axes));
  Shape axes;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    if (std::ranges::count(loop.axes, order[axis]) > 0) axes.push_back(Index(axis));
  }
  loop.shape = permuted(loop.shape);
  loop.axes = axes;
}

}  // namespace

Values unchanged(Arguments arguments) {
  Values values(arguments.size());
  std::ranges::transform(arguments, values.begin(), [](const Value& x) { return widened(x); });
  return values;
}

Values added(Arguments states) {
  Values sums(states.size() / 2);
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = states[i] + states[sums.size() + i];
  return sums;
}

Scalar computed_as(DType dtype, double value) {
  return real_of(dtype) == DType::f64 ? Scalar(value) : Scalar(static_cast<float>(value));
}

View Runner::allocate(DType dtype, const Shape& shape) {
  return view_at(memory_.emplace_back(reserve(checked_bytes(dtype, shape))).get(), dtype, shape);
}

void Runner::map(const codegen::Map& what, const LoopOperands& operands,
                 const std::vector<View>& results) {
  run(what, operands, results);
}

void Runner::reduce(const codegen::Reduction& what, ReductionLoop loop) {
  const std::size_t lasting = memory_.size();
  if (const auto* first = std::get_if<View>(&loop.operands.front())) {
    const View model = loop.applied.empty() ? first->broadcast(loop.shape) : loop.applied.front();
    store_like(model, loop.operands);
    const Shape order = memory_order(model);
    if (!std::ranges::is_sorted(order)) permute_axes(loop, order);
  }
  run(what,
      {loop.shape, loop.axes, loop.operands, loop.finish_operands, loop.results, loop.applied});
  memory_.resize(lasting);
}

void Runner::sum(const View& terms, const View& to) {
  if (terms.size() == 0) return fill(to, 0);
  const View sums = without_repeats(to.broadcast(terms.shape()));
  Shape axes;
  for (std::size_t axis = 0; axis < terms.rank(); ++axis) {
    if (sums.shape()[axis] != terms.shape()[axis]) axes.push_back(Index(axis));
  }
  if (axes.empty()) return convert(terms, sums);
  reduce({"sum", unchanged, added, unchanged},
         {.shape = terms.shape(), .axes = axes, .operands = {terms}, .results = {sums}});
}

// Points each operand whose innermost axis is not that of `model` at a copy in the model's order.
void Runner::store_like(const View& model, LoopOperands& operands) {
  for (codegen::LoopOperand& operand : operands) {
    View* view = std::get_if<View>(&operand);
    if (view == nullptr || view->strides() == model.strides()) continue;
    const View distinct = without_repeats(view->broadcast(model.shape()));
    const Shape order = memory_order(model);
    if (!is_worth_transposing(distinct, laid_out(distinct, order))) continue;
    *view = laid_out(allocate(distinct.dtype(), distinct.shape()), order);
    convert(distinct, *view);
  }
}

View Runner::stage(const View& view, Access access, const std::optional<Shape>& order,
                   std::optional<DType> dtype) {
  const Shape axes = order ? *order : axes_between(0, view.rank());
  const DType wanted = dtype.value_or(view.dtype());
  if (view.dtype() == wanted && Internals::offset(view) % alignment == 0 &&
      view.permute(axes).contiguous()) {
    return laid_out(view, axes);
  }
  View stand_in = laid_out(allocate(wanted, view.shape()), axes);
  if (reads(access)) convert(view, stand_in);
  if (writes(access)) outputs_.emplace_back(stand_in, view);
  return stand_in;
}

void Runner::finish() {
  for (const auto& [stand_in, output] : outputs_) convert(stand_in, output);
}

}  // namespace outlive::detail
