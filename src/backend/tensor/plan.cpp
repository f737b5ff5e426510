#include "backend/tensor/plan.hpp"

#include <algorithm>

#include "backend/tensor/grouping.hpp"
#include "backend/tensor/widening.hpp"
#include "command/tensor/commands.hpp"
#include "command/tensor/order.hpp"

namespace outlive::detail::tensors {
namespace {

class Planner {
 public:
  Planner(const tensor::Einsum& command, Products products)
      : command_(command),
        products_(products),
        contraction_(command.subscripts, shapes_of(command.operands)),
        result_(place_of(command.operands.size(), command.to, contraction_.output)),
        arrays_(result_.array + 1) {}

  Plan plan() && {
    if (command_.to.size() == 0) return {};
    if (std::ranges::count(contraction_.extents, 0) > 0) {
      return {{Step::Kind::fold, {Place{.shape = {0}, .strides = {1}}}, result_, true}};
    }
    std::vector<Place> operands;
    operands.reserve(command_.operands.size());
    for (const View& view : command_.operands) {
      operands.push_back(place_of(operands.size(), view, contraction_.inputs[operands.size()]));
    }
    if (operands.size() == 1) {
      sum(operands, result_, true);
      return std::move(steps_);
    }
    for (Place& operand : operands) {
      const LabelSet shared = shared_labels(contraction_, operand.array);
      if (shared != operand.label_set()) {
        operand = sum({operand}, temporary({operand.as_stored(shared)}, shared));
      }
    }
    for (const auto& [left, right, kept] : pairwise_order(contraction_)) {
      const auto to = operands.size() == 2 ? std::optional(result_) : std::nullopt;
      operands[left] = multiply(operands[left], operands[right], kept, to);
      operands.erase(operands.begin() + static_cast<std::ptrdiff_t>(right));
    }
    return std::move(steps_);
  }

 private:
  // With the labels of `set`, in the order in which `groups` first name them.
  Place temporary(const MatrixLabels& groups, LabelSet set) {
    Place place{arrays_++};
    for (const Shape& group : groups) {
      for (const std::int64_t label : group) {
        if ((set & only_label(label)) != 0) place.labels.push_back(label);
        set &= ~only_label(label);
      }
    }
    place.shape = contraction_.shape_of(place.labels);
    place.strides = row_major_strides(place.shape);
    return place;
  }

  // Broadcast along the labels that it lacks.
  Place spread(const Place& place, const Shape& labels) const {
    Place result{place.array, labels, contraction_.shape_of(labels)};
    for (const std::int64_t label : labels) result.strides.push_back(place.stride_of(label));
    return result;
  }

  // Sums the product of `inputs` over the labels that `to` lacks, and that they must all have.
  Place sum(std::vector<Place> inputs, const Place& to, bool scaled = false) {
    const LabelSet summed = inputs.front().label_set() & ~to.label_set();
    const Shape labels = summed == 0 ? to.labels : inputs.front().labels;
    for (Place& input : inputs) input = spread(input, labels);
    Place output = spread(to, labels);
    for (std::size_t axis = 0; axis < labels.size(); ++axis) {
      if ((summed & only_label(labels[axis])) != 0) output.shape[axis] = 1;
    }
    steps_.push_back(
        {summed == 0 ? Step::Kind::map : Step::Kind::fold, std::move(inputs), output, scaled});
    return to;
  }

  // Into `result` if this is the last product, or else into a temporary.
  Place multiply(const Place& a, const Place& b, LabelSet kept,
                 const std::optional<Place>& result) {
    const bool sums = (a.label_set() & ~kept) != 0;
    if (sums && products_ == Products::of_matrices && a.label_set() != b.label_set()) {
      return multiply_matrices(a, b, kept, result);
    }
    const Place to =
        result ? *result
               : temporary({a.as_stored(a.label_set()), b.as_stored(b.label_set())}, kept);
    // A gemm would do these as a batch of 1 x 1 matrices.
    if (!sums || products_ == Products::of_matrices) return sum({a, b}, to, result.has_value());
    steps_.push_back({Step::Kind::product, {a, b}, to, result.has_value()});
    return to;
  }

  Place multiply_matrices(const Place& a, const Place& b, LabelSet kept,
                          const std::optional<Place>& result) {
    const Grouping grouping = group(contraction_, a, b, kept, result);
    const auto matrices = [&](const Place& input, const MatrixLabels& labels) {
      if (const auto folded = as_matrices(contraction_, input, labels)) return *folded;
      const Place copy = sum({input}, temporary(labels, input.label_set()));
      return as_matrices(contraction_, copy, labels).value();
    };
    std::vector<Place> inputs{matrices(a, grouping.a), matrices(b, grouping.b)};
    const bool staged = result && !as_matrices(contraction_, *result, grouping.c);
    const Place to = result && !staged ? *result : temporary(grouping.c, kept);
    // Adding the old result afterwards would save a pass, but round twice.
    if (staged && !is_zero(command_.beta)) sum({*result}, to);
    steps_.push_back({Step::Kind::product, std::move(inputs),
                      as_matrices(contraction_, to, grouping.c).value(), result.has_value()});
    return staged ? sum({to}, *result) : to;
  }

  const tensor::Einsum& command_;
  Products products_;
  Contraction contraction_;
  Place result_;
  std::size_t arrays_;
  Plan steps_;
};

}  // namespace

Plan plan_einsum(const tensor::Einsum& command, Products products) {
  return Planner(command, products).plan();
}

std::shared_ptr<const Plan> Plans::get(const tensor::Einsum& command, const Call& call) {
  if (needs_widening(command))
    return get(widened(command, [](std::int64_t /*bytes*/) { return nullptr; }), call);
  Key key{command.subscripts, !is_zero(command.beta), {command.to.strides()}};
  for (const View& operand : command.operands) {
    key.layouts.insert(key.layouts.end(), {operand.shape(), operand.strides()});
  }
  return cache_.get(key, [&] {
    call.before_blocking();
    return std::make_shared<const Plan>(plan_einsum(command, products_));
  });
}

}  // namespace outlive::detail::tensors
