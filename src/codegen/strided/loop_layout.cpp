#include "codegen/strided/loop_layout.hpp"

#include <cstring>

#include "core/format.hpp"
#include "core/internals.hpp"

namespace outlive::detail::codegen {

loops::Slot& LoopLayout::add_slot(const Shape& strides) {
  if (slots_ == max_slots) refuse("{}: it has more than {} operands and results", name_, max_slots);
  if (slots_ == 0) std::memset(&task_.loop, 0, sizeof task_.loop);
  strides_[slots_] = {};
  std::ranges::copy(strides, strides_[slots_].begin());
  return task_.slots[slots_++] = {};
}

Shape LoopLayout::add(const View& view) {
  Shape strides;
  bool fits = view.rank() <= shape_.size();
  while (fits && strides.size() < shape_.size() - view.rank()) strides.push_back(0);
  for (std::size_t axis = 0; fits && axis < view.rank(); ++axis) {
    const std::int64_t extent = view.shape()[axis];
    fits = extent == 1 || extent == shape_[strides.size()];
    strides.push_back(extent == 1 ? 0 : view.strides()[axis]);
  }
  if (!fits) refuse("{}: the shape {} does not broadcast to {}", name_, view.shape(), shape_);
  add_slot(strides);
  return strides;
}

Shape LoopLayout::add(const LoopOperand& operand) {
  if (const auto* view = std::get_if<View>(&operand)) return add(*view);
  if (const auto* counter = std::get_if<Counter>(&operand)) {
    if (counter->strides.size() != shape_.size())
      refuse("{}: a counter has the strides {} in the shape {}", name_, counter->strides, shape_);
    add_slot(counter->strides).value[0] = counter->first;
    return counter->strides;
  }
  if (const auto* table = std::get_if<Table>(&operand)) {
    const View& view = table->view;
    if (view.size() == 0) refuse("{}: a table must have an element", name_);
    Shape strides;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis)
      strides.push_back(axis == table->axis ? 1 : 0);
    auto& [size, lowest] = add_slot(strides).value;
    size = 1;
    for (std::size_t axis = 0; axis < view.rank(); ++axis) {
      const std::int64_t reach = (view.shape()[axis] - 1) * view.strides()[axis];
      size += std::abs(reach);
      lowest += std::min<std::int64_t>(reach, 0);
    }
  } else {
    const auto& number = std::get<Scalar>(operand);
    Internals::store(number, number.dtype(), add_slot({}).value);
  }
  return {};
}

loops::AxisRange LoopLayout::append_axes(const Shape& axes) {
  const int first = axes_;
  auto& extents = task_.loop.extents;
  for (const std::int64_t axis : axes) {
    if (shape_[axis] == 1) continue;
    const int last = axes_ - 1;
    bool joins = last >= first;
    for (std::size_t i = 0; joins && i < slots_; ++i)
      joins = strides_[i][axis] == task_.slots[i].strides[last] * extents[last];
    if (joins) {
      extents[last] *= shape_[axis];
      continue;
    }
    for (std::size_t i = 0; i < slots_; ++i) task_.slots[i].strides[axes_] = strides_[i][axis];
    extents[axes_++] = shape_[axis];
  }
  if (axes_ == first) extents[axes_++] = 1;
  return {first, axes_};
}

std::int64_t LoopLayout::count(loops::AxisRange axes) const {
  std::int64_t product = 1;
  for (int axis = axes.first; axis < axes.end; ++axis) product *= task_.loop.extents[axis];
  return product;
}

std::span<const std::byte> LoopLayout::bytes() const {
  return std::as_bytes(std::span(&task_, 1))
      .first(sizeof(loops::Loop) + slots_ * sizeof(loops::Slot));
}

}  // namespace outlive::detail::codegen
