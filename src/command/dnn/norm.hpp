#pragma once

#include <outlive/dnn.hpp>

#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

namespace neural {

enum class NormKind : std::uint8_t { batch, layer, instance, group, rms };

// Any norm, forward or backward.
struct Norming {
  template <class Command>
    requires requires { Definition<Command>::kind; }
  Norming(const Command& command)
      : kind(Definition<Command>::kind),
        x(command.x),
        weight(command.weight),
        epsilon(command.epsilon) {
    if constexpr (requires { command.y; }) output = command.y;
    if constexpr (requires { command.bias; }) bias = command.bias;
    if constexpr (requires { command.dbias; }) dbias = command.dbias;
    if constexpr (requires { command.last_axes; }) axes = command.last_axes;
    if constexpr (requires { command.groups; }) groups = command.groups;
    if constexpr (requires { command.momentum; }) momentum = command.momentum;
    if constexpr (requires { command.dy; }) {
      dy = command.dy;
      output = command.dx;
      dweight = command.dweight;
    }
    if constexpr (requires { command.training; }) {
      training = command.training;
      running_mean = command.running_mean;
      running_variance = command.running_variance;
    }
  }

  bool over_last_axes() const { return kind == NormKind::layer || kind == NormKind::rms; }

  NormKind kind;
  View x;
  View output;             // y, or dx.
  std::optional<View> dy;  // In a backward pass.
  std::optional<View> weight;
  std::optional<View> bias;
  std::optional<View> dweight;
  std::optional<View> dbias;
  std::optional<View> running_mean;
  std::optional<View> running_variance;
  int axes = 0;
  std::int64_t groups = 1;
  bool training = true;
  double momentum = 0;
  double epsilon;
};

void check_norm(const Recorder& recorder, const Norming& norm);

template <Opcode own_opcode, NormKind own_kind>
struct NormDefinition {
  static constexpr Opcode opcode = own_opcode;
  static constexpr NormKind kind = own_kind;

  static void fields(auto& visitor, auto& command) {
    constexpr bool forward = requires { command.y; };
    visitor.operand("x", command.x, Access::read);
    optional_operand(visitor, "weight", command.weight, Access::read);
    visitor.value(command.epsilon);
    if constexpr (forward) {
      visitor.operand("y", command.y, Access::write);
    } else {
      visitor.operand("dy", command.dy, Access::read);
      visitor.operand("dx", command.dx, Access::write);
      optional_operand(visitor, "dweight", command.dweight, Access::write);
    }
    if constexpr (requires { command.bias; }) {
      optional_operand(visitor, "bias", command.bias, Access::read);
    }
    if constexpr (requires { command.dbias; }) {
      optional_operand(visitor, "dbias", command.dbias, Access::write);
    }
    if constexpr (requires { command.last_axes; }) visitor.value(command.last_axes);
    if constexpr (requires { command.groups; }) visitor.value(command.groups);
    if constexpr (requires { command.momentum; }) visitor.value(command.momentum);
    if constexpr (kind == NormKind::batch) {
      visitor.value(command.training);
      const Access access = forward && command.training ? Access::update : Access::read;
      optional_operand(visitor, "running_mean", command.running_mean, access);
      optional_operand(visitor, "running_variance", command.running_variance, access);
    }
  }
  static void check(const Recorder& recorder, const Norming& norm) { check_norm(recorder, norm); }
};

}  // namespace neural

template <>
struct Definition<dnn::BatchNorm>
    : neural::NormDefinition<Opcode::batch_norm, neural::NormKind::batch> {};
template <>
struct Definition<dnn::BatchNormBackward>
    : neural::NormDefinition<Opcode::batch_norm_backward, neural::NormKind::batch> {};
template <>
struct Definition<dnn::LayerNorm>
    : neural::NormDefinition<Opcode::layer_norm, neural::NormKind::layer> {};
template <>
struct Definition<dnn::LayerNormBackward>
    : neural::NormDefinition<Opcode::layer_norm_backward, neural::NormKind::layer> {};
template <>
struct Definition<dnn::InstanceNorm>
    : neural::NormDefinition<Opcode::instance_norm, neural::NormKind::instance> {};
template <>
struct Definition<dnn::InstanceNormBackward>
    : neural::NormDefinition<Opcode::instance_norm_backward, neural::NormKind::instance> {};
template <>
struct Definition<dnn::GroupNorm>
    : neural::NormDefinition<Opcode::group_norm, neural::NormKind::group> {};
template <>
struct Definition<dnn::GroupNormBackward>
    : neural::NormDefinition<Opcode::group_norm_backward, neural::NormKind::group> {};
template <>
struct Definition<dnn::RmsNorm> : neural::NormDefinition<Opcode::rms_norm, neural::NormKind::rms> {
};
template <>
struct Definition<dnn::RmsNormBackward>
    : neural::NormDefinition<Opcode::rms_norm_backward, neural::NormKind::rms> {};

}  // namespace outlive::detail
