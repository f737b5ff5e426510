#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace outlive::detail::codegen {

// The scalar functions of kernels/elements.cuh.
enum class Primitive : std::uint8_t {
  same,
  convert,
  where,
  equal,
  less,
  less_equal,
  add,
  subtract,
  multiply,
  divide,
  power,
  maximum,
  minimum,
  negate,
  abs,
  exp,
  expm1,
  log,
  log1p,
  sqrt,
  tanh,
  sin,
  cos,
  erf
};

struct PrimitiveFacts {
  Primitive primitive;
  std::string_view name;  // In generated code. An op of the tape with this name is lowered to it.
  int cost;               // In instructions for f32, roughly.
};

inline constexpr std::array primitives{
    PrimitiveFacts{Primitive::same, "same", 1},
    PrimitiveFacts{Primitive::convert, "convert", 1},
    PrimitiveFacts{Primitive::where, "where", 1},
    PrimitiveFacts{Primitive::equal, "equal", 1},
    PrimitiveFacts{Primitive::less, "less", 1},
    PrimitiveFacts{Primitive::less_equal, "less_equal", 1},
    PrimitiveFacts{Primitive::add, "add", 1},
    PrimitiveFacts{Primitive::subtract, "subtract", 1},
    PrimitiveFacts{Primitive::multiply, "multiply", 1},
    PrimitiveFacts{Primitive::divide, "divide", 4},
    PrimitiveFacts{Primitive::power, "power", 9},
    PrimitiveFacts{Primitive::maximum, "maximum", 1},
    PrimitiveFacts{Primitive::minimum, "minimum", 1},
    PrimitiveFacts{Primitive::negate, "negate", 1},
    PrimitiveFacts{Primitive::abs, "abs", 1},
    PrimitiveFacts{Primitive::exp, "exp", 9},
    PrimitiveFacts{Primitive::expm1, "expm1", 9},
    PrimitiveFacts{Primitive::log, "log", 9},
    PrimitiveFacts{Primitive::log1p, "log1p", 9},
    PrimitiveFacts{Primitive::sqrt, "sqrt", 4},
    PrimitiveFacts{Primitive::tanh, "tanh", 9},
    PrimitiveFacts{Primitive::sin, "sin", 9},
    PrimitiveFacts{Primitive::cos, "cos", 9},
    PrimitiveFacts{Primitive::erf, "erf", 9},
};

static_assert([] {
  for (std::size_t i = 0; i < primitives.size(); ++i) {
    if (static_cast<std::size_t>(primitives[i].primitive) != i) return false;
  }
  return true;
}());

constexpr const PrimitiveFacts& facts_of(Primitive primitive) {
  return primitives.at(static_cast<std::size_t>(primitive));
}

constexpr std::string_view to_string(Primitive primitive) { return facts_of(primitive).name; }

constexpr std::optional<Primitive> primitive_named(std::string_view name) {
  for (const PrimitiveFacts& facts : primitives) {
    if (facts.name == name) return facts.primitive;
  }
  return std::nullopt;
}

}  // namespace outlive::detail::codegen
