#pragma once

/// \file
/// These commands draw random numbers. Element i of an output, in row-major order, is draw
/// `key.offset + i` of the sequence `key.seed`. So chunks, strides, retries and the backend change
/// no bit, and the commands serve `exact` numerics. Parameters have NumPy's meanings.
///
/// A `state` is two u64 on the device, a seed and an offset, that take the place of a command's
/// `key`. The command advances the offset past its draws. A job with a key reads nothing, so it is
/// replayable.
///
/// **Method.** The generator is Philox4x32-10 (Salmon and others, 2011), with the seed as its key.
/// Draw j of 32-bit `Bits` is word j % 4 of the counter j / 4, as in Random123. Other ways of using
/// a block have counters of their own, so draws at different positions are independent whatever
/// their laws and dtypes. Draws at the same position of one seed are not.
///
/// An f16 or bf16 draw is made as an f32 one is, and then rounded. Both backends build exp, log,
/// sine and cosine from one source. On a GPU, the first use of a law and a dtype compiles a kernel,
/// which the disk cache keeps, and a strided output takes a second pass.

#include <cstdint>
#include <optional>

#include <outlive/random_key.hpp>
#include <outlive/view.hpp>

namespace outlive {
namespace random {

/// Draws every bit of an integer.
struct Bits {
  View to{};
  Key key{};
  std::optional<View> state{};
};

/// Draws integers from `low` up to but without `high`, which must fit the dtype. It uses a fraction
/// of 128 bits, so the bias is under 2^-64.
struct Integers {
  View to{};
  std::int64_t low = 0;
  std::int64_t high = 0;
  Key key{};
  std::optional<View> state{};
};

/// Draws from `low` up to but without `high`, also after rounding. It uses 24 bits, or 53 for f64.
struct Uniform {
  View to{};
  double low = 0;
  double high = 1;
  Key key{};
  std::optional<View> state{};
};

/// Draws normal numbers by Box and Muller's transform. An f32 reaches 6.7 deviations, and an f64
/// 9.4.
struct Normal {
  View to{};
  double mean = 0;
  double deviation = 1;
  Key key{};
  std::optional<View> state{};
};

/// Draws the exponential of a `Normal` with these parameters.
struct LogNormal {
  View to{};
  double mean = 0;
  double deviation = 1;
  Key key{};
  std::optional<View> state{};
};

/// Draws from the exponential distribution.
struct Exponential {
  View to{};
  double scale = 1;  ///< The mean.
  Key key{};
  std::optional<View> state{};
};

/// Draws from the Cauchy distribution.
struct Cauchy {
  View to{};
  double median = 0;
  double scale = 1;
  Key key{};
  std::optional<View> state{};
};

/// Draws from the gamma distribution, by Marsaglia and Tsang's rejection in f64. The shape is from
/// 1e-300 to 1e300.
struct Gamma {
  View to{};
  double shape = 1;
  double scale = 1;
  Key key{};
  std::optional<View> state{};
};

/// Draws from the beta distribution, by the method and within the limits of `Gamma`.
struct Beta {
  View to{};
  double a = 1;
  double b = 1;
  Key key{};
  std::optional<View> state{};
};

/// Draws counts from the Poisson distribution. It counts arrivals under a mean of 10, and from
/// there uses Hörmann's transformed rejection. The mean is up to 2e9 in 32 bits, and 1e12 in 64.
struct Poisson {
  View to{};
  double mean = 1;
  Key key{};
  std::optional<View> state{};
};

/// Draws indices into the last axis of `weights`, each as likely as its weight, with the small bias
/// of `Integers`. With weights [rows, n], `to` has `rows` along its first axis. n is under 2^31.
///
/// Weights are real, of any dtype, and need not sum to 1. One that is negative or not finite, or a
/// row of zeros, fails the job with `invalid_data`. A weight under n 2^-62 of its row's largest
/// counts as 0.
struct Discrete {
  View to{};
  View weights{};
  Key key{};
  std::optional<View> state{};
};

/// Names one of cuRAND's engines.
enum class Engine : std::uint8_t { xorwow, mrg32k3a, sobol, scrambled_sobol };

/// Says what `Curand` makes of each word.
enum class Distribution : std::uint8_t {
  bits,     ///< As `u32`.
  uniform,  ///< Between 0 and 1, without either.
  normal,   ///< The standard one, by the inverse of its distribution function.
};

/// Draws from one of cuRAND's own engines, on CUDA only. The words are those of `curandGenerate` in
/// its legacy ordering. Each draw takes one 32-bit word w, as bits, as the uniform (w + 1/2) /
/// 2^32, or as the normal with that quantile. So an offset means the same for all three, and any
/// count works.
///
/// For the Sobol engines `to` is [dimensions, points] or [points], with up to 20,000 dimensions and
/// 2^32 points, and the offset counts points. `sobol` takes no seed. For `scrambled_sobol`, a seed
/// other than 0 adds a random digital shift to cuRAND's fixed scrambling.
///
/// A command makes under 2^31 draws. It sets the engine up anew and waits for its stream, so it is
/// slower than Philox.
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
