#include "backend/cuda/blaslt/problem.hpp"

#include <algorithm>

#include "backend/cuda/staging.hpp"
#include "command/blas_operands.hpp"

namespace outlive::detail::cuda {
namespace {

using blaslt::Activation;
using Pass = FusedProduct::Pass;

// The manual asks this of a bias and an aux, and of all that an fp8 product touches.
constexpr std::uint32_t vector_alignment = 16;

LtMatrix matrix_of(const View& view) {
  const BlasMatrix stored = blas_matrix(view);
  const std::int64_t size = element_size(view.dtype());
  const std::int64_t steps =
      alignment_of(view) | stored.leading * size | stored.batch_stride * size;
  return {.dtype = view.dtype(),
          .transposed = stored.transposed,
          .rows = view.shape()[view.rank() - (stored.transposed ? 1 : 2)],
          .columns = view.shape()[view.rank() - (stored.transposed ? 2 : 1)],
          .leading = stored.leading,
          .batch_stride = stored.batch_stride,
          .alignment = static_cast<std::uint32_t>(steps & -steps)};
}

bool is_column_major(const View& view) { return fits_lt(view) && !blas_matrix(view).transposed; }

std::uint32_t activation_epilogue(const FusedProduct& command) {
  const bool relu = command.activation == Activation::relu;
  const bool sums = command.dbias.has_value();
  if (command.pass == Pass::input_gradient) {
    if (sums) return relu ? CUBLASLT_EPILOGUE_DRELU_BGRAD : CUBLASLT_EPILOGUE_DGELU_BGRAD;
    return relu ? CUBLASLT_EPILOGUE_DRELU : CUBLASLT_EPILOGUE_DGELU;
  }
  const std::uint32_t plain = relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_GELU;
  const std::uint32_t saving = relu ? CUBLASLT_EPILOGUE_RELU_AUX : CUBLASLT_EPILOGUE_GELU_AUX;
  return (command.aux ? saving : plain) |
         (command.bias ? std::uint32_t{CUBLASLT_EPILOGUE_BIAS} : 0);
}

std::optional<std::uint32_t> epilogue_of(const FusedProduct& command, bool flipped) {
  const bool sums = command.dbias.has_value();
  if (command.pass == Pass::weight_gradient && sums)
    return flipped ? CUBLASLT_EPILOGUE_BGRADA : CUBLASLT_EPILOGUE_BGRADB;
  // A bias runs along the stored columns, which are the rows of a row-major d.
  if (!flipped && (command.bias || command.aux || sums)) return std::nullopt;
  if (command.activation == Activation::identity) {
    if (sums) return std::nullopt;
    return command.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
  // cuBLASLt's constants for GELU are right to 9 digits only.
  if (command.activation == Activation::gelu_tanh && command.d.dtype() == DType::f64)
    return std::nullopt;
  return activation_epilogue(command);
}

// In elements, which for a mask are bits; 0 if it is not one that cuBLASLt takes. Its kernels store
// whole words, so a row may have no ragged end.
std::int64_t aux_leading_of(const FusedProduct& command) {
  const View& aux = *command.aux;
  if (aux.rank() != 2 || !aux.contiguous() || alignment_of(aux) < vector_alignment) return 0;
  const std::int64_t columns = command.d.shape()[1];
  return columns % (command.activation == Activation::relu ? 128 : 8) == 0 ? columns : 0;
}

// The bias, the aux and the scales. False if cuBLASLt cannot take them as they are.
bool add_extras(LtCall& call, const FusedProduct& command, bool flipped) {
  const auto& bias = command.bias ? command.bias : command.dbias;
  if (bias && (!bias->contiguous() || alignment_of(*bias) < vector_alignment)) return false;
  const auto& [a_scale, b_scale, d_scale] =
      flipped ? blaslt::Scales{command.scales.b, command.scales.a, command.scales.d}
              : command.scales;
  const std::array extras{&bias, &command.aux, &a_scale, &b_scale, &d_scale, &command.d_max};
  for (std::size_t i = 0; i < extras.size(); ++i) {
    if (!*extras[i]) continue;
    call.arguments.extras[i] = address(**extras[i]);
    call.problem.extra_alignments[i] = static_cast<std::uint32_t>(alignment_of(**extras[i]));
  }
  return true;
}

}  // namespace

bool fits_lt(const View& view) {
  const auto matrix = as_blas_matrix(view);
  return matrix && matrix->leading <= INT32_MAX;
}

std::optional<LtCall> as_lt_call(const FusedProduct& command) {
  if (command.d.size() == 0 || command.a.size() == 0 || !fits_lt(command.a) || !fits_lt(command.b))
    return std::nullopt;
  // The transpose of a b is the product of their transposes, the other way round.
  const bool flipped = is_column_major(command.d.transpose());
  const View a = flipped ? command.b.transpose() : command.a;
  const View b = flipped ? command.a.transpose() : command.b;
  const View d = flipped ? command.d.transpose() : command.d;
  const View c = !command.c ? d : flipped ? command.c->transpose() : *command.c;
  const auto epilogue = epilogue_of(command, flipped);
  if (!epilogue || !is_column_major(d) || !is_column_major(c)) return std::nullopt;

  LtCall call{.problem = {.a = matrix_of(a),
                          .b = matrix_of(b),
                          .c = matrix_of(c),
                          .d = matrix_of(d),
                          .batch = static_cast<std::int32_t>(d.rank() == 3 ? d.shape()[0] : 1),
                          .allow_tf32 = command.allow_tf32,
                          .epilogue = *epilogue,
                          .side = is_fp8(d.dtype()) ? DType::bf16 : d.dtype(),
                          .aux_leading = command.aux ? aux_leading_of(command) : 0},
              .arguments = {
                  address(a), address(b), address(c), address(d), command.alpha, command.beta, {}}};
  LtProblem& problem = call.problem;
  problem.c.dtype = problem.side;
  if (!command.c && is_fp8(d.dtype())) call.arguments.c = nullptr;
  if (command.aux && problem.aux_leading == 0) return std::nullopt;

  if (!add_extras(call, command, flipped)) return std::nullopt;
  const std::uint32_t least = std::min(
      {problem.a.alignment, problem.b.alignment, problem.c.alignment, problem.d.alignment});
  if (is_fp8(a.dtype()) && least < vector_alignment) return std::nullopt;
  return call;
}

}  // namespace outlive::detail::cuda
