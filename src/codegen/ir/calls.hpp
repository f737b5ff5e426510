#pragma once

// The commands of the runtime that a plan may call, without their arrays.

#include <memory>
#include <string>
#include <variant>

#include <outlive/kernel_call.hpp>

#include "autodiff/primitive.hpp"

namespace outlive::detail::codegen {
struct Lowered;
}

namespace outlive::detail::codegen::calls {

// Fails the run unless its operand, which is the first index out of range, is 0.
struct CheckIndices {
  std::string operation;
  Extent extent;
  std::string_view bounded{};  // As in an Indexing.
};

// The same for the value of an extent. Its operand is 0, a value that is too great, or -1.
struct CheckLength {
  std::int64_t most;
};

// From [rows, length] to the first values of each row's order, and their positions.
struct Sort {
  bool descending;
};

// Along the middle axis of [outer, length, inner].
struct Scan {
  Primitive combine;
};

// A function of the call's inputs, which becomes a plan within the plan.
using Body = std::shared_ptr<const Lowered>;

// The first input chooses. Each branch takes the others, and its outputs are the results.
struct If {
  Body then;
  Body otherwise;
};

// The results start as copies of the first inputs, and the body updates them in place for as long
// as the first holds. Its inputs are the results, and then the call's other inputs.
struct While {
  Body body;
  std::int64_t max_turns;
};

struct UserKernel {
  std::shared_ptr<const KernelCall> call;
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
  bool channels_last;  // The result is [batch, height, width, channels].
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

using Command = std::variant<CheckIndices, CheckLength, Sort, Scan, If, While, UserKernel, Matmul,
                             Convolution, Attention, AttentionBackward>;

}  // namespace outlive::detail::codegen::calls
