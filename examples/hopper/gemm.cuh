// C = A B, all row-major bf16, summed in f32. A block stays on its multiprocessor and takes tile
// after tile. One thread feeds a ring of stages; two warpgroups multiply 64 rows each.
//
// - Since a block stays, the loads for its next tile start while this one is summed.
// - Tiles of 128 x 256, in a ring of four stages 64 deep, use the widest wgmma and all the shared
//   memory.
// - The loader's warpgroup gives its registers to the sums.
// - In a cluster of two blocks, each loads half of B for both.
// - Tiles go by in bands, so those in flight share their rows and columns in the L2 cache.
// - A finished tile is stored during the next one's first steps, so the tensor cores do not wait
//   for stores.
//
// The matrices may have any size that tensor maps allow, so n and all row strides are multiples of
// 8. `bench/run graphs/hopper_gemm` measures it beside cuBLAS.

#include <outlive/hopper.cuh>

#include "tiling.hpp"

using namespace outlive::hopper;
using namespace tiling;
using bf16 = __nv_bfloat16;

constexpr int stages = 4;
constexpr int warps = rows / warp_rows;  // That multiply.
constexpr int panels = columns / panel_columns;

struct Stage {
  Panel<bf16, 64> a[rows / 64];
  Panel<bf16, depth> b[panels];
};

struct Shared {
  Stage ring[stages];
  Panel<bf16, warp_rows> c[warps];
  Pipeline<stages> pipeline;
};
static_assert(sizeof(Shared) == shared_bytes);

__device__ int divide_up(int count, int size) { return (count - 1) / size + 1; }

struct Tile {
  int row;
  int column;
};

// Tiles are numbered down the columns of a band, so that those in flight form a square, which
// shares the most in the L2 cache. Odd bands run backwards, starting where B is still there.
struct Schedule {
  static constexpr int band_height = 8;  // In clusters.

  __device__ Schedule(int m, int n, int k)
      : down(divide_up(m, cluster * rows)),
        across(divide_up(n, columns)),
        steps(divide_up(k, depth)) {}

  template <class Visit>
  __device__ void for_each_tile(Visit visit) const {
    for (int index = blockIdx.x / cluster; index < down * across; index += gridDim.x / cluster) {
      const int band = index / (band_height * across);
      const int within = index % (band_height * across);
      const int height = min(band_height, down - band * band_height);
      const int row = (band * band_height + within % height) * cluster + cluster_rank();
      const int column = band % 2 == 0 ? within / height : across - 1 - within / height;
      visit(Tile{row * rows, column * columns});
    }
  }

  int down;
  int across;
  int steps;
};

// Each block loads its own A, and its share of B for the whole cluster.
__device__ void load(Shared& shared, const Schedule& schedule, const TensorMap& a,
                     const TensorMap& b) {
  Pipeline<stages>::Cursor at;
  schedule.for_each_tile([&](Tile tile) {
    for (int step = 0; step < schedule.steps; ++step, ++at) {
      Barrier& full = shared.pipeline.produce(at);
      Stage& stage = shared.ring[at.stage];
      full.arrive_expecting(sizeof stage);
      load_box(stage.a, a, {tile.row, step * depth}, full);
#pragma unroll
      for (int i = 0; i < panels / cluster; ++i) {
        const int panel = cluster_rank() * (panels / cluster) + i;
        multicast_box((1 << cluster) - 1, &stage.b[panel], b,
                      {step * depth, tile.column + panel * panel_columns}, full);
      }
    }
  });
}

// A finished tile waits in registers, and leaves a panel at a time during the next tile's first
// steps, so the tensor cores do not wait for its stores.
__device__ void multiply(Shared& shared, const Schedule& schedule, const TensorMap& c, int warp) {
  const int lane = threadIdx.x % 32;
  Pipeline<stages>::Cursor at;
  Barrier* in_use = nullptr;  // The empty barrier of the stage that the latest batch reads.
  Accumulator<columns> sums;
  Rounded<bf16, columns> finished;
  Tile finished_at{-1, -1};

  // Every block of the cluster writes to this stage, so each must hear that it is free.
  const auto release = [&] {
    if (lane < cluster) in_use->arrive_in(lane);
  };
  const auto step = [&](bool first) {
    Barrier& empty = shared.pipeline.consume(at);
    const Stage& stage = shared.ring[at.stage];
    begin_mma(sums);
#pragma unroll
    for (int k = 0; k < depth; k += 16) {
      mma(sums, columns_from(stage.a[warp / 4], k), rows_from(stage.b[0], k), !first || k > 0);
    }
    commit_mma();
    wait_mma<1>();
    if (!first) release();
    in_use = &empty;
    ++at;
  };
  const auto store = [&](int panel) {
    if (finished_at.row < 0) return;
    if (lane == 0) wait_stores();
    __syncwarp();
    finished.store(shared.c[warp], panel * panel_columns);
    fence_async();
    __syncwarp();
    if (lane != 0) return;
    store_box(c, {finished_at.row + warp * warp_rows, finished_at.column + panel * panel_columns},
              &shared.c[warp]);
    commit_stores();
  };

  schedule.for_each_tile([&](Tile tile) {
#pragma unroll
    for (int i = 0; i < panels; ++i) {
      if (i == 0 || i < schedule.steps) step(i == 0);
      store(i);
    }
#pragma unroll 1
    for (int i = panels; i < schedule.steps; ++i) step(false);
    wait_mma(sums);
    release();
    finished = Rounded<bf16, columns>(sums);
    finished_at = tile;
  });
#pragma unroll
  for (int i = 0; i < panels; ++i) store(i);
  if (lane == 0) wait_stores();
}

__global__ void __launch_bounds__(threads, 1)
    gemm(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
         const __grid_constant__ TensorMap c, int m, int n, int k) {
  Shared& shared = dynamic_shared<Shared>();
  if (threadIdx.x == 0) shared.pipeline.init(1, cluster * warps);
  cluster_sync();

  const Schedule schedule(m, n, k);
  // The shuffle tells the compiler that all lanes agree, so addresses stay in uniform registers.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (warp < warps) {
    grow_registers<232>();
    multiply(shared, schedule, c, warp);
  } else {
    shrink_registers<40>();
    if (threadIdx.x == 32 * warps) load(shared, schedule, a, b);
  }
  cluster_sync();
}
