#pragma once

/// \file
/// The ranks of a World submit these commands together, in the same order. Their views are
/// contiguous, and count as flat. They are never replayed. A graph may hold them, and runs them
/// between its captured parts.
///
/// Reductions take f64, f32, f16, bf16 and the integers, and give all ranks the same bits. The CPU
/// combines in the order of the ranks, with 16-bit floats in f32, and reports ranks whose commands
/// disagree. NCCL has an order of its own, and checks nothing.
///
/// A job with a collective ends the World's epoch if it fails, even by a deadline that passes
/// before it is sent.

#include <cstdint>
#include <variant>
#include <vector>

#include <outlive/world.hpp>

namespace outlive {
namespace collective {

/// Says how the ranks' elements are combined. The average of integers is their sum, divided and
/// rounded toward zero.
enum class Reduction : std::uint8_t { sum, product, max, min, average };

/// Combines all ranks' `from`, and gives every rank the same bits. `to` may be `from`.
struct AllReduce {
  World world{};
  View from{};
  View to{};
  Reduction reduction = Reduction::sum;
};

/// Copies the root's `data` into that of the other ranks.
struct Broadcast {
  World world{};
  View data{};
  int root = 0;
};

/// Combines all ranks' `from` for the root. Only the root needs `to`, which may be `from`.
struct Reduce {
  World world{};
  View from{};
  View to{};
  int root = 0;
  Reduction reduction = Reduction::sum;
};

/// Fills each rank's `to` with all ranks' `from`, one after another.
struct AllGather {
  World world{};
  View from{};
  View to{};
};

/// Combines all ranks' `from`, and gives each rank an equal part of the result.
struct ReduceScatter {
  World world{};
  View from{};
  View to{};
  Reduction reduction = Reduction::sum;
};

/// Sends part r of `from` to rank r, and receives part r of `to` from it.
struct AllToAll {
  World world{};
  View from{};
  View to{};

  /// The elements in each part; left out, the parts are equal.
  std::vector<std::int64_t> from_counts{};
  std::vector<std::int64_t> to_counts{};
};

/// Sends `from` to one rank. It may wait for its Receive, so two ranks that send to each other need
/// a Group.
struct Send {
  World world{};
  View from{};
  int peer = 0;
};

/// Fills `to` with what one rank sends.
struct Receive {
  World world{};
  View to{};
  int peer = 0;
};

/// Runs commands of one World so that they make progress together. None may write what another
/// uses.
struct Group {
  std::vector<
      std::variant<AllReduce, Broadcast, Reduce, AllGather, ReduceScatter, AllToAll, Send, Receive>>
      commands{};
};

}  // namespace collective

namespace detail {
OUTLIVE_API void record(Program& program, const collective::AllReduce& command);
OUTLIVE_API void record(Program& program, const collective::Broadcast& command);
OUTLIVE_API void record(Program& program, const collective::Reduce& command);
OUTLIVE_API void record(Program& program, const collective::AllGather& command);
OUTLIVE_API void record(Program& program, const collective::ReduceScatter& command);
OUTLIVE_API void record(Program& program, const collective::AllToAll& command);
OUTLIVE_API void record(Program& program, const collective::Send& command);
OUTLIVE_API void record(Program& program, const collective::Receive& command);
OUTLIVE_API void record(Program& program, const collective::Group& command);
}  // namespace detail

}  // namespace outlive
