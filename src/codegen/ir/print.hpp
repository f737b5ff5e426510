#pragma once

#include <map>

#include "codegen/ir/lowered.hpp"

namespace outlive::detail::codegen {

// As in "f32[4] = rows add columns=8 (%3)". Nodes that print alike are equal, but for `contents`.
std::string print(const Node& node);

// A line for each node that the entry needs, and then one for each output and each update. `notes`
// has what is to follow the lines of some nodes.
std::string print(const Lowered& lowered, const std::map<Id, std::string>& notes = {});

}  // namespace outlive::detail::codegen
