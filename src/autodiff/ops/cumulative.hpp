#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// Element i along the axis is the pairwise sum or product of the elements up to and with i.
struct Cumulative {
  static constexpr std::string_view name = "cumulative";

  Primitive combine;
  std::size_t axis;

  static ValueType infer(Types in) { return alike(name, in, number_dtypes); }

  // Each round gives the upper half of every aligned run the total of its lower half.
  Tensor value(Tensors in, const Type& out) const {
    const std::int64_t length = out.shape[axis];
    const std::int64_t inner = count_of(out.shape, axis + 1);
    return in_numbers(out.dtype, [&]<class T>(T) {
      std::vector<T> values = widen<T>(in[0]);
      for (std::int64_t half = 1; half < length; half *= 2) {
        for (std::int64_t at = 0; at < std::ssize(values); ++at) {
          if (const std::int64_t i = at / inner % length; (i & half) != 0)
            values[at] = combined(combine, values[at - (i % half + 1) * inner], values[at]);
        }
      }
      return narrow(out, std::move(values));
    });
  }

  Value derivative(const Pullback& pullback) const {
    const auto& [x, y, g, which] = pullback;
    if (combine == Primitive::add) return flip(cumulative_sum(flip(g, axis), axis), axis);

    // Element i gets the product before it, times s[i] = g[i] + x[i + 1] s[i + 1]. That recurrence
    // is solved by doubling, with no division, so derivatives of every order are right at zeros.
    const Extent length = y.extents()[axis];
    const auto ahead = [&](const Value& of, std::int64_t step) {
      return slice(pad(of, axis, 0, step), axis, step, length + step);
    };
    Value sums = g;
    Value factors = ahead(x[0], 1);
    for (std::int64_t step = 1; step < length.most(); step *= 2) {
      const Value within = reshape(arange(g, length) < value_of(g, length) - step,
                                   with_extent(ones_like(y.extents()), axis, length));
      sums = where(within, sums + factors * ahead(sums, step), sums);
      factors = factors * ahead(factors, step);
    }
    return slice(pad(y, axis, 1, 0, 1), axis, 0, length) * sums;
  }

  std::string attributes() const { return text("{} axis={}", combine, axis); }
};

}  // namespace outlive::detail::ops
