#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// The same bits as another dtype. No integer has 16 bits, so a 16-bit float is the low half of a
// 32-bit integer.
struct Bitcast {
  static constexpr std::string_view name = "bitcast";

  DType dtype;

  ValueType infer(Types in) const {
    const auto holds = [](DType integer, DType half) {
      return element_size(half) == 2 && element_size(integer) == 4 && !is_float(integer);
    };
    require_among(name, in[0], number_dtypes);
    if (!number_dtypes.contains(dtype) ||
        (element_size(dtype) != element_size(in[0].dtype) && !holds(dtype, in[0].dtype) &&
         !holds(in[0].dtype, dtype))) {
      refuse("{}: {} does not have the bits of {}", name, dtype, in[0].dtype);
    }
    return {dtype, in[0].shape};
  }

  static Tensor value(Tensors in, const Type& out) {
    const std::size_t from = size_of(in[0].dtype());
    const std::size_t to = size_of(out.dtype);
    std::vector<std::byte> bytes(checked_bytes(out.dtype, out.shape));
    for (std::size_t i = 0; i * to < bytes.size(); ++i)
      std::ranges::copy(in[0].bytes().subspan(i * from, std::min(from, to)), &bytes[i * to]);
    return {out.dtype, out.shape, std::move(bytes)};
  }

  static Value derivative(const Pullback& /*pullback*/) { return {}; }
};

}  // namespace outlive::detail::ops
