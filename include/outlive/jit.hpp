#pragma once

/// \file
/// This header is for compiling and launching kernels of your own.
///
/// **On a GPU.** NVRTC compiles C++20 for the card's own architecture, with CUDA's headers and
/// `outlive/hopper.cuh` at hand. From Hopper on, a card gets the target with all of its
/// instructions, such as `sm_90a` or `sm_120a`. One that is newer than NVRTC gets the nearest older
/// target, and the driver assembles the PTX if the cubin does not suit it. An `-arch` among the
/// options overrides this.
///
/// **On the CPU.** A kernel is any function that returns `void`, and GCC or Clang compiles it. It
/// is called once for each thread of the grid, with `threadIdx`, `blockIdx`, `blockDim`, `gridDim`,
/// `atomicAdd`, `__trap`, `printf` and `math.h` defined. Blocks are shared among the cores, and
/// each block of a single thread counts as a task that is worth a core. The threads of a block run
/// one after another, so `__shared__` and `__syncthreads` are compile errors. PTX, cubins,
/// cooperative launches, clusters and tensor maps throw `unsupported`.
///
/// **PTX and cubins.** `name` is the kernel's symbol, or its name in C++ as `c++filt` spells it. If
/// the image has no such kernel, or several, the error lists those that it has. nvJitLink assembles
/// PTX, and takes the `options`, such as `-maxrregcount=64`. A cubin takes no options. Its
/// structure is checked, and it is loaded once in a context of the compiler's process. So an image
/// that is malformed, or is for another architecture, is a `compile_error`. Wrong instructions in a
/// sound image show only as a fault of the job. Fat binaries are not taken.
///
/// A launch of an image is checked for the number of arguments and the size of each. In PTX it is
/// also checked for whether a number is an integer or a float, where the declaration says so. With
/// a mangled symbol, it is also checked for pointers, `const` and the built-in types. Where the
/// type is not known, a parameter of 1, 2, 4 or 8 bytes takes any integer that fits, and nothing
/// else is converted. One of 8 bytes that is not known as a `double` also takes a view of any dtype
/// and alignment. The alignment of a class behind a pointer is never known.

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

/// Says what the `code` of a Source is.
enum class Format : std::uint8_t {
  cpp,    ///< CUDA C++.
  ptx,    ///< Assembled for the device. Only on a GPU.
  cubin,  ///< The bytes of machine code for the device's architecture. Only on a GPU.
};

/// `Device::compile` builds a Source with NVRTC on a GPU, and with the system's compiler on the
/// CPU. A kernel whose threads do not cooperate compiles unchanged for both. The code and each
/// header are at most 64 MiB of UTF-8.
struct Source {
  std::string code{};
  std::string name{};  ///< As in "scale" or "ops::scale<float>".

  /// These go to the compiler, as in `-DN=4`.
  std::vector<std::string> options{};
  std::map<std::string, std::string> headers{};  ///< The text of each file that `code` includes.
  std::chrono::milliseconds timeout = std::chrono::minutes(2);
  Format format = Format::cpp;  ///< Of `code`. In PTX or a cubin, `name` may also be a symbol.
};

/// A Kernel is a compiled kernel. Copies share it, any thread may use it, and it outlives faults.
class OUTLIVE_API Kernel {
 public:
  /// Makes an empty handle. Every use but assignment and `valid` throws.
  Kernel() = default;

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return compiled_ != nullptr; }

  /// Returns the name by which it was compiled.
  const std::string& name() const;

  /// Returns its PTX and its symbol there, as `Device::compile` takes them back. It throws
  /// `unsupported` for a kernel of the CPU, and for one that came as a cubin.
  Source ptx() const;

  /// Returns its machine code and its symbol there, in the same way. It throws `unsupported` for a
  /// kernel of the CPU.
  Source cubin() const;

 private:
  friend struct detail::Internals;

  std::shared_ptr<const detail::CompiledKernel> compiled_;
};

/// This says how a box lies in shared memory: the 16-byte pieces of each span of so many bytes are
/// permuted, so that a column falls in different banks.
enum class Swizzle : std::uint8_t { none, bytes32, bytes64, bytes128 };

/// Lets a kernel copy boxes of `view` to and from shared memory, from compute capability 9.0 on.
/// The parameter is a `hopper::TensorMap` or a `CUtensorMap`, and must be
/// `const __grid_constant__`, which no check can see. The view is an operand like any other, and
/// counts as read and written unless it is sealed or `in` or `out` say more. The worker encodes the
/// map at each launch.
///
/// Shapes and indices are in the view's order, which is the reverse of CUDA's. A box may reach
/// outside the view. That part is loaded as zeros, and is not stored.
struct TensorMap {
  /// It has 1 to 5 axes, none empty or longer than 2^31 - 1, and any dtype but complex128. The last
  /// axis is contiguous. The start and the other strides, which are positive, are multiples of 16
  /// bytes. So are its rows, unless it is sealed or given as `in`, because the engine stores whole
  /// 16 bytes, also past the end of a row.
  View view{};

  /// One copy moves this much, which is 1 to 256 elements along each axis of the view. Its rows are
  /// multiples of 16 bytes.
  Shape box{};
  Swizzle swizzle = Swizzle::none;  ///< If any, a row of the box is exactly one span.
};

/// An Argument is one argument of a launch, checked against the kernel's parameter.
///
/// A view becomes a pointer to its first element. It counts as read if the parameter points to
/// const or the view is sealed, and otherwise as read and written; `in` and `out` say more. An
/// integer suits any integer parameter that holds its value. Other numbers must match exactly.
///
/// A view's dtype must be that of the pointer, where that has one, and its first element must be
/// aligned for it. Characters and enums count as integers. A class takes `by_value`, or a half or
/// complex number.
class Argument {
 public:
  /// Passes a pointer to the view's first element.
  Argument(View view) : value_(Pointer{std::move(view), Use::by_signature}) {}

  /// Passes a pointer to the buffer's first element.
  template <Element T>
  Argument(const Buffer<T>& buffer) : Argument(View(buffer)) {}

  /// Passes a C++ number.
  template <Element T>
  Argument(T number) : value_(Scalar(number)) {}

  /// Passes a number of any dtype.
  explicit Argument(Scalar number) : value_(number) {}

  /// Passes a null pointer.
  Argument(std::nullptr_t) : value_(nullptr) {}

  /// Passes a tensor map.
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

/// Promises that the kernel only reads `view`, though its parameter is not const.
inline Argument in(View view) {
  return {std::in_place, Argument::Pointer{std::move(view), Argument::Use::in}};
}

/// Promises that the kernel overwrites all of `view`, whatever it held. Its job can then be
/// replayed, and the view may be stale.
inline Argument out(View view) {
  return {std::in_place, Argument::Pointer{std::move(view), Argument::Use::out}};
}

/// Promises that the kernel only reads the view of a tensor map.
inline Argument in(TensorMap map) { return {std::move(map), Argument::Use::in}; }

/// Promises that the kernel overwrites all of the view of a tensor map.
inline Argument out(TensorMap map) { return {std::move(map), Argument::Use::out}; }

/// Passes bytes to a parameter of class type. Only their number can be checked.
inline Argument by_value(std::span<const std::byte> bytes) {
  return {std::in_place, std::vector<std::byte>(bytes.begin(), bytes.end())};
}

/// Passes the bytes of `value` to a parameter of class type.
template <class T>
Argument by_value(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return by_value(std::as_bytes(std::span<const T>(&value, 1)));
}

/// A Dim3 is the size of a grid, a cluster or a block: one number, or up to three in braces.
struct Dim3 {
  /// Takes up to three sizes. Those that are left out are 1.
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

  /// Makes all blocks run at once, so that the grid may synchronise. A grid that is too large fails
  /// its job with `library_error`, which says how many blocks fit. `DeviceInfo::multiprocessors`
  /// helps to size it. It can be combined with `cluster`.
  bool cooperative = false;

  /// These blocks run together and reach each other's shared memory, from compute capability 9.0
  /// on. It divides `grid` and has up to 16 blocks, though not every card takes more than 8. The
  /// default leaves it to the kernel's `__cluster_dims__`, and the job fails if the two disagree.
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
