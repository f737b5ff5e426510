#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <outlive/dtype.hpp>

namespace outlive {

enum class Backend : std::uint8_t { cpu, cuda };

/// The library actors of a worker.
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

/// What a caller asks of a result.
enum class Numerics : std::uint8_t {
  exact,       ///< The same bits on every backend and machine.
  repeatable,  ///< Within the documented envelope, and the same bits run to run on one device.
  fast,        ///< Within the envelope.

  /// As `exact`, but products, convolutions and attention of 16-bit floats sum as Hopper's tensor
  /// cores do. Its bits too are the same on every backend and machine.
  exact_tensor_core,
};

/// What an implementation gives.
enum class Fidelity : std::uint8_t {
  bit_identical,  ///< The specified bits.
  composed,       ///< Built from other formulas, and as faithful as they are.
  envelope,       ///< Within a stated error.
  absent,
};

/// How an implementation is reached.
enum class Dispatch : std::uint8_t {
  offered,     ///< As a command, at run time.
  elected,     ///< By the compiler, at plan time.
  translated,  ///< At emission.
};

enum class LibraryStatus : std::uint8_t {
  ready,
  not_compiled,
  platform_unsupported,  ///< No driver, or no device.
  failed_to_start,
  poisoned,  ///< It broke too often, and is off until the worker is replaced.
};

/// What one backend does for one formula.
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

/// Every backend and formula of this build, with what this machine can load. It loads each library
/// to find out, but starts no worker.
OUTLIVE_API std::vector<ManifestEntry> manifest();

OUTLIVE_API std::string_view to_string(Backend backend);
OUTLIVE_API std::string_view to_string(Library library);
OUTLIVE_API std::string_view to_string(Numerics numerics);
OUTLIVE_API std::string_view to_string(Fidelity fidelity);
OUTLIVE_API std::string_view to_string(Dispatch dispatch);
OUTLIVE_API std::string_view to_string(LibraryStatus status);

}  // namespace outlive
