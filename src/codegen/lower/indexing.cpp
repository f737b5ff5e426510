// A scatter sorts its indices, after which each element of the result adds up its own updates in
// their order. That needs no atomics, and fuses like any other expression.

#include <set>

#include "codegen/lower/bounds.hpp"
#include "codegen/lower/lowering.hpp"

namespace outlive::detail::codegen {
namespace {

// The whole array is [outer, axis, inner], and what is picked is [outer, per_batch, inner].
struct PickedAxes {
  explicit PickedAxes(const Picking& picking)
      : outer(count_of(picking.whole, 0, picking.indexing.axis)),
        between(count_of(picking.whole, picking.indexing.batch, picking.indexing.axis)),
        axis(picking.whole[picking.indexing.axis]),
        inner(count_of(picking.whole, picking.indexing.axis + 1)),
        per_batch(count_of(picking.of_indices, picking.indexing.batch)) {}

  Extent outer;
  Extent between;  // The part of `outer` that shares its indices.
  Extent axis;
  Extent inner;
  Extent per_batch;
};

// For each element that is picked: its index, and how to get from that to its place in the whole.
std::pair<Id, kind::Gather> places_of(Ir& ir, const Picking& picking) {
  const PickedAxes axes(picking);
  const Extents picked{axes.outer, axes.per_batch, axes.inner};
  const Extent size = count_of(picked);
  const std::vector<Expr> at = unravel(element(size), picked);
  return {ir.view(picking.indices, size, at[0] / axes.between * axes.per_batch + at[1]),
          {at[0] * (axes.axis * axes.inner) + at[2], axes.inner, axes.axis}};
}

Id clamped(Ir& ir, Id x, const Extent& low, const Extent& high) {
  const Extent size = ir[x].size;
  return ir.map(Primitive::minimum,
                {ir.map(Primitive::maximum, {x, ir.number(size, low)}), ir.number(size, high)});
}

// Each index above its position, in rising order within each batch.
Id sorted_keys(Lowering& lowering, Id indices, const PickedAxes& axes, std::int64_t shift) {
  Ir& ir = lowering.ir;
  const Extent size = ir[indices].size;
  const std::int64_t most = axes.per_batch.most();
  if (const auto* constant = ir[indices].if_is<kind::Constant>()) {
    std::vector<std::int64_t> keys = constant->tensor.to<std::int64_t>();
    for (std::int64_t i = 0; i < std::ssize(keys); ++i)
      keys[i] = std::clamp<std::int64_t>(keys[i], 0, axes.axis.most() - 1) << shift | i % most;
    for (auto first = keys.begin(); first != keys.end(); first += most)
      std::sort(first, first + most);
    return ir.constant(keys);
  }
  const Id sound = clamped(ir, ir.convert(indices, DType::i64), 0, axes.axis - 1);
  Id keys = ir.map(Primitive::add,
                   {ir.map(Primitive::multiply, {sound, ir.number(size, std::int64_t{1} << shift)}),
                    ir.index(size, element(size) % axes.per_batch)});
  // A GPU has threads to spare, and pays for each pass.
  const bool wide = lowering.target.on_gpu();
  for (std::int64_t run = 1; run < most;) {
    const std::int64_t fan = std::min<std::int64_t>(ceiling(most, run), !wide      ? 8
                                                                        : run == 1 ? 256
                                                                                   : 16);
    keys = ir.add({.kind = kind::Merge{axes.per_batch, run, fan},
                   .dtype = DType::i64,
                   .size = size,
                   .inputs = {keys},
                   .held = {keys}});
    run *= fan;
  }
  return keys;
}

// Whether a kernel that computes `from` might read `x` to do so.
bool may_read(const Ir& ir, Id from, Id x) {
  std::set<Id> seen;
  for (std::vector<Id> open{from}; !open.empty();) {
    const Id id = open.back();
    open.pop_back();
    if (id == x) return true;
    const Node& node = ir[id];
    if (id > x && seen.insert(id).second && !node.is_standalone() && !node.is_reduction())
      open.insert(open.end(), node.inputs.begin(), node.inputs.end());
  }
  return false;
}

Id add_check(Ir& ir, calls::Command command, std::string title, Id status) {
  kind::Call call{.command = std::move(command),
                  .title = std::move(title),
                  .reason = "they may be out of range",
                  .operands = {all_of({1})}};
  return ir.add_distinct({std::move(call), DType::u8, 0, {status}, {status}});
}

}  // namespace

void check(Lowering& lowering, std::string_view operation, const Picking& picking) {
  Ir& ir = lowering.ir;
  const Extent& extent = picking.whole[picking.indexing.axis];
  const Extent size = ir[picking.indices].size;
  const std::pair subject(picking.indices, to_string(extent));
  if (size == 0 || lowering.checks.contains(subject)) return;
  if (extent == 0)
    raise(ErrorKind::invalid_data, "{}: every index is outside an axis of 0 elements", operation);
  if (surely_inside(ir, picking.indices, extent)) return;

  // The status word is the first such index, which cannot be 0.
  const Id wide = ir.convert(picking.indices, DType::i64);
  const auto sound = [&](Id x) {
    return ir.map(Primitive::minimum,
                  {ir.map(Primitive::less_equal, {ir.number(ir[x].size, 0), x}, DType::boolean),
                   ir.map(Primitive::less, {x, ir.number(ir[x].size, extent)}, DType::boolean)});
  };
  const Id positions = ir.map(
      Primitive::where, {sound(wide), ir.number(size, size - 1), ir.index(size, element(size))});
  const Id first = reduce(lowering, Primitive::minimum, positions, {size}, {{0}});
  const Id suspect = gather(ir, wide, {{0, 0}, {size}, first, {}});
  const Id status = ir.map(Primitive::where, {sound(suspect), ir.number(1, 0), suspect});
  lowering.checks[subject] =
      add_check(ir, calls::CheckIndices{std::string(operation), extent, picking.indexing.bounded},
                text("check the indices of a {}", operation), status);
}

Id checked_length(Lowering& lowering, Id length, std::int64_t most) {
  Ir& ir = lowering.ir;
  const Id sound = clamped(ir, length, 1, most);
  const Id fits = ir.map(Primitive::equal, {sound, length}, DType::boolean);
  const Id positive = ir.map(Primitive::less, {ir.number(1, 0), length}, DType::boolean);
  const Id wrong = ir.map(Primitive::where, {positive, length, ir.number(1, -1)});
  const Id status = ir.map(Primitive::where, {fits, ir.number(1, 0), wrong});
  lowering.checks.try_emplace({length, text("lengths up to {}", most)},
                              add_check(ir, calls::CheckLength{most}, "check a length", status));
  return sound;
}

Id gather(Ir& ir, Id x, const Picking& picking) {
  const auto [indices, how] = places_of(ir, picking);
  return ir.add({how, ir[x].dtype, ir[indices].size, {x, indices}});
}

// What it writes must not be read from x by the same kernel, or x could not be overwritten.
Id store(Ir& ir, Id x, Id updates, const Picking& picking) {
  if (ir[updates].size == 0) return x;
  if (ir[x].is<kind::Literal, kind::Index, kind::View>()) x = ir.copy(x);
  const auto apart = [&](Id id) { return may_read(ir, id, x) ? ir.copy(id) : id; };
  Picking safe = picking;
  safe.indices = apart(picking.indices);
  const auto [indices, how] = places_of(ir, safe);
  return ir.add({kind::Store{how}, ir[x].dtype, ir[x].size, {x, indices, apart(updates)}, {x}});
}

Id scatter(Lowering& lowering, const ops::Scatter& op, Id updates, const Picking& picking) {
  Ir& ir = lowering.ir;
  const PickedAxes axes(picking);
  const DType dtype = ir[updates].dtype;
  const Extent size = count_of(picking.whole);
  if (axes.per_batch == 0) return ir.literal(op.start(dtype), size);
  const Id wide = ir.widen(updates);

  if (axes.per_batch == 1) {
    const std::vector<Expr> at = unravel(element(size), {axes.outer, axes.axis, axes.inner});
    // In 32 bits where they will do. An index that wraps has failed the run.
    const DType narrow = axes.axis.most() <= INT32_MAX ? DType::i32 : DType::i64;
    const Id named =
        ir.map(Primitive::equal,
               {ir.view(ir.convert(picking.indices, narrow), size, at[0] / axes.between),
                ir.convert(ir.index(size, at[1]), narrow)},
               DType::boolean);
    const Id start = ir.literal(op.start(ir[wide].dtype), size);
    const Id update = ir.map(op.combine, {start, ir.view(wide, size, at[0] * axes.inner + at[2])});
    return ir.convert(ir.map(Primitive::where, {named, update, start}), dtype);
  }

  const std::int64_t shift =
      std::countr_zero<std::uint64_t>(power_of_two_from(axes.per_batch.most()));
  const Id keys = sorted_keys(lowering, picking.indices, axes, shift);
  const SortedKeys layout{axes.per_batch, axes.axis, shift};
  const Id starts = ir.add({.kind = kind::Search{layout},
                            .dtype = DType::i64,
                            .size = axes.outer / axes.between * (axes.axis + 1),
                            .inputs = {keys},
                            .held = {keys}});
  return ir.convert(ir.add({.kind = kind::Segments{op.combine, layout, axes.inner, axes.between},
                            .dtype = ir[wide].dtype,
                            .size = size,
                            .inputs = {wide, keys, starts},
                            .held = {keys, starts}}),
                    dtype);
}

}  // namespace outlive::detail::codegen
