#pragma once

// Commands that the ranks of a World submit together, in the same order. Their views are
// contiguous, and count as flat. They are never replayed.

#include <cstdint>
#include <variant>
#include <vector>

#include <outlive/world.hpp>

namespace outlive {
namespace collective {

/// The average of integers is their sum, divided and rounded toward zero.
enum class Reduction : std::uint8_t { sum, product, max, min, average };

/// Every rank gets the same bits. `to` may be `from`.
struct AllReduce {
  World world{};
  View from{};
  View to{};
  Reduction reduction = Reduction::sum;
};

/// The root's `data` is read, and the others' is written.
struct Broadcast {
  World world{};
  View data{};
  int root = 0;
};

/// Only the root needs `to`, which may be `from`.
struct Reduce {
  World world{};
  View from{};
  View to{};
  int root = 0;
  Reduction reduction = Reduction::sum;
};

/// `to` gets each rank's `from` in turn.
struct AllGather {
  World world{};
  View from{};
  View to{};
};

/// `from` has an equal part for each rank, which gets the reduction of its parts.
struct ReduceScatter {
  World world{};
  View from{};
  View to{};
  Reduction reduction = Reduction::sum;
};

/// Part r of `from` goes to rank r, and part r of `to` comes from it.
struct AllToAll {
  World world{};
  View from{};
  View to{};

  /// The elements in each part; left out, the parts are equal.
  std::vector<std::int64_t> from_counts{};
  std::vector<std::int64_t> to_counts{};
};

/// It may wait for its Receive, so two ranks that send to each other need a Group.
struct Send {
  World world{};
  View from{};
  int peer = 0;
};

struct Receive {
  World world{};
  View to{};
  int peer = 0;
};

/// Commands of one World that make progress together. None may write what another uses.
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
