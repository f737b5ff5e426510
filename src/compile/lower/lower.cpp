// Each op of the tape, as nodes. What a library takes over is lowered as well, and is then dead.

#include "compile/lower/lower.hpp"

#include <set>

#include "compile/lower/lowering.hpp"

namespace outlive::detail::compiler {
namespace {

// Larger results of constants are computed by each run, which is faster than loading them.
constexpr std::int64_t max_folded_size = 4096;

// Each element of a concatenation looks at so many parts; more take several stages.
constexpr std::size_t max_joined = 4;

template <class Op>
concept Arithmetic =
    OneOf<Op, ops::Add, ops::Subtract, ops::Multiply, ops::Divide, ops::Power, ops::Maximum,
          ops::Minimum, ops::Negate, ops::Abs, ops::Exp, ops::Expm1, ops::Log, ops::Log1p,
          ops::Sqrt, ops::Tanh, ops::Sin, ops::Cos, ops::Erf, ops::Where>;

// x along `run` of an array of `shape`, and `otherwise` elsewhere.
Id placed(Ir& ir, Id x, const ops::Run& run, const Shape& shape, Id otherwise) {
  if (run.count == 0) return otherwise;
  std::vector<Expr> at = unravel(element(count_of(shape)), shape);
  const Expr from_first = at[run.axis] - run.begin;
  const std::int64_t span = run.count * run.step;
  at[run.axis] = from_first.inside(span) / run.step;
  return ir.guarded(x, ravel(at, with_extent(shape, run.axis, run.count)),
                    {from_first, from_first.inside(span) % run.step}, {span, 1}, otherwise);
}

// Of parts that are not empty.
Id joined(Ir& ir, std::span<const Id> parts, Shape shape, std::size_t axis) {
  if (parts.size() > max_joined) {
    std::vector<Id> groups;
    const std::size_t each = (parts.size() + max_joined - 1) / max_joined;
    for (; !parts.empty(); parts = parts.subspan(std::min(each, parts.size()))) {
      const Id group = joined(ir, parts.first(std::min(each, parts.size())), shape, axis);
      const Id stored = ir.add({Kind::copy, ir[group].dtype, ir[group].size, {group}});
      groups.push_back(stored);
    }
    return joined(ir, groups, shape, axis);
  }
  const std::int64_t others = count_of(with_extent(shape, axis, 1));
  shape[axis] = 0;
  for (const Id part : parts) shape[axis] += ir[part].size / others;
  Id whole = ir.literal(ir[parts[0]].dtype, 0, count_of(shape));
  std::int64_t begin = 0;
  for (const Id part : parts) {
    whole = placed(ir, part, {axis, begin, ir[part].size / others}, shape, whole);
    begin += ir[part].size / others;
  }
  return whole;
}

class Translator {
 public:
  Translator(const Schedule& schedule, const Target& target)
      : schedule_(schedule),
        nodes_(schedule.recording.nodes),
        lowering_{target, lowered_.ir},
        ids_(nodes_.size()),
        uses_(nodes_.size()),
        last_user_(nodes_.size()) {}

  Lowered run() && {
    for (const NodeIndex index : schedule_.outputs) uses_[index] += 2;
    for (const auto& [target, value] : schedule_.updates) uses_[value] += 2;
    for (const NodeIndex index : schedule_.nodes) {
      if (const auto* mark = std::get_if<ops::Mark>(&nodes_[index].op->kind))
        marked_[mark->composite.get()].differentiated |= mark->order > 0;
      for (const NodeIndex input : nodes_[index].inputs) {
        ++uses_[input];
        last_user_[input] = index;
      }
    }
    for (const NodeIndex index : schedule_.nodes) ids_[index] = translate(index);
    for (const NodeIndex index : schedule_.inputs) lowered_.inputs.push_back(translate(index));
    for (const NodeIndex index : schedule_.outputs) lowered_.outputs.push_back(ids_[index]);
    for (const auto& [target, value] : schedule_.updates)
      lowered_.updates.emplace_back(translate(target), ids_[value]);
    for (const auto& [subject, call] : lowering_.checks) lowered_.checks.push_back(call);
    return std::move(lowered_);
  }

 private:
  // What is known of one Composite.
  struct Marked {
    Attending attending;
    int operands = 0;
    std::vector<Id> served;
    bool differentiated = false;
  };

  Id in(std::size_t which) const { return ids_[node_->inputs[which]]; }
  const Shape& shape(std::size_t which) const { return nodes_[node_->inputs[which]].type.shape; }

  Id translate(NodeIndex index) {
    index_ = index;
    node_ = &nodes_[index];
    size_ = count_of(node_->type.shape);
    return std::visit(
        [&]<class Op>(const Op& op) {
          if constexpr (OneOf<Op, ops::Gather, ops::Scatter>)
            check(lowering_, op.name, picking(op));
          if (size_ == 0 && !std::is_same_v<Op, ops::Given>)
            return ir_.literal(node_->type.dtype, 0, 0);
          if constexpr (!OneOf<Op, ops::Gather, ops::Scatter, ops::Mark, ops::Custom>) {
            if (const auto known = folded(op)) return *known;
          }
          return (*this)(op);
        },
        node_->op->kind);
  }

  // By the interpreter, which is right in every numerics.
  template <class Op>
  std::optional<Id> folded(const Op& op) {
    const auto all_are = [&](const auto& holds) {
      return std::ranges::all_of(node_->inputs,
                                 [&](NodeIndex input) { return holds(ir_[ids_[input]]); });
    };
    const bool uniform = all_are([](const Node& node) { return node.kind == Kind::literal; });
    const bool by_element = uniform && (Arithmetic<Op> || OneOf<Op, ops::Compare, ops::Convert>);
    const auto is_small = [](const Node& node) {
      return (node.kind == Kind::literal || node.kind == Kind::constant) &&
             node.size <= max_folded_size;
    };
    if (!by_element && (uniform || size_ > max_folded_size || !all_are(is_small)))
      return std::nullopt;

    std::vector<Tensor> operands;
    for (std::size_t i = 0; i < node_->inputs.size(); ++i) {
      const Node& node = ir_[in(i)];
      operands.push_back(by_element ? node.tensor
                         : node.kind == Kind::constant
                             ? node.tensor.reshape(shape(i))
                             : ops::Filled{node.tensor, shape(i)}.value({}, {}));
    }
    if (by_element) return ir_.literal(op.value(operands, {node_->type.dtype, {}}), size_);
    return (*this)(ops::Constant{op.value(operands, node_->type)});
  }

  Id operator()(const ops::Given& op) {
    return ir_.add({Kind::given,
                    op.type.dtype,
                    size_,
                    {},
                    op.title,
                    {},
                    {op.type.shape.begin(), op.type.shape.end()}});
  }
  Id operator()(const ops::Filled& op) { return ir_.literal(op.element, size_); }
  Id operator()(const ops::Arange& /*op*/) {
    return ir_.add({Kind::index, DType::i64, size_, {}, "", {element(size_)}});
  }
  Id operator()(const ops::Uniform& op) {
    return ir_.add({Kind::draw, op.type.dtype, size_, {in(0)}});
  }
  Id operator()(const ops::Constant& op) {
    if (size_ == 1) return ir_.literal(op.tensor.reshape({}), 1);
    return ir_.add(
        {.kind = Kind::constant, .dtype = op.tensor.dtype(), .size = size_, .tensor = op.tensor});
  }

  template <Arithmetic Op>
  Id operator()(const Op& op) {
    if (std::is_same_v<Op, ops::Add>) {
      if (const auto served = with_bias()) return *served;
    }
    return ir_.convert(ir_.map(std::string(op.name), widened_inputs()), node_->type.dtype);
  }

  Id operator()(const ops::Compare& op) {
    constexpr std::array names{"equal", "less", "less_equal"};
    return ir_.map(names[static_cast<std::size_t>(op.relation)], widened_inputs(), DType::boolean);
  }

  Id operator()(const ops::Convert& op) { return ir_.convert(in(0), op.dtype); }
  Id operator()(const OneOf<ops::Custom, ops::Reshape> auto& /*op*/) { return in(0); }
  Id operator()(const ops::Permute& op) { return ir_.view(in(0), permuted(shape(0), op.order)); }
  Id operator()(const ops::Slice& op) { return ir_.view(in(0), op.run.in(shape(0))); }
  Id operator()(const ops::Broadcast& op) { return ir_.view(in(0), op.window(shape(0))); }

  Id operator()(const ops::Pad& op) {
    return placed(ir_, in(0), op.run, node_->type.shape, ir_.literal(node_->type.dtype, 0, size_));
  }

  Id operator()(const ops::Concatenate& op) {
    std::vector<Id> parts;
    for (const NodeIndex input : node_->inputs) {
      if (ir_[ids_[input]].size > 0) parts.push_back(ids_[input]);
    }
    return joined(ir_, parts, node_->type.shape, op.axis);
  }

  Id operator()(const ops::Sum& op) {
    return reduce(lowering_, "add", in(0), shape(0), op.reduced);
  }
  Id operator()(const ops::Extreme& op) {
    return reduce(lowering_, op.greatest ? "maximum" : "minimum", in(0), shape(0), op.reduced);
  }
  Id operator()(const ops::Pool& op) { return pool(lowering_, op, in(0), shape(0)); }

  Picking picking(const ops::Gather& op) const { return {op.indexing, shape(0), in(1), shape(1)}; }
  Picking picking(const ops::Scatter& op) const { return {op.indexing, op.whole, in(1), shape(1)}; }
  Id operator()(const ops::Gather& op) { return gather(ir_, in(0), picking(op)); }
  Id operator()(const ops::Scatter& op) {
    return scatter(lowering_, op.greatest ? "maximum" : "add", in(0), picking(op));
  }

  Id operator()(const ops::Convolution& op) { return convolve(lowering_, op, in(0), in(1)); }

  Id operator()(const ops::Matmul& op) {
    const std::size_t last = shape(0).size() - 1;
    const Product product{factor(op, 0),      factor(op, 1),  count_of(shape(0), 0, last - 1),
                          shape(0)[last - 1], shape(0)[last], shape(1)[last]};
    const auto [a, b, batch, m, k, n] = product;
    const auto* user = std::get_if<ops::Permute>(&nodes_[last_user_[index_]].op->kind);
    if (uses_[index_] == 1 && k > 0 && user != nullptr &&
        user->order[last] == std::ssize(shape(0)) - 2) {
      // The transposed product has the same bits, and lies as its user reads it.
      const auto turned = [&, count = batch](Id x, std::int64_t rows, std::int64_t columns) {
        return ir_.view(x, permuted({count, rows, columns}, {0, 2, 1}));
      };
      const Product swapped{turned(b, k, n), turned(a, m, k), batch, n, k, m};
      return turned(multiply(lowering_, swapped), n, m);
    }
    const Id result = multiply(lowering_, product);
    if (ir_[result].kind == Kind::result && batch == 1) served_.insert({result, {product, {}}});
    return result;
  }

  // The gradient of a GELU keeps its input, and passes over that anyway. So the gradient of the
  // next weight takes the GELU from that pass, and the first one's memory is free long before.
  // Its bits differ from the library's, so nothing but such a gradient may read it.
  Id factor(const ops::Matmul& op, std::size_t which) {
    const Node& node = ir_[in(which)];
    const bool is_view = node.kind == Kind::view;
    const auto found = activations_.find(is_view ? node.inputs[0] : in(which));
    if (!op.in_gradient || found == activations_.end()) return in(which);
    return is_view ? ir_.view(found->second, node.size, node.places[0]) : found->second;
  }

  std::vector<Id> widened_inputs() {
    std::vector<Id> inputs;
    inputs.reserve(node_->inputs.size());
    for (const NodeIndex input : node_->inputs) inputs.push_back(ir_.widen(ids_[input]));
    return inputs;
  }

  // A library's product that only this node reads, through that input.
  const std::pair<Product, Epilogue>* own_product(std::size_t which) const {
    const auto found = served_.find(in(which));
    if (found == served_.end()) return nullptr;
    for (NodeIndex at = node_->inputs[which]; uses_[at] == 1; at = nodes_[at].inputs[0]) {
      if (!std::holds_alternative<ops::Reshape>(nodes_[at].op->kind)) return &found->second;
    }
    return nullptr;
  }

  std::optional<Id> with_bias() {
    for (const std::size_t which : {0, 1}) {
      const auto* found = own_product(which);
      const Node& other = ir_[in(1 - which)];
      if (found == nullptr || found->second.bias || other.kind != Kind::view) continue;
      const Product& product = found->first;
      if (ir_[other.inputs[0]].size != product.n || other.places[0] != element(size_) % product.n)
        continue;
      const Epilogue epilogue{other.inputs[0]};
      const Id result = library_product(lowering_, product, epilogue)[0];
      served_.insert({result, {product, epilogue}});
      return result;
    }
    return std::nullopt;
  }

  Id operator()(const ops::Mark& op) {
    Marked& marked = marked_[op.composite.get()];
    const bool attends = op.composite->function == ops::Composite::Function::attention;
    const bool is_result = op.part == ops::Mark::result;
    if (op.order == 0 && is_result) {
      if (marked.served.empty()) return in(0);
      if (!attends && marked.differentiated) activations_.insert({marked.served[0], in(0)});
      return marked.served[0];
    }
    if (op.order == 0 && attends) {
      marked.attending.how = *op.composite;
      marked.attending.operands[op.part] = in(0);
      marked.attending.shapes[op.part] = shape(0);
      if (++marked.operands == 3) marked.served = library_attention(lowering_, marked.attending);
    } else if (op.order == 0) {
      // cuBLASLt's GELU is too coarse for f64, and the CPU's would be one more pass.
      const auto* found = own_product(0);
      if (found == nullptr || node_->type.dtype == DType::f64 || !lowering_.target.on_gpu())
        return in(0);
      marked.served = library_product(lowering_, found->first, {found->second.bias, true});
      return marked.served[1];
    } else if (op.order == 1 && attends && !is_result && !marked.served.empty()) {
      if (const auto cotangent = sole_cotangent(op)) {
        return library_attention_backward(lowering_, marked.attending, marked.served,
                                          ids_[*cotangent])[op.part];
      }
    }
    return in(0);
  }

  // That of the composite's result, if this gradient comes from nothing else. One of a higher order
  // also has terms that came through the first.
  std::optional<NodeIndex> sole_cotangent(const ops::Mark& op) const {
    std::optional<NodeIndex> found;
    std::set<NodeIndex> seen;
    for (std::vector<NodeIndex> open = node_->inputs; !open.empty();) {
      const NodeIndex index = open.back();
      open.pop_back();
      if (!seen.insert(index).second) continue;
      const auto* mark = std::get_if<ops::Mark>(&nodes_[index].op->kind);
      if (mark == nullptr) {
        if (given_in(nodes_[index]) != nullptr) return std::nullopt;
        open.insert(open.end(), nodes_[index].inputs.begin(), nodes_[index].inputs.end());
      } else if (mark->composite != op.composite || mark->order > 1) {
        return std::nullopt;
      } else if (mark->order == 1) {
        if (found || mark->part != ops::Mark::result) return std::nullopt;
        found = index;
      }
    }
    return found;
  }

  const Schedule& schedule_;
  const std::deque<detail::Node>& nodes_;
  Lowered lowered_;
  Ir& ir_ = lowered_.ir;
  Lowering lowering_;
  std::vector<Id> ids_;
  std::vector<std::uint32_t> uses_;
  std::vector<NodeIndex> last_user_;
  std::map<Id, std::pair<Product, Epilogue>> served_;  // Results whose epilogue may still grow.
  std::map<const ops::Composite*, Marked> marked_;
  std::map<Id, Id> activations_;  // For each GELU of a library, the same from its input.

  NodeIndex index_ = 0;
  const detail::Node* node_ = nullptr;
  std::int64_t size_ = 0;
};

}  // namespace

Lowered lower(const Schedule& schedule, const Target& target) {
  return Translator(schedule, target).run();
}

}  // namespace outlive::detail::compiler
