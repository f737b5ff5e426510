#include "backend/cpu/matrix_vector.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <vector>

#include "backend/cpu/blas_loops.hpp"
#include "backend/cpu/parallel.hpp"
#include "command/blas.hpp"
#include "core/type.hpp"

// The loader runs the code that picks a clone before ThreadSanitizer has started, which crashes.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define OUTLIVE_WITH_WIDE_VECTORS [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define OUTLIVE_WITH_WIDE_VECTORS
#endif

namespace outlive::detail::cpu {
namespace {

// A loop over so many neighbours becomes a few vectors, which stay in registers.
constexpr std::int64_t sum_lanes = 32;

// One core fills its share of the memory's bandwidth only with several long runs at once. So it
// takes a line from each of so many parts of its lines, and asks for each so many bytes early.
constexpr std::int64_t lines_at_once = 4;
constexpr std::int64_t prefetch_bytes = 2048;
constexpr std::int64_t cache_line_bytes = 64;

// Where the terms of a sum lie a line apart, a task adds up part of a band of lines.
constexpr std::int64_t most_bands = 16;
constexpr std::int64_t least_band_lines = 64;
constexpr std::int64_t band_width = 8192;

// These have no branch, unlike the conversions of `math`, so that the loops are vectorised.
template <class T>
[[gnu::always_inline]] inline auto summand(T x) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return std::bit_cast<float>(std::uint32_t{x.bits} << 16);
  } else if constexpr (std::is_same_v<T, Float16>) {
    const std::int32_t size = x.bits & 0x7fff;
    const std::int32_t normal = (size << 13) + (size >= 0x7c00 ? 224 << 23 : 112 << 23);
    const auto tiny = std::bit_cast<std::int32_t>(static_cast<float>(size) * 0x1p-24F);
    const std::int32_t is_tiny = size < 0x400 ? -1 : 0;
    return std::bit_cast<float>((tiny & is_tiny) | (normal & ~is_tiny) | (x.bits & 0x8000) << 16);
  } else {
    return x;
  }
}

template <class T>
using SumOf = decltype(summand(T()));

// Some lines of a matrix, each of whose elements are neighbours.
struct Lines {
  const char* first;
  std::int64_t stride;
  std::int64_t count;
  std::int64_t length;
};

// The element that a lane has, of `sum_lanes` neighbours. Each half of a word of bf16 becomes a
// float in its own lane, so that nothing is shuffled.
template <class T>
constexpr std::int64_t element_in(std::int64_t lane) {
  constexpr std::int64_t half = sum_lanes / 2;
  return std::is_same_v<T, BFloat16> ? lane % half * 2 + lane / half : lane;
}

// The element of a line that is the `at`th, if each of its whole runs is in the order of the lanes.
template <class T>
std::int64_t place_of(std::int64_t at, std::int64_t length) {
  const std::int64_t lane = at % sum_lanes;
  return at - lane + (at - lane + sum_lanes <= length ? element_in<T>(lane) : lane);
}

// Calls `visit(lane, summand)` for a run of `sum_lanes` neighbours.
template <class T>
[[gnu::always_inline]] inline void for_each_lane(const T* run, const auto& visit) {
  const auto ahead = reinterpret_cast<std::uintptr_t>(run) + prefetch_bytes;
#pragma GCC unroll 4
  for (std::size_t at = 0; at < sum_lanes * sizeof(T); at += cache_line_bytes)
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + at));
  if constexpr (std::is_same_v<T, BFloat16>) {
#pragma GCC unroll 2
    for (std::int64_t i = 0; i < sum_lanes / 2; ++i) {
      const auto pair = math::read<std::uint32_t>(run + 2 * i);
      visit(i, std::bit_cast<float>(pair << 16));
      visit(sum_lanes / 2 + i, std::bit_cast<float>(pair & 0xffff0000));
    }
  } else {
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < sum_lanes; ++i) visit(i, summand(run[i]));
  }
}

// Each of `count` lines, which are `apart` lines apart, times `x` into one of the `sums`.
template <std::int64_t count, class T>
[[gnu::always_inline]] inline void sum_along(const Lines& lines, const T* terms, std::int64_t apart,
                                             const SumOf<T>* x, SumOf<T>* sums) {
  std::array<std::array<SumOf<T>, sum_lanes>, count> parts{};
  const std::int64_t whole = lines.length - lines.length % sum_lanes;
  for (std::int64_t at = 0; at < whole; at += sum_lanes) {
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) {
      for_each_lane(terms + i * apart * lines.stride + at,
                    [&](std::int64_t lane, auto term) { parts[i][lane] += term * x[at + lane]; });
    }
  }
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < count; ++i) {
    SumOf<T> sum = std::reduce(parts[i].begin(), parts[i].end());
    for (std::int64_t at = whole; at < lines.length; ++at)
      sum += summand(terms[i * apart * lines.stride + at]) * x[at];
    sums[i * apart] = sum;
  }
}

// Each of such lines times its element of `x`, added to all the `sums`.
template <std::int64_t count, class T>
[[gnu::always_inline]] inline void sum_across(const Lines& lines, const T* terms,
                                              std::int64_t apart, const SumOf<T>* x,
                                              SumOf<T>* __restrict sums) {
  std::int64_t at = 0;
  for (; at + sum_lanes <= lines.length; at += sum_lanes) {
    std::array<SumOf<T>, sum_lanes> parts{};
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < count; ++i) {
      const SumOf<T> factor = x[i * apart];
      for_each_lane(terms + i * apart * lines.stride + at,
                    [&](std::int64_t lane, auto term) { parts[lane] += term * factor; });
    }
#pragma GCC unroll 8
    for (std::int64_t lane = 0; lane < sum_lanes; ++lane) sums[at + lane] += parts[lane];
  }
  for (; at < lines.length; ++at) {
    for (std::int64_t i = 0; i < count; ++i)
      sums[at] += summand(terms[i * apart * lines.stride + at]) * x[i * apart];
  }
}

// Whichever of `x` and `sums` is as long as a line is in the order of the lanes.
template <class T>
[[gnu::always_inline]] inline void sum_as(bool along, const Lines& lines, const void* factors,
                                          void* results) {
  const auto* x = static_cast<const SumOf<T>*>(factors);
  auto* sums = static_cast<SumOf<T>*>(results);
  const T* first = reinterpret_cast<const T*>(lines.first);
  const std::int64_t apart = lines.count / lines_at_once;
  for (std::int64_t line = 0; line < apart; ++line) {
    const T* terms = first + line * lines.stride;
    along ? sum_along<lines_at_once>(lines, terms, apart, x, sums + line)
          : sum_across<lines_at_once>(lines, terms, apart, x + line, sums);
  }
  for (std::int64_t line = apart * lines_at_once; line < lines.count; ++line) {
    const T* terms = first + line * lines.stride;
    along ? sum_along<1>(lines, terms, 0, x, sums + line)
          : sum_across<1>(lines, terms, 0, x + line, sums);
  }
}

// Clang clones no template, so this one function holds them all.
OUTLIVE_WITH_WIDE_VECTORS void sum_lines(DType dtype, bool along, const Lines& lines, const void* x,
                                         void* sums) {
  switch (dtype) {
    case DType::f64: return sum_as<double>(along, lines, x, sums);
    case DType::f32: return sum_as<float>(along, lines, x, sums);
    case DType::f16: return sum_as<Float16>(along, lines, x, sums);
    default: return sum_as<BFloat16>(along, lines, x, sums);
  }
}

// The sums of `matrix` times `x`, whose terms lie `along` its lines or else across them.
template <class T>
std::vector<SumOf<T>> sums_of(bool along, const Lines& matrix, const std::vector<SumOf<T>>& x) {
  const auto part = [&](std::int64_t line, std::int64_t count, std::int64_t at,
                        std::int64_t length) {
    return Lines{matrix.first + (line * matrix.stride + at) * sizeof(T), matrix.stride,
                 std::min(count, matrix.count - line), std::min(length, matrix.length - at)};
  };
  if (along) {
    std::vector<SumOf<T>> sums(matrix.count);
    parallel_for(matrix.count, matrix.length, [&](std::int64_t first, std::int64_t last) {
      sum_lines(dtype_of<T>, true, part(first, last - first, 0, matrix.length), x.data(),
                &sums[first]);
    });
    return sums;
  }

  const std::int64_t width = matrix.length;
  const std::int64_t band_lines = std::max(least_band_lines, (matrix.count - 1) / most_bands + 1);
  const std::int64_t bands = (matrix.count - 1) / band_lines + 1;
  const std::int64_t across = (width - 1) / band_width + 1;
  const std::int64_t cost = std::min(band_lines, matrix.count) * std::min(band_width, width);
  std::vector<SumOf<T>> sums(bands * width);
  parallel_for(bands * across, cost, [&](std::int64_t first, std::int64_t last) {
    for (; first < last; ++first) {
      const std::int64_t band = first / across;
      const std::int64_t at = first % across * band_width;
      sum_lines(dtype_of<T>, false, part(band * band_lines, band_lines, at, band_width),
                &x[band * band_lines], &sums[band * width + at]);
    }
  });
  const std::vector<SumOf<T>> ones(bands, 1);
  std::vector<SumOf<T>> totals(width);
  sum_lines(dtype_of<SumOf<T>>, false,
            {reinterpret_cast<const char*>(sums.data()), width, bands, width}, ones.data(),
            totals.data());
  return totals;
}

template <class T>
void multiply_as(const BlasProduct& product, SumOf<T> alpha, SumOf<T> beta) {
  // BLAS's matrices are column-major. A result of one row is the transposed product's one column.
  const bool column = product.n == 1;
  const BlasMatrix& matrix = column ? product.a : product.b;
  const BlasMatrix& vector = column ? product.b : product.a;
  const bool along = matrix.transposed == column;
  const std::int64_t count = column ? product.m : product.n;
  const std::int64_t x_step = vector.transposed == column ? vector.leading : 1;
  const std::int64_t y_step = column ? 1 : product.c.leading;

  std::vector<SumOf<T>> x(product.k);
  for (std::int64_t member = 0; member < product.batch; ++member) {
    const auto start = [&](const BlasMatrix& of) {
      return reinterpret_cast<T*>(of.data) + member * of.batch_stride;
    };
    for (std::int64_t i = 0; i < product.k; ++i)
      x[i] = summand(start(vector)[(along ? place_of<T>(i, product.k) : i) * x_step]);
    const Lines lines{reinterpret_cast<const char*>(start(matrix)), matrix.leading,
                      along ? count : product.k, along ? product.k : count};
    const std::vector<SumOf<T>> sums = sums_of<T>(along, lines, x);
    for (std::int64_t i = 0; i < count; ++i) {
      T& y = start(product.c)[(along ? i : place_of<T>(i, count)) * y_step];
      y = T(beta == 0 ? alpha * sums[i] : alpha * sums[i] + beta * summand(y));
    }
  }
}

}  // namespace

bool multiply_by_vector(const blas::Gemm& command) {
  if (!is_float(command.a.dtype()) || command.c.dtype() != command.a.dtype()) return false;
  const BlasProduct product(command);
  const auto alpha = value_of(command.alpha).to<double>();
  const auto beta = value_of(command.beta).to<double>();
  if (std::min(product.m, product.n) != 1 || product.k == 0 || alpha == 0) return false;
  const auto as = [&]<class T>(T /*type*/) {
    multiply_as<T>(product, static_cast<SumOf<T>>(alpha), static_cast<SumOf<T>>(beta));
    return true;
  };
  switch (command.a.dtype()) {
    case DType::f64: return as(double());
    case DType::f32: return as(float());
    case DType::f16: return as(Float16());
    default: return as(BFloat16());
  }
}

}  // namespace outlive::detail::cpu
