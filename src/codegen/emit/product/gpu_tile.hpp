#pragma once

#include "codegen/emit/product/problem.hpp"

namespace outlive::detail::codegen {

// Writes the functions by which a GPU's block reads its tile's factors through any view, and
// finishes its results.
class GpuTile {
 public:
  // The block counts up to `terms`, which may go past the product's own. The rest are zeros.
  GpuTile(Body& body, const Problem& problem, std::array<std::int64_t, 2> shape, Extent terms);

  // Writes `fetch0` or `fetch1`, which takes an outer place and a term, and computes a run of the
  // factor as `dtype`. Along the run's axis, places count runs.
  void write_fetch(std::size_t which, const Reading& reading, DType dtype);

  // Whether each such run lies in memory as it is wanted, and aligned.
  bool can_copy(std::size_t which, const Reading& reading) const;

  // If so, this writes the same function, which then only starts a copy into shared memory.
  void write_copy(std::size_t which, const Reading& reading);

  // Writes `finish`, which takes a row, the number of a run of `lanes` in it, and their sums.
  void write_finish(std::int64_t lanes);

 private:
  // An element of the run that is fetched.
  struct Lane {
    Expr outer;
    Expr term;
    Expr place;  // In the factor. It is inside even where the others are not.
  };

  Lane lane_of(std::size_t which, const Reading& reading, std::int64_t lane) const;
  void open_fetch(std::size_t which, DType dtype);
  const Extent& outers(std::size_t which) const { return which == 0 ? problem_.m : problem_.n; }

  Body& body_;
  const Problem& problem_;
  std::array<std::int64_t, 2> shape_;
  Extent terms_;
  std::vector<Expr> at_;
};

// The form of `gpu_product` for `Kernel::mma`.
Part mma_product(Body body);

}  // namespace outlive::detail::codegen
