#pragma once

#include "autodiff/ops/indexing.hpp"
#include "autodiff/ops/windows.hpp"

namespace outlive::detail::ops {

// The greatest or the pairwise sum of each window.
struct Pool {
  static constexpr std::string_view name = "pool";

  bool greatest;
  Windows windows;

  ValueType infer(Types in) const {
    require_among(name, in[0], float_dtypes);
    return {in[0].dtype, windows.output_of(in[0].shape[0], in[0].shape[1])};
  }

  Tensor value(Tensors in, const Type& out) const {
    const std::vector<std::int64_t> covered = windows.covered();
    const std::int64_t area = count_of(windows.input);
    return in_floats(out.dtype, [&]<class T>(T) {
      const std::vector<T> image = widen<T>(in[0]);
      const T padding = greatest ? -math::infinity<T>() : 0;
      std::vector<T> rows;
      for (std::int64_t channel = 0; channel < count_of(out.shape, 0, 2); ++channel) {
        for (const std::int64_t at : covered)
          rows.push_back(at < 0 ? padding : image[channel * area + at]);
      }
      return reduce_rows(out, rows, greatest ? Primitive::maximum : Primitive::add);
    });
  }

  // That of a maximum goes to the first of equal elements.
  Value derivative(const Pullback& pullback) const {
    const auto& [x, y, g, which] = pullback;
    const Extents rows{x[0].extents()[0], x[0].extent(1), count_of(windows.input)};
    const Extents each{rows[0], rows[1], count_of(windows.output), count_of(windows.window)};
    const Value covered =
        constant(g, Tensor(windows.covered(), {each[2].value(), each[3].value()}));
    const Value inside = covered >= 0;
    const Value places = maximum(covered, 0);
    Value takes = inside;
    if (greatest) {
      const Value terms = gather(reshape(x[0], rows), places, 2);
      const Value wins =
          inside & (equal(terms, reshape(y, with_extent(each, 3, 1))) | not_equal(terms, terms));
      takes = equal(arange(g, each[3]), argmax(wins, 3, /*keep=*/true));
    }
    const Value shares = where(broadcast(takes, each), reshape(g, with_extent(each, 3, 1)), 0);
    return reshape(scatter_sum(shares, places, {2, 0}, rows), x[0].extents());
  }

  std::string attributes() const { return (greatest ? "max " : "sum ") + windows.title(); }
};

}  // namespace outlive::detail::ops
