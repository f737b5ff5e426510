#pragma once

#include "autodiff/ops/indexing.hpp"

namespace outlive::detail::ops {

struct Gather {
  static constexpr std::string_view name = "gather";

  Indexing indexing;

  ValueType infer(Types in) const {
    return {in[0].dtype, indexing.picked(name, in[0].shape, in[1])};
  }

  Tensor value(Tensors in, const Type& out) const {
    const std::size_t size = size_of(out.dtype);
    const auto whole = in[0].bytes();
    std::vector<std::byte> bytes(checked_bytes(out.dtype, out.shape));
    indexing.for_each(name, in[0].shape(), in[1], [&](std::int64_t picked, std::int64_t at) {
      std::ranges::copy(whole.subspan(at * size, size), &bytes[picked * size]);
    });
    return {out.dtype, out.shape, std::move(bytes)};
  }

  Value derivative(const Pullback& pullback) const {
    const auto& [x, y, g, which] = pullback;
    return scatter_sum(g, x[1], indexing, x[0].extents());
  }

  std::string attributes() const { return indexing.title(); }
};

}  // namespace outlive::detail::ops
