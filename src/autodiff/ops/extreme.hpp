#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

struct Extreme {
  static constexpr std::string_view name = "extreme";

  bool greatest;
  Reduced reduced;

  ValueType infer(Types in) const {
    if (reduced.count_in(in[0].shape) == 0) {
      refuse("{}: the axes {} of {} hold no element", greatest ? "max" : "min", reduced.axes,
             in[0].shape);
    }
    return {in[0].dtype, reduced.removed_from(in[0].shape)};
  }

  Tensor value(Tensors in, const Type& out) const {
    const Shape& shape = in[0].shape();
    return reduce_rows(out, take(in[0], permuted(shape, reduced.last_in(shape.size()))),
                       greatest ? Primitive::maximum : Primitive::minimum);
  }

  // Ties share it evenly, and a NaN gives NaN to all.
  Value derivative(const Pullback& pullback) const {
    const auto& [x, y, g, which] = pullback;
    const Value best = reduced.spread(y, x[0].extents());
    const Value wins = equal(x[0], best);
    const Value ties =
        where(equal(y, y), sum(cast(wins, g.dtype()), reduced.axes), math::not_a_number<double>());
    return where(wins | not_equal(best, best), reduced.spread(g / ties, x[0].extents()), 0);
  }

  std::string attributes() const {
    return text("{} axes={}", greatest ? "max" : "min", reduced.axes);
  }
};

}  // namespace outlive::detail::ops
