#pragma once

#include "codegen/kernels/mask.cuh"

namespace outlive::generated::rows {

void count_true(MaskTask task, const void* mask, i64* counts) {
  const i64 start = i64(blockIdx.x) * tile_size;
  const int size = int(lesser<i64>(tile_size, task.size - start));
  u16 count = 0;
  for (int i = 0; i < size; ++i) count += static_cast<const u8*>(mask)[start + i] != 0 ? 1 : 0;
  counts[blockIdx.x] = count;
}

void compress(MaskTask task, const void* mask, const i64* counts, const void* from, void* to) {
  const i64 start = i64(blockIdx.x) * tile_size;
  const int size = int(lesser<i64>(tile_size, task.size - start));
  u16 places[tile_size];
  int count = 0;
  for (int i = 0; i < size; ++i) {
    places[count] = u16(i);
    count += static_cast<const u8*>(mask)[start + i] != 0 ? 1 : 0;
  }
  move_chosen(task, counts, places, count, from, to, 0, 1);
}

}  // namespace outlive::generated::rows
