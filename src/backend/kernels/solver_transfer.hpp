#pragma once

// The one pass that takes matrices to a library and back. Built by the host compiler and by NVRTC.

#include "backend/kernels/solver_elements.hpp"

namespace outlive::detail::linalg {

// What is read of a matrix. The rest counts as zero.
enum class Part : unsigned char {
  all,
  lower,
  upper,
  mirrored_lower,  // The upper triangle is the adjoint of the lower.
  none,
  identity,  // Nothing, and the diagonal counts as ones.
};

struct Treatment {
  Part part = Part::all;
  bool real_diagonal = false;
  bool conjugate = false;

  // For each member and row: the row to read in its place, and the row to write.
  const int* from_rows = nullptr;
  const int* to_rows = nullptr;

  // Scales each member by 2 to the power of its exponent times `direction`.
  const int* exponents = nullptr;
  int direction = 1;
};

struct Transfer {
  // Exponents are stored with this added, so that 0 can stand for a matrix of zeros.
  static constexpr int bias = 2048;

  static constexpr int tile = 32;
  static constexpr int threads_per_tile = 128;

  math::Type type = math::Type::f64;
  Strided from{};
  Strided to{};  // Without data, elements are only looked at.
  long long members = 0;
  int rows = 0;
  int columns = 0;
  Treatment how{};

  // A word for each member. With the first, what is not finite is noted and becomes zero. The
  // second gets the exponent of the largest element.
  int* not_finite = nullptr;
  int* largest = nullptr;

  // Tiles suit a GPU if they are mostly full.
  OUTLIVE_MATH bool tiled() const { return rows >= tile / 2 && columns >= tile / 2; }

  OUTLIVE_MATH bool reads(int row, int column) const {
    if (how.part == Part::lower) return row >= column;
    if (how.part == Part::upper) return row <= column;
    return how.part == Part::all || how.part == Part::mirrored_lower;
  }

  // Whether an element comes from the same row and column of `from`.
  OUTLIVE_MATH bool direct(int row, int column) const {
    return how.from_rows == nullptr && !mirrored(row, column);
  }

  // The part of the treatment that depends on an element's place.
  template <class T>
  OUTLIVE_MATH T fetch(long long member, int row, int column) const {
    const bool flip = mirrored(row, column);
    T value{};
    if (reads(row, column)) {
      value = math::read<T>(
          from.at(member, flip ? column : row_in(how.from_rows, member, row), flip ? row : column));
    }
    if (flip) value.conjugate();
    if (row == column && how.real_diagonal) value.make_real();
    if (row == column && how.part == Part::identity) value.parts[0] = 1;
    return value;
  }

  // The rest of it.
  template <class T>
  OUTLIVE_MATH T treat(T value, long long member) const {
    if (how.conjugate) value.conjugate();
    if (not_finite != nullptr && !value.finite()) {
      keep_greatest(not_finite[member], 1);
      return T{};
    }
    if (largest != nullptr && value.magnitude() > 0) {
      keep_greatest(largest[member], ilogb(value.magnitude()) + bias);
    }
    if (how.exponents != nullptr && how.exponents[member] != 0) {
      value.scale(how.direction * (how.exponents[member] - bias));
    }
    return value;
  }

  template <class T>
  OUTLIVE_MATH void put(T value, long long member, int row, int column) const {
    if (to.data != nullptr)
      math::write(to.at(member, row_in(how.to_rows, member, row), column), value);
  }

  template <class T>
  OUTLIVE_MATH void move(long long member, int row, int column) const {
    put(treat(fetch<T>(member, row, column), member), member, row, column);
  }

 private:
  OUTLIVE_MATH bool mirrored(int row, int column) const {
    return how.part == Part::mirrored_lower && row < column;
  }
  OUTLIVE_MATH int row_in(const int* order, long long member, int row) const {
    return order == nullptr ? row : order[member * rows + row];
  }
};

}  // namespace outlive::detail::linalg
