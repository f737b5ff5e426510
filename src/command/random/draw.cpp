#include "command/random/draw.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

using math::Law;

// Records one command. Its parameters are checked, and turned into `draws`, before `commit`.
class Drawing {
 public:
  Drawing(Program& program, Opcode opcode, Law law, const auto& command)
      : recorder_(program, opcode),
        draw_{.to = command.to,
              .state = command.state,
              .law = law,
              .draws = {.seed = command.key.seed, .offset = command.key.offset}} {
    if (!command.to.valid()) refuse("{}: to refers to no memory", name());
    require_dtype(Internals::allocation(command.to)->owner->info().backend, opcode, dtype());
  }

  std::string_view name() const { return recorder_.name(); }
  DType dtype() const { return draw_.to.dtype(); }
  math::Draws& draws() { return draw_.draws; }

  // Up to f32, most laws compute in f32.
  double largest() const {
    return dtype() == DType::f64 ? std::numeric_limits<double>::max()
                                 : std::numeric_limits<float>::max();
  }

  double within(const char* parameter, double value, double least, double most) const {
    if (std::isnan(value) || value < least || value > most) {
      refuse("{}: {} must be from {:g} to {:g}, not {}", name(), parameter, least, most, value);
    }
    return value;
  }
  double finite(const char* parameter, double value) const {
    return within(parameter, value, -largest(), largest());
  }
  double scale(const char* parameter, double value) const {
    return within(parameter, value, 0, largest());
  }

  // Beyond these the sampler's logarithms would overflow.
  double shape(const char* parameter, double value) const {
    return within(parameter, value, 1e-300, 1e300);
  }

  void commit(double first = 0, double second = 0, const std::optional<View>& weights = {}) {
    draws().first = first;
    draws().second = second;
    draw_.weights = weights;
    Definition<Draw>::fields(recorder_, std::as_const(draw_));
    if (draw_.state) recorder_.require("state", *draw_.state, DType::u64, {2});
    if (draw_.state && !draw_.state->contiguous()) refuse("{}: state must be contiguous", name());
    recorder_.require_separate_outputs();
    recorder_.commit();
  }

 private:
  Recorder recorder_;
  Draw draw_;
};

// The nearest number of a floating-point dtype, or the one that is `steps` above it.
double on_grid(DType dtype, double value, int steps = 0) {
  std::uint64_t code = 0;
  math::store(math_type(dtype), &code, math::from_real(value));
  const std::uint64_t sign = std::uint64_t{1} << (8 * element_size(dtype) - 1);
  const auto magnitude = static_cast<std::int64_t>(code & ~sign);
  const std::int64_t place = ((code & sign) == 0 ? magnitude : -magnitude) + steps;
  code = place < 0 ? sign | static_cast<std::uint64_t>(-place) : place;
  return math::load(math_type(dtype), &code).real;
}

bool holds(DType dtype, std::int64_t value) {
  std::uint64_t code = 0;
  math::store(math_type(dtype), &code, math::from_signed(value));
  const math::Number kept = math::load(math_type(dtype), &code);
  return kept.is_negative == (value < 0) && std::bit_cast<std::int64_t>(kept.integer) == value;
}

}  // namespace

math::Draws Draw::placed(const View& dense) const {
  math::Draws result = draws;
  result.to = address(dense);
  result.count = dense.size();
  if (state) result.state = reinterpret_cast<math::Bits*>(address(*state));
  if (weights) result.per_row = dense.size() / rows().shape()[0];
  return result;
}

void record(Program& program, const random::Bits& command) {
  Drawing(program, Opcode::bits, Law::bits, command).commit();
}

void record(Program& program, const random::Integers& command) {
  Drawing drawing(program, Opcode::integers, Law::integers, command);
  if (command.low >= command.high)
    refuse("integers: there are none from {} up to {}", command.low, command.high);
  if (!holds(drawing.dtype(), command.low) || !holds(drawing.dtype(), command.high - 1)) {
    refuse("integers: those from {} up to {} do not fit in {}", command.low, command.high,
           drawing.dtype());
  }
  drawing.draws().low = command.low;
  drawing.draws().range = command.high - drawing.draws().low;
  drawing.commit();
}

void record(Program& program, const random::Uniform& command) {
  Drawing drawing(program, Opcode::uniform, Law::uniform, command);
  const DType dtype = drawing.dtype();
  const double low = drawing.finite("low", command.low);
  const double high = drawing.finite("high", command.high);
  math::Draws& draws = drawing.draws();
  draws.least = on_grid(dtype, low, on_grid(dtype, low) < low ? 1 : 0);
  draws.most = on_grid(dtype, high, on_grid(dtype, high) < high ? 0 : -1);
  if (draws.least > draws.most)
    refuse("uniform: there is no {} from {} up to {}", dtype, low, high);
  drawing.commit(low, drawing.scale("high - low", high - low));
}

void record(Program& program, const random::Normal& command) {
  Drawing drawing(program, Opcode::normal, Law::normal, command);
  drawing.commit(drawing.finite("mean", command.mean),
                 drawing.scale("deviation", command.deviation));
}

void record(Program& program, const random::LogNormal& command) {
  Drawing drawing(program, Opcode::log_normal, Law::log_normal, command);
  drawing.commit(drawing.finite("mean", command.mean),
                 drawing.scale("deviation", command.deviation));
}

void record(Program& program, const random::Exponential& command) {
  Drawing drawing(program, Opcode::exponential, Law::exponential, command);
  drawing.commit(0, drawing.scale("scale", command.scale));
}

void record(Program& program, const random::Cauchy& command) {
  Drawing drawing(program, Opcode::cauchy, Law::cauchy, command);
  drawing.commit(drawing.finite("median", command.median), drawing.scale("scale", command.scale));
}

void record(Program& program, const random::Gamma& command) {
  Drawing drawing(program, Opcode::gamma, Law::gamma, command);
  drawing.commit(drawing.shape("shape", command.shape), drawing.scale("scale", command.scale));
}

void record(Program& program, const random::Beta& command) {
  Drawing drawing(program, Opcode::beta, Law::beta, command);
  drawing.commit(drawing.shape("a", command.a), drawing.shape("b", command.b));
}

// The draws must fit, and the acceptance test is off by about 2^-53 of the mean.
void record(Program& program, const random::Poisson& command) {
  Drawing drawing(program, Opcode::poisson, Law::poisson, command);
  drawing.commit(
      drawing.within("mean", command.mean, 0, element_size(drawing.dtype()) == 4 ? 2e9 : 1e12));
}

void record(Program& program, const random::Discrete& command) {
  Drawing drawing(program, Opcode::discrete, Law::discrete, command);
  const View& weights = command.weights;
  if (!weights.valid()) refuse("discrete: weights refers to no memory");
  const std::int64_t choices =
      weights.rank() == 1 || weights.rank() == 2 ? weights.shape()[weights.rank() - 1] : 0;
  if (choices < 1 || choices > INT32_MAX || complex_dtypes.contains(weights.dtype())) {
    refuse(
        "discrete: weights must be real, and [n] or [rows, n] with n from 1 to 2^31 - 1, not {} of "
        "{}",
        weights.shape(), weights.dtype());
  }
  if (weights.rank() == 2 &&
      (command.to.rank() == 0 || command.to.shape()[0] != weights.shape()[0])) {
    refuse("discrete: to {} must have as many rows as weights {}", command.to.shape(),
           weights.shape());
  }
  drawing.draws().range = choices;
  drawing.commit(0, 0, weights);
}

}  // namespace outlive::detail
