#include <bit>

#include "autodiff/functions/composing.hpp"
#include "autodiff/ops/all.hpp"

namespace outlive {
namespace detail::ops {

Value slice(const Value& x, const Run& run) { return detail::apply(Slice{run}, {x}); }
Value pad(const Value& x, const Run& run, std::int64_t extent) {
  return detail::apply(Pad{run, extent}, {x});
}

Value scatter_sum(const Value& updates, const Value& indices, const Indexing& indexing,
                  const Shape& whole) {
  return detail::apply(Scatter{indexing, whole}, {updates, indices});
}

}  // namespace detail::ops

namespace {

namespace ops = detail::ops;
using detail::apply;
using detail::axis_of;
using detail::refuse;

// Past this a sum of a few sizes could overflow.
constexpr std::int64_t max_size = std::int64_t{1} << 60;

ops::Indexing indexing_of(std::string_view operation, const Value& x, std::int64_t axis,
                          std::int64_t batch) {
  if (batch < 0) refuse("{}: {} is not a number of axes", operation, batch);
  return {axis_of(operation, x.shape(), axis), static_cast<std::size_t>(batch)};
}

// [windows, size]: the places that each window covers.
Value windows_along(std::string_view operation, const Value& beside, std::int64_t extent,
                    std::int64_t size, std::int64_t step) {
  if (size < 1 || size > extent || step < 1) {
    refuse("{}: windows of {} with a step of {} do not suit an axis of {}", operation, size, step,
           extent);
  }
  return reshape(arange(beside, (extent - size) / step + 1) * step, {-1, 1}) + arange(beside, size);
}

Value places_from(std::string_view operation, const Value& start, std::int64_t size,
                  std::int64_t extent) {
  detail::require_among(operation, detail::node_of(start).type, detail::index_dtypes);
  if (start.rank() != 0)
    refuse("{}: the start must have no axes, but is {}", operation, start.shape());
  if (size < 0 || size > extent)
    refuse("{}: {} elements do not fit an axis of {}", operation, size, extent);
  return cast(start, DType::i64) + arange(start, size);
}

}  // namespace

Value reshape(const Value& x, const Shape& shape) {
  Shape whole = shape;
  if (const auto* open = std::ranges::find(shape, -1); open != shape.end()) {
    std::int64_t& extent = whole[open - shape.begin()];
    extent = 1;
    const std::int64_t rest = detail::checked_bytes(DType::u8, whole);
    if (rest == 0 || x.size() % rest != 0)
      refuse("reshape: no extent makes {} as large as {}", shape, x.shape());
    extent = x.size() / rest;
  }
  return whole == x.shape() ? x : apply(ops::Reshape{whole}, {x});
}

Value permute(const Value& x, const Shape& order) {
  Shape axes;
  for (const std::int64_t axis : order)
    axes.push_back(static_cast<std::int64_t>(axis_of("permute", x.shape(), axis)));
  const bool same = axes.size() == x.rank() &&
                    std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end();
  return same ? x : apply(ops::Permute{axes}, {x});
}

Value transpose(const Value& x) {
  if (x.rank() < 2) refuse("transpose: the shape {} has fewer than two axes", x.shape());
  Shape order;
  while (order.size() < x.rank()) order.push_back(std::ssize(order));
  std::swap(order[x.rank() - 1], order[x.rank() - 2]);
  return permute(x, order);
}

Value broadcast(const Value& x, const Shape& shape) {
  return shape == x.shape() ? x : apply(ops::Broadcast{shape}, {x});
}

Value slice(const Value& x, Index axis, Index begin, Index end, Index step) {
  const std::size_t along = axis_of("slice", x.shape(), axis);
  if (step < 1 || begin < 0 || begin > end || end > x.extent(along)) {
    refuse("slice: from {} to {} by {} does not lie along axis {} of the shape {}",
           std::int64_t{begin}, std::int64_t{end}, std::int64_t{step}, along, x.shape());
  }
  const std::int64_t count = begin == end ? 0 : (end - begin - 1) / step + 1;
  return ops::slice(x, {along, begin, count, count > 1 ? std::int64_t{step} : 1});
}

Value pad(const Value& x, Index axis, Index before, Index after, Scalar value) {
  const std::size_t along = axis_of("pad", x.shape(), axis);
  if (before < 0 || after < 0 || before > max_size || after > max_size) {
    refuse("pad: {} cannot be padded by {} and {}", x.shape(), std::int64_t{before},
           std::int64_t{after});
  }
  if (std::bit_cast<std::uint64_t>(value.to<double>()) == 0) {
    return ops::pad(x, {along, before, x.extent(along)}, before + x.extent(along) + after);
  }
  const auto margin = [&](std::int64_t extent) {
    return filled(x, x.dtype(), detail::with_extent(x.shape(), along, extent), value);
  };
  return concatenate({margin(before), x, margin(after)}, along);
}

Value concatenate(const std::vector<Value>& parts, Index axis) {
  const detail::Open& tape = detail::tape_of(parts, "concatenate");
  ops::Concatenate op{axis_of("concatenate", parts.front().shape(), axis), {0}};
  for (const Value& part : parts) {
    op.starts.push_back(op.starts.back() + (op.axis < part.rank() ? part.extent(op.axis) : 0));
    if (op.starts.back() > max_size) refuse("concatenate: the result is too large");
  }
  return apply(tape, std::move(op), parts);
}

Value stack(const std::vector<Value>& parts, Index axis) {
  detail::tape_of(parts, "stack");
  const Shape each = parts.front().shape();
  const std::size_t along = axis_of("stack", each, axis, 1);
  auto widened = Shape(std::span(each).first(along));
  widened.push_back(1);
  for (const std::int64_t extent : std::span(each).subspan(along)) widened.push_back(extent);
  std::vector<Value> layers;
  layers.reserve(parts.size());
  for (const Value& part : parts) {
    if (part.shape() != each) refuse("stack: the shapes {} and {} differ", each, part.shape());
    layers.push_back(reshape(part, widened));
  }
  return concatenate(layers, along);
}

Value unfold(const Value& x, Index axis, Index size, Index step) {
  const std::size_t along = axis_of("unfold", x.shape(), axis);
  return gather(x, windows_along("unfold", x, x.extent(along), size, step), along);
}

Value fold(const Value& windows, Index axis, Index extent, Index step) {
  const std::size_t along = axis_of("fold", windows.shape(), axis);
  const Value places =
      windows_along("fold", windows, extent,
                    windows.extent(axis_of("fold", windows.shape(), Index(along + 1))), step);
  if (places.extent(0) != windows.extent(along)) {
    refuse("fold: an axis of {} has the windows {}, but it was given {}", std::int64_t{extent},
           places.shape(), windows.shape());
  }
  const Shape whole =
      detail::with_extent(detail::spliced(windows.shape(), along, {}), along, extent);
  return ops::scatter_sum(windows, places, {along, 0}, whole);
}

Value gather(const Value& x, const Value& indices, Index axis, Index batch) {
  return apply(ops::Gather{indexing_of("gather", x, axis, batch)}, {x, indices});
}

Value scatter_add(const Value& x, const Value& indices, const Value& updates, Index axis,
                  Index batch) {
  detail::require_one_dtype("scatter_add", x, updates);
  return x +
         ops::scatter_sum(updates, indices, indexing_of("scatter_add", x, axis, batch), x.shape());
}

// Each place finds the last index that names it, and fetches that update.
Value scatter(const Value& x, const Value& indices, const Value& updates, Index axis, Index batch) {
  detail::require_one_dtype("scatter", x, updates);
  const ops::Indexing indexing = indexing_of("scatter", x, axis, batch);
  const Shape whole = x.shape();
  if (const Shape wanted = indexing.picked("scatter", whole, detail::node_of(indices).type);
      wanted != updates.shape()) {
    refuse("scatter: for {} and the indices {}, the updates must be {}, not {}", whole,
           indices.shape(), wanted, updates.shape());
  }
  const std::int64_t count = detail::count_of(indices.shape(), indexing.batch);
  if (count == 0) return x;
  auto rows = Shape(std::span(whole).first(indexing.batch));
  rows.push_back(count);
  const Value last =
      apply(ops::Scatter{{indexing.batch, indexing.batch},
                         detail::with_extent(rows, indexing.batch, whole[indexing.axis]),
                         true},
            {broadcast(arange(indices, count) + 1, rows), reshape(indices, rows)});
  const Value fetched = gather(reshape(updates, detail::with_extent(whole, indexing.axis, count)),
                               maximum(last - 1, 0), indexing.axis, batch);
  Shape named = whole;
  for (std::size_t other = indexing.batch; other < whole.size(); ++other) {
    if (other != indexing.axis) named[other] = 1;
  }
  return where(reshape(last > 0, named), fetched, x);
}

Value dynamic_slice(const Value& x, Index axis, const Value& start, Index size) {
  const std::size_t along = axis_of("dynamic_slice", x.shape(), axis);
  return gather(x, places_from("dynamic_slice", start, size, x.extent(along)), along);
}

Value dynamic_update(const Value& x, Index axis, const Value& start, const Value& update) {
  const std::size_t along = axis_of("dynamic_update", x.shape(), axis);
  if (update.rank() != x.rank() ||
      detail::with_extent(update.shape(), along, 0) != detail::with_extent(x.shape(), along, 0)) {
    refuse("dynamic_update: {} and {} differ in more than axis {}", x.shape(), update.shape(),
           along);
  }
  return scatter(x, places_from("dynamic_update", start, update.extent(along), x.extent(along)),
                 update, along);
}

}  // namespace outlive
