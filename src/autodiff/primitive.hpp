#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "math/primitives.hpp"

namespace outlive::detail {

// The functions of math/primitives.hpp.
enum class Primitive : std::uint8_t {
#define OUTLIVE_ENUMERATOR(name, ...) name,
  OUTLIVE_PRIMITIVES(OUTLIVE_ENUMERATOR)
#undef OUTLIVE_ENUMERATOR
};

struct PrimitiveFacts {
  enum class Takes : std::uint8_t { floats, integers, numbers, all };

  std::string_view name;
  int arity;
  Takes takes;
  int cost;
  std::string_view stablehlo;
};

inline constexpr std::array primitives{
#define OUTLIVE_FACTS(name, arity, takes, cost, stablehlo) \
  PrimitiveFacts{#name, arity, PrimitiveFacts::Takes::takes, cost, stablehlo},
    OUTLIVE_PRIMITIVES(OUTLIVE_FACTS)
#undef OUTLIVE_FACTS
};

constexpr const PrimitiveFacts& facts_of(Primitive primitive) {
  return primitives.at(static_cast<std::size_t>(primitive));
}

constexpr std::string_view to_string(Primitive primitive) { return facts_of(primitive).name; }

constexpr bool is_comparison(Primitive primitive) {
  return primitive == Primitive::equal || primitive == Primitive::less ||
         primitive == Primitive::less_equal;
}

}  // namespace outlive::detail
