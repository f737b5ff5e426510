#include "backend/cpu/blas.hpp"

#include <cblas.h>

#include "backend/cpu/blas_loops.hpp"
#include "backend/cpu/libraries.hpp"
#include "backend/cpu/matrix_vector.hpp"
#include "backend/cpu/stream.hpp"
#include "backend/routine_family.hpp"

namespace outlive::detail::cpu {
namespace {

struct OpenBlas {
  const SharedLibrary& library = open_blas_library();
  OUTLIVE_IMPORT_FAMILY(gemm, cblas_sgemm, cblas_dgemm, cblas_cgemm, cblas_zgemm);
  OUTLIVE_IMPORT_FAMILY(gemv, cblas_sgemv, cblas_dgemv, cblas_cgemv, cblas_zgemv);
  OUTLIVE_IMPORT_FAMILY(ger, cblas_sger, cblas_dger, cblas_cgeru, cblas_zgeru);
  OUTLIVE_IMPORT_FAMILY(syrk, cblas_ssyrk, cblas_dsyrk, cblas_csyrk, cblas_zsyrk);
  OUTLIVE_IMPORT_FAMILY(trsm, cblas_strsm, cblas_dtrsm, cblas_ctrsm, cblas_ztrsm);
};

const OpenBlas& open_blas() {
  static const OpenBlas loaded;
  return loaded;
}

// CBLAS takes a real coefficient by value, and a complex one by address.
class BlasScalar {
 public:
  BlasScalar(const blas::Coefficient& coefficient, DType dtype) {
    Internals::store(value_of(coefficient), dtype, bytes_.data());
  }

  operator float() const { return math::read<float>(bytes_.data()); }
  operator double() const { return math::read<double>(bytes_.data()); }
  operator const void*() const { return bytes_.data(); }

 private:
  alignas(16) std::array<std::byte, 16> bytes_{};
};

// The commands' checks keep sizes within 32 bits.
int narrow(std::int64_t value) { return static_cast<int>(value); }

CBLAS_TRANSPOSE operation(const BlasMatrix& matrix) {
  return matrix.transposed ? CblasTrans : CblasNoTrans;
}

void multiply(const blas::Gemm& command) {
  const DType dtype = command.a.dtype();
  const BlasProduct product(command);
  const auto& [batch, m, n, k, a, b, c] = product;
  for (std::int64_t i = 0; i < batch; ++i) {
    const auto at = [&](const BlasMatrix& matrix) {
      return AnyPointer{matrix.data + i * matrix.batch_stride * element_size(dtype)};
    };
    call_for(dtype, open_blas().gemm, CblasColMajor, operation(a), operation(b), narrow(m),
             narrow(n), narrow(k), BlasScalar(command.alpha, dtype), at(a), narrow(a.leading),
             at(b), narrow(b.leading), BlasScalar(command.beta, dtype), at(c), narrow(c.leading));
  }
}

// An f32 stand-in for a view of 16-bit floats.
Dense<float> widened(const View& original, bool load) {
  Dense<float> wide(original.shape());
  if (load) cast_now(original, wide.view);
  return wide;
}

void compute(const blas::Gemm& command) {
  if (command.c.size() == 0 || multiply_by_vector(command)) return;
  if (element_size(command.a.dtype()) > 2) return multiply(command);
  const Dense<float> a = widened(command.a, true);
  const Dense<float> b = widened(command.b, true);
  const Dense<float> c = widened(command.c, reads(scaled_by(command.beta)));
  multiply({a.view, b.view, c.view, command.alpha, command.beta});
  cast_now(c.view, command.c);
}

void compute(const blas::Gemv& command) {
  const DType dtype = command.a.dtype();
  const StoredMatrix a(command.a);
  const BlasVector x(command.x);
  const BlasVector y(command.y);
  call_for(dtype, open_blas().gemv, CblasColMajor, operation(a), narrow(a.rows), narrow(a.columns),
           BlasScalar(command.alpha, dtype), AnyPointer{a.data}, narrow(a.leading),
           AnyPointer{x.data}, narrow(x.step), BlasScalar(command.beta, dtype), AnyPointer{y.data},
           narrow(y.step));
}

template <class T>
void add_conjugate_product(const blas::Ger& command);

void compute(const blas::Ger& command) {
  const DType dtype = command.a.dtype();
  if (command.conjugate && dtype == DType::complex64) return add_conjugate_product<float>(command);
  if (command.conjugate && dtype == DType::complex128)
    return add_conjugate_product<double>(command);
  const auto [a, x, y] = BlasOuterProduct(command);
  call_for(dtype, open_blas().ger, CblasColMajor, narrow(x.count), narrow(y.count),
           BlasScalar(command.alpha, dtype), AnyPointer{x.data}, narrow(x.step), AnyPointer{y.data},
           narrow(y.step), AnyPointer{a.data}, narrow(a.leading));
}

// BLAS can conjugate only its second vector, which y is not if a is row-major.
template <class T>
void add_conjugate_product(const blas::Ger& command) {
  auto y = dense_copy<std::complex<T>>(command.y);
  for (std::complex<T>& value : y.values) value = std::conj(value);
  compute(blas::Ger{command.x, y.view, command.a, command.alpha});
}

void compute(const blas::Syrk& command) {
  const DType dtype = command.a.dtype();
  const BlasMatrix a = blas_matrix(command.a);
  const BlasMatrix c = blas_matrix(command.c);
  call_for(dtype, open_blas().syrk, CblasColMajor,
           stored_lower(command.triangle, c) ? CblasLower : CblasUpper, operation(a),
           narrow(command.a.shape()[0]), narrow(command.a.shape()[1]),
           BlasScalar(command.alpha, dtype), AnyPointer{a.data}, narrow(a.leading),
           BlasScalar(command.beta, dtype), AnyPointer{c.data}, narrow(c.leading));
}

void compute(const blas::Trsm& command) {
  const DType dtype = command.a.dtype();
  const auto [a, b, lower, left] = BlasSolve(command);
  call_for(dtype, open_blas().trsm, CblasColMajor, left ? CblasLeft : CblasRight,
           lower ? CblasLower : CblasUpper, operation(a),
           command.unit_diagonal ? CblasUnit : CblasNonUnit, narrow(b.rows), narrow(b.columns),
           BlasScalar(command.alpha, dtype), AnyPointer{a.data}, narrow(a.leading),
           AnyPointer{b.data}, narrow(b.leading));
}

using cpu::compute;

class BlasActor final : public ServesBlas<BlasActor> {
 public:
  BlasActor() { open_blas(); }

  static void run(const auto& command, const Call& call) {
    ThreadStream::run(call, [command] { compute(command); });
  }
};

}  // namespace

const SharedLibrary& open_blas_library() {
  static const SharedLibrary loaded = [] {
    // After the system's comes PyPI's, which the wheel depends on.
    std::vector<std::string> paths{"libopenblas.so.0"};
    for (const std::string& copy : copies_in_wheels("scipy_openblas32/lib/libscipy_openblas.so")) {
      paths.push_back(copy);
    }
    return SharedLibrary("OpenBLAS", paths, "scipy_");
  }();
  return loaded;
}

void multiply_now(const blas::Gemm& command) { compute(command); }

std::unique_ptr<LibraryActor> start_blas() { return std::make_unique<BlasActor>(); }

}  // namespace outlive::detail::cpu
