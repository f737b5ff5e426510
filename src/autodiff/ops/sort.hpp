#pragma once

#include <numeric>

#include "autodiff/ops/gather.hpp"

namespace outlive::detail::ops {

// The first `count` elements along the last axis in stable order, and where each was.
struct Sort {
  static constexpr std::string_view name = "sort";

  bool descending;
  Extent count;

  std::vector<ValueType> infer_all(Types in) const {
    const Extents shape = with_extent(in[0].shape, in[0].shape.size() - 1, count);
    return {{in[0].dtype, shape}, {DType::i64, shape}};
  }

  std::vector<Tensor> values(Tensors in, const Evaluation& asked) const {
    const Type& out = asked.types[0];
    const std::size_t last = out.shape.size() - 1;
    std::vector<std::int64_t> order(in[0].shape()[last]);
    const Tensor indices = in_numbers(out.dtype, [&]<class T>(T) {
      const std::vector<T> keys = widen<T>(in[0]);
      std::vector<std::int64_t> all;
      for (std::size_t first = 0; first < keys.size(); first += order.size()) {
        std::iota(order.begin(), order.end(), 0);
        const auto precedes = [&](std::int64_t i, std::int64_t j) {
          const T a = keys[first + (descending ? j : i)];
          const T b = keys[first + (descending ? i : j)];
          return a < b || (a == a && b != b);  // NOLINT(misc-redundant-expression): for a NaN.
        };
        std::ranges::sort(order, [&](std::int64_t i, std::int64_t j) {
          return i < j ? !precedes(j, i) : precedes(i, j);  // Equal keys keep their order.
        });
        all.insert(all.end(), order.begin(), order.begin() + out.shape[last]);
      }
      return Tensor(all, out.shape);
    });
    return {Gather{{last, last}}.value(std::array{in[0], indices}, out), indices};
  }

  static Values derivatives(const Pullbacks& asked) {
    const std::size_t last = asked.inputs[0].rank() - 1;
    return {scatter_sum(asked.cotangents[0], asked.outputs[1], {last, last},
                        asked.inputs[0].extents())};
  }

  std::string attributes() const { return descending ? "descending" : ""; }
};

}  // namespace outlive::detail::ops
