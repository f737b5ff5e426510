#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

struct Sum {
  static constexpr std::string_view name = "sum";

  Reduced reduced;

  ValueType infer(Types in) const {
    return {alike(name, in, number_dtypes).dtype, reduced.removed_from(in[0].shape)};
  }

  Tensor value(Tensors in, const Type& out) const {
    const Shape& shape = in[0].shape();
    return reduce_rows(out, take(in[0], permuted(shape, reduced.last_in(shape.size()))),
                       Primitive::add);
  }

  Value derivative(const Pullback& pullback) const {
    return reduced.spread(pullback.cotangent, pullback.inputs[0].extents());
  }

  std::string attributes() const { return text("axes={}", reduced.axes); }
};

}  // namespace outlive::detail::ops
