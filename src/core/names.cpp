// The names of the public enumerators. Each switch is closed, so a new one must be named here.

#include <outlive/error.hpp>
#include <outlive/health.hpp>
#include <outlive/manifest.hpp>

namespace outlive {

std::string_view to_string(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument: return "invalid_argument";
    case ErrorKind::unsupported: return "unsupported";
    case ErrorKind::unavailable: return "unavailable";
    case ErrorKind::out_of_memory: return "out_of_memory";
    case ErrorKind::compile_error: return "compile_error";
    case ErrorKind::library_error: return "library_error";
    case ErrorKind::numerical: return "numerical";
    case ErrorKind::invalid_data: return "invalid_data";
    case ErrorKind::fault: return "fault";
    case ErrorKind::timeout: return "timeout";
    case ErrorKind::deadline_exceeded: return "deadline_exceeded";
    case ErrorKind::cancelled: return "cancelled";
    case ErrorKind::device_lost: return "device_lost";
    case ErrorKind::stale_buffer: return "stale_buffer";
    case ErrorKind::device_failed: return "device_failed";
    case ErrorKind::closed: return "closed";
    case ErrorKind::would_deadlock: return "would_deadlock";
    case ErrorKind::exception: return "exception";
    case ErrorKind::overloaded: return "overloaded";
    case ErrorKind::aborted: return "aborted";
  }
  return "unknown";
}

std::string_view to_string(DType dtype) {
  switch (dtype) {
    case DType::f64: return "f64";
    case DType::f32: return "f32";
    case DType::f16: return "f16";
    case DType::bf16: return "bf16";
    case DType::f8e4m3: return "f8e4m3";
    case DType::f8e5m2: return "f8e5m2";
    case DType::complex64: return "complex64";
    case DType::complex128: return "complex128";
    case DType::i8: return "i8";
    case DType::u8: return "u8";
    case DType::i32: return "i32";
    case DType::u32: return "u32";
    case DType::i64: return "i64";
    case DType::u64: return "u64";
    case DType::boolean: return "bool";
  }
  return "unknown";
}

std::string_view to_string(Backend backend) {
  switch (backend) {
    case Backend::cpu: return "cpu";
    case Backend::cuda: return "cuda";
  }
  return "unknown";
}

std::string_view to_string(Library library) {
  switch (library) {
    case Library::memory: return "memory";
    case Library::jit: return "jit";
    case Library::blas: return "blas";
    case Library::blaslt: return "blaslt";
    case Library::dnn: return "dnn";
    case Library::fft: return "fft";
    case Library::random: return "random";
    case Library::solver: return "solver";
    case Library::sparse: return "sparse";
    case Library::tensor: return "tensor";
    case Library::cutensor: return "cutensor";
    case Library::custom: return "custom";
    case Library::collective: return "collective";
  }
  return "unknown";
}

std::string_view to_string(Numerics numerics) {
  switch (numerics) {
    case Numerics::exact: return "exact";
    case Numerics::repeatable: return "repeatable";
    case Numerics::fast: return "fast";
    case Numerics::exact_tensor_core: return "exact_tensor_core";
  }
  return "unknown";
}

std::string_view to_string(Fidelity fidelity) {
  switch (fidelity) {
    case Fidelity::bit_identical: return "bit_identical";
    case Fidelity::composed: return "composed";
    case Fidelity::envelope: return "envelope";
    case Fidelity::absent: return "absent";
  }
  return "unknown";
}

std::string_view to_string(Dispatch dispatch) {
  switch (dispatch) {
    case Dispatch::offered: return "offered";
    case Dispatch::elected: return "elected";
    case Dispatch::translated: return "translated";
  }
  return "unknown";
}

std::string_view to_string(LibraryStatus status) {
  switch (status) {
    case LibraryStatus::ready: return "ready";
    case LibraryStatus::not_compiled: return "not_compiled";
    case LibraryStatus::platform_unsupported: return "platform_unsupported";
    case LibraryStatus::failed_to_start: return "failed_to_start";
    case LibraryStatus::poisoned: return "poisoned";
  }
  return "unknown";
}

std::string_view to_string(DeviceState state) {
  switch (state) {
    case DeviceState::ready: return "ready";
    case DeviceState::restarting: return "restarting";
    case DeviceState::failed: return "failed";
    case DeviceState::closed: return "closed";
    case DeviceState::stalled: return "stalled";
  }
  return "unknown";
}

}  // namespace outlive
