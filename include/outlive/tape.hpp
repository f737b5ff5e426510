#pragma once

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
  /// Names nothing; every use but assignment and `valid` throws.
  Value() = default;

  bool valid() const noexcept { return recording_ != nullptr; }
  DType dtype() const;
  std::size_t rank() const { return extents().size(); }
  const Extents& extents() const;

  /// These three throw where an extent is not fixed.
  Shape shape() const { return extents().value(); }
  std::int64_t size() const;

  /// Along one axis. A negative axis counts from the last, here as everywhere on a tape.
  std::int64_t extent(Index axis) const;

  /// Of an input, a parameter or a state; otherwise empty.
  std::string name() const;

 private:
  friend struct detail::TapeAccess;

  std::shared_ptr<detail::Recording> recording_;
  std::uint32_t index_ = 0;
};

/// The next contents of a parameter or a state. The target may also be an input, whose view
/// `Plan::record` then overwrites.
struct Update {
  Value target{};
  Value value{};
};

/// One way to run a Network. It computes only what its outputs and updates need, all from the
/// parameters as they were before it.
struct Entry {
  std::vector<Value> inputs{};  ///< All that it may read.
  std::vector<Value> outputs{};
  std::vector<Update> updates{};
};

/// The elements of an input. They have its dtype, and its shape or no shape but their number.
struct Feed {
  Value input{};
  Tensor tensor{};
};

class Network;

/// Records operations, and checks each as it is called. A call that throws leaves the tape usable.
/// One thread at a time, for the tape and its Values together.
class OUTLIVE_API Tape {
 public:
  Tape();
  Tape(Tape&&) noexcept = default;
  Tape& operator=(Tape&&) noexcept = default;
  ~Tape() = default;

  // Each name is given once.

  Value input(const std::string& name, DType dtype, const Extents& shape);

  /// Something to train, of a floating-point dtype.
  Value parameter(const std::string& name, const Tensor& initial);

  /// What else lasts from run to run: an optimizer's moments, a step, a cache.
  Value state(const std::string& name, const Tensor& initial);

  /// The same two, with initial contents that `make` gives when `Network::parameters` first needs
  /// them, on that thread. A network that starts from a checkpoint never calls it.
  Value parameter(const std::string& name, DType dtype, const Shape& shape,
                  std::function<Tensor()> make);
  Value state(const std::string& name, DType dtype, const Shape& shape,
              std::function<Tensor()> make);

  /// What `parameter` has made, in the order of their names.
  std::vector<Value> parameters() const;

  std::optional<Value> find(const std::string& name) const;

  /// The same node on this tape, for a Value of the network that it was reopened from.
  Value recall(const Value& value) const;

  /// The number of nodes.
  std::int64_t size() const;

  /// All nodes so far: one on each line, or for Graphviz.
  std::string listing() const;
  std::string dot() const;

  /// Nothing more can be recorded on its Values.
  Network finish() &&;

 private:
  friend struct detail::TapeAccess;

  std::shared_ptr<detail::Recording> recording_;
};

/// A finished Tape. It holds no state: parameters belong to the caller. Immutable; copies share it,
/// and any thread may use it.
class OUTLIVE_API Network {
 public:
  /// The initial contents of all parameters and states.
  Parameters parameters() const;

  /// All parameters and states, taken from `given`, which may hold others too. Only the parts that
  /// `fresh` names get their initial contents instead, whether they are given or not. A part is a
  /// whole name or what comes before one of its dots, as in "optimizer". Throws as `check` does.
  Parameters parameters(const Parameters& given, const std::vector<std::string>& fresh = {}) const;

  /// All parameters and states without their contents, in the order of their names.
  std::vector<Value> variables() const;

  /// The names of those that `entry` reads.
  std::vector<std::string> reads(const Entry& entry) const;

  /// Throws unless `parameters` has all of this network's, with their dtypes and shapes. The error
  /// lists the names that are missing, and beside them those that this network does not use.
  void check(const Parameters& parameters) const;

  /// Computes on the calling thread. These bits are the definition of `numerics`, which is `exact`
  /// or `exact_tensor_core`.
  std::vector<Tensor> interpret(const std::vector<Value>& outputs, const Parameters& parameters,
                                const std::vector<Feed>& feeds = {},
                                Numerics numerics = Numerics::exact) const;

  /// The same, and then makes the updates. If it throws, it has made none.
  std::vector<Tensor> interpret(const Entry& entry, Parameters& parameters,
                                const std::vector<Feed>& feeds = {},
                                Numerics numerics = Numerics::exact) const;

  /// What `entry` computes: one node on each line, or for Graphviz.
  std::string listing(const Entry& entry) const;
  std::string dot(const Entry& entry) const;

  /// A new tape that starts with these nodes.
  Tape reopen() const;

 private:
  friend struct detail::TapeAccess;

  explicit Network(std::shared_ptr<const detail::Recording> recording)
      : recording_(std::move(recording)) {}

  std::shared_ptr<const detail::Recording> recording_;
};

}  // namespace outlive
