#pragma once

#include "autodiff/ops/all.hpp"
#include "autodiff/schedule.hpp"
#include "codegen/ir/lowered.hpp"

namespace outlive::detail::codegen {

// What the files of this folder share.
struct Lowering {
  const Target& target;
  Ir& ir;
  std::map<std::pair<Id, std::string>, Id> checks{};  // By what they check, and against what.
};

// A node of the tape, whose inputs have been lowered.
struct Site {
  const std::deque<detail::Node>& tape;
  std::span<const Id> ids;  // What each earlier node of the tape became.
  NodeIndex index;

  const detail::Node& node() const { return tape[index]; }
  DType dtype() const { return node().type.dtype; }
  Extent size() const { return count_of(node().type.shape); }

  std::size_t input_count() const { return node().inputs.size(); }
  Id in(std::size_t which) const { return ids[node().inputs[which]]; }
  const Extents& shape(std::size_t which) const { return tape[node().inputs[which]].type.shape; }
};

// constant_folding.cpp

// The node's value, if its inputs are known and it is small or the same in every element.
std::optional<Id> fold_constant(const Lowering& lowering, const Site& site);

// concatenation.cpp

// x along `run` of an array of `shape`, and `otherwise` elsewhere.
Id placed(Ir& ir, Id x, const ops::Run& run, const Extents& shape, Id otherwise);

// Of parts that are not empty.
Id concatenated(Ir& ir, std::span<const Id> parts, Extents shape, std::size_t axis);

// reductions.cpp. `combine` is `add`, `maximum` or `minimum`.

Id reduce(Lowering& lowering, Primitive combine, Id x, const Extents& shape,
          const Reduced& reduced);

// The sum over one axis of the terms of a product, whose order only `exact` defines.
Id sum_of_products(Lowering& lowering, Id terms, const Extents& shape, int axis);

// With `channels_last`, the result is [batch, windows, channels].
Id pool(Lowering& lowering, const ops::Pool& op, Id x, const Extents& shape,
        bool channels_last = false);

// An image of `channels` planes at the windows and places of `windows`, which are functions of an
// element of `padding`.
Id under_windows(Ir& ir, Id image, const ops::Windows& windows, const Expr& plane,
                 const Expr& window, const Expr& place, Id padding);

// indexing.cpp

struct Picking {
  ops::Indexing indexing;
  Extents whole;
  Id indices;
  Extents of_indices;
};

// Fails the run if an index is out of range, unless none can be.
void check(Lowering& lowering, std::string_view operation, const Picking& picking);
Id gather(Ir& ir, Id x, const Picking& picking);
Id scatter(Lowering& lowering, const ops::Scatter& op, Id updates, const Picking& picking);
Id store(Ir& ir, Id x, Id updates, const Picking& picking);

// The length, brought within 1 and `most`. If it was not, the run fails.
Id checked_length(Lowering& lowering, Id length, std::int64_t most);

// products.cpp

struct Product {
  Id a;  // [batch, m, k]
  Id b;  // [batch, k, n]
  Extent batch;
  Extent m;
  Extent k;
  Extent n;

  double steps() const {
    return static_cast<double>((batch * m).most()) * static_cast<double>(k.most()) *
           static_cast<double>(n.most());
  }
};

Id multiply(Lowering& lowering, const Product& product);

// By a kernel that reads its factors through any view. `sources` are the arrays that they come
// from. An empty `reason` stands for the usual one.
Id tiled_product(Lowering& lowering, const Product& product, std::array<Id, 2> sources,
                 std::string reason = {});

// Adds a product's node, and gives its whole sums in `dtype`.
Id joined_parts(Ir& ir, Node node, DType dtype);

// convolutions.cpp

Id convolve(Lowering& lowering, const ops::Convolution& op, Id first, Id second);

// attention.cpp

// By a fused kernel, by a library, or else as its decomposition.
Id attend(Lowering& lowering, const ops::Composite& op, const Site& site);

// wgmma.cpp

// It gives nothing on another card, for a small product, or for a factor that TMA cannot read.
std::optional<Id> on_wgmma(Lowering& lowering, const Product& product);

// calls.cpp

// Adds a call, whose inputs are then held in memory, and gives its results. One that is `distinct`
// is never taken for another with the same title and inputs.
std::vector<Id> add_call(Ir& ir, kind::Call call, const std::vector<Id>& inputs,
                         bool distinct = false);

Id scan(Ir& ir, const ops::Cumulative& op, Id x, const Extents& shape);

// These give an Id for each result. One that is not wanted may be any.
std::vector<Id> sort(Ir& ir, const ops::Sort& op, const Site& site);
std::vector<Id> branch(Lowering& lowering, const ops::If& op, const Site& site,
                       const Flags& wanted);
std::vector<Id> loop(Lowering& lowering, const ops::While& op, const Site& site,
                     const Flags& wanted);
std::vector<Id> launch(Ir& ir, const ops::Kernel& op, const Site& site);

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

// Whether cuDNN would serve it on tensor cores, which take 2-D images with their channels last.
bool prefers_channels_last(const Target& target, const ops::Convolution& op, DType dtype);

// Such a convolution, whose operands may lie in either order. The result has its channels last.
Id channels_last_convolution(Lowering& lowering, const ops::Convolution& op, Id image, Id weight);

// Why a product of so many multiply-adds is left to a generated kernel; empty if it is not.
std::string why_generated(const Target& target, Library library, DType dtype, double steps);

struct Attending {
  ops::Attention how{};
  std::array<Id, 3> operands{};
  std::array<Extents, 3> shapes{};
};

// The result and the logsumexp; and from those, the gradients of the operands.
std::vector<Id> library_attention(Lowering& lowering, const Attending& attending);
std::vector<Id> library_attention_backward(Lowering& lowering, const Attending& attending,
                                           std::span<const Id> forward, Id cotangent);

}  // namespace outlive::detail::codegen
