#pragma once

#include <deque>
#include <map>

#include <outlive/ops.hpp>

#include "autodiff/elements.hpp"

namespace outlive::detail {

struct Op;  // One of those in ops/all.hpp.

using NodeIndex = std::uint32_t;

// Its inputs come before it, so no walk over nodes needs recursion.
struct Node {
  std::shared_ptr<const Op> op;
  std::vector<NodeIndex> inputs;
  ValueType type;                  // An op with several results has none of its own.
  std::uint32_t results = 0;       // Of such an op. Their nodes come next.
  std::vector<NodeIndex> sizes{};  // The nodes that give the device's extents that it has.
};

// The nodes of a Tape, and then of its Network.
struct Recording {
  Recording();

  // Refuses a Value that is neither of this recording nor of one that it was reopened from.
  NodeIndex index_of(const Value& value, std::string_view operation) const;

  std::deque<Node> nodes;
  std::map<std::string, NodeIndex> names;
  std::vector<std::uint64_t> lineage;       // Its own number, after those of its ancestors.
  Symbols symbols;                          // All that its nodes have.
  std::map<std::string, NodeIndex> givers;  // The latest node that gives each of the device's.
  bool open = true;
};

using Open = std::shared_ptr<Recording>;

struct TapeAccess {
  static auto& recording(auto& handle) { return handle.recording_; }
  static NodeIndex index(const Value& value) { return value.index_; }
  static Network network(std::shared_ptr<const Recording> recording) {
    return Network(std::move(recording));
  }

  static Value value(Open recording, NodeIndex index) {
    Value result;
    result.recording_ = std::move(recording);
    result.index_ = index;
    return result;
  }
};

// These refuse a Value that names nothing.
const Node& node_of(const Value& value);
const Open& tape_of(std::span<const Value> values, std::string_view operation);

// The axis from the front. `extra` more than the shape has are allowed.
std::size_t axis_of(std::string_view operation, const Extents& shape, std::int64_t axis,
                    std::size_t extra = 0);

}  // namespace outlive::detail
