#pragma once

#include "autodiff/subgraph.hpp"

namespace outlive::detail {
namespace ops {
struct Given;
}

// What must be computed for an Entry, which it checks, or for some outputs of a subgraph.
struct Schedule {
  Schedule(const Network& network, const Entry& entry, std::string_view operation);
  Schedule(const Subgraph& graph, const Flags& wanted);

  // Which results of a node with several are needed.
  Flags wanted_of(NodeIndex index) const;

  const Recording& recording;
  std::vector<NodeIndex> inputs;
  std::vector<NodeIndex> outputs;
  std::vector<std::pair<NodeIndex, NodeIndex>> updates;  // Each target, with its next contents.
  std::vector<NodeIndex> nodes;                          // All that those need, in order.
  Flags needed;                                          // Whether each node is among those.

 private:
  void add_what_they_need();
};

// The dynamic extents that the shapes of these inputs give. It refuses one that is out of its
// bounds, or that two inputs disagree on. Whether the shapes then fit is the caller's to check.
Sizes sizes_from(std::string_view operation, std::span<const Value> inputs,
                 std::span<const Shape> shapes);

// With the inputs that the outputs need, and no updates.
Entry entry_for(const Network& network, const std::vector<Value>& outputs,
                std::string_view operation);

// The feeds, in the shapes of their inputs, and the extents that they give.
struct Fed {
  Parameters tensors;
  Sizes sizes;
};
Fed by_name(const Network& network, const std::vector<Feed>& feeds, std::string_view operation);

// Refuses one that is missing, or has another type.
const Tensor& stored(const Parameters& parameters, const ops::Given& given,
                     const Sizes& sizes = {});

}  // namespace outlive::detail
