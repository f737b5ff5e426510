#pragma once

/// \file
/// These commands are discrete Fourier transforms, in single or double precision. Any strides work,
/// so `permute` picks other axes than the last, and the input is never changed. With N as the
/// product of the lengths, any length takes O(N log N). On the CPU a length is at most 2^28.
///
/// On a GPU, scaling is a second pass. So is a copy of an operand that is strided, is not aligned
/// like its complex type, or is the input of a complex-to-real transform. The 64 latest plans are
/// kept. The CPU computes in double, on one thread for each command.
///
/// **Envelope.** For inputs of size at most x, the tests hold each output to an error of 8 u (1 +
/// log2 N) sqrt(N) x, times the scaling, where u is the unit roundoff.

#include <cstdint>

#include <outlive/view.hpp>

namespace outlive {
namespace fft {

/// Says which direction is divided by N, as in NumPy.
enum class Norm : std::uint8_t {
  backward,  ///< The inverse.
  ortho,     ///< Both, by the square root.
  forward,
};

/// Transforms over the `last_axes`, of which there are 1 to 3. The others are a batch.
///
/// From complex to complex it keeps the shape. From real to complex of the same precision, a last
/// axis of n becomes one of n / 2 + 1, as in NumPy's `rfftn`.
struct Forward {
  View from{};
  View to{};
  int last_axes = 1;
  Norm norm = Norm::backward;
};

/// Undoes `Forward`. To a real view it is NumPy's `irfftn`, also for a spectrum that no real signal
/// has, and the shape of `to` says whether the length is even or odd.
struct Inverse {
  View from{};
  View to{};
  int last_axes = 1;
  Norm norm = Norm::backward;
};

}  // namespace fft

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const fft::Forward& command);
OUTLIVE_API void record(Program& program, const fft::Inverse& command);
}  // namespace detail

}  // namespace outlive
