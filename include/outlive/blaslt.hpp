#pragma once

// A linear layer in one pass: a product with its bias and activation, and the two products of its
// backward pass. Operands may have any strides.

#include <cstdint>
#include <optional>

#include <outlive/view.hpp>

namespace outlive {
namespace blaslt {

enum class Activation : std::uint8_t {
  identity,
  relu,       ///< Its `aux` is u8 [m, (n + 7) / 8]. Bit j % 8 of byte j / 8 is set if input j >= 0.
  gelu_tanh,  ///< Its `aux` is [m, n], and holds the activation's input.
};

/// Factors of an fp8 product. Each is one f32 on the device, or counts as 1.
struct Scales {
  std::optional<View> a{};
  std::optional<View> b{};
  std::optional<View> d{};  ///< Of an fp8 d, just before it is rounded.
};

/// d = activation(alpha a b + beta c + bias), with a [m, k], b [k, n], c and d [m, n], and bias
/// [n]. With a leading axis on all but the bias it is a batch.
///
/// d has the dtype of a and b, or is f32 if they have 16 bits. If they are fp8, of either kind, d
/// is f32, f16, bf16 or fp8. c, bias and a GELU's aux have d's dtype, or are bf16 if that is fp8.
struct Matmul {
  View a{};
  View b{};
  View d{};
  std::optional<View> bias{};
  Activation activation = Activation::identity;
  std::optional<View> aux{};  ///< Written, for an `InputGradient` to read.
  std::optional<View> c{};
  double alpha = 1;
  double beta = 1;  ///< If it is 0, c is not read.
  Scales scales{};
  std::optional<View> d_max{};  ///< For an fp8 d: an f32 for the greatest |d| before its scale.
  bool allow_tf32 = false;
};

/// For y = x weight, with x the output of an earlier layer: dx = (dy weight^T) activation'(aux),
/// where `activation` and `aux` are that layer's. dy is [m, n], weight is [k, n] and dx is [m, k].
struct InputGradient {
  View dy{};
  View weight{};
  View dx{};
  Activation activation = Activation::identity;
  std::optional<View> aux{};
  std::optional<View> dbias{};  ///< The earlier layer's, [k]: the sum of the rows of dx.
  bool allow_tf32 = false;
};

/// For y = x weight: dweight = x^T dy + beta dweight, with x [m, k] and dy [m, n].
struct WeightGradient {
  View x{};
  View dy{};
  View dweight{};
  std::optional<View> dbias{};  ///< [n]: the sum of the rows of dy. Beta does not apply.
  double beta = 0;
  bool allow_tf32 = false;
};

}  // namespace blaslt

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const blaslt::Matmul& command);
OUTLIVE_API void record(Program& program, const blaslt::InputGradient& command);
OUTLIVE_API void record(Program& program, const blaslt::WeightGradient& command);
}  // namespace detail

}  // namespace outlive
