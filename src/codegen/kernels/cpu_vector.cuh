#pragma once

// The widest vectors that the CPU has, by the vector extensions of GCC and Clang.

#include "codegen/kernels/cpu.cuh"

namespace outlive::generated {

#ifdef __AVX512F__
constexpr int vector_bytes = 64;
#elif defined(__FMA__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

template <class T>
using Vector [[gnu::vector_size(vector_bytes), gnu::may_alias]] = T;

template <class T>
constexpr int lanes_of = vector_bytes / sizeof(T);

// How many groups of `size` hold `count` things.
constexpr int groups_of(int size, int count) { return (count + size - 1) / size; }

// The vector that starts at an aligned number.
template <class T>
INLINE Vector<T>& vector_at(T* first) {
  return *reinterpret_cast<Vector<T>*>(first);
}
template <class T>
INLINE const Vector<T>& vector_at(const T* first) {
  return *reinterpret_cast<const Vector<T>*>(first);
}

template <class Lanes>
INLINE Lanes greater_lanes(Lanes a, Lanes b) {
  return a > b ? a : b;
}

template <class T, class Lanes>
INLINE Lanes fused(T a, Lanes b, Lanes c) {
  const Lanes all = a - Lanes{};
#if __has_builtin(__builtin_elementwise_fma)
  return __builtin_elementwise_fma(all, b, c);  // Clang is dropping the builtins below for this.
#elif defined(__AVX512F__)
  if constexpr (is<T, f32>) return __builtin_ia32_vfmaddps512_mask(all, b, c, -1, 4);
  if constexpr (is<T, f64>) return __builtin_ia32_vfmaddpd512_mask(all, b, c, -1, 4);
#elif defined(__FMA__)
  if constexpr (is<T, f32>) return __builtin_ia32_vfmaddps256(all, b, c);
  if constexpr (is<T, f64>) return __builtin_ia32_vfmaddpd256(all, b, c);
#else
  for (unsigned i = 0; i < vector_bytes / sizeof(T); ++i) c[i] = math::fma(all[i], b[i], c[i]);
  return c;
#endif
}

// Takes from `a` and `b` in turn: their even groups of `size` lanes, or their odd ones.
template <int size, bool odd, int... lane, class Lanes>
INLINE Lanes alternate(Lanes a, Lanes b) {
  if constexpr (sizeof...(lane) < sizeof(Lanes) / sizeof(a[0])) {
    return alternate<size, odd, lane..., sizeof...(lane)>(a, b);
  } else {
    return Lanes{((lane & size) == 0 ? a : b)[odd ? lane | size : lane & ~size]...};
  }
}

// Transposes a square of as many vectors as each has lanes.
template <int size = 1, class Lanes, int count>
INLINE void transpose(Lanes (&square)[count]) {
  if constexpr (size < count) {
#pragma GCC unroll 16
    for (int i = 0; i < count; ++i) {
      if ((i & size) != 0) continue;
      const Lanes even = alternate<size, false>(square[i], square[i + size]);
      square[i + size] = alternate<size, true>(square[i], square[i + size]);
      square[i] = even;
    }
    transpose<2 * size>(square);
  }
}

// Combines all lanes, in pairs.
template <int size = 1, class Lanes, class Combine>
INLINE auto fold_lanes(Lanes x, const Combine& combine) {
  if constexpr (size < sizeof(Lanes) / sizeof(x[0])) {
    return fold_lanes<2 * size>(combine(x, alternate<size, true>(x, x)), combine);
  } else {
    return x[0];
  }
}

}  // namespace outlive::generated
