#pragma once

#include "autodiff/ops/run.hpp"

namespace outlive::detail::ops {

struct Slice {
  static constexpr std::string_view name = "slice";

  Run run;

  ValueType infer(Types in) const { return {in[0].dtype, run.in(in[0].shape).shape}; }
  Tensor value(Tensors in, const Type& /*out*/, const Sizes& sizes) const {
    return take(in[0], run.at(sizes).in(in[0].shape()));
  }

  Value derivative(const Pullback& pullback) const {
    return pad(pullback.cotangent, run, pullback.inputs[0].extents()[run.axis]);
  }

  Extents extents() const { return {run.begin}; }
  std::string attributes() const { return run.title(); }
};

}  // namespace outlive::detail::ops
