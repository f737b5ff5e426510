#pragma once

// What generated kernels compute with, on both backends. OUTLIVE_NUMERICS is 0 for the exact ones,
// 1 for `repeatable` and 2 for `fast`; the CPU has the functions of `exact` in each. A node may be
// computed again in another pass or kernel, so its bits must depend on its operands alone.

#include "math/philox.hpp"
#include "math/primitives.hpp"

#define PRAGMA(text) _Pragma(#text)
#ifdef __CUDACC_RTC__
#define INLINE __device__ __forceinline__
#define UNROLL(count) PRAGMA(unroll count)
#else
#define INLINE inline __attribute__((always_inline))
#define UNROLL(count)
#endif

namespace outlive::generated {

using f64 = double;
using f32 = float;
using i8 = signed char;
using u8 = unsigned char;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

struct f16 {
  unsigned short bits;
};
struct bf16 {
  unsigned short bits;
};

template <class T, class Other>
constexpr bool is = false;
template <class T>
constexpr bool is<T, T> = true;
template <class T>
constexpr bool is_real = is<T, f64> || is<T, f32>;
template <class T>
constexpr bool is_half = is<T, f16> || is<T, bf16>;

template <class T>
constexpr math::Type type_of = is<T, f64>    ? math::Type::f64
                               : is<T, f32>  ? math::Type::f32
                               : is<T, f16>  ? math::Type::f16
                               : is<T, bf16> ? math::Type::bf16
                               : is<T, i8>   ? math::Type::i8
                               : is<T, u8>   ? math::Type::u8
                               : is<T, i32>  ? math::Type::i32
                               : is<T, u32>  ? math::Type::u32
                               : is<T, i64>  ? math::Type::i64
                               : is<T, u64>  ? math::Type::u64
                                             : math::Type::boolean;

template <class T>
INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
INLINE T greater(T a, T b) {
  return b > a ? b : a;
}

template <class Signed, class Unsigned>
INLINE Signed inside(Signed place, Signed extent) {
  return Signed(lesser(Unsigned(place), Unsigned(extent - 1)));
}

INLINE f64 canonical(f64 x) { return x != x ? math::bit_cast<f64>(math::nan_bits) : x; }
INLINE f32 canonical(f32 x) { return x != x ? math::bit_cast<f32>(0x7fc00000U) : x; }
INLINE f16 canonical(f16 x) { return (x.bits & 0x7fff) > 0x7c00 ? f16{0x7e00} : x; }
INLINE bf16 canonical(bf16 x) { return (x.bits & 0x7fff) > 0x7f80 ? bf16{0x7fc0} : x; }

template <class T>
INLINE T draw(u64 seed, u64 offset, u64 at) {
  if constexpr (is<T, f32>) {
    return f32(math::philox_word(seed, offset + at) >> 8) * 0x1p-24F;
  } else {
    const u64 high = math::philox_word(seed, offset + 2 * at + 1);
    return f64((high << 32 | math::philox_word(seed, offset + 2 * at)) >> 11) * 0x1p-53;
  }
}

// Of `count` keys in rising order.
INLINE i64 count_below(const i64* keys, i64 count, i64 key) {
  i64 below = 0;
  for (; count > 1; count -= count / 2) below += keys[below + count / 2 - 1] < key ? count / 2 : 0;
  return below + (keys[below] < key ? 1 : 0);
}

// Where a key belongs, once each `fan` sorted runs of its batch of distinct keys are one.
template <i64 run, i64 fan>
INLINE i64 merged_place(const i64* keys, i64 batch, i64 at) {
  const i64 first = at - at % batch % (run * fan);
  const i64 count = lesser(run * fan, batch - first % batch);
  i64 place = first;
  UNROLL(16)
  for (i64 other = 0; other < count; other += run)
    place += count_below(keys + first + other, batch % run == 0 ? run : lesser(run, count - other),
                         keys[at]);
  return place;
}

namespace op {

#define OUTLIVE_USING(name, ...) using math::op::name;
OUTLIVE_PRIMITIVES(OUTLIVE_USING)
#undef OUTLIVE_USING

// These are chosen over the templates.
#ifdef __CUDACC_RTC__
INLINE f32 abs(f32 x) { return ::fabsf(x); }
INLINE bool maximum(bool a, bool b) { return a | b; }
INLINE bool minimum(bool a, bool b) { return a & b; }
#if __CUDA_ARCH__ >= 800
INLINE f32 maximum(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif
#if OUTLIVE_NUMERICS > 0
INLINE f32 log(f32 x) { return ::logf(x); }
INLINE f32 erf(f32 x) { return ::erff(x); }
INLINE f64 power(f64 a, f64 b) { return ::pow(a, b); }
#endif
#if OUTLIVE_NUMERICS == 1
INLINE f32 exp(f32 x) { return ::expf(x); }
INLINE f32 tanh(f32 x) { return ::tanhf(x); }
#elif OUTLIVE_NUMERICS == 2
INLINE f32 exp(f32 x) { return __expf(x); }
INLINE f32 divide(f32 a, f32 b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE f32 tanh(f32 x) {
  f32 power;
  f32 share;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 2.885390082F));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(share) : "f"(power + 1));
  return math::fma(-2.0F, share, 1.0F);
}
#endif
#endif

INLINE bf16 to_bf16(f32 x) {
#if __CUDA_ARCH__ >= 800 && defined(OUTLIVE_HALVES_IN_WORDS)
  // The assembler joins two of these into the instruction for a pair, if they share a word.
  unsigned short half;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(x));
  return {half};
#else
#if __CUDA_ARCH__ >= 800
  // The instruction for a pair is the faster.
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(x), "f"(0.0F));
#else
  const u32 bits = math::bit_cast<u32>(x);
  const u32 pair = x != x ? 0x7fc00000U : bits + 0x7fff + (bits >> 16 & 1);
#endif
  return {static_cast<unsigned short>(pair >> 16)};
#endif
}

#ifndef __CUDACC_RTC__
// These give the bits of math/convert.hpp, in a form that a compiler can vectorise.
INLINE f32 from_f16(f16 x) {
  const i32 size = x.bits & 0x7fff;
  const u32 normal = (size << 13) + ((size >= 0x7c00 ? 255 - 31 : 127 - 15) << 23);
  const u32 wide = size < 0x400 ? math::bit_cast<u32>(f32(size) * 0x1p-24F) : normal;
  return math::bit_cast<f32>(size > 0x7c00 ? 0x7fc00000U : wide | u32(x.bits & 0x8000) << 16);
}

INLINE f16 to_f16(f32 x) {
  const u32 bits = math::bit_cast<u32>(x);
  const i32 size = i32(bits & 0x7fffffff);
  // The last place of a half is that of the subnormals, so this sum rounds to one of them.
  const i32 subnormal = math::bit_cast<i32>(math::bit_cast<f32>(size) + 0.5F) & 0x7ff;
  const i32 normal = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const u32 narrow = size < (127 - 14) << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
  return {static_cast<unsigned short>(size > 0x7f800000 ? 0x7e00 : narrow | (bits >> 16 & 0x8000))};
}
#endif

template <class To, class From>
INLINE To convert(From x) {
  if constexpr (is<From, bf16> && is<To, f32>) {
#if defined(__CUDACC_RTC__) && defined(OUTLIVE_HALVES_IN_WORDS)
    // From the high half of a word this is one instruction, where a shift would be two.
    f32 wide;
    asm("mov.b32 %0, {0, %1};" : "=f"(wide) : "h"(x.bits));
    return wide;
#else
    return math::bit_cast<f32>(u32(x.bits) << 16);
#endif
  } else if constexpr (is<From, f32> && is<To, bf16>) {
    return to_bf16(x);
#ifdef __CUDACC_RTC__
  } else if constexpr (is<From, f16> && is<To, f32>) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
  } else if constexpr (is<From, f32> && is<To, f16>) {
    f16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
    return narrow;
#else
  } else if constexpr (is<From, f16> && is<To, f32>) {
    return from_f16(x);
  } else if constexpr (is<From, f32> && is<To, f16>) {
    return to_f16(x);
#endif
  } else if constexpr (!is_half<From> && !is_half<To> &&
                       (!is_real<From> || is_real<To> || is<To, bool>)) {
    return To(x);
  } else {
    To converted;
    math::store(type_of<To>, &converted, math::load(type_of<From>, &x));
    return converted;
  }
}

// A float, in the type that it is computed in.
template <class T>
INLINE auto widened(T x) {
  if constexpr (is_half<T>) {
    return convert<f32>(x);
  } else {
    return x;
  }
}

// A 16-bit float is the low half of a 32-bit integer.
template <class To, class From>
INLINE To bitcast(From x) {
  if constexpr (is_half<From>) {
    return To(x.bits);
  } else if constexpr (is_half<To>) {
    return {static_cast<unsigned short>(x)};
  } else {
    return math::bit_cast<To>(x);
  }
}

}  // namespace op

// The same as objects.
namespace combine {

#define OUTLIVE_COMBINING(name)           \
  struct name {                           \
    template <class T>                    \
    INLINE T operator()(T a, T b) const { \
      return op::name(a, b);              \
    }                                     \
  };
OUTLIVE_COMBINING(add)
OUTLIVE_COMBINING(multiply)
OUTLIVE_COMBINING(maximum)
OUTLIVE_COMBINING(minimum)
#undef OUTLIVE_COMBINING

}  // namespace combine
}  // namespace outlive::generated
