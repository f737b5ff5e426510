#pragma once

#include "autodiff/ops/indexing.hpp"

namespace outlive::detail::ops {

// Of x, indices and updates: x with the updates in the places that a Gather would read. Indices
// that are equal must have equal updates, so a device may write them in any order.
struct Store {
  static constexpr std::string_view name = "scatter";

  Indexing indexing;

  ValueType infer(Types in) const {
    indexing.require_updates(name, in[0].shape, in[1], in[2].shape);
    return in[0];
  }

  Tensor value(Tensors in, const Type& out) const {
    const std::size_t size = size_of(out.dtype);
    std::vector<std::byte> bytes(in[0].bytes().begin(), in[0].bytes().end());
    indexing.for_each(name, out.shape, in[1], [&](std::int64_t picked, std::int64_t at) {
      std::ranges::copy(in[2].bytes().subspan(picked * size, size), &bytes[at * size]);
    });
    return {out.dtype, out.shape, std::move(bytes)};
  }

  // Adding 0 makes a -0 positive, as in the gradient of the scatter that rewrites all of x.
  Value derivative(const Pullback& pullback) const {
    const auto& [x, y, g, which] = pullback;
    return which == 0 ? detail::apply(*this, {g, x[1], zeros_like(x[2])})
                      : gather(g, x[1], indexing.axis, indexing.batch) + 0;
  }

  std::string attributes() const { return "store " + indexing.title(); }
};

}  // namespace outlive::detail::ops
