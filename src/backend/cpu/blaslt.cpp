#include "command/blaslt.hpp"

#include "backend/cpu/blas.hpp"
#include "backend/cpu/matrix_vector.hpp"
#include "backend/cpu/stream.hpp"
#include "backend/cpu/strided/runner.hpp"
#include "backend/epilogue.hpp"
#include "command/blas_operands.hpp"

namespace outlive::detail::cpu {
namespace {

// A factor as OpenBLAS takes it: the view itself, or a copy in T.
template <class T>
struct BlasOperand {
  explicit BlasOperand(const View& original) : view(original) {
    const auto matrix = as_blas_matrix(original);
    if (original.dtype() == dtype_of<T> && matrix && matrix->leading <= INT32_MAX) return;
    view = copy.emplace(dense_copy<T>(original)).view;
  }

  std::optional<Dense<T>> copy;
  View view;
};

// Whether BLAS's Gemm would do the same.
bool is_plain(const FusedProduct& command) {
  const auto& [a_scale, b_scale, d_scale] = command.scales;
  return command.activation == blaslt::Activation::identity && !command.bias && !command.aux &&
         !command.c && !a_scale && !b_scale && !command.dbias && command.d.size() > 0 &&
         command.a.dtype() == command.b.dtype() && as_blas_matrix(command.a) &&
         as_blas_matrix(command.b) && as_blas_matrix(command.d);
}

template <class T>
void compute(Runner& runner, const FusedProduct& command) {
  if (is_plain(command) && multiply_by_vector({command.a, command.b, command.d, command.alpha}))
    return;
  const BlasOperand<T> a(command.a);
  const BlasOperand<T> b(command.b);
  const Dense<T> product(command.d.shape());
  multiply_now({a.view, b.view, product.view});
  run_epilogue(runner, command, product.view);
}

class BlasLtActor final
    : public Serves<BlasLtActor, blaslt::Matmul, blaslt::InputGradient, blaslt::WeightGradient> {
 public:
  explicit BlasLtActor(StridedKernels& kernels) : kernels_(kernels) { open_blas_library(); }

  void run(const FusedProduct& command, const Call& call) {
    ThreadStream::run(call, [command, &kernels = kernels_, limited = call.limited] {
      CpuRunner runner(kernels, limited);
      command.accumulator() == DType::f64 ? compute<double>(runner, command)
                                          : compute<float>(runner, command);
    });
  }

 private:
  StridedKernels& kernels_;
};

}  // namespace

std::unique_ptr<LibraryActor> start_blaslt(StridedKernels& kernels) {
  return std::make_unique<BlasLtActor>(kernels);
}

}  // namespace outlive::detail::cpu
