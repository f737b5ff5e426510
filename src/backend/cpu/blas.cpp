#include "command/blas.hpp"

#include <cblas.h>

#include "backend/cpu/libraries.hpp"
#include "backend/cpu/stream.hpp"
#include "os/shared_library.hpp"

namespace outlive::detail::cpu {
namespace {

// Loaded late, so that only a worker that multiplies starts OpenBLAS's threads.
struct OpenBlas {
  SharedLibrary library{"OpenBLAS", {"libopenblas.so.0"}};
  OUTLIVE_IMPORT(cblas_sgemm);
  OUTLIVE_IMPORT(cblas_dgemm);
  OUTLIVE_IMPORT(cblas_cgemm);
  OUTLIVE_IMPORT(cblas_zgemm);
};

const OpenBlas& open_blas() {
  static const OpenBlas loaded;
  return loaded;
}

template <class T, class Function>
void multiply(Function* gemm, const blas::Gemm& command) {
  const BlasProduct product(command);
  const T alpha = command.alpha.as<T>();
  const T beta = command.beta.as<T>();
  const auto scale = [](const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      return value;
    } else {
      return &value;
    }
  };
  const auto op = [](const BlasMatrix& matrix) {
    return matrix.transposed ? CblasTrans : CblasNoTrans;
  };
  const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
  const auto& [batch, m, n, k, a, b, c] = product;
  for (std::int64_t i = 0; i < batch; ++i) {
    const auto at = [i](const BlasMatrix& matrix) {
      return reinterpret_cast<T*>(matrix.data) + i * matrix.batch_stride;
    };
    gemm(CblasColMajor, op(a), op(b), narrow(m), narrow(n), narrow(k), scale(alpha), at(a),
         narrow(a.leading), at(b), narrow(b.leading), scale(beta), at(c), narrow(c.leading));
  }
}

// An f32 stand-in for a view of 16-bit floats.
Dense<float> widened(const View& original, bool load) {
  Dense<float> wide(original.shape());
  if (load) cast_now(original, wide.view);
  return wide;
}

void multiply_widened(const blas::Gemm& command) {
  const Dense<float> a = widened(command.a, true);
  const Dense<float> b = widened(command.b, true);
  const Dense<float> c = widened(command.c, command.beta.as<bool>());
  multiply<float>(open_blas().cblas_sgemm, {a.view, b.view, c.view, command.alpha, command.beta});
  cast_now(c.view, command.c);
}

class BlasActor final : public Serves<BlasActor, blas::Gemm> {
 public:
  BlasActor() { open_blas(); }

  static void run(const blas::Gemm& command, const Call& call) {
    if (command.c.size() == 0) return;
    ThreadStream::run(call, [command] {
      const OpenBlas& api = open_blas();
      switch (command.a.dtype()) {
        case DType::f32: return multiply<float>(api.cblas_sgemm, command);
        case DType::f64: return multiply<double>(api.cblas_dgemm, command);
        case DType::complex64: return multiply<std::complex<float>>(api.cblas_cgemm, command);
        case DType::complex128: return multiply<std::complex<double>>(api.cblas_zgemm, command);
        default: return multiply_widened(command);
      }
    });
  }
};

}  // namespace

std::unique_ptr<LibraryActor> start_blas() { return std::make_unique<BlasActor>(); }

}  // namespace outlive::detail::cpu
