#pragma once

// Radix sorts from the least significant digit, and a radix selection from the most significant.
// Elements travel as their own bits, and their keys are computed where they are needed. `origins`
// holds the positions that the elements had at first, and is null while they are still there.

#include "codegen/kernels/gpu_rows.cuh"

namespace outlive::generated::rows {

static_assert(tile_threads == digit_values, "thread d keeps the counts of the digit d");

// The lanes of this warp that have the same digit.
INLINE u32 peers_of(u32 digit) {
  u32 peers = ~0U;
  UNROLL(8)
  for (int bit = 0; bit < digit_bits; ++bit) {
    // All ones if the bit is set. A select in its place makes a pass over keys a sixth slower.
    const int spread = int(digit << (31 - bit)) >> 31;
    peers &= ~(__ballot_sync(~0U, spread < 0) ^ u32(spread));
  }
  return peers;
}

// Where in the tile a thread's item lies, when each thread has `items`. A warp has one run of it.
INLINE int place_of(int item, int items) {
  return (threadIdx.x / 32 * items + item) * 32 + threadIdx.x % 32;
}

struct Ranking {
  // Turns the digit of each item into its place in the tile's stable order. Thread d gets the place
  // where the digit d starts. A barrier must come between two calls.
  INLINE u32 rank(u32 (&digits)[thread_items], int items) {
    u16* own = counts[threadIdx.x / 32];
    const u32 lane = threadIdx.x % 32;
    store<8>(own + lane * 8, {});
    __syncwarp();
    UNROLL(16)
    for (int item = 0; item < thread_items; ++item) {
      if (item >= items) continue;
      const u32 peers = peers_of(digits[item]);
      const u32 before = own[digits[item]] + __popc(peers & ((1U << lane) - 1));
      __syncwarp();
      if (peers >> lane == 1) own[digits[item]] = u16(before + 1);
      __syncwarp();
      digits[item] |= before << digit_bits;
    }
    __syncthreads();

    u32 total = 0;
    UNROLL(8)
    for (int warp = 0; warp < tile_warps; ++warp) total += counts[warp][threadIdx.x];
    const u32 start = sum_across_block(total, slots).before;
    u32 next = start;
    UNROLL(8)
    for (int warp = 0; warp < tile_warps; ++warp) {
      const u32 count = counts[warp][threadIdx.x];
      counts[warp][threadIdx.x] = u16(next);
      next += count;
    }
    __syncthreads();
    UNROLL(16)
    for (int item = 0; item < thread_items; ++item) {
      if (item < items)
        digits[item] = own[digits[item] % digit_values] + (digits[item] >> digit_bits);
    }
    return start;
  }

  alignas(16) u16 counts[tile_warps][digit_values];
  u32 slots[tile_warps];
};

// Sorts whole rows in shared memory. If a tile has several, the row is the most significant digit.
// Places past the end have the last key and the last row, so they stay where they are.
template <class Word>
__global__ void __launch_bounds__(tile_threads)
    sort_in_tile(SortTask task, const void* given, const u32* origins, void* values,
                 i64* positions) {
  __shared__ Ranking ranking;
  __shared__ Key<Word> moved_keys[tile_size];
  __shared__ u16 moved_places[tile_size];
  const i64 first_row = i64(blockIdx.x) * task.rows_in_tile;
  const u32 length = u32(task.length);
  const u32 size = u32(lesser<i64>(task.rows_in_tile, task.rows - first_row)) * length;
  const int items = (size + tile_threads - 1) / tile_threads;
  const Word* from = static_cast<const Word*>(given) + first_row * length;

  // A place has 12 bits, so this product has the quotient in its high bits.
  const u64 reciprocal = (1ULL << 32) / length + 1;
  const auto row_of = [&](u32 place) { return u32(place * reciprocal >> 32); };

  Key<Word> keys[thread_items];
  u32 places[thread_items];
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) {
    places[item] = place_of(item, items);
    const bool exists = item < items && places[item] < size;
    keys[item] = exists ? key_of(task.order, from[places[item]]) : last_key<Word>;
  }
  for (int shift = 0;; shift += digit_bits) {
    const bool by_row = shift >= task.bits;
    u32 ranks[thread_items];
    UNROLL(16)
    for (int item = 0; item < thread_items; ++item) {
      ranks[item] = by_row ? lesser<u32>(row_of(places[item]), digit_values - 1)
                           : digit_of(keys[item], shift);
    }
    ranking.rank(ranks, items);
    UNROLL(16)
    for (int item = 0; item < thread_items; ++item) {
      if (item >= items) continue;
      moved_keys[ranks[item]] = keys[item];
      moved_places[ranks[item]] = u16(places[item]);
    }
    __syncthreads();
    if (by_row || (size == length && shift + digit_bits >= task.bits)) break;
    UNROLL(16)
    for (int item = 0; item < thread_items; ++item) {
      if (item >= items) continue;
      keys[item] = moved_keys[place_of(item, items)];
      places[item] = moved_places[place_of(item, items)];
    }
  }

  UNROLL(4)
  for (u32 at = threadIdx.x; at < size; at += tile_threads) {
    const u32 row = row_of(at);
    if (at - row * length >= task.count) continue;
    const i64 to = (first_row + row) * task.count + (at - row * length);
    const u32 place = moved_places[at];
    if (values != nullptr) static_cast<Word*>(values)[to] = from[place];
    if (positions != nullptr)
      positions[to] =
          origins != nullptr ? origins[first_row * length + place] : place - row * length;
  }
}

// Writes `counts` [rows, tiles, digit_values].
template <class Word>
__global__ void __launch_bounds__(tile_threads)
    count_digits(SortTask task, const void* given, u32* counts) {
  __shared__ u32 seen[digit_values];
  const Tile tile(task, blockIdx.x);
  const Word* from = static_cast<const Word*>(given) + tile.start;
  Word words[thread_items];
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) {
    const int at = item * tile_threads + threadIdx.x;
    words[item] = at < tile.size ? from[at] : Word(0);
  }
  seen[threadIdx.x] = 0;
  __syncthreads();
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) {
    if (item * tile_threads + int(threadIdx.x) < tile.size)
      atomicAdd(&seen[digit_of(key_of(task.order, words[item]), task.shift)], 1U);
  }
  __syncthreads();
  counts[i64(blockIdx.x) * digit_values + threadIdx.x] = seen[threadIdx.x];
}

// One pass over long rows, given the counts summed along the tiles. The tile is first put in order
// in shared memory, so that neighbouring threads write neighbouring elements. Two blocks to a
// multiprocessor spill no registers, and on an H100 move random pairs faster than three or four.
template <class Word>
__global__ void __launch_bounds__(tile_threads, 2)
    move_by_digit(SortTask task, const void* given, const u32* origins, const u32* counts,
                  void* values, u32* new_origins, i64* positions) {
  __shared__ Ranking ranking;
  __shared__ Key<Word> moved[tile_size];
  __shared__ u32 distances[digit_values];  // From a place in the tile to that in the row.
  __shared__ u32 slots[tile_warps];
  const Tile tile(task, blockIdx.x);
  const Word* from = static_cast<const Word*>(given) + tile.start;
  const bool tracked = new_origins != nullptr || positions != nullptr;

  Word words[thread_items];
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) {
    const int at = place_of(item, thread_items);
    words[item] = at < tile.size ? from[at] : Word(0);
  }
  counts += i64(tile.row) * task.tiles * digit_values + threadIdx.x;
  const u32 in_earlier_tiles = tile.number > 0 ? counts[(tile.number - 1) * digit_values] : 0;
  const u32 smaller = sum_across_block(counts[(task.tiles - 1) * digit_values], slots).before;

  u32 ranks[thread_items];
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) {
    const u32 digit = digit_of(key_of(task.order, words[item]), task.shift);
    ranks[item] = place_of(item, thread_items) < tile.size ? digit : digit_values - 1;
  }
  distances[threadIdx.x] = smaller + in_earlier_tiles - ranking.rank(ranks, thread_items);
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) moved[ranks[item]] = words[item];

  u32 own_origins[thread_items];
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) {
    const int at = place_of(item, thread_items);
    own_origins[item] =
        origins != nullptr && at < tile.size ? origins[tile.start + at] : tile.first + at;
  }
  __syncthreads();

  const i64 row_start = tile.row * task.count;
  const u32 count = u32(task.count);
  u32 targets[thread_items];
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) {
    const int at = item * tile_threads + threadIdx.x;
    const Word word = Word(moved[at]);
    const u32 target = distances[digit_of(key_of(task.order, word), task.shift)] + at;
    targets[item] = at < tile.size ? target : count;
    if (values != nullptr && targets[item] < count)
      (static_cast<Word*>(values) + row_start)[targets[item]] = word;
  }
  if (!tracked) return;

  __syncthreads();
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) moved[ranks[item]] = own_origins[item];
  __syncthreads();
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) {
    if (targets[item] >= count) continue;
    const u32 origin = u32(moved[item * tile_threads + threadIdx.x]);
    if (positions != nullptr) {
      (positions + row_start)[targets[item]] = origin;
    } else {
      (new_origins + row_start)[targets[item]] = origin;
    }
  }
}

// Keeps those elements of each tile that would be its first if it were sorted, in the order that
// they have. Places past the end have the last key, so they are never among them.
template <class Word>
__global__ void __launch_bounds__(tile_threads)
    select_in_tile(SortTask task, const void* given, const u32* origins, void* values,
                   u32* new_origins) {
  struct Bucket {
    u32 digit;
    u32 before;
    u32 size;
  };
  __shared__ u32 seen[digit_values];
  __shared__ u32 slots[tile_warps];
  __shared__ Bucket found;
  const Tile tile(task, blockIdx.x);
  const int first = threadIdx.x * thread_items;
  const Word* from = static_cast<const Word*>(given) + tile.start + first;
  const auto words = load_run(from, tile.size - first);
  Key<Word> keys[thread_items];
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item)
    keys[item] = first + item < tile.size ? key_of(task.order, words.at[item]) : last_key<Word>;

  // All keys below `low` are kept, and the first `wanted` of those from `low` to `low + range`.
  Key<Word> low = 0;
  Key<Word> range = last_key<Word>;
  u32 wanted = lesser(task.kept, tile.size);
  seen[threadIdx.x] = 0;
  __syncthreads();
  for (int shift = 8 * sizeof(Word) - digit_bits; shift >= 0; shift -= digit_bits) {
    UNROLL(16)
    for (int item = 0; item < thread_items; ++item) {
      if (keys[item] - low <= range) atomicAdd(&seen[digit_of(keys[item], shift)], 1U);
    }
    __syncthreads();
    const u32 size = seen[threadIdx.x];
    seen[threadIdx.x] = 0;
    const u32 before = sum_across_block(size, slots).before;
    if (before < wanted && wanted <= before + size) found = {threadIdx.x, before, size};
    __syncthreads();
    low += Key<Word>(found.digit) << shift;
    range >>= digit_bits;
    wanted -= found.before;
    if (wanted == found.size) break;
  }

  u32 below = 0;
  u32 tied = 0;
  UNROLL(16)
  for (int item = 0; item < thread_items; ++item) {
    if (keys[item] < low) below |= 1U << item;
    if (keys[item] - low <= range) tied |= 1U << item;
  }
  const u32 earlier = sum_across_block(__popc(below) << 16 | __popc(tied), slots).before;
  u32 ties = earlier & 0xffff;
  i64 to =
      tile.row * task.count + i64(tile.number) * task.kept + (earlier >> 16) + lesser(ties, wanted);
  for (u32 left = below | tied; left != 0; left &= left - 1) {
    const int item = __ffs(left) - 1;
    if ((tied >> item & 1) != 0 && ties++ >= wanted) continue;
    static_cast<Word*>(values)[to] = from[item];
    new_origins[to++] =
        origins != nullptr ? origins[tile.start + first + item] : tile.first + first + item;
  }
}

}  // namespace outlive::generated::rows
