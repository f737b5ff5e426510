#include "codegen/lower/bounds.hpp"

namespace outlive::detail::codegen {
namespace {

// Of an integer node. Doubles hold all bounds that an axis can have.
struct Bounds {
  double low;
  double high;

  bool lies_in(const Bounds& other) const { return low >= other.low && high <= other.high; }
};

Bounds bounds_of(DType dtype) {
  const auto limit = [&](double beyond) { return Tensor(beyond).cast(dtype).item<double>(); };
  return dtype == DType::boolean ? Bounds{0, 1} : Bounds{limit(-1e30), limit(1e30)};
}

std::optional<Bounds> combined(Primitive function, const Bounds& a, const Bounds& b) {
  switch (function) {
    case Primitive::add: return Bounds{a.low + b.low, a.high + b.high};
    case Primitive::subtract: return Bounds{a.low - b.high, a.high - b.low};
    case Primitive::multiply:
      if (a.low < 0 || b.low < 0) return std::nullopt;
      return Bounds{a.low * b.low, a.high * b.high};
    case Primitive::remainder:
      if (b.low < 1) return std::nullopt;
      return Bounds{0, b.high - 1};
    case Primitive::minimum: return Bounds{std::min(a.low, b.low), std::min(a.high, b.high)};
    case Primitive::maximum: return Bounds{std::max(a.low, b.low), std::max(a.high, b.high)};
    case Primitive::where: return Bounds{std::min(a.low, b.low), std::max(a.high, b.high)};
    default: return std::nullopt;
  }
}

Bounds bounds_of(const Ir& ir, Id x, int depth = 10) {
  const Node& node = ir[ir.base(x)];
  const Bounds any = bounds_of(node.dtype);
  if (const auto* index = node.if_is<kind::Index>())
    return {static_cast<double>(index->place.low().least()),
            static_cast<double>(index->place.high().most())};
  if (const Tensor* known = node.contents()) {
    Bounds seen{any.high, any.low};
    // In pieces, since a data set may be a constant.
    constexpr std::int64_t piece = 1 << 20;
    const std::int64_t size = element_size(node.dtype);
    for (std::int64_t first = 0; first < known->size(); first += piece) {
      const std::int64_t count = std::min(piece, known->size() - first);
      const auto bytes = known->bytes().subspan(first * size, count * size);
      const auto [low, high] = std::ranges::minmax(
          Tensor(node.dtype, {count}, {bytes.begin(), bytes.end()}).to<double>());
      seen = {std::min(seen.low, low), std::max(seen.high, high)};
    }
    return seen;
  }
  if (depth == 0) return any;
  if (node.is<kind::Gather>()) return bounds_of(ir, node.inputs[0], depth - 1);
  if (!node.is<kind::Map, kind::Convert>() || is_float(ir[node.inputs.back()].dtype)) return any;
  const Bounds last = bounds_of(ir, node.inputs.back(), depth - 1);
  constexpr Bounds held_exactly{-0x1p52, 0x1p52};
  if (node.is<kind::Convert>()) return last.lies_in(any) && last.lies_in(held_exactly) ? last : any;
  const std::size_t count = node.inputs.size();
  const Primitive function = node.as<kind::Map>().function;
  const auto found =
      combined(function, count > 1 ? bounds_of(ir, node.inputs[count - 2], depth - 1) : last, last);
  const bool may_wrap = function != Primitive::minimum && function != Primitive::maximum &&
                        function != Primitive::where;
  return found && found->lies_in(any) && (!may_wrap || found->lies_in(held_exactly)) ? *found : any;
}

// Whether it is the minimum of anything and a length that is below `extent` in every run.
bool is_clamped_below(const Ir& ir, const Node& node, const Extent& extent) {
  return node.applies(Primitive::minimum) && std::ranges::any_of(node.inputs, [&](Id input) {
           const auto* limit = ir[ir.base(input)].if_is<kind::Index>();
           return limit != nullptr && surely_less(limit->place.high(), extent);
         });
}

}  // namespace

bool surely_inside(const Ir& ir, Id x, const Extent& extent) {
  if (const auto* index = ir[ir.base(x)].if_is<kind::Index>())
    return index->place.is_inside(extent).empty();
  const Bounds bounds = bounds_of(ir, x);
  return bounds.lies_in({0, static_cast<double>(extent.least() - 1)}) ||
         (bounds.low >= 0 && is_clamped_below(ir, ir[ir.base(x)], extent));
}

}  // namespace outlive::detail::codegen
