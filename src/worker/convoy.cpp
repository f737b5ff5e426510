#include "worker/convoy.hpp"

#include "command/wire.hpp"

namespace outlive::detail {
namespace {

// A graph has one status, so these are commands that cannot fail in their data.
bool is_one_simple_command(std::span<const std::byte> commands) {
  if (commands.empty()) return false;
  const Step step = Step::first_of(commands);
  return step.bytes.size() == commands.size() &&
         (step.opcode == Opcode::launch || step.opcode == Opcode::fill ||
          step.opcode == Opcode::copy || step.opcode == Opcode::cast);
}

}  // namespace

void Convoy::clear() {
  jobs_.clear();
  commands_.clear();
}

// Each ends when the last does, so none may be watched. That covers run limits and timing too.
bool Convoy::add(const JobHeader& job, std::span<const std::byte> commands) {
  if (job.watched || job.wait_count != 0 || job.slab_to_fill != 0 ||
      (!jobs_.empty() && job.lane != jobs_.front().lane) || !is_one_simple_command(commands))
    return false;
  jobs_.push_back(job);
  commands_.insert(commands_.end(), commands.begin(), commands.end());
  return true;
}

}  // namespace outlive::detail
