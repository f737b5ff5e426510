#pragma once

// What the kernels of strided/rows.hpp share on both backends.

#include "codegen/kernels/elements.cuh"
#include "codegen/kernels/row_tasks.cuh"

#ifdef __CUDACC_RTC__
#define UNROLL_ON_BOTH(count) UNROLL(count)
#else
#define UNROLL_ON_BOTH(count) PRAGMA(GCC unroll count)
#endif

namespace outlive::generated::rows {

using u16 = unsigned short;
struct alignas(16) u128 {
  u64 halves[2];
};

template <bool condition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};

// The type that elements are combined in.
template <class T>
using Wide = typename Choice<is_half<T>, f32, T>::Type;

template <class T>
INLINE Wide<T> widened(T x) {
  return op::convert<Wide<T>>(x);
}

template <class T>
INLINE T narrowed(Wide<T> x) {
  if constexpr (is_real<Wide<T>>) {
    return canonical(op::convert<T>(x));
  } else {
    return x;
  }
}

template <class Word>
using Key = typename Choice<sizeof(Word) == 8, u64, u32>::Type;

template <class Word>
constexpr Key<Word> last_key = Word(~0ULL);

// All NaNs have one key, as have both zeros.
template <class Word>
INLINE Key<Word> key_of(const Order& order, Word word) {
  constexpr Key<Word> sign = last_key<Word> / 2 + 1;
  const Key<Word> infinity = Key<Word>(order.infinity);
  const Key<Word> magnitude = word & (sign - 1);
  const Key<Word> number = word >= sign ? sign - magnitude : word + sign;
  const Key<Word> real = magnitude > infinity ? last_key<Word> : number;
  return (infinity != 0 ? real : word) ^ Key<Word>(order.flipped);
}

template <class K>
INLINE u32 digit_of(K key, int shift) {
  return u32(key >> shift) % digit_values;
}

// The part of a long row that a block works on.
struct Tile {
  INLINE Tile(const SortTask& task, u32 block)
      : row(block / u32(task.tiles)),
        number(block % u32(task.tiles)),
        first(number * tile_size),
        start(row * task.length + first),
        size(int(lesser<i64>(tile_size, task.length - first))) {}

  u32 row;
  u32 number;
  u32 first;  // In its row.
  i64 start;  // In the array.
  int size;
};

INLINE i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// The first of `count` places that `before` does not hold for. It holds for all earlier ones.
template <class Before>
INLINE i64 partition_point(i64 count, Before before) {
  if (count == 0) return 0;
  i64 low = 0;
  for (; count > 1; count -= count / 2) low += before(low + count / 2 - 1) ? count / 2 : 0;
  return low + (before(low) ? 1 : 0);
}

template <class Word>
__global__ void search_sorted(SearchTask task, const void* sorted, const void* queries,
                              i64* places) {
  const i64 at = thread_number();
  if (at >= task.queries) return;
  const auto wanted = key_of(task.order, static_cast<const Word*>(queries)[at]);
  places[at] = partition_point(task.length, [&](i64 place) {
    const auto key = key_of(task.order, static_cast<const Word*>(sorted)[place]);
    return task.after_equals != 0 ? key <= wanted : key < wanted;
  });
}

}  // namespace outlive::generated::rows
