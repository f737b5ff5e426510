#pragma once

// The loops that generated kernels share on the CPU.

#include "codegen/kernels/elements.cuh"

// Clang's pragma for this would also let it reorder floating-point sums.
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace outlive::generated {

template <int count, class Combine, class T>
inline T pairwise(Combine combine, const T* terms) {
  if constexpr (count == 1) {
    return terms[0];
  } else {
    alignas(64) T next[(count + 1) / 2];
    for (int i = 0; i < count / 2; ++i) next[i] = combine(terms[2 * i], terms[2 * i + 1]);
    if (count % 2 != 0) next[count / 2] = terms[count - 1];
    return pairwise<(count + 1) / 2>(combine, next);
  }
}

// The same for a count that is given at run time. It spoils `terms`.
template <class Combine, class T>
inline T pairwise(Combine combine, T* terms, int count) {
  for (; count > 1; count -= count / 2) {
    for (int i = 0; i < count / 2; ++i) terms[i] = combine(terms[2 * i], terms[2 * i + 1]);
    if (count % 2 != 0) terms[count / 2] = terms[count - 1];
  }
  return terms[0];
}

// The same for each column of `rows` rows, into the first.
template <int columns, class Combine, class T>
inline void fold_rows(Combine combine, T* terms, int rows) {
  for (int step = 1; step < rows; step *= 2) {
    for (int row = 0; row + step < rows; row += 2 * step) {
      T* into = terms + row * columns;
      INDEPENDENT
      for (int i = 0; i < columns; ++i) into[i] = combine(into[i], into[step * columns + i]);
    }
  }
}

}  // namespace outlive::generated
