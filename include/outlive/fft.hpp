#pragma once

#include <cstdint>

#include <outlive/view.hpp>

namespace outlive {
namespace fft {

/// Which direction is divided by n, the product of the transformed lengths. These are NumPy's.
enum class Norm : std::uint8_t {
  backward,  ///< The inverse.
  ortho,     ///< Both, by the square root.
  forward,
};

/// The discrete Fourier transform over the `last_axes`, from 1 to 3; the others are a batch.
///
/// Complex to complex keeps the shape. From real to complex of the same precision, a last axis of
/// n becomes one of n / 2 + 1, as in NumPy's `rfftn`.
struct Forward {
  View from{};
  View to{};
  int last_axes = 1;
  Norm norm = Norm::backward;
};

/// The inverse of `Forward`. To a real view it is NumPy's `irfftn`, also for a spectrum that no
/// real signal has, and the shape of `to` says whether the length is even or odd.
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
