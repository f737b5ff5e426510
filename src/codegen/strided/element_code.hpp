#pragma once

// An ElementFunction, as C++ statements. It goes the way of every plan, from a tape through `lower`
// to a Body, so no arithmetic is written twice.

#include "codegen/strided/loops.hpp"

namespace outlive::detail::codegen {

// A number in generated code. Or a table, whose code has `{}` in the place of the index, and `{}`
// again in that of the number of the gather within its function.
struct ElementValue {
  DType dtype;
  std::string code;
  bool is_table = false;
};

struct ElementCode {
  std::string statements;
  std::vector<ElementValue> results;
};

// Results that are `stored` have the one NaN of `exact`. Others need not pay for that.
ElementCode element_code(const ElementFunction& function, std::span<const ElementValue> arguments,
                         bool stored);

}  // namespace outlive::detail::codegen
