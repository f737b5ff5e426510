#include "command/program.hpp"

#include "core/format.hpp"

namespace outlive::detail {

std::string Operand::title() const { return text("{}'s {}", row(formula).name, name); }

void Program::emit(std::byte* out, const Bases& bases) const {
  std::ranges::copy(bytes_, out);
  for (const Operand& operand : operands_) {
    const std::int64_t address = bases.address(operand.view);
    std::memcpy(out + operand.position, &address, sizeof address);
  }
}

}  // namespace outlive::detail
