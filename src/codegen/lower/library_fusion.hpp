#pragma once

#include "codegen/lower/lowering.hpp"

namespace outlive::detail::codegen {

// Gives libraries what they do in one call: a product with its bias and its GELU. It meets the
// nodes in the tape's order, and gives a call in place of the last op of such a run. The ops before
// that, or the decomposition of a Composite, are then dead.
class LibraryFusion {
 public:
  LibraryFusion(const Schedule& schedule, Lowering& lowering);

  Id matmul(const Site& site, const ops::Matmul& op);
  Id composite(const Site& site, const ops::Composite& op);

  // For an Identity. If it is the operand of a GELU, a product may compute both.
  Id operand(const Site& site);

  // For an Add: a product with that bias, if it is one.
  std::optional<Id> bias(const Site& site);

 private:
  struct Served {
    Product product;
    Epilogue epilogue;
  };

  struct Gelu {
    bool differentiated = false;
    std::optional<Id> served{};
  };

  Id own_gelu(const Site& site, const ops::Composite& op);
  Id factor(const Site& site, const ops::Matmul& op, std::size_t which);
  const Served* own_product(const Site& site, std::size_t which) const;

  Lowering& lowering_;
  Ir& ir_;
  std::vector<std::uint32_t> uses_;  // Of each node of the tape. An output counts twice.
  std::vector<NodeIndex> last_user_;
  std::map<Id, Served> served_;      // Results whose epilogue may still grow.
  std::map<NodeIndex, Gelu> gelus_;  // By their operands.
  std::map<Id, Id> activations_;     // For each GELU of a library, the same from its input.
};

}  // namespace outlive::detail::codegen
