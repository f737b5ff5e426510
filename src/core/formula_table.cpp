#include "core/formula.hpp"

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

constexpr DTypeSet condition_dtypes{DType::i8,  DType::u8,  DType::i32,    DType::u32,
                                    DType::i64, DType::u64, DType::boolean};

// The worker itself runs these, on the lane of the memory commands.
constexpr FormulaRow compound_row(std::string_view name, DTypeSet dtypes) {
  return {name,
          Library::memory,
          {"outlive", dtypes, Fidelity::composed},
          {"CUDA graphs", dtypes, Fidelity::composed}};
}

constexpr DTypeSet single_and_double{DType::f64, DType::f32, DType::complex64, DType::complex128};

constexpr FormulaRow blas_row(std::string_view name, std::string_view on_cpu) {
  return {name,
          Library::blas,
          {on_cpu, single_and_double, Fidelity::envelope},
          {"cuBLAS", single_and_double, Fidelity::envelope}};
}

constexpr DTypeSet reduced_dtypes{DType::f64, DType::f32, DType::f16, DType::bf16, DType::i8,
                                  DType::u8,  DType::i32, DType::u32, DType::i64,  DType::u64};

constexpr FormulaRow reducing_row(std::string_view name, DTypeSet dtypes = reduced_dtypes) {
  return {name,
          Library::collective,
          {"outlive", dtypes, Fidelity::envelope},
          {"NCCL", dtypes, Fidelity::envelope}};
}

constexpr FormulaRow moving_row(std::string_view name) {
  return {name,
          Library::collective,
          {"outlive", DTypeSet::all(), Fidelity::bit_identical},
          {"NCCL", DTypeSet::all(), Fidelity::bit_identical}};
}

constexpr FormulaRow fft_row(std::string_view name) {
  return {name,
          Library::fft,
          {"Eigen", single_and_double, Fidelity::envelope},
          {"cuFFT", single_and_double, Fidelity::envelope}};
}

constexpr DTypeSet floats{DType::f64, DType::f32, DType::f16, DType::bf16};
constexpr DTypeSet matmul_dtypes{DType::f64,  DType::f32,    DType::f16,
                                 DType::bf16, DType::f8e4m3, DType::f8e5m2};
constexpr Implementation absent{"none", {}, Fidelity::absent};

constexpr DTypeSet wide_integers{DType::i32, DType::u32, DType::i64, DType::u64};

constexpr FormulaRow blaslt_row(std::string_view name, DTypeSet dtypes) {
  return {name,
          Library::blaslt,
          {"OpenBLAS", dtypes, Fidelity::envelope},
          {"cuBLASLt, outlive", dtypes, Fidelity::envelope}};
}

constexpr FormulaRow dnn_row(std::string_view name, std::string_view on_cpu = "outlive",
                             std::string_view on_cuda = "outlive") {
  return {name,
          Library::dnn,
          {on_cpu, floats, Fidelity::envelope},
          {on_cuda, floats, Fidelity::envelope}};
}

constexpr FormulaRow random_row(std::string_view name, DTypeSet dtypes) {
  const Implementation own{"outlive", dtypes, Fidelity::bit_identical};
  return {name, Library::random, own, own};
}

constexpr FormulaRow solver_row(std::string_view name, std::string_view on_cuda = "cuSOLVER") {
  return {name,
          Library::solver,
          {"OpenBLAS", single_and_double, Fidelity::envelope},
          {on_cuda, single_and_double, Fidelity::envelope}};
}

constexpr FormulaRow sparse_row(std::string_view name, std::string_view on_cuda) {
  return {name,
          Library::sparse,
          {"outlive", single_and_double, Fidelity::envelope},
          {on_cuda, single_and_double, Fidelity::envelope}};
}

constexpr FormulaRow tensor_row(std::string_view name, std::string_view on_cpu,
                                std::string_view on_cuda) {
  return {name,
          Library::tensor,
          {on_cpu, gemm_dtypes, Fidelity::envelope},
          {on_cuda, gemm_dtypes, Fidelity::envelope}};
}

constexpr FormulaRow cutensor_row(std::string_view name) {
  return {name, Library::cutensor, absent, {"cuTENSOR", gemm_dtypes, Fidelity::envelope}};
}

constexpr FormulaRow describe(Formula formula) {
  switch (formula) {
    case Formula::upload: return memory_row("upload", "driver");
    case Formula::download: return memory_row("download", "driver");
    case Formula::copy: return memory_row("copy", "driver");
    case Formula::fill: return memory_row("fill", "driver");
    case Formula::cast: return memory_row("cast", "outlive");
    case Formula::prefetch: return memory_row("prefetch", "driver");
    case Formula::advise: return memory_row("advise", "driver");
    case Formula::residence: return memory_row("residence", "driver");
    case Formula::check: return memory_row("check", "outlive");
    case Formula::touch: return memory_row("touch", "outlive");
    case Formula::time: return memory_row("time", "outlive");
    case Formula::graph: return compound_row("graph", DTypeSet::all());
    case Formula::graph_if: return compound_row("if", condition_dtypes);
    case Formula::graph_while: return compound_row("while", condition_dtypes);
    case Formula::launch:
      return {"launch",
              Library::jit,
              {"system compiler", DTypeSet::all(), Fidelity::envelope},
              {"NVRTC", DTypeSet::all(), Fidelity::envelope}};
    case Formula::gemm:
      return {"gemm",
              Library::blas,
              {"OpenBLAS", gemm_dtypes, Fidelity::envelope},
              {"cuBLAS, outlive", gemm_dtypes, Fidelity::envelope}};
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
    case Formula::matmul: return blaslt_row("matmul", matmul_dtypes);
    case Formula::matmul_input_gradient: return blaslt_row("matmul_input_gradient", floats);
    case Formula::matmul_weight_gradient: return blaslt_row("matmul_weight_gradient", floats);
    case Formula::convolution: return dnn_row("convolution", "OpenBLAS", "cuDNN");
    case Formula::convolution_input_gradient:
      return dnn_row("convolution_input_gradient", "OpenBLAS", "cuDNN");
    case Formula::convolution_weight_gradient:
      return dnn_row("convolution_weight_gradient", "OpenBLAS", "cuDNN");
    case Formula::pooling: return dnn_row("pooling");
    case Formula::pooling_backward: return dnn_row("pooling_backward");
    case Formula::activation: return dnn_row("activation");
    case Formula::activation_backward: return dnn_row("activation_backward");
    case Formula::softmax: return dnn_row("softmax");
    case Formula::softmax_backward: return dnn_row("softmax_backward");
    case Formula::batch_norm: return dnn_row("batch_norm");
    case Formula::batch_norm_backward: return dnn_row("batch_norm_backward");
    case Formula::layer_norm: return dnn_row("layer_norm");
    case Formula::layer_norm_backward: return dnn_row("layer_norm_backward");
    case Formula::instance_norm: return dnn_row("instance_norm");
    case Formula::instance_norm_backward: return dnn_row("instance_norm_backward");
    case Formula::group_norm: return dnn_row("group_norm");
    case Formula::group_norm_backward: return dnn_row("group_norm_backward");
    case Formula::rms_norm: return dnn_row("rms_norm");
    case Formula::rms_norm_backward: return dnn_row("rms_norm_backward");
    case Formula::attention: return dnn_row("attention", "OpenBLAS", "cuDNN, cuBLAS");
    case Formula::attention_backward:
      return dnn_row("attention_backward", "OpenBLAS", "cuDNN, cuBLAS");
    case Formula::dropout: return dnn_row("dropout");
    case Formula::dropout_backward: return dnn_row("dropout_backward");
    case Formula::fft: return fft_row("fft");
    case Formula::ifft: return fft_row("ifft");
    case Formula::bits: return random_row("bits", integer_dtypes);
    case Formula::integers: return random_row("integers", integer_dtypes);
    case Formula::uniform: return random_row("uniform", floats);
    case Formula::normal: return random_row("normal", floats);
    case Formula::log_normal: return random_row("log_normal", floats);
    case Formula::exponential: return random_row("exponential", floats);
    case Formula::poisson: return random_row("poisson", wide_integers);
    case Formula::gamma: return random_row("gamma", floats);
    case Formula::beta: return random_row("beta", floats);
    case Formula::cauchy: return random_row("cauchy", floats);
    case Formula::discrete: return random_row("discrete", wide_integers);
    case Formula::curand:
      return {"curand",
              Library::random,
              absent,
              {"cuRAND", {DType::f64, DType::f32, DType::u32}, Fidelity::envelope}};
    case Formula::lu: return solver_row("lu");
    case Formula::lu_solve: return solver_row("lu_solve", "cuBLAS");
    case Formula::cholesky: return solver_row("cholesky");
    case Formula::cholesky_solve: return solver_row("cholesky_solve", "cuBLAS");
    case Formula::qr: return solver_row("qr");
    case Formula::least_squares: return solver_row("least_squares");
    case Formula::svd: return solver_row("svd");
    case Formula::eigh: return solver_row("eigh");
    case Formula::generalized_eigh: return solver_row("generalized_eigh");
    case Formula::spmv: return sparse_row("spmv", "cuSPARSE");
    case Formula::spmm: return sparse_row("spmm", "outlive");
    case Formula::spgemm: return sparse_row("spgemm", "outlive");
    case Formula::sddmm: return sparse_row("sddmm", "cuSPARSE");
    case Formula::triangular_solve: return sparse_row("triangular_solve", "cuSPARSE");
    case Formula::to_dense: return sparse_row("to_dense", "outlive");
    case Formula::from_dense: return sparse_row("from_dense", "outlive");
    case Formula::einsum: return tensor_row("einsum", "OpenBLAS", "cuBLAS");
    case Formula::permute: return tensor_row("permute", "outlive", "outlive");
    case Formula::reduce: return tensor_row("reduce", "outlive", "outlive");
    case Formula::elementwise: return tensor_row("elementwise", "outlive", "outlive");
    case Formula::einsum_by_cutensor: return cutensor_row("einsum");
    case Formula::permute_by_cutensor: return cutensor_row("permute");
    case Formula::reduce_by_cutensor: return cutensor_row("reduce");
    case Formula::elementwise_by_cutensor: return cutensor_row("elementwise");
    case Formula::call: {
      const Implementation users{"the user", DTypeSet::all(), Fidelity::envelope};
      return {"call", Library::custom, users, users};
    }
    case Formula::all_reduce: return reducing_row("all_reduce");
    case Formula::broadcast: return moving_row("broadcast");
    case Formula::reduce_to_root: return reducing_row("reduce");
    case Formula::all_gather: return moving_row("all_gather");
    case Formula::reduce_scatter: return reducing_row("reduce_scatter");
    case Formula::all_to_all: return moving_row("all_to_all");
    case Formula::send: return moving_row("send");
    case Formula::receive: return moving_row("receive");
    case Formula::group: return reducing_row("group", DTypeSet::all());
    case Formula::connect: return moving_row("connect");
  }
  __builtin_unreachable();
}

constexpr auto table = []<std::size_t... index>(std::index_sequence<index...>) {
  return std::array{describe(static_cast<Formula>(index))...};
}(std::make_index_sequence<formula_count>());

}  // namespace

const FormulaRow& row(Formula formula) { return table[static_cast<std::size_t>(formula)]; }

}  // namespace outlive::detail
