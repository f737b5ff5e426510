#pragma once

#include <variant>

#include "autodiff/ops/arange.hpp"
#include "autodiff/ops/bitcast.hpp"
#include "autodiff/ops/broadcast.hpp"
#include "autodiff/ops/composite.hpp"
#include "autodiff/ops/concatenate.hpp"
#include "autodiff/ops/constant.hpp"
#include "autodiff/ops/control.hpp"
#include "autodiff/ops/convert.hpp"
#include "autodiff/ops/convolution.hpp"
#include "autodiff/ops/cumulative.hpp"
#include "autodiff/ops/custom.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/extreme.hpp"
#include "autodiff/ops/filled.hpp"
#include "autodiff/ops/flip.hpp"
#include "autodiff/ops/gather.hpp"
#include "autodiff/ops/given.hpp"
#include "autodiff/ops/kernel.hpp"
#include "autodiff/ops/matmul.hpp"
#include "autodiff/ops/pad.hpp"
#include "autodiff/ops/permute.hpp"
#include "autodiff/ops/pool.hpp"
#include "autodiff/ops/reshape.hpp"
#include "autodiff/ops/result.hpp"
#include "autodiff/ops/scatter.hpp"
#include "autodiff/ops/sizes.hpp"
#include "autodiff/ops/slice.hpp"
#include "autodiff/ops/sort.hpp"
#include "autodiff/ops/store.hpp"
#include "autodiff/ops/sum.hpp"
#include "autodiff/ops/uniform.hpp"

namespace outlive::detail {

template <class Kind>
concept OneResult = requires(const Kind op, Types types, Pullback pullback) {
  { op.infer(types) } -> std::same_as<ValueType>;
  { op.derivative(pullback) } -> std::same_as<Value>;
};

template <class Kind>
concept SeveralResults = requires(const Kind op, Types types, Pullbacks asked) {
  { op.infer_all(types) } -> std::same_as<std::vector<ValueType>>;
  { op.derivatives(asked) } -> std::same_as<Values>;
};

template <class... Kinds>
  requires((OneResult<Kinds> || SeveralResults<Kinds>) && ...)
using OneOp = std::variant<Kinds...>;

// The primitives. All else is composed of them.
struct Op {
  OneOp<ops::Given, ops::Constant, ops::Filled, ops::Arange, ops::Uniform, ops::ReadExtent,
        ops::GiveExtent, ops::Elementwise, ops::Bitcast, ops::Convert, ops::Identity, ops::Custom,
        ops::Composite, ops::Reshape, ops::Permute, ops::Broadcast, ops::Slice, ops::Flip, ops::Pad,
        ops::Concatenate, ops::Sum, ops::Extreme, ops::Cumulative, ops::Gather, ops::Scatter,
        ops::Store, ops::Matmul, ops::Convolution, ops::Pool, ops::Result, ops::Sort,
        ops::CustomAll, ops::Barrier, ops::If, ops::While, ops::WhilePullback, ops::Kernel>
      kind;
};

template <class Kind>
Values apply_all(const Open& tape, Kind op, std::span<const Value> inputs) {
  return append_all(tape, std::make_shared<const Op>(Op{std::move(op)}), inputs);
}

template <class Kind>
Value apply(const Open& tape, Kind op, std::span<const Value> inputs) {
  return apply_all(tape, std::move(op), inputs)[0];
}

std::string_view name_of(const Op& op);
bool has_several_results(const Op& op);

// The symbols that its fields have, beyond those of its type.
Symbols symbols_in(const Op& op);

// The value of an op with one result.
Tensor compute(const Op& op, Tensors in, const Type& out, Sizes& sizes, Numerics numerics);

inline const ops::Given* given_in(const Node& node) {
  return std::get_if<ops::Given>(&node.op->kind);
}

inline bool is_input(const Node& node) {
  return given_in(node) != nullptr && given_in(node)->role == ops::Given::Role::input;
}

}  // namespace outlive::detail
