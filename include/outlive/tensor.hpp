#pragma once

/// \file
/// These commands contract, permute, reduce and combine arrays of any number of axes.
///
/// The operands of one command share a dtype, which is f64, f32, f16, bf16, complex64 or
/// complex128. They may have any strides. f16 and bf16 are computed in f32. A negative axis counts
/// from the last. Whether a zero coefficient other than beta hides a NaN is up to the provider.
///
/// All but matrix products run as the generated kernels that dnn.hpp describes. On a GPU, a
/// `Permute` whose alpha is 1 goes through shared memory, as a `Copy` does. Other elementwise work
/// transposes its operands in registers, in the same pass. A reduction combines its elements
/// pairwise, in the order in which they lie in memory. One with long rows takes several launches,
/// and no atomics.
///
/// **Envelope.** Results have the same bits from run to run on one device. Without TF32, and apart
/// from underflow in f16, the tests hold each element to this error:
///
///     |error| <= (2 s u + p u') S + u' |result|
///
/// u is the unit roundoff of the arithmetic, u' is that of the dtype, and S is the same expression
/// over the magnitudes of the inputs. For an `Einsum` of n operands with k terms in each sum, s is
/// k + 4 n, and p is 2 n - 2 if there are partial results. Otherwise p is 0. s is k + 4 for a
/// `Reduce` of k elements, 7 for `Elementwise`, and 2 for `Permute`, which is exact with an alpha
/// of 1.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <outlive/scalar.hpp>
#include <outlive/view.hpp>

namespace outlive {
namespace tensor {

/// An `Einsum` takes at most so many operands.
inline constexpr std::size_t max_operands = 32;

/// Says who computes a command. Neither stands in for the other.
///
/// **The cuTENSOR provider compiles, but has never run on a GPU.** It is written against cuTENSOR
/// 2.4, and has manifest entries of its own. The build needs the headers of NVIDIA's
/// `cutensor-cu13`. `libcutensor.so.2` is found by the loader's rules, or in the `lib` beside those
/// headers. Where it is ready, `outlive-conformance` runs the tests whose names end in `/cutensor`
/// over it.
///
/// It is refused as `unsupported` on the CPU, and for `max` and `min` of complex numbers. What
/// those make of a NaN is up to cuTENSOR. It contracts in the same order of pairs, with no folding.
/// It copies a view whose strides are negative or overlap, and a broadcast view that is summed or
/// contracted. `Elementwise` takes one more pass if the last operand is not laid out like `to`. The
/// 128 latest plans are kept, by layout and alignment, and dropping one waits for the device.
enum class Provider : std::uint8_t {
  outlive,   ///< Matrix products by cuBLAS or OpenBLAS, and the rest by Outlive's own kernels.
  cutensor,  ///< Needs a GPU, and NVIDIA's cuTENSOR.
};

/// As in NumPy, `max` and `min` give NaN if either side is NaN, and order complex numbers by their
/// real parts first.
///
/// An empty sum is 0, an empty product is 1, and an empty `max` or `min` is refused.
enum class Operation : std::uint8_t { add, multiply, max, min };

/// Computes to = alpha einsum(subscripts, operands...) + beta to. If beta is 0, `to` is only
/// written. The CPU ignores `allow_tf32`.
///
/// The subscripts are NumPy's, as in `...ij,...jk->...ik`, with diagonals, ellipses and implicit
/// outputs. Spaces are ignored. Between operands an extent of 1 is broadcast, for a letter as for
/// an ellipsis.
///
/// Each operand is first summed over the letters that only it has. The operands are then multiplied
/// in pairs, up to five in the order with the least work, and more greedily until five remain.
/// These partial results have the operands' dtype. In f16 they could overflow where the whole does
/// not, so an f16 command that has any runs on copies in f32, where only `allow_tf32` lets it use
/// tensor cores. The 256 latest plans are kept.
///
/// A pair with nothing to sum is one elementwise pass, and one with the same letters on both sides
/// is one reduction. Any other is one strided batch of matrix products. For that, the letters of
/// the batch, the rows, the columns and the sum must each fold into one stride, with a stride of 1
/// in each matrix and none negative. Where there is no batch, some letters of the rows or of the
/// columns may serve as one, as b does in `ij,bjk->bik`, if that side keeps 32 elements. What does
/// not fold is copied, and the planner picks the grouping that copies least. A result that does not
/// fold costs one more pass, or two with a beta.
///
/// It refuses as `unsupported` more than 32 operands, a result with more than 8 axes, and a partial
/// result with more than 8 that are longer than 1. With several operands, it also refuses an array
/// that holds or spans 2^31 elements on the CPU, or 2^58 on a GPU.
struct Einsum {
  std::string subscripts{};
  std::vector<View> operands{};
  View to{};
  Scalar alpha = 1.0;
  Scalar beta = 0.0;
  bool allow_tf32 = false;  ///< Lets a GPU round f32 and complex64 inputs to 11 significant bits.
  Provider provider = Provider::outlive;
};

/// Returns the shape that `Einsum::to` must have. It throws `invalid_argument` if the subscripts do
/// not suit operands of these shapes.
OUTLIVE_API Shape einsum_shape(std::string_view subscripts, const std::vector<Shape>& shapes);

/// Computes to = alpha from, where axis i of `to` is axis `order[i]` of `from`.
struct Permute {
  View from{};
  View to{};
  Shape order{};
  Scalar alpha = 1.0;
  Provider provider = Provider::outlive;
};

/// Computes to = alpha (`from`, reduced over `axes`) + beta to. The shape of `to` lacks those axes,
/// or has an extent of 1 for each of them. With no axes, nothing is reduced. If beta is 0, `to` is
/// only written.
struct Reduce {
  View from{};
  View to{};
  Shape axes{};
  Operation operation = Operation::add;
  Scalar alpha = 1.0;
  Scalar beta = 0.0;
  Provider provider = Provider::outlive;
};

/// Computes to = operation(alpha a, beta b), or with c, c_operation(operation(alpha a, beta b),
/// gamma c). Each operand is broadcast to the shape of `to`.
struct Elementwise {
  View a{};
  View b{};
  View to{};
  Operation operation = Operation::add;
  Scalar alpha = 1.0;
  Scalar beta = 1.0;
  std::optional<View> c{};
  Operation c_operation = Operation::add;
  Scalar gamma = 1.0;
  Provider provider = Provider::outlive;
};

}  // namespace tensor

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const tensor::Einsum& command);
OUTLIVE_API void record(Program& program, const tensor::Permute& command);
OUTLIVE_API void record(Program& program, const tensor::Reduce& command);
OUTLIVE_API void record(Program& program, const tensor::Elementwise& command);
}  // namespace detail

}  // namespace outlive
