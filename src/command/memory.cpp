#include "command/memory.hpp"

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

void require_same_shape(const Recorder& recorder, const View& from, const View& to) {
  if (from.shape() != to.shape()) {
    refuse("{}: the shapes differ: from {} to {}", recorder.name(), from.shape(), to.shape());
  }
}

}  // namespace

void Definition<Fill>::check(const Recorder& recorder, const Fill& command) {
  recorder.require_served(command.to.dtype());
}

void Definition<Cast>::check(const Recorder& recorder, const Cast& command) {
  require_same_shape(recorder, command.from, command.to);
  recorder.require_served(command.to.dtype());
}

void Definition<Copy>::check(const Recorder& recorder, const Copy& command) {
  require_same_shape(recorder, command.from, command.to);
  if (command.from.dtype() != command.to.dtype()) {
    refuse("{}: the dtypes differ: from {} to {}; Cast converts", recorder.name(),
           command.from.dtype(), command.to.dtype());
  }
  recorder.require_served(command.to.dtype());
}

void record(Program& program, const Fill& command) { record_defined(program, command); }
void record(Program& program, const Copy& command) { record_defined(program, command); }
void record(Program& program, const Cast& command) { record_defined(program, command); }
void record(Program& program, const Touch& command) { record_defined(program, command); }
void record(Program& program, const Check& command) { record_defined(program, command); }
void record(Program& program, const Upload& command) { record_defined(program, command); }
void record(Program& program, const Download& command) { record_defined(program, command); }

}  // namespace outlive::detail
