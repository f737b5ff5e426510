#pragma once

// Operations that order or move the elements of whole rows. All arrays here are contiguous, and
// have a dtype that a tape has.

#include "codegen/strided/launcher.hpp"

namespace outlive::detail::codegen {

enum class Combiner : std::uint8_t { add, multiply, maximum, minimum };

// Of `from` and `to` [outer, length, inner]: element i along the middle axis combines the elements
// up to and with i, in the pairwise order of `exact`. 16-bit floats are combined in f32.
void scan(Launcher& launcher, Combiner combiner, const View& from, const View& to);

// The first `count` elements of each row of `from` [rows, length] in stable order, as `values` and
// as their i64 `positions`, both [rows, count]. Either may be an empty View. A NaN is greater than
// every number, and -0 equals +0. Equal elements keep their order in both directions.
void sort(Launcher& launcher, bool descending, const View& from, const View& values,
          const View& positions);

}  // namespace outlive::detail::codegen
