#pragma once

// How the threads of a generated kernel work together. Every tree here is that of `pairwise`.

#include "codegen/kernels/elements.cuh"

namespace outlive::generated {

template <class T, int count>
struct alignas(sizeof(T) * count < 16 ? sizeof(T) * count : 16) Pack {
  T at[count];
};

// Through words, so that it is one instruction whatever the elements are.
template <int bytes>
struct alignas(bytes < 16 ? bytes : 16) Words {
  u32 at[bytes / 4];
};

template <int bytes>
INLINE Words<bytes> load_words(const void* from) {
  return *static_cast<const Words<bytes>*>(from);
}

template <int count, class T>
INLINE Pack<T, count> unpacked(const Words<sizeof(T) * count>& words) {
  if constexpr (is<T, bf16>) {
    // In this form the compiler widens either half of a word with one instruction.
    Pack<T, count> halves;
#pragma unroll
    for (int i = 0; i < count; ++i)
      halves.at[i].bits = static_cast<unsigned short>(words.at[i / 2] >> (i % 2 * 16));
    return halves;
  } else {
    return math::bit_cast<Pack<T, count>>(words);
  }
}

template <int count, class T>
INLINE Pack<T, count> load(const T* from) {
  if constexpr (sizeof(T) < 4 && sizeof(T) * count >= 4) {
    return unpacked<count, T>(load_words<sizeof(T) * count>(from));
  } else {
    return *reinterpret_cast<const Pack<T, count>*>(from);
  }
}

template <int count, class T>
INLINE void store(T* to, const Pack<T, count>& values) {
  if constexpr (sizeof(T) < 4 && sizeof(T) * count >= 4) {
    using Whole = Words<sizeof(T) * count>;
    *reinterpret_cast<Whole*>(to) = math::bit_cast<Whole>(values);
  } else {
    *reinterpret_cast<Pack<T, count>*>(to) = values;
  }
}

// Two numbers, rounded to the nearest T, as a word.
template <class T>
INLINE u32 rounded_pair(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 word;
  if constexpr (is<T, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  }
  return word;
#else
  return op::convert<T>(low).bits | u32(op::convert<T>(high).bits) << 16;
#endif
}

// Of a `rounded_pair`.
template <class T>
INLINE u32 canonical_pair(u32 word) {
#if __CUDA_ARCH__ >= 900
  // Rounding makes 0x7fff of each NaN, and every number is a lesser integer than the canonical one.
  asm("min.s16x2 %0, %0, %1;" : "+r"(word) : "r"(is<T, f16> ? 0x7e007e00 : 0x7fc07fc0));
  return word;
#else
  using Half = unsigned short;
  return canonical(T{Half(word)}).bits | u32(canonical(T{Half(word >> 16)}).bits) << 16;
#endif
}

// Rounds an even count of numbers to 16 bits, two at a time.
template <int count, bool one_nan, class T>
INLINE void store_rounded(T* to, const Pack<f32, count>& values) {
  Words<2 * count> words;
#pragma unroll
  for (int i = 0; i < count / 2; ++i) {
    const u32 word = rounded_pair<T>(values.at[2 * i], values.at[2 * i + 1]);
    words.at[i] = one_nan ? canonical_pair<T>(word) : word;
  }
  *reinterpret_cast<Words<2 * count>*>(to) = words;
}

// 1/2 + tanh(u) / 2 for the u of the tanh-GELU, as 1 / (1 + exp(-2 u)), in which nothing cancels.
INLINE f32 gelu_share(f32 x) {
  const f32 exponent = x * math::fma(x * x, -0.1029432396F, -2.302208198F);
#ifdef __CUDACC_RTC__
  f32 share;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(exponent));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(share + 1));
  return share;
#else
  return 1 / (1 + __builtin_exp2f(exponent));
#endif
}

INLINE f32 gelu_tanh(f32 x) { return x * gelu_share(x); }

INLINE f32 gelu_tanh_slope(f32 x) {
  const f32 share = gelu_share(x);
  const f32 rise = math::fma(x * x, 0.2140644488F, 1.595769122F);  // The slope of 2 u.
  return math::fma(x * math::fma(-share, share, share), rise, share);
}

// Starts to copy 16 bytes into shared memory. This thread may read them after `await_stashes`.
INLINE void stash(void* shared, const void* global) {
#ifdef __CUDACC_RTC__
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(u32(__cvta_generic_to_shared(shared))),
      "l"(__cvta_generic_to_global(global))
      : "memory");
#else
  __builtin_memcpy(shared, global, 16);
#endif
}

INLINE void await_stashes() {
#ifdef __CUDACC_RTC__
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Over each aligned run of `width` threads, all of which get the result.
template <int width, class Combine, class T>
INLINE T across_warp(Combine combine, T x) {
#pragma unroll
  for (int step = 1; step < width; step *= 2) x = combine(x, T(__shfl_xor_sync(~0U, +x, step)));
  return x;
}

template <int count, int stride, class Combine, class T>
INLINE T tree(Combine combine, const T* terms) {
  if constexpr (count == 1) {
    return terms[0];
  } else {
    constexpr int half = count > 16 ? 16 : count > 8 ? 8 : count > 4 ? 4 : count > 2 ? 2 : 1;
    return combine(tree<half, stride>(combine, terms),
                   tree<count - half, stride>(combine, terms + half * stride));
  }
}

// Each warp posts its result; after a barrier, each thread gets that of its team.
template <class T>
INLINE void post(char* slots, T x) {
  if (threadIdx.x % 32 == 0) reinterpret_cast<T*>(slots)[threadIdx.x / 32] = x;
}

template <int warps, class Combine, class T>
INLINE T across_team(Combine combine, const char* slots, T identity) {
  const T* posted = reinterpret_cast<const T*>(slots) + threadIdx.x / (32 * warps) * warps;
  if constexpr (warps <= 8) {
    return tree<warps, 1>(combine, posted);
  } else {
    return across_warp<32>(combine, threadIdx.x % 32 < warps ? posted[threadIdx.x % 32] : identity);
  }
}

// Combines `count` terms as they come, like a binary counter; or with a count of 0, any number in
// their order.
template <class T, int count>
struct Running {
  static constexpr int top = count >= 32 ? 5 : count >= 16 ? 4 : count >= 8 ? 3 : count / 2;

  template <class Combine>
  INLINE void take(Combine combine, int turn, T x) {
    if constexpr (count == 0) {
      subtrees[0] = turn == 0 ? x : combine(subtrees[0], x);
    } else {
      bool carries = true;
#pragma unroll
      for (int level = 0; level <= top; ++level) {
        if (carries && (turn >> level & 1) != 0) {
          x = combine(subtrees[level], x);
        } else if (carries) {
          subtrees[level] = x;
          carries = false;
        }
      }
    }
  }

  INLINE T result() const { return subtrees[top]; }

  T subtrees[top + 1];
};

// Lays the teams' results out as rows, for `across_teams`.
template <int team, int lanes, int trips, class T, int count>
INLINE void post_columns(char* shared, const Running<T, count>* running) {
  T* mine = reinterpret_cast<T*>(shared) + threadIdx.x / team * team * lanes * trips +
            threadIdx.x % team * lanes;
  __syncthreads();
#pragma unroll
  for (int trip = 0; trip < trips; ++trip) {
    Pack<T, lanes> results;
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane)
      results.at[lane] = running[trip * lanes + lane].result();
    store<lanes>(mine + trip * team * lanes, results);
  }
  __syncthreads();
}

template <class T, int teams, int span, class Combine>
INLINE T across_teams(Combine combine, const char* shared, int column) {
  return tree<teams, span>(combine, reinterpret_cast<const T*>(shared) + column);
}

}  // namespace outlive::generated
