#pragma once

// Keeps the elements that a mask chooses. `counts` has the true elements up to each tile's end.

#include "codegen/kernels/rows.cuh"

namespace outlive::generated::rows {

// Moves every `threads`th of the `count` elements at `places` in this block's tile. With no `from`,
// it writes where they are.
INLINE void move_chosen(const MaskTask& task, const i64* counts, const u16* places, int count,
                        const void* from, void* to, int thread, int threads) {
  const i64 start = i64(blockIdx.x) * tile_size;
  const i64 first = blockIdx.x > 0 ? counts[blockIdx.x - 1] : 0;
  const i64 end = first < 0 ? 0 : lesser<i64>(count, task.capacity - first);
  const auto move = [&]<class Word>(Word) {
    UNROLL(4)
    for (int i = thread; i < end; i += threads)
      static_cast<Word*>(to)[first + i] = static_cast<const Word*>(from)[start + places[i]];
  };
  switch (from != nullptr ? task.element_bytes : 0) {
    case 1: return move(u8());
    case 2: return move(u16());
    case 4: return move(u32());
    case 8: return move(u64());
    case 16: return move(u128());
    default:
      for (int i = thread; i < end; i += threads)
        static_cast<i64*>(to)[first + i] = start + places[i];
  }
}

}  // namespace outlive::generated::rows
