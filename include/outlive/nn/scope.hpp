#pragma once

/// \file
/// These types name and initialize parameters, and collect the updates of states.

#include <functional>
#include <string>
#include <vector>

#include <outlive/ops.hpp>

namespace outlive::nn {

/// Its draws depend on the seed alone, and are the same on every machine. One of your own is called
/// when its parameter is made. Those below draw only when `Network::parameters` needs the result.
using Initializer = std::function<Tensor(DType dtype, const Shape& shape, std::uint64_t seed)>;

/// Sets every element to `value`.
OUTLIVE_API Initializer constant(double value);

/// Draws evenly from `low` to `high`.
OUTLIVE_API Initializer uniform(double low, double high);

/// Draws from a normal distribution.
OUTLIVE_API Initializer normal(double mean, double deviation);

/// Draws a weight of [outputs, inputs, window...] as PyTorch's `xavier_uniform_` does.
OUTLIVE_API Initializer xavier_uniform(double gain = 1);

/// Draws such a weight as PyTorch's `xavier_normal_` does.
OUTLIVE_API Initializer xavier_normal(double gain = 1);

/// Draws such a weight as PyTorch's `kaiming_uniform_` does.
OUTLIVE_API Initializer kaiming_uniform(double negative_slope = 0);

/// Draws such a weight as PyTorch's `kaiming_normal_` does.
OUTLIVE_API Initializer kaiming_normal(double negative_slope = 0);

/// Names parameters, as in "block0.query.weight", and seeds each by its name, so that adding a
/// layer changes no other. It refers to its tape, which must outlive it, and is used by the
/// thread that uses the tape.
class OUTLIVE_API Scope {
 public:
  /// Makes the outermost scope of a tape, whose parameters have `dtype`.
  Scope(Tape& tape, std::uint64_t seed = 0, DType dtype = DType::f32)
      : tape_(&tape), seed_(seed), dtype_(dtype) {}

  /// Returns the scope named `part` within this one.
  Scope operator/(const std::string& part) const;

  /// Returns the tape that it records on.
  Tape& tape() const { return *tape_; }

  /// Returns the dtype of its parameters.
  DType dtype() const { return dtype_; }

  /// Declares a parameter. A name that the tape already has gives that Value. So two layers can
  /// share a weight, and a model can be built again on a reopened tape.
  Value parameter(const std::string& name, const Shape& shape,
                  const Initializer& initializer) const;

  /// Declares a state, or finds the one that the tape has by this name.
  Value state(const std::string& name, const Tensor& initial) const;

  /// Declares a state that starts as zeros.
  Value zeros(const std::string& name, DType dtype, const Shape& shape) const;

  /// Declares a state that is a random key, for `uniform` and `normal`.
  Value key(const std::string& name) const;

 private:
  std::optional<Value> existing(const std::string& name, DType dtype, const Shape& shape) const;
  std::uint64_t seed_for(const std::string& name) const;

  Tape* tape_;
  std::string prefix_;
  std::uint64_t seed_;
  DType dtype_;
};

/// A Pass is one trip through a model, for one Entry. Layers note here what becomes of their
/// states. It is used by the thread that uses their tape.
class OUTLIVE_API Pass {
 public:
  /// Says what a pass is for.
  enum class Mode : std::uint8_t {
    training,
    evaluation,
    decoding,  ///< Evaluation in which attention adds its tokens to its cache.
  };

  /// Starts a pass with no updates.
  explicit Pass(Mode mode) : mode_(mode) {}

  /// Returns what it is for.
  Mode mode() const { return mode_; }

  /// Returns what `state` holds at this point of the pass.
  Value read(const Value& state) const;

  /// Notes that `state` holds `value` from here on.
  void write(const Value& state, const Value& value);

  /// Returns all that was written, for the entry.
  const std::vector<Update>& updates() const { return updates_; }

 private:
  Mode mode_;
  std::vector<Update> updates_;
};

}  // namespace outlive::nn
