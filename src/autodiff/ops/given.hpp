#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// What the caller supplies to each run.
struct Given {
  static constexpr std::string_view name = "given";

  enum class Role : std::uint8_t { input, parameter, state };

  Role role;
  std::string title;
  ValueType type;
  std::function<Tensor()> initial;  // Empty for an input.

  ValueType infer(Types /*in*/) const { return type; }

  // The interpreter puts what it is given in its place.
  Tensor value(Tensors /*in*/, const Type& /*out*/) const { return initial(); }

  static Value derivative(const Pullback& /*pullback*/) { return {}; }

  std::string_view role_name() const {
    return role == Role::input ? "input" : role == Role::state ? "state" : "parameter";
  }
};

}  // namespace outlive::detail::ops
