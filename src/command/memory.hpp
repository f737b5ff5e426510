#pragma once

#include <outlive/memory.hpp>

#include "command/finding.hpp"
#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

// Copies in which one side is pinned host memory.
struct Upload : Copy {};
struct Download : Copy {};

// Does nothing, once the view is valid and no earlier work uses it.
struct Touch {
  View view{};

  // It counts as a write, so stale bytes may be read again. Whoever asks for that checks them.
  bool revives = false;
};

// Fails its job with `finding` unless the one i64 of `status` is 0.
struct Check {
  View status{};
  Finding finding{};
};

// Notes the device's clock, in nanoseconds. The worker issues these itself, around a timed job.
struct Stamp {
  std::uint64_t* to = nullptr;
};

void record(Program& program, const Touch& command);
void record(Program& program, const Check& command);
void record(Program& program, const Upload& command);
void record(Program& program, const Download& command);

template <>
struct Definition<Touch> {
  static constexpr Opcode opcode = Opcode::touch;

  static void fields(auto& visitor, auto& command) {
    const Access access = command.view.sealed() ? Access::read : Access::update;
    visitor.operand("view", command.view, command.revives ? Access::write : access);
  }
  static void check(const Recorder& /*recorder*/, const Touch& /*command*/) {}
};

template <>
struct Definition<Check> {
  static constexpr Opcode opcode = Opcode::check;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("status", command.status, Access::read);
    visitor.value(command.finding);
  }
  static void check(const Recorder& /*recorder*/, const Check& /*command*/) {}
};

template <>
struct Definition<Stamp> {
  static constexpr Opcode opcode = Opcode::time;

  static void fields(Reader& reader, Stamp& command) { reader.value(command); }
};

template <>
struct Definition<Fill> {
  static constexpr Opcode opcode = Opcode::fill;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("to", command.to, Access::write);
    visitor.value(command.value);
  }
  static void check(const Recorder& recorder, const Fill& command);
};

template <>
struct Definition<Cast> {
  static constexpr Opcode opcode = Opcode::cast;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("from", command.from, Access::read);
    visitor.operand("to", command.to, Access::write);
  }
  static void check(const Recorder& recorder, const Cast& command);
};

template <>
struct Definition<Copy> : Definition<Cast> {
  static constexpr Opcode opcode = Opcode::copy;

  static void check(const Recorder& recorder, const Copy& command);
};

template <>
struct Definition<Upload> : Definition<Copy> {
  static constexpr Opcode opcode = Opcode::upload;
};

template <>
struct Definition<Download> : Definition<Copy> {
  static constexpr Opcode opcode = Opcode::download;
};

}  // namespace outlive::detail
