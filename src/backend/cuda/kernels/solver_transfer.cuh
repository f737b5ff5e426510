// A Transfer. Tiles go through shared memory, so that each side is walked along its shorter stride.

#include "backend/cuda/kernels/grid.cuh"
#include "backend/kernels/solver_transfer.hpp"

using outlive::detail::linalg::Number;
using outlive::detail::linalg::Strided;
using outlive::detail::linalg::Transfer;
namespace math = outlive::math;

constexpr int tile = Transfer::tile;
constexpr int lines = Transfer::threads_per_tile / tile;
constexpr int per_thread = tile / lines;

// This thread's elements of each tile, on one side.
struct Share {
  __device__ explicit Share(const Strided& side)
      : downwards(llabs(side.row_stride) < llabs(side.column_stride)),
        step(lines * (downwards ? side.column_stride : side.row_stride)) {}

  __device__ int row(int i) const { return downwards ? lane() : line(i); }
  __device__ int column(int i) const { return downwards ? line(i) : lane(); }
  __device__ static int lane() { return threadIdx.x % tile; }
  __device__ static int line(int i) { return threadIdx.x / tile + i * lines; }

  bool downwards;
  long long step;  // From one to the next, in bytes.
};

// Most tiles are whole and off the diagonal. Those need no decision for each element, which is what
// lets the pass keep up with memory.
template <class T>
struct Tile {
  __device__ bool whole() const {
    return top + tile <= transfer.rows && left + tile <= transfer.columns;
  }
  __device__ bool holds(int row, int column) const {
    return top + row < transfer.rows && left + column < transfer.columns;
  }

  __device__ void load() const {
    const Share share(transfer.from);
    if (whole() && top != left && transfer.direct(top, left)) {
      const char* first = transfer.from.at(member, top + share.row(0), left + share.column(0));
      T values[per_thread] = {};
      if (transfer.reads(top, left)) {
        for (int i = 0; i < per_thread; ++i) values[i] = math::read<T>(first + i * share.step);
      }
      for (int i = 0; i < per_thread; ++i) {
        staged[share.row(i)][share.column(i)] = transfer.treat(values[i], member);
      }
      return;
    }
#pragma unroll 1
    for (int i = 0; i < per_thread; ++i) {
      const int row = share.row(i);
      const int column = share.column(i);
      if (!holds(row, column)) continue;
      const T value = transfer.fetch<T>(member, top + row, left + column);
      staged[row][column] = transfer.treat(value, member);
    }
  }

  __device__ void store() const {
    const Share share(transfer.to);
    if (whole() && transfer.how.to_rows == nullptr) {
      char* first = transfer.to.at(member, top + share.row(0), left + share.column(0));
      for (int i = 0; i < per_thread; ++i) {
        math::write(first + i * share.step, staged[share.row(i)][share.column(i)]);
      }
      return;
    }
#pragma unroll 1
    for (int i = 0; i < per_thread; ++i) {
      const int row = share.row(i);
      const int column = share.column(i);
      if (holds(row, column)) transfer.put(staged[row][column], member, top + row, left + column);
    }
  }

  const Transfer& transfer;
  T (*staged)[tile + 1];
  long long member;
  int top;
  int left;
};

// The grid's axes are rows of tiles, columns of tiles, and members.
template <class T>
__device__ void move_tiles(const Transfer& transfer) {
  __shared__ T staged[tile][tile + 1];
  const int top = blockIdx.x * tile;
  for (long long member = blockIdx.z; member < transfer.members; member += gridDim.z) {
    for (int left = blockIdx.y * tile; left < transfer.columns; left += gridDim.y * tile) {
      const Tile<T> each{transfer, staged, member, top, left};
      each.load();
      __syncthreads();
      if (transfer.to.data != nullptr) each.store();
      __syncthreads();
    }
  }
}

template <class T>
__global__ void transfer_matrices(const __grid_constant__ Transfer transfer) {
  if (transfer.tiled()) return move_tiles<T>(transfer);
  const unsigned size = transfer.rows * transfer.columns;
  outlive::detail::cuda::for_each_task(transfer.members * size, [&](long long each) {
    const long long member = each / size;
    const auto within = static_cast<unsigned>(each - member * size);
    transfer.move<T>(member, within % transfer.rows, within / transfer.rows);
  });
}
