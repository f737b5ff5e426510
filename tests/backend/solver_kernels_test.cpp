#ifdef OUTLIVE_HAS_CUDA

#include "backend/cuda/kernels/solver.hpp"
#include "backend/solver/routines.hpp"
#include "support/own_kernels.hpp"

namespace outlive::detail::linalg {
namespace {

template <class Tasks>
void expect_tasks_compile(const std::string& name) {
  expect_kernel_takes<Tasks>(own_source("solver_tasks.cuh", "run_tasks<" + name + ">"));
}

TEST(SolverKernels, AllCompile) {
  for (const std::string number : {"Number<float, 1>", "Number<double, 2>"}) {
    expect_kernel_takes<Transfer>(
        own_source("solver_transfer.cuh", "transfer_matrices<" + number + ">"));
  }
  expect_tasks_compile<CheckDiagonal>("CheckDiagonal");
  expect_tasks_compile<StorePivots>("StorePivots");
  expect_tasks_compile<FollowPivots>("FollowPivots");
  expect_tasks_compile<cuda::ListMembers>("ListMembers");
}

}  // namespace
}  // namespace outlive::detail::linalg

#endif
