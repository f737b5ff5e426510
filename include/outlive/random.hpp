#pragma once

// Draws are functions of a seed and a position, by Philox4x32-10. Neither chunking, nor a retry,
// nor the backend changes a bit of them. Parameters have NumPy's meanings.
//
// A `state` is two `u64` on the device, a seed and an offset, that take the place of a command's
// `key`. The command advances the offset past its draws.

#include <cstdint>
#include <optional>

#include <outlive/random_key.hpp>
#include <outlive/view.hpp>

namespace outlive {
namespace random {

/// Every bit of an integer.
struct Bits {
  View to{};
  Key key{};
  std::optional<View> state{};
};

/// From `low` up to but without `high`.
struct Integers {
  View to{};
  std::int64_t low = 0;
  std::int64_t high = 0;
  Key key{};
  std::optional<View> state{};
};

/// From `low` up to but without `high`, also after rounding.
struct Uniform {
  View to{};
  double low = 0;
  double high = 1;
  Key key{};
  std::optional<View> state{};
};

struct Normal {
  View to{};
  double mean = 0;
  double deviation = 1;
  Key key{};
  std::optional<View> state{};
};

/// The exponential of a `Normal` with these parameters.
struct LogNormal {
  View to{};
  double mean = 0;
  double deviation = 1;
  Key key{};
  std::optional<View> state{};
};

struct Exponential {
  View to{};
  double scale = 1;  ///< The mean.
  Key key{};
  std::optional<View> state{};
};

struct Cauchy {
  View to{};
  double median = 0;
  double scale = 1;
  Key key{};
  std::optional<View> state{};
};

struct Gamma {
  View to{};
  double shape = 1;
  double scale = 1;
  Key key{};
  std::optional<View> state{};
};

struct Beta {
  View to{};
  double a = 1;
  double b = 1;
  Key key{};
  std::optional<View> state{};
};

struct Poisson {
  View to{};
  double mean = 1;
  Key key{};
  std::optional<View> state{};
};

/// Indices into the last axis of `weights`, each as likely as its weight. With weights [rows, n],
/// `to` has `rows` along its first axis. A weight that is negative or not finite, or a row of
/// zeros, fails the job with `invalid_data`.
struct Discrete {
  View to{};
  View weights{};
  Key key{};
  std::optional<View> state{};
};

enum class Engine : std::uint8_t { xorwow, mrg32k3a, sobol, scrambled_sobol };

enum class Distribution : std::uint8_t {
  bits,     ///< As `u32`.
  uniform,  ///< Between 0 and 1, without either.
  normal,   ///< The standard one, by the inverse of its distribution function.
};

/// Draws from one of cuRAND's own engines, on CUDA only. Each takes one 32-bit word.
///
/// For the Sobol engines `to` is [dimensions, points] or [points], and the offset counts points.
/// `sobol` takes no seed; for `scrambled_sobol` a seed other than 0 adds a random digital shift.
struct Curand {
  View to{};
  Engine engine = Engine::xorwow;
  Distribution distribution = Distribution::uniform;
  Key key{};
};

}  // namespace random

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const random::Bits& command);
OUTLIVE_API void record(Program& program, const random::Integers& command);
OUTLIVE_API void record(Program& program, const random::Uniform& command);
OUTLIVE_API void record(Program& program, const random::Normal& command);
OUTLIVE_API void record(Program& program, const random::LogNormal& command);
OUTLIVE_API void record(Program& program, const random::Exponential& command);
OUTLIVE_API void record(Program& program, const random::Cauchy& command);
OUTLIVE_API void record(Program& program, const random::Gamma& command);
OUTLIVE_API void record(Program& program, const random::Beta& command);
OUTLIVE_API void record(Program& program, const random::Poisson& command);
OUTLIVE_API void record(Program& program, const random::Discrete& command);
OUTLIVE_API void record(Program& program, const random::Curand& command);
}  // namespace detail

}  // namespace outlive
