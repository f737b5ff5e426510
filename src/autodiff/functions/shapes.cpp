#include <bit>

#include "autodiff/functions/composing.hpp"
#include "autodiff/ops/all.hpp"

namespace outlive {
namespace detail::ops {

Value slice(const Value& x, const Run& run) { return detail::apply(Slice{run}, {x}); }
Value pad(const Value& x, const Run& run, const Extent& extent) {
  return detail::apply(Pad{run, extent}, {x});
}

}  // namespace detail::ops

namespace {

namespace ops = detail::ops;
using detail::apply;
using detail::axis_of;
using detail::refuse;

// Past this a sum of a few sizes could overflow.
constexpr std::int64_t max_size = std::int64_t{1} << 60;

}  // namespace

Value reshape(const Value& x, const Extents& shape) {
  Extents whole = shape;
  if (const auto* open = std::ranges::find(shape, Extent(-1)); open != shape.end()) {
    Extent& extent = whole[open - shape.begin()];
    extent = 1;
    detail::checked_bytes(DType::u8, whole.most());
    const Extent rest = detail::count_of(whole);
    if (rest == 0 || !detail::divides(rest, detail::count_of(x.extents())))
      refuse("reshape: no extent makes {} as large as {}", shape, x.extents());
    extent = detail::count_of(x.extents()) / rest;
  }
  return whole == x.extents() ? x : apply(ops::Reshape{whole}, {x});
}

Value permute(const Value& x, const Shape& order) {
  Shape axes;
  for (const std::int64_t axis : order)
    axes.push_back(static_cast<std::int64_t>(axis_of("permute", x.extents(), axis)));
  const bool same = axes.size() == x.rank() &&
                    std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end();
  return same ? x : apply(ops::Permute{axes}, {x});
}

Value transpose(const Value& x) {
  if (x.rank() < 2) refuse("transpose: the shape {} has fewer than two axes", x.extents());
  Shape order;
  while (order.size() < x.rank()) order.push_back(std::ssize(order));
  std::swap(order[x.rank() - 1], order[x.rank() - 2]);
  return permute(x, order);
}

Value broadcast(const Value& x, const Extents& shape) {
  return shape == x.extents() ? x : apply(ops::Broadcast{shape}, {x});
}

Value slice(const Value& x, Index axis, const Extent& begin, const Extent& end, Index step) {
  const std::size_t along = axis_of("slice", x.extents(), axis);
  if (step < 1 || begin.least() < 0 || !detail::surely_at_most(begin, end) ||
      !detail::surely_at_most(end, x.extents()[along])) {
    refuse("slice: from {} to {} by {} does not lie along axis {} of the shape {}", begin, end,
           std::int64_t{step}, along, x.extents());
  }
  const Extent count = begin == end ? 0 : (end - begin - 1) / step + 1;
  return ops::slice(x, {along, begin, count, count.most() > 1 ? std::int64_t{step} : 1});
}

Value flip(const Value& x, Index axis) {
  return apply(ops::Flip{axis_of("flip", x.extents(), axis)}, {x});
}

Value pad(const Value& x, Index axis, const Extent& before, const Extent& after, Scalar value) {
  const std::size_t along = axis_of("pad", x.extents(), axis);
  if (before.least() < 0 || after.least() < 0 || before.most() > max_size ||
      after.most() > max_size)
    refuse("pad: {} cannot be padded by {} and {}", x.extents(), before, after);
  const Extent& length = x.extents()[along];
  if (std::bit_cast<std::uint64_t>(value.to<double>()) == 0)
    return ops::pad(x, {along, before, length}, before + length + after);
  const auto margin = [&](const Extent& extent) {
    return filled(x, x.dtype(), detail::with_extent(x.extents(), along, extent), value);
  };
  return concatenate({margin(before), x, margin(after)}, along);
}

Value concatenate(const std::vector<Value>& parts, Index axis) {
  const detail::Open& tape = detail::tape_of(parts, "concatenate");
  ops::Concatenate op{axis_of("concatenate", parts.front().extents(), axis), {0}};
  for (const Value& part : parts) {
    op.starts.push_back(op.starts.back() + (op.axis < part.rank() ? part.extents()[op.axis] : 0));
    if (op.starts.back().most() > max_size) refuse("concatenate: the result is too large");
  }
  return apply(tape, std::move(op), parts);
}

Value stack(const std::vector<Value>& parts, Index axis) {
  detail::tape_of(parts, "stack");
  const Extents& each = parts.front().extents();
  const std::size_t along = axis_of("stack", each, axis, 1);
  auto widened = Extents(std::span(each).first(along));
  widened.push_back(1);
  for (const Extent& extent : std::span(each).subspan(along)) widened.push_back(extent);
  std::vector<Value> layers;
  layers.reserve(parts.size());
  for (const Value& part : parts) {
    if (part.extents() != each) refuse("stack: the shapes {} and {} differ", each, part.extents());
    layers.push_back(reshape(part, widened));
  }
  return concatenate(layers, along);
}

}  // namespace outlive
