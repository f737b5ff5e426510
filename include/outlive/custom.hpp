#pragma once

/// \file
/// This header is for commands of your own. A shared library that holds one includes it, and links
/// to nothing of Outlive's.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include <outlive/manifest.hpp>
#include <outlive/view.hpp>

namespace outlive {
namespace detail {
struct CompiledKernel;
}

namespace custom {

/// An Array is an operand as the worker sees it. Strides count elements.
struct Array {
  void* data = nullptr;  ///< The first element, in the device's memory.
  DType dtype{};
  std::span<const std::int64_t> shape{};
  std::span<const std::int64_t> strides{};
};

/// A function is called with a Context, which is good until the function returns.
struct Context {
  Backend backend{};

  /// The `cudaStream_t` to put all work on; the device's primary context is current. On the CPU it
  /// is null, and the function does its work before it returns.
  void* stream = nullptr;

  std::span<const Array> inputs{};
  std::span<const Array> outputs{};
  std::span<const Array> updates{};
  std::span<const std::byte> parameters{};

  /// Returns the value that was given to `pack`.
  template <class T>
  T unpack() const {
    static_assert(std::is_trivially_copyable_v<T>);
    if (parameters.size() != sizeof(T))
      throw std::invalid_argument("the parameters are of another size");
    T value;
    std::memcpy(&value, parameters.data(), sizeof value);
    return value;
  }
};

/// A library exports one as `extern "C"`. What it throws fails the job.
using Signature = void(const Context& context);

/// `Device::function` makes a Function. Copies share it, any thread may use it, and it outlives
/// faults.
class Function {
 public:
  /// Makes an empty handle, of which a `Call` is refused.
  Function() = default;

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return compiled_ != nullptr; }

 private:
  friend struct detail::Internals;

  std::shared_ptr<const detail::CompiledKernel> compiled_;
};

/// Returns the bytes of `value`, for `Call::parameters`.
template <class T>
std::vector<std::byte> pack(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  const auto* first = reinterpret_cast<const std::byte*>(&value);
  return {first, first + sizeof value};
}

/// Calls a function in the worker, in its place in the order of the operands. Nothing that it
/// writes may overlap another operand.
///
/// On a GPU it is called by the thread that issues jobs, one call at a time, so return quickly or
/// set `uses_host`. In a graph it is called only to capture its work, and perhaps more than once. A
/// crash on the host is an unexplained death, which draws on the restart budget.
///
/// On the CPU it is called by the thread of a stream, so several calls may run at once. A graph
/// calls it at each launch, and a crash is a `fault` of that job.
///
/// What it throws fails its job as `library_error`. A file or a symbol that cannot be loaded fails
/// the job as `unavailable`. A job that merely repeats never captures a call.
struct Call {
  Function function{};
  std::vector<View> inputs{};   ///< Only read.
  std::vector<View> outputs{};  ///< Overwritten in full.
  std::vector<View> updates{};  ///< Read and written.
  std::vector<std::byte> parameters{};

  /// Says that the function waits for its stream or the device, or has effects on the host. A graph
  /// on a GPU then calls it at each launch, and no graph is captured while it runs.
  bool uses_host = false;

  /// Promises that the function stores only into its operands; see `jit::Launch::trusted`.
  bool trusted = false;
};

}  // namespace custom

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const custom::Call& command);
}  // namespace detail

}  // namespace outlive
