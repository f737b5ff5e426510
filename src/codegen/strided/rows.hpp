#pragma once

// Operations that order or move the elements of whole rows. Unless a function says otherwise, its
// arrays are contiguous, do not overlap, and have a dtype that a tape has.

#include <optional>

#include "codegen/strided/launcher.hpp"

namespace outlive::detail::codegen {

enum class Combiner : std::uint8_t { add, multiply, maximum, minimum };

// Of `from` and `to` [outer, length, inner]: element i along the middle axis combines the elements
// up to and with i, in the pairwise order of `exact`. 16-bit floats are combined in f32.
OUTLIVE_API void scan(Launcher& launcher, Combiner combiner, const View& from, const View& to);

// The first `count` elements of each row of `from` [rows, length] in stable order, as `values` and
// as their i64 `positions`, both [rows, count]. Either may be an empty View. A NaN is greater than
// every number, and -0 equals +0. Equal elements keep their order in both directions.
OUTLIVE_API void sort(Launcher& launcher, bool descending, const View& from, const View& values,
                      const View& positions);

// For each of the `queries`, as an i64, how many elements of the `sorted` vector come before it in
// the rising order of `sort`. Those that equal it do so if `after_equals` is set.
OUTLIVE_API void search_sorted(Launcher& launcher, bool after_equals, const View& sorted,
                               const View& queries, const View& places);

// An i64 vector for `compress`, whose last element is the number of true elements in `mask`, which
// is not empty.
OUTLIVE_API View count_true(Launcher& launcher, const View& mask);

// Writes into the vector `to` the elements of `from`, of any dtype, where `mask` is true. If `from`
// is an empty View, it writes their flat positions as i64.
OUTLIVE_API void compress(Launcher& launcher, const View& mask, const View& counts,
                          const View& from, const View& to);

struct Scattering {
  // Updates of one element are combined with it in the order of their indices, 16-bit floats in
  // f32. With no combiner the last one replaces it, and may have any dtype. Complex numbers can
  // also be added.
  std::optional<Combiner> combiner{};

  std::size_t axes = 1;   // An index counts in row-major order over so many of the first axes.
  bool distinct = false;  // A promise that no two indices name one place, which saves a sort.
};

// Updates the slices of `into` that the i64 vector of `indices` names, a negative one from the end.
// `updates` has one slice for each index. It and `into` may have any strides, and are not empty.
// Returns one i64 for a Check: an index that is out of range, or else 0.
OUTLIVE_API View scatter(Launcher& launcher, const Scattering& how, const View& into,
                         const View& indices, const View& updates);

}  // namespace outlive::detail::codegen
