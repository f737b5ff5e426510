#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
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

/// What `Device::compile` builds: CUDA C++ for NVRTC on a GPU, C++ for the system's compiler on the
/// CPU. A kernel whose threads do not cooperate compiles unchanged for both.
struct Source {
  std::string code{};
  std::string name{};                            ///< As in "scale" or "ops::scale<float>".
  std::vector<std::string> options{};            ///< For the compiler, as in "-DN=4".
  std::map<std::string, std::string> headers{};  ///< The text of each file that `code` includes.
  std::chrono::milliseconds time_limit = std::chrono::minutes(2);
};

/// A compiled kernel. Copies share it, any thread may use it, and it outlives faults.
class OUTLIVE_API Kernel {
 public:
  Kernel() = default;

  bool valid() const noexcept { return compiled_ != nullptr; }
  const std::string& name() const;

 private:
  friend struct detail::Internals;

  std::shared_ptr<const detail::CompiledKernel> compiled_;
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
  Argument(std::nullptr_t) : value_(nullptr) {}

 private:
  friend struct detail::Internals;
  friend Argument in(View view);
  friend Argument out(View view);
  template <class T>
  friend Argument by_value(const T& value);

  enum class Use : std::uint8_t { by_signature, in, out };
  struct Pointer {
    View view;
    Use use;
  };
  using Value = std::variant<Pointer, Scalar, std::nullptr_t, std::vector<std::byte>>;

  Argument(std::in_place_t /*unused*/, Value value) : value_(std::move(value)) {}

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

/// The bytes of `value`, for a parameter of class type. Only the size can be checked.
template <class T>
Argument by_value(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  const auto* first = reinterpret_cast<const std::byte*>(&value);
  return {std::in_place, std::vector<std::byte>(first, first + sizeof value)};
}

/// The size of a grid or a block: one number, or up to three in braces.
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
};

}  // namespace jit

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const jit::Launch& command);
}  // namespace detail

}  // namespace outlive
