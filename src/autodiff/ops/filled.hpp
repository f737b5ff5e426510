#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

struct Filled {
  static constexpr std::string_view name = "filled";

  Tensor element;
  Extents shape;

  ValueType infer(Types /*in*/) const { return {element.dtype(), shape}; }

  Tensor value(Tensors /*in*/, const Type& out) const {
    Shape none;
    while (none.size() < out.shape.size()) none.push_back(0);
    return take(element, {out.shape, none});
  }

  static Value derivative(const Pullback& /*pullback*/) { return {}; }

  std::string attributes() const {
    const std::string whole = to_string(element);
    return whole.substr(whole.find('{') + 1, whole.size() - whole.find('{') - 2);
  }
};

}  // namespace outlive::detail::ops
