#pragma once

#include <map>
#include <set>

#include "service/replay.hpp"

namespace outlive::detail::journal {

// Makes a journal's memories, kernels and commands again on another device. What makes no sense
// throws `invalid_data`.
class Restorer {
 public:
  explicit Restorer(const Stage& stage) : runtime_(stage.runtime), compile_(stage.compile) {}

  void add(const Kernel& kernel) { kernels_[kernel.id] = compile_(kernel.source); }
  void add(const Memory& memory);
  void add(Commands commands) { commands_[commands.id] = std::move(commands); }
  void add(const Data& data) {
    uploads_.insert(uploads_.end(), data.bytes.begin(), data.bytes.end());
  }
  void add(const Forget& forget);

  WorkPointer work_for(const Submitted& job);

 private:
  Operand operand_for(const StoredOperand& stored, std::span<const std::uint8_t>& uploads);
  void check_steps(std::span<std::byte> steps, int depth);

  Runtime& runtime_;
  decltype(Stage::compile) compile_;
  std::map<std::uint64_t, Future<jit::Kernel>> kernels_;
  std::map<std::uint64_t, std::shared_ptr<Block>> memories_;
  std::map<std::uint64_t, Commands> commands_;
  std::set<std::string> names_;
  Bytes uploads_;

  // Of the job in hand.
  std::vector<std::byte> bytes_;
  std::map<std::size_t, Opcode> starts_;
  std::vector<KernelUse> launches_;
};

}  // namespace outlive::detail::journal
