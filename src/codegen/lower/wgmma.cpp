// Which products go to Hopper's tensor cores, and how their factors reach the copy engine.

#include "codegen/tiling/wgmma.hpp"

#include "codegen/lower/lowering.hpp"
#include "math/tensor_core.hpp"

namespace outlive::detail::codegen {
namespace {

// x [batch, rows, columns], as a view of a copy whose rows start at multiples of 16 bytes. A
// transposed x stays so.
Id aligned_copy(Ir& ir, Id x, const Extents& shape) {
  const std::optional<Window> window = ir.window(x, shape);
  const bool turned = window && window->strides[1] == 1 && window->strides[2] != 1;
  const Extent& length = shape[turned ? 1 : 2];
  const Extent stride = multiple_of(length) % 8 == 0 ? length : ceiling(length, 8) * 8;
  const Extents padded{shape[0], shape[turned ? 2 : 1], stride};
  const std::vector<Expr> at = unravel(element(count_of(padded)), padded);
  const Expr along = at[2].inside(length);
  const Id copy = ir.copy(ir.view(
      x, count_of(padded), ravel({at[0], turned ? along : at[1], turned ? at[1] : along}, shape)));
  const Extent matrix = count_of(padded, 1);
  return ir.view(copy,
                 Window{shape, turned ? Extents{matrix, 1, stride} : Extents{matrix, stride, 1}});
}

}  // namespace

std::optional<Id> on_wgmma(Lowering& lowering, const Product& product) {
  // A factor is worth a copy if each of its elements is used so many times.
  constexpr std::int64_t min_uses = 256;
  Ir& ir = lowering.ir;
  const auto [a, b, batch, m, k, n] = product;
  const DType dtype = ir[a].dtype;
  // A few short sums are over before the copy engine would have got going.
  const bool brief = (batch * m * n).most() <= 1 << 15 && k.most() <= math::tensor_chain_length;
  if (!lowering.target.has_wgmma(dtype) || std::min(m.most(), n.most()) <= 16 || brief ||
      product.steps() < 0x1p22 || !known_to_host(k)) {
    return std::nullopt;
  }
  std::vector factors{a, b};
  std::array<wgmma::Layout, 2> factor_layouts;
  for (const std::size_t which : {0, 1}) {
    const Extents shape = which == 0 ? Extents{batch, m, k} : Extents{batch, k, n};
    if (!mapped_factor(ir, factors[which], which, shape) && (which == 0 ? n : m).most() >= min_uses)
      factors[which] = aligned_copy(ir, factors[which], shape);
    const std::optional<MappedFactor> mapped = mapped_factor(ir, factors[which], which, shape);
    if (!mapped) return std::nullopt;
    factor_layouts[which] = mapped->layout;
  }
  const std::int64_t length = wgmma_part_length(
      lowering.target,
      {batch.most(), m.most(), k.most(), n.most(), k.most(), factor_layouts[0], factor_layouts[1]});
  const Extent parts = length < k.most() ? ceiling(k, length) : 1;
  std::string reason = lowering.target.exact()
                           ? why_generated(lowering.target, Library::blaslt, dtype, product.steps())
                           : "it is as fast as a library, and fuses more";
  return joined_parts(ir,
                      {.kind = kind::Product{batch, m, k, n, parts, length,
                                             kind::Product::Kernel::wgmma, std::move(reason)},
                       .dtype = parts == 1 ? dtype : DType::f32,
                       .size = parts * batch * m * n,
                       .inputs = factors,
                       .held = {ir.base(factors[0]), ir.base(factors[1])}},
                      dtype);
}

}  // namespace outlive::detail::codegen
