#pragma once

#include "autodiff/ops/indexing.hpp"

namespace outlive::detail::ops {

// Adds updates to zeros, one by one in the order of the indices.
struct Scatter {
  static constexpr std::string_view name = "scatter";

  Indexing indexing;
  Shape whole;
  bool greatest = false;  // In place of the sum; only for integers.

  Type infer(Types in) const {
    require_among(name, in[0], greatest ? index_dtypes : number_dtypes);
    if (const Shape wanted = indexing.picked(name, whole, in[1]); wanted != in[0].shape) {
      refuse("{}: for {} and the indices {}, the updates must be {}, not {}", name, whole,
             in[1].shape, wanted, in[0].shape);
    }
    return {in[0].dtype, whole};
  }

  Tensor value(Tensors in, const Type& out) const {
    return in_numbers(out.dtype, [&]<class T>(T) {
      const std::vector<T> updates = widen<T>(in[0]);
      std::vector<T> values(count_of(whole));
      indexing.for_each(name, whole, in[1], [&](std::int64_t picked, std::int64_t at) {
        values[at] =
            combined(greatest ? Primitive::maximum : Primitive::add, values[at], updates[picked]);
      });
      return narrow(out, std::move(values));
    });
  }

  Value derivative(const Pullback& pullback) const {
    return gather(pullback.cotangent, pullback.inputs[1], indexing.axis, indexing.batch);
  }

  std::string attributes() const { return (greatest ? "max " : "") + indexing.title(); }
};

}  // namespace outlive::detail::ops
