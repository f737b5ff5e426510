#include <atomic>
#include <mutex>

#include "autodiff/ops/all.hpp"

namespace outlive {
namespace detail {
namespace {

// About 10 GB of nodes, and far from where an index would overflow.
constexpr std::size_t max_nodes = std::size_t{1} << 26;

const Open& recording_of(const Value& value, std::string_view operation) {
  if (!value.valid()) refuse("{}: a Value names nothing", operation);
  return TapeAccess::recording(value);
}

std::vector<ValueType> infer(const Op& op, Types types) {
  return std::visit(
      [&]<class Kind>(const Kind& kind) -> std::vector<ValueType> {
        if constexpr (SeveralResults<Kind>) {
          return kind.infer_all(types);
        } else {
          return {kind.infer(types)};
        }
      },
      op.kind);
}

void check_type(std::string_view operation, const ValueType& type) {
  checked_bytes(type.dtype, type.shape.most());
  require_among(operation, type, tape_dtypes);
  for (const Extent& extent : type.shape) {
    if (!extent.fixed() && extent.least() < 1) {
      refuse("{}: an axis of {} may be empty in some run; raise the least value of its extent",
             operation, type.shape);
    }
  }
}

std::vector<NodeIndex> givers_of(Recording& tape, const Symbols& symbols,
                                 std::string_view operation) {
  std::vector<NodeIndex> givers;
  for (const auto& [name, symbol] : symbols) {
    add_symbols(extent_of(symbol), tape.symbols);
    if (symbol->source == Symbol::Source::host) continue;
    const auto found = tape.givers.find(name);
    if (found == tape.givers.end())
      refuse("{}: the extent {} comes from another tape, or from inside a function", operation,
             name);
    givers.push_back(found->second);
  }
  return givers;
}

}  // namespace

Recording::Recording() {
  static std::atomic<std::uint64_t> made{0};
  lineage.push_back(++made);
}

NodeIndex Recording::index_of(const Value& value, std::string_view operation) const {
  const std::vector<std::uint64_t>& theirs = recording_of(value, operation)->lineage;
  if (theirs.size() > lineage.size() || lineage[theirs.size() - 1] != theirs.back()) {
    refuse("{}: a Value belongs to another tape", operation);
  }
  return TapeAccess::index(value);
}

const Node& node_of(const Value& value) {
  return recording_of(value, "a use")->nodes[TapeAccess::index(value)];
}

const Open& tape_of(std::span<const Value> values, std::string_view operation) {
  for (const Value& value : values) {
    if (const Open& recording = recording_of(value, operation); recording->open) return recording;
  }
  refuse("{}: {}", operation,
         values.empty() ? "it was given no Value"
                        : "the tape is finished; Network::reopen and Tape::recall go on from it");
}

Values append_all(const Open& tape, std::shared_ptr<const Op> op, std::span<const Value> inputs) {
  const std::string_view name = name_of(*op);
  if (!tape || !tape->open) refuse("{}: the tape is finished", name);
  if (tape->nodes.size() >= max_nodes) refuse("{}: a tape holds at most {} nodes", name, max_nodes);
  Node node{std::move(op), {}, {}};
  node.inputs.reserve(inputs.size());
  for (const Value& input : inputs) node.inputs.push_back(tape->index_of(input, name));
  const std::vector<ValueType> types = infer(*node.op, types_of(inputs));

  Symbols symbols = symbols_in(*node.op);
  for (const ValueType& type : types) {
    check_type(name, type);
    for (const Extent& extent : type.shape) add_symbols(extent, symbols);
  }
  node.sizes = givers_of(*tape, symbols, name);

  const auto index = static_cast<NodeIndex>(tape->nodes.size());
  if (const auto* giver = std::get_if<ops::GiveExtent>(&node.op->kind))
    tape->givers[giver->symbol->name] = index;
  if (!has_several_results(*node.op)) {
    node.type = types.front();
    tape->nodes.push_back(std::move(node));
    return {TapeAccess::value(tape, index)};
  }
  node.type = {DType::boolean, {}};
  node.results = static_cast<std::uint32_t>(types.size());
  const std::vector<NodeIndex> sizes = node.sizes;
  tape->nodes.push_back(std::move(node));
  Values results;
  for (const ValueType& type : types) {
    const auto which = std::make_shared<const Op>(Op{ops::Result{results.size(), type}});
    tape->nodes.push_back({which, {index}, type, 0, sizes});
    results.push_back(TapeAccess::value(tape, static_cast<NodeIndex>(tape->nodes.size() - 1)));
  }
  return results;
}

std::size_t axis_of(std::string_view operation, const Extents& shape, std::int64_t axis,
                    std::size_t extra) {
  const auto rank = static_cast<std::int64_t>(shape.size() + extra);
  if (axis < -rank || axis >= rank)
    refuse("{}: the shape {} has no axis {}", operation, shape, axis);
  return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

}  // namespace detail

using detail::TapeAccess;
using Role = detail::ops::Given::Role;

DType Value::dtype() const { return detail::node_of(*this).type.dtype; }
const Extents& Value::extents() const { return detail::node_of(*this).type.shape; }
std::int64_t Value::size() const { return detail::count_of(shape()); }
std::int64_t Value::extent(Index axis) const {
  return extents()[detail::axis_of("extent", extents(), axis)].value();
}

std::string Value::name() const {
  const auto* given = detail::given_in(detail::node_of(*this));
  return given != nullptr ? given->title : "";
}

OnTape::OnTape(Tape& tape) : recording_(TapeAccess::recording(tape)) {}
OnTape::OnTape(const Value& beside) : recording_(detail::tape_of({&beside, 1}, "a source")) {}

namespace {

const detail::Open& opened(const Tape& tape) {
  if (!TapeAccess::recording(tape)) detail::refuse("this Tape has been finished or moved from");
  return TapeAccess::recording(tape);
}

Value declare(Tape& tape, const detail::ops::Given& given) {
  const detail::Open& recording = opened(tape);
  if (given.title.empty()) detail::refuse("{}: the name is empty", given.role_name());
  if (recording->names.contains(given.title))
    detail::refuse(R"({}: the name "{}" is taken)", given.role_name(), given.title);
  detail::require_among(given.role_name(), given.type,
                        given.role == Role::parameter ? detail::float_dtypes : detail::tape_dtypes);
  Value value = detail::apply(recording, given);
  recording->names.emplace(given.title, TapeAccess::index(value));
  return value;
}

// Returns a function that any thread may call, and that calls `make` only until it has succeeded.
std::function<Tensor()> made_once(const std::string& name, std::function<Tensor()> make) {
  if (!make) detail::refuse(R"(the function that makes "{}" is empty)", name);
  struct Made {
    std::mutex mutex;
    std::optional<Tensor> tensor;
  };
  return [made = std::make_shared<Made>(), make = std::move(make)] {
    const std::scoped_lock lock(made->mutex);
    if (!made->tensor) made->tensor = make();
    return *made->tensor;
  };
}

}  // namespace

Tape::Tape() : recording_(std::make_shared<detail::Recording>()) {}

Value Tape::input(const std::string& name, DType dtype, const Extents& shape) {
  return declare(*this, {Role::input, name, {dtype, shape}, {}});
}

Value Tape::parameter(const std::string& name, const Tensor& initial) {
  return parameter(name, initial.dtype(), initial.shape(), [initial] { return initial; });
}

Value Tape::state(const std::string& name, const Tensor& initial) {
  return state(name, initial.dtype(), initial.shape(), [initial] { return initial; });
}

Value Tape::parameter(const std::string& name, DType dtype, const Shape& shape,
                      std::function<Tensor()> make) {
  return declare(*this, {Role::parameter, name, {dtype, shape}, made_once(name, std::move(make))});
}

Value Tape::state(const std::string& name, DType dtype, const Shape& shape,
                  std::function<Tensor()> make) {
  return declare(*this, {Role::state, name, {dtype, shape}, made_once(name, std::move(make))});
}

std::vector<Value> Tape::parameters() const {
  std::vector<Value> found;
  for (const auto& [name, index] : opened(*this)->names) {
    if (detail::given_in(recording_->nodes[index])->role == Role::parameter)
      found.push_back(TapeAccess::value(recording_, index));
  }

  return found;
}

std::optional<Value> Tape::find(const std::string& name) const {
  const auto found = opened(*this)->names.find(name);
  if (found == recording_->names.end()) return std::nullopt;
  return TapeAccess::value(recording_, found->second);
}

Value Tape::recall(const Value& value) const {
  return TapeAccess::value(recording_, opened(*this)->index_of(value, "recall"));
}

std::int64_t Tape::size() const { return std::ssize(opened(*this)->nodes); }

Network Tape::finish() && {
  opened(*this)->open = false;
  return TapeAccess::network(std::move(recording_));
}

Tape Network::reopen() const {
  Tape tape;
  detail::Recording& fresh = *TapeAccess::recording(tape);
  fresh.nodes = recording_->nodes;
  fresh.names = recording_->names;
  fresh.symbols = recording_->symbols;
  fresh.givers = recording_->givers;
  fresh.lineage.insert(fresh.lineage.begin(), recording_->lineage.begin(),
                       recording_->lineage.end());
  return tape;
}

}  // namespace outlive
