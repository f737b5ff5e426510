#pragma once

// The commands of the runtime that a plan may call, without their arrays.

#include <string>
#include <variant>

#include <outlive/shape.hpp>

namespace outlive::detail::codegen::calls {

// Fails the run unless its operand, which is the first index out of range, is 0.
struct CheckIndices {
  std::string operation;
  std::int64_t extent;
};

// From a, b and perhaps a bias, to the result and, with a GELU, its input.
struct Matmul {
  bool gelu;
  bool allow_tf32;
};

// From two of the image, the weight and the result, in that order, to the third.
struct Convolution {
  enum class Computed : std::uint8_t { image, weight, result };

  Computed computed;
  Shape padding;
  Shape stride;
  Shape dilation;
  std::int64_t groups;
  bool allow_tf32;
};

// From q, k and v, to the result and the logsumexp.
struct Attention {
  double scale;
  bool causal;
};

// From q, k, v, the result, the logsumexp and the result's gradient, to those of q, k and v.
struct AttentionBackward {
  Attention forward;
  bool allow_atomics;
};

// Attention reads [batch, heads, tokens, features]. What it writes lies with the heads of a token
// together, which is how the next product reads it. This permutation turns either into the other.
inline Shape swap_heads() { return {0, 2, 1, 3}; }

using Command = std::variant<CheckIndices, Matmul, Convolution, Attention, AttentionBackward>;

}  // namespace outlive::detail::codegen::calls
