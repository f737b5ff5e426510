#include "device/validity.hpp"

#include "core/format.hpp"

namespace outlive::detail {

Failure::Failure(const Error& cause)
    : error(cause),
      for_readers(std::make_shared<const Error>(
          cause.kind(), text("the job that was to write it failed: {}", cause.what()))) {}

Damage& Validity::damage_of(Block& block) {
  const auto& [generation, stale] = read_only(block.placement) ? sealed_ : ordinary_;
  if (block.generation.value_or(generation) != generation)
    block.damage.assign({0, block.size}, stale);
  block.generation = generation;
  return block.damage;
}

std::optional<Validity::BadRead> Validity::check(const Program& program) {
  std::optional<OwnResults> own;
  std::optional<BadRead> found;
  for_each_on_device(program, [&](const Operand& operand, Block& block) {
    const Damage& damage = damage_of(block);
    if (found || damage.empty() || !reads(operand.access)) return;
    if (!own) own.emplace(program.operands());
    damage.any_of(operand.hull, [&](Range range, const std::shared_ptr<const Error>& cause) {
      if (!own->takes_from_outside(operand, range)) return false;
      const Error error(cause->kind(),
                        text("{} cannot be read: {}", operand.title(), cause->what()));
      found = {&block, {error, cause}};
      return true;
    });
  });
  return found;
}

void Validity::heal_outputs(const Program& program) {
  for_each_on_device(program, [&](const Operand& operand, Block& block) {
    if (!writes(operand.access) || !operand.certain || damage_of(block).empty()) return;
    for_each_run(operand.view, [&](Range run) { block.damage.erase(run); });
  });
}

void Validity::damage_outputs(const Program& program, const std::shared_ptr<const Error>& cause) {
  for_each_on_device(program, [&](const Operand& operand, Block& block) {
    if (!writes(operand.access) || is_inert(operand.opcode)) return;
    // As in any program, a function that raises an exception leaves its arguments as they are.
    if (cause->kind() == ErrorKind::exception && operand.opcode == Opcode::call &&
        operand.access == Access::update)
      return;
    const auto mark = [&](Range range) { damage_of(block).assign(range, cause); };
    if (!for_each_run(operand.view, mark)) mark(operand.hull);
  });
}

std::shared_ptr<const Error> Validity::lose_contents(const Error& cause) {
  ++ordinary_.generation;
  ordinary_.stale = std::make_shared<const Error>(
      ErrorKind::stale_buffer,
      text("it is stale since generation {} began: {}", ordinary_.generation, cause.what()));
  return ordinary_.stale;
}

void Validity::lose_sealed_contents(const Error& cause) {
  ++sealed_.generation;
  sealed_.stale = std::make_shared<const Error>(
      ErrorKind::stale_buffer, text("it is sealed, but may be damaged: {}", cause.what()));
}

}  // namespace outlive::detail
