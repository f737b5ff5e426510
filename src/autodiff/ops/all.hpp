#pragma once

#include <variant>

#include "autodiff/ops/arange.hpp"
#include "autodiff/ops/bitcast.hpp"
#include "autodiff/ops/broadcast.hpp"
#include "autodiff/ops/concatenate.hpp"
#include "autodiff/ops/constant.hpp"
#include "autodiff/ops/convert.hpp"
#include "autodiff/ops/convolution.hpp"
#include "autodiff/ops/custom.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "autodiff/ops/extreme.hpp"
#include "autodiff/ops/filled.hpp"
#include "autodiff/ops/gather.hpp"
#include "autodiff/ops/given.hpp"
#include "autodiff/ops/mark.hpp"
#include "autodiff/ops/matmul.hpp"
#include "autodiff/ops/pad.hpp"
#include "autodiff/ops/permute.hpp"
#include "autodiff/ops/pool.hpp"
#include "autodiff/ops/reshape.hpp"
#include "autodiff/ops/scatter.hpp"
#include "autodiff/ops/slice.hpp"
#include "autodiff/ops/sum.hpp"
#include "autodiff/ops/uniform.hpp"

namespace outlive::detail {

template <class Kind>
concept IsOp = requires(const Kind op, Types types, Tensors tensors, Type type, Pullback pullback) {
  { op.infer(types) } -> std::same_as<Type>;
  { op.value(tensors, type) } -> std::same_as<Tensor>;
  { op.derivative(pullback) } -> std::same_as<Value>;
};

template <IsOp... Kinds>
using OneOp = std::variant<Kinds...>;

// The primitives. All else is composed of them.
struct Op {
  OneOp<ops::Given, ops::Constant, ops::Filled, ops::Arange, ops::Uniform, ops::Elementwise,
        ops::Bitcast, ops::Convert, ops::Custom, ops::Mark, ops::Reshape, ops::Permute,
        ops::Broadcast, ops::Slice, ops::Pad, ops::Concatenate, ops::Sum, ops::Extreme, ops::Gather,
        ops::Scatter, ops::Matmul, ops::Convolution, ops::Pool>
      kind;
};

template <class Kind>
Value apply(const Open& tape, Kind op, std::span<const Value> inputs) {
  return append(tape, std::make_shared<const Op>(Op{std::move(op)}), inputs);
}

inline std::string_view name_of(const Op& op) {
  if (const auto* map = std::get_if<ops::Elementwise>(&op.kind)) return to_string(map->function);
  return std::visit([](const auto& kind) { return kind.name; }, op.kind);
}

inline const ops::Given* given_in(const Node& node) {
  return std::get_if<ops::Given>(&node.op->kind);
}

inline bool is_input(const Node& node) {
  return given_in(node) != nullptr && given_in(node)->role == ops::Given::Role::input;
}

}  // namespace outlive::detail
