#include "core/formula.hpp"

#include "core/format.hpp"

namespace outlive::detail {
namespace {

constexpr DTypeSet gemm_dtypes{DType::f64,  DType::f32,       DType::f16,
                               DType::bf16, DType::complex64, DType::complex128};

constexpr FormulaRow memory_row(std::string_view name, std::string_view on_cuda) {
  return {name,
          Library::memory,
          {"outlive", DTypeSet::all(), Fidelity::bit_identical},
          {on_cuda, DTypeSet::all(), Fidelity::bit_identical}};
}

constexpr DTypeSet single_and_double{DType::f64, DType::f32, DType::complex64, DType::complex128};

constexpr FormulaRow blas_row(std::string_view name, std::string_view on_cpu) {
  return {name,
          Library::blas,
          {on_cpu, single_and_double, Fidelity::envelope},
          {"cuBLAS", single_and_double, Fidelity::envelope}};
}

constexpr FormulaRow fft_row(std::string_view name) {
  return {name,
          Library::fft,
          {"Eigen", single_and_double, Fidelity::envelope},
          {"cuFFT", single_and_double, Fidelity::envelope}};
}

constexpr FormulaRow describe(Formula formula) {
  switch (formula) {
    case Formula::upload: return memory_row("upload", "driver");
    case Formula::download: return memory_row("download", "driver");
    case Formula::copy: return memory_row("copy", "driver");
    case Formula::fill: return memory_row("fill", "driver");
    case Formula::cast: return memory_row("cast", "outlive");
    case Formula::launch:
      return {"launch",
              Library::jit,
              {"system compiler", DTypeSet::all(), Fidelity::envelope},
              {"NVRTC", DTypeSet::all(), Fidelity::envelope}};
    case Formula::gemm:
      return {"gemm",
              Library::blas,
              {"OpenBLAS", gemm_dtypes, Fidelity::envelope},
              {"cuBLAS", gemm_dtypes, Fidelity::envelope}};
    case Formula::gemv: return blas_row("gemv", "OpenBLAS");
    case Formula::ger: return blas_row("ger", "OpenBLAS");
    case Formula::geam: return blas_row("geam", "outlive");
    case Formula::syrk: return blas_row("syrk", "OpenBLAS");
    case Formula::trsm: return blas_row("trsm", "OpenBLAS");
    case Formula::axpy: return blas_row("axpy", "outlive");
    case Formula::scal: return blas_row("scal", "outlive");
    case Formula::swap: return blas_row("swap", "outlive");
    case Formula::rot: return blas_row("rot", "outlive");
    case Formula::dot: return blas_row("dot", "outlive");
    case Formula::nrm2: return blas_row("nrm2", "outlive");
    case Formula::asum: return blas_row("asum", "outlive");
    case Formula::iamax: return blas_row("iamax", "outlive");
    case Formula::iamin: return blas_row("iamin", "outlive");
    case Formula::fft: return fft_row("fft");
    case Formula::ifft: return fft_row("ifft");
  }
  __builtin_unreachable();
}

constexpr auto table = []<std::size_t... index>(std::index_sequence<index...>) {
  return std::array{describe(static_cast<Formula>(index))...};
}(std::make_index_sequence<formula_count>());

}  // namespace

const FormulaRow& row(Formula formula) { return table[static_cast<std::size_t>(formula)]; }

Error unavailable(Library library, const LibraryState& state) {
  return {ErrorKind::unavailable,
          text("the {} library is unavailable ({}): {}", library, state.status, state.reason)};
}

void require_dtype(Backend backend, Formula formula, DType dtype) {
  const DTypeSet served = row(formula).on(backend).dtypes;
  if (served.contains(dtype)) return;
  std::string others;
  for (const DType other : served.list()) others += text(" {}", other);
  raise(ErrorKind::unsupported, "{}: the {} backend does not serve {}; it serves{}",
        row(formula).name, backend, dtype, others);
}

void require_numerics(Backend backend, Formula formula, Numerics numerics) {
  const Implementation& served = row(formula).on(backend);
  if (numerics == Numerics::exact && served.fidelity != Fidelity::bit_identical) {
    raise(ErrorKind::unsupported, "{}: exact numerics need bit_identical results, but {} gives {}",
          row(formula).name, served.provider, served.fidelity);
  }
}

ManifestEntry manifest_entry(Backend backend, Formula formula, const LibraryState& state) {
  const Implementation& served = row(formula).on(backend);
  return {.backend = backend,
          .library = row(formula).library,
          .formula = std::string(row(formula).name),
          .provider = std::string(served.provider),
          .dtypes = served.dtypes.list(),
          .fidelity = served.fidelity,
          .dispatch = served.dispatch,
          .status = state.status,
          .reason = state.reason};
}

}  // namespace outlive::detail
