#pragma once

#include <outlive/dnn.hpp>

#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

namespace neural {

// Attention, forward or backward.
struct Attending : dnn::Attention {
  struct Gradients {
    View dy;
    View dq;
    View dk;
    View dv;
    std::optional<View> dbias;
    bool repeatable;
  };

  Attending(const dnn::Attention& command) : Attention(command) {}
  Attending(const dnn::AttentionBackward& command)
      : Attention{command.q,    command.k,     command.v,      command.y,     command.logsumexp,
                  command.bias, command.scale, command.causal, command.window},
        gradients({command.dy, command.dq, command.dk, command.dv, command.dbias,
                   !command.allow_atomics}) {}

  std::int64_t batch() const { return q.shape()[0]; }
  std::int64_t heads() const { return q.shape()[1]; }
  std::int64_t queries() const { return q.shape()[2]; }
  std::int64_t keys() const { return k.shape()[2]; }
  Shape scores_shape() const { return {batch(), heads(), queries(), keys()}; }

  double factor() const;

  // Query i sees the keys from i - before to i + after. Each is nothing if it hides no key.
  std::optional<std::int64_t> before() const;
  std::optional<std::int64_t> after() const;

  bool may_hide_keys() const { return bias || before() || after(); }

  std::optional<Gradients> gradients;
};

struct AttentionDefinition {
  static void shared_fields(auto& visitor, auto& command) {
    visitor.operand("q", command.q, Access::read);
    visitor.operand("k", command.k, Access::read);
    visitor.operand("v", command.v, Access::read);
    optional_operand(visitor, "bias", command.bias, Access::read);
    visitor.value(command.scale);
    visitor.value(command.causal);
    visitor.value(command.window);
  }
  static void check(const Recorder& recorder, const Attending& attention);
};

}  // namespace neural

template <>
struct Definition<dnn::Attention> : neural::AttentionDefinition {
  static constexpr Opcode opcode = Opcode::attention;

  static void fields(auto& visitor, auto& command) {
    shared_fields(visitor, command);
    visitor.operand("y", command.y, Access::write);
    optional_operand(visitor, "logsumexp", command.logsumexp, Access::write);
  }
};

template <>
struct Definition<dnn::AttentionBackward> : neural::AttentionDefinition {
  static constexpr Opcode opcode = Opcode::attention_backward;

  static void fields(auto& visitor, auto& command) {
    shared_fields(visitor, command);
    visitor.operand("y", command.y, Access::read);
    visitor.operand("logsumexp", command.logsumexp, Access::read);
    visitor.operand("dy", command.dy, Access::read);
    visitor.operand("dq", command.dq, Access::write);
    visitor.operand("dk", command.dk, Access::write);
    visitor.operand("dv", command.dv, Access::write);
    optional_operand(visitor, "dbias", command.dbias, Access::write);
    visitor.value(command.allow_atomics);
  }
};

}  // namespace outlive::detail
