#include "command/blaslt.hpp"

#include <mutex>

#include "backend/cpu/blas.hpp"
#include "backend/cpu/libraries.hpp"
#include "backend/cpu/parallel.hpp"
#include "backend/cpu/stream.hpp"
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

template <class T>
void sum_rows(const View& matrix, const View& sums) {
  Dense<T> ones({1, matrix.shape()[0]});
  std::ranges::fill(ones.values, 1);
  const Dense<T> wide({1, sums.size()});
  multiply_now({ones.view, matrix, wide.view});
  cast_now(wide.view.view(sums.shape()), sums);
}

template <class T>
void compute(const FusedProduct& command) {
  const BlasOperand<T> a(command.a);
  const BlasOperand<T> b(command.b);
  const Dense<T> product(command.d.shape());
  multiply_now({a.view, b.view, product.view});

  const math::Epilogue epilogue = command.epilogue(product.view);
  std::mutex mutex;
  float largest = 0;
  parallel_for(epilogue.count, 16, [&](std::int64_t first, std::int64_t last) {
    float own = 0;
    for (std::int64_t i = first; i < last; ++i)
      own = std::max(own, math::finish_element(epilogue, i));
    const std::scoped_lock lock(mutex);
    largest = std::max(largest, own);
  });
  if (epilogue.d_max != nullptr) *epilogue.d_max = largest;
  if (command.dbias) sum_rows<T>(epilogue.backward ? product.view : b.view, *command.dbias);
}

class BlasLtActor final
    : public Serves<BlasLtActor, blaslt::Matmul, blaslt::InputGradient, blaslt::WeightGradient> {
 public:
  BlasLtActor() { open_blas_library(); }

  static void run(const FusedProduct& command, const Call& call) {
    ThreadStream::run(call, [command] {
      command.accumulator() == DType::f64 ? compute<double>(command) : compute<float>(command);
    });
  }
};

}  // namespace

std::unique_ptr<LibraryActor> start_blaslt() { return std::make_unique<BlasLtActor>(); }

}  // namespace outlive::detail::cpu
