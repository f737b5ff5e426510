#pragma once

#include <outlive/managed.hpp>

#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

// Writes a `Residence`, as the bytes that `to_bytes` gives, to pinned memory.
struct Inspect {
  using Bytes = std::array<std::uint8_t, 4>;

  View view{};
  View to{};

  static Bytes to_bytes(const Residence& residence);
  static Residence from_bytes(const Bytes& bytes);  // Makes sense of any.
};

void record(Program& program, const Inspect& command);
void require_managed(std::string_view command, const View& view);

template <>
struct Definition<Prefetch> {
  static constexpr Opcode opcode = Opcode::prefetch;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("view", command.view, Access::update);
    visitor.value(command.to);
  }
  static void check(const Recorder& recorder, const Prefetch& command);
};

template <>
struct Definition<Advise> {
  static constexpr Opcode opcode = Opcode::advise;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("view", command.view, Access::update);
    visitor.value(command.advice);
  }
  static void check(const Recorder& recorder, const Advise& command);
};

template <>
struct Definition<Inspect> {
  static constexpr Opcode opcode = Opcode::residence;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("view", command.view, Access::update);
    visitor.operand("to", command.to, Access::write);
  }
  static void check(const Recorder& recorder, const Inspect& command);
};

}  // namespace outlive::detail
