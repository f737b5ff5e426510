#pragma once

// BLAS has one function for each of f32, f64, complex64 and complex128. These call the right one.

#include <tuple>

#include "backend/engine.hpp"
#include "command/blas.hpp"
#include "command/blas_vector.hpp"
#include "os/shared_library.hpp"

// As OUTLIVE_IMPORT, for the four functions of one routine.
#define OUTLIVE_IMPORT_FAMILY(name, s, d, c, z) OUTLIVE_IMPORT_SYMBOLS(name, s, d, c, z)
#define OUTLIVE_IMPORT_SYMBOLS(name, s, d, c, z)                                               \
  decltype(std::tuple(&::s, &::d, &::c, &::z)) name /* NOLINT(bugprone-macro-parentheses) */ { \
    OUTLIVE_SYMBOL(s), OUTLIVE_SYMBOL(d), OUTLIVE_SYMBOL(c), OUTLIVE_SYMBOL(z)                 \
  }

namespace outlive::detail {

// Becomes a pointer to whichever type the chosen function takes.
struct AnyPointer {
  void* pointer;

  template <class T>
  operator T*() const {
    return static_cast<T*>(pointer);
  }
};

auto call_for(DType dtype, const auto& family, const auto&... arguments) {
  switch (dtype) {
    case DType::f32: return std::get<0>(family)(arguments...);
    case DType::f64: return std::get<1>(family)(arguments...);
    case DType::complex64: return std::get<2>(family)(arguments...);
    default: return std::get<3>(family)(arguments...);
  }
}

template <class Self>
using ServesBlas = Serves<Self, blas::Gemm, blas::Gemv, blas::Ger, blas::Geam, blas::Syrk,
                          blas::Trsm, blas::Axpy, blas::Scal, blas::Swap, blas::Rot, blas::Dot,
                          blas::Nrm2, blas::Asum, blas::Iamax, blas::Iamin>;

}  // namespace outlive::detail
