#pragma once

// Small jobs on pivots and diagonals. Each is `count` independent tasks, of which `length` belong
// to each member of the batch. Built by the host compiler and by NVRTC.

#include "backend/kernels/solver_elements.hpp"

namespace outlive::detail::linalg {

// Gives each member's word the position, from 1, of the first diagonal element that breaks a rule.
struct CheckDiagonal {
  enum class Rule : unsigned char {
    not_zero,
    positive,
    independent,  // Greater than `tolerance` times each element above it.
  };

  long long count = 0;
  int length = 0;
  math::Type type = math::Type::f64;
  Strided matrix{};
  Rule rule = Rule::not_zero;
  double tolerance = 0;
  int* words = nullptr;

  OUTLIVE_MATH void operator()(long long task) const {
    with_number(type, *this, task / length, static_cast<int>(task % length));
  }

  template <class T>
  OUTLIVE_MATH void operator()(T /*zero*/, long long member, int at) const {
    if (!holds<T>(member, at)) keep_least(words[member], at + 1);
  }

  template <class T>
  OUTLIVE_MATH bool holds(long long member, int at) const {
    const T element = math::read<T>(matrix.at(member, at, at));
    if (rule == Rule::positive) return element.finite() && element.parts[0] > 0;
    for (int row = 0; rule == Rule::independent && row < at; ++row) {
      const T above = math::read<T>(matrix.at(member, row, at));
      if (element.magnitude() <= tolerance * above.magnitude()) return false;
    }
    return element.magnitude() != 0;
  }
};

// LAPACK counts from 1.
struct StorePivots {
  long long count = 0;
  int length = 0;
  const int* from = nullptr;
  Strided to{};

  OUTLIVE_MATH void operator()(long long task) const {
    math::write(to.at(task / length, static_cast<int>(task % length), 0), from[task] - 1);
  }
};

// Finds where the exchanges take each row. A pivot that is no row is skipped, and its position from
// 1 goes to the member's word, so the result is a permutation whatever the pivots hold.
struct FollowPivots {
  long long count = 0;
  int length = 0;
  Strided pivots{};
  int* destinations = nullptr;
  int* words = nullptr;

  OUTLIVE_MATH void operator()(long long task) const {
    const long long member = task / length;
    const auto start = static_cast<int>(task % length);
    int row = start;
    for (int step = 0; step < length; ++step) {
      const int pivot = math::read<int>(pivots.at(member, step, 0));
      const int other = is_row(pivot) ? pivot : step;
      row = row == step ? other : row == other ? step : row;
    }
    destinations[task] = row;
    if (!is_row(math::read<int>(pivots.at(member, start, 0)))) keep_least(words[member], start + 1);
  }

  OUTLIVE_MATH bool is_row(int pivot) const { return pivot >= 0 && pivot < length; }
};

}  // namespace outlive::detail::linalg
