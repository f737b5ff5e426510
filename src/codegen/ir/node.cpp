#include "codegen/ir/node.hpp"

namespace outlive::detail::codegen {

const Tensor* Node::contents() const {
  if (const auto* constant = if_is<kind::Constant>()) return &constant->tensor;
  return is<kind::Literal>() ? &as<kind::Literal>().element : nullptr;
}

const Expr* Node::place() const {
  if (const auto* view = if_is<kind::View>()) return &view->place;
  if (const auto* index = if_is<kind::Index>()) return &index->place;
  return is<kind::Gather>() ? &as<kind::Gather>().place : nullptr;
}

Primitive Node::combine() const {
  if (const auto* rows = if_is<kind::Rows>()) return rows->combine;
  if (const auto* columns = if_is<kind::Columns>()) return columns->combine;
  return is<kind::Fold>() ? as<kind::Fold>().combine : as<kind::Segments>().combine;
}

}  // namespace outlive::detail::codegen
