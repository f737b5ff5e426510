#pragma once

// One tile of a product, in ordinary arithmetic. Each result is a chain in one thread's register,
// in the order of the terms.

#include "codegen/kernels/gpu.cuh"
#include "math/tensor_core.hpp"

namespace outlive::generated {

// `extent` rows of a, or columns of b, for `step` terms; a thread computes with `each` of them.
// They lie in shared memory as they do in global memory, so nothing is transposed on the way.
template <class Element, int extent, int each, int step, int lanes, bool along_k, int threads>
struct OperandTile {
  using T = Element;
  static constexpr int share = each;
  static constexpr int terms = step;
  static constexpr int sharers = extent / each;
  static constexpr int run = each < 4 ? each : 4;
  static constexpr int pitch = along_k ? step + 4 : extent;  // The gap spreads rows over the banks.
  static constexpr int size = extent * (step + 4);
  static constexpr int width = (along_k ? step : extent) / lanes;
  static constexpr int packs = extent * step / lanes;
  static constexpr int turns = (packs + threads - 1) / threads;

  // A thread has runs of neighbours, and the next thread has the runs beside them.
  static INLINE int position(int thread, int i) {
    return (i / run * sharers + thread) * run + i % run;
  }

  // Along k, neighbouring threads read neighbouring rows.
  static INLINE int row_of(int place) { return place % run * (extent / run) + place / run; }

  template <class Fetch>
  INLINE void fetch(const Fetch& from, int turn) {
#pragma unroll
    for (int i = 0; i < turns; ++i) {
      const unsigned pack =
          lesser<unsigned>(threadIdx.x + i * threads, packs % threads == 0 ? ~0U : packs - 1);
      if constexpr (along_k) {
        from(pack / width, turn * width + pack % width, held[i].at);
      } else {
        from(pack % width, turn * step + pack / width, held[i].at);
      }
    }
  }

  INLINE void put(T* tile) const {
#pragma unroll
    for (int i = 0; i < turns; ++i) {
      const unsigned pack = threadIdx.x + i * threads;
      if (packs % threads == 0 || pack < packs)
        store<lanes>(
            tile + (along_k ? row_of(pack / width) : pack / width) * pitch + pack % width * lanes,
            held[i]);
    }
  }

  // Four terms, from `first` on.
  static INLINE void read(const T* tile, int thread, int first, T (&to)[4][each]) {
    if constexpr (along_k) {
#pragma unroll
      for (int i = 0; i < each; ++i) {
        const auto four =
            load<4>(tile + (i % run * (extent / run) + i / run * sharers + thread) * pitch + first);
#pragma unroll
        for (int term = 0; term < 4; ++term) to[term][i] = four.at[term];
      }
    } else {
#pragma unroll
      for (int term = 0; term < 4; ++term) {
#pragma unroll
        for (int i = 0; i < each; i += run) {
          const auto some = load<run>(tile + (first + term) * pitch + position(thread, i));
#pragma unroll
          for (int j = 0; j < run; ++j) to[term][i + j] = some.at[j];
        }
      }
    }
  }

  Pack<T, lanes> held[turns];
};

// These add the terms that are in shared memory. The first is the sum of `exact`.
template <class A, class B, class T>
INLINE void add_fused(T (&sums)[A::share][B::share], const T* tile_a, int down, const T* tile_b,
                      int across) {
#pragma unroll 8
  for (int first = 0; first < A::terms; first += 4) {
    T left[4][A::share];
    T right[4][B::share];
    A::read(tile_a, down, first, left);
    B::read(tile_b, across, first, right);
#pragma unroll
    for (int i = 0; i < 4 * A::share * B::share; ++i) {
      const int term = i / (A::share * B::share);
      T& sum = sums[i / B::share % A::share][i % B::share];
      sum = math::fma(left[term][i / B::share % A::share], right[term][i % B::share], sum);
    }
  }
}

template <class Factor, class A, class B>
INLINE void add_tensor_runs(f32 (&sums)[A::share][B::share], const f32* tile_a, int down,
                            const f32* tile_b, int across) {
  constexpr int run = math::tensor_run_length;
#pragma unroll 1
  for (int first = 0; first < A::terms; first += run) {
    f32 left[run / 4][4][A::share];
    f32 right[run / 4][4][B::share];
#pragma unroll
    for (int four = 0; four < run / 4; ++four) {
      A::read(tile_a, down, first + 4 * four, left[four]);
      B::read(tile_b, across, first + 4 * four, right[four]);
    }
#pragma unroll
    for (int i = 0; i < A::share * B::share; ++i) {
      f32& sum = sums[i / B::share][i % B::share];
      sum = math::add_tensor_run(
          sum, run, math::least_exponent(type_of<Factor>),
          [&](int term) { return left[term / 4][term % 4][i / B::share]; },
          [&](int term) { return right[term / 4][term % 4][i % B::share]; });
    }
  }
}

// If the factors were of 16 bits before they were fetched, they are summed as by tensor cores.
// Unless `chain` is 0, a chain ends after so many turns.
template <class Factor, class A, class B, int chain, class FetchA, class FetchB, class Finish>
INLINE void multiply(char* shared, int turns, const FetchA& fetch_a, const FetchB& fetch_b,
                     const Finish& finish) {
  using T = typename A::T;
  T* tile_a = reinterpret_cast<T*>(shared);
  T* tile_b = tile_a + A::size;

  // A warp is 4 by 8 threads. Shared memory serves 16 bytes a thread at its full rate only where
  // each shares its address with the next thread, or with the next but one.
  const unsigned lane = threadIdx.x % 32;
  const unsigned warp = threadIdx.x / 32;
  const int down = warp / (B::sharers / 8) * 4 + (lane >> 1 & 1) + (lane >> 3 & 2);
  const int across = warp % (B::sharers / 8) * 8 + (lane & 1) + (lane >> 1 & 6);

  A a;
  B b;
  T sums[A::share][B::share] = {};
  T totals[A::share][B::share] = {};
  a.fetch(fetch_a, 0);
  b.fetch(fetch_b, 0);
#pragma unroll 1
  for (int turn = 0; turn < turns; ++turn) {
    if (turn > 0) __syncthreads();
    a.put(tile_a);
    b.put(tile_b);
    __syncthreads();
    if (turn + 1 < turns) {
      a.fetch(fetch_a, turn + 1);
      b.fetch(fetch_b, turn + 1);
    }
    if constexpr (is_half<Factor>) {
      add_tensor_runs<Factor, A, B>(sums, tile_a, down, tile_b, across);
    } else {
      add_fused<A, B>(sums, tile_a, down, tile_b, across);
    }
    if (chain > 0 && (turn + 1) % (chain > 0 ? chain : 1) == 0) {
#pragma unroll
      for (int i = 0; i < A::share * B::share; ++i) {
        totals[i / B::share][i % B::share] += sums[i / B::share][i % B::share];
        sums[i / B::share][i % B::share] = 0;
      }
    }
  }
#pragma unroll
  for (int i = 0; i < A::share; ++i) {
#pragma unroll
    for (int j = 0; j < B::share; ++j) totals[i][j] += sums[i][j];
    finish(A::position(down, i), across, totals[i]);
  }
}

}  // namespace outlive::generated
