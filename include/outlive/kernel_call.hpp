#pragma once

/// \file
/// This header puts a kernel of your own on a tape.

#include <variant>
#include <vector>

#include <outlive/jit.hpp>
#include <outlive/ops.hpp>

namespace outlive {

/// A KernelCall is a kernel of your own, as an operation of a tape.
///
///     const Value y = call(tape, {.source = scale, .grid = {(n + 255) / 256}, .block = {256},
///                                 .arguments = {x, KernelCall::Output{x.dtype(), {n}}, n}})[0];
///
/// A plan compiles it with its own kernels. The interpreter cannot run it, and it has a derivative
/// only inside `custom_vjp`.
struct KernelCall {
  /// An Output is an array for the kernel to write, which starts as zeros.
  struct Output {
    DType dtype{};
    Extents shape{};
  };

  /// An array is a pointer to its elements in row-major order, and a Value may only be read. An
  /// Extent suits any integer parameter that holds it.
  using Argument = std::variant<Value, Output, Extent, Scalar>;

  jit::Source source{};
  Extents grid{};  ///< Up to three numbers each.
  Extents block{};
  std::vector<Argument> arguments{};
  Index shared_bytes = 0;
  bool trusted = false;  ///< As in `jit::Launch`.
};

/// Records the kernel's launch, and returns a Value for each Output.
OUTLIVE_API std::vector<Value> call(const OnTape& tape, const KernelCall& kernel);

}  // namespace outlive
