#pragma once

#include "autodiff/ops/all.hpp"
#include "autodiff/schedule.hpp"
#include "codegen/ir/lowered.hpp"

namespace outlive::detail::codegen {

// What the files of this folder share.
struct Lowering {
  const Target& target;
  Ir& ir;
  std::map<std::pair<Id, std::int64_t>, Id> checks{};  // By the indices and their extent.
};

// A node of the tape, whose inputs have been lowered.
struct Site {
  const std::deque<detail::Node>& tape;
  std::span<const Id> ids;  // What each earlier node of the tape became.
  NodeIndex index;

  const detail::Node& node() const { return tape[index]; }
  DType dtype() const { return node().type.dtype; }
  std::int64_t size() const { return count_of(node().type.shape); }

  std::size_t input_count() const { return node().inputs.size(); }
  Id in(std::size_t which) const { return ids[node().inputs[which]]; }
  const Shape& shape(std::size_t which) const { return tape[node().inputs[which]].type.shape; }
};

// constant_folding.cpp

// The node's value, if its inputs are known and it is small or the same in every element.
std::optional<Id> fold_constant(Ir& ir, const Site& site);

// concatenation.cpp

// x along `run` of an array of `shape`, and `otherwise` elsewhere.
Id placed(Ir& ir, Id x, const ops::Run& run, const Shape& shape, Id otherwise);

// Of parts that are not empty.
Id concatenated(Ir& ir, std::span<const Id> parts, Shape shape, std::size_t axis);

// reductions.cpp. `combine` is `add`, `maximum` or `minimum`.

Id reduce(Lowering& lowering, Primitive combine, Id x, const Shape& shape, const Reduced& reduced);
Id pool(Lowering& lowering, const ops::Pool& op, Id x, const Shape& shape);

// An image of `channels` planes at the windows and places of `windows`, which are functions of an
// element of `padding`.
Id under_windows(Ir& ir, Id image, const ops::Windows& windows, const Expr& plane,
                 const Expr& window, const Expr& place, Id padding);

// indexing.cpp

struct Picking {
  ops::Indexing indexing;
  Shape whole;
  Id indices;
  Shape of_indices;
};

// Fails the run if an index is out of range, unless none can be.
void check(Lowering& lowering, std::string_view operation, const Picking& picking);
Id gather(Ir& ir, Id x, const Picking& picking);
Id scatter(Lowering& lowering, Primitive combine, Id updates, const Picking& picking);

// products.cpp

struct Product {
  Id a;  // [batch, m, k]
  Id b;  // [batch, k, n]
  std::int64_t batch;
  std::int64_t m;
  std::int64_t k;
  std::int64_t n;

  double steps() const {
    return static_cast<double>(batch * m) * static_cast<double>(k) * static_cast<double>(n);
  }
};

Id multiply(Lowering& lowering, const Product& product);
Id convolve(Lowering& lowering, const ops::Convolution& op, Id first, Id second);

// libraries.cpp. Each gives nothing where no library is to serve.

struct Epilogue {
  std::optional<Id> bias{};
  bool gelu = false;
};

// The result and, after a GELU, its input.
std::vector<Id> library_product(Lowering& lowering, const Product& product,
                                const Epilogue& epilogue = {});
std::optional<Id> library_convolution(Lowering& lowering, const ops::Convolution& op, Id first,
                                      Id second);

// Why a product of so many multiply-adds is left to a generated kernel; empty if it is not.
std::string why_generated(const Target& target, Library library, DType dtype, double steps);

struct Attending {
  ops::Composite how{};
  std::array<Id, 3> operands{};
  std::array<Shape, 3> shapes{};
};

// The result and the logsumexp; and from those, the gradients of the operands.
std::vector<Id> library_attention(Lowering& lowering, const Attending& attending);
std::vector<Id> library_attention_backward(Lowering& lowering, const Attending& attending,
                                           std::span<const Id> forward, Id cotangent);

}  // namespace outlive::detail::codegen
