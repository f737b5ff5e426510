#include "codegen/lower/library_fusion.hpp"

namespace outlive::detail::codegen {
namespace {

// Whether x is the result of a product by a generated kernel, with or without a bias.
bool follows_own_product(const Ir& ir, Id x) {
  const auto unconverted = [&](Id id) {
    return ir[id].is<kind::Convert>() ? ir[id].inputs[0] : id;
  };
  const auto is_product = [&](Id id) { return ir[unconverted(id)].is<kind::Product>(); };
  const Node& sum = ir[unconverted(x)];
  return is_product(x) ||
         (sum.applies(Primitive::add) && std::ranges::any_of(sum.inputs, is_product));
}

}  // namespace

LibraryFusion::LibraryFusion(const Schedule& schedule, Lowering& lowering)
    : lowering_(lowering),
      ir_(lowering.ir),
      uses_(schedule.recording.nodes.size()),
      last_user_(uses_.size()) {
  for (const NodeIndex index : schedule.outputs) uses_[index] += 2;
  for (const auto& [target, value] : schedule.updates) uses_[value] += 2;
  for (const NodeIndex index : schedule.nodes) {
    const detail::Node& node = schedule.recording.nodes[index];
    if (const auto* op = std::get_if<ops::Composite>(&node.op->kind);
        op != nullptr && op->function == ops::Composite::Function::gelu_tanh)
      gelus_[node.inputs[1]].differentiated |= op->gradient_for.has_value();
    for (const NodeIndex input : node.inputs) {
      ++uses_[input];
      last_user_[input] = index;
    }
  }
}

Id LibraryFusion::matmul(const Site& site, const ops::Matmul& op) {
  const Extents& left = site.shape(0);
  const std::size_t last = left.size() - 1;
  const Product product{.a = factor(site, op, 0),
                        .b = factor(site, op, 1),
                        .batch = count_of(left, 0, last - 1),
                        .m = left[last - 1],
                        .k = left[last],
                        .n = site.shape(1)[last]};
  const auto [a, b, batch, m, k, n] = product;
  const auto* user = std::get_if<ops::Permute>(&site.tape[last_user_[site.index]].op->kind);
  if (uses_[site.index] == 1 && k != 0 && user != nullptr &&
      user->order[last] == std::ssize(left) - 2) {
    // The transposed product has the same bits, and lies as its user reads it.
    const auto turned = [&, count = batch](Id x, const Extent& rows, const Extent& columns) {
      return ir_.view(x, permuted({count, rows, columns}, {0, 2, 1}));
    };
    const Product swapped{turned(b, k, n), turned(a, m, k), batch, n, k, m};
    return turned(multiply(lowering_, swapped), n, m);
  }
  const Id result = multiply(lowering_, product);
  // The CPU multiplies by a vector quickly only if there is no epilogue.
  const bool fuses = batch == 1 && (lowering_.target.on_gpu() || (m != 1 && n != 1));
  if (ir_[result].is<kind::Result>() && fuses) served_.insert({result, {product, {}}});
  return result;
}

// The gradient of a GELU keeps its input, and passes over that anyway. So the gradient of the
// next weight takes the GELU from that pass, and the first one's memory is free long before.
// Its bits differ from the library's, so nothing but such a gradient may read it.
Id LibraryFusion::factor(const Site& site, const ops::Matmul& op, std::size_t which) {
  const Id id = site.in(which);
  const Node& node = ir_[id];
  const auto* view = node.if_is<kind::View>();
  const auto found = activations_.find(view != nullptr ? node.inputs[0] : id);
  if (!op.in_gradient || found == activations_.end()) return id;
  return view != nullptr ? ir_.view(found->second, node.size, view->place) : found->second;
}

// A library's product that only this node reads, through that input.
const LibraryFusion::Served* LibraryFusion::own_product(const Site& site, std::size_t which) const {
  const auto found = served_.find(site.in(which));
  if (found == served_.end()) return nullptr;
  for (NodeIndex at = site.node().inputs[which]; uses_[at] == 1; at = site.tape[at].inputs[0]) {
    if (!std::holds_alternative<ops::Reshape>(site.tape[at].op->kind)) return &found->second;
  }
  return nullptr;
}

std::optional<Id> LibraryFusion::bias(const Site& site) {
  for (const std::size_t which : {0, 1}) {
    const Served* found = own_product(site, which);
    const Node& other = ir_[site.in(1 - which)];
    if (found == nullptr || found->epilogue.bias || !other.is<kind::View>()) continue;
    const Product& product = found->product;
    if (ir_[other.inputs[0]].size != product.n ||
        *other.place() != element(site.size()) % product.n)
      continue;
    const Epilogue epilogue{other.inputs[0]};
    const Id result = library_product(lowering_, product, epilogue)[0];
    served_.insert({result, {product, epilogue}});
    return result;
  }
  return std::nullopt;
}

Id LibraryFusion::operand(const Site& site) {
  const auto gelu = gelus_.find(site.index);
  // cuBLASLt's GELU is too coarse for f64, and the CPU's would be one more pass.
  if (gelu == gelus_.end() || site.dtype() == DType::f64 || !lowering_.target.on_gpu())
    return site.in(0);
  const Served* found = own_product(site, 0);
  if (found == nullptr) return site.in(0);
  const std::vector<Id> results =
      library_product(lowering_, found->product, {found->epilogue.bias, true});
  gelu->second.served = results[0];
  return results[1];
}

Id LibraryFusion::composite(const Site& site, const ops::Composite& op) {
  const Gelu& gelu = gelus_.at(site.node().inputs[1]);
  const Id own = own_gelu(site, op);
  if (op.gradient_for || !gelu.served) return own;
  if (gelu.differentiated) activations_.insert({*gelu.served, own});
  return *gelu.served;
}

// With its derivative, the decomposition takes more instructions than a product's epilogue can
// hide. The short formula's errors are far below those of rounding to 16 bits.
Id LibraryFusion::own_gelu(const Site& site, const ops::Composite& op) {
  const Target& target = lowering_.target;
  if (!target.on_gpu() || target.exact() || element_size(site.dtype()) != 2) return site.in(0);
  const bool slope = op.gradient_for.has_value();
  const Id y = ir_.add({kind::Gelu{slope}, DType::f32, site.size(), {ir_.widen(site.in(1))}});
  if (!slope) return ir_.convert(y, site.dtype());
  Node gradient{
      kind::Map{Primitive::multiply}, DType::f32, site.size(), {ir_.widen(site.in(2)), y}};
  if (follows_own_product(ir_, site.in(1))) {
    // The epilogue that computes the GELU has most of its slope, and keeps that in place of x.
    gradient.held = {ir_.convert(y, site.dtype())};
    gradient.inputs[1] = ir_.widen(gradient.held[0]);
  }
  return ir_.convert(ir_.add(std::move(gradient)), site.dtype());
}

}  // namespace outlive::detail::codegen
