#include "autodiff/ops/all.hpp"

namespace outlive::detail {

std::string_view name_of(const Op& op) {
  if (const auto* map = std::get_if<ops::Elementwise>(&op.kind)) return to_string(map->function);
  return std::visit([](const auto& kind) { return kind.name; }, op.kind);
}

bool has_several_results(const Op& op) {
  return std::visit([]<class Kind>(const Kind& /*kind*/) { return SeveralResults<Kind>; }, op.kind);
}

Symbols symbols_in(const Op& op) {
  Symbols symbols;
  std::visit(
      [&](const auto& kind) {
        if constexpr (requires { kind.extents(); }) {
          for (const Extent& extent : kind.extents()) add_symbols(extent, symbols);
        }
      },
      op.kind);
  return symbols;
}

Tensor compute(const Op& op, Tensors in, const Type& out, Sizes& sizes, Numerics numerics) {
  return std::visit(
      [&]<class Kind>(const Kind& kind) -> Tensor {
        if constexpr (SeveralResults<Kind>) {
          return {};
        } else if constexpr (requires { kind.value(in, out, sizes, numerics); }) {
          return kind.value(in, out, sizes, numerics);
        } else if constexpr (requires { kind.value(in, out, sizes); }) {
          return kind.value(in, out, sizes);
        } else {
          return kind.value(in, out);
        }
      },
      op.kind);
}

}  // namespace outlive::detail
