#pragma once

// A root is a node that is computed once, by one kernel. Every other node is computed anew by each
// kernel that needs it, which for a cheap one costs less than a store and a load.

#include "codegen/ir/lowered.hpp"

namespace outlive::detail::codegen {

// A root reads another root, or a leaf.
struct Access {
  Id source;

  // Of an element of its `domain`, and of the indices of gathers. Nothing if it depends on more.
  std::optional<Expr> place;
};

struct Root {
  std::vector<Access> accesses;
  int cost = 0;  // In instructions for each element, roughly.

  // It divides the domain, and no place has a quotient that changes within an aligned run of it.
  std::int64_t period = 1;
};

struct Roots {
  std::map<Id, Root> all;

  // For each output and each update, a root that no other has; nothing for what needs no work.
  std::vector<std::optional<Id>> outputs;
  std::vector<std::optional<Id>> updates;
};

Roots find_roots(Lowered& lowered);

// In instructions for each element, roughly, without its inputs.
int own_cost(const Node& node);

// The elements that a kernel runs over for it: a reduction's terms, a Store's updates, or its own.
inline const Extent& domain(const Ir& ir, Id root) {
  const Node& node = ir[root];
  return ir[node.is_reduction()      ? node.inputs[0]
            : node.is<kind::Store>() ? node.inputs[2]
                                     : root]
      .size;
}

}  // namespace outlive::detail::codegen
