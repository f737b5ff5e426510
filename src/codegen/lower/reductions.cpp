// Each stage of a long reduction takes aligned runs of 2^k terms, which are subtrees of the
// pairwise order. So the stages are ordinary nodes, and `exact` costs no kernel of its own.

#include "codegen/lower/lowering.hpp"

namespace outlive::detail::codegen {
namespace {

// One thread combines so many.
constexpr std::int64_t max_folded = 16;

// The threads of a block hold so many in their registers.
constexpr std::int64_t max_row = 4096;

// In `exact` a block loops over a row of up to so many terms.
constexpr std::int64_t max_exact_row = 1 << 18;

// A stage pads each row to whole runs, so a row whose length is given at run time takes short ones.
constexpr std::int64_t dynamic_run = 1024;

// On the CPU, running totals pay from so many terms on. A longer row than the second is cut up.
constexpr std::int64_t min_running = 128;
constexpr std::int64_t max_running_row = 32768;

// Of x [count, size].
Id fold(Ir& ir, Primitive combine, Id x, const Extent& count) {
  if (count == 1) return ir.map(Primitive::same, {x});
  return ir.add({kind::Fold{combine, count}, ir[x].dtype, ir[x].size / count, {x}});
}

Id along_rows(Lowering& lowering, Primitive combine, Id x, const Extent& length) {
  Ir& ir = lowering.ir;
  const DType dtype = ir[x].dtype;
  const Extent rows = ir[x].size / length;
  const std::int64_t most = length.most();
  if (most <= 2) return fold(ir, combine, ir.view(x, permuted({rows, length}, {1, 0})), length);

  // A block loops over a longer row, which pays while the rows fill the card.
  const Target& target = lowering.target;
  const bool fills = rows.least() >= target.device.multiprocessors;
  const bool looped =
      target.on_gpu() && (target.exact() ? fills && length.fixed() && most <= max_exact_row
                                         : fills || most <= 16 * max_row);
  const std::int64_t run = length.fixed() ? max_row : dynamic_run;
  if (most <= run || looped) return ir.add({kind::Rows{combine, length}, dtype, rows, {x}});

  const Extent runs = ceiling(length, run);
  const Extent size = rows * runs * run;
  const std::vector<Expr> at = unravel(element(size), {rows, runs * run});
  // Adding -0 changes no bit, and an extreme does not mind meeting an element twice.
  const Expr place = at[0] * length + at[1].inside(length);
  const Id padded = combine == Primitive::add
                        ? ir.guarded(x, place, {{at[1], length}}, ir.literal(dtype, -0.0, size))
                        : ir.view(x, size, place);
  return along_rows(lowering, combine, along_rows(lowering, combine, padded, run), runs);
}

Id along_columns(Lowering& lowering, Primitive combine, Id x, const Extent& count) {
  Ir& ir = lowering.ir;
  const std::int64_t most = count.most();
  if (most <= max_folded) return fold(ir, combine, x, count);
  const Extent columns = ir[x].size / count;
  // Bands are low enough that the kernel which makes x still fills the card.
  const std::int64_t band = !lowering.target.on_gpu() || most <= 8 * max_folded ? 8
                            : most <= 16 * max_folded || (most > 32 * max_folded && most <= 4096)
                                ? 16
                                : 32;
  const Extent bands = ceiling(count, band);
  return along_columns(
      lowering, combine,
      ir.add({kind::Columns{combine, columns, band}, ir[x].dtype, bands * columns, {x}}), bands);
}

}  // namespace

Id reduce(Lowering& lowering, Primitive combine, Id x, const Extents& shape,
          const Reduced& reduced) {
  Ir& ir = lowering.ir;
  const DType dtype = ir[x].dtype;
  const Extent count = reduced.count_in(shape);
  const Extent size = count_of(reduced.removed_from(shape));
  if (count == 0) return ir.literal(dtype, 0, size);

  bool ends_rows = true;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) ends_rows = reduced.has(axis);
  }
  const Id rows = ir.view(ir.widen(x), permuted(shape, reduced.last_in(shape.size())));
  return ir.convert(
      ends_rows
          ? along_rows(lowering, combine, rows, count)
          : along_columns(lowering, combine, ir.view(rows, permuted({size, count}, {1, 0})), count),
      dtype);
}

Id sum_of_products(Lowering& lowering, Id terms, const Extents& shape, int axis) {
  Ir& ir = lowering.ir;
  const Reduced reduced{{axis}};
  const Extent& count = shape[axis];
  const Extent size = count_of(reduced.removed_from(shape));
  const DType dtype = ir[terms].dtype;
  const bool along = static_cast<std::size_t>(axis) + 1 == shape.size();
  if (lowering.target.on_gpu() || size == 0 || count.most() < min_running ||
      (along && count.most() > max_running_row)) {
    return reduce(lowering, Primitive::add, terms, shape, reduced);
  }
  if (along) return ir.add({kind::Rows{Primitive::add, count, true}, dtype, size, {terms}});

  // High bands leave little for the later stages, and low ones give each core some.
  const std::int64_t band = std::clamp<std::int64_t>(power_of_two_from(count.most()) / 16, 64, 256);
  const Extent bands = ceiling(count, band);
  const Id rows = ir.view(terms, permuted(shape, reduced.last_in(shape.size())));
  const Id columns = ir.view(rows, permuted({size, count}, {1, 0}));
  return along_columns(
      lowering, Primitive::add,
      ir.add({kind::Columns{Primitive::add, size, band, true}, dtype, bands * size, {columns}}),
      bands);
}

Id under_windows(Ir& ir, Id image, const ops::Windows& windows, const Expr& plane,
                 const Expr& window, const Expr& place, Id padding) {
  const std::vector<Expr> starts = unravel(window, windows.output);
  const std::vector<Expr> offsets = unravel(place, windows.window);
  std::vector<Guard> guards;
  Expr at = plane;
  for (std::size_t axis = 0; axis < starts.size(); ++axis) {
    const Expr covered = starts[axis] * windows.stride[axis] +
                         offsets[axis] * windows.dilation[axis] - windows.padding[axis];
    guards.push_back({covered, windows.input[axis]});
    at = at * windows.input[axis] + covered.inside(windows.input[axis]);
  }
  return ir.guarded(image, at, std::move(guards), padding);
}

Id pool(Lowering& lowering, const ops::Pool& op, Id x, const Extents& shape, bool channels_last) {
  Ir& ir = lowering.ir;
  const Extent inner = channels_last ? shape[1] : 1;
  const Extents terms{count_of(op.windows.window), channels_last ? shape[0] : count_of(shape, 0, 2),
                      count_of(op.windows.output), inner};
  const std::vector<Expr> at = unravel(element(count_of(terms)), terms);
  const Expr plane = at[1] * inner + at[3];
  const Id padding =
      ir.literal(ir[x].dtype, op.greatest ? -math::infinity<double>() : 0.0, count_of(terms));
  return reduce(lowering, op.greatest ? Primitive::maximum : Primitive::add,
                under_windows(ir, x, op.windows, plane, at[2], at[0], padding), terms, {{0}});
}

}  // namespace outlive::detail::codegen
