#pragma once

#include "autodiff/ops/run.hpp"

namespace outlive::detail::ops {

// Spreads its input over an axis of zeros.
struct Pad {
  static constexpr std::string_view name = "pad";

  Run run;
  Extent extent;

  ValueType infer(Types in) const {
    return {in[0].dtype, with_extent(in[0].shape, run.axis, extent)};
  }

  Tensor value(Tensors in, const Type& out, const Sizes& sizes) const {
    std::vector<std::byte> bytes(checked_bytes(out.dtype, out.shape));
    place(in[0], run.at(sizes).in(out.shape), bytes);
    return {out.dtype, out.shape, std::move(bytes)};
  }

  Value derivative(const Pullback& pullback) const { return slice(pullback.cotangent, run); }

  Extents extents() const { return {run.begin}; }
  std::string attributes() const { return run.title(); }
};

}  // namespace outlive::detail::ops
