#pragma once

#include "autodiff/op.hpp"
#include "math/philox.hpp"

namespace outlive::detail::ops {

// The top 24 bits of each word of a Philox stream or, for f64, the top 53 of each two. Its input is
// one key, or a batch of them with such an array for each.
struct Uniform {
  static constexpr std::string_view name = "uniform";

  ValueType type;

  ValueType infer(Types in) const {
    const Extents& keys = in[0].shape;
    if (in[0].dtype != DType::i64 || keys.empty() || keys[keys.size() - 1] != 2)
      refuse("{}: a key is i64[2], not {}", name, in[0].title());
    require_among(name, type, {DType::f64, DType::f32});
    return {type.dtype, spliced(keys, keys.size() - 1, type.shape)};
  }

  static Tensor value(Tensors in, const Type& out) {
    const std::vector<std::uint64_t> keys = widen<std::uint64_t>(in[0]);
    const auto each = static_cast<std::size_t>(count_of(out.shape, in[0].shape().size() - 1));
    std::vector<double> values(count_of(out.shape));
    for (std::size_t at = 0; at < values.size(); ++at) {
      const auto word = [key = &keys[at / each * 2]](std::uint64_t i) -> std::uint64_t {
        return math::philox_word(key[0], key[1] + i);
      };
      const std::size_t i = at % each;
      values[at] = out.dtype == DType::f32
                       ? static_cast<double>(word(i) >> 8) * 0x1p-24
                       : static_cast<double>((word(2 * i + 1) << 32 | word(2 * i)) >> 11) * 0x1p-53;
    }
    return narrow(out, std::move(values));
  }

  static Value derivative(const Pullback& /*pullback*/) { return {}; }
};

}  // namespace outlive::detail::ops
