#pragma once

#include <outlive/scalar.hpp>
#include <outlive/view.hpp>

namespace outlive {
namespace blas {

/// c = alpha a b + beta c, with a [m, k], b [k, n] and c [m, n]. With a leading axis on all three
/// it is a batch of products. Each matrix needs a stride of 1 along its rows or its columns.
///
/// All three are f32, f64, complex64, complex128, f16 or bf16. The last two accumulate in f32, and
/// may write an f32 c. With beta 0, c is only written.
struct Gemm {
  View a{};
  View b{};
  View c{};
  Scalar alpha = 1.0;
  Scalar beta = 0.0;
  bool allow_tf32 = false;  ///< Lets a GPU round f32 and complex64 inputs to 11 significant bits.
};

}  // namespace blas

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const blas::Gemm& command);
}  // namespace detail

}  // namespace outlive
