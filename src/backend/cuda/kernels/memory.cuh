// The memory commands that the driver's copies and fills cannot do. Every branch is uniform, and
// one kernel for all dtypes keeps a cold start short.

#include "backend/cuda/kernels/memory.hpp"

using outlive::detail::Walk;
using outlive::detail::cuda::Move;
namespace math = outlive::math;

template <class Index, class Step>
__device__ void for_each_element(const Walk& walk, Step step) {
  const long long stride = static_cast<long long>(gridDim.x) * blockDim.x;
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < walk.count; i += stride) {
    const char* from = walk.from;
    char* to = walk.to;
    auto rest = static_cast<Index>(i);
    const int last = walk.rank - 1;
    for (int axis = 0; axis < last; ++axis) {
      const auto extent = static_cast<Index>(walk.extents[axis]);
      const long long index = rest % extent;
      rest /= extent;
      from += index * walk.from_strides[axis];
      to += index * walk.to_strides[axis];
    }
    const long long index = rest;
    step(from + index * walk.from_strides[last], to + index * walk.to_strides[last]);
  }
}

// Dividing in 32 bits is several times faster.
template <class Step>
__device__ void walk_with(const Walk& walk, Step step) {
  if (walk.count >> 32 == 0) return for_each_element<unsigned>(walk, step);
  for_each_element<unsigned long long>(walk, step);
}

template <class Word>
__device__ void move_words(const Move& move) {
  Word pattern;
  memcpy(&pattern, move.pattern, sizeof pattern);
  walk_with(move.walk, [&](const char* from, char* to) {
    math::write(to, move.kind == Move::Kind::fill ? pattern : math::read<Word>(from));
  });
}

__global__ void move_elements(const __grid_constant__ Move move) {
  if (move.kind == Move::Kind::stamp) {
    unsigned long long nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return math::write(move.walk.to, nanoseconds);
  }
  if (move.kind == Move::Kind::cast) {
    return walk_with(move.walk, [&](const char* from, char* to) {
      math::store(move.to, to, math::load(move.from, from));
    });
  }
  switch (move.size) {
    case 1: return move_words<unsigned char>(move);
    case 2: return move_words<unsigned short>(move);
    case 4: return move_words<unsigned>(move);
    case 8: return move_words<uint2>(move);
    default: return move_words<uint4>(move);
  }
}
