#pragma once

// Between extents and numbers.

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// An extent, as an i64.
struct ReadExtent {
  static constexpr std::string_view name = "value_of";

  Extent extent;

  static ValueType infer(Types /*in*/) { return {DType::i64, {}}; }
  Tensor value(Tensors /*in*/, const Type& /*out*/, const Sizes& sizes) const {
    return evaluate(extent, sizes);
  }
  static Value derivative(const Pullback& /*pullback*/) { return {}; }
  Extents extents() const { return {extent}; }
  std::string attributes() const { return to_string(extent); }
};

// Its input, an i64, which from here on is the value of a symbol.
struct GiveExtent {
  static constexpr std::string_view name = "extent_from";

  std::shared_ptr<const Symbol> symbol;

  static ValueType infer(Types in) { return in[0]; }

  Tensor value(Tensors in, const Type& /*out*/, Sizes& sizes) const {
    const auto length = in[0].item<std::int64_t>();
    if (length < 1 || length > symbol->most)
      raise(ErrorKind::invalid_data, "a length of {} is not from 1 to {}", length, symbol->most);
    sizes[symbol->name] = length;
    return in[0];
  }

  static Value derivative(const Pullback& /*pullback*/) { return {}; }
  std::string attributes() const { return text("{} up to {}", symbol->name, symbol->most); }
};

}  // namespace outlive::detail::ops
