#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <outlive/scalar.hpp>
#include <outlive/view.hpp>

namespace outlive {
namespace detail {
struct CompiledKernel;
}

namespace jit {

enum class Format : std::uint8_t {
  cpp,    ///< CUDA C++.
  ptx,    ///< Assembled for the device. Only on a GPU.
  cubin,  ///< The bytes of machine code for the device's architecture. Only on a GPU.
};

/// What `Device::compile` builds: CUDA C++ for NVRTC on a GPU, C++ for the system's compiler on the
/// CPU. A kernel whose threads do not cooperate compiles unchanged for both.
struct Source {
  std::string code{};
  std::string name{};                            ///< As in "scale" or "ops::scale<float>".
  std::vector<std::string> options{};            ///< For the compiler, as in "-DN=4".
  std::map<std::string, std::string> headers{};  ///< The text of each file that `code` includes.
  std::chrono::milliseconds timeout = std::chrono::minutes(2);
  Format format = Format::cpp;  ///< Of `code`. In PTX or a cubin, `name` may also be a symbol.
};

/// A compiled kernel. Copies share it, any thread may use it, and it outlives faults.
class OUTLIVE_API Kernel {
 public:
  /// Refers to nothing; every use but assignment and `valid` throws.
  Kernel() = default;

  bool valid() const noexcept { return compiled_ != nullptr; }
  const std::string& name() const;

  /// What it was compiled to, and its symbol there, as `Device::compile` takes them back. These
  /// throw `unsupported` for a kernel of the CPU, as `ptx` does for one that came as a cubin.
  Source ptx() const;
  Source cubin() const;

 private:
  friend struct detail::Internals;

  std::shared_ptr<const detail::CompiledKernel> compiled_;
};

/// How a box lies in shared memory: the 16-byte pieces of each span of so many bytes are permuted,
/// so that a column falls in different banks.
enum class Swizzle : std::uint8_t { none, bytes32, bytes64, bytes128 };

/// Lets a kernel copy boxes of `view` to and from shared memory, from compute capability 9.0 on. It
/// is the argument for a `const __grid_constant__ hopper::TensorMap` of <outlive/hopper.cuh>, and
/// counts as read and written unless the view is sealed or `in` or `out` say more.
struct TensorMap {
  /// Up to 5 axes. The last is contiguous; the start and other strides are multiples of 16 bytes.
  View view{};
  Shape box{};  ///< What one copy moves: up to 256 elements along each axis of the view.
  Swizzle swizzle = Swizzle::none;  ///< If any, a row of the box is exactly one span.
};

/// One argument of a launch, checked against the kernel's parameter.
///
/// A view becomes a pointer to its first element. It counts as read if the parameter points to
/// const or the view is sealed, and otherwise as read and written; `in` and `out` say more. An
/// integer suits any integer parameter that holds its value. Other numbers must match exactly.
class Argument {
 public:
  Argument(View view) : value_(Pointer{std::move(view), Use::by_signature}) {}
  template <Element T>
  Argument(const Buffer<T>& buffer) : Argument(View(buffer)) {}
  template <Element T>
  Argument(T number) : value_(Scalar(number)) {}
  explicit Argument(Scalar number) : value_(number) {}
  Argument(std::nullptr_t) : value_(nullptr) {}
  Argument(TensorMap map) : Argument(std::move(map), Use::by_signature) {}

 private:
  friend struct detail::Internals;
  friend Argument in(View view);
  friend Argument out(View view);
  friend Argument in(TensorMap map);
  friend Argument out(TensorMap map);
  friend Argument by_value(std::span<const std::byte> bytes);

  enum class Use : std::uint8_t { by_signature, in, out };
  struct Pointer {
    View view;
    Use use;
  };
  struct Map {
    std::shared_ptr<const TensorMap> map;  // Apart, so that other arguments stay small.
    Use use;
  };
  using Value = std::variant<Pointer, Scalar, std::nullptr_t, std::vector<std::byte>, Map>;

  Argument(std::in_place_t /*unused*/, Value value) : value_(std::move(value)) {}
  Argument(TensorMap map, Use use)
      : value_(Map{std::make_shared<const TensorMap>(std::move(map)), use}) {}

  Value value_;
};

/// The kernel only reads `view`, though its parameter is not const.
inline Argument in(View view) {
  return {std::in_place, Argument::Pointer{std::move(view), Argument::Use::in}};
}

/// The kernel overwrites all of `view`, whatever it held. Its job can then be replayed, and the
/// view may be stale.
inline Argument out(View view) {
  return {std::in_place, Argument::Pointer{std::move(view), Argument::Use::out}};
}

/// The same for the view of a tensor map.
inline Argument in(TensorMap map) { return {std::move(map), Argument::Use::in}; }
inline Argument out(TensorMap map) { return {std::move(map), Argument::Use::out}; }

/// The bytes of `value`, for a parameter of class type. Only the size can be checked.
inline Argument by_value(std::span<const std::byte> bytes) {
  return {std::in_place, std::vector<std::byte>(bytes.begin(), bytes.end())};
}
template <class T>
Argument by_value(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return by_value(std::as_bytes(std::span<const T>(&value, 1)));
}

/// The size of a grid, a cluster or a block: one number, or up to three in braces.
struct Dim3 {
  template <std::integral X = int, std::integral Y = int, std::integral Z = int>
  Dim3(X along_x = 1, Y along_y = 1, Z along_z = 1)
      : x(Index(along_x)), y(Index(along_y)), z(Index(along_z)) {}

  std::int64_t x;
  std::int64_t y;
  std::int64_t z;
};

/// Runs a kernel. An empty grid runs nothing.
struct Launch {
  Kernel kernel{};
  Dim3 grid{};
  Dim3 block{};
  std::vector<Argument> arguments{};
  Index shared_bytes = 0;  ///< Dynamic shared memory per block.

  /// All blocks run at once, so the grid may synchronise. One that is too large for that fails.
  bool cooperative = false;

  /// Blocks that run together and reach each other's shared memory, from compute capability 9.0 on.
  /// It divides `grid`. The default leaves it to the kernel's `__cluster_dims__`, if it has one.
  Dim3 cluster{};

  /// Promises that the kernel stores only into its arguments. Otherwise, jobs that run beside it
  /// succeed only once it has ended well, since it may have damaged what they read.
  bool trusted = false;
};

}  // namespace jit

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const jit::Launch& command);
}  // namespace detail

}  // namespace outlive
