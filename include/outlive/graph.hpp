#pragma once

/// \file
/// A graph is a recording of commands, which a GPU launches as one CUDA graph.
///
/// **Capturing.** A worker builds a CUDA graph at a graph's first launch on a stream. For one from
/// `rebind` or `replace`, which may never be launched again, it does so at the second. Until then
/// it issues the commands one by one, so a graph that changes with each launch costs about as much
/// as a plain job. `Device::load` counts the CUDA graphs that were built and launched.
///
/// Some commands need the host, and run between captured parts. A conditional that holds one is
/// steered by the host, which waits for the device at each test. They are these:
///
/// - `solver::Svd`, `Eigh`, `GeneralizedEigh`, `random::Curand` and `sparse::TriangularSolve`,
///   whose libraries wait for their stream.
/// - `Prefetch` and `Advise`, which CUDA cannot capture.
/// - A `custom::Call` that waits for its stream, or has `uses_host`.
/// - In a conditional, a kernel with `printf`, since a body may hold no host function.
/// - In a job that repeats, a command with a workspace over 16 MiB, since a graph keeps its
///   workspaces.
///
/// **Memory.** Each stream keeps 256 captured graphs, of 16 MiB in all, and as many of single jobs.
/// Past that, a new one runs uncaptured until it has run 16 times while the least recently used lay
/// idle, and then takes its place. One that holds a conditional does so at once.
///
/// Captured graphs hold their plans and workspaces, which those of one stream share, and which are
/// outside `memory_limit`. A worker lets go of one when it makes room, or at its next capture after
/// `trim` has released the graph's buffers.

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <outlive/job.hpp>

namespace outlive {
namespace detail {
class Packed;
}

/// A Graph holds the commands that `Device::record` took down, to be launched any number of times.
/// It is itself a command, so submit it, add it to a job, or record that job to make it a child.
/// Its results are those of its commands in order, but those that share no written bytes may run
/// side by side, with at most four library commands at once.
///
/// It keeps its buffers and kernels alive, and outlives faults. It is immutable, copies share it,
/// and any thread may use it.
class OUTLIVE_API Graph {
 public:
  /// Makes an empty handle. Every use but assignment and `valid` throws.
  Graph() = default;

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return packed_ != nullptr; }

  /// Returns the number of commands. A child graph, an `If` or a `While` counts as one.
  std::int64_t size() const;

  /// Returns the same commands, with each operand that lies in `from` moved to the same place in
  /// `to`, also in child graphs. Both are contiguous, with one dtype and size.
  ///
  /// It refuses what would void the checks that the commands have passed. That is an operand that
  /// lies only partly in `from`, new sharing of memory that is written, less alignment (up to 16
  /// bytes), a sealed output, or the arrays of a sparse pattern.
  Graph rebind(const View& from, const View& to) const { return rebind({{from, to}}); }

  /// Rebinds several pairs at once, so that two buffers can trade places.
  Graph rebind(const std::vector<std::pair<View, View>>& pairs) const;

  /// Returns a graph with `command` in place of the one at `index`, which counts from 0. This is
  /// how a scalar changes.
  template <Command C>
  Graph replace(Index index, const C& command) const {
    Job job;
    job.add(command);
    return replace_by(index, job);
  }

  /// Returns the commands and the order between them, as text for Graphviz.
  std::string dot() const;

 private:
  friend struct detail::Internals;

  Graph replace_by(std::int64_t index, const Job& job) const;

  std::shared_ptr<const detail::Packed> packed_;
};

/// Runs `then` if `condition` is not zero, and else `otherwise`. The condition is one element of
/// `boolean` or an integer dtype, and the device reads it.
///
/// A branch may not run. So its writes make no stale buffer good, and no job replayable, unless
/// both branches make them.
struct If {
  View condition{};
  Graph then{};
  Graph otherwise{};  ///< May be left out.
};

/// Runs `body` for as long as `condition` is not zero, which is tested before each turn. If it
/// still holds after `max_turns`, the job fails as `numerical`.
///
/// The body must write the condition. The loop ends with a turn in which a command fails. Since the
/// body may not run, its writes make no stale buffer good, and no job replayable.
struct While {
  View condition{};
  Graph body{};
  std::int64_t max_turns = 1'000'000;
};

namespace detail {
OUTLIVE_API void record(Program& program, const Graph& command);
OUTLIVE_API void record(Program& program, const If& command);
OUTLIVE_API void record(Program& program, const While& command);
}  // namespace detail

}  // namespace outlive
