#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// Of [batch..., m, k] and [batch..., k, n], with one batch.
struct Matmul {
  static constexpr std::string_view name = "matmul";

  bool in_gradient = false;  // It comes from the derivative of another product.

  static ValueType infer(Types in) {
    const std::size_t last = in[0].shape.size() - 1;
    require_among(name, in[0], float_dtypes);
    return {in[0].dtype, with_extent(in[0].shape, last, in[1].shape[last])};
  }

  static Tensor value(Tensors in, const Type& out, const Sizes& /*sizes*/, Numerics numerics) {
    const std::size_t last = out.shape.size() - 1;
    const std::int64_t m = out.shape[last - 1];
    const std::int64_t k = in[0].shape()[last];
    const std::int64_t n = out.shape[last];
    return in_floats(out.dtype, [&]<class T>(T) {
      const std::vector<T> a = widen<T>(in[0]);
      const std::vector<T> b = widen<T>(in[1]);
      std::vector<T> c(count_of(out.shape));
      for (std::int64_t i = 0; i < count_of(out.shape, 0, last - 1); ++i) {
        multiply_matrices({numerics, out.dtype}, a.data() + i * m * k, b.data() + i * k * n,
                          c.data() + i * m * n, m, k, n);
      }
      return narrow(out, std::move(c));
    });
  }

  static Value derivative(const Pullback& pullback) {
    const auto& [x, y, g, which] = pullback;
    const Matmul product{.in_gradient = true};
    return which == 0 ? detail::apply(product, {g, transpose(x[1])})
                      : detail::apply(product, {transpose(x[0]), g});
  }
};

}  // namespace outlive::detail::ops
