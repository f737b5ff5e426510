#pragma once

/// \file
/// A Tape records operations, and becomes a Network. It holds at most 2^26 nodes. Each stage takes
/// linear time, and none recurses.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <outlive/extent.hpp>
#include <outlive/host_tensor.hpp>
#include <outlive/manifest.hpp>

namespace outlive {
namespace detail {
struct Recording;
struct TapeAccess;
}  // namespace detail

/// Names a node of a Tape, and goes on naming it in the Network that the tape becomes. It has a
/// dtype and a shape, and no elements. It keeps the nodes alive. Until the tape is finished it is
/// used by the thread that uses the tape, and then by any.
class OUTLIVE_API Value {
 public:
  /// Makes a Value that names nothing. Every use but assignment and `valid` throws.
  Value() = default;

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return recording_ != nullptr; }

  /// Returns the type of its elements.
  DType dtype() const;

  /// Returns the number of axes.
  std::size_t rank() const { return extents().size(); }

  /// Returns the length of each axis, which may be dynamic.
  const Extents& extents() const;

  /// Returns the length of each axis, and throws unless all are fixed.
  Shape shape() const { return extents().value(); }

  /// Returns the number of elements, and throws unless all extents are fixed.
  std::int64_t size() const;

  /// Returns the length of one axis, and throws unless that is fixed. A negative axis counts from
  /// the last, here as everywhere on a tape.
  std::int64_t extent(Index axis) const;

  /// Returns the name of an input, a parameter or a state, and otherwise nothing.
  std::string name() const;

 private:
  friend struct detail::TapeAccess;

  std::shared_ptr<detail::Recording> recording_;
  std::uint32_t index_ = 0;
};

/// An Update is the next contents of a parameter or a state. The target may also be an input, whose
/// view `Plan::record` then overwrites.
struct Update {
  Value target{};
  Value value{};
};

/// An Entry is one way to run a Network. It computes only what its outputs and updates need, all
/// from the parameters as they were before it.
struct Entry {
  std::vector<Value> inputs{};  ///< All that it may read.
  std::vector<Value> outputs{};
  std::vector<Update> updates{};
};

/// A Feed is the elements of an input. They have its dtype, and its shape or no shape but their
/// number.
struct Feed {
  Value input{};
  Tensor tensor{};
};

class Network;

/// Records operations, and checks each as it is called. A call that throws leaves the tape usable.
/// Each name is given only once. One thread at a time may use the tape and its Values.
class OUTLIVE_API Tape {
 public:
  /// Makes an empty tape.
  Tape();

  /// Takes over the contents of another.
  Tape(Tape&&) noexcept = default;

  /// Drops its own contents, and takes over those of another.
  Tape& operator=(Tape&&) noexcept = default;

  /// Lets go of the nodes, which live on for as long as a Value names one.
  ~Tape() = default;

  /// Declares an array that each run is given.
  Value input(const std::string& name, DType dtype, const Extents& shape);

  /// Declares something to train, of a floating-point dtype.
  Value parameter(const std::string& name, const Tensor& initial);

  /// Declares something else that lasts from run to run, such as an optimizer's moments, a step or
  /// a cache.
  Value state(const std::string& name, const Tensor& initial);

  /// Declares a parameter whose initial contents `make` gives when `Network::parameters` first
  /// needs them, on that thread. A network that starts from a checkpoint never calls it.
  Value parameter(const std::string& name, DType dtype, const Shape& shape,
                  std::function<Tensor()> make);

  /// Declares a state whose initial contents `make` gives, in the same way.
  Value state(const std::string& name, DType dtype, const Shape& shape,
              std::function<Tensor()> make);

  /// Returns what `parameter` has made, in the order of their names.
  std::vector<Value> parameters() const;

  /// Returns the input, parameter or state of this name, if there is one.
  std::optional<Value> find(const std::string& name) const;

  /// Returns the same node on this tape, for a Value of the network that it was reopened from.
  Value recall(const Value& value) const;

  /// Returns the number of nodes.
  std::int64_t size() const;

  /// Returns all nodes so far, with one on each line.
  std::string listing() const;

  /// Returns all nodes so far, as text for Graphviz.
  std::string dot() const;

  /// Turns the tape into a Network. Nothing more can be recorded on its Values.
  Network finish() &&;

 private:
  friend struct detail::TapeAccess;

  std::shared_ptr<detail::Recording> recording_;
};

/// A Network is a finished Tape. It holds no state: parameters belong to the caller. It is
/// immutable, copies share it, and any thread may use it.
class OUTLIVE_API Network {
 public:
  /// Returns the initial contents of all parameters and states.
  Parameters parameters() const;

  /// Returns all parameters and states from `given`, which may hold others too. Only the parts that
  /// `fresh` names get their initial contents instead, whether they are given or not. A part is a
  /// whole name or what comes before one of its dots, as in "optimizer". It throws as `check` does.
  Parameters parameters(const Parameters& given, const std::vector<std::string>& fresh = {}) const;

  /// Returns all parameters and states without their contents, in the order of their names.
  std::vector<Value> variables() const;

  /// Returns the names of the parameters and states that `entry` reads.
  std::vector<std::string> reads(const Entry& entry) const;

  /// Throws unless `parameters` has all of this network's, with their dtypes and shapes. The error
  /// lists the names that are missing, and beside them those that this network does not use.
  void check(const Parameters& parameters) const;

  /// Computes on the calling thread. These bits are the definition of `numerics`, which is `exact`
  /// or `exact_tensor_core`.
  std::vector<Tensor> interpret(const std::vector<Value>& outputs, const Parameters& parameters,
                                const std::vector<Feed>& feeds = {},
                                Numerics numerics = Numerics::exact) const;

  /// Interprets an entry, and then makes its updates. If it throws, it has made none.
  std::vector<Tensor> interpret(const Entry& entry, Parameters& parameters,
                                const std::vector<Feed>& feeds = {},
                                Numerics numerics = Numerics::exact) const;

  /// Returns what `entry` computes, with one node on each line.
  std::string listing(const Entry& entry) const;

  /// Returns what `entry` computes, as text for Graphviz.
  std::string dot(const Entry& entry) const;

  /// Returns a new tape that starts with these nodes.
  Tape reopen() const;

 private:
  friend struct detail::TapeAccess;

  explicit Network(std::shared_ptr<const detail::Recording> recording)
      : recording_(std::move(recording)) {}

  std::shared_ptr<const detail::Recording> recording_;
};

}  // namespace outlive
