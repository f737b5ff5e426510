#include "autodiff/functions/composing.hpp"
#include "autodiff/ops/all.hpp"

namespace outlive {
namespace {

namespace ops = detail::ops;
using detail::Reduced;

Reduced reduced_by(std::string_view operation, const Value& x, const Axes& axes) {
  const Extents& shape = x.extents();
  std::array<bool, max_rank> named{};
  for (const std::int64_t axis : axes.some.value_or(Shape())) {
    if (std::exchange(named[detail::axis_of(operation, shape, axis)], true)) {
      detail::refuse("{}: {} names an axis of {} twice", operation, *axes.some, shape);
    }
  }
  Reduced reduced;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (named[axis] || !axes.some) reduced.axes.push_back(static_cast<std::int64_t>(axis));
  }
  return reduced;
}

// Calls `reduce(const Reduced&)`, whose result has the elements of the reduction in any shape.
template <class Reduce>
Value reduction(std::string_view operation, const Value& x, const Axes& axes, bool keep,
                const Reduce& reduce) {
  const Reduced reduced = reduced_by(operation, x, axes);
  return reshape(reduce(reduced),
                 keep ? reduced.kept_in(x.extents()) : reduced.removed_from(x.extents()));
}

// With a row for each element of the result.
Value as_rows(const Value& x, const Reduced& reduced) {
  return reshape(
      permute(x, reduced.last_in(x.rank())),
      {detail::count_of(reduced.removed_from(x.extents())), reduced.count_in(x.extents())});
}

// What to subtract before `exp`. It cancels, so it has no derivative.
Value shift_for(const Value& x, const Reduced& reduced) {
  if (reduced.count_in(x.extents()) == 0) return filled(x, x.dtype(), reduced.kept_in(x.extents()));
  return stop_gradient(max(x, reduced.axes, /*keep=*/true));
}

Sorted sorted(const Value& x, std::size_t axis, const ops::Sort& op) {
  const std::size_t last = x.rank() - 1;
  const std::array rows{detail::move_axis(x, axis, last)};
  const detail::Values results =
      detail::apply_all(detail::tape_of(rows, detail::ops::Sort::name), op, rows);
  return {detail::move_axis(results[0], last, axis), detail::move_axis(results[1], last, axis)};
}

}  // namespace

Value sum(const Value& x, const Axes& axes, bool keep) {
  return reduction("sum", x, axes, keep, [&](const Reduced& reduced) {
    return reduced.axes.empty() ? x : detail::apply(ops::Sum{reduced}, {x});
  });
}

Value max(const Value& x, const Axes& axes, bool keep) {
  return reduction("max", x, axes, keep, [&](const Reduced& reduced) {
    return detail::apply(ops::Extreme{true, reduced}, {x});
  });
}

Value min(const Value& x, const Axes& axes, bool keep) {
  return reduction("min", x, axes, keep, [&](const Reduced& reduced) {
    return detail::apply(ops::Extreme{false, reduced}, {x});
  });
}

Value mean(const Value& x, const Axes& axes, bool keep) {
  const Extent count = reduced_by("mean", x, axes).count_in(x.extents());
  return detail::in_f32_at_least("mean", x, [&](const Value& wide) {
    return sum(wide, axes, keep) / detail::number_beside(wide, count);
  });
}

// A tree of plain products, whose derivatives of every order are right also at zeros.
Value prod(const Value& x, const Axes& axes, bool keep) {
  return reduction("prod", x, axes, keep, [&](const Reduced& reduced) {
    Value rows = cast(as_rows(x, reduced),
                      detail::is_float(x.dtype()) ? detail::accumulator_of(x.dtype()) : x.dtype());
    const Extent length = rows.extents()[1];
    if (length == 0) return filled(x, x.dtype(), {rows.extents()[0]}, 1);
    if (!length.fixed()) {
      const Value present = arange(x, length.most()) < value_of(x, length);
      rows = where(present, pad(rows, 1, 0, length.most() - length), 1);
    }
    while (rows.extent(1) > 1) {
      if (rows.extent(1) % 2 != 0) rows = pad(rows, 1, 0, 1, 1);
      rows = slice(rows, 1, 0, rows.extent(1), 2) * slice(rows, 1, 1, rows.extent(1), 2);
    }
    return cast(rows, x.dtype());
  });
}

Value argmax(const Value& x, const Axes& axes, bool keep) {
  return reduction("argmax", x, axes, keep, [&](const Reduced& reduced) {
    if (reduced.count_in(x.extents()) == 0)
      detail::refuse("argmax: the axes {} of {} hold no element", reduced.axes, x.extents());
    const Value rows = as_rows(x, reduced);
    const Value wins = equal(rows, max(rows, 1, /*keep=*/true)) | not_equal(rows, rows);
    const Extent& length = rows.extents()[1];
    return min(where(wins, arange(rows, length), length.most()), 1);
  });
}

Value cumulative_sum(const Value& x, Index axis) {
  const std::size_t along = detail::axis_of("cumulative_sum", x.extents(), axis);
  return detail::apply(ops::Cumulative{detail::Primitive::add, along}, {x});
}

Value cumulative_prod(const Value& x, Index axis) {
  const std::size_t along = detail::axis_of("cumulative_prod", x.extents(), axis);
  return detail::apply(ops::Cumulative{detail::Primitive::multiply, along}, {x});
}

Sorted sort(const Value& x, Index axis, bool descending) {
  const std::size_t along = detail::axis_of("sort", x.extents(), axis);
  return sorted(x, along, {descending, x.extents()[along]});
}

Sorted top_k(const Value& x, Index count, Index axis, bool descending) {
  const std::size_t along = detail::axis_of("top_k", x.extents(), axis);
  if (count < 0 || !detail::surely_at_most(count, x.extents()[along])) {
    detail::refuse("top_k: axis {} of {} does not have {} elements", along, x.extents(),
                   std::int64_t{count});
  }
  return sorted(x, along, {descending, count});
}

Value logsumexp(const Value& x, const Axes& axes, bool keep) {
  return reduction("logsumexp", x, axes, keep, [&](const Reduced& reduced) {
    return detail::in_f32_at_least("logsumexp", x, [&](const Value& wide) {
      const Value greatest = shift_for(wide, reduced);
      const Value shift = where(abs(greatest) < math::infinity<double>(), greatest, 0);
      return log(sum(exp(wide - shift), reduced.axes, /*keep=*/true)) + shift;
    });
  });
}

Value softmax(const Value& x, Index axis) {
  const Reduced reduced = reduced_by("softmax", x, {axis});
  return detail::in_f32_at_least("softmax", x, [&](const Value& wide) {
    const Value weights = exp(wide - shift_for(wide, reduced));
    return with_derivative(weights / sum(weights, reduced.axes, /*keep=*/true), {wide},
                           [reduced](const Pullback& pullback) {
                             const auto& [in, y, g, which] = pullback;
                             return y * (g - sum(g * y, reduced.axes, /*keep=*/true));
                           });
  });
}

Value log_softmax(const Value& x, Index axis) {
  const Reduced reduced = reduced_by("log_softmax", x, {axis});
  return detail::in_f32_at_least("log_softmax", x, [&](const Value& wide) {
    const Value shifted = wide - shift_for(wide, reduced);
    return shifted - log(sum(exp(shifted), reduced.axes, /*keep=*/true));
  });
}

}  // namespace outlive
