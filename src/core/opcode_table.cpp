#include "core/opcode.hpp"

namespace outlive::detail {
namespace {

constexpr DTypeSet gemm_dtypes{DType::f64,  DType::f32,       DType::f16,
                               DType::bf16, DType::complex64, DType::complex128};

constexpr OpcodeRow memory_row(std::string_view name, std::string_view on_cuda) {
  return {name,
          Library::memory,
          {"outlive", DTypeSet::all(), Fidelity::bit_identical},
          {on_cuda, DTypeSet::all(), Fidelity::bit_identical}};
}

constexpr DTypeSet condition_dtypes{DType::i8,  DType::u8,  DType::i32,    DType::u32,
                                    DType::i64, DType::u64, DType::boolean};

// The worker itself runs these, on the lane of the memory commands.
constexpr OpcodeRow compound_row(std::string_view name, DTypeSet dtypes) {
  return {name,
          Library::memory,
          {"outlive", dtypes, Fidelity::composed},
          {"CUDA graphs", dtypes, Fidelity::composed}};
}

constexpr DTypeSet single_and_double{DType::f64, DType::f32, DType::complex64, DType::complex128};

constexpr OpcodeRow blas_row(std::string_view name, std::string_view on_cpu) {
  return {name,
          Library::blas,
          {on_cpu, single_and_double, Fidelity::envelope},
          {"cuBLAS", single_and_double, Fidelity::envelope}};
}

constexpr DTypeSet reduced_dtypes{DType::f64, DType::f32, DType::f16, DType::bf16, DType::i8,
                                  DType::u8,  DType::i32, DType::u32, DType::i64,  DType::u64};

constexpr OpcodeRow reducing_row(std::string_view name, DTypeSet dtypes = reduced_dtypes) {
  return {name,
          Library::collective,
          {"outlive", dtypes, Fidelity::envelope},
          {"NCCL", dtypes, Fidelity::envelope}};
}

constexpr OpcodeRow moving_row(std::string_view name) {
  return {name,
          Library::collective,
          {"outlive", DTypeSet::all(), Fidelity::bit_identical},
          {"NCCL", DTypeSet::all(), Fidelity::bit_identical}};
}

constexpr OpcodeRow fft_row(std::string_view name) {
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

constexpr OpcodeRow blaslt_row(std::string_view name, DTypeSet dtypes) {
  return {name,
          Library::blaslt,
          {"OpenBLAS", dtypes, Fidelity::envelope},
          {"cuBLASLt, outlive", dtypes, Fidelity::envelope}};
}

constexpr OpcodeRow dnn_row(std::string_view name, std::string_view on_cpu = "outlive",
                            std::string_view on_cuda = "outlive") {
  return {name,
          Library::dnn,
          {on_cpu, floats, Fidelity::envelope},
          {on_cuda, floats, Fidelity::envelope}};
}

constexpr OpcodeRow random_row(std::string_view name, DTypeSet dtypes) {
  const Implementation own{"outlive", dtypes, Fidelity::bit_identical};
  return {name, Library::random, own, own};
}

constexpr OpcodeRow solver_row(std::string_view name, std::string_view on_cuda = "cuSOLVER") {
  return {name,
          Library::solver,
          {"OpenBLAS", single_and_double, Fidelity::envelope},
          {on_cuda, single_and_double, Fidelity::envelope}};
}

constexpr OpcodeRow sparse_row(std::string_view name, std::string_view on_cuda) {
  return {name,
          Library::sparse,
          {"outlive", single_and_double, Fidelity::envelope},
          {on_cuda, single_and_double, Fidelity::envelope}};
}

constexpr OpcodeRow tensor_row(std::string_view name, std::string_view on_cpu,
                               std::string_view on_cuda) {
  return {name,
          Library::tensor,
          {on_cpu, gemm_dtypes, Fidelity::envelope},
          {on_cuda, gemm_dtypes, Fidelity::envelope}};
}

constexpr OpcodeRow cutensor_row(std::string_view name) {
  return {name, Library::cutensor, absent, {"cuTENSOR", gemm_dtypes, Fidelity::envelope}};
}

constexpr OpcodeRow describe(Opcode opcode) {
  switch (opcode) {
    case Opcode::upload: return memory_row("upload", "driver");
    case Opcode::download: return memory_row("download", "driver");
    case Opcode::copy: return memory_row("copy", "driver");
    case Opcode::fill: return memory_row("fill", "driver");
    case Opcode::cast: return memory_row("cast", "outlive");
    case Opcode::prefetch: return memory_row("prefetch", "driver");
    case Opcode::advise: return memory_row("advise", "driver");
    case Opcode::residence: return memory_row("residence", "driver");
    case Opcode::check: return memory_row("check", "outlive");
    case Opcode::touch: return memory_row("touch", "outlive");
    case Opcode::time: return memory_row("time", "outlive");
    case Opcode::graph: return compound_row("graph", DTypeSet::all());
    case Opcode::graph_if: return compound_row("if", condition_dtypes);
    case Opcode::graph_while: return compound_row("while", condition_dtypes);
    case Opcode::launch:
      return {"launch",
              Library::jit,
              {"system compiler", DTypeSet::all(), Fidelity::envelope},
              {"NVRTC", DTypeSet::all(), Fidelity::envelope}};
    case Opcode::gemm:
      return {"gemm",
              Library::blas,
              {"OpenBLAS", gemm_dtypes, Fidelity::envelope},
              {"cuBLAS, outlive", gemm_dtypes, Fidelity::envelope}};
    case Opcode::gemv: return blas_row("gemv", "OpenBLAS");
    case Opcode::ger: return blas_row("ger", "OpenBLAS");
    case Opcode::geam: return blas_row("geam", "outlive");
    case Opcode::syrk: return blas_row("syrk", "OpenBLAS");
    case Opcode::trsm: return blas_row("trsm", "OpenBLAS");
    case Opcode::axpy: return blas_row("axpy", "outlive");
    case Opcode::scal: return blas_row("scal", "outlive");
    case Opcode::swap: return blas_row("swap", "outlive");
    case Opcode::rot: return blas_row("rot", "outlive");
    case Opcode::dot: return blas_row("dot", "outlive");
    case Opcode::nrm2: return blas_row("nrm2", "outlive");
    case Opcode::asum: return blas_row("asum", "outlive");
    case Opcode::iamax: return blas_row("iamax", "outlive");
    case Opcode::iamin: return blas_row("iamin", "outlive");
    case Opcode::matmul: return blaslt_row("matmul", matmul_dtypes);
    case Opcode::matmul_input_gradient: return blaslt_row("matmul_input_gradient", floats);
    case Opcode::matmul_weight_gradient: return blaslt_row("matmul_weight_gradient", floats);
    case Opcode::convolution: return dnn_row("convolution", "OpenBLAS", "cuDNN");
    case Opcode::convolution_input_gradient:
      return dnn_row("convolution_input_gradient", "OpenBLAS", "cuDNN");
    case Opcode::convolution_weight_gradient:
      return dnn_row("convolution_weight_gradient", "OpenBLAS", "cuDNN");
    case Opcode::pooling: return dnn_row("pooling");
    case Opcode::pooling_backward: return dnn_row("pooling_backward");
    case Opcode::activation: return dnn_row("activation");
    case Opcode::activation_backward: return dnn_row("activation_backward");
    case Opcode::softmax: return dnn_row("softmax");
    case Opcode::softmax_backward: return dnn_row("softmax_backward");
    case Opcode::batch_norm: return dnn_row("batch_norm");
    case Opcode::batch_norm_backward: return dnn_row("batch_norm_backward");
    case Opcode::layer_norm: return dnn_row("layer_norm");
    case Opcode::layer_norm_backward: return dnn_row("layer_norm_backward");
    case Opcode::instance_norm: return dnn_row("instance_norm");
    case Opcode::instance_norm_backward: return dnn_row("instance_norm_backward");
    case Opcode::group_norm: return dnn_row("group_norm");
    case Opcode::group_norm_backward: return dnn_row("group_norm_backward");
    case Opcode::rms_norm: return dnn_row("rms_norm");
    case Opcode::rms_norm_backward: return dnn_row("rms_norm_backward");
    case Opcode::attention: return dnn_row("attention", "OpenBLAS", "cuDNN, cuBLAS");
    case Opcode::attention_backward:
      return dnn_row("attention_backward", "OpenBLAS", "cuDNN, cuBLAS");
    case Opcode::dropout: return dnn_row("dropout");
    case Opcode::dropout_backward: return dnn_row("dropout_backward");
    case Opcode::fft: return fft_row("fft");
    case Opcode::ifft: return fft_row("ifft");
    case Opcode::bits: return random_row("bits", integer_dtypes);
    case Opcode::integers: return random_row("integers", integer_dtypes);
    case Opcode::uniform: return random_row("uniform", floats);
    case Opcode::normal: return random_row("normal", floats);
    case Opcode::log_normal: return random_row("log_normal", floats);
    case Opcode::exponential: return random_row("exponential", floats);
    case Opcode::poisson: return random_row("poisson", wide_integers);
    case Opcode::gamma: return random_row("gamma", floats);
    case Opcode::beta: return random_row("beta", floats);
    case Opcode::cauchy: return random_row("cauchy", floats);
    case Opcode::discrete: return random_row("discrete", wide_integers);
    case Opcode::curand:
      return {"curand",
              Library::random,
              absent,
              {"cuRAND", {DType::f64, DType::f32, DType::u32}, Fidelity::envelope}};
    case Opcode::lu: return solver_row("lu");
    case Opcode::lu_solve: return solver_row("lu_solve", "cuBLAS");
    case Opcode::cholesky: return solver_row("cholesky");
    case Opcode::cholesky_solve: return solver_row("cholesky_solve", "cuBLAS");
    case Opcode::qr: return solver_row("qr");
    case Opcode::least_squares: return solver_row("least_squares");
    case Opcode::svd: return solver_row("svd");
    case Opcode::eigh: return solver_row("eigh");
    case Opcode::generalized_eigh: return solver_row("generalized_eigh");
    case Opcode::spmv: return sparse_row("spmv", "cuSPARSE");
    case Opcode::spmm: return sparse_row("spmm", "outlive");
    case Opcode::spgemm: return sparse_row("spgemm", "outlive");
    case Opcode::sddmm: return sparse_row("sddmm", "cuSPARSE");
    case Opcode::triangular_solve: return sparse_row("triangular_solve", "cuSPARSE");
    case Opcode::to_dense: return sparse_row("to_dense", "outlive");
    case Opcode::from_dense: return sparse_row("from_dense", "outlive");
    case Opcode::einsum: return tensor_row("einsum", "OpenBLAS", "cuBLAS");
    case Opcode::permute: return tensor_row("permute", "outlive", "outlive");
    case Opcode::reduce: return tensor_row("reduce", "outlive", "outlive");
    case Opcode::elementwise: return tensor_row("elementwise", "outlive", "outlive");
    case Opcode::einsum_by_cutensor: return cutensor_row("einsum");
    case Opcode::permute_by_cutensor: return cutensor_row("permute");
    case Opcode::reduce_by_cutensor: return cutensor_row("reduce");
    case Opcode::elementwise_by_cutensor: return cutensor_row("elementwise");
    case Opcode::call: {
      const Implementation users{"the user", DTypeSet::all(), Fidelity::envelope};
      return {"call", Library::custom, users, users};
    }
    case Opcode::all_reduce: return reducing_row("all_reduce");
    case Opcode::broadcast: return moving_row("broadcast");
    case Opcode::reduce_to_root: return reducing_row("reduce");
    case Opcode::all_gather: return moving_row("all_gather");
    case Opcode::reduce_scatter: return reducing_row("reduce_scatter");
    case Opcode::all_to_all: return moving_row("all_to_all");
    case Opcode::send: return moving_row("send");
    case Opcode::receive: return moving_row("receive");
    case Opcode::group: return reducing_row("group", DTypeSet::all());
    case Opcode::connect: return moving_row("connect");
  }
  __builtin_unreachable();
}

constexpr auto table = []<std::size_t... index>(std::index_sequence<index...>) {
  return std::array{describe(static_cast<Opcode>(index))...};
}(std::make_index_sequence<opcode_count>());

}  // namespace

const OpcodeRow& row(Opcode opcode) { return table[static_cast<std::size_t>(opcode)]; }

}  // namespace outlive::detail
