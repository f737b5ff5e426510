#include "compile/ir/ir.hpp"

namespace outlive::detail::compiler {
namespace {

// Larger constants are equal only if they share their memory.
constexpr std::size_t max_compared_bytes = 1 << 16;

std::string key_of(const Node& node) {
  std::string key = text("{} {} {} {}:{}", static_cast<int>(node.kind), node.dtype, node.size,
                         node.name.size(), node.name);
  for (const Id input : node.inputs) key += text(" n{}", input);
  for (const Expr& place : node.places) key += text(" ({})", place.code());
  for (const std::int64_t number : node.numbers) key += text(" {}", number);
  const auto bytes = node.tensor.bytes();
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

Id Ir::literal(const Tensor& element, std::int64_t size) {
  return add({.kind = Kind::literal, .dtype = element.dtype(), .size = size, .tensor = element});
}

Id Ir::view(Id x, std::int64_t size, const Expr& place) {
  const Node& node = nodes_[x];
  if (node.size == 0) return literal(node.dtype, 0, size);  // Only padding is read.
  if (node.kind == Kind::literal) return literal(node.tensor, size);
  if (size == node.size && place == element(size)) return x;
  if (node.kind == Kind::view || node.kind == Kind::index) {
    if (const Expr composed = node.places[0].at(place); !composed.unwieldy()) {
      return node.kind == Kind::view ? view(node.inputs[0], size, composed)
                                     : add({Kind::index, DType::i64, size, {}, "", {composed}});
    }
  }
  return add({Kind::view, node.dtype, size, {x}, "", {place}});
}

Id Ir::view(Id x, const Window& window) {
  const std::int64_t size = count_of(window.shape);
  if (size == 0) return literal(nodes_[x].dtype, 0, 0);
  const std::vector<Expr> places = unravel(element(size), window.shape);
  Expr place = window.offset;
  for (std::size_t axis = 0; axis < places.size(); ++axis)
    place = place + places[axis] * window.strides[axis];
  return view(x, size, place);
}

Id Ir::map(const std::string& name, std::vector<Id> inputs, std::optional<DType> dtype) {
  const Node& last = nodes_[inputs.back()];
  if (name == "add" || name == "multiply") std::ranges::sort(inputs);
  return add({Kind::map, dtype.value_or(last.dtype), last.size, std::move(inputs), name});
}

Id Ir::convert(Id x, DType dtype) {
  const Node& node = nodes_[x];
  if (node.dtype == dtype) return x;
  if (node.kind == Kind::literal) return literal(node.tensor.cast(dtype), node.size);
  return map("convert", {x}, dtype);
}

Id Ir::widen(Id x) {
  return is_float(nodes_[x].dtype) ? convert(x, accumulator_of(nodes_[x].dtype)) : x;
}

Id Ir::guarded(Id x, const Expr& place, std::vector<Expr> places, std::vector<std::int64_t> extents,
               Id otherwise) {
  const Node& other = nodes_[otherwise];
  if (nodes_[x].size == 0) return otherwise;
  const Id inner = view(x, other.size, place);
  if (std::ranges::equal(places, extents, [](const Expr& each, std::int64_t extent) {
        return each.is_inside(extent).empty();
      })) {
    return inner;
  }
  return add({Kind::select,
              other.dtype,
              other.size,
              {inner, otherwise},
              "",
              std::move(places),
              std::move(extents)});
}

std::optional<Window> Ir::window(Id x, const Shape& shape) const {
  std::vector<Expr> axes;
  for (const std::int64_t extent : shape)
    axes.push_back(Expr::variable(std::to_string(axes.size()), extent));
  Expr place = ravel(axes, shape);
  for (; nodes_[x].kind == Kind::view; x = nodes_[x].inputs[0]) {
    if (place.unwieldy()) return std::nullopt;
    place = nodes_[x].places[0].at(place);
  }
  Window window = all_of(shape);
  window.offset = place.constant();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) window.strides[axis] = 0;
  }
  for (const auto& [atom, factor] : place.terms()) {
    if (atom->kind != Atom::Kind::variable) return std::nullopt;
    window.strides[std::stoul(atom->code)] = factor;
  }
  return window;
}

}  // namespace outlive::detail::compiler
