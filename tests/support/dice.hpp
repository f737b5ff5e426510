#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <utility>

#include <outlive/host_tensor.hpp>

namespace outlive::test {

bool is_float(DType dtype);
std::int64_t count_of(const Shape& shape);

// Random choices that depend on the seed alone, unlike those of the standard distributions. C++
// leaves the order of a call's arguments open, so each throw needs a statement of its own, or
// braces.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  std::int64_t below(Index count) { return static_cast<std::int64_t>(random_() % count); }
  std::int64_t between(Index least, Index most) { return least + below(most - least + 1); }
  bool one_in(Index count) { return below(count) == 0; }

  template <class Range>
  auto among(const Range& options) {
    return std::data(options)[below(std::size(options))];
  }
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }

  // Mostly small; sometimes next to the width of a vector, a warp or a block, and seldom 0.
  std::int64_t extent(std::int64_t most);

  // Of at most `most` elements.
  Shape shape(Index rank, std::int64_t most);

  Shape order(std::size_t rank);

  DType float_dtype();
  DType index_dtype();
  DType dtype();

  // With `special`, a few elements are at the edges of the dtype.
  Tensor tensor(DType dtype, const Shape& shape, bool special);

 private:
  std::mt19937_64 random_;
};

}  // namespace outlive::test
