#pragma once

#include "autodiff/ops/indexing.hpp"

namespace outlive::detail::ops {

// Combines updates into an array of `start`, one by one in the order of the indices.
struct Scatter {
  static constexpr std::string_view name = "scatter";

  Indexing indexing;
  Extents whole;
  Primitive combine = Primitive::add;

  Tensor start(DType dtype) const {
    return combine == Primitive::add ? Tensor::filled(dtype, {}) : identity_of(combine, dtype);
  }

  ValueType infer(Types in) const {
    require_among(name, in[0], combine == Primitive::add ? number_dtypes : tape_dtypes);
    indexing.require_updates(name, whole, in[1], in[0].shape);
    return {in[0].dtype, whole};
  }

  Tensor value(Tensors in, const Type& out) const {
    return in_numbers(out.dtype, [&]<class T>(T) {
      const std::vector<T> updates = widen<T>(in[0]);
      std::vector<T> values(count_of(out.shape), widen<T>(start(out.dtype))[0]);
      indexing.for_each(name, out.shape, in[1], [&](std::int64_t picked, std::int64_t at) {
        values[at] = combined(combine, values[at], updates[picked]);
      });
      return narrow(out, std::move(values));
    });
  }

  // `scatter_max` and `scatter_min` have a rule of their own, since x may be among the ties.
  Value derivative(const Pullback& pullback) const {
    const auto& [x, y, g, which] = pullback;
    const auto picked = [&, indices = x[1]](const Value& from) {
      return gather(from, indices, indexing.axis, indexing.batch);
    };
    if (combine == Primitive::add) return picked(g);

    // Each update gets the product of the others, which a division cannot give at a zero.
    const Value is_zero = equal(x[0], 0);
    const Value own = cast(is_zero, DType::i64);
    const Value zeros = picked(scatter_sum(own, x[1], indexing, whole));
    const Value safe = where(is_zero, 1, x[0]);
    const Value product = picked(detail::apply(*this, {safe, x[1]}));
    return picked(g) * where(equal(zeros, own), product / safe, 0);
  }

  std::string attributes() const {
    return (combine == Primitive::add ? "" : text("{} ", combine)) + indexing.title();
  }
};

}  // namespace outlive::detail::ops
