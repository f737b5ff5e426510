#include "autodiff/sums.hpp"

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

}  // namespace

void multiply_matrices(const float* a, const float* b, float* c, std::int64_t m, std::int64_t k,
                       std::int64_t n) {
  multiply_floats(a, b, c, m, k, n);
}

void multiply_matrices(const double* a, const double* b, double* c, std::int64_t m, std::int64_t k,
                       std::int64_t n) {
  multiply_doubles(a, b, c, m, k, n);
}

}  // namespace outlive::detail
