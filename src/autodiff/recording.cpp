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

Value append(const Open& tape, std::shared_ptr<const Op> op, std::span<const Value> inputs) {
  const std::string_view name = name_of(*op);
  if (!tape || !tape->open) refuse("{}: the tape is finished", name);
  if (tape->nodes.size() == max_nodes) refuse("{}: a tape holds at most {} nodes", name, max_nodes);
  Node node{std::move(op), {}, {}};
  std::vector<Type> types;
  node.inputs.reserve(inputs.size());
  types.reserve(inputs.size());
  for (const Value& input : inputs) {
    types.push_back(tape->nodes[node.inputs.emplace_back(tape->index_of(input, name))].type);
  }
  node.type = std::visit([&](const auto& kind) { return kind.infer(types); }, node.op->kind);
  checked_bytes(node.type.dtype, node.type.shape);
  require_among(name, node.type, tape_dtypes);
  tape->nodes.push_back(std::move(node));
  return TapeAccess::value(tape, static_cast<NodeIndex>(tape->nodes.size() - 1));
}

std::size_t axis_of(std::string_view operation, const Shape& shape, std::int64_t axis,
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
Shape Value::shape() const { return detail::node_of(*this).type.shape; }
std::int64_t Value::size() const { return detail::count_of(shape()); }
std::int64_t Value::extent(Index axis) const {
  return shape()[detail::axis_of("extent", shape(), axis)];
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

Value Tape::input(const std::string& name, DType dtype, const Shape& shape) {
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
  fresh.lineage.insert(fresh.lineage.begin(), recording_->lineage.begin(),
                       recording_->lineage.end());
  return tape;
}

}  // namespace outlive
