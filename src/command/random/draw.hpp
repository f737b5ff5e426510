#pragma once

#include <outlive/random.hpp>

#include "command/finding.hpp"
#include "command/wire.hpp"
#include "math/draws.hpp"

namespace outlive::detail {

class Recorder;

// Any of the Philox commands, checked and in the samplers' terms. It travels under its law's
// opcode.
struct Draw {
  View to{};
  std::optional<View> weights{};
  std::optional<View> state{};
  math::Law law{};
  math::Draws draws{};

  // For a worker, which writes the draws to `dense` in row-major order.
  math::Draws placed(const View& dense) const;

  // The weights with two axes.
  View rows() const {
    return weights->rank() == 2 ? *weights : weights->broadcast({1, weights->size()});
  }
};

template <>
struct Definition<Draw> {
  static void fields(auto& visitor, auto& command) {
    visitor.operand("to", command.to, Access::write);
    optional_operand(visitor, "weights", command.weights, Access::read);
    optional_operand(visitor, "state", command.state, Access::update);
    visitor.value(command.law);
    visitor.value(command.draws);
  }
};

template <>
struct Definition<random::Curand> {
  static constexpr Opcode opcode = Opcode::curand;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("to", command.to, Access::write);
    visitor.value(command.engine);
    visitor.value(command.distribution);
    visitor.value(command.key);
  }
  static void check(const Recorder& recorder, const random::Curand& command);
};

constexpr bool is_sobol(random::Engine engine) { return engine >= random::Engine::sobol; }

inline constexpr Diagnosis bad_weight{
    ErrorKind::invalid_data, "discrete: weight {index} of row {member} is negative or not finite"};
inline constexpr Diagnosis no_weight{ErrorKind::invalid_data,
                                     "discrete: all weights of row {member} are 0"};

}  // namespace outlive::detail
