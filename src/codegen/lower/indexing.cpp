// A scatter sorts its indices, after which each element of the result adds up its own updates in
// their order. That needs no atomics, and fuses like any other expression.

#include "codegen/lower/lowering.hpp"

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
    return {static_cast<double>(index->place.low()), static_cast<double>(index->place.high())};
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

struct Extents {
  explicit Extents(const Picking& picking)
      : outer(count_of(picking.whole, 0, picking.indexing.axis)),
        between(count_of(picking.whole, picking.indexing.batch, picking.indexing.axis)),
        axis(picking.whole[picking.indexing.axis]),
        inner(count_of(picking.whole, picking.indexing.axis + 1)),
        per_batch(count_of(picking.of_indices, picking.indexing.batch)) {}

  std::int64_t outer;
  std::int64_t between;
  std::int64_t axis;
  std::int64_t inner;
  std::int64_t per_batch;
};

// Each index above its position, in rising order within each batch.
Id sorted_keys(Lowering& lowering, Id indices, const Extents& extents, std::int64_t shift) {
  Ir& ir = lowering.ir;
  const std::int64_t size = ir[indices].size;
  const std::int64_t count = extents.per_batch;
  if (const auto* constant = ir[indices].if_is<kind::Constant>()) {
    std::vector<std::int64_t> keys = constant->tensor.to<std::int64_t>();
    for (std::int64_t i = 0; i < size; ++i)
      keys[i] = std::clamp<std::int64_t>(keys[i], 0, extents.axis - 1) << shift | i % count;
    for (auto first = keys.begin(); first != keys.end(); first += count)
      std::sort(first, first + count);
    return ir.constant(keys);
  }
  const auto number = [&](std::int64_t value) { return ir.literal(DType::i64, value, size); };
  const Id sound = ir.map(Primitive::minimum,
                          {ir.map(Primitive::maximum, {ir.convert(indices, DType::i64), number(0)}),
                           number(extents.axis - 1)});
  Id keys = ir.map(Primitive::add,
                   {ir.map(Primitive::multiply, {sound, number(std::int64_t{1} << shift)}),
                    ir.index(size, element(size) % count)});
  // A GPU has threads to spare, and pays for each pass.
  const bool wide = lowering.target.on_gpu();
  for (std::int64_t run = 1; run < count;) {
    const std::int64_t fan = std::min<std::int64_t>(ceiling(count, run), !wide      ? 8
                                                                         : run == 1 ? 256
                                                                                    : 16);
    keys = ir.add({.kind = kind::Merge{count, run, fan},
                   .dtype = DType::i64,
                   .size = size,
                   .inputs = {keys},
                   .held = {keys}});
    run *= fan;
  }
  return keys;
}

}  // namespace

void check(Lowering& lowering, std::string_view operation, const Picking& picking) {
  Ir& ir = lowering.ir;
  const std::int64_t extent = picking.whole[picking.indexing.axis];
  const std::int64_t size = ir[picking.indices].size;
  if (size == 0 || lowering.checks.contains({picking.indices, extent})) return;
  if (extent == 0)
    raise(ErrorKind::invalid_data, "{}: every index is outside an axis of 0 elements", operation);
  if (bounds_of(ir, picking.indices).lies_in({0, static_cast<double>(extent - 1)})) return;

  // The status word is the first such index, which cannot be 0.
  const Id wide = ir.convert(picking.indices, DType::i64);
  const auto sound = [&](Id x) {
    const auto number = [&](std::int64_t value) {
      return ir.literal(DType::i64, value, ir[x].size);
    };
    return ir.map(Primitive::minimum,
                  {ir.map(Primitive::less_equal, {number(0), x}, DType::boolean),
                   ir.map(Primitive::less, {x, number(extent)}, DType::boolean)});
  };
  const Id positions =
      ir.map(Primitive::where,
             {sound(wide), ir.literal(DType::i64, size - 1, size), ir.index(size, element(size))});
  const Id first = reduce(lowering, Primitive::minimum, positions, {size}, {{0}});
  const Id suspect = gather(ir, wide, {{0, 0}, {size}, first, {}});
  const Id status =
      ir.map(Primitive::where, {sound(suspect), ir.literal(DType::i64, 0, 1), suspect});

  kind::Call call{.command = calls::CheckIndices{std::string(operation), extent},
                  .title = text("check the indices of a {}", operation),
                  .reason = "they may be out of range",
                  .operands = {all_of({1})}};
  lowering.checks[{picking.indices, extent}] = ir.add_distinct({.kind = std::move(call),
                                                                .dtype = DType::u8,
                                                                .size = 0,
                                                                .inputs = {status},
                                                                .held = {status}});
}

Id gather(Ir& ir, Id x, const Picking& picking) {
  const Extents extents(picking);
  const Shape picked{extents.outer, extents.per_batch, extents.inner};
  const std::int64_t size = count_of(picked);
  const std::vector<Expr> at = unravel(element(size), picked);
  const Id indices =
      ir.view(picking.indices, size, at[0] / extents.between * extents.per_batch + at[1]);
  const kind::Gather how{.place = at[0] * (extents.axis * extents.inner) + at[2],
                         .stride = extents.inner,
                         .extent = extents.axis};
  return ir.add({how, ir[x].dtype, size, {x, indices}});
}

Id scatter(Lowering& lowering, Primitive combine, Id updates, const Picking& picking) {
  Ir& ir = lowering.ir;
  const Extents extents(picking);
  const DType dtype = ir[updates].dtype;
  const std::int64_t size = count_of(picking.whole);
  if (extents.per_batch == 0) return ir.literal(dtype, 0, size);
  const Id wide = ir.widen(updates);

  if (extents.per_batch == 1) {
    const std::vector<Expr> at =
        unravel(element(size), {extents.outer, extents.axis, extents.inner});
    // In 32 bits where they will do. An index that wraps has failed the run.
    const DType narrow = extents.axis <= INT32_MAX ? DType::i32 : DType::i64;
    const Id named =
        ir.map(Primitive::equal,
               {ir.view(ir.convert(picking.indices, narrow), size, at[0] / extents.between),
                ir.convert(ir.index(size, at[1]), narrow)},
               DType::boolean);
    const Id zero = ir.literal(ir[wide].dtype, 0, size);
    const Id update = ir.map(combine, {zero, ir.view(wide, size, at[0] * extents.inner + at[2])});
    return ir.convert(ir.map(Primitive::where, {named, update, zero}), dtype);
  }

  const std::int64_t shift = std::countr_zero<std::uint64_t>(power_of_two_from(extents.per_batch));
  const Id keys = sorted_keys(lowering, picking.indices, extents, shift);
  const SortedKeys layout{extents.per_batch, extents.axis, shift};
  const Id starts = ir.add({.kind = kind::Search{layout},
                            .dtype = DType::i64,
                            .size = extents.outer / extents.between * (extents.axis + 1),
                            .inputs = {keys},
                            .held = {keys}});
  return ir.convert(ir.add({.kind = kind::Segments{combine, layout, extents.inner, extents.between},
                            .dtype = ir[wide].dtype,
                            .size = size,
                            .inputs = {wide, keys, starts},
                            .held = {keys, starts}}),
                    dtype);
}

}  // namespace outlive::detail::codegen
