#pragma once

#include "codegen/kernels/gpu_rows.cuh"
#include "codegen/kernels/mask.cuh"

namespace outlive::generated::rows {

// A bit for each of the 16 elements of the mask from `first` on.
INLINE u32 true_bits(const MaskTask& task, const void* mask, i64 first) {
  const auto run = load_run(static_cast<const u8*>(mask) + first, task.size - first);
  const auto words = math::bit_cast<Words<thread_items>>(run);
  u32 bits = 0;
  UNROLL(4)
  for (int i = 0; i < 4; ++i) {
    // The top bit of each byte says whether it is true, and the product gathers those four.
    const u32 tops = (((words.at[i] & 0x7f7f7f7fU) + 0x7f7f7f7fU) | words.at[i]) & 0x80808080U;
    bits |= tops * 0x00204081U >> 28 << 4 * i;
  }
  return bits;
}

// A warp counts one tile.
__global__ void __launch_bounds__(tile_threads)
    count_true(MaskTask task, const void* mask, i64* counts) {
  const i64 tile = thread_number() / 32;
  const i64 first = tile * tile_size + threadIdx.x % 32 * thread_items;
  u32 count = 0;
  UNROLL(8)
  for (int at = 0; at < tile_size; at += 32 * thread_items)
    count += __popc(true_bits(task, mask, first + at));
  count = across_warp<32>(combine::add(), count);
  if (threadIdx.x % 32 == 0 && first < task.size) counts[tile] = count;
}

__global__ void __launch_bounds__(tile_threads)
    compress(MaskTask task, const void* mask, const i64* counts, const void* from, void* to) {
  __shared__ u16 places[tile_size];
  __shared__ u32 slots[tile_warps];
  const int first = threadIdx.x * thread_items;
  u32 bits = true_bits(task, mask, i64(blockIdx.x) * tile_size + first);
  const Sums sums = sum_across_block(__popc(bits), slots);
  for (u32 at = sums.before; bits != 0; bits &= bits - 1)
    places[at++] = u16(first + __ffs(bits) - 1);
  __syncthreads();
  move_chosen(task, counts, places, sums.total, from, to, threadIdx.x, tile_threads);
}

}  // namespace outlive::generated::rows
