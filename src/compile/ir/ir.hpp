#pragma once

// What a tape is lowered to. A node is a flat array, and says how to compute any one element, so a
// reshape is nothing and any other view is one expression. Arithmetic is in f32, f64 or integers.

#include <bit>
#include <deque>
#include <functional>
#include <span>
#include <unordered_map>

#include <outlive/host_tensor.hpp>
#include <outlive/job.hpp>

#include "autodiff/elements.hpp"
#include "compile/ir/expr.hpp"

namespace outlive::detail::compiler {

using Id = std::uint32_t;

// With its `inputs`, and then its `places` and `numbers`.
enum class Kind : std::uint8_t {
  given,     // An input, a parameter or a state: `name`. {its shape}
  constant,  // `tensor`.

  // These can be computed wherever they are needed.
  literal,   // `tensor` in every element.
  index,     // The place itself, as an i64.
  view,      // x at the place.
  copy,      // x, in memory of its own.
  select,    // a if each place is inside its number, else b.
  map,       // The function `name` of kernels/elements.cuh.
  draw,      // Uniform, from a key.
  gather,    // x at the place, plus the index times a stride. {stride, extent}
  fold,      // Of x [count, size], by `name`, pairwise or in order. {count, in order}
  search,    // How many sorted keys lie below each index. {keys in a batch, extent + 1, shift}
  segments,  // A scatter of updates, by keys and their `search`. {those three, inner, between}

  // These need the threads of a kernel to work together.
  rows,     // Each row of x, combined by `name`. {columns}
  columns,  // Each column of each band of rows. {columns, rows in a band}
  product,  // Of a and b; with parts, each chain apart. {batch, m, k, n, parts}
  merge,    // A pass of a sort. {keys in a batch, sorted run, runs to merge}

  call,    // A command of the runtime.
  result,  // One that a call writes; they follow it. {which}
};

struct Call {
  std::string title;
  std::string reason;
  std::vector<Window> operands{};  // On its inputs.
  std::vector<Type> results{};

  // A result that nothing needs has an empty view, unless it is `required`.
  std::size_t required = 0;
  std::function<void(Job&, std::span<const View> operands, std::span<const View> results)> add{};
};

struct Node {
  Kind kind;
  DType dtype;
  std::int64_t size;
  std::vector<Id> inputs{};
  std::string name{};
  std::vector<Expr> places{};
  std::vector<std::int64_t> numbers{};
  Tensor tensor{};
  std::shared_ptr<const Call> call{};
  std::vector<Id> held{};  // What must be in memory for it, and not computed anew for each use.

  bool is_leaf() const { return kind <= Kind::constant; }
  bool is_joint() const { return kind >= Kind::rows; }
  bool is_reduction() const { return kind == Kind::rows || kind == Kind::columns; }
  std::int64_t bytes() const { return size * element_size(dtype); }
};

// Inputs come before their users, and equal nodes are one.
class Ir {
 public:
  const Node& operator[](Id id) const { return nodes_[id]; }
  Id size() const { return static_cast<Id>(nodes_.size()); }

  Id add(Node node);
  Id add_distinct(Node node);

  Id literal(const Tensor& element, std::int64_t size);
  Id literal(DType dtype, Scalar value, std::int64_t size) {
    return literal(Tensor::filled(dtype, {}, value), size);
  }

  Id view(Id x, std::int64_t size, const Expr& place);
  Id view(Id x, const Window& window);

  // Of the dtype of its last input, unless another is given.
  Id map(const std::string& name, std::vector<Id> inputs, std::optional<DType> dtype = {});
  Id convert(Id x, DType dtype);
  Id widen(Id x);  // From 16 bits to f32.

  // x at `place` where each of `places` is inside its extent, and `otherwise` elsewhere.
  Id guarded(Id x, const Expr& place, std::vector<Expr> places, std::vector<std::int64_t> extents,
             Id otherwise);

  // What lies under a view, and the view's place in it.
  Id base(Id x) const { return nodes_[x].kind == Kind::view ? base(nodes_[x].inputs[0]) : x; }

  // x as an array of `shape` in the memory of its base, if strides can say that.
  std::optional<Window> window(Id x, const Shape& shape) const;

 private:
  std::deque<Node> nodes_;
  std::unordered_map<std::string, Id> known_;
};

constexpr std::int64_t ceiling(std::int64_t count, std::int64_t unit) {
  return (count + unit - 1) / unit;
}

constexpr std::int64_t power_of_two_from(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

}  // namespace outlive::detail::compiler
