#include <cstdlib>
#include <optional>

#include "backend/cuda/cublas.hpp"
#include "backend/cuda/small_product.hpp"
#include "backend/cuda/staging.hpp"

namespace outlive::detail::cuda {
namespace {

cublasOperation_t operation(const BlasMatrix& matrix) {
  return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

cublasFillMode_t fill_mode(bool lower) {
  return lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER;
}

// One call's coefficients.
class Factors {
 public:
  Factors(MemoryActor& memory, const Call& call, DType dtype, const blas::Coefficient& first,
          const blas::Coefficient* second = nullptr)
      : on_device(first.on_device || (second != nullptr && second->on_device)) {
    const auto place = [&](std::optional<StagedCoefficient>& factor,
                           const blas::Coefficient& value) {
      return AnyPointer{
          const_cast<void*>(factor.emplace(memory, call, dtype, value, on_device).get())};
    };
    alpha = place(first_, first);
    if (second != nullptr) beta = place(second_, *second);
  }

  bool on_device;
  AnyPointer alpha{};
  AnyPointer beta{};

 private:
  std::optional<StagedCoefficient> first_;
  std::optional<StagedCoefficient> second_;
};

class BlasActor final : public ServesBlas<BlasActor> {
 public:
  explicit BlasActor(const Boot& boot)
      : memory_(boot),
        decrement_(
            boot,
            {.code =
                 "__global__ void decrement(long long* index) { if (threadIdx.x == 0) --*index; }",
             .name = "decrement"}),
        small_(boot),
        handle_(boot.lanes) {}

  void run(const blas::Gemm& command, const Call& call) {
    if (!small_.run(command, call)) multiply(handle_, memory_, command, call);
  }

  void run(const blas::Gemv& command, const Call& call) {
    const Factors factors(memory_, call, command.a.dtype(), command.alpha, &command.beta);
    const StoredMatrix a(command.a);
    const BlasVector x(command.x);
    const BlasVector y(command.y);
    invoke("gemv", cublas().gemv, command.y, call, factors.on_device, operation(a), a.rows,
           a.columns, factors.alpha, at(a), a.leading, at(x), x.step, factors.beta, at(y), y.step);
  }

  void run(blas::Ger command, const Call& call) {
    // cuBLAS can conjugate only its second vector, which y is not if a is row-major.
    std::optional<Array> conjugates;
    if (command.conjugate && complex_dtypes.contains(command.y.dtype())) {
      const View& y = conjugates.emplace(call, command.y.dtype(), command.y.shape()).view;
      memory_.run(Copy{command.y, y}, call);
      const View parts = view_at(address(y), real_of(y.dtype()), {2 * y.size()});
      if (y.size() > 0) run(blas::Scal{parts.slice(0, 1, parts.size(), 2), -1}, call);
      command.y = y;
    }
    const Factors factors(memory_, call, command.a.dtype(), command.alpha);
    const auto [a, x, y] = BlasOuterProduct(command);
    invoke("ger", cublas().ger, command.a, call, factors.on_device, x.count, y.count, factors.alpha,
           at(x), x.step, at(y), y.step, at(a), a.leading);
  }

  void run(const blas::Geam& command, const Call& call) {
    const Factors factors(memory_, call, command.a.dtype(), command.alpha, &command.beta);
    const StoredMatrix c(command.c);
    BlasMatrix a = blas_matrix(command.a);
    BlasMatrix b = blas_matrix(command.b);
    for (BlasMatrix* term : {&a, &b}) term->transposed = term->transposed != c.transposed;
    invoke("geam", cublas().geam, command.c, call, factors.on_device, operation(a), operation(b),
           c.rows, c.columns, factors.alpha, at(a), a.leading, factors.beta, at(b), b.leading,
           at(c), c.leading);
  }

  void run(const blas::Syrk& command, const Call& call) {
    const Factors factors(memory_, call, command.a.dtype(), command.alpha, &command.beta);
    const BlasMatrix a = blas_matrix(command.a);
    const BlasMatrix c = blas_matrix(command.c);
    invoke("syrk", cublas().syrk, command.c, call, factors.on_device,
           fill_mode(stored_lower(command.triangle, c)), operation(a), command.a.shape()[0],
           command.a.shape()[1], factors.alpha, at(a), a.leading, factors.beta, at(c), c.leading);
  }

  void run(const blas::Trsm& command, const Call& call) {
    const Factors factors(memory_, call, command.a.dtype(), command.alpha);
    const auto [a, b, lower, left] = BlasSolve(command);
    invoke("trsm", cublas().trsm, command.b, call, factors.on_device,
           left ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT, fill_mode(lower), operation(a),
           command.unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, b.rows, b.columns,
           factors.alpha, at(a), a.leading, at(b), b.leading);
  }

  void run(const blas::Axpy& command, const Call& call) {
    const Factors factors(memory_, call, command.x.dtype(), command.alpha);
    const BlasVector x(command.x);
    const BlasVector y(command.y);
    invoke("axpy", cublas().axpy, command.x, call, factors.on_device, x.count, factors.alpha, at(x),
           x.step, at(y), y.step);
  }

  // A routine on one vector does nothing with a negative step, and the order does not matter to it.
  void run(const blas::Scal& command, const Call& call) {
    const Factors factors(memory_, call, command.x.dtype(), command.alpha);
    const BlasVector x(command.x);
    invoke("scal", cublas().scal, command.x, call, factors.on_device, x.count, factors.alpha, at(x),
           std::abs(x.step));
  }

  void run(const blas::Swap& command, const Call& call) {
    const BlasVector x(command.x);
    const BlasVector y(command.y);
    invoke("swap", cublas().swap, command.x, call, false, x.count, at(x), x.step, at(y), y.step);
  }

  void run(const blas::Rot& command, const Call& call) {
    const Factors factors(memory_, call, real_of(command.x.dtype()), command.c, &command.s);
    const BlasVector x(command.x);
    const BlasVector y(command.y);
    invoke("rot", cublas().rot, command.x, call, factors.on_device, x.count, at(x), x.step, at(y),
           y.step, factors.alpha, factors.beta);
  }

  void run(const blas::Dot& command, const Call& call) {
    const BlasVector x(command.x);
    const BlasVector y(command.y);
    if (x.count == 0) return memory_.run(Fill{command.result, 0}, call);
    invoke("dot", command.conjugate ? cublas().conjugate_dot : cublas().dot, command.x, call, true,
           x.count, at(x), x.step, at(y), y.step, AnyPointer{address(command.result)});
  }

  void run(const blas::Nrm2& command, const Call& call) {
    reduce("nrm2", cublas().nrm2, command, call);
  }
  void run(const blas::Asum& command, const Call& call) {
    reduce("asum", cublas().asum, command, call);
  }
  void run(const blas::Iamax& command, const Call& call) {
    search("iamax", cublas().iamax, command, call);
  }
  void run(const blas::Iamin& command, const Call& call) {
    search("iamin", cublas().iamin, command, call);
  }

 private:
  static AnyPointer at(const auto& operand) { return {operand.data}; }

  // For the dtype of `subject`, unless that is empty.
  void invoke(const char* name, const auto& family, const View& subject, const Call& call,
              bool scalars_on_device, const auto&... arguments) {
    if (subject.size() == 0) return;
    check_status(call_for(subject.dtype(), family, handle_.on(stream_of(call), scalars_on_device),
                          arguments...),
                 name);
  }

  void reduce(const char* name, const auto& family, const auto& command, const Call& call) {
    const BlasVector x(command.x);
    if (x.count == 0) return memory_.run(Fill{command.result, 0}, call);
    invoke(name, family, command.x, call, true, x.count, at(x), std::abs(x.step),
           AnyPointer{address(command.result)});
  }

  // cuBLAS counts from 1.
  void search(const char* name, const auto& family, const auto& command, const Call& call) {
    reduce(name, family, command, call);
    decrement_.launch(call, 1, address(command.result));
  }

  MemoryActor memory_;
  OwnKernel decrement_;
  SmallProducts small_;
  CublasHandle handle_;
};

}  // namespace

void multiply(CublasHandle& cublas_handle, MemoryActor& memory, const blas::Gemm& command,
              const Call& call) {
  if (command.c.size() == 0) return;
  if (element_size(command.c.dtype()) == 2 && reads(scaled_by(command.beta))) {
    // Some of cuBLAS's kernels round the product to 16 bits, and then its sum with c.
    const Staged sum(memory, call, command.c, Access::update, {DType::f32});
    blas::Gemm widened = command;
    widened.c = sum.view();
    multiply(cublas_handle, memory, widened, call);
    return sum.finish();
  }
  const DType dtype = command.a.dtype();
  const Factors factors(memory, call, accumulator_of(dtype), command.alpha, &command.beta);
  cublasHandle_t handle = cublas_handle.on(stream_of(call), factors.on_device);
  const auto [batch, m, n, k, a, b, c] = BlasProduct(command);
  const cudaDataType input = data_type(dtype);
  const cudaDataType output = data_type(command.c.dtype());
  const cublasComputeType_t compute = compute_type(dtype, command.allow_tf32);
  if (batch == 1) {
    return check_status(
        cublas().cublasGemmEx_64(handle, operation(a), operation(b), m, n, k, factors.alpha, a.data,
                                 input, a.leading, b.data, input, b.leading, factors.beta, c.data,
                                 output, c.leading, compute, CUBLAS_GEMM_DEFAULT),
        "gemm");
  }
  check_status(
      cublas().cublasGemmStridedBatchedEx_64(
          handle, operation(a), operation(b), m, n, k, factors.alpha, a.data, input, a.leading,
          a.batch_stride, b.data, input, b.leading, b.batch_stride, factors.beta, c.data, output,
          c.leading, c.batch_stride, batch, compute, CUBLAS_GEMM_DEFAULT),
      "gemm");
}

std::unique_ptr<LibraryActor> start_blas(const Boot& boot) {
  return std::make_unique<BlasActor>(boot);
}

}  // namespace outlive::detail::cuda
