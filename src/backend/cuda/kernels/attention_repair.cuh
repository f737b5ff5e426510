#include "backend/cuda/kernels/grid.cuh"
#include "backend/kernels/attention_repair.hpp"
#include "codegen/kernels/elements.cuh"

using namespace outlive::generated;  // The host names the dtypes as generated kernels do.
using outlive::detail::neural::Repair;
using outlive::detail::neural::Repairer;

struct Convert {
  template <class To, class From>
  static __device__ To to(From x) {
    return op::convert<To>(x);
  }
};

template <class Stored, class Real>
__global__ void repair_attention(const __grid_constant__ Repair repair) {
  const Repairer<Stored, Real, Convert> repairer(repair);
  outlive::detail::cuda::for_each_task(repair.tasks, [&](long long task) { repairer.run(task); });
}
