#include "binding.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cmath>
#include <mutex>

namespace outlive::python {
namespace {

// At exit Python unwinds each daemon thread that asks for the lock, which no destructor survives.
// So such a thread stays where it is.
auto without_unwinding(const auto& call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    for (;;) ::pause();
  }
}

}  // namespace

void Unlocked::lock() const {
  without_unwinding([&] { PyEval_RestoreThread(thread_); });
}

nb::object call_with(nb::handle function, const nb::tuple& arguments) {
  nb::object result = nb::steal(
      without_unwinding([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); }));
  if (!result.is_valid()) throw nb::python_error();
  return result;
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

Interruptible::Interruptible()
    : interruption_([this] {
        const std::scoped_lock lock(unlocked_);
        check_signals();
      }) {}

std::chrono::nanoseconds duration_of(double seconds) {
  if (std::isnan(seconds)) throw Error(ErrorKind::invalid_argument, "a time cannot be NaN");
  constexpr double century = 3.2e9;
  return std::chrono::nanoseconds(std::llround(std::clamp(seconds, -century, century) * 1e9));
}

std::optional<std::chrono::nanoseconds> duration_of(std::optional<double> seconds) {
  return seconds ? std::optional(duration_of(*seconds)) : std::nullopt;
}

std::chrono::milliseconds milliseconds_of(double seconds) {
  return std::chrono::ceil<std::chrono::milliseconds>(duration_of(seconds));
}

nb::str text_of(std::string_view bytes) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "replace"));
}

std::size_t choose(std::string_view what, std::string_view given,
                   const std::vector<std::string_view>& names) {
  const auto found = std::ranges::find(names, given);
  if (found != names.end()) return found - names.begin();
  std::string message = std::string(what) + " is '" + std::string(given) + "', and must be one of";
  for (const std::string_view name : names) message.append(" '").append(name).append("',");
  message.pop_back();
  throw Error(ErrorKind::invalid_argument, message);
}

Numerics numerics_of(std::string_view name) {
  return static_cast<Numerics>(
      choose("numerics", name, {"exact", "repeatable", "fast", "exact_tensor_core"}));
}

}  // namespace outlive::python

namespace nanobind::detail {

using outlive::DType;
using outlive::Shape;
using outlive::Tensor;

bool type_caster<Shape>::from_python(handle source, std::uint32_t flags,
                                     cleanup_list* cleanup) noexcept try {
  make_caster<std::vector<std::int64_t>> extents;
  if (!extents.from_python(source, flags, cleanup)) return false;
  value = Shape(extents.value);
  return true;
} catch (const std::exception&) {
  return false;
}

handle type_caster<Shape>::from_cpp(const Shape& shape, rv_policy, cleanup_list*) noexcept {
  PyObject* extents = PyTuple_New(std::ssize(shape));
  for (Py_ssize_t axis = 0; extents != nullptr && axis < std::ssize(shape); ++axis)
    PyTuple_SetItem(extents, axis, PyLong_FromLongLong(shape[axis]));
  return extents;
}

bool type_caster<Tensor>::from_python(handle source, std::uint32_t flags,
                                      cleanup_list* cleanup) noexcept try {
  make_caster<std::tuple<DType, Shape, outlive::python::Bytes>> parts;
  if (!parts.from_python(source, flags, cleanup)) return false;
  const auto [dtype, shape, bytes] = static_cast<decltype(parts)::Value>(parts);
  const auto data = outlive::python::span_of(bytes);
  value = Tensor(dtype, shape, {data.begin(), data.end()});
  return true;
} catch (const std::exception&) {
  return false;
}

handle type_caster<Tensor>::from_cpp(const Tensor& tensor, rv_policy, cleanup_list*) noexcept try {
  const auto data = tensor.bytes();
  return nanobind::make_tuple(tensor.dtype(), tensor.shape(),
                              outlive::python::bytes_of(std::vector(data.begin(), data.end())))
      .release();
} catch (const std::exception&) {
  return PyErr_NoMemory();
}

}  // namespace nanobind::detail
