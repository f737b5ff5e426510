#pragma once

#include <span>
#include <vector>

#include <outlive/graph.hpp>

namespace outlive::detail {

// Divides the commands of a graph, in their order, into one part for each buffer. A part ends as
// soon as no later command uses its buffer or an earlier one, and the last has all that are left.
// Where a part would have no commands, its Graph is empty.
std::vector<Graph> cut_after_last_uses(const Graph& graph, std::span<const View> buffers);

}  // namespace outlive::detail
