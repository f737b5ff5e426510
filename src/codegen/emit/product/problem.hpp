#pragma once

// What the kernels of a product share. Each writes the functions that fetch the factors and finish
// the results, and leaves the loops to a header in codegen/kernels.

#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {

// The product of a group.
struct Problem : kind::Product {
  explicit Problem(const Body& body);

  Id id;
  const Node& node;
  Extent terms = parts != 1 ? part_length : k;  // For one block, at most.
  std::string type = type_name(node.dtype);     // Of the sums.
  DType factor_dtype;

  Extent tiles(std::int64_t rows, std::int64_t columns) const {
    return parts * batch * ceiling(m, rows) * ceiling(n, columns);
  }

  // The block's part, member of the batch, and tile down and across.
  std::vector<Expr> locate(Body& body, std::int64_t rows, std::int64_t columns) const;

  // Of a or b. `outer` is a row of a, or a column of b.
  Expr place(std::size_t which, const Expr& member, const Expr& outer, const Expr& term) const {
    return which == 0 ? (member * m + outer) * k + term : (member * k + term) * n + outer;
  }

  // An element of a or b, in the type of the sums.
  std::string widened(Body& body, std::size_t which, const Expr& at) const;

  std::string title() const;

 private:
  Problem(const Ir& ir, Id root);
};

// How a factor is best read: in runs of `lanes` along k, or along its other axis.
struct Reading {
  Reading(const Body& body, const Problem& problem, std::size_t which, std::int64_t most);

  bool along_k;
  std::int64_t lanes;
};

}  // namespace outlive::detail::codegen
