#pragma once

#include "autodiff/recording.hpp"

namespace outlive::detail {
namespace ops {
struct Given;
}

// An Entry, checked against its network.
struct Schedule {
  Schedule(const Network& network, const Entry& entry, std::string_view operation);

  const Recording& recording;
  std::vector<NodeIndex> inputs;
  std::vector<NodeIndex> outputs;
  std::vector<std::pair<NodeIndex, NodeIndex>> updates;  // Each target, with its next contents.
  std::vector<NodeIndex> nodes;                          // All that those need, in order.
};

// With the inputs that the outputs need, and no updates.
Entry entry_for(const Network& network, const std::vector<Value>& outputs,
                std::string_view operation);

// The feeds, in the shapes of their inputs.
Parameters by_name(const Network& network, const std::vector<Feed>& feeds,
                   std::string_view operation);

// Refuses one that is missing, or has another type.
const Tensor& stored(const Parameters& parameters, const ops::Given& given);

}  // namespace outlive::detail
