// Which of our own kernels serves a product, and in how many parts.

#include "codegen/lower/lowering.hpp"
#include "math/tensor_core.hpp"

namespace outlive::detail::codegen {
namespace {

using Kernel = kind::Product::Kernel;

// Whether it is `where(abs(x) < number, x, number)`, by which attention leaves out infinities.
bool is_screen(const Ir& ir, const Node& node) {
  if (!node.applies(Primitive::where)) return false;
  const Node& test = ir[node.inputs[0]];
  if (!test.applies(Primitive::less)) return false;
  const Node& size = ir[test.inputs[0]];
  return size.applies(Primitive::abs) && size.inputs[0] == node.inputs[1] &&
         ir[test.inputs[1]].is<kind::Literal>() && ir[node.inputs[2]].is<kind::Literal>();
}

// A kernel reads each factor once for each tile, so it takes from memory all but moves, casts and
// screens.
void hold(const Ir& ir, Id x, bool may_gather, std::vector<Id>& held) {
  const Id base = ir.base(x);
  const Node& node = ir[base];
  if (node.is<kind::Literal, kind::Index>()) return;
  if (is_screen(ir, node)) return hold(ir, node.inputs[1], may_gather, held);
  const auto is_free = [&](Id input) { return ir[ir.base(input)].is_leaf(); };
  if ((node.is<kind::Gather>() && may_gather) ||
      (node.is<kind::Convert>() && is_free(node.inputs[0]))) {
    for (const Id input : node.inputs) hold(ir, input, /*may_gather=*/false, held);
  } else {
    held.push_back(base);
  }
}

Kernel kernel_for(const Lowering& lowering, const Product& product) {
  const DType dtype = lowering.ir[product.a].dtype;
  if (lowering.target.has_tensor_cores(dtype)) return Kernel::mma;
  return lowering.target.sums_as_tensor_cores(dtype) ? Kernel::emulated : Kernel::fma;
}

// The larger factor, as [batch, outer, k], if strides can say where it lies.
std::optional<Window> larger_factor(const Ir& ir, const Product& product) {
  const auto [a, b, batch, m, k, n] = product;
  if (m.most() > n.most()) return ir.window(a, {batch, m, k});
  std::optional<Window> window = ir.window(b, {batch, k, n});
  if (window) {
    std::swap(window->shape[1], window->shape[2]);
    std::swap(window->strides[1], window->strides[2]);
  }
  return window;
}

// A block of `mma.sync` splits up to 8 chains among its own warps, which saves a launch. But that
// fills the card only with narrow tiles, and memory serves those slowly unless they lie along k.
std::int64_t mma_part_length(const Lowering& lowering, const Product& product) {
  const auto tiles = [&](std::int64_t size) {
    return (product.batch * ceiling(product.m, size) * ceiling(product.n, size)).most();
  };
  const std::optional<Window> larger = larger_factor(lowering.ir, product);
  const std::int64_t terms = product.k.most();
  const std::int64_t places = lowering.target.device.multiprocessors;
  const bool along_k = larger && larger->strides[2] == 1;
  const bool few = along_k ? 2 * tiles(16) <= places : 4 * tiles(64) <= places;
  const bool very_long = terms > 8L * math::tensor_chain_length || (terms > 8192 && !along_k);
  const bool leaves_room = few || (very_long && tiles(64) <= 2 * places);
  if (terms <= math::tensor_chain_length || !leaves_room) return terms;
  if (lowering.target.exact()) return math::tensor_chain_length;
  return std::max<std::int64_t>(power_of_two_from(ceiling(terms * tiles(64), 4 * places)), 1024);
}

// With too few tiles for the device, each part of the sum gets its own, and whoever reads the
// result adds them. This gives the terms of a part, or all that there are.
std::int64_t part_length(const Lowering& lowering, const Product& product, Kernel kernel) {
  if (kernel == Kernel::mma) return mma_part_length(lowering, product);
  const Target& target = lowering.target;
  const std::int64_t terms = product.k.most();
  const std::int64_t chain = kernel == Kernel::fma ? chain_length : math::tensor_chain_length;
  const bool few =
      (product.batch * product.m * product.n).most() <= (target.on_gpu() ? 1 << 18 : 1 << 14);
  return few && terms >= 2 * chain ? chain : terms;
}

// Whether a few rows meet a weight that `mma.sync` reads at the memory's speed. One row is faster
// still as a sum, if the weight lies along k and the numerics allow.
bool has_few_rows(const Lowering& lowering, const Product& product) {
  const Ir& ir = lowering.ir;
  const auto [a, b, batch, m, k, n] = product;
  const std::optional<Window> weight = larger_factor(ir, product);
  if (!lowering.target.has_tensor_cores(ir[a].dtype) || batch != 1 || !weight ||
      !ir[ir.base(m.most() > n.most() ? a : b)].is_leaf() || std::min(m.most(), n.most()) > 16)
    return false;
  const std::size_t along = weight->strides[2] == 1 ? 2 : 1;
  if (along == 2 && std::min(m.most(), n.most()) == 1 && !lowering.target.exact()) return false;
  const auto is_aligned = [](const Extent& elements) { return multiple_of(elements) % 8 == 0; };
  return weight->shape[1].most() >= 256 && k.most() >= 256 && weight->strides[along] == 1 &&
         is_aligned(weight->shape[along]) && is_aligned(weight->strides[3 - along]) &&
         is_aligned(weight->offset);
}

// Whether it is too short for `wgmma`. Ours on `mma.sync` then starts early, which a library's does
// not.
bool is_brief_on_hopper(const Lowering& lowering, const Product& product) {
  const Target& target = lowering.target;
  return target.has_wgmma(lowering.ir[product.a].dtype) && !target.exact() &&
         std::min(product.m.most(), product.n.most()) > 16 && product.steps() < 0x1p28;
}

// A vector times a matrix is bound by memory, and a tile would be nearly empty. As a sum of rows or
// of columns it reads the matrix as that lies, and fuses with what follows.
Id as_sum(Lowering& lowering, const Product& product) {
  Ir& ir = lowering.ir;
  const auto [a, b, batch, m, k, n] = product;
  const bool few_rows = m.most() <= n.most();
  const std::optional<Window> matrix =
      few_rows ? ir.window(b, {batch, k, n}) : ir.window(a, {batch, m, k});
  const bool along_k = m * n == 1 || !matrix || matrix->strides[few_rows ? 1 : 2] == 1;
  const Extents shape = along_k ? Extents{batch, m, n, k} : Extents{batch, k, m, n};
  const auto spread = [&](Id x, const Extents& strides) {
    return ir.widen(ir.view(x, Window{shape, strides}));
  };
  Node terms{.kind = kind::Map{Primitive::multiply},
             .dtype = accumulator_of(ir[a].dtype),
             .size = count_of(shape),
             .inputs = {spread(a, along_k ? Extents{m * k, k, 0, 1} : Extents{m * k, 1, k, 0}),
                        spread(b, along_k ? Extents{k * n, 0, 1, n} : Extents{k * n, n, 0, 1})}};
  hold(ir, few_rows ? a : b, /*may_gather=*/false, terms.held);
  return ir.convert(sum_of_products(lowering, ir.add(std::move(terms)), shape, along_k ? 3 : 1),
                    ir[a].dtype);
}

// The CPU's library reads such a matrix in several runs at once, which is faster if it is large.
bool is_cpu_matrix_in_memory(const Lowering& lowering, const Product& product) {
  const Ir& ir = lowering.ir;
  const auto [a, b, batch, m, k, n] = product;
  if (lowering.target.on_gpu() || batch != 1 || std::min((m * n).most(), k.most()) < 64)
    return false;
  const Id matrix = m == 1 ? b : a;
  const std::optional<Window> window = ir.window(matrix, m == 1 ? Extents{k, n} : Extents{m, k});
  return ir[ir.base(matrix)].is_leaf() && window &&
         std::ranges::count(window->strides, Extent(1)) == 1;
}

}  // namespace

Id joined_parts(Ir& ir, Node node, DType dtype) {
  const Extent parts = node.as<kind::Product>().parts;
  const Id sums = ir.add(std::move(node));
  if (parts == 1) return ir.convert(sums, dtype);
  const kind::Fold chains{.combine = Primitive::add, .count = parts, .in_order = true};
  return ir.convert(ir.add({chains, ir[sums].dtype, ir[sums].size / parts, {sums}}), dtype);
}

Id tiled_product(Lowering& lowering, const Product& product, std::array<Id, 2> sources,
                 std::string reason) {
  Ir& ir = lowering.ir;
  const auto [a, b, batch, m, k, n] = product;
  const DType dtype = ir[a].dtype;
  const Extent size = batch * m * n;
  if (k == 0) return ir.literal(dtype, 0, size);

  const Kernel kernel = kernel_for(lowering, product);
  const std::int64_t length = part_length(lowering, product, kernel);
  const Extent parts = length < k.most() ? ceiling(k, length) : 1;
  if (!known_to_host(size * k)) reason = "the device gives its size";
  if (reason.empty())
    reason = why_generated(lowering.target, Library::blaslt, dtype, product.steps());
  Node node{
      .kind = kind::Product{batch, m, k, n, parts, length, kernel, std::move(reason)},
      .dtype = kernel == Kernel::mma && parts == 1 ? dtype : accumulator_of(dtype),
      .size = parts * size,
      .inputs = kernel == Kernel::fma ? std::vector{ir.widen(a), ir.widen(b)} : std::vector{a, b}};
  for (const Id source : sources) hold(ir, source, product.steps() <= 0x1p22, node.held);
  return joined_parts(ir, std::move(node), dtype);
}

Id multiply(Lowering& lowering, const Product& product) {
  if (const auto served = on_wgmma(lowering, product)) return *served;
  if (has_few_rows(lowering, product))
    return tiled_product(lowering, product, {product.a, product.b}, "it has few rows");
  if (is_brief_on_hopper(lowering, product))
    return tiled_product(lowering, product, {product.a, product.b}, "it gains by fusing");
  // No library can take a length from the device, and a few rows would leave a tile nearly empty.
  const std::int64_t few = known_to_host(product.m * product.k * product.n) ? 1 : 8;
  const bool is_sum = !lowering.target.exact() &&
                      std::min(product.m.most(), product.n.most()) <= few && product.k != 0;
  if (is_sum && !is_cpu_matrix_in_memory(lowering, product)) return as_sum(lowering, product);
  const std::vector<Id> served = library_product(lowering, product);
  if (!served.empty()) return served[0];
  return is_sum ? as_sum(lowering, product)
                : tiled_product(lowering, product, {product.a, product.b});
}

}  // namespace outlive::detail::codegen
