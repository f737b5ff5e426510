#pragma once

#include <outlive/fft.hpp>

#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

// Either direction of a transform, in the terms that the backends need.
struct Transform {
  Transform(const fft::Forward& command)
      : from(command.from), to(command.to), axes(command.last_axes), norm(command.norm) {}
  Transform(const fft::Inverse& command)
      : from(command.from),
        to(command.to),
        axes(command.last_axes),
        norm(command.norm),
        inverse(true) {}

  const View& signal() const { return inverse ? to : from; }
  const View& spectrum() const { return inverse ? from : to; }
  bool real() const { return !complex_dtypes.contains(signal().dtype()); }

  // The signal's transformed extents.
  std::span<const std::int64_t> lengths() const {
    return {signal().shape().end() - axes, signal().shape().end()};
  }

  // What the plain sums are multiplied by.
  double scale() const;

  View from;
  View to;
  int axes;
  fft::Norm norm;
  bool inverse = false;
};

template <>
struct Definition<fft::Forward> {
  static constexpr Opcode opcode = Opcode::fft;

  static void fields(auto& visitor, auto& command) {
    visitor.operand("from", command.from, Access::read);
    visitor.operand("to", command.to, Access::write);
    visitor.value(command.last_axes);
    visitor.value(command.norm);
  }
  static void check(const Recorder& recorder, const Transform& transform);
};

template <>
struct Definition<fft::Inverse> : Definition<fft::Forward> {
  static constexpr Opcode opcode = Opcode::ifft;
};

}  // namespace outlive::detail
