#include "autodiff/ops/all.hpp"
#include "autodiff/schedule.hpp"
#include "core/quoting.hpp"

namespace outlive {
namespace detail {
namespace {

// The op, `operands` and the op's fields.
std::string describe(const Node& node, const std::string& operands) {
  if (const ops::Given* given = given_in(node))
    return text("{} {}", given->role_name(), quoted_in_hex(given->title));
  return std::visit(
      [&](const auto& op) {
        if constexpr (requires { op.attributes(); }) {
          if (const std::string fields = op.attributes(); !fields.empty())
            return text("{}{} {}", name_of(*node.op), operands, fields);
        }
        return text("{}{}", name_of(*node.op), operands);
      },
      node.op->kind);
}

std::string line_for(const Recording& recording, NodeIndex index, const std::string& indent = "");

std::string lines_for(const Subgraph& graph, const std::string& indent) {
  std::string lines;
  for (NodeIndex index = 0; index < graph.recording->nodes.size(); ++index)
    lines += line_for(*graph.recording, index, indent);
  for (const NodeIndex index : graph.outputs) lines += text("{}output %{}\n", indent, index);
  return lines;
}

// A node's subgraphs follow it, further indented and with numbers of their own.
std::string line_for(const Recording& recording, NodeIndex index, const std::string& indent) {
  const Node& node = recording.nodes[index];
  std::string operands;
  for (const NodeIndex input : node.inputs) operands += text(" %{}", input);
  std::string lines =
      text("{}%{}{} = {}\n", indent, index, node.results > 0 ? "" : ": " + node.type.title(),
           describe(node, operands));
  if (const auto* loop = std::get_if<ops::While>(&node.op->kind))
    lines += lines_for(loop->body, indent + "  ");
  if (const auto* choice = std::get_if<ops::If>(&node.op->kind)) {
    lines += lines_for(choice->branches[0], indent + "  ") + indent + "else\n" +
             lines_for(choice->branches[1], indent + "  ");
  }
  return lines;
}

std::string dot_for(const Recording& recording, NodeIndex index) {
  const Node& node = recording.nodes[index];
  std::string lines = text("  n{} [label={}{}]\n", index,
                           quoted_for_dot(describe(node, "") + '\n' + node.type.title()),
                           given_in(node) != nullptr ? " shape=ellipse" : "");
  for (const NodeIndex input : node.inputs) lines += text("  n{} -> n{}\n", input, index);
  return lines;
}

constexpr const char* dot_opening = "digraph {\n  node [shape=box]\n";

}  // namespace
}  // namespace detail

using detail::NodeIndex;
using detail::text;

std::string Tape::listing() const {
  std::string lines;
  for (NodeIndex index = 0; index < size(); ++index) lines += detail::line_for(*recording_, index);
  return lines;
}

std::string Tape::dot() const {
  std::string lines = detail::dot_opening;
  for (NodeIndex index = 0; index < size(); ++index) lines += detail::dot_for(*recording_, index);
  return lines + "}\n";
}

std::string Network::listing(const Entry& entry) const {
  const detail::Schedule schedule(*this, entry, "listing");
  std::string lines;
  for (const NodeIndex index : schedule.nodes) lines += detail::line_for(*recording_, index);
  for (const NodeIndex index : schedule.outputs) lines += text("output %{}\n", index);
  for (const auto& [target, value] : schedule.updates) {
    lines += text("update {} = %{}\n",
                  detail::quoted_in_hex(detail::given_in(recording_->nodes[target])->title), value);
  }
  return lines;
}

std::string Network::dot(const Entry& entry) const {
  const detail::Schedule schedule(*this, entry, "dot");
  std::string lines = detail::dot_opening;
  for (const NodeIndex index : schedule.nodes) {
    lines += detail::dot_for(*recording_, index);
  }
  for (const NodeIndex index : schedule.outputs) lines += text("  n{} [peripheries=2]\n", index);
  for (const auto& [target, value] : schedule.updates) {
    const std::string label = "update " + detail::given_in(recording_->nodes[target])->title;
    lines += text("  u{} [label={} shape=ellipse peripheries=2]\n  n{} -> u{}\n", target,
                  detail::quoted_for_dot(label), value, target);
  }
  return lines + "}\n";
}

}  // namespace outlive
