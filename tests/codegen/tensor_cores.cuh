// The instructions of codegen/kernels/mma.cuh, for the fibers of threads.cuh. A copy spoils its
// destination when it starts and lands only when it is awaited, so a missing wait shows.

#include <vector>

#include "codegen/kernels/gpu.cuh"
#include "math/tensor_core.hpp"

namespace emulator {

struct Copy {
  void* to;
  const void* from;  // Null for zeros.
  int bytes;
  int group;
};

static std::vector<Copy> copies[1024];
static int groups[1024];

// Each thread of the warp offers a T, and then finds those of all through `published`.
template <class T>
void offer(const T& own) {
  static_assert(sizeof own <= sizeof Fiber::offered);
  memcpy(fibers[thread.x].offered, &own, sizeof own);
  wait_for(Wait::shuffle);
}

template <class T>
const T& published(unsigned lane) {
  return *reinterpret_cast<const T*>(fibers[thread.x / warp_size * warp_size + lane].published);
}

}  // namespace emulator

namespace outlive::generated::mma {

template <class T>
void multiply_add(f32 (&sums)[4], const u32 (&a)[4], u32 b_low, u32 b_high) {
  const u32 words[6]{a[0], a[1], a[2], a[3], b_low, b_high};
  emulator::offer(words);

  // A warp's threads resume in order, so the first unpacks for all.
  static f32 rows[16][16];
  static f32 columns[8][16];
  const unsigned lane = threadIdx.x % 32;
  for (unsigned i = 0; lane == 0 && i < 32 * 12; ++i) {
    const unsigned owner = i / 12;
    const unsigned word = i % 12 / 2;
    const unsigned term = owner % 4 * 2 + i % 2;
    (word < 4 ? rows[owner / 4 + word % 2 * 8][term + word / 2 * 8]
              : columns[owner / 4][term + word % 2 * 8]) =
        op::convert<f32>(emulator::published<T[12]>(owner)[i % 12]);
  }
  for (int i = 0; i < 4; ++i) {
    const f32* row = rows[lane / 4 + i / 2 * 8];
    const f32* column = columns[lane % 4 * 2 + i % 2];
    sums[i] = math::add_tensor_run(
        sums[i], 16, math::least_exponent(type_of<T>), [&](int term) { return row[term]; },
        [&](int term) { return column[term]; });
  }
}

template <bool transposed = false>
void load_matrices(u32 (&to)[4], const void* row) {
  using Row = Pack<unsigned short, 8>;
  emulator::offer(load<8>(static_cast<const unsigned short*>(row)));
  const unsigned group = threadIdx.x % 32 / 4;
  const unsigned pair = threadIdx.x % 4 * 2;
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](unsigned i) -> u32 {
      return emulator::published<Row>(matrix * 8 + (transposed ? i : group))
          .at[transposed ? group : i];
    };
    to[matrix] = element(pair) | element(pair + 1) << 16;
  }
}

template <int bytes = 16>
void copy_async(void* shared, const void* global, bool exists = true) {
  if ((u64(shared) | u64(global)) % bytes != 0) __builtin_trap();
  memset(shared, 0xff, bytes);
  emulator::copies[threadIdx.x].push_back(
      {shared, exists ? global : nullptr, bytes, emulator::groups[threadIdx.x]});
}

inline void commit_copies() { ++emulator::groups[threadIdx.x]; }

template <int pending = 0>
void wait_copies() {
  std::erase_if(emulator::copies[threadIdx.x], [](const emulator::Copy& copy) {
    if (copy.group >= emulator::groups[threadIdx.x] - pending) return false;
    copy.from ? memcpy(copy.to, copy.from, copy.bytes) : memset(copy.to, 0, copy.bytes);
    return true;
  });
}

template <class T>
u32 rounded_pair(f32 low, f32 high) {
  const auto rounded = [](f32 x) -> u32 { return x != x ? 0x7fff : op::convert<T>(x).bits; };
  return rounded(low) | rounded(high) << 16;
}

}  // namespace outlive::generated::mma
