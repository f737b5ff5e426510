#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <outlive/device.hpp>
#include <outlive/tape.hpp>

namespace outlive {
namespace detail {
struct BuiltPlan;
struct LoadedState;
struct PlanAccess;
}  // namespace detail

struct PlanOptions {
  Numerics numerics = Numerics::repeatable;
  bool allow_tf32 = false;  ///< Lets a GPU round the f32 factors of products to 11 bits.
};

/// The parameters and states of a Network on a device, where runs update them in place. Copies
/// share it, as can all plans of the network; any thread may use it. Its calls take effect in the
/// order of submission, like all other work.
class OUTLIVE_API State {
 public:
  /// Refers to nothing; every use but assignment and `valid` throws.
  State() = default;

  bool valid() const noexcept { return loaded_ != nullptr; }

  /// The memory of one parameter or state, for other commands.
  View view(const std::string& name) const;

  Future<Parameters> download() const;

  /// Overwrites those that `parameters` names, which makes them valid again after a failure.
  Future<void> upload(const Parameters& parameters) const;

  /// A State of its own with the same contents, for a caller who wants to keep these.
  State clone() const;

  /// Of all that is not sealed.
  Snapshot snapshot() const;

 private:
  friend struct detail::PlanAccess;

  std::shared_ptr<detail::LoadedState> loaded_;
};

/// One Entry of a Network, compiled for one device. Its runs share their working memory, so they
/// take turns. That memory is taken only while a run is unfinished or a recorded Graph exists; what
/// else the plan keeps, the device reclaims when it runs short. A plan outlives faults. Copies
/// share it, and any thread may use it.
class OUTLIVE_API Plan {
 public:
  /// Refers to nothing; every use but assignment and `valid` throws.
  Plan() = default;

  bool valid() const noexcept { return built_ != nullptr; }
  const Entry& entry() const;
  const Device& device() const;

  /// Uploads all of the network's parameters and states. With `sealed`, those that this plan does
  /// not update are sealed: they outlive faults, and a run that reads no others is replayable.
  State load(const Parameters& parameters) const;
  State load(const Parameters& parameters, Sealed /*tag*/) const;

  /// One job: it uploads the feeds, makes the entry's updates in `state`, and gives its outputs.
  Future<std::vector<Tensor>> run(const State& state, const std::vector<Feed>& feeds = {},
                                  const SubmitOptions& options = {}) const;

  /// A run as a command, with no transfer. The views match the entry's inputs and outputs, in its
  /// order, and each output has memory of its own. Dynamic extents come from the inputs' shapes.
  Graph record(const State& state, const std::vector<View>& inputs,
               const std::vector<View>& outputs) const;

  /// The shapes that the outputs have for inputs of these shapes.
  std::vector<Shape> output_shapes(const std::vector<Shape>& inputs) const;

  /// Each launch, with what it fuses, who serves it and why; and the memory.
  std::string describe() const;

  /// The generated kernels.
  std::string source() const;

  /// Bytes of working memory and constants: what it takes besides its State, inputs and outputs.
  std::int64_t peak_memory() const;

 private:
  friend struct detail::PlanAccess;

  std::shared_ptr<detail::BuiltPlan> built_;
};

/// Returns when the kernels have been compiled, or found in the device's caches.
OUTLIVE_API Plan compile(const Network& network, const Entry& entry, const Device& device,
                         const PlanOptions& options = {});

/// With no updates. The inputs are those that the outputs need, in the order of their recording.
OUTLIVE_API Plan compile(const Network& network, const std::vector<Value>& outputs,
                         const Device& device, const PlanOptions& options = {});

}  // namespace outlive
