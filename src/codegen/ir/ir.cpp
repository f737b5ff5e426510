#include "codegen/ir/ir.hpp"

#include "codegen/ir/print.hpp"

namespace outlive::detail::codegen {
namespace {

// Larger constants are equal only if they share their memory.
constexpr std::size_t max_compared_bytes = 1 << 16;

std::string key_of(const Node& node) {
  std::string key = print(node);
  if (node.contents() == nullptr) return key;
  const auto bytes = node.contents()->bytes();
  if (bytes.size() > max_compared_bytes)
    return key + text(" {}", static_cast<const void*>(bytes.data()));
  return key.append(1, '=').append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

}  // namespace

Id Ir::add(Node node) {
  const auto [entry, added] = known_.try_emplace(key_of(node), size());
  if (added) add_distinct(std::move(node));
  return entry->second;
}

Id Ir::add_distinct(Node node) {
  nodes_.push_back(std::move(node));
  return size() - 1;
}

Id Ir::literal(const Tensor& element, const Extent& size) {
  return add({kind::Literal{element}, element.dtype(), size});
}

Id Ir::constant(const Tensor& tensor) {
  if (tensor.size() == 1) return literal(tensor.reshape({}), 1);
  return add({kind::Constant{tensor}, tensor.dtype(), tensor.size()});
}

Id Ir::index(const Extent& size, const Expr& place) {
  return add({kind::Index{place}, DType::i64, size});
}

Id Ir::number(const Extent& size, const Extent& value) {
  return value.fixed() ? literal(DType::i64, value.value(), size) : index(size, value);
}

Id Ir::copy(Id x) { return add({kind::Copy{}, nodes_[x].dtype, nodes_[x].size, {x}}); }

Id Ir::view(Id x, const Extent& size, const Expr& place) {
  const Node& node = nodes_[x];
  if (node.size == 0) return literal(node.dtype, 0, size);  // Only padding is read.
  if (const auto* same = node.if_is<kind::Literal>()) return literal(same->element, size);
  if (size == node.size && place == element(size)) return x;
  if (node.is<kind::View, kind::Index>()) {
    if (const Expr composed = node.place()->at(place); !composed.unwieldy())
      return node.is<kind::View>() ? view(node.inputs[0], size, composed) : index(size, composed);
  }
  return add({kind::View{place}, node.dtype, size, {x}});
}

Id Ir::view(Id x, const Window& window) {
  const Extent size = count_of(window.shape);
  if (size == 0) return literal(nodes_[x].dtype, 0, 0);
  const std::vector<Expr> places = unravel(element(size), window.shape);
  Expr place = window.offset;
  for (std::size_t axis = 0; axis < places.size(); ++axis)
    place = place + places[axis] * window.strides[axis];
  return view(x, size, place);
}

Id Ir::map(Primitive function, std::vector<Id> inputs, std::optional<DType> dtype) {
  const Node& last = nodes_[inputs.back()];
  if (function == Primitive::add || function == Primitive::multiply) std::ranges::sort(inputs);
  return add({kind::Map{function}, dtype.value_or(last.dtype), last.size, std::move(inputs)});
}

Id Ir::convert(Id x, DType dtype) {
  const Node& node = nodes_[x];
  if (node.dtype == dtype) return x;
  if (const auto* same = node.if_is<kind::Literal>())
    return literal(same->element.cast(dtype), node.size);
  return add({kind::Convert{}, dtype, node.size, {x}});
}

Id Ir::widen(Id x) {
  return is_float(nodes_[x].dtype) ? convert(x, accumulator_of(nodes_[x].dtype)) : x;
}

Id Ir::guarded(Id x, const Expr& place, std::vector<Guard> guards, Id otherwise) {
  const Node& other = nodes_[otherwise];
  if (nodes_[x].size == 0) return otherwise;
  const Id inner = view(x, other.size, place);
  const auto always_holds = [](const Guard& guard) {
    return guard.place.is_inside(guard.extent).empty();
  };
  if (std::ranges::all_of(guards, always_holds)) return inner;
  return add({kind::Select{std::move(guards)}, other.dtype, other.size, {inner, otherwise}});
}

std::optional<Window> Ir::window(Id x, const Extents& shape) const {
  std::vector<Expr> axes;
  for (const Extent& extent : shape)
    axes.push_back(Expr::variable(std::to_string(axes.size()), extent));
  Expr place = ravel(axes, shape);
  for (; nodes_[x].is<kind::View>(); x = nodes_[x].inputs[0]) {
    if (place.unwieldy()) return std::nullopt;
    place = nodes_[x].place()->at(place);
  }
  Window window = all_of(shape);
  window.offset = place.constant();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].most() > 1) window.strides[axis] = 0;
  }
  for (const auto& [atom, factor] : place.terms()) {
    if (atom->kind != Atom::Kind::variable) return std::nullopt;
    window.strides[std::stoul(atom->code)] = factor;
  }
  return window;
}

}  // namespace outlive::detail::codegen
