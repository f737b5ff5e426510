#pragma once

// What all parts of the extension module share. The module is private and literal: names, defaults
// and NumPy's conventions are in the Python package.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <chrono>
#include <initializer_list>
#include <string_view>

#include <outlive/host_tensor.hpp>
#include <outlive/manifest.hpp>

#include "core/interruption.hpp"

namespace outlive::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

using Record = nb::typed<nb::dict, nb::str, nb::any>;
using Bytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using NumPyBytes = nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>>;

inline std::span<const std::byte> span_of(const Bytes& bytes) {
  return std::as_bytes(std::span(bytes.data(), bytes.size()));
}

// An array that owns `container`.
template <class Container>
NumPyBytes bytes_of(Container container) {
  auto owned = std::make_unique<Container>(std::move(container));
  void* data = owned->data();
  const std::size_t size = std::span(*owned).size_bytes();
  const nb::capsule owner(owned.release(),
                          [](void* each) noexcept { delete static_cast<Container*>(each); });
  return {data, {size}, owner};
}

// Lets other Python threads run while it lives.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock(); }

  // With a `std::scoped_lock`, these hold the lock again for a while.
  void lock() const;
  static void unlock() { PyEval_SaveThread(); }

 private:
  PyThreadState* thread_;
};

auto unlocked(const auto& call) {
  const Unlocked guard;
  return call();
}

using Blocks = nb::call_guard<Unlocked>;

// A Python function for C++ to call, with the lock held. Unlike nanobind's `std::function`, it lets
// the interpreter end while a daemon thread is inside.
template <class Signature>
using Callback = nb::typed<nb::callable, Signature>;

nb::object call_with(nb::handle function, const nb::tuple& arguments);

// It must not outlive `function`.
template <class Result>
auto calling(nb::handle function) {
  return [function](const auto&... arguments) {
    return nb::cast<Result>(call_with(function, nb::make_tuple<nb::rv_policy::copy>(arguments...)));
  };
}

// Runs Python's handlers of the signals that have come, and throws what they raise.
void check_signals();

// As `Unlocked`, and the library's waits answer Ctrl-C. For calls that may be given up half done.
class Interruptible {
 public:
  Interruptible();

  void lock() const { unlocked_.lock(); }
  static void unlock() { Unlocked::unlock(); }

 private:
  Unlocked unlocked_;
  detail::Interruption interruption_;
};

auto interruptibly(const auto& call) {
  const Interruptible guard;
  return call();
}

using Waits = nb::call_guard<Interruptible>;

// Shares a T whose destructor waits for threads. A forked child has none of them, so it keeps the
// T.
template <class T>
std::shared_ptr<T> with_threads(T made) {
  return {new T(std::move(made)), [maker = ::getpid()](T* held) {
            if (::getpid() == maker) unlocked([&] { delete held; });
          }};
}

// Infinity, and all else that is too long, becomes a century.
std::chrono::nanoseconds duration_of(double seconds);
std::optional<std::chrono::nanoseconds> duration_of(std::optional<double> seconds);
std::chrono::milliseconds milliseconds_of(double seconds);  // Rounded up.

// Logs and names may hold any bytes.
nb::str text_of(std::string_view bytes);

// The place of `given` among `names`, which is an enumerator's value. Throws `invalid_argument`.
std::size_t choose(std::string_view what, std::string_view given,
                   const std::vector<std::string_view>& names);

Numerics numerics_of(std::string_view name);

// Calls `visit(T())` with the type of `dtype`.
template <class Bool = bool>
decltype(auto) with_type(DType dtype, const auto& visit) {
  switch (dtype) {
    case DType::f64: return visit(double{});
    case DType::f32: return visit(float{});
    case DType::f16: return visit(Float16{});
    case DType::bf16: return visit(BFloat16{});
    case DType::f8e4m3: return visit(Float8E4M3{});
    case DType::f8e5m2: return visit(Float8E5M2{});
    case DType::complex64: return visit(std::complex<float>{});
    case DType::complex128: return visit(std::complex<double>{});
    case DType::i8: return visit(std::int8_t{});
    case DType::u8: return visit(std::uint8_t{});
    case DType::i32: return visit(std::int32_t{});
    case DType::u32: return visit(std::uint32_t{});
    case DType::i64: return visit(std::int64_t{});
    case DType::u64: return visit(std::uint64_t{});
    case DType::boolean: break;
  }
  return visit(Bool{});
}

void bind_futures(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_transfers(nb::module_& module);
void bind_sharing(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_work(nb::module_& module);
void bind_remote(nb::module_& module);
void bind_commands(nb::module_& module);
void bind_fleet(nb::module_& module);
void bind_loops(nb::module_& module);
void bind_shortcuts(nb::module_& module);
void bind_rows(nb::module_& module);
void bind_extents(nb::module_& module);
void bind_tapes(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_language_models(nb::module_& module);

}  // namespace outlive::python

namespace nanobind::detail {

// NOLINTBEGIN(readability-identifier-naming): nanobind's names.
template <>
struct type_caster<outlive::Shape> {
  NB_TYPE_CASTER(outlive::Shape, io_name("collections.abc.Sequence[int]", "tuple[int, ...]"))

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept;
  static handle from_cpp(const outlive::Shape& shape, rv_policy, cleanup_list*) noexcept;
};

// Its dtype, its shape and its bytes.
template <>
struct type_caster<outlive::Tensor> {
  NB_TYPE_CASTER(outlive::Tensor,
                 const_name("tuple[DType, tuple[int, ...], numpy.typing.NDArray[numpy.uint8]]"))

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept;
  static handle from_cpp(const outlive::Tensor& tensor, rv_policy, cleanup_list*) noexcept;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace nanobind::detail
