#include "autodiff/sums.hpp"

#include "math/tensor_core.hpp"

// Without this, x86 calls a function for each fused multiply-add. The bits are the same.
// The loader runs the code that picks a clone before ThreadSanitizer has started, which crashes.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define OUTLIVE_WITH_FMA [[gnu::target_clones("fma", "default")]]
#else
#define OUTLIVE_WITH_FMA
#endif

namespace outlive::detail {
namespace {

template <class T>
[[gnu::always_inline]] inline void multiply(const T* a, const T* b, T* c, std::int64_t m,
                                            std::int64_t k, std::int64_t n) {
  std::vector<T> chains(n);
  for (std::int64_t row = 0; row < m; ++row) {
    for (std::int64_t first = 0; first < k; first += chain_length) {
      std::ranges::fill(chains, 0);
      for (std::int64_t i = first; i < std::min(k, first + chain_length); ++i) {
        for (std::int64_t j = 0; j < n; ++j)
          chains[j] = math::fma(a[row * k + i], b[i * n + j], chains[j]);
      }
      for (std::int64_t j = 0; j < n; ++j) c[row * n + j] += chains[j];
    }
  }
}

OUTLIVE_WITH_FMA void multiply_floats(const float* a, const float* b, float* c, std::int64_t m,
                                      std::int64_t k, std::int64_t n) {
  multiply(a, b, c, m, k, n);
}

OUTLIVE_WITH_FMA void multiply_doubles(const double* a, const double* b, double* c, std::int64_t m,
                                       std::int64_t k, std::int64_t n) {
  multiply(a, b, c, m, k, n);
}

void multiply_as_tensor_cores(DType dtype, const float* a, const float* b, float* c, std::int64_t m,
                              std::int64_t k, std::int64_t n) {
  constexpr std::int64_t chain = math::tensor_chain_length;
  const int least = math::least_exponent(static_cast<math::Type>(dtype));
  for (std::int64_t i = 0; i < m * n; ++i) {
    for (std::int64_t first = 0; first < k; first += chain) {
      c[i] += math::add_tensor_chain(
          0, static_cast<int>(std::min(chain, k - first)), least,
          [&](int term) { return a[i / n * k + first + term]; },
          [&](int term) { return b[(first + term) * n + i % n]; });
    }
  }
}

}  // namespace

Tensor identity_of(Primitive combine, DType dtype) {
  // A cast saturates, so for integers an infinity is an end of the range.
  const double lowest = dtype == DType::boolean ? 0 : -math::infinity<double>();
  return Tensor(combine == Primitive::add        ? -0.0
                : combine == Primitive::multiply ? 1
                : combine == Primitive::maximum  ? lowest
                                                 : math::infinity<double>())
      .cast(dtype);
}

Tensor reduce_rows(const Type& result, const Tensor& rows, Primitive combine) {
  return in_numbers(rows.dtype(), [&]<class T>(T) {
    std::vector<T> terms = widen<T>(rows);
    std::vector<T> values(count_of(result.shape));
    const std::size_t length = values.empty() ? 0 : terms.size() / values.size();
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = pairwise(std::span(terms).subspan(i * length, length),
                           [&](T a, T b) { return combined(combine, a, b); });
    }
    return narrow(result, std::move(values));
  });
}

void multiply_matrices(Summing summing, const float* a, const float* b, float* c, std::int64_t m,
                       std::int64_t k, std::int64_t n) {
  if (sums_as_tensor_cores(summing.numerics, summing.dtype))
    return multiply_as_tensor_cores(summing.dtype, a, b, c, m, k, n);
  multiply_floats(a, b, c, m, k, n);
}

void multiply_matrices(Summing /*summing*/, const double* a, const double* b, double* c,
                       std::int64_t m, std::int64_t k, std::int64_t n) {
  multiply_doubles(a, b, c, m, k, n);
}

}  // namespace outlive::detail
