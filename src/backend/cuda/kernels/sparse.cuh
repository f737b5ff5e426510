// What cuSPARSE lacks: values that are not in canonical order, an SpMM that repeats its bits,
// results on a given pattern, empty products and a look at the diagonal. Every index comes from a
// sealed pattern, so none is checked.

#include "backend/cuda/kernels/grid.cuh"
#include "backend/cuda/kernels/sparse.hpp"
#include "math/complex.hpp"

using outlive::detail::Sparse;
using outlive::detail::Strided;
using outlive::detail::cuda::for_each_task;
using outlive::detail::cuda::SparseTask;
namespace math = outlive::math;
using math::Complex;

template <class T>
__device__ void spmm(const SparseTask& task) {
  const T alpha = *static_cast<const T*>(task.alpha);
  const T beta = *static_cast<const T*>(task.beta);
  for_each_task(task.a.rows * task.lanes, [&](long long i) {
    outlive::detail::multiply_strip<SparseTask::strip>(task.a, task.input, task.dense, alpha, beta,
                                                       i / task.lanes, i % task.lanes, task.lanes);
  });
}

template <class T>
__device__ void spgemm(const SparseTask& task) {
  const int lanes = static_cast<int>(task.lanes);
  const int lane = threadIdx.x % lanes;
  const unsigned group = ~0U >> (32 - lanes) << (threadIdx.x % 32 - lane);
  for_each_task(task.c.rows * lanes, [&](long long i) {
    outlive::detail::multiply_row<T>(task.a, task.b, task.c, i / lanes, lane, lanes,
                                     [group] { __syncwarp(group); });
  });
}

template <class T>
__device__ void scale(const Strided& dense, T factor) {
  for_each_task(dense.rows * dense.columns, [&](long long i) {
    T& element = dense.at<T>(i / dense.columns, i % dense.columns);
    element = factor == T() ? T() : factor * element;
  });
}

template <class T>
__device__ void inspect(const Sparse& a, unsigned long long* singular_row) {
  for_each_task(a.rows, [&](long long row) {
    const unsigned long long status = row + 1;
    if (a.diagonal<T>(row) == T() && atomicCAS(singular_row, 0ULL, status) != 0) {
      atomicMin(singular_row, status);
    }
  });
}

template <class T>
__device__ void run_as(const SparseTask& task) {
  using Kind = SparseTask::Kind;
  const Sparse& a = task.a;
  const auto place = [&](long long entry) -> T& {
    return task.dense.at<T>(a.row_of(entry), a.columns[entry]);
  };
  switch (task.kind) {
    case Kind::gather:
      return for_each_task(a.entries, [&](long long i) { task.dense.at<T>(i) = a.get<T>(i); });
    case Kind::scatter:
      return for_each_task(a.entries, [&](long long i) { a.set(i, task.dense.at<T>(i)); });
    case Kind::to_dense:
      return for_each_task(a.entries, [&](long long i) { place(i) = a.get<T>(i); });
    case Kind::from_dense:
      return for_each_task(a.entries, [&](long long i) { a.set(i, place(i)); });
    case Kind::spmm: return spmm<T>(task);
    case Kind::spgemm: return spgemm<T>(task);
    case Kind::scale: return scale(task.dense, *static_cast<const T*>(task.beta));
    case Kind::inspect: return inspect<T>(a, task.singular_row);
  }
}

__global__ void run_sparse_task(const __grid_constant__ SparseTask task) {
  switch (task.type) {
    case math::Type::f32: return run_as<float>(task);
    case math::Type::f64: return run_as<double>(task);
    case math::Type::complex64: return run_as<Complex<float>>(task);
    default: return run_as<Complex<double>>(task);
  }
}
