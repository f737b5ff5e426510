#pragma once

#include <functional>

#include <outlive/custom.hpp>

#include "command/signature.hpp"
#include "command/wire.hpp"

namespace outlive::detail {

// For blame it counts as a user's kernel. Its name is its symbol, if it has a path. With neither a
// path nor a callable it is remote: the worker's `Handler` serves it.
struct CustomFunction : CompiledKernel {
  std::string path;
  std::function<custom::Signature> callable;
  std::uint64_t serial = 0;  // Another callable may later have the same address.

  bool is_remote() const { return path.empty() && !callable; }
};

// A `custom::Call` as a worker sees it. It owns its data, so that it can wait on a stream.
struct WireCall {
  const std::function<custom::Signature>* callable = nullptr;  // Its job keeps it alive.
  std::string path;
  std::string name;
  bool uses_host = false;
  std::array<std::vector<View>, 3> operands;  // Inputs, outputs and updates.
  std::vector<std::byte> parameters;

  bool is_remote() const { return path.empty() && callable == nullptr; }
};

template <>
struct Definition<WireCall> {
  static constexpr Opcode opcode = Opcode::call;

  static void fields(Reader& reader, WireCall& command);
};

}  // namespace outlive::detail
