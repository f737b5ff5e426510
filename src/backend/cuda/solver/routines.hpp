#pragma once

#include <algorithm>
#include <deque>

#include "backend/cuda/solver/cusolver.hpp"
#include "backend/cuda/staging.hpp"
#include "backend/cuda/status.hpp"
#include "backend/solver/routines.hpp"

namespace outlive::detail::linalg {

// What all of an actor's commands share.
struct CudaTools {
  explicit CudaTools(const Boot& boot);

  // Each dtype has a kernel of its own, which is built when first asked for.
  cuda::OwnKernel& transfer(const Call& call, DType dtype);

  cuda::CublasHandle cublas;
  cuda::StatusWords status;
  cuda::OwnKernels transfers;
  cuda::OwnKernel check_diagonal;
  cuda::OwnKernel store_pivots;
  cuda::OwnKernel follow_pivots;
  cuda::OwnKernel list_members;
};

// cuSOLVER and cuBLAS, on the stream of one call.
class CudaRoutines final : public Routines {
 public:
  CudaRoutines(CudaTools& tools, cuda::CusolverHandle& handle, const Call& call, Opcode opcode);

  View allocate(DType dtype, const Shape& shape) override;
  int* zeroed_words(std::int64_t count) override;
  void check(const int* words, std::int64_t count, const Diagnosis& diagnosis) override;

  void run(const Transfer& transfer) override;
  void run(const CheckDiagonal& tasks) override { launch(tools_.check_diagonal, tasks); }
  void run(const StorePivots& tasks) override { launch(tools_.store_pivots, tasks); }
  void run(const FollowPivots& tasks) override { launch(tools_.follow_pivots, tasks); }

  void getrf(const View& a, const View& pivots, int* info) override;
  void potrf(const View& a, int* info) override;
  void geqrf(const View& a, const View& tau) override;
  void orgqr(const View& a, const View& tau) override;
  void ormqr(const View& a, const View& tau, Operation operation, const View& c) override;
  void trsm(const Triangular& a, const View& b) override;

  // These wait for the stream.
  void gesvd(const View& a, const View& s, const std::optional<SingularVectors>& vectors,
             int* info) override;
  void syevd(const View& a, const View& values, bool with_vectors, int* info) override;

 private:
  // Batched routines put the members along an axis of the grid, which ends at 65535.
  static constexpr std::int64_t most_members = 1 << 15;

  // A batched routine gives a member about one block of threads, so it pays for small or many.
  static bool worth_batching(const View& a) {
    return members(a) > 1 && columns(a) <= std::min<std::int64_t>(512, 32 * members(a));
  }

  // Calls `visit(first, count)` for each run of members.
  static void in_runs(const View& a, std::int64_t longest, const auto& visit) {
    for (std::int64_t first = 0; first < members(a); first += longest) {
      visit(first, static_cast<int>(std::min(longest, members(a) - first)));
    }
  }

  static AnyPointer at(const View& batch, std::int64_t member = 0) {
    return {address(batch, member)};
  }

  void launch(cuda::OwnKernel& kernel, const auto& tasks) {
    kernel.launch(call_, tasks.count, tasks);
  }

  // The address of each member, as a vector.
  View addresses_of(const View& batch);

  struct Workspace {
    AnyPointer data;
    int size;
  };
  Workspace workspace_by(DType dtype, const std::function<cusolverStatus_t(int* size)>& query);
  Workspace workspace(DType dtype, const auto& family, const auto&... arguments) {
    return workspace_by(
        dtype, [&](int* size) { return call_for(dtype, family, handle_, arguments..., size); });
  }

  void call_solver(DType dtype, const auto& family, const auto&... arguments) {
    cuda::check_status(call_for(dtype, family, handle_, arguments...), command_);
  }
  cublasHandle_t blas_handle() { return tools_.cublas.on(stream_, /*scalars_on_device=*/false); }
  void call_blas(DType dtype, const auto& family, const auto&... arguments) {
    cuda::check_status(call_for(dtype, family, blas_handle(), arguments...), command_);
  }

  void jacobi_svd(const View& a, const View& s, const std::optional<SingularVectors>& vectors,
                  int* info);

  CudaTools& tools_;
  const Call& call_;
  const cuda::CudaStream& stream_;
  std::string_view command_;
  cusolverDnHandle_t handle_;
  cusolverDnParams_t options_;
  gesvdjInfo_t jacobi_options_;
  std::deque<cuda::Array> memory_;
};

}  // namespace outlive::detail::linalg
