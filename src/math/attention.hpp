#pragma once

// The arithmetic of attention in `exact_tensor_core`, apart from its products. See
// docs/reference/tensor-cores.md for the whole rule.

#include "math/functions.hpp"

namespace outlive::math {

// The running softmax takes so many keys at once. It starts afresh with each span, and the spans
// are merged in order, so that a long context can be split between multiprocessors.
inline constexpr int attention_block = 128;
inline constexpr int attention_span = 1024;

// Within 0 and 1. A NaN becomes 0.
OUTLIVE_MATH float saturate(float x) {
#ifdef __CUDACC_RTC__
  return __saturatef(x);
#else
  return x > 0 ? (x < 1 ? x : 1) : 0;
#endif
}

// Scores stay unscaled. This takes a difference of two to the argument of `attention_weight`.
OUTLIVE_MATH float attention_slope(double scale) { return static_cast<float>(scale / (127 * ln2)); }

// About 2^(127 (x - 1)) for x = `difference` `slope` + `offset`, with a relative error of 1.1e-4.
// It is exactly 1 from x = 1 up, and 0 from x = 0 down and for a NaN. This form takes a GPU eight
// instructions, since the limits on x are free there.
OUTLIVE_MATH float attention_weight(float difference, float slope, float offset = 1) {
  constexpr float shift = 0x1.8p23F - 127;
  const float x = saturate(fma(difference, slope, offset));
  const float shifted = fma(x, 127.0F, shift);  // Its low bits are the exponent.
  const float rest = fma(x, 127.0F, shift - shifted);
  // NOLINTBEGIN(modernize-use-std-numbers): a fitted coefficient, which is only near ln 2.
  const float power =
      fma(fma(fma(0x1.c2a272p-5F, rest, 0x1.f00c5p-3F), rest, 0x1.62f5fap-1F), rest, 1.0F);
  // NOLINTEND(modernize-use-std-numbers)
  return bit_cast<float>(bit_cast<unsigned>(power) + (bit_cast<unsigned>(shifted) << 23));
}

// The offset with which the weights of a row, whose sum was `total`, sum to 1.
OUTLIVE_MATH float attention_offset(float total) {
  return total > 0 ? fma(log(total), static_cast<float>(-1 / (127 * ln2)), 1.0F) : 0;
}

// A weight of the backward pass, from its score and the statistics of its row.
OUTLIVE_MATH float normalised_weight(float score, float greatest, float slope, float offset) {
  return greatest < infinity<float>() ? attention_weight(score - greatest, slope, offset)
                                      : greatest - greatest;  // NOLINT(misc-redundant-expression)
}

// What a bias adds to an unscaled score. One that is finite stays so.
template <class T>
OUTLIVE_MATH T unscaled_bias(T bias, T inverse_scale) {
  constexpr auto most = static_cast<T>(sizeof(T) == 4 ? 0x1.fffffep127 : 0x1.fffffffffffffp1023);
  const T unscaled = bias * inverse_scale;
  if (!(bias >= -most && bias <= most)) return bias;
  return unscaled < -most ? -most : unscaled > most ? most : unscaled;
}

// What a row's sums are multiplied by at the end, as in fma(sum, share, +0). `greatest` is its
// greatest score, or a NaN if one was.
template <class T>
OUTLIVE_MATH T attention_share(T greatest, T total) {
  return !(greatest < infinity<T>()) ? greatest - greatest : total > 0 ? 1 / total : 0;
}

}  // namespace outlive::math
