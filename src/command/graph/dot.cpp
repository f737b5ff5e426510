#include <algorithm>

#include "command/graph/graph.hpp"
#include "command/signature.hpp"
#include "core/format.hpp"
#include "core/quoting.hpp"

namespace outlive {
namespace detail {
namespace {

// A node is named after its place in the bytes. A body is a cluster beside the node that runs it.
class Drawing {
 public:
  explicit Drawing(const Program& whole) : whole_(whole) {}

  std::string finish() && {
    draw_graph(Step::first_of(whole_.bytes()), "  ");
    return "digraph {\n  compound=true\n  node [shape=box]\n" + lines_ + "}\n";
  }

 private:
  std::int64_t place(const Step& step) const { return step.bytes.data() - whole_.bytes().data(); }

  std::string label(const Step& step) const {
    std::string result(row(step.opcode).name);
    if (is_compound(step.opcode)) return result;
    const auto use =
        std::ranges::lower_bound(whole_.kernels(), place(step), {}, &KernelUse::command);
    if (use != whole_.kernels().end() && use->command == place(step)) {
      result += ' ' + static_cast<const CompiledKernel&>(*use->kernel).name;
    }
    for (const Operand& operand : whole_.operands_in(step.bytes)) {
      const char* verb = !writes(operand.access) ? "reads"
                         : reads(operand.access) ? "updates"
                                                 : "writes";
      result +=
          text("\n{} {}: {} {}", verb, operand.name, operand.view.dtype(), operand.view.shape());
    }
    return result;
  }

  void draw_graph(const Step& whole, const std::string& indent) {
    const WireGraph graph(whole.fields());
    const std::vector<Step> steps = steps_of(graph.commands);
    const Order order = graph.order();
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const Step& step = steps[i];
      lines_ += text("{}n{} [label={}]\n", indent, place(step), quoted_for_dot(label(step)));
      for (const std::uint32_t earlier : order[i]) {
        lines_ += text("{}n{} -> n{}\n", indent, place(steps[earlier]), place(step));
      }
      if (step.opcode == Opcode::graph) {
        draw_body(step, step, "", indent);
      } else if (is_compound(step.opcode)) {
        const char* role = step.opcode == Opcode::graph_if ? "then" : "body";
        for (const Step& body : steps_of(WireConditional(step.fields()).bodies)) {
          draw_body(step, body, std::exchange(role, "otherwise"), indent);
        }
      }
    }
  }

  void draw_body(const Step& owner, const Step& body, const char* role, const std::string& indent) {
    const auto commands = WireGraph(body.fields()).commands;
    if (commands.empty()) return;
    lines_ += text("{}subgraph cluster{} {{\n{}  label={}\n", indent, place(body), indent,
                   quoted_for_dot(role));
    draw_graph(body, indent + "  ");
    lines_ += text("{}}}\n{}n{} -> n{} [style=dashed lhead=cluster{}]\n", indent, indent,
                   place(owner), place(Step::first_of(commands)), place(body));
  }

  const Program& whole_;
  std::string lines_;
};

}  // namespace
}  // namespace detail

std::string Graph::dot() const { return detail::Drawing(detail::whole_of(*this, "dot")).finish(); }

}  // namespace outlive
