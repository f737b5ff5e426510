#pragma once

// How both backends read and write a sparse matrix. Built by the host compiler and by NVRTC.

#include "core/sparse_places.hpp"
#include "math/multiply_add.hpp"

namespace outlive::detail {

// A dense matrix, or a vector as one column. Strides count elements.
struct Strided {
  void* data = nullptr;
  long long rows = 0;
  long long columns = 0;
  long long row_stride = 0;
  long long column_stride = 0;

  template <class T>
  OUTLIVE_MATH T& at(long long row, long long column = 0) const {
    return static_cast<T*>(data)[row * row_stride + column * column_stride];
  }
};

struct Sparse : Places {
  Strided values{};

  template <class T>
  OUTLIVE_MATH T& first_value(long long entry) const {
    return values.at<T>(source(run(entry)));
  }

  // Visits the entry's values after the first.
  template <class T, class Visit>
  OUTLIVE_MATH void for_each_duplicate(long long entry, const Visit& visit) const {
    if (runs.data == nullptr) return;
    const long long last = runs[entry + 1];
#ifdef __CUDACC_RTC__
#pragma unroll 1  // Duplicates are few, and unrolling costs registers and time to compile.
#endif
    for (long long i = runs[entry] + 1; i < last; ++i) visit(values.at<T>(sources[i]));
  }

  template <class T>
  OUTLIVE_MATH T get(long long entry) const {
    T sum = first_value<T>(entry);
    for_each_duplicate<T>(entry, [&](const T& value) { sum += value; });
    return sum;
  }

  template <class T>
  OUTLIVE_MATH void set(long long entry, T value) const {
    first_value<T>(entry) = value;
    for_each_duplicate<T>(entry, [](T& duplicate) { duplicate = T(); });
  }

  // Zero if it has no entry there.
  template <class T>
  OUTLIVE_MATH T diagonal(long long row) const {
    const long long entry = find(row, row);
    return entry < 0 ? T() : get<T>(entry);
  }
};

// Part of c = alpha a b + beta c: in one row, up to `strip` columns from `first` on, `step` apart.
template <int strip, class T>
OUTLIVE_MATH void multiply_strip(const Sparse& a, const Strided& b, const Strided& c, T alpha,
                                 T beta, long long row, long long first, long long step) {
  T sums[strip] = {};
  const long long last = a.offsets[row + 1];
  for (long long entry = a.offsets[row]; entry < last; ++entry) {
    const T factor = a.get<T>(entry);
    const long long k = a.columns[entry];
    for (int i = 0; i < strip; ++i) {
      if (first + i * step < c.columns)
        sums[i] = math::multiply_add(factor, b.at<T>(k, first + i * step), sums[i]);
    }
  }
  for (int i = 0; i < strip; ++i) {
    if (first + i * step >= c.columns) continue;
    T& element = c.at<T>(row, first + i * step);
    T result = alpha * sums[i];
    if (beta != T()) result += beta * element;
    element = result;
  }
}

// One row of c = a b, by `lanes` threads that `meet()`. Each sum runs along a's row, so its bits do
// not depend on their number.
template <class T, class Meet>
OUTLIVE_MATH void multiply_row(const Sparse& a, const Sparse& b, const Sparse& c, long long row,
                               int lane, int lanes, const Meet& meet) {
  const long long c_first = c.offsets[row];
  const long long c_last = c.offsets[row + 1];
  for (long long k = c_first + lane; k < c_last; k += lanes) c.set(k, T());
  for (long long i = a.offsets[row]; i < a.offsets[row + 1]; ++i) {
    meet();
    const T factor = a.get<T>(i);
    const long long b_last = b.offsets[a.columns[i] + 1];
    long long k = c_first;
    for (long long j = b.offsets[a.columns[i]] + lane; j < b_last; j += lanes) {
      const long long column = b.columns[j];
      k = c.columns.lower_bound(k, c_last, column);
      if (k < c_last && c.columns[k] == column) c.first_value<T>(k) += factor * b.get<T>(j);
    }
  }
}

}  // namespace outlive::detail
