#pragma once

// What a tape is lowered to. A node is a flat array, and says how to compute any one element, so a
// reshape is nothing and any other view is one expression. Arithmetic is in f32, f64 or integers.

#include <outlive/host_tensor.hpp>

#include "autodiff/elements.hpp"
#include "autodiff/primitive.hpp"
#include "codegen/ir/calls.hpp"
#include "codegen/ir/expr.hpp"

namespace outlive::detail::codegen {

using Id = std::uint32_t;

struct AttentionLaunch;

// It holds where `place` is from 0 up to `extent`.
struct Guard {
  Expr place;
  Extent extent;
};

// The indices of a scatter, sorted within each batch. A key is `index << shift | position`.
struct SortedKeys {
  Extent per_batch;
  Extent extent;  // Of the axis that the indices point into.
  std::int64_t shift;
};

// A comment names the inputs of its kind. A place is a function of the node's own `element`.
namespace kind {

// An input, a parameter or a state.
struct Given {
  std::string name;
  Extents shape;
};

struct Constant {
  Tensor tensor;
};

// The next kinds can be computed wherever they are needed.

// One number in every element.
struct Literal {
  Tensor element;
};

// The place itself, as an i64.
struct Index {
  Expr place;
};

// x at the place.
struct View {
  Expr place;
};

// x, in memory of its own.
struct Copy {};

// a where all guards hold, and b elsewhere.
struct Select {
  std::vector<Guard> guards;
};

// A function of one element of each input.
struct Map {
  Primitive function;
};

// The tanh-GELU of an f32 x, or its slope, by a GPU's short formula. No exact numerics has it.
struct Gelu {
  bool slope = false;
};

// x, rounded to the node's dtype.
struct Convert {};

// The bits of x, as the node's dtype.
struct Bitcast {};

// x, computed anew and not before the second input has been.
struct After {};

// Of keys: `each` uniform numbers from every key.
struct Draw {
  Extent each;
};

// Of x and indices: x at the place, plus the index times the stride.
struct Gather {
  Expr place;
  Extent stride;
  Extent extent;
};

// Each column of x [count, size], combined by one thread: pairwise, or else in order.
struct Fold {
  Primitive combine;
  Extent count;
  bool in_order = false;
};

// Of keys: how many of each batch lie below each index, from 0 up to and with their extent.
struct Search {
  SortedKeys keys;
};

// Of updates, keys and their Search: a scatter, in which each element combines its own updates.
struct Segments {
  Primitive combine;
  SortedKeys keys;
  Extent inner;    // Elements in the axes after the indexed one.
  Extent between;  // Elements in the axes between the batch's and the indexed one.
};

// The next kinds need the threads of a kernel to work together.

// Each row of x, combined.
struct Rows {
  Primitive combine;
  Extent columns;
  bool running = false;  // The CPU may keep running totals, in place of the pairwise order.
};

// Each column of each band of rows of x, combined.
struct Columns {
  Primitive combine;
  Extent columns;
  std::int64_t band;
  bool running = false;  // As for Rows.
};

// Of a [batch, m, k] and b [batch, k, n]. With several parts, the sum of each `part_length` terms
// stays apart. In the exact numerics that is one chain, added to +0.
struct Product {
  // The first takes factors of the node's own dtype, and the others take 16 bits.
  enum class Kernel : std::uint8_t {
    fma,       // Chains of fused multiply-adds.
    emulated,  // The rule of math/tensor_core.hpp, in ordinary arithmetic.
    mma,       // Tensor cores, fed through any view.
    wgmma,     // Hopper's tensor cores, fed by its copy engine.
  };

  Extent batch;
  Extent m;
  Extent k;
  Extent n;
  Extent parts;
  std::int64_t part_length;
  Kernel kernel;
  std::string reason;  // Why no library serves it.
};

// A pass of the sort of each batch of keys, which merges `fan` sorted runs into one.
struct Merge {
  Extent per_batch;
  std::int64_t run;
  std::int64_t fan;
};

// Of x, indices and updates: x, with each update where a Gather with these fields would read. The
// place is a function of the update's element. Where it can, it writes into the memory of x.
struct Store {
  Gather where;
};

// A fused kernel of attention. Its Results are the nodes that follow it.
struct Attention {
  std::shared_ptr<const AttentionLaunch> launch;
};

// A command of the runtime. Its Results are the nodes that follow it.
struct Call {
  calls::Command command;
  std::string title;
  std::string reason;
  std::vector<Window> operands{};  // On its inputs.
  std::vector<ValueType> results{};
  std::size_t required = 0;  // So many of the first results are written even if nothing reads them.
};

// Of a Call or an Attention.
struct Result {
  std::int64_t which;
};

}  // namespace kind

using Kind = std::variant<kind::Given, kind::Constant, kind::Literal, kind::Index, kind::View,
                          kind::Copy, kind::Select, kind::Map, kind::Gelu, kind::Convert,
                          kind::Bitcast, kind::After, kind::Draw, kind::Gather, kind::Fold,
                          kind::Search, kind::Segments, kind::Rows, kind::Columns, kind::Product,
                          kind::Merge, kind::Store, kind::Attention, kind::Call, kind::Result>;

struct Node {
  Kind kind;
  DType dtype;
  Extent size;
  std::vector<Id> inputs{};
  std::vector<Id> held{};  // What must be in memory for it, and not computed anew for each use.

  template <class... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(kind) || ...);
  }

  template <class Which>
  const Which& as() const {
    return std::get<Which>(kind);
  }

  // Null if it is of another kind.
  template <class Which>
  const Which* if_is() const {
    return std::get_if<Which>(&kind);
  }

  bool applies(Primitive function) const {
    return is<kind::Map>() && as<kind::Map>().function == function;
  }

  bool is_leaf() const { return is<kind::Given, kind::Constant>(); }
  bool is_reduction() const { return is<kind::Rows, kind::Columns>(); }

  // Whether it has a kernel or a command of its own, and so is no part of a sweep over elements.
  bool is_standalone() const {
    return is<kind::Product, kind::Merge, kind::Store, kind::Attention, kind::Call, kind::Result>();
  }

  // At the greatest size.
  std::int64_t bytes() const { return size.most() * element_size(dtype); }

  // The tensor of a Constant or the element of a Literal, and otherwise null.
  const Tensor* contents() const;

  // The place of an Index, a View or a Gather, and otherwise null.
  const Expr* place() const;

  // Of a Fold, Segments, Rows or Columns.
  Primitive combine() const;
};

}  // namespace outlive::detail::codegen
