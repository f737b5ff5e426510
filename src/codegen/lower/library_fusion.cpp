#include "codegen/lower/library_fusion.hpp"

#include <set>

namespace outlive::detail::codegen {
namespace {

// That of the composite's result, if this gradient comes from nothing else. One of a higher order
// also has terms that came through the first.
std::optional<NodeIndex> sole_cotangent(const Site& site, const ops::Mark& op) {
  std::optional<NodeIndex> found;
  std::set<NodeIndex> seen;
  for (std::vector<NodeIndex> open = site.node().inputs; !open.empty();) {
    const NodeIndex index = open.back();
    open.pop_back();
    if (!seen.insert(index).second) continue;
    const auto* mark = std::get_if<ops::Mark>(&site.tape[index].op->kind);
    if (mark == nullptr) {
      if (given_in(site.tape[index]) != nullptr) return std::nullopt;
      open.insert(open.end(), site.tape[index].inputs.begin(), site.tape[index].inputs.end());
    } else if (mark->composite != op.composite || mark->order > 1) {
      return std::nullopt;
    } else if (mark->order == 1) {
      if (found || mark->part != ops::Mark::result) return std::nullopt;
      found = index;
    }
  }
  return found;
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
    if (const auto* mark = std::get_if<ops::Mark>(&node.op->kind))
      marked_[mark->composite.get()].differentiated |= mark->order > 0;
    for (const NodeIndex input : node.inputs) {
      ++uses_[input];
      last_user_[input] = index;
    }
  }
}

Id LibraryFusion::matmul(const Site& site, const ops::Matmul& op) {
  const Shape& left = site.shape(0);
  const std::size_t last = left.size() - 1;
  const Product product{.a = factor(site, op, 0),
                        .b = factor(site, op, 1),
                        .batch = count_of(left, 0, last - 1),
                        .m = left[last - 1],
                        .k = left[last],
                        .n = site.shape(1)[last]};
  const auto [a, b, batch, m, k, n] = product;
  const auto* user = std::get_if<ops::Permute>(&site.tape[last_user_[site.index]].op->kind);
  if (uses_[site.index] == 1 && k > 0 && user != nullptr &&
      user->order[last] == std::ssize(left) - 2) {
    // The transposed product has the same bits, and lies as its user reads it.
    const auto turned = [&, count = batch](Id x, std::int64_t rows, std::int64_t columns) {
      return ir_.view(x, permuted({count, rows, columns}, {0, 2, 1}));
    };
    const Product swapped{turned(b, k, n), turned(a, m, k), batch, n, k, m};
    return turned(multiply(lowering_, swapped), n, m);
  }
  const Id result = multiply(lowering_, product);
  if (ir_[result].is<kind::Result>() && batch == 1) served_.insert({result, {product, {}}});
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

Id LibraryFusion::mark(const Site& site, const ops::Mark& op) {
  Marked& marked = marked_[op.composite.get()];
  return op.composite->function == ops::Composite::Function::attention
             ? mark_attention(site, op, marked)
             : mark_gelu(site, op, marked);
}

Id LibraryFusion::mark_gelu(const Site& site, const ops::Mark& op, Marked& marked) {
  if (op.order > 0) return site.in(0);
  if (op.part == ops::Mark::result) {
    if (marked.served.empty()) return site.in(0);
    if (marked.differentiated) activations_.insert({marked.served[0], site.in(0)});
    return marked.served[0];
  }
  // cuBLASLt's GELU is too coarse for f64, and the CPU's would be one more pass.
  const Served* found = own_product(site, 0);
  if (found == nullptr || site.dtype() == DType::f64 || !lowering_.target.on_gpu())
    return site.in(0);
  marked.served = library_product(lowering_, found->product, {found->epilogue.bias, true});
  return marked.served[1];
}

Id LibraryFusion::mark_attention(const Site& site, const ops::Mark& op, Marked& marked) {
  if (op.part == ops::Mark::result)
    return op.order == 0 && !marked.served.empty() ? marked.served[0] : site.in(0);
  if (op.order == 0) {
    marked.attending.how = *op.composite;
    marked.attending.operands[op.part] = site.in(0);
    marked.attending.shapes[op.part] = site.shape(0);
    if (++marked.operands == 3) marked.served = library_attention(lowering_, marked.attending);
  } else if (op.order == 1 && !marked.served.empty()) {
    if (const auto cotangent = sole_cotangent(site, op)) {
      return library_attention_backward(lowering_, marked.attending, marked.served,
                                        site.ids[*cotangent])[op.part];
    }
  }
  return site.in(0);
}

}  // namespace outlive::detail::codegen
