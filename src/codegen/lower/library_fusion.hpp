#pragma once

#include "codegen/lower/lowering.hpp"

namespace outlive::detail::codegen {

// Finds the runs of ops that a library does in one call: a product with its bias and its GELU, and
// attention with its gradient. It meets the nodes in the tape's order, and gives a call in place of
// the last op of a run. The ops before that have been lowered too, and are then dead.
class LibraryFusion {
 public:
  LibraryFusion(const Schedule& schedule, Lowering& lowering);

  Id matmul(const Site& site, const ops::Matmul& op);
  Id mark(const Site& site, const ops::Mark& op);

  // For an Add: a product with that bias, if it is one.
  std::optional<Id> bias(const Site& site);

 private:
  struct Served {
    Product product;
    Epilogue epilogue;
  };

  // What is known of one Composite.
  struct Marked {
    Attending attending;
    int operands = 0;
    std::vector<Id> served;
    bool differentiated = false;
  };

  Id factor(const Site& site, const ops::Matmul& op, std::size_t which);
  const Served* own_product(const Site& site, std::size_t which) const;
  Id mark_gelu(const Site& site, const ops::Mark& op, Marked& marked);
  Id mark_attention(const Site& site, const ops::Mark& op, Marked& marked);

  Lowering& lowering_;
  Ir& ir_;
  std::vector<std::uint32_t> uses_;  // Of each node of the tape. An output counts twice.
  std::vector<NodeIndex> last_user_;
  std::map<Id, Served> served_;  // Results whose epilogue may still grow.
  std::map<const ops::Composite*, Marked> marked_;
  std::map<Id, Id> activations_;  // For each GELU of a library, the same from its input.
};

}  // namespace outlive::detail::codegen
