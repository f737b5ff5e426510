#include <algorithm>

#include "command/graph/graph.hpp"
#include "command/own_results.hpp"
#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

// Makes an `If` or a `While` in a program of its own.
class Conditional {
 public:
  Conditional(Opcode opcode, const View& condition, std::int64_t max_turns)
      : recorder_(whole_, opcode) {
    recorder_.operand("condition", condition, Access::read);
    if (condition.size() != 1) {
      refuse("{}: the condition must be one element, not {}", recorder_.name(), condition.shape());
    }
    recorder_.require_served(condition.dtype());
    recorder_.value(max_turns);
  }

  // A body may not run, so its writes count only for its own later reads.
  void add_body(const Graph& body) {
    const Program& source = whole_of(body, recorder_.name());
    recorder_.nest(source, source.bytes());
    OwnResults results(source.operands());
    const std::span<Operand> nested = last(source.operands().size());
    for (std::size_t i = 0; i < nested.size(); ++i) {
      const Operand& original = source.operands()[i];
      nested[i].own =
          reads(original.access) && !results.takes_from_outside(original, original.hull);
      nested[i].certain = false;
    }
  }

  // What both branches write is written for certain, by the end of the second.
  void add_second_branch(const Program& first, const Graph& second) {
    add_body(second);
    Written written;
    for (const Operand& operand : first.operands()) written.add(operand);
    const auto originals = whole_of(second, "if").operands();
    const std::span<Operand> nested = last(originals.size());
    for (std::size_t i = 0; i < nested.size(); ++i) {
      nested[i].certain = writes(originals[i].access) && originals[i].certain &&
                          written.covers(originals[i], originals[i].hull);
    }
  }

  void add_to(Program& program) && {
    recorder_.commit();
    Packed::include(std::make_shared<const Packed>(std::move(whole_)), program);
  }

 private:
  std::span<Operand> last(std::size_t count) { return whole_.operands().last(count); }

  Program whole_;
  Recorder recorder_;
};

}  // namespace

void record(Program& program, const If& command) {
  Conditional conditional(Opcode::graph_if, command.condition, 0);
  conditional.add_body(command.then);
  if (command.otherwise.valid()) {
    conditional.add_second_branch(whole_of(command.then, "if"), command.otherwise);
  }
  std::move(conditional).add_to(program);
}

void record(Program& program, const While& command) {
  if (command.max_turns < 0) refuse("while: max_turns is {}, which is negative", command.max_turns);
  Conditional conditional(Opcode::graph_while, command.condition, command.max_turns);
  conditional.add_body(command.body);
  const bool can_end =
      std::ranges::any_of(whole_of(command.body, "while").operands(), [&](const Operand& operand) {
        return writes(operand.access) &&
               &operand.allocation() == Internals::allocation(command.condition).get() &&
               Region(operand.view).overlaps(hull(command.condition));
      });
  if (!can_end) refuse("while: the body never writes the condition, so the loop could not end");
  std::move(conditional).add_to(program);
}

}  // namespace outlive::detail
