#pragma once

/// \file
/// The manifest says what each backend does for each kind of command, or formula.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <outlive/dtype.hpp>

namespace outlive {

/// Says what runs a device's work.
enum class Backend : std::uint8_t { cpu, cuda };

/// Names one of the libraries that a worker runs.
enum class Library : std::uint8_t {
  memory,
  jit,
  blas,
  blaslt,
  dnn,
  fft,
  random,
  solver,
  sparse,
  tensor,
  cutensor,
  custom,
  collective
};

/// This says what a caller asks of a result.
enum class Numerics : std::uint8_t {
  exact,       ///< The same bits on every backend and machine.
  repeatable,  ///< Within the documented envelope, and the same bits run to run on one device.
  fast,        ///< Within the envelope.

  /// As `exact`, but products, convolutions and attention of 16-bit floats sum as Hopper's tensor
  /// cores do. Its bits too are the same on every backend and machine.
  exact_tensor_core,
};

/// This is what an implementation gives.
enum class Fidelity : std::uint8_t {
  bit_identical,  ///< The specified bits.
  composed,       ///< Built from other formulas, and as faithful as they are.
  envelope,       ///< Within a stated error.
  absent,
};

/// This says how an implementation is reached.
enum class Dispatch : std::uint8_t {
  offered,     ///< As a command, at run time.
  elected,     ///< By the compiler, at plan time.
  translated,  ///< At emission.
};

/// Says whether a library can serve. All but `ready` come with a reason.
enum class LibraryStatus : std::uint8_t {
  ready,
  not_compiled,
  platform_unsupported,  ///< No driver, or no device.
  failed_to_start,
  poisoned,  ///< It broke too often, and is off until the worker is replaced.
};

/// This says what one backend does for one formula.
struct ManifestEntry {
  Backend backend{};
  Library library{};
  std::string formula{};
  std::string provider{};
  std::vector<DType> dtypes{};
  Fidelity fidelity{};
  Dispatch dispatch{};
  LibraryStatus status{};
  std::string reason{};      ///< Why the status is not `ready`.
  std::uint64_t served = 0;  ///< In `Device::manifest`: commands that this entry has completed.
};

/// Lists every backend and formula of this build, with what this machine can load. It loads each
/// library to find out, but starts no worker.
OUTLIVE_API std::vector<ManifestEntry> manifest();

/// Returns the name of a backend.
OUTLIVE_API std::string_view to_string(Backend backend);

/// Returns the name of a library.
OUTLIVE_API std::string_view to_string(Library library);

/// Returns the name of the numerics.
OUTLIVE_API std::string_view to_string(Numerics numerics);

/// Returns the name of a fidelity.
OUTLIVE_API std::string_view to_string(Fidelity fidelity);

/// Returns the name of a way of dispatch.
OUTLIVE_API std::string_view to_string(Dispatch dispatch);

/// Returns the name of a status.
OUTLIVE_API std::string_view to_string(LibraryStatus status);

}  // namespace outlive
