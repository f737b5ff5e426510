#pragma once

/// \file
/// These commands compute a linear layer in one pass, as a product with its bias and activation,
/// and the two products of its backward pass. Operands may have any strides, and extents are under
/// 2^31. f32 stays f32 unless `allow_tf32` is set.
///
/// **One pass or several.** A command is one cuBLASLt call wherever cuBLASLt has a kernel for it.
/// Otherwise cuBLASLt makes the plain product in a workspace, and generated kernels do the rest in
/// the accumulator's dtype. That takes one pass, and more for a ReLU's aux, a `dbias` or an fp8
/// output. The CPU does the same after OpenBLAS's product. To get one call:
///
/// - Give each matrix a stride of 1 along its rows or columns, and make d row-major if there is a
///   bias or an aux.
/// - Align the bias and the aux to 16 bytes. An aux is contiguous and not batched, with n a
///   multiple of 128 for `relu` and of 8 for `gelu_tanh`.
/// - For fp8, make a row-major and b column-major, with addresses and extents that are multiples of
///   16, and do not make both `f8e5m2`.
///
/// An f64 GELU is never fused, since cuBLASLt's is right to 9 digits only. Adding to a 16-bit
/// dweight first copies it, since cuBLASLt would round twice. The 256 latest choices of a kernel
/// are kept, by shapes, strides, dtypes, alignments and options.
///
/// **Envelope.** With u as the unit roundoff of the accumulator, which is f32 or for f64 is f64,
/// the tests hold a sum of k terms to this error before the activation and the rounding to the
/// output:
///
///     |error| <= 2 (k + 6) u (sum of |term|)
///
/// fp8 products add 2^-11 to the factor, since tensor cores sum them in fewer bits. A GELU of z may
/// be off by 10^-11 |z| in f64, 2^-20 |z| in f32, and otherwise 2^-10 |z|. Its slope may be off by
/// four times that factor. A `dbias` may be the sum of a dx that is already rounded.

#include <cstdint>
#include <optional>

#include <outlive/view.hpp>

namespace outlive {
namespace blaslt {

/// Says what follows a product. The slope of `relu` at 0 is 1, as in cuBLASLt, and what it makes of
/// a NaN is up to the provider.
enum class Activation : std::uint8_t {
  identity,
  relu,       ///< Its `aux` is u8 [m, (n + 7) / 8]. Bit j % 8 of byte j / 8 is set if input j >= 0.
  gelu_tanh,  ///< Its `aux` is [m, n], and holds the activation's input.
};

/// These scale the operands of an fp8 product. Each is one f32 on the device, or counts as 1.
struct Scales {
  std::optional<View> a{};
  std::optional<View> b{};
  std::optional<View> d{};  ///< Of an fp8 d, just before it is rounded.
};

/// Computes d = activation(alpha a b + beta c + bias), with a [m, k], b [k, n], c and d [m, n], and
/// bias [n]. With a leading axis on all but the bias it is a batch.
///
/// d has the dtype of a and b, or may be f32 if they have 16 bits. If they are fp8, in any pairing,
/// d is f32, f16, bf16 or fp8, which saturates. c, bias and a GELU's aux have d's dtype, or are
/// bf16 if that is fp8.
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

/// Computes dx = (dy weight^T) activation'(aux) for y = x weight. x is the output of an earlier
/// layer, whose `activation` and `aux` these are. dy is [m, n], weight is [k, n] and dx is [m, k].
/// It takes no fp8.
struct InputGradient {
  View dy{};
  View weight{};
  View dx{};
  Activation activation = Activation::identity;
  std::optional<View> aux{};
  std::optional<View> dbias{};  ///< The earlier layer's, [k]: the sum of the rows of dx.
  bool allow_tf32 = false;
};

/// Computes dweight = x^T dy + beta dweight for y = x weight, with x [m, k] and dy [m, n]. It takes
/// no fp8.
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
