#include "backend/cuda/kernels/grid.cuh"
#include "backend/cuda/kernels/solver.hpp"
#include "backend/kernels/solver_tasks.hpp"

using outlive::detail::cuda::ListMembers;
using outlive::detail::linalg::CheckDiagonal;
using outlive::detail::linalg::FollowPivots;
using outlive::detail::linalg::StorePivots;

template <class Tasks>
__global__ void run_tasks(const __grid_constant__ Tasks tasks) {
  outlive::detail::cuda::for_each_task(tasks.count, [&](long long task) { tasks(task); });
}
