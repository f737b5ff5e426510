#pragma once

/// \file
/// A Plan is one entry of a network, compiled for one device.
///
/// **Memory.** A plan holds its working memory while a run is unfinished or a graph from `record`
/// exists, and all of those share it. So its runs take turns, and for two at once you compile
/// twice. Different plans in one job, in recorded graphs or in a Batcher each hold their own. It
/// keeps its constants, and the buffers, graph and working memory of `run`, until an allocation
/// would fail for want of them or `Device::trim` is called. The next run makes them again. A State
/// lasts until its last copy goes.
///
/// **Limits.** With dynamic extents, the working memory and the choice of kernels are those for the
/// bounds, and `run` makes its buffers anew when the sizes change. On Hopper, a convolution in
/// `exact_tensor_core` may unfold its image into up to 256 MiB of working memory. Attention in
/// `exact` mostly stores its scores, so its memory grows with the square of the tokens, and its
/// work with a cache's capacity.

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

/// These options choose a plan's arithmetic.
struct PlanOptions {
  Numerics numerics = Numerics::repeatable;
  bool allow_tf32 = false;  ///< Lets a GPU round the f32 factors of products to 11 bits.
};

/// A State is the parameters and states of a Network on a device, where runs update them in place.
/// Copies share it, as can all plans of the network; any thread may use it. Its calls take effect
/// in the order of submission, like all other work.
class OUTLIVE_API State {
 public:
  /// Makes an empty handle. Every use but assignment and `valid` throws.
  State() = default;

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return loaded_ != nullptr; }

  /// Returns the memory of one parameter or state, for other commands.
  View view(const std::string& name) const;

  /// Returns a future of all its contents.
  Future<Parameters> download() const;

  /// Overwrites those that `parameters` names, which makes them valid again after a failure.
  Future<void> upload(const Parameters& parameters) const;

  /// Returns a State of its own with the same contents, for a caller who wants to keep these.
  State clone() const;

  /// Takes a snapshot of all that is not sealed.
  Snapshot snapshot() const;

 private:
  friend struct detail::PlanAccess;

  std::shared_ptr<detail::LoadedState> loaded_;
};

/// A Plan is one Entry of a Network, compiled for one device. Its runs share their working memory,
/// so they take turns. That memory is taken only while a run is unfinished or a recorded Graph
/// exists; what else the plan keeps, the device reclaims when it runs short. A plan outlives
/// faults. Copies share it, and any thread may use it.
class OUTLIVE_API Plan {
 public:
  /// Makes an empty handle. Every use but assignment and `valid` throws.
  Plan() = default;

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return built_ != nullptr; }

  /// Returns the entry that it was compiled from.
  const Entry& entry() const;

  /// Returns the device that it runs on.
  const Device& device() const;

  /// Uploads all of the network's parameters and states.
  State load(const Parameters& parameters) const;

  /// Uploads them, and seals those that this plan does not update. Those outlive faults, and a run
  /// that reads no others is replayable.
  State load(const Parameters& parameters, Sealed /*tag*/) const;

  /// Submits one job, which uploads the feeds, makes the entry's updates in `state`, and downloads
  /// its outputs. It keeps its buffers for the next call.
  Future<std::vector<Tensor>> run(const State& state, const std::vector<Feed>& feeds = {},
                                  const SubmitOptions& options = {}) const;

  /// Returns a run as a command, with no transfer. The views match the entry's inputs and outputs,
  /// in its order, and each output has memory of its own. Dynamic extents come from the inputs'
  /// shapes. A view that is strided, or is not aligned to 16 bytes, passes through a copy. An input
  /// that the entry updates is overwritten.
  Graph record(const State& state, const std::vector<View>& inputs,
               const std::vector<View>& outputs) const;

  /// Returns the shapes that the outputs have for inputs of these shapes.
  std::vector<Shape> output_shapes(const std::vector<Shape>& inputs) const;

  /// Lists each launch, with what it fuses, who serves it and why, and then the memory.
  std::string describe() const;

  /// Returns the source of the generated kernels.
  std::string source() const;

  /// Returns the bytes of its working memory and constants. That leaves out its State, inputs and
  /// outputs, and the workspaces of libraries, sorts and cumulative operations.
  std::int64_t peak_memory() const;

 private:
  friend struct detail::PlanAccess;

  std::shared_ptr<detail::BuiltPlan> built_;
};

/// Compiles an entry for a device. It returns when the kernels have been compiled, or found in the
/// device's caches.
OUTLIVE_API Plan compile(const Network& network, const Entry& entry, const Device& device,
                         const PlanOptions& options = {});

/// Compiles outputs with no updates. The inputs are those that the outputs need, in the order of
/// their recording.
OUTLIVE_API Plan compile(const Network& network, const std::vector<Value>& outputs,
                         const Device& device, const PlanOptions& options = {});

}  // namespace outlive
