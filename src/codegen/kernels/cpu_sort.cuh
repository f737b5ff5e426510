#pragma once

// The kernels of gpu_sort.cuh, for blocks of one thread.

#include <utility>

#include "codegen/kernels/rows.cuh"

namespace outlive::generated::rows {

template <class Word>
struct Entry {
  Key<Word> key;
  u32 place;
};

// Each count becomes the sum of those before it.
inline void to_starts(u32 (&counts)[digit_values]) {
  u32 start = 0;
  for (u32& count : counts) start += std::exchange(count, start);
}

// Returns whichever of the two arrays holds the result.
template <class Word>
const Entry<Word>* sorted(Entry<Word>* entries, Entry<Word>* spare, int size, int bits) {
  if (size <= 2 * bits) {
    // Counting the entries before each one has no branch to mispredict.
    Key<Word> keys[2 * 64];
    for (int i = 0; i < size; ++i) keys[i] = entries[i].key;
    for (int i = 0; i < size; ++i) {
      int before = 0;
      for (int other = 0; other < size; ++other)
        before += int(keys[other] < keys[i]) | int(keys[other] == keys[i] & other < i);
      spare[before] = entries[i];
    }
    return spare;
  }
  for (int shift = 0; shift < bits; shift += digit_bits) {
    u32 next[digit_values]{};
    for (int i = 0; i < size; ++i) ++next[digit_of(entries[i].key, shift)];
    if (next[digit_of(entries[0].key, shift)] == u32(size)) continue;
    to_starts(next);
    for (int i = 0; i < size; ++i) spare[next[digit_of(entries[i].key, shift)]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

template <class Word>
void sort_in_tile(SortTask task, const void* given, const u32* origins, void* values,
                  i64* positions) {
  Entry<Word> entries[2][tile_size];
  const i64 first_row = i64(blockIdx.x) * task.rows_in_tile;
  for (i64 row = first_row; row < lesser(first_row + task.rows_in_tile, task.rows); ++row) {
    const Word* from = static_cast<const Word*>(given) + row * task.length;
    for (u32 i = 0; i < task.length; ++i) entries[0][i] = {key_of(task.order, from[i]), i};
    const Entry<Word>* result = sorted(entries[0], entries[1], int(task.length), task.bits);
    for (i64 i = 0, to = row * task.count; i < task.count; ++i, ++to) {
      const u32 place = result[i].place;
      if (values != nullptr) static_cast<Word*>(values)[to] = from[place];
      if (positions != nullptr)
        positions[to] = origins != nullptr ? origins[row * task.length + place] : place;
    }
  }
}

template <class Word>
void find_digits(const SortTask& task, const Word* from, int size, u8* __restrict__ digits) {
  for (int i = 0; i < size; ++i) digits[i] = u8(digit_of(key_of(task.order, from[i]), task.shift));
}

template <class Word>
void count_digits(SortTask task, const void* given, u32* counts) {
  const Tile tile(task, blockIdx.x);
  u8 digits[tile_size];
  find_digits(task, static_cast<const Word*>(given) + tile.start, tile.size, digits);
  counts += i64(blockIdx.x) * digit_values;
  memset(counts, 0, digit_values * sizeof(u32));
  for (int i = 0; i < tile.size; ++i) ++counts[digits[i]];
}

template <class Word>
void move_by_digit(SortTask task, const void* given, const u32* origins, const u32* counts,
                   void* values, u32* new_origins, i64* positions) {
  const Tile tile(task, blockIdx.x);
  const Word* from = static_cast<const Word*>(given) + tile.start;
  u8 digits[tile_size];
  find_digits(task, from, tile.size, digits);

  counts += i64(tile.row) * task.tiles * digit_values;
  u32 next[digit_values];
  memcpy(next, counts + (task.tiles - 1) * digit_values, sizeof next);
  to_starts(next);
  for (int digit = 0; tile.number > 0 && digit < digit_values; ++digit)
    next[digit] += counts[(tile.number - 1) * digit_values + digit];

  for (int i = 0; i < tile.size; ++i) {
    const u32 target = next[digits[i]]++;
    if (target >= task.count) continue;
    const i64 to = tile.row * task.count + target;
    const u32 origin = origins != nullptr ? origins[tile.start + i] : tile.first + i;
    if (values != nullptr) static_cast<Word*>(values)[to] = from[i];
    if (new_origins != nullptr) new_origins[to] = origin;
    if (positions != nullptr) positions[to] = origin;
  }
}

template <class Word>
void select_in_tile(SortTask task, const void* given, const u32* origins, void* values,
                    u32* new_origins) {
  const Tile tile(task, blockIdx.x);
  const Word* from = static_cast<const Word*>(given) + tile.start;
  Key<Word> keys[tile_size];
  Key<Word> candidates[tile_size];
  for (int i = 0; i < tile.size; ++i) keys[i] = candidates[i] = key_of(task.order, from[i]);

  // Narrows the candidates down to the last key that is kept, `wanted` times.
  u32 wanted = lesser(task.kept, tile.size);
  int left = tile.size;
  for (int shift = 8 * sizeof(Word) - digit_bits; shift >= 0 && left > 1; shift -= digit_bits) {
    u32 seen[digit_values]{};
    for (int i = 0; i < left; ++i) ++seen[digit_of(candidates[i], shift)];
    u32 digit = 0;
    for (; seen[digit] < wanted; ++digit) wanted -= seen[digit];
    const int count = std::exchange(left, 0);
    for (int i = 0; i < count; ++i) {
      const Key<Word> key = candidates[i];
      candidates[left] = key;
      left += digit_of(key, shift) == digit ? 1 : 0;
    }
  }

  i64 to = tile.row * task.count + i64(tile.number) * task.kept;
  for (int i = 0; i < tile.size; ++i) {
    if (keys[i] > candidates[0] || (keys[i] == candidates[0] && wanted == 0)) continue;
    if (keys[i] == candidates[0]) --wanted;
    static_cast<Word*>(values)[to] = from[i];
    new_origins[to++] = origins != nullptr ? origins[tile.start + i] : tile.first + i;
  }
}

}  // namespace outlive::generated::rows
