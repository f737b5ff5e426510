#include "autodiff/functions/composing.hpp"
#include "autodiff/ops/all.hpp"

namespace outlive {

Value detail::ops::scatter_sum(const Value& updates, const Value& indices, const Indexing& indexing,
                               const Extents& whole) {
  return detail::apply(Scatter{indexing, whole}, {updates, indices});
}

Value detail::bounded(std::string_view what, const Value& x, const Extent& most) {
  return detail::apply(ops::Gather{{0, 0, what}}, {arange(x, most + 1), x});
}

namespace {

namespace ops = detail::ops;
using detail::apply;
using detail::axis_of;
using detail::count_of;
using detail::Primitive;
using detail::refuse;
using detail::with_extent;

ops::Indexing indexing_of(std::string_view operation, const Value& x, std::int64_t axis,
                          std::int64_t batch) {
  if (batch < 0) refuse("{}: {} is not a number of axes", operation, batch);
  return {axis_of(operation, x.extents(), axis), static_cast<std::size_t>(batch)};
}

ops::Indexing checked_scatter(std::string_view operation, const Value& x, const Value& indices,
                              const Value& updates, std::int64_t axis, std::int64_t batch) {
  detail::require_one_dtype(operation, x, updates);
  const ops::Indexing indexing = indexing_of(operation, x, axis, batch);
  indexing.require_updates(operation, x.extents(), detail::type_of(indices), updates.extents());
  return indexing;
}

// [windows, size]: the places that each window covers.
Value windows_along(std::string_view operation, const Value& beside, const Extent& extent,
                    std::int64_t size, std::int64_t step) {
  if (size < 1 || !detail::surely_at_most(size, extent) || step < 1) {
    refuse("{}: windows of {} with a step of {} do not suit an axis of {}", operation, size, step,
           extent);
  }
  return reshape(arange(beside, (extent - size) / step + 1) * step, {-1, 1}) + arange(beside, size);
}

Value places_from(std::string_view operation, const Value& start, const Extent& size,
                  const Extent& extent) {
  detail::require_among(operation, detail::type_of(start), detail::integer_dtypes);
  if (start.rank() != 0)
    refuse("{}: the start must have no axes, but is {}", operation, start.extents());
  if (size.least() < 0 || detail::surely_less(extent, size))
    refuse("{}: {} elements do not fit an axis of {}", operation, size, extent);
  return cast(start, DType::i64) + arange(start, size);
}

// These two take indices of [batch..., count].

// Each index finds the last that equals it, and writes that one's update.
Value store_few(const Value& x, const Value& indices, const Value& updates,
                const ops::Indexing& indexing) {
  const Extents& rows = indices.extents();
  const Extent& count = rows[indexing.batch];
  if (count == 1) return apply(ops::Store{indexing}, {x, indices, updates});
  const Value positions = arange(indices, count);
  const Value pairs = equal(reshape(indices, {count_of(rows) / count, count, 1}),
                            reshape(indices, {count_of(rows) / count, 1, count}));
  const Value last = reshape(max(where(pairs, positions, 0), 2), rows);
  Extents along = with_extent(detail::ones_like(x.extents()), indexing.axis, count);
  for (std::size_t axis = 0; axis < indexing.batch; ++axis) along[axis] = rows[axis];
  const Value kept = with_derivative(
      gather(updates, minimum(maximum(last, 0), count.most() - 1), indexing.axis, indexing.batch),
      {updates, reshape(equal(last, positions), along)},
      [](const Pullback& pullback) { return where(pullback.inputs[1], pullback.cotangent, 0); });
  return apply(ops::Store{indexing}, {x, indices, kept});
}

// Each place finds the last index that names it, and fetches that update.
Value store_many(const Value& x, const Value& indices, const Value& updates,
                 const ops::Indexing& indexing) {
  const Extents& whole = x.extents();
  const Extents& rows = indices.extents();
  const Value last = apply(ops::Scatter{{indexing.batch, indexing.batch},
                                        with_extent(rows, indexing.batch, whole[indexing.axis]),
                                        Primitive::maximum},
                           {broadcast(arange(indices, rows[indexing.batch]), rows), indices});
  Extents named = whole;
  for (std::size_t other = indexing.batch; other < whole.size(); ++other) {
    if (other != indexing.axis) named[other] = 1;
  }
  return where(reshape(last >= 0, named),
               gather(updates, maximum(last, 0), indexing.axis, indexing.batch), x);
}

// Ties share the derivative evenly, x among them.
Value scatter_extreme(Primitive combine, const Value& x, const Value& indices, const Value& updates,
                      const ops::Indexing& indexing) {
  const Value best = apply(ops::Scatter{indexing, x.extents(), combine}, {updates, indices});
  Value result = ops::elementwise(combine, {x, best});
  if (!detail::is_float(x.dtype())) return result;
  return with_derivative(result, {x, updates, indices}, [indexing](const Pullback& pullback) {
    const auto& [in, y, g, which] = pullback;
    const auto picked = [&, at = in[2]](const Value& from) {
      return gather(from, at, indexing.axis, indexing.batch);
    };
    const Value kept = equal(in[0], y);
    const Value wins = equal(in[1], picked(y));
    const Value share = g / (cast(kept, g.dtype()) +
                             ops::scatter_sum(cast(wins, g.dtype()), in[2], indexing, y.extents()));
    return which == 0 ? where(kept, share, 0) : where(wins, picked(share), 0);
  });
}

}  // namespace

Value unfold(const Value& x, Index axis, Index size, Index step) {
  const std::size_t along = axis_of("unfold", x.extents(), axis);
  return gather(x, windows_along("unfold", x, x.extents()[along], size, step), along);
}

Value fold(const Value& windows, Index axis, Index extent, Index step) {
  const Extents& shape = windows.extents();
  const std::size_t along = axis_of("fold", shape, axis);
  const Value places = windows_along("fold", windows, extent,
                                     shape[axis_of("fold", shape, Index(along + 1))].value(), step);
  if (places.extents()[0] != shape[along]) {
    refuse("fold: an axis of {} has the windows {}, but it was given {}", std::int64_t{extent},
           places.extents(), shape);
  }
  return ops::scatter_sum(windows, places, {along, 0},
                          with_extent(detail::spliced(shape, along, {}), along, extent));
}

Value gather(const Value& x, const Value& indices, Index axis, Index batch) {
  return apply(ops::Gather{indexing_of("gather", x, axis, batch)}, {x, indices});
}

Value scatter_add(const Value& x, const Value& indices, const Value& updates, Index axis,
                  Index batch) {
  const ops::Indexing indexing = checked_scatter("scatter_add", x, indices, updates, axis, batch);
  return x + ops::scatter_sum(updates, indices, indexing, x.extents());
}

Value scatter_multiply(const Value& x, const Value& indices, const Value& updates, Index axis,
                       Index batch) {
  const auto indexing = checked_scatter("scatter_multiply", x, indices, updates, axis, batch);
  return x * apply(ops::Scatter{indexing, x.extents(), Primitive::multiply}, {updates, indices});
}

Value scatter_max(const Value& x, const Value& indices, const Value& updates, Index axis,
                  Index batch) {
  return scatter_extreme(Primitive::maximum, x, indices, updates,
                         checked_scatter("scatter_max", x, indices, updates, axis, batch));
}

Value scatter_min(const Value& x, const Value& indices, const Value& updates, Index axis,
                  Index batch) {
  return scatter_extreme(Primitive::minimum, x, indices, updates,
                         checked_scatter("scatter_min", x, indices, updates, axis, batch));
}

Value scatter(const Value& x, const Value& indices, const Value& updates, Index axis, Index batch) {
  const ops::Indexing indexing = checked_scatter("scatter", x, indices, updates, axis, batch);
  const Extent count = count_of(indices.extents(), indexing.batch);
  if (count == 0) return x;
  const Value rows = reshape(
      indices, detail::followed(Extents(std::span(x.extents()).first(indexing.batch)), {count}));

  // Comparing all pairs of indices is worth it while that costs less than a pass over x.
  const std::int64_t each_batch = count_of(x.extents(), indexing.batch).most();
  return (count.most() <= each_batch / count.most() ? store_few : store_many)(
      x, rows, reshape(updates, with_extent(x.extents(), indexing.axis, count)), indexing);
}

Value dynamic_slice(const Value& x, Index axis, const Value& start, const Extent& size) {
  const std::size_t along = axis_of("dynamic_slice", x.extents(), axis);
  return gather(x, places_from("dynamic_slice", start, size, x.extents()[along]), along);
}

Value dynamic_update(const Value& x, Index axis, const Value& start, const Value& update) {
  const std::size_t along = axis_of("dynamic_update", x.extents(), axis);
  detail::require_one_dtype("dynamic_update", x, update);
  if (update.rank() != x.rank() ||
      with_extent(update.extents(), along, 0) != with_extent(x.extents(), along, 0)) {
    refuse("dynamic_update: {} and {} differ in more than axis {}", x.extents(), update.extents(),
           along);
  }
  const Value places =
      places_from("dynamic_update", start, update.extents()[along], x.extents()[along]);
  return apply(ops::Store{{along, 0}}, {x, places, update});
}

}  // namespace outlive
