#include "command/blas.hpp"

#include <cublas_v2.h>

#include <deque>

#include "backend/cuda/libraries.hpp"
#include "backend/cuda/stream.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

struct Cublas {
  SharedLibrary library = toolkit_library("cuBLAS", "cublas");
  OUTLIVE_IMPORT(cublasCreate);
  OUTLIVE_IMPORT(cublasDestroy);
  OUTLIVE_IMPORT(cublasGetStatusString);
  OUTLIVE_IMPORT(cublasSetMathMode);
  OUTLIVE_IMPORT(cublasSetStream);
  OUTLIVE_IMPORT(cublasSetWorkspace);
  OUTLIVE_IMPORT(cublasGemmEx_64);
  OUTLIVE_IMPORT(cublasGemmStridedBatchedEx_64);
};

const Cublas& cublas() {
  static const auto& loaded = *new Cublas;  // Threads may outlive static objects.
  return loaded;
}

void check_status(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message =
      text("{}: cuBLAS says: {}", action, cublas().cublasGetStatusString(status));
  switch (status) {
    case CUBLAS_STATUS_ALLOC_FAILED: throw Error(ErrorKind::out_of_memory, message);
    case CUBLAS_STATUS_NOT_SUPPORTED:
    case CUBLAS_STATUS_ARCH_MISMATCH: throw Error(ErrorKind::unsupported, message);
    case CUBLAS_STATUS_NOT_INITIALIZED:
    case CUBLAS_STATUS_INTERNAL_ERROR: throw BrokenHandle(message);
    default: throw Error(ErrorKind::library_error, message);
  }
}

cublasComputeType_t compute_type(DType dtype, bool allow_tf32) {
  if (dtype == DType::f64 || dtype == DType::complex128) return CUBLAS_COMPUTE_64F;
  return allow_tf32 && element_size(dtype) > 2 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

cublasOperation_t operation(const BlasMatrix& matrix) {
  return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

class BlasActor final : public Serves<BlasActor, blas::Gemm> {
 public:
  explicit BlasActor(const Lanes& lanes) {
    cublasHandle_t handle = nullptr;
    check_status(cublas().cublasCreate(&handle), "start");
    handle_.reset(handle);
    // Or a product that is split along k may add its parts in 16 bits.
    check_status(
        cublas().cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "start");
    // Ahead, since allocating right after a failover waits for the lost worker's teardown.
    const std::size_t ahead =
        lanes.policy == StreamPolicy::pooled ? std::min<std::size_t>(lanes.width, 4) : 1;
    while (workspaces_.size() < ahead) workspaces_.emplace_back(workspace_size);
  }

  void run(const blas::Gemm& command, const Call& call) {
    if (command.c.size() == 0) return;
    bind(stream_of(call));
    const DType dtype = command.a.dtype();
    const DType scale_dtype = element_size(dtype) == 2 ? DType::f32 : dtype;
    alignas(16) std::array<std::byte, 16> alpha{};
    alignas(16) std::array<std::byte, 16> beta{};
    Internals::store(command.alpha, scale_dtype, alpha.data());
    Internals::store(command.beta, scale_dtype, beta.data());

    const auto [batch, m, n, k, a, b, c] = BlasProduct(command);
    const cudaDataType input = data_type(dtype);
    const cudaDataType output = data_type(command.c.dtype());
    const cublasComputeType_t compute = compute_type(dtype, command.allow_tf32);
    check_status(batch == 1 ? cublas().cublasGemmEx_64(
                                  handle_.get(), operation(a), operation(b), m, n, k, alpha.data(),
                                  a.data, input, a.leading, b.data, input, b.leading, beta.data(),
                                  c.data, output, c.leading, compute, CUBLAS_GEMM_DEFAULT)
                            : cublas().cublasGemmStridedBatchedEx_64(
                                  handle_.get(), operation(a), operation(b), m, n, k, alpha.data(),
                                  a.data, input, a.leading, a.batch_stride, b.data, input,
                                  b.leading, b.batch_stride, beta.data(), c.data, output, c.leading,
                                  c.batch_stride, batch, compute, CUBLAS_GEMM_DEFAULT),
                 "gemm");
  }

 private:
  struct Destroyer {
    void operator()(cublasHandle_t handle) const { cublas().cublasDestroy(handle); }
  };

  // What the cuBLAS manual recommends from Hopper on.
  static constexpr std::size_t workspace_size = 32 << 20;

  // cuBLAS repeats its bits across streams only if each has a workspace of its own.
  void bind(const CudaStream& stream) {
    if (stream.handle() == bound_) return;
    std::size_t index = 0;  // A rehearsal touches no memory, so it may borrow any.
    if (!stream.rehearsing()) {
      index = static_cast<std::size_t>(std::ranges::find(users_, stream.handle()) - users_.begin());
      if (index == workspaces_.size()) workspaces_.emplace_back(workspace_size);
      if (index == users_.size()) users_.push_back(stream.handle());
    }
    // In this order, since setting the stream resets the workspace.
    bound_ = nullptr;
    check_status(cublas().cublasSetStream(handle_.get(), stream.handle()), "set the stream");
    check_status(
        cublas().cublasSetWorkspace(handle_.get(), workspaces_[index].get(), workspace_size),
        "set the workspace");
    bound_ = stream.handle();
  }

  std::deque<Scratch> workspaces_;
  std::vector<CUstream> users_;  // Of the workspace with the same index.
  CUstream bound_ = nullptr;
  std::unique_ptr<cublasContext, Destroyer> handle_;
};

}  // namespace

void load_cublas() { cublas(); }

std::unique_ptr<LibraryActor> start_blas(const Boot& boot) {
  return std::make_unique<BlasActor>(boot.lanes);
}

}  // namespace outlive::detail::cuda
