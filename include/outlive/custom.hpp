#pragma once

// Commands of your own. A shared library that holds one needs this header, and links to nothing.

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

/// An operand as the worker sees it. Strides count elements.
struct Array {
  void* data = nullptr;  ///< The first element, in the device's memory.
  DType dtype{};
  std::span<const std::int64_t> shape{};
  std::span<const std::int64_t> strides{};
};

/// What a function is called with. It is good until the function returns.
struct Context {
  Backend backend{};

  /// The `cudaStream_t` to put all work on; the device's primary context is current. On the CPU it
  /// is null, and the function does its work before it returns.
  void* stream = nullptr;

  std::span<const Array> inputs{};
  std::span<const Array> outputs{};
  std::span<const Array> updates{};
  std::span<const std::byte> parameters{};

  /// The value that was given to `pack`.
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

/// Made by `Device::function`. Copies share it, any thread may use it, and it outlives faults.
class Function {
 public:
  /// Refers to nothing, and a `Call` of it is refused.
  Function() = default;

  bool valid() const noexcept { return compiled_ != nullptr; }

 private:
  friend struct detail::Internals;

  std::shared_ptr<const detail::CompiledKernel> compiled_;
};

template <class T>
std::vector<std::byte> pack(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  const auto* first = reinterpret_cast<const std::byte*>(&value);
  return {first, first + sizeof value};
}

/// Calls a function in the worker, in its place in the order of the operands.
struct Call {
  Function function{};
  std::vector<View> inputs{};   ///< Only read.
  std::vector<View> outputs{};  ///< Overwritten in full.
  std::vector<View> updates{};  ///< Read and written.
  std::vector<std::byte> parameters{};

  /// The function waits for its stream, or has effects on the host. A graph on a GPU then calls it
  /// at each launch, and otherwise only to capture what it puts on the stream.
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
