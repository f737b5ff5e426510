#include <bitset>

#include <outlive/detail/transfer.hpp>
#include <outlive/view.hpp>

#include "core/allocation.hpp"
#include "core/dtype.hpp"
#include "core/format.hpp"
#include "core/internals.hpp"
#include "core/layout.hpp"

namespace outlive {

using detail::refuse;

std::int64_t View::size() const noexcept {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape_) count *= extent;
  return count;
}

bool View::contiguous() const noexcept {
  std::int64_t expected = 1;
  bool packed = true;
  for (std::size_t axis = rank(); axis-- > 0;) {
    packed = packed && (shape_[axis] == 1 || strides_[axis] == expected);
    expected *= shape_[axis];
  }
  return packed || expected == 0;
}

bool View::sealed() const noexcept {
  return allocation_ && allocation_->placement == detail::Placement::sealed;
}

View View::view(const Shape& shape) const {
  detail::checked_bytes(dtype_, shape);
  return view(shape, detail::row_major_strides(shape));
}

View View::view(const Shape& shape, const Shape& strides, Index offset) const {
  if (!contiguous()) {
    refuse("view: the shape {} with strides {} is not contiguous", shape_, strides_);
  }
  if (strides.size() != shape.size()) {
    refuse("view: the shape {} and the strides {} differ in rank", shape, strides);
  }
  const bool empty = detail::checked_bytes(dtype_, shape) == 0;
  View result = *this;
  result.shape_ = shape;
  result.strides_ = empty ? detail::row_major_strides(shape) : strides;

  std::int64_t lowest = offset;
  std::int64_t highest = offset;
  bool overflow = false;
  for (std::size_t axis = 0; !empty && axis < shape.size(); ++axis) {
    std::int64_t reach = 0;
    overflow |= __builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach);
    std::int64_t& side = reach < 0 ? lowest : highest;
    overflow |= __builtin_add_overflow(side, reach, &side);
    // No element constrains this stride, so later arithmetic on it could overflow.
    if (shape[axis] == 1 && (strides[axis] > size() || strides[axis] < -size())) {
      result.strides_[axis] = 1;
    }
  }
  if (overflow || lowest < 0 || highest > size() - (empty ? 0 : 1)) {
    refuse("view: the shape {} with strides {} at offset {} reaches outside the {} elements there",
           shape, strides, std::int64_t{offset}, size());
  }
  result.offset_ += offset * detail::element_size(dtype_);
  return result;
}

View View::slice(Index axis, Index begin, Index end, Index step) const {
  if (axis < 0 || axis >= std::ssize(shape_)) {
    refuse("slice: the shape {} has no axis {}", shape_, std::int64_t{axis});
  }
  const auto at = static_cast<std::size_t>(axis);
  const bool inside = step > 0 ? 0 <= begin && begin <= end && end <= shape_[at]
                               : step < 0 && -1 <= end && end <= begin && begin < shape_[at];
  if (!inside) {
    refuse("slice: from {} to {} by {} does not lie along axis {} of the shape {}",
           std::int64_t{begin}, std::int64_t{end}, std::int64_t{step}, at, shape_);
  }
  View result = *this;
  result.shape_[at] = begin == end ? 0 : (end - begin - (step > 0 ? 1 : -1)) / step + 1;
  if (result.shape_[at] > 1) result.strides_[at] *= step;
  if (result.size() > 0) result.offset_ += begin * strides_[at] * detail::element_size(dtype_);
  return result;
}

View View::permute(const Shape& order) const {
  View result = *this;
  std::bitset<max_rank> seen;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    const auto from = static_cast<std::size_t>(order[axis]);
    if (from >= rank()) break;
    seen.set(from);
    result.shape_[axis] = shape_[from];
    result.strides_[axis] = strides_[from];
  }
  if (order.size() != rank() || seen.count() != rank()) {
    refuse("permute: {} is not an order of the axes of the shape {}", order, shape_);
  }
  return result;
}

View View::transpose() const {
  if (rank() < 2) refuse("transpose: the shape {} has fewer than two axes", shape_);
  View result = *this;
  std::swap(result.shape_[rank() - 1], result.shape_[rank() - 2]);
  std::swap(result.strides_[rank() - 1], result.strides_[rank() - 2]);
  return result;
}

View View::broadcast(const Shape& shape) const {
  detail::checked_bytes(dtype_, shape);
  View result = *this;
  result.shape_ = shape;
  result.strides_ = {};
  bool fits = shape.size() >= rank();
  for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
    const std::size_t from = axis + rank() - shape.size();  // Wraps for a new axis.
    const bool kept = from < rank() && shape_[from] == shape[axis];
    fits = kept || from >= rank() || shape_[from] == 1;
    result.strides_.push_back(kept ? strides_[from] : 0);
  }
  if (!fits) refuse("broadcast: the shape {} does not broadcast to {}", shape_, shape);
  return result;
}

std::shared_ptr<detail::Driver> detail::driver_of(const View& view) {
  if (!view.valid()) refuse("the view refers to no memory");
  return Internals::allocation(view)->owner;
}

}  // namespace outlive
